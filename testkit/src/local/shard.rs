//! One shard of a local network: its chain, its waiting transactions and what became of each.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use neurochain_ledger::{BlockBuilder, State, TransactionError};
use neurochain_shared::{
    Address, Delivery, Event, Hash, StatusReader, Total, Transaction, TransactionStatus, TransferState,
};

use crate::fixture::Chain;

#[derive(Clone)]
pub(super) struct Shard {
    pub chain: Chain,
    waiting: Vec<Transaction>,
    /// Pending or expired.
    unincluded: BTreeMap<Hash, TransactionStatus>,
    included: StatusReader,
    pub rejections: BTreeMap<Hash, TransactionError>,
    pub events: Vec<(u64, Event)>,
}

impl Shard {
    pub fn new(chain: Chain) -> Self {
        let (unincluded, included, rejections) = Default::default();
        Self { chain, waiting: Vec::new(), unincluded, included, rejections, events: Vec::new() }
    }

    pub fn status(&self, id: Hash) -> Option<TransactionStatus> {
        self.included.get(id).map(|included| included.status).or_else(|| self.unincluded.get(&id).cloned())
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

    pub fn submit(&mut self, transaction: Transaction) -> Result<Hash, TransactionError> {
        let (state, id, sender) = (self.chain.state(), transaction.id(), transaction.sender);
        if self.included.get(id).is_some() {
            return Ok(id);
        }
        state.check_admissible(&transaction)?;
        state.verify_transaction(&transaction, None)?;
        if self.waiting.iter().any(|waiting| waiting.id() == id) {
            return Ok(id);
        }
        let needed = transaction.cost() + self.waiting_from(sender).map(|waiting| waiting.cost()).sum::<Total>();
        let available = state.account(&sender).balance;
        if needed > available.into() {
            return Err(TransactionError::InsufficientBalance { needed, available });
        }
        // An earlier transaction of the sender may yet make the action valid.
        if self.waiting_from(sender).next().is_none() {
            state.check_action(&transaction)?;
        }
        self.rejections.remove(&id);
        self.unincluded.insert(id, TransactionStatus::unincluded(&transaction, TransferState::Pending));
        self.waiting.push(transaction);
        Ok(id)
    }
}

impl neurochain_stepping::Shard for Shard {
    type Error = Infallible;

    fn state(&self) -> &State {
        self.chain.state()
    }

    fn delivery_for(&self, destination: &State) -> Option<Delivery> {
        self.chain.delivery_for(destination)
    }

    fn wants_block(&self) -> bool {
        self.waiting.iter().any(|transaction| transaction.nonce <= self.state().account(&transaction.sender).nonce)
    }

    fn begin(&mut self) -> Result<BlockBuilder, Infallible> {
        Ok(self.chain.begin())
    }

    fn decide(&mut self, mut block: BlockBuilder) -> Result<(), Infallible> {
        self.waiting.sort_by_key(|transaction| transaction.nonce);
        for transaction in std::mem::take(&mut self.waiting) {
            match block.add_transaction(&transaction) {
                Ok(()) => drop(self.unincluded.remove(&transaction.id())),
                Err(TransactionError::NoRoom | TransactionError::NonceAhead { .. }) => self.waiting.push(transaction),
                Err(rejection) => {
                    if let TransactionError::Expired { .. } = rejection {
                        let expired = TransactionStatus::unincluded(&transaction, TransferState::Expired);
                        self.unincluded.insert(transaction.id(), expired);
                    }
                    self.rejections.insert(transaction.id(), rejection);
                }
            }
        }
        let committed = self.chain.commit(block);
        for event in committed.events {
            self.included.read(committed.state.height(), &event);
            self.events.push((committed.state.height(), event));
        }
        Ok(())
    }
}
