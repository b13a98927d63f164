//! Who is slashed, by how much, and for how long it has no power.

use neurochain_ledger::{Committed, Validator};
use neurochain_shared::{Address, Event, Member, ProtocolVersion, Slash};

use super::Judge;
use crate::report::{Checked, require};

impl Judge {
    pub(super) fn check_slashing(&mut self, committed: &Committed) -> Checked {
        let Committed { parent, state, events, .. } = committed;
        let (rules, shard, height) = (parent.parameters(), state.shard(), state.height());
        for event in events {
            let Event::Slashed(slash @ Slash { validator, amount, reward, burned, .. }) = event else { continue };
            require!(Slashing, self.is_byzantine(validator), "an honest validator suffers {slash:?}");
            let (covered, bonded) =
                parent.validator(validator).map_or((0, 0), |record| (record.slashed_at, record.stake.0));
            require!(Slashing, slash.offence_height > covered, "block {covered} already covered {slash:?}");
            let penalty = (rules.min_stake.0 * rules.slash_fraction_double_sign_bps / 10_000).min(bonded);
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
            let is_free = height >= until && record.stake >= state.parameters().min_stake;
            let is_member = state.set().member(&address).is_some();
            require!(
                Slashing,
                is_member == is_free || self.seats_explain(committed, address, record),
                "{address} is jailed until {until} with {}, which the set after block {height} of shard {shard} ignores",
                record.stake
            );
            let is_back = is_member && parent.set().member(&address).is_none();
            self.tally.returns_from_jail += u64::from(is_back && !self.seats.is_unseated(&address));
        }
        Ok(())
    }

    /// Whether a rule of version 2 keeps an offender in the set, or out of it, against its jail term.
    fn seats_explain(&self, committed: &Committed, address: Address, record: &Validator) -> bool {
        let Committed { block, parent, state, .. } = committed;
        if parent.version() == ProtocolVersion::V1 {
            return false;
        }
        let (height, set) = (state.height(), state.set());
        let is_jailed = |address: &Address| self.jailed.get(address).is_some_and(|until| height < *until);
        if state.set_change_waits() && set.id() == parent.set().id() && !self.shows_all_live(committed) {
            true
        } else if set.member(&address).is_some() {
            let are_all_jailed = set.members().iter().all(|member| is_jailed(&member.address));
            set.is_round_robin() && (are_all_jailed || !is_jailed(&address))
        } else {
            // A seat is due as the term ends or a note comes, if by then both have happened.
            let has_cause = self.jailed[&address] == height
                || block.body.notes.iter().any(|signed| signed.note.validator == address);
            let is_due = has_cause && self.seats.has_recent_note(&record.epoch_key, height);
            !is_due || parent.set().member(&address).is_some()
        }
    }

    /// Whether the block records a precommit of every member. No change of set then has a reason to wait.
    fn shows_all_live(&self, Committed { block, parent, .. }: &Committed) -> bool {
        let Some(record) = &block.body.last_commit else { return false };
        let before = &self.states[parent.shard() as usize][parent.height() as usize - 1];
        let has_signed = |member: &Member| {
            before.set().member(&member.address).is_some_and(|signer| signer.key == member.key)
                && record.signatures.iter().any(|by| by.signer == member.address)
        };
        before.version() == parent.version() && parent.set().members().iter().all(has_signed)
    }
}
