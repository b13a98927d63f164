//! The mempool's contents as messages for peers.

use neurochain_shared::Transaction;
use neurochain_shared::limits::TRANSACTION_ROOM_BYTES;

use crate::mempool::Mempool;
use crate::message::{MAX_TRANSACTIONS_PER_MESSAGE, Message};

/// What a peer that has just connected would have been sent.
pub(super) fn pooled(mempool: &Mempool, height: u64) -> Vec<Message> {
    let deliveries = mempool.deliveries.iter().chain(mempool.deliveries.uncleared());
    let deliveries = deliveries.map(|delivery| Message::Delivery { height, delivery: delivery.clone() });
    let evidence = mempool.evidence().map(|evidence| Message::Evidence { height, evidence: evidence.clone() });
    let notes = mempool.notes.iter().cloned().map(Message::Note);
    notes.chain(deliveries).chain(evidence).chain(transactions(mempool.transactions.local(), height)).collect()
}

/// What a ward that has just connected would have had from our other peers.
pub(super) fn pooled_from_peers(mempool: &Mempool, height: u64) -> Vec<Message> {
    transactions(mempool.transactions.foreign(), height)
}

pub(super) fn transactions<'a>(transactions: impl Iterator<Item = &'a Transaction>, height: u64) -> Vec<Message> {
    let transactions: Vec<_> = transactions.cloned().collect();
    let message = |chunk: &[Transaction]| Message::Transactions { height, transactions: chunk.into() };
    // A frame holds a block's worth.
    let largest = transactions.iter().map(Transaction::size).max().unwrap_or(1);
    transactions
        .chunks((TRANSACTION_ROOM_BYTES / largest).clamp(1, MAX_TRANSACTIONS_PER_MESSAGE))
        .map(message)
        .collect()
}
