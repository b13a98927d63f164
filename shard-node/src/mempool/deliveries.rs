//! The strongest deliveries from each counterparty.
//!
//! A delivery can advance five things. For each, the pool keeps the one that goes furthest, so a
//! weaker delivery never displaces a stronger one and a counterparty takes at most five places.
//! A delivery that the [check](crate::check) has not cleared may be forged. It waits apart, and displaces none of those.

use std::array;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use neurochain_ledger::{BlockBuilder, Reception, State, VerifiedDelivery};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{ChannelPosition, ChannelState, Delivery, DeliveryError, ShardId};

use crate::check::{HeaderId, decisive_headers};

const RECENT_PER_SOURCE: usize = 3;
const UNCLEARED_PER_SOURCE: usize = 8;

#[derive(Clone, Default)]
pub struct DeliveryPool {
    waiting: BTreeMap<ShardId, Held>,
    /// The last few of each counterparty since the last block, displaced or not. A proposal may name them.
    recent: BTreeMap<ShardId, VecDeque<Hashed<Delivery>>>,
}

#[derive(Clone, Default)]
struct Held {
    ready: Vec<Waiting>,
    /// In order of arrival.
    uncleared: Vec<Waiting>,
}

#[derive(Clone)]
struct Waiting {
    leads_to: ChannelPosition,
    verified: VerifiedDelivery,
    is_cleared: bool,
}

impl Waiting {
    /// Without what has already arrived, which also sheds any padding.
    fn new(state: &State, verified: &VerifiedDelivery, is_cleared: bool) -> Result<Self, DeliveryError> {
        let position = state.position(verified.delivery().source).unwrap_or_default();
        let mut leads_to = state.delivery_advance(verified.delivery())?;
        let verified = verified.trimmed(position);
        if let Reception::Freezes(_) = state.check_verified_delivery(&verified)? {
            leads_to = ChannelPosition { state: ChannelState::Frozen, ..position };
        }
        Ok(Self { leads_to, verified, is_cleared })
    }

    fn on(&self, state: &State) -> Option<Self> {
        Self::new(state, &self.verified, self.is_cleared).ok()
    }

    fn freezes(&self) -> bool {
        self.leads_to.state == ChannelState::Frozen
    }

    /// Proof of a lie pays nothing, and so needs no check.
    fn is_ready(&self) -> bool {
        self.is_cleared || self.freezes()
    }

    fn headers(&self) -> Vec<HeaderId> {
        decisive_headers(self.verified.delivery()).collect()
    }
}

impl Held {
    fn all(&self) -> impl Iterator<Item = &Waiting> {
        self.ready.iter().chain(&self.uncleared)
    }

    /// False if it has stronger ones.
    fn add(&mut self, new: Waiting) -> bool {
        if new.is_ready() { self.add_ready(new) } else { self.add_uncleared(new) }
    }

    fn add_ready(&mut self, new: Waiting) -> bool {
        let mut rivals = vec![new];
        rivals.extend(self.ready.iter().cloned());
        // Among equals the last wins, which is never the newcomer.
        let reaches: Vec<_> = rivals.iter().map(|rival| rival.leads_to.reach()).collect();
        let best = |at: usize| (0..rivals.len()).max_by_key(|&index| (reaches[index][at], reaches[index]));
        let winners: [_; 5] = array::from_fn(best);
        if !winners.contains(&Some(0)) {
            return false;
        }
        self.ready =
            (0..).zip(rivals).filter(|(index, _)| winners.contains(&Some(*index))).map(|(_, rival)| rival).collect();
        // Proof of a lie runs first, and proofs under an older set before the change that retires it.
        self.ready.sort_by_key(|waiting| (Reverse(waiting.leads_to.state), waiting.leads_to.reach()));
        true
    }

    /// Only deliveries under the same headers can be compared, since either all of them are true or none is.
    fn add_uncleared(&mut self, new: Waiting) -> bool {
        let headers = new.headers();
        if self.uncleared.iter().any(|old| old.headers() == headers && old.leads_to.covers(new.leads_to)) {
            return false;
        }
        self.uncleared.retain(|old| old.headers() != headers || !new.leads_to.covers(old.leads_to));
        // The highest gives way: a checking node that lags gets to it last, and never if it is from far ahead.
        let highest = (0..self.uncleared.len()).max_by_key(|&index| self.uncleared[index].headers().pop());
        if let Some(highest) = highest.filter(|_| self.uncleared.len() >= UNCLEARED_PER_SOURCE) {
            self.uncleared.remove(highest);
        }
        self.uncleared.push(new);
        true
    }

