//! Waiting transactions: one queue for each sender, in nonce order, with gaps allowed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use neurochain_ledger::{BlockBuilder, State, TransactionError, VerifiedTransaction};
use neurochain_shared::limits::TRANSACTION_ROOM_BYTES;
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Address, Amount, Hash, Total, Transaction, TransferState};

use super::MAX_POOL_BYTES;
use crate::flow::{Ration, destinations};
use crate::ingress::{AdmissionError, Crowding, MAX_SENDER_BYTES};
use crate::outline::Unincluded;

/// How long a transaction may wait behind a missing nonce.
const MAX_WAIT_BEHIND_GAP: Duration = Duration::from_secs(600);
const CROWDED_BYTES: usize = 3 * TRANSACTION_ROOM_BYTES;
/// Transfers can wait long for their channels, and must leave room for payments inside the shard.
const MAX_POOL_BYTES_FOR_TRANSFERS: usize = MAX_POOL_BYTES / 4 * 3;
/// The outputs of expired transactions that are remembered, to tell their senders.
const MAX_EXPIRED_OUTPUTS: usize = 20_000;

#[derive(Clone, Default)]
pub struct TransactionPool {
    queues: BTreeMap<Address, Queue>,
    /// Senders whose next nonce is missing. The other queues can go into a block.
    gapped: BTreeSet<Address>,
    /// Senders whose next transaction is here, and stays inside the shard.
    internal: BTreeSet<Address>,
    /// Under both its id and its leaf hash.
    by_hash: HashMap<Hash, Transaction>,
    bytes: usize,
    /// What waits behind no gap, and of one sender at most a block's worth. Between blocks it is an estimate.
    ready_bytes: usize,
    /// The part of that which stays inside the shard.
    internal_ready_bytes: usize,
    arrivals: u64,
    expired: VecDeque<Unincluded>,
    expired_outputs: usize,
}

#[derive(Clone, Default)]
struct Queue {
    waiting: BTreeMap<u64, Waiting>,
    bytes: usize,
    cost: Total,
    /// When it began, or a block last took from it.
    moved_at: Duration,
}

#[derive(Clone)]
struct Waiting {
    transaction: VerifiedTransaction,
    arrival: u64,
    since: Duration,
    /// A client or a hidden validator gave it to us, so it is ours to pass on.
    is_local: bool,
    /// It pays no other shard.
    is_internal: bool,
}

