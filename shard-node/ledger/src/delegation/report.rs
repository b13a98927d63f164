//! Delegations in uNRO, for their holders and for an audit. No rule uses this.

use std::collections::BTreeMap;

use neurochain_shared::{Address, Amount, DelegationReport, Departure, Total};

use super::record::Route;
use crate::State;

impl State {
    /// By validator, from the one that follows `after`. Delegations are found only by key, so it asks each pool.
    pub fn delegations_of(&self, delegator: Address, after: Option<Address>) -> impl Iterator<Item = DelegationReport> {
        let pools = self.pools().filter(move |(validator, pool)| pool.delegators > 0 && Some(*validator) > after);
        pools.filter_map(move |(validator, _)| self.delegation_report(delegator, validator))
    }

    pub fn delegation_report(&self, delegator: Address, validator: Address) -> Option<DelegationReport> {
        let (delegation, pool) = self.delegation(delegator, validator)?;
        let (next, fund) = (self.height() + 1, pool.fund);
        let mut departures = Vec::new();
        if delegation.unbonded > 0 {
            departures.push(Departure {
                amount: fund.value(delegation.unbonded),
                release_height: next,
                moved_to: None,
            });
        }
        departures.extend(delegation.exits.iter().map(|exit| {
            let earliest = exit.epoch_end.max(next) + self.parameters().unbonding_blocks;
            let release_height = exit.release_height.unwrap_or(earliest).max(next);
            match exit.route {
                Route::Unbonding { shares } => Departure { amount: fund.value(shares), release_height, moved_to: None },
                Route::Moved { to, liability, .. } => {
                    Departure { amount: pool.moved.value(liability), release_height, moved_to: Some(to) }
                }
            }
        }));
        Some(DelegationReport {
            validator,
            stake: fund.value(delegation.staying),
            joining: fund.value(delegation.staying.saturating_sub(delegation.earning)),
            rewards: delegation.rewards,
            forfeited: fund.value(delegation.forfeited),
            departures,
        })
    }

    /// The coins in all pools. `None` unless each pool's totals are those of its delegations.
    pub(crate) fn audit_pools(&self) -> Option<Total> {
        let mut found = BTreeMap::<Address, ([u64; 5], Amount)>::new();
        for (delegator, validator) in self.all_delegations() {
            let (delegation, _) = self.delegation(delegator, validator)?;
            let liabilities = delegation.exits.iter().map(|exit| match exit.route {
                Route::Moved { liability, .. } => liability,
                Route::Unbonding { .. } => 0,
            });
            let parts = [1, delegation.shares(), delegation.staying, delegation.earning, liabilities.sum()];
            let (counts, rewards) = found.entry(validator).or_default();
            counts.iter_mut().zip(parts).for_each(|(count, part)| *count += part);
            *rewards += delegation.rewards;
        }
        let coins = self.pools().map(|(validator, pool)| {
            let (counts, rewards) = found.get(&validator).copied().unwrap_or_default();
            let totals = [pool.delegators, pool.fund.shares, pool.staying, pool.earning, pool.moved.shares];
            (counts == totals && rewards <= pool.rewards).then(|| pool.fund.coins + pool.rewards)
        });
        coins.sum()
    }
}
