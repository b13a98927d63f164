//! From a peer's frame to the consensus thread: each takes its turn on the workers, which run the ingress.
//!
//! Anyone can connect. So strangers, who are neither validators, sentries nor our seeds, take turns with one frame each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use neurochain_shared::{Hash, encode};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::gaps::Exchange;
use super::offers::Offers;
use crate::gaps::Linked;
use crate::handle::{Inbox, NodeHandle, Priority, weight};
use crate::ingress::{Ingress, Misconduct, Origin, Timing, decode_frame};
use crate::message::Message;
use crate::p2p::{Chunks, Handler, SnapshotPosition, Standing, Transport};
use crate::peer::{Lane, PeerId, Tie};
use crate::replica::Input;
use crate::workers::cores;

/// What one lane of one peer may have waiting in the inbox, so that its junk delays others little.
const LANE_SHARE_BYTES: u32 = 2 << 20;
/// Quicker to decode than to hand to a worker.
const SMALL_FRAME_BYTES: usize = 16 << 10;
/// A stranger's message for a later height waits this long for us to get there, if that is near.
const EARLY_WAIT: Duration = Duration::from_secs(1);

pub(super) struct PeerHandler {
    door: Arc<Door>,
    inbox: Arc<Inbox>,
    validator_keys: watch::Receiver<BTreeSet<Hash>>,
    peers: Mutex<BTreeMap<PeerId, Peer>>,
    /// Half the cores.
    strangers_turns: Semaphore,
    pub offers: Offers,
}

/// What a worker needs to admit a message.
struct Door {
    node: NodeHandle,
    ingress: Ingress,
    transport: Transport,
    receipts: Arc<Exchange>,
}

struct Peer {
    key_hash: Hash,
    /// It passes on validators' messages.
    is_sentry: bool,
    lane_shares: BTreeMap<Lane, Arc<Semaphore>>,
}

impl PeerHandler {
    pub fn new(
        node: NodeHandle,
        ingress: Ingress,
        inbox: Arc<Inbox>,
        transport: Transport,
        receipts: Arc<Exchange>,
        validator_keys: watch::Receiver<BTreeSet<Hash>>,
    ) -> Self {
        let strangers_turns = Semaphore::new(cores().div_ceil(2));
        Self {
            door: Arc::new(Door { node, ingress, transport, receipts }),
            inbox,
            validator_keys,
            peers: Mutex::default(),
            strangers_turns,
            offers: Offers::default(),
        }
    }