impl TransactionPool {
    pub fn count(&self) -> usize {
        self.by_hash.len() / 2
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn crowding(&self) -> Crowding {
        if self.internal_ready_bytes > CROWDED_BYTES {
            Crowding::ForAll
        } else if self.ready_bytes > CROWDED_BYTES {
            Crowding::ForTransfers
        } else {
            Crowding::None
        }
    }

    pub(super) fn has_internal_ready(&self) -> bool {
        !self.internal.is_empty()
    }

    pub(super) fn has_ready(&self) -> bool {
        self.queues.len() > self.gapped.len()
    }

    pub fn by_leaf_hash(&self, hash: &Hash) -> Option<&Transaction> {
        self.by_hash.get(hash).filter(|transaction| transaction.leaf_hash() == *hash)
    }

    pub fn by_id(&self, id: &Hash) -> Option<&Transaction> {
        self.by_hash.get(id).filter(|transaction| transaction.id() == *id)
    }

    /// Pending or lately expired.
    pub fn status(&self, id: &Hash) -> Option<Unincluded> {
        match self.by_id(id) {
            Some(transaction) => Some(Unincluded::new(transaction, TransferState::Pending)),
            None => self.expired.iter().find(|expired| expired.status.id == *id).cloned(),
        }
    }

    /// The first nonce that neither a block nor a waiting transaction has used.
    pub fn next_nonce(&self, state: &State, sender: &Address) -> u64 {
        let is_waiting = |nonce: &u64| self.queues.get(sender).is_some_and(|queue| queue.waiting.contains_key(nonce));
        (state.account(sender).nonce..).find(|nonce| !is_waiting(nonce)).unwrap_or(u64::MAX)
    }

    pub fn local(&self) -> impl Iterator<Item = &Transaction> {
        let waiting = self.queues.values().flat_map(|queue| queue.waiting.values());
        waiting.filter(|waiting| waiting.is_local).map(|waiting| waiting.transaction.transaction())
    }

    pub fn foreign(&self) -> impl Iterator<Item = &Transaction> {
        let waiting = self.queues.values().flat_map(|queue| queue.waiting.values());
        waiting.filter(|waiting| !waiting.is_local).map(|waiting| waiting.transaction.transaction())
    }

    /// Takes a transaction that the ingress admitted against `state`. The same one again, under any
    /// signature, is accepted and changes nothing.
    pub fn add(
        &mut self,
        state: &State,
        transaction: VerifiedTransaction,
        is_local: bool,
        now: Duration,
    ) -> Result<(), AdmissionError> {
        let (sender, nonce) = (transaction.sender, transaction.nonce);
        if let Some(rival) = self.queues.get_mut(&sender).and_then(|queue| queue.waiting.get_mut(&nonce)) {
            if rival.transaction.id() == transaction.id() {
                rival.is_local |= is_local;
                return Ok(());
            }
            let needed = rival.transaction.fee + Amount(rival.transaction.fee.0.div_ceil(10));
            if transaction.fee < needed {
                return Err(AdmissionError::NonceTaken { nonce, needed });
            }
        }
        // A later action may rest on an earlier one, so only the next can be judged now.
        let account = state.account(&sender);
        let is_next = nonce == account.nonce;
        if is_next {
            state.check_action(&transaction)?;
        }
        let displaced = self.displaced_by(&transaction, account.balance)?;
        let freed: usize = displaced.iter().map(|displaced| displaced.size()).sum();
        let follows = |queue: &Queue| !self.gapped.contains(&sender) && queue.waiting.contains_key(&(nonce - 1));
        let is_in_line = is_next || self.queues.get(&sender).is_some_and(follows);
        let is_internal = destinations(state, &transaction).next().is_none();
        let limit = if is_internal { MAX_POOL_BYTES } else { MAX_POOL_BYTES_FOR_TRANSFERS };
        // A replacement that is no larger always fits.
        let growth = transaction.size().saturating_sub(freed);
        if growth > 0 {
            self.make_room(&transaction, limit - growth, is_in_line)?;
        }
        displaced.iter().for_each(|displaced| self.remove(displaced));

        self.arrivals += 1;
        self.bytes += transaction.size();
        self.by_hash
            .extend([transaction.id(), transaction.leaf_hash()].map(|hash| (hash, Transaction::clone(&transaction))));
        let queue = self.queues.entry(sender).or_insert_with(|| Queue { moved_at: now, ..Queue::default() });
        queue.bytes += transaction.size();
        queue.cost += transaction.cost();
        let arrival = self.arrivals;
        queue
            .waiting
            .insert(nonce, Waiting { transaction: transaction.clone(), arrival, since: now, is_local, is_internal });
        self.note_gap(sender, account.nonce);
        if !self.gapped.contains(&sender) && self.queues[&sender].bytes <= TRANSACTION_ROOM_BYTES {
            self.ready_bytes += transaction.size();
            self.internal_ready_bytes += if is_internal { transaction.size() } else { 0 };
        }
        Ok(())
    }

    /// The sender's transactions that must go to keep its queue affordable and within bounds: the
    /// one replaced, and later ones, which could never run without this one anyway.
    fn displaced_by(&self, new: &Transaction, available: Amount) -> Result<Vec<VerifiedTransaction>, AdmissionError> {
        let Some(queue) = self.queues.get(&new.sender) else { return Ok(Vec::new()) };
        let (mut cost, mut bytes) = (queue.cost + new.cost(), queue.bytes + new.size());
        let later = queue.waiting.range(new.nonce + 1..).rev().map(|(_, waiting)| waiting);
        let mut displaced = Vec::new();
        for Waiting { transaction, .. } in queue.waiting.get(&new.nonce).into_iter().chain(later) {
            if transaction.nonce > new.nonce && cost <= available.into() && bytes <= MAX_SENDER_BYTES {
                break;
            }
            cost -= transaction.cost();
            bytes -= transaction.size();
            displaced.push(transaction.clone());
        }
        if cost > available.into() {
            return Err(TransactionError::InsufficientBalance { needed: cost, available }.into());
        }
        if bytes > MAX_SENDER_BYTES { Err(AdmissionError::SenderLimit) } else { Ok(displaced) }
    }

    /// Gets the pool down to `bytes`. A transaction that is in line to run may push out those that wait behind
    /// another sender's gap.
    fn make_room(&mut self, new: &Transaction, bytes: usize, is_in_line: bool) -> Result<(), AdmissionError> {
        while self.bytes > bytes {
            let victim = self.gapped.iter().find(|sender| is_in_line && **sender != new.sender);
            let last = victim.and_then(|sender| self.queues[sender].waiting.values().next_back());
            self.remove(&last.ok_or(AdmissionError::Full)?.transaction.clone());
        }
        Ok(())
    }

    fn remove(&mut self, transaction: &Transaction) {
        let Some(queue) = self.queues.get_mut(&transaction.sender) else { return };
        queue.waiting.remove(&transaction.nonce);
        queue.bytes -= transaction.size();
        queue.cost -= transaction.cost();
        if queue.waiting.is_empty() {
            self.queues.remove(&transaction.sender);
            self.gapped.remove(&transaction.sender);
            self.internal.remove(&transaction.sender);
        }
        self.bytes -= transaction.size();
        self.by_hash.remove(&transaction.id());
        self.by_hash.remove(&transaction.leaf_hash());
    }

    fn note_gap(&mut self, sender: Address, next_nonce: u64) {
        let Some(queue) = self.queues.get(&sender) else { return };
        let next = queue.waiting.get(&next_nonce);
        let is_internal = next.is_some_and(|next| next.is_internal);
        for (senders, belongs) in [(&mut self.gapped, next.is_none()), (&mut self.internal, is_internal)] {
            _ = if belongs { senders.insert(sender) } else { senders.remove(&sender) };
        }
    }

    /// When not all fits, payments inside the shard have the first claim on half the room. So they do not wait
    /// behind the transfers that a slow channel has gathered.
    pub(super) fn fill(&mut self, state: &State, builder: &mut BlockBuilder, mut ration: Ration) {
        if self.ready_bytes > ration.bytes() && self.has_internal_ready() {
            let half = ration.bytes() / 2;
            self.fill_with(|waiting| waiting.is_internal, state, builder, &mut ration, half);
        }
        self.fill_with(|_| true, state, builder, &mut ration, 0);
    }

    /// Highest fee against the minimum first, then oldest first, each sender in nonce order, until only
    /// `spared_bytes` of the ration are left.
    fn fill_with(
        &mut self,
        is_wanted: fn(&Waiting) -> bool,
        state: &State,
        builder: &mut BlockBuilder,
        ration: &mut Ration,
        spared_bytes: usize,
    ) {
        let rank = |sender: &Address, nonce: u64| {
            let waiting = self.queues.get(sender)?.waiting.get(&nonce).filter(|waiting| is_wanted(waiting))?;
            let minimum = state.parameters().min_fee_of(&waiting.transaction);
            let percent = u128::from(waiting.transaction.fee.0) * 100 / u128::from(minimum.0);
            Some((percent, Reverse(waiting.arrival), *sender, nonce))
        };
        let mut next: BinaryHeap<_> =
            self.queues.keys().filter_map(|sender| rank(sender, builder.state().account(sender).nonce)).collect();
        let mut invalid = Vec::new();
        while let Some((.., sender, nonce)) = next.pop().filter(|_| ration.bytes() > spared_bytes) {
            let queue = &self.queues[&sender];
            let transaction = &queue.waiting[&nonce].transaction;
            if !ration.allows(state, transaction, queue.moved_at) {
                continue;
            }
            match builder.add_verified_transaction(transaction) {
                Ok(()) => {
                    ration.take(state, transaction);
                    next.extend(rank(&sender, nonce + 1));
                }
                Err(TransactionError::NoRoom) => {}
                Err(_) => invalid.push(transaction.clone()),
            }
        }
        for transaction in invalid {
            self.remove(&transaction);
            self.note_gap(transaction.sender, state.account(&transaction.sender).nonce);
        }
    }

    pub(super) fn after_commit(&mut self, state: &State, now: Duration) {
        let (height, mut gone, mut expired) = (state.height(), Vec::new(), Vec::new());
        let mut next_nonces = Vec::with_capacity(self.queues.len());
        (self.ready_bytes, self.internal_ready_bytes) = (0, 0);
        for (sender, queue) in &mut self.queues {
            let account = state.account(sender);
            next_nonces.push((*sender, account.nonce));
            if queue.waiting.range(..account.nonce).next().is_some() {
                queue.moved_at = now;
            }
            let (mut reachable, mut ready_bytes, mut internal_bytes) = (account.nonce, 0, 0);
            for Waiting { transaction, since, is_internal, .. } in queue.waiting.values() {
                let is_used = transaction.nonce < account.nonce;
                let is_expired = !is_used && transaction.last_valid_height.is_some_and(|last| last <= height);
                let is_abandoned = transaction.nonce > reachable && now.saturating_sub(*since) > MAX_WAIT_BEHIND_GAP;
                let is_impossible = transaction.nonce == account.nonce
                    && (transaction.cost() > account.balance.into()
                        || transaction.fee < state.parameters().min_fee_of(transaction)
                        || state.check_action(transaction).is_err());
                // At any nonce, or a replaced key would go on holding nonces and balance against the new one.
                let is_disowned = !is_used && state.check_signers(transaction).is_err();
                if is_expired {
                    expired.push(Unincluded::new(transaction, TransferState::Expired));
                }
                if is_used || is_expired || is_abandoned || is_impossible || is_disowned {
                    gone.push(transaction.clone());
                } else if transaction.nonce == reachable {
                    reachable += 1;
                    ready_bytes += transaction.size();
                    internal_bytes += if *is_internal { transaction.size() } else { 0 };
                }
            }
            self.ready_bytes += ready_bytes.min(TRANSACTION_ROOM_BYTES);
            self.internal_ready_bytes += internal_bytes.min(TRANSACTION_ROOM_BYTES);
        }
        gone.iter().for_each(|transaction| self.remove(transaction));
        next_nonces.into_iter().for_each(|(sender, nonce)| self.note_gap(sender, nonce));
        expired.into_iter().for_each(|status| self.remember_expired(status));
    }

    fn remember_expired(&mut self, expired: Unincluded) {
        self.expired_outputs += expired.status.outputs.len().max(1);
        self.expired.push_back(expired);
        while let Some(oldest) = self.expired.pop_front_if(|_| self.expired_outputs > MAX_EXPIRED_OUTPUTS) {
            self.expired_outputs -= oldest.status.outputs.len().max(1);
        }
    }
}
