//! Finding and keeping peers: seeds, lost validators and sentries, and the addresses that peers pass on.
//!
//! Only a seed, or an address in the [book](super::book), is dialled until it answers.
//! Hearsay earns one try and is never stored, so it cannot displace either.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use quinn::{Connection, Endpoint};
use tokio::time::{Instant, interval, sleep, sleep_until, timeout};

use super::address::PeerAddress;
use super::admit::Greeter;
use super::book::Contact;
use super::frame::End;
use super::hello::{GREETING_TIMEOUT, Identity, Session};
use super::link::Link;
use super::mesh::{Dial, Hint, Mesh};

/// A sentry that has been silent for this long is forgotten, if its validators are reached without it.
const SENTRY_PATIENCE: Duration = Duration::from_secs(600);
/// QUIC resends ever more slowly, so a fresh attempt joins the earlier ones at this interval.
const ATTEMPT_INTERVAL: Duration = Duration::from_secs(1);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// Nodes seldom start at the same moment, so a silent seed is worth a warning only after this long.
const SILENCE_WORTH_A_WARNING: Duration = Duration::from_secs(15);

/// Completes a TLS handshake with one of an address's sockets, or gives up after [`DIAL_TIMEOUT`].
pub async fn connect(endpoint: &Endpoint, mut sockets: Vec<SocketAddr>) -> Result<Connection, End> {
    let attempts = async {
        if endpoint.local_addr().is_ok_and(|local| local.is_ipv4()) {
            sockets.retain(|socket| socket.is_ipv4());
        }
        let (mut sockets, mut ticks) = (sockets.iter().cycle(), interval(ATTEMPT_INTERVAL));
        let mut attempts = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let socket = sockets.next().ok_or(End::Lost("it has only IPv6, and we listen on IPv4".into()))?;
                    let attempt = endpoint.connect(*socket, "neurochain");
                    attempts.push(attempt.map_err(|cause| End::Lost(cause.to_string()))?);
                }
                Some(outcome) = attempts.next() => return Ok(outcome?),
            }
        }
    };
    timeout(DIAL_TIMEOUT, attempts).await.unwrap_or_else(|_| Err(End::Lost("it does not answer over UDP".into())))
}

/// Returns who is at the address, once we are connected to them by this dial or another.
async fn dial(greeter: &Greeter, address: &PeerAddress, seed: bool) -> Result<Identity, End> {
    // The resolver has its own timeout. Giving up sooner would leave its thread behind, and those would pile up.
    let sockets = address.resolve().await.map_err(End::Lost)?;
    if let Some(confidants) = &greeter.mesh.confidants {
        confidants.set(&address.text, &sockets);
    }
    let credentials = greeter.mesh.credentials.borrow().clone();
    let connection = connect(&credentials.endpoint, sockets).await?;
    let greeting = async {
        let domain = greeter.mesh.options.domain;
        let mut session = Session::open(connection).await?;
        session.say_hello(domain, greeter.mesh.introduction()).await?;
        let theirs = session.hear_hello(domain).await?;
        greeter.establish(session, theirs, credentials.key_hash, seed).await
    };
    timeout(GREETING_TIMEOUT, greeting).await.unwrap_or_else(|_| Err(End::Lost("it did not greet in time".into())))
}

/// Paces the dials to one address, and reports each new cause of failure once.
struct Retries {
    pause: Duration,
    since: Instant,
    reported: Option<End>,
}

impl Retries {
    fn new() -> Self {
        Self { pause: MIN_PAUSE, since: Instant::now(), reported: None }
    }

    /// Whether the failure is worth a line in the log.
    fn is_news(&mut self, end: &End) -> bool {
        let news = match end {
            End::Redundant => false,
            End::Lost(_) => self.reported.is_none() && self.since.elapsed() >= SILENCE_WORTH_A_WARNING,
            End::Refused(_) | End::Refusing(_) => self.reported.as_ref() != Some(end),
        };
        if news {
            self.reported = Some(end.clone());
        }
        news
    }

    /// Waits out the pause, which the time that the dial took counts towards.
    async fn after_failure(&mut self, address: &PeerAddress, end: &End, began: Instant) {
        if self.is_news(end) {
            tracing::warn!("cannot connect to the peer at {}: {end}", address.text);
        }
        let longest = if matches!(end, End::Lost(_)) { MAX_PAUSE } else { MAX_PAUSE_AFTER_REFUSAL };
        self.pause = (self.pause * 2).min(longest);
        sleep_until(began + self.pause).await;
    }
}

pub async fn keep_seed(greeter: Greeter, seed: String) {
    let (address, mut retries) = (PeerAddress::configured(&seed), Retries::new());
    loop {
        let began = Instant::now();
        match dial(&greeter, &address, true).await {
            Ok(identity) => {
                if let Some(link) = greeter.mesh.find(|link| link.identity == identity) {
                    link.mark_as_seed();
                }
                greeter.mesh.until_parted_from(identity).await;
                // A link that ends at once must not make this loop spin.
                sleep_until(began + MAX_PAUSE / 2).await;
                retries = Retries::new();
            }
            // Operators hand the same list to every node, so the seed may be this very process.
            Err(End::Redundant) if address.text.parse::<SocketAddr>().is_ok() => return,
            Err(end) => retries.after_failure(&address, &end, began).await,
        }
    }
}