    fn renew(&mut self, renewed: impl Fn(&Waiting) -> Option<Waiting>) {
        for waiting in std::mem::take(self).all().filter_map(renewed) {
            self.add(waiting);
        }
    }
}

impl DeliveryPool {
    /// Whether none is ready for a block.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Those that are ready for a block.
    pub fn iter(&self) -> impl Iterator<Item = &Hashed<Delivery>> {
        self.waiting.values().flat_map(|held| &held.ready).map(|waiting| waiting.verified.delivery())
    }

    pub fn uncleared(&self) -> impl Iterator<Item = &Hashed<Delivery>> {
        self.waiting.values().flat_map(|held| &held.uncleared).map(|waiting| waiting.verified.delivery())
    }

    pub(crate) fn has_room_for_uncleared(&self, source: ShardId) -> bool {
        self.waiting.get(&source).is_none_or(|held| held.uncleared.len() < UNCLEARED_PER_SOURCE)
    }

    /// All that a proposal need only name.
    pub fn known(&self) -> impl Iterator<Item = &Hashed<Delivery>> {
        self.iter().chain(self.uncleared()).chain(self.recent.values().flatten())
    }

    /// All from `source` that would be carried out.
    pub(crate) fn to_check(&self, source: ShardId) -> impl Iterator<Item = &Delivery> {
        let all = self.waiting.get(&source).into_iter().flat_map(Held::all);
        all.filter(|waiting| !waiting.freezes()).map(|it| &**it.verified.delivery())
    }

    /// Returns the delivery as it is kept, or `None` if the pool has stronger ones.
    pub fn add(
        &mut self,
        state: &State,
        verified: &VerifiedDelivery,
        clears: impl Fn(&Delivery) -> bool,
    ) -> Result<Option<Hashed<Delivery>>, DeliveryError> {
        let mut new = Waiting::new(state, verified, false)?;
        let kept = new.verified.delivery().clone();
        new.is_cleared = clears(&kept);
        let recent = self.recent.entry(kept.source).or_default();
        if !recent.contains(&kept) {
            recent.push_front(kept.clone());
            recent.truncate(RECENT_PER_SOURCE);
        }
        Ok(self.waiting.entry(kept.source).or_default().add(new).then_some(kept))
    }

    /// Asks again which deliveries the check clears.
    pub(crate) fn review(&mut self, clears: impl Fn(&Delivery) -> bool) {
        for held in self.waiting.values_mut() {
            if held.all().any(|waiting| waiting.is_cleared != clears(waiting.verified.delivery())) {
                held.renew(|waiting| {
                    Some(Waiting { is_cleared: clears(waiting.verified.delivery()), ..waiting.clone() })
                });
            }
        }
    }

    pub(super) fn fill(&self, builder: &mut BlockBuilder) {
        // Each counterparty goes first in turn, in case the room runs out.
        let first = builder.state().height() as usize % self.waiting.len().max(1);
        for waiting in self.waiting.values().cycle().skip(first).take(self.waiting.len()).flat_map(|held| &held.ready) {
            // What was proof of a lie may be none on this state.
            if let Some(trimmed) = waiting.on(builder.state()).filter(Waiting::is_ready) {
                // What does not fit waits, and what is no longer valid goes at the next commit.
                let _ = builder.add_verified_delivery(&trimmed.verified);
            }
        }
    }

    pub(super) fn after_commit(&mut self, parent: &State, state: &State) {
        self.recent.clear();
        // Only a delivery changes what another may do, also on other channels: they share the supply.
        let has_moved = state.counterparties().any(|shard| state.position(shard) != parent.position(shard));
        for held in self.waiting.values_mut() {
            // Any block can make a lie true, by sending what it acknowledged or by granting what it locked.
            if has_moved || held.ready.iter().any(Waiting::freezes) {
                held.renew(|waiting| waiting.on(state));
            }
        }
    }
}
