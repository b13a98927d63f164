//! Who is slashed, by how much, and for how long it has no power.

use neurochain_ledger::Committed;
use neurochain_shared::{Event, Slash};

use super::Judge;
use crate::report::{Checked, require};

impl Judge {
    pub(super) fn check_slashing(&mut self, Committed { parent, state, events, .. }: &Committed) -> Checked {
        let (rules, shard, height) = (parent.parameters(), state.shard(), state.height());
        for event in events {
            let Event::Slashed(slash @ Slash { validator, amount, reward, burned, .. }) = event else { continue };
            require!(Slashing, self.is_byzantine(validator), "an honest validator suffers {slash:?}");
            let covered = parent.validator(validator).map_or(0, |record| record.slashed_at);
            require!(Slashing, slash.offence_height > covered, "block {covered} already covered {slash:?}");
            let penalty = rules.min_stake.0 * rules.slash_fraction_double_sign_bps / 10_000;
            let share = penalty * rules.slash_reward_fraction_bps / 10_000;
            let is_exact = (amount.0, reward.0, burned.0) == (penalty, share, penalty - share);
            require!(Slashing, is_exact, "the amounts are wrong in {slash:?}");
            let until = self.jailed.entry(*validator).or_default();
            *until = (height + rules.jail_blocks).max(*until);
            self.tally.slashes += 1;
        }
        // The set in this state decides the next height.
        for (address, record) in state.validators() {
            let Some(&until) = self.jailed.get(&address) else { continue };
            let is_free = height >= until && record.stake >= rules.min_stake;
            require!(
                Slashing,
                state.set().member(&address).is_some() == is_free,
                "{address} is jailed until {until} with {}, which the set after block {height} of shard {shard} ignores",
                record.stake
            );
            self.tally.returns_from_jail += u64::from(is_free && height == until);
        }
        Ok(())
    }
}
