//! From a peer's frame to the consensus thread: decoded, with its transactions' signatures already checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use neurochain_ledger::Rejection;
use neurochain_shared::{Hash, Transaction, decode, encode};
use tokio::sync::watch;

use super::Priority;
use crate::api::Backend;
use crate::mempool::Refusal;
use crate::message::Message;
use crate::p2p::{Handler, Transport};
use crate::peer::{Lane, PeerId};
use crate::store::Snapshot;

pub(super) struct PeerHandler {
    backend: Arc<Backend>,
    transport: Transport,
    validator_keys: watch::Receiver<BTreeSet<Hash>>,
    keys: Mutex<BTreeMap<PeerId, Hash>>,
}

impl PeerHandler {
    pub fn new(backend: Arc<Backend>, transport: Transport, validator_keys: watch::Receiver<BTreeSet<Hash>>) -> Self {
        Self { backend, transport, validator_keys, keys: Mutex::default() }
    }

    fn keys(&self) -> MutexGuard<'_, BTreeMap<PeerId, Hash>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Anyone can connect, so only validators go ahead of the bulk.
    fn priority(&self, peer: PeerId, lane: Lane) -> Priority {
        let is_validator = self.keys().get(&peer).is_some_and(|key| self.validator_keys.borrow().contains(key));
        if is_validator && lane <= Lane::Proposals { Priority::Urgent } else { Priority::Bulk }
    }
}

impl Handler for PeerHandler {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        self.keys().insert(peer, key_hash);
        let ticket = self.backend.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        ticket.ask(move |replica, now| replica.connected(peer, key_hash, now)).await;
    }

    async fn disconnected(&self, peer: PeerId) {
        let ticket = self.backend.inbox.ticket(self.priority(peer, Lane::Votes), 0).await;
        self.keys().remove(&peer);
        ticket.send(move |replica, _| replica.disconnected(peer));
    }

    async fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        let priority = self.priority(peer, lane);
        let ticket = self.backend.inbox.ticket(priority, bytes.len()).await;
        let message = if lane == Lane::Votes {
            Some(parse(lane, &bytes)?)
        } else {
            let (backend, transport, workers) = (self.backend.clone(), self.transport.clone(), &self.backend.workers);
            let pool = match priority {
                Priority::Urgent => &workers.for_validators,
                Priority::Bulk => &workers.for_peers,
            };
            pool.run(move || parse(lane, &bytes).map(|message| prepare(&backend, &transport, peer, message))).await?
        };
        if let Some(message) = message {
            ticket.send(move |replica, now| replica.receive(peer, message, now));
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<Box<dyn Iterator<Item = Vec<u8>> + Send>> {
        let snapshot = Snapshot::of(&self.backend.view(), &self.backend.history);
        Some(Box::new(snapshot.map_err(|error| self.backend.failed(error)).ok()??.into_chunks()))
    }
}

fn parse(lane: Lane, bytes: &[u8]) -> Result<Message, String> {
    let message: Message = decode(bytes).map_err(|cause| format!("a frame is malformed: {cause}"))?;
    if message.lane() == lane { Ok(message) } else { Err("a message came on the wrong stream".into()) }
}

/// Does the costly part of a message's work. `None` if that was all of it.
fn prepare(backend: &Backend, transport: &Transport, peer: PeerId, mut message: Message) -> Option<Message> {
    let (view, screen) = (backend.view(), &backend.screen);
    let verify_ahead = |transactions: &[Transaction]| {
        let results = transactions.iter().map(|transaction| screen.check_signature(&view.state, transaction));
        results.take_while(|result| !matches!(result, Err(Rejection::BadSignature(_)))).count()
    };
    match &mut message {
        // Any other refusal may come from our view being a block behind.
        Message::Transactions { transactions, .. } => transactions.retain(|transaction| {
            !matches!(screen.check(&view.state, transaction), Err(Refusal::Invalid(Rejection::BadSignature(_))))
        }),
        Message::BlockTransactions(transactions) => _ = verify_ahead(transactions),
        Message::Block(certified) if certified.block.header.height > view.height() => {
            verify_ahead(&certified.block.body.transactions);
        }
        Message::GetBlock(height) => {
            if let Ok(Some(block)) = backend.history.served_block(*height).map_err(|error| backend.failed(error)) {
                transport.send(peer, Lane::Sync, encode(&Message::Block(Box::new(block))).into());
                return None;
            }
        }
        _ => {}
    }
    Some(message)
}
