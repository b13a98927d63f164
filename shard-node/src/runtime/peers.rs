//! From a peer's frame to the consensus thread: decoded, with its transactions' signatures already checked.
//!
//! Anyone can connect. So strangers, who are neither validators nor our seeds, take turns with one frame each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use neurochain_ledger::TransactionError;
use neurochain_shared::{Hash, decode, encode};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::Priority;
use super::inbox::weight;
use super::workers::cores;
use crate::api::Backend;
use crate::mempool::Refusal;
use crate::message::{MAX_TRANSACTIONS_PER_MESSAGE, Message};
use crate::p2p::{Handler, Standing, Transport};
use crate::peer::{Lane, PeerId};
use crate::store::Snapshot;

/// What one lane of one peer may have waiting in the inbox, so that its junk delays others little.
const LANE_SHARE_BYTES: u32 = 2 << 20;
/// Quicker to decode than to hand to a worker.
const SMALL_FRAME_BYTES: usize = 16 << 10;
/// A stranger's message for a later height waits this long for us to get there, if that is near.
const EARLY_WAIT: Duration = Duration::from_secs(1);
const MAX_EARLY_HEIGHTS: u64 = 4;

pub(super) struct PeerHandler {
    backend: Arc<Backend>,
    transport: Transport,
    validator_keys: watch::Receiver<BTreeSet<Hash>>,
    peers: Mutex<BTreeMap<PeerId, Peer>>,
    /// Half the cores.
    strangers_turns: Semaphore,
}

struct Peer {
    key_hash: Hash,
    lane_shares: BTreeMap<Lane, Arc<Semaphore>>,
}

impl PeerHandler {
    pub fn new(backend: Arc<Backend>, transport: Transport, validator_keys: watch::Receiver<BTreeSet<Hash>>) -> Self {
        let strangers_turns = Semaphore::new(cores().div_ceil(2));
        Self { backend, transport, validator_keys, peers: Mutex::default(), strangers_turns }
    }

    fn peers(&self) -> MutexGuard<'_, BTreeMap<PeerId, Peer>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn priority(&self, peer: PeerId, lane: Lane) -> Priority {
        let is_validator =
            self.peers().get(&peer).is_some_and(|peer| self.validator_keys.borrow().contains(&peer.key_hash));
        if is_validator && lane <= Lane::Proposals { Priority::Urgent } else { Priority::Bulk }
    }

    fn lane_share(&self, peer: PeerId, lane: Lane) -> Option<Arc<Semaphore>> {
        let new = || Arc::new(Semaphore::new(LANE_SHARE_BYTES as usize));
        Some(self.peers().get_mut(&peer)?.lane_shares.entry(lane).or_insert_with(new).clone())
    }

    async fn hear_member(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        let (priority, size) = (self.priority(peer, lane), bytes.len());
        let ticket = self.backend.inbox.ticket(priority, size).await;
        let message = if lane == Lane::Votes {
            Some(parse(lane, &bytes)?)
        } else {
            let (backend, transport, workers) = (self.backend.clone(), self.transport.clone(), &self.backend.workers);
            let pool = match priority {
                Priority::Urgent => &workers.for_validators,
                Priority::Bulk => &workers.for_peers,
            };
            let preparing = move || {
                let message = parse(lane, &bytes)?;
                verify_ahead(&backend, &message);
                prepare(&backend, &transport, peer, message)
            };
            pool.run(preparing).await?
        };
        let Some((message, share)) = message.zip(self.lane_share(peer, lane)) else { return Ok(()) };
        let share = share.acquire_many_owned(weight(size).min(LANE_SHARE_BYTES)).await;
        ticket.send(move |replica, now| {
            replica.receive(peer, message, now);
            drop(share);
        });
        Ok(())
    }

    /// Nothing of a stranger's is verified ahead of its certificate, or kept for a later height,
    /// when it would all be verified at once.
    async fn hear_stranger(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        let (backend, transport, pool) =
            (self.backend.clone(), self.transport.clone(), &self.backend.workers.for_strangers);
        let mut turn = self.strangers_turn(peer).await?;
        let is_small = bytes.len() <= SMALL_FRAME_BYTES;
        let parsing = move || parse(lane, &bytes);
        let message = if is_small { parsing() } else { pool.run(parsing).await }?;
        if let Some(parent) = message.height().map(|height| height.saturating_sub(1))
            && parent > backend.view().height()
        {
            drop(turn);
            if !self.reaches_soon(parent).await {
                return Ok(());
            }
            turn = self.strangers_turn(peer).await?;
        }
        let preparing = move || match is_junk_delivery(&backend, &message) {
            true => Ok(None),
            false => prepare(&backend, &transport, peer, message),
        };
        let prepared = if lane == Lane::Votes { preparing() } else { pool.run(preparing).await };
        if let Some(message) = prepared? {
            let ticket = self.backend.inbox.ticket(Priority::Urgent, 0).await;
            ticket.ask(move |replica, now| replica.receive(peer, message, now)).await;
        }
        drop(turn);
        Ok(())
    }

    /// Ends the wait of a peer that has left, whose frame no longer counts toward the transport's memory.
    async fn strangers_turn(&self, peer: PeerId) -> Result<SemaphorePermit<'_>, String> {
        tokio::select! {
            turn = self.strangers_turns.acquire() => Ok(turn.expect("it is never closed")),
            () = self.transport.until_gone(peer) => Err("it has left".into()),
        }
    }

    async fn reaches_soon(&self, height: u64) -> bool {
        let mut views = self.backend.view.clone();
        height <= self.backend.view().height() + MAX_EARLY_HEIGHTS
            && matches!(
                tokio::time::timeout(EARLY_WAIT, views.wait_for(|view| view.height() >= height)).await,
                Ok(Ok(_))
            )
    }
}

