//! The strongest deliveries from each counterparty.
//!
//! A delivery can advance five things. For each, the pool keeps the one that goes furthest, so a
//! weaker delivery never displaces a stronger one and a counterparty takes at most five places.

use std::array;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use neurochain_ledger::{BlockBuilder, Reception, State, VerifiedDelivery};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{ChannelPosition, ChannelState, Delivery, DeliveryError, ShardId};

const RECENT_PER_SOURCE: usize = 3;

#[derive(Default)]
pub struct DeliveryPool {
    waiting: BTreeMap<ShardId, Vec<Waiting>>,
    /// The last few of each counterparty since the last block, displaced or not. A proposal may name them.
    recent: BTreeMap<ShardId, VecDeque<Hashed<Delivery>>>,
}

#[derive(Clone)]
struct Waiting {
    leads_to: ChannelPosition,
    verified: VerifiedDelivery,
}

impl Waiting {
    /// Without what has already arrived, which also sheds any padding.
    fn new(state: &State, verified: &VerifiedDelivery) -> Result<Self, DeliveryError> {
        let position = state.position(verified.delivery().source).unwrap_or_default();
        let mut leads_to = state.delivery_advance(verified.delivery())?;
        let verified = verified.trimmed(position);
        if let Reception::Freezes(_) = state.check_verified_delivery(&verified)? {
            leads_to = ChannelPosition { state: ChannelState::Frozen, ..position };
        }
        Ok(Self { leads_to, verified })
    }
}

impl DeliveryPool {
    pub fn is_empty(&self) -> bool {
        self.waiting.values().all(Vec::is_empty)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Hashed<Delivery>> {
        self.waiting.values().flatten().map(|waiting| waiting.verified.delivery())
    }

    /// All that a proposal need only name.
    pub fn known(&self) -> impl Iterator<Item = &Hashed<Delivery>> {
        self.iter().chain(self.recent.values().flatten())
    }

    /// Returns the delivery as it is kept, or `None` if the pool has stronger ones.
    pub fn add(
        &mut self,
        state: &State,
        verified: &VerifiedDelivery,
    ) -> Result<Option<Hashed<Delivery>>, DeliveryError> {
        let new = Waiting::new(state, verified)?;
        let recent = self.recent.entry(verified.delivery().source).or_default();
        if !recent.contains(new.verified.delivery()) {
            recent.push_front(new.verified.delivery().clone());
            recent.truncate(RECENT_PER_SOURCE);
        }
        let held = self.waiting.entry(verified.delivery().source).or_default();
        let mut rivals = vec![new.clone()];
        rivals.extend(held.iter().cloned());
        // Among equals the last wins, which is never the newcomer.
        let reaches: Vec<_> = rivals.iter().map(|rival| rival.leads_to.reach()).collect();
        let best = |at: usize| (0..rivals.len()).max_by_key(|&index| (reaches[index][at], reaches[index]));
        let winners: [_; 5] = array::from_fn(best);
        if !winners.contains(&Some(0)) {
            return Ok(None);
        }
        *held =
            (0..).zip(rivals).filter(|(index, _)| winners.contains(&Some(*index))).map(|(_, rival)| rival).collect();
        // Proof of a lie runs first, and proofs under an older set before the change that retires it.
        held.sort_by_key(|waiting| (Reverse(waiting.leads_to.state), waiting.leads_to.reach()));
        Ok(Some(new.verified.delivery().clone()))
    }

    pub(super) fn fill(&self, builder: &mut BlockBuilder) {
        // Each counterparty goes first in turn, in case the room runs out.
        let first = builder.state().height() as usize % self.waiting.len().max(1);
        for waiting in self.waiting.values().cycle().skip(first).take(self.waiting.len()).flatten() {
            if let Ok(trimmed) = Waiting::new(builder.state(), &waiting.verified) {
                // What does not fit waits, and what is no longer valid goes at the next commit.
                let _ = builder.add_verified_delivery(&trimmed.verified);
            }
        }
    }

    pub(super) fn after_commit(&mut self, parent: &State, state: &State) {
        self.recent.clear();
        // Only a delivery changes what another may do, also on other channels: they share the supply.
        if state.counterparties().all(|counterparty| state.position(counterparty) == parent.position(counterparty)) {
            return;
        }
        for held in self.waiting.values_mut() {
            *held = held.iter().filter_map(|waiting| Waiting::new(state, &waiting.verified).ok()).collect();
        }
    }
}
