//! One shard of a local network: its chain, its waiting transactions and what became of each.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::{BlockBuilder, Rejection};
use neurochain_shared::{
    Address, Amount, Event, Hash, OutputStatus, ShardId, Total, Transaction, TransactionStatus, TransferState,
};

use crate::fixture::Chain;

#[derive(Clone)]
pub(super) struct Shard {
    pub chain: Chain,
    pub waiting: Vec<Transaction>,
    pub statuses: BTreeMap<Hash, TransactionStatus>,
    pub rejections: BTreeMap<Hash, Rejection>,
    pub events: Vec<(u64, Event)>,
    /// The outputs that each packet locked, by counterparty and sequence.
    locks: BTreeMap<(ShardId, u64), Vec<(Hash, usize)>>,
}

impl Shard {
    pub fn new(chain: Chain) -> Self {
        let (statuses, rejections, locks) = Default::default();
        Self { chain, waiting: Vec::new(), statuses, rejections, events: Vec::new(), locks }
    }

    fn waiting_from(&self, sender: Address) -> impl Iterator<Item = &Transaction> {
        self.waiting.iter().filter(move |transaction| transaction.sender == sender)
    }

    /// The first that is free, so that a payment fills the gap which a refused one left.
    pub fn next_nonce(&self, sender: Address) -> u64 {
        let taken: BTreeSet<_> = self.waiting_from(sender).map(|transaction| transaction.nonce).collect();
        let mut nonce = self.chain.state().account(&sender).nonce;
        while taken.contains(&nonce) {
            nonce += 1;
        }
        nonce
    }

    pub fn submit(&mut self, transaction: Transaction) -> Result<Hash, Rejection> {
        let (state, id, sender) = (self.chain.state(), transaction.id(), transaction.sender);
        if self.statuses.get(&id).is_some_and(|status| status.height.is_some()) {
            return Ok(id);
        }
        state.check_admissible(&transaction)?;
        state.check_signature(&transaction, false)?;
        if self.waiting.iter().any(|waiting| waiting.id() == id) {
            return Ok(id);
        }
        let needed = transaction.cost() + self.waiting_from(sender).map(|waiting| waiting.cost()).sum::<Total>();
        let available = state.account(&sender).balance;
        if needed > available.into() {
            return Err(Rejection::InsufficientBalance { needed, available });
        }
        // An earlier transaction of the sender may yet make the action valid.
        if self.waiting_from(sender).next().is_none() {
            state.check_action(&transaction)?;
        }
        self.rejections.remove(&id);
        self.statuses.insert(id, TransactionStatus::unincluded(&transaction, TransferState::Pending));
        self.waiting.push(transaction);
        Ok(id)
    }

    /// Fills the block with what is waiting, and decides it.
    pub fn decide(&mut self, mut block: BlockBuilder) {
        self.waiting.sort_by_key(|transaction| transaction.nonce);
        for transaction in std::mem::take(&mut self.waiting) {
            match block.add_transaction(&transaction, true) {
                Ok(()) => {}
                Err(Rejection::NoRoom | Rejection::NonceAhead { .. }) => self.waiting.push(transaction),
                Err(rejection) => {
                    if let Rejection::Expired { .. } = rejection {
                        let expired = TransactionStatus::unincluded(&transaction, TransferState::Expired);
                        self.statuses.insert(transaction.id(), expired);
                    }
                    self.rejections.insert(transaction.id(), rejection);
                }
            }
        }
        let committed = self.chain.commit(block);
        for event in committed.events {
            self.record(&event, committed.state.height());
            self.events.push((committed.state.height(), event));
        }
    }

    fn record(&mut self, event: &Event, height: u64) {
        match *event {
            Event::Included { transaction, fee, .. } => self.include(transaction, height, fee, Vec::new()),
            Event::Paid(ref transfer) | Event::Bounced { ref transfer, .. } | Event::Locked { ref transfer, .. } => {
                if let Event::Locked { counterparty, sequence, .. } = *event {
                    let output = (transfer.transaction, transfer.output.into());
                    self.locks.entry((counterparty, sequence)).or_default().push(output);
                }
                self.update(transfer.transaction, |outputs| outputs.extend(OutputStatus::when_included(event, height)));
            }
            Event::Refunded { ref transfer, .. } => self.update(transfer.transaction, |outputs| {
                outputs[usize::from(transfer.output)].settle(TransferState::Refunded, height);
            }),
            Event::Committed { counterparty, sequence } => {
                self.update_locks((counterparty, sequence), |output| output.settle(TransferState::Committed, height));
            }
            Event::Delivered { counterparty, sequence } => {
                self.update_locks((counterparty, sequence), |output| output.state = TransferState::Credited);
            }
            _ => {}
        }
    }

    fn include(&mut self, id: Hash, height: u64, fee: Amount, outputs: Vec<OutputStatus>) {
        self.statuses.insert(id, TransactionStatus::included(id, height, fee, outputs));
    }

    fn update(&mut self, id: Hash, change: impl FnOnce(&mut Vec<OutputStatus>)) {
        let TransactionStatus { height, fee, mut outputs, .. } = self.statuses.remove(&id).expect("it was included");
        change(&mut outputs);
        self.include(id, height.expect("it was included"), fee, outputs);
    }

    fn update_locks(&mut self, packet: (ShardId, u64), change: impl Fn(&mut OutputStatus)) {
        for (id, output) in self.locks[&packet].clone() {
            self.update(id, |outputs| change(&mut outputs[output]));
        }
    }
}