    fn peers(&self) -> MutexGuard<'_, BTreeMap<PeerId, Peer>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn linked(&self) -> Vec<Linked> {
        let keys: Vec<_> = self.peers().iter().map(|(peer, known)| (*peer, known.key_hash)).collect();
        let is_member = |peer| self.door.transport.standing(peer) == Standing::Member;
        keys.into_iter().map(|(peer, key)| Linked { peer, key, is_member: is_member(peer) }).collect()
    }

    fn priority(&self, peer: PeerId, lane: Lane) -> Priority {
        let is_urgent = |peer: &Peer| peer.is_sentry || self.validator_keys.borrow().contains(&peer.key_hash);
        let is_urgent = lane <= Lane::Proposals && self.peers().get(&peer).is_some_and(is_urgent);
        if is_urgent { Priority::Urgent } else { Priority::Bulk }
    }

    fn lane_share(&self, peer: PeerId, lane: Lane) -> Option<Arc<Semaphore>> {
        let new = || Arc::new(Semaphore::new(LANE_SHARE_BYTES as usize));
        Some(self.peers().get_mut(&peer)?.lane_shares.entry(lane).or_insert_with(new).clone())
    }

    async fn hear_member(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        let (priority, size) = (self.priority(peer, lane), bytes.len());
        let ticket = self.inbox.ticket(priority, size).await;
        let (door, workers) = (self.door.clone(), self.door.node.workers());
        let admitting = move || door.admit(peer, Origin::Member, decode_frame(lane, &bytes)?);
        let admitted = match (lane, priority) {
            (Lane::Votes, _) => admitting(),
            (_, Priority::Urgent) => workers.for_validators.run(admitting).await,
            (_, Priority::Bulk) => workers.for_peers.run(admitting).await,
        };
        let Some((input, share)) = admitted?.zip(self.lane_share(peer, lane)) else { return Ok(()) };
        let share = share.acquire_many_owned(weight(size).min(LANE_SHARE_BYTES)).await.expect("it is never closed");
        ticket.holding(share).send(input);
        Ok(())
    }

    async fn hear_stranger(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        let (door, pool) = (self.door.clone(), &self.door.node.workers().for_strangers);
        let mut turn = self.strangers_turn(peer).await?;
        let is_small = bytes.len() <= SMALL_FRAME_BYTES;
        let decoding = move || decode_frame(lane, &bytes);
        let message = if is_small { decoding() } else { pool.run(decoding).await }?;
        match Timing::of(&message, door.node.view().height()) {
            Timing::Due => {}
            Timing::TooEarly => return Ok(()),
            Timing::After(parent) => {
                drop(turn);
                if !self.reaches_soon(parent).await {
                    return Ok(());
                }
                turn = self.strangers_turn(peer).await?;
            }
        }
        let admitting = move || door.admit(peer, Origin::Stranger, message);
        if let Some(input) = if lane == Lane::Votes { admitting() } else { pool.run(admitting).await }? {
            self.inbox.ticket(Priority::Urgent, 0).await.submit(input).await;
        }
        drop(turn);
        Ok(())
    }

    /// Ends the wait of a peer that has left, whose frame no longer counts toward the transport's memory.
    async fn strangers_turn(&self, peer: PeerId) -> Result<SemaphorePermit<'_>, String> {
        tokio::select! {
            turn = self.strangers_turns.acquire() => Ok(turn.expect("it is never closed")),
            () = self.door.transport.until_gone(peer) => Err("it has left".into()),
        }
    }

    async fn reaches_soon(&self, height: u64) -> bool {
        let mut views = self.door.node.views();
        matches!(tokio::time::timeout(EARLY_WAIT, views.wait_for(|view| view.height() >= height)).await, Ok(Ok(_)))
    }
}

impl Door {
    /// `None` if nothing is left for the replica to do.
    fn admit(&self, peer: PeerId, origin: Origin, message: Message) -> Result<Option<Input>, Misconduct> {
        let Some(message) = self.receipts.take(peer, origin, message) else { return Ok(None) };
        if let Message::GetBlock(height) = message
            && let Ok(Some(block)) = self.node.read_here(|history| history.served_block(height))
        {
            self.transport.send(peer, Lane::Sync, encode(&Message::Block(Box::new(block))).into());
            return Ok(None);
        }
        let admitted = self.ingress.admit_message(&self.node.view().state, origin, message)?;
        Ok(admitted.map(|message| Input::Message(peer, message)))
    }
}

/// The transport tells a peer why its connection ends.
impl From<Misconduct> for String {
    fn from(misconduct: Misconduct) -> Self {
        misconduct.to_string()
    }
}

impl Handler for PeerHandler {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        self.peers().insert(peer, Peer { key_hash, is_sentry: false, lane_shares: BTreeMap::new() });
        let ticket = self.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        ticket.submit(Input::Connected(peer, key_hash)).await;
    }

    async fn tied(&self, peer: PeerId, tie: Tie) {
        let is_sentry = tie.is_sentry();
        self.peers().entry(peer).and_modify(|peer| peer.is_sentry = is_sentry);
        self.inbox.ticket(self.priority(peer, Lane::Votes), 0).await.submit(Input::Tied(peer, tie)).await;
    }

    async fn disconnected(&self, peer: PeerId) {
        let ticket = self.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        self.peers().remove(&peer);
        ticket.send(Input::Disconnected(peer));
    }

    async fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        match self.door.transport.standing(peer) {
            Standing::Member => self.hear_member(peer, lane, bytes).await,
            Standing::Stranger => self.hear_stranger(peer, lane, bytes).await,
            Standing::Gone => Ok(()),
        }
    }

    fn snapshot(&self, after: Option<SnapshotPosition>) -> Option<Chunks> {
        self.offers.chunks(&self.door.node, after)
    }
}
