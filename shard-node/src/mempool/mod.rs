//! What waits for a block. Deliveries and evidence have their own room, ahead of transactions.

mod deliveries;
mod notes;
mod transactions;

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_ledger::{BlockBuilder, State};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Evidence, ShardId};

pub use self::deliveries::DeliveryPool;
pub use self::notes::NotePool;
pub use self::transactions::TransactionPool;
use crate::flow::Ration;

pub const MAX_POOL_BYTES: usize = 128 << 20;

#[derive(Clone, Default)]
pub struct Mempool {
    pub transactions: TransactionPool,
    pub deliveries: DeliveryPool,
    pub notes: NotePool,
    /// One for each offender, since one slash covers all its offences.
    evidence: BTreeMap<Address, Hashed<Evidence>>,
}

impl Mempool {
    /// Whether anything waits that should not wait for an empty block.
    pub fn has_work(&self) -> bool {
        self.transactions.has_ready() || !self.deliveries.is_empty() || !self.evidence.is_empty()
    }

    /// Whether some of that work involves no other shard.
    pub(crate) fn has_internal_work(&self) -> bool {
        self.transactions.has_internal_ready() || !self.evidence.is_empty()
    }

    /// The last of our packets that a waiting delivery from this counterparty acknowledges.
    pub(crate) fn acknowledged_by(&self, counterparty: ShardId) -> u64 {
        let theirs = self.deliveries.iter().filter(|delivery| delivery.source == counterparty);
        theirs.filter_map(|delivery| Some(delivery.outbox.as_ref()?.cursor.leaf.received)).max().unwrap_or(0)
    }

    /// True if the evidence is valid and the first against its validator.
    pub fn add_evidence(&mut self, state: &State, evidence: Hashed<Evidence>) -> bool {
        let is_new = !self.evidence.contains_key(&evidence.validator()) && state.check_evidence(&evidence).is_ok();
        if is_new {
            self.evidence.insert(evidence.validator(), evidence);
        }
        is_new
    }

    pub fn evidence(&self) -> impl Iterator<Item = &Hashed<Evidence>> {
        self.evidence.values()
    }

    /// Puts into a block on top of `state` all that fits. The `ration` of transactions follows from the state that
    /// the deliveries leave.
    pub(crate) fn fill(&mut self, state: &State, builder: &mut BlockBuilder, ration: impl FnOnce(&State) -> Ration) {
        self.notes.fill(state, builder);
        self.deliveries.fill(builder);
        for evidence in self.evidence.values() {
            // What does not fit waits, and what is no longer valid goes at the next commit.
            let _ = builder.add_evidence(evidence.clone());
        }
        let ration = ration(builder.state());
        self.transactions.fill(state, builder, ration);
    }

    /// Drops what the block that led from `parent` to `state` included or made impossible.
    pub fn after_commit(&mut self, parent: &State, state: &State, now: Duration) {
        self.transactions.after_commit(state, now);
        self.deliveries.after_commit(parent, state);
        self.notes.after_commit(state);
        self.evidence.retain(|_, evidence| state.check_evidence(evidence).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Amount, Intent};
    use neurochain_testkit::fixture::{Fixture, double_sign};

    use super::*;
    use crate::flow::FlowControl;
    use crate::ingress::Ingress;

    #[test]
    fn a_block_takes_all_that_can_run_and_its_commit_leaves_the_rest() {
        let (fixture, ingress, mut mempool) = (Fixture::new(2, 4), Ingress::default(), Mempool::default());
        let (mut chain, mut source, user) = (fixture.chain(0), fixture.chain(1), fixture.user(0, 0));
        let state = chain.state().clone();
        let next = user.pay(&state, user.address, Amount(1));
        for (transaction, has_work) in
            [(user.sign(state.network(), Intent { nonce: 2, ..(*next).clone() }), false), (next, true)]
        {
            let verified = ingress.admit_transaction(&state, &transaction).unwrap();
            mempool.transactions.add(&state, verified, true, Duration::ZERO).unwrap();
            assert_eq!(mempool.has_work(), has_work);
        }
        source.include(&[fixture.user(1, 0).pay(source.state(), user.address, Amount(1))]).unwrap();
        let delivery = ingress.admit_delivery(&state, &Hashed::new(source.delivery_for(&state).unwrap())).unwrap();
        mempool.deliveries.add(&state, &delivery, |_| true).unwrap();
        assert!(mempool.add_evidence(&state, Hashed::new(double_sign(state.network(), &state.set().members()[0], 1))));

        let mut builder = chain.begin();
        mempool.fill(&state, &mut builder, |state| FlowControl::new(state).ration(state, 0, Duration::ZERO));
        let body = chain.commit(builder).block.body;
        assert_eq!((body.deliveries.len(), body.evidence.len(), body.transactions.len()), (1, 1, 1));
        mempool.after_commit(&state, chain.state(), Duration::ZERO);
        assert_eq!((mempool.has_work(), mempool.transactions.count()), (false, 1));
    }
}