impl Handler for PeerHandler {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        self.peers().insert(peer, Peer { key_hash, lane_shares: BTreeMap::new() });
        let ticket = self.backend.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        ticket.ask(move |replica, now| replica.connected(peer, key_hash, now)).await;
    }

    async fn disconnected(&self, peer: PeerId) {
        let ticket = self.backend.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        self.peers().remove(&peer);
        ticket.send(move |replica, _| replica.disconnected(peer));
    }

    async fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        match self.transport.standing(peer) {
            Standing::Member => self.hear_member(peer, lane, bytes).await,
            Standing::Stranger => self.hear_stranger(peer, lane, bytes).await,
            Standing::Gone => Ok(()),
        }
    }

    fn snapshot(&self) -> Option<Box<dyn Iterator<Item = Vec<u8>> + Send>> {
        let snapshot = Snapshot::of(&self.backend.view(), &self.backend.history);
        Some(Box::new(snapshot.map_err(|error| self.backend.failed(error)).ok()??.into_chunks()))
    }
}

fn parse(lane: Lane, bytes: &[u8]) -> Result<Message, String> {
    match decode(bytes).map_err(|cause| format!("a frame is malformed: {cause}"))? {
        Message::Transactions { transactions, .. } if transactions.len() > MAX_TRANSACTIONS_PER_MESSAGE => Err(
            format!("a message has at most {MAX_TRANSACTIONS_PER_MESSAGE} transactions, not {}", transactions.len()),
        ),
        message if message.lane() == lane => Ok(message),
        _ => Err("a message came on the wrong stream".into()),
    }
}

/// Spares the consensus thread the signatures of a block's transactions.
fn verify_ahead(backend: &Backend, message: &Message) {
    let view = backend.view();
    let transactions = match message {
        Message::BlockTransactions(transactions) => transactions,
        Message::Block(certified) if certified.block.header.height > view.height() => {
            &certified.block.body.transactions
        }
        _ => return,
    };
    for transaction in transactions {
        if let Err(TransactionError::BadSignature(_)) = backend.screen.check_signature(&view.state, transaction) {
            return;
        }
    }
}

fn is_junk_delivery(backend: &Backend, message: &Message) -> bool {
    let Message::Delivery { delivery, .. } = message else { return false };
    backend.view().state.check_delivery(delivery).is_err()
}

/// Does the costly part of a message's work. `None` if that was all of it.
fn prepare(
    backend: &Backend,
    transport: &Transport,
    peer: PeerId,
    message: Message,
) -> Result<Option<Message>, String> {
    match &message {
        Message::Transactions { transactions, .. } => {
            let view = backend.view();
            for transaction in transactions {
                // No honest peer passes that on. Any other refusal may come from our view being a block behind.
                if let Err(Refusal::Invalid(forged @ TransactionError::BadSignature(_))) =
                    backend.screen.check(&view.state, transaction)
                {
                    return Err(format!("it passed on a forged transaction: {forged}"));
                }
            }
        }
        Message::GetBlock(height) => {
            if let Ok(Some(block)) = backend.history.served_block(*height).map_err(|error| backend.failed(error)) {
                transport.send(peer, Lane::Sync, encode(&Message::Block(Box::new(block))).into());
                return Ok(None);
            }
        }
        _ => {}
    }
    Ok(Some(message))
}
