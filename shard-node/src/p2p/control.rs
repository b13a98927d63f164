//! What linked peers tell each other on the control stream: whom they are connected to, and their warrants.

use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures::stream::{self, StreamExt};
use neurochain_shared::limits::MAX_VALIDATORS;
use neurochain_shared::{decode, encode};
use quinn::{RecvStream, SendStream};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use super::admit::Greeter;
use super::frame::{self, End};
use super::hello::{MAX_WARRANT_BYTES, Session};
use super::link::Link;
use super::mesh::{Hint, MAX_STRANGERS, Mesh};
use super::warrant::Warrant;
use super::{dial, sentries};
use crate::peer::MAX_SENTRIES;

const MAX_DIALS_PER_TELLER: usize = 16;
const MAX_HINTS: usize = MAX_SENTRIES * MAX_VALIDATORS + MAX_STRANGERS;
/// More than the longest directory takes.
const MAX_FRAME_BYTES: usize = MAX_VALIDATORS * MAX_WARRANT_BYTES;
const DIRECTORY_INTERVAL: Duration = Duration::from_secs(5);
/// Each change of warrants has all places reviewed.
const PAUSE_AFTER_WARRANTS: Duration = Duration::from_millis(250);
const READ_BYTES_PER_MS: usize = 256;

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Notice {
    Directory(Vec<Hint>),
    Warrants(Vec<Warrant>),
}

/// Runs for as long as the link lives.
pub async fn exchange(greeter: &Greeter, link: &Arc<Link>, session: &mut Session) -> Result<(), End> {
    let (Session { send, receive, .. }, hints) = (session, watch::Sender::default());
    let following = follow(greeter, link, hints.subscribe());
    tokio::select! {
        ended = tell(&greeter.mesh, send) => ended,
        ended = hear(&greeter.mesh, link, receive, &hints) => ended,
        () = following => Ok(()),
    }
}

async fn tell(mesh: &Mesh, send: &mut SendStream) -> Result<(), End> {
    let (mut warrants, mut ticks) = (mesh.warrants.subscribe(), interval(DIRECTORY_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    warrants.mark_changed();
    let mut told = Vec::new();
    loop {
        let is_tick = tokio::select! {
            Ok(()) = warrants.changed() => false,
            _ = ticks.tick() => true,
        };
        let shown: Vec<_> = warrants.borrow_and_update().iter().take(MAX_VALIDATORS).cloned().collect();
        // A renewal can wait, or a validator could have its sentries send them all the time.
        let has_other_issuers = shown.iter().map(Warrant::issuer).ne(told.iter().map(Warrant::issuer));
        if shown != told && (is_tick || has_other_issuers || mesh.is_hidden()) {
            frame::write(send, encode(&Notice::Warrants(shown.clone()))).await?;
            told = shown;
            sleep(PAUSE_AFTER_WARRANTS).await;
        }
        // A hidden node may know its sentries by private addresses.
        if is_tick && !mesh.is_hidden() {
            let directory = mesh.directory().into_iter().take(MAX_HINTS).collect();
            frame::write(send, encode(&Notice::Directory(directory))).await?;
        }
    }
}

async fn hear(mesh: &Mesh, link: &Link, receive: &mut RecvStream, hints: &watch::Sender<Vec<Hint>>) -> Result<(), End> {
    loop {
        let bytes = frame::read(receive, MAX_FRAME_BYTES).await?;
        let mut pause = Duration::from_millis(1 + (bytes.len() / READ_BYTES_PER_MS) as u64);
        match decode(&bytes).map_err(End::refusing)? {
            Notice::Directory(_) if mesh.is_hidden() => {}
            Notice::Directory(directory) => drop(hints.send_replace(directory)),
            Notice::Warrants(warrants) => {
                let before = link.warrants().clone();
                sentries::take_warrants(mesh, link, warrants)?;
                let counting = |warrants: &[Warrant]| -> Vec<_> {
                    warrants.iter().filter(|warrant| mesh.is_validator(warrant.issuer())).cloned().collect()
                };
                let after = counting(&link.warrants());
                if after != counting(&before) {
                    mesh.review();
                }
                pause += PAUSE_AFTER_WARRANTS;
            }
        }
        sleep(pause).await;
    }
}

/// Tries those whom the peer last named.
async fn follow(greeter: &Greeter, teller: &Link, mut hints: watch::Receiver<Vec<Hint>>) {
    while hints.changed().await.is_ok() {
        let next = Instant::now() + DIRECTORY_INTERVAL / 2;
        let directory: Vec<_> = hints.borrow_and_update().iter().take(MAX_HINTS).cloned().collect();
        let tries = stream::iter(directory);
        tries.for_each_concurrent(MAX_DIALS_PER_TELLER, |hint| dial::try_hearsay(greeter, teller, hint)).await;
        sleep_until(next).await;
    }
}
