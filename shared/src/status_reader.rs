//! The one reading of a shard's events into the statuses of its transactions.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Address, Event, Hash, OutputStatus, RefundReason, ShardId, TransactionStatus, Transfer, TransferState};

/// A transaction in a block. One without outputs, such as a registration, counts as credited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IncludedTransaction {
    #[serde(flatten)]
    pub status: TransactionStatus,
    pub sender: Address,
    pub nonce: u64,
}

/// Takes any selection of one shard's events, in the chain's order, and tells how far those show each
/// transaction to have come.
#[derive(Clone, Debug, Default)]
pub struct StatusReader {
    transactions: BTreeMap<Hash, IncludedTransaction>,
    /// By counterparty and packet: the outputs that it locked, until they end.
    locks: BTreeMap<(ShardId, u64), Vec<(Hash, usize)>>,
}

impl StatusReader {
    pub fn read(&mut self, height: u64, event: &Event) {
        use TransferState::{Committed, Credited, Locked, Refunded};
        let settle = |state, reason| {
            move |output: &mut OutputStatus| {
                (output.state, output.settled_height, output.reason) = (state, Some(height), reason);
            }
        };
        match *event {
            Event::Included { transaction: id, sender, nonce, fee } => {
                let status = TransactionStatus { id, state: Credited, height: Some(height), fee, outputs: Vec::new() };
                self.transactions.insert(id, IncludedTransaction { status, sender, nonce });
            }
            Event::Paid(ref transfer) => {
                self.add_output(transfer, settle(Credited, None));
            }
            Event::Bounced { ref transfer, .. } => {
                self.add_output(transfer, settle(Refunded, Some(RefundReason::Backlog)));
            }
            Event::OverLimit { ref transfer, .. } => {
                self.add_output(transfer, settle(Refunded, Some(RefundReason::Limit)));
            }
            Event::Locked { ref transfer, counterparty, sequence, deadline_height } => {
                let lock = |output: &mut OutputStatus| {
                    (output.state, output.deadline_height) = (Locked, Some(deadline_height));
                };
                if let Some(position) = self.add_output(transfer, lock) {
                    self.locks.entry((counterparty, sequence)).or_default().push((transfer.transaction, position));
                }
            }
            Event::Committed { counterparty, sequence } => {
                self.update_locks((counterparty, sequence), settle(Committed, None));
            }
            // A verdict covers all the locks of its packet, so one refund stands for the rest.
            Event::Refunded { counterparty, sequence, .. } => {
                self.update_locks((counterparty, sequence), settle(Refunded, Some(RefundReason::Timeout)));
                self.locks.remove(&(counterparty, sequence));
            }
            Event::Delivered { counterparty, sequence } => {
                self.update_locks((counterparty, sequence), |output| output.state = Credited);
                self.locks.remove(&(counterparty, sequence));
            }
            _ => {}
        }
    }

    /// `None` if the event that included it was not read.
    pub fn get(&self, id: Hash) -> Option<IncludedTransaction> {
        let mut transaction = self.transactions.get(&id)?.clone();
        let states = || transaction.status.outputs.iter().map(|output| output.state);
        let least = states().min().unwrap_or(TransferState::Credited);
        let is_mixed = least.is_final() && states().any(|state| state != least);
        transaction.status.state = if is_mixed { TransferState::Mixed } else { least };
        Some(transaction)
    }

    /// The new output's position, if its transaction is known.
    fn add_output(&mut self, transfer: &Transfer, start: impl Fn(&mut OutputStatus)) -> Option<usize> {
        let outputs = &mut self.transactions.get_mut(&transfer.transaction)?.status.outputs;
        let mut output = OutputStatus::new(transfer.to, transfer.amount, &transfer.memo, TransferState::Pending);
        start(&mut output);
        outputs.push(output);
        Some(outputs.len() - 1)
    }

    fn update_locks(&mut self, packet: (ShardId, u64), change: impl Fn(&mut OutputStatus)) {
        for (id, position) in self.locks.get(&packet).into_iter().flatten() {
            let output = self.transactions.get_mut(id).and_then(|known| known.status.outputs.get_mut(*position));
            output.into_iter().for_each(&change);
        }
    }
}