pub fn redial_remembered(greeter: &Greeter) {
    let contacts = greeter.mesh.book().contacts().to_vec();
    contacts.into_iter().for_each(|contact| redial(greeter, contact, None, MIN_PAUSE));
}

pub fn redial_lost(greeter: &Greeter, lost: &Link) {
    let is_its = |contact: &&Contact| {
        Some(&contact.address) == lost.address.as_ref() && (contact.is_sentry || contact.key == lost.identity.key)
    };
    let contacts: Vec<_> = greeter.mesh.book().contacts().iter().filter(is_its).cloned().collect();
    let pause = if lost.age() < MAX_PAUSE { MAX_PAUSE / 4 } else { MIN_PAUSE };
    contacts.into_iter().for_each(|contact| redial(greeter, contact, Some(lost.identity.instance), pause));
}

/// Dials a validator or a sentry until it is back, there or elsewhere, or has left the book.
fn redial(greeter: &Greeter, contact: Contact, instance: Option<u128>, pause: Duration) {
    let (key, address) = (contact.key, contact.address.clone());
    let under_way = if contact.is_sentry { Dial::Sentry(address.clone()) } else { Dial::Lost(key, address.clone()) };
    if greeter.mesh.is_hidden() || !greeter.mesh.dialling().insert(under_way.clone()) {
        return;
    }
    let (mesh, greeter, mut retries) = (&greeter.mesh, greeter.clone(), Retries::new());
    mesh.spawn(async move {
        let mesh = &greeter.mesh;
        let is_its = |other: &Contact| *other == contact || (contact.is_sentry && other.address == address);
        sleep(pause).await;
        loop {
            let began = Instant::now();
            let outcome = dial(&greeter, &address, false).await;
            let is_outdated = match &outcome {
                Ok(met) => !contact.is_sentry && Some(met.instance) == instance && met.key != key,
                Err(_) => contact.is_sentry && retries.since.elapsed() > SENTRY_PATIENCE,
            };
            if is_outdated {
                let is_spare = |other: &Contact| !other.is_sentry || is_reached(mesh, other);
                mesh.book().forget(|other| is_its(other) && is_spare(other));
            }
            let is_listed = mesh.book().contacts().iter().any(is_its);
            {
                // Under the lock, so that a link lost right now finds either this dial alive or none.
                let mut dialling = mesh.dialling();
                // A sentry has a new key at each start.
                let is_back = |link: &Link| match contact.is_sentry {
                    true => Ok(link.identity) == outcome || link.address.as_ref() == Some(&address),
                    false => link.identity.key == key,
                };
                if !is_listed || mesh.find(is_back).is_some() || (!contact.is_sentry && key == mesh.identity().key) {
                    dialling.remove(&under_way);
                    return;
                }
            }
            // Whoever else answers there now may still give way to the validator.
            retries.after_failure(&address, &outcome.err().unwrap_or(End::Redundant), began).await;
        }
    });
}

fn is_reached(mesh: &Mesh, Contact { key, .. }: &Contact) -> bool {
    mesh.find(|link| link.identity.key == *key || link.sentry_of.borrow().contains(key)).is_some()
}

pub async fn try_hearsay(greeter: &Greeter, teller: &Link, Hint { who, address, is_sentry }: Hint) {
    let (mesh, is_trusted) = (&greeter.mesh, !greeter.mesh.is_stranger(teller));
    let has_place = mesh.is_reserved(who.key) || (is_sentry && is_trusted);
    let is_wanted = || {
        who != mesh.identity()
            && mesh.find(|link| link.identity == who).is_none()
            && (has_place || mesh.wants_strangers())
    };
    let Some(address) = address.told_by(teller.ip).filter(|_| is_wanted()) else { return };
    let mut permit = None;
    if !(is_trusted && has_place) {
        permit = Arc::clone(&mesh.stranger_dials).acquire_owned().await.ok();
    }
    if is_wanted()
        && let Some(task) = spawn_hearsay(greeter, who, address, permit)
    {
        let _ = task.await;
    }
}

/// The dial outlives its teller, so leaving and coming back earns a stranger no more of them.
fn spawn_hearsay(
    greeter: &Greeter,
    who: Identity,
    address: PeerAddress,
    permit: Option<tokio::sync::OwnedSemaphorePermit>,
) -> Option<tokio::task::JoinHandle<()>> {
    let under_way = Dial::Hearsay(who, address.clone());
    if !greeter.mesh.dialling().insert(under_way.clone()) {
        return None;
    }
    let (mesh, greeter) = (&greeter.mesh, greeter.clone());
    Some(mesh.spawn(async move {
        let began = Instant::now();
        let outcome = dial(&greeter, &address, false).await;
        if outcome != Ok(who) {
            tracing::debug!(address = address.text, ?outcome, "a peer's hint led nowhere");
            sleep_until(began + DIAL_TIMEOUT).await;
        }
        greeter.mesh.dialling().remove(&under_way);
        drop(permit);
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_reported_once_and_a_short_silence_never() {
        let mut retries = Retries::new();
        let (silence, refusal) = (End::Lost("silence".into()), End::Refused("another shard".into()));
        let news = [&silence, &refusal, &refusal, &silence, &refusal].map(|end| retries.is_news(end));
        assert_eq!(news, [false, true, false, false, false]);
    }
}
