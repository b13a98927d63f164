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
        // Only what a captor has invented comes on top of the supply.
        let overpaid = self.channels.captured.into_iter().flat_map(|captured| {
            self.state(captured).channel_summaries().map(move |outward| {
                let inward = self.state(outward.counterparty).channel(captured).expect("channels come in pairs");
                inward.credited_total.0.saturating_sub(outward.committed_total.0)
            })
        });
        let invented: u128 = overpaid.sum();
        let is_whole = if invented == 0 { audit.ok } else { audit.accounted.0 == audit.genesis_supply.0 + invented };
        require!(Books, is_whole, "block {height} of shard {shard} leaves the network with {audit:?}");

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
