//! The life of warrants: a hidden node issues them, its sentries show them, and every node gives places by them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use neurochain_shared::Hash;
use tokio::time::timeout;

use super::frame::End;
use super::link::Link;
use super::mesh::Mesh;
use super::warrant::{Claim, RENEWAL_INTERVAL, Terms, Warrant};

/// For a hidden node, whose links are all to its sentries.
pub async fn issue_warrants(mesh: Arc<Mesh>) {
    let (mut changes, mut issued_ms) = (mesh.watch_links(), 0);
    loop {
        let sentries: BTreeSet<_> = changes.borrow_and_update().values().map(|link| link.identity.key).collect();
        if !sentries.is_empty() {
            issued_ms = unix_ms().max(issued_ms + 1);
            let terms = Terms { domain: mesh.options.domain, issued_ms, sentries: sentries.into_iter().collect() };
            let credentials = mesh.credentials.borrow().clone();
            mesh.warrants.send_replace(vec![terms.sign(&credentials.key, credentials.endorsement.clone())]);
        }
        let _ = timeout(RENEWAL_INTERVAL, changes.changed()).await;
    }
}

/// Keeps what the peer now shows: one warrant of each validator that names it or, from a hidden peer, its own for us.
pub fn take_warrants(mesh: &Mesh, link: &Link, mut warrants: Vec<Warrant>) -> Result<(), End> {
    let sentry = if link.is_hidden { mesh.identity().key } else { link.identity.key };
    let mut issuers = BTreeSet::new();
    warrants.retain(|warrant| {
        warrant.names(mesh.options.domain, sentry)
            && (!link.is_hidden || warrant.issuer() == link.identity.key)
            && issuers.insert(warrant.issuer())
    });
    let mut held = link.warrants();
    for warrant in &mut warrants {
        // The one that is held has been verified.
        if let Some(known) = held.iter().find(|known| **known == *warrant) {
            warrant.clone_from(known);
        }
    }
    if warrants.iter().any(|warrant| mesh.is_validator(warrant.issuer()) && !warrant.is_genuine()) {
        return Err(End::refusing("a warrant is forged"));
    }
    *held = warrants;
    Ok(())
}

/// The warrants by which the peer would be a sentry.
pub fn claims_of(mesh: &Mesh, link: &Link) -> Vec<Claim> {
    let held = link.warrants();
    let good = held.iter().filter(|warrant| !link.is_hidden && counts(mesh, warrant));
    // Or one from a clock that was once ahead would void all that follow it.
    let now_ms = unix_ms();
    good.map(|warrant| (link.peer, warrant.issuer(), warrant.issued_ms().min(now_ms))).collect()
}

/// Shows from now on what our hidden validators have given us. A warrant outlasts its link, so that we keep our places
/// while the validator restarts.
pub fn show_warrants<'a>(mesh: &Mesh, links: impl Iterator<Item = &'a Link>) {
    let mut given: Vec<_> = links.filter(|link| link.is_hidden).flat_map(|link| link.warrants().clone()).collect();
    given.sort_by_key(|warrant| std::cmp::Reverse(warrant.issued_ms()));
    let (domain, own_key) = (mesh.options.domain, mesh.identity().key);
    mesh.warrants.send_if_modified(|shown| {
        let mut issuers = BTreeSet::new();
        let all = given.iter().chain(&*shown).filter(|warrant| warrant.names(domain, own_key) && counts(mesh, warrant));
        let mut current: Vec<_> = all.filter(|warrant| issuers.insert(warrant.issuer())).cloned().collect();
        current.sort_by_key(Warrant::issuer);
        let has_changed = current != *shown;
        *shown = current;
        has_changed
    });
}

/// The validators that have issued a warrant since they made a link in the open. A killed process's link lingers.
pub fn hidden_since_linked(mesh: &Mesh, links: &[Arc<Link>]) -> BTreeSet<Hash> {
    let mut newest = BTreeMap::<Hash, u64>::new();
    for link in links {
        for warrant in link.warrants().iter().filter(|warrant| counts(mesh, warrant)) {
            let issued_ms = newest.entry(warrant.issuer()).or_default();
            *issued_ms = warrant.issued_ms().max(*issued_ms);
        }
    }
    let has_hidden = |link: &&Arc<Link>| {
        let linked_ms = unix_ms().saturating_sub(link.age().as_millis() as u64);
        !link.is_hidden && newest.get(&link.identity.key).is_some_and(|issued_ms| *issued_ms >= linked_ms)
    };
    links.iter().filter(has_hidden).map(|link| link.identity.key).collect()
}

fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn counts(mesh: &Mesh, warrant: &Warrant) -> bool {
    mesh.is_validator(warrant.issuer()) && warrant.is_genuine()
}
