//! Taking transactions, deliveries and evidence, and pushing each to the peers once.

use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Delivery, DeliveryError, Evidence, Transaction};

use super::Replica;
use crate::clock::Now;
use crate::mempool::Refusal;
use crate::message::{MAX_TRANSACTIONS_PER_MESSAGE, Message};

impl Replica {
    /// Takes a client's transactions. Those accepted go to every peer, also if they were known.
    pub fn submit_transactions(&mut self, transactions: &[Transaction], now: Now) -> Vec<Result<(), Refusal>> {
        self.now = now;
        let results: Vec<_> = transactions.iter().map(|transaction| self.add_transaction(transaction, true)).collect();
        let accepted = transactions.iter().zip(&results).filter(|(_, result)| result.is_ok());
        // As pooled: under each new signature, every peer would verify it again.
        let pooled = accepted.filter_map(|(transaction, _)| self.mempool.transactions.by_id(&transaction.id()));
        for message in self.transaction_messages(pooled) {
            self.broadcast(message);
        }
        results
    }

    /// Takes a relayer's delivery. `Ok` means that the mempool holds it or a stronger one.
    pub fn submit_delivery(&mut self, delivery: &Delivery) -> Result<(), DeliveryError> {
        if let Some(delivery) = self.mempool.deliveries.add(&self.state, delivery)? {
            self.broadcast(Message::Delivery { height: self.height(), delivery });
        }
        Ok(())
    }

    fn add_transaction(&mut self, transaction: &Transaction, is_local: bool) -> Result<(), Refusal> {
        self.current.proposals.offer(transaction);
        self.mempool.transactions.add(&self.state, &self.screen, transaction, is_local, self.now.elapsed)
    }

    pub(super) fn on_transactions(&mut self, transactions: &[Transaction]) {
        for transaction in transactions {
            if let Err(refusal) = self.add_transaction(transaction, false) {
                tracing::trace!("dropped a peer's transaction: {refusal}");
            }
        }
    }

    pub(super) fn on_delivery(&mut self, delivery: &Delivery) {
        if let Err(error) = self.mempool.deliveries.add(&self.state, delivery) {
            tracing::trace!("dropped a peer's delivery: {error}");
        }
    }

    /// Every node passes new evidence on, so that an offender cannot keep it from the proposers.
    pub(super) fn add_evidence(&mut self, evidence: Hashed<Evidence>) {
        if self.mempool.add_evidence(&self.state, evidence.clone()) {
            tracing::warn!("{} signed two conflicting votes at height {}", evidence.validator(), evidence.height());
            self.broadcast(Message::Evidence { height: self.height(), evidence });
        }
    }

    /// What a peer that has just connected would have been sent.
    pub(super) fn pooled_messages(&self) -> Vec<Message> {
        let height = self.height();
        let deliveries =
            self.mempool.deliveries.iter().map(|delivery| Message::Delivery { height, delivery: delivery.clone() });
        let evidence = self.mempool.evidence().map(|evidence| Message::Evidence { height, evidence: evidence.clone() });
        deliveries.chain(evidence).chain(self.transaction_messages(self.mempool.transactions.local())).collect()
    }

    fn transaction_messages<'a>(&self, transactions: impl Iterator<Item = &'a Transaction>) -> Vec<Message> {
        let transactions: Vec<_> = transactions.cloned().collect();
        let message =
            |chunk: &[Transaction]| Message::Transactions { height: self.height(), transactions: chunk.into() };
        transactions.chunks(MAX_TRANSACTIONS_PER_MESSAGE).map(message).collect()
    }
}
