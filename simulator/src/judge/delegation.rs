//! All power is stake that can be slashed for as long as evidence counts.

use neurochain_ledger::Committed;
use neurochain_shared::{Amount, Event};

use super::Judge;
use crate::report::{Checked, require};

impl Judge {
    pub(super) fn check_delegations(&mut self, Committed { state, events, .. }: &Committed) -> Checked {
        for event in events {
            self.tally.delegations += u64::from(matches!(event, Event::Delegated { .. }));
            self.tally.delegations_moved += u64::from(matches!(event, Event::Redelegated { .. }));
            self.tally.delegations_released += u64::from(matches!(event, Event::Undelegated { .. }));
            self.tally.rewards_claimed += u64::from(matches!(event, Event::RewardsClaimed { .. }));
        }
        // The set in this state signs the next block.
        let (shard, height) = (state.shard(), state.height());
        let last_evidence = height + 1 + state.parameters().unbonding_blocks;
        let held: Vec<_> = state.accounts().flat_map(|(address, _)| state.delegations_of(address, None)).collect();
        for member in state.set().members().iter().filter(|member| state.pool(&member.address).is_some()) {
            let record = state.validator(&member.address).expect("a member is registered");
            let lent = held.iter().filter(|delegation| delegation.validator == member.address).map(|delegation| {
                let leaving = delegation.departures.iter().filter(|leaving| leaving.release_height >= last_evidence);
                delegation.stake + leaving.map(|leaving| leaving.amount).sum::<Amount>()
            });
            let slashable = record.stake + record.leaving + lent.sum();
            require!(
                Slashing,
                slashable.0 >= member.power || record.slashed_at > 0,
                "after block {height} of shard {shard}, {} has a power of {} and only {slashable} to lose",
                member.address,
                member.power
            );
        }
        Ok(())
    }
}
