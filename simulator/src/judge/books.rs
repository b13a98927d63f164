//! No coin is made or lost, and no balance moves without an event.

use std::collections::BTreeMap;

use neurochain_ledger::{Audit, Committed};
use neurochain_shared::Event;

use super::Judge;
use crate::report::{Checked, require};

impl Judge {
    pub(super) fn check_books(&self, Committed { parent, state, events, .. }: &Committed) -> Checked {
        let (shard, height) = (state.shard(), state.height());
        let audit = Audit::of(&(0..state.network().shards).map(|shard| self.state(shard)).collect::<Vec<_>>());
        require!(Books, audit.ok, "block {height} of shard {shard} leaves the network with {audit:?}");

        let mut unexplained = BTreeMap::<_, i64>::new();
        let before = parent.accounts().map(|(address, account)| (address, -account.balance.0.cast_signed()));
        let after = state.accounts().map(|(address, account)| (address, account.balance.0.cast_signed()));
        let changes = events.iter().flat_map(Event::balance_changes);
        for (address, amount) in before.chain(after).chain(changes.map(|by| (by.address, -by.signed_amount()))) {
            *unexplained.entry(address).or_default() += amount;
        }
        for (address, amount) in unexplained {
            require!(
                Books,
                amount == 0,
                "block {height} of shard {shard} moves {address} by {amount} uNRO with no event"
            );
        }
        Ok(())
    }
}
