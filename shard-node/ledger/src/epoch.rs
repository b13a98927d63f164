//! The end of a block: at an epoch's end rewards, governance and stake changes; then the next set.

use neurochain_shared::{Address, Amount, Event, ProtocolVersion, RewardKind, ValidatorSet};

use crate::attendance::under_a_third;
use crate::draft::Draft;
use crate::{Key, State, Validator, Value};

impl State {
    /// Whether a member has its share of the rewards of the epoch that ends with the next block.
    fn has_earned(&self, member: &Address) -> bool {
        let presence = self.presence(member);
        let has_attended =
            presence.has_signed && presence.missed < self.absence_blocks() && !self.was_unseated_this_epoch(member);
        !self.is_jailed(member) && (has_attended || self.version() == ProtocolVersion::V1)
    }

    /// Whether some of what the validator has unbonded is still voting power, and so must stay bonded.
    pub(crate) fn votes_with_unbonded(&self, address: &Address, validator: &Validator) -> bool {
        let seat = self.set().member(address);
        let is_overdrawn =
            validator.stake < validator.epoch_stake.max(seat.map_or(Amount::ZERO, |member| self.own_power(member)));
        seat.is_some() && self.set().is_round_robin() || is_overdrawn
    }
}

impl Draft {
    /// Pays a member of the set, and its delegators.
    pub(crate) fn reward(&mut self, account: Address, amount: Amount, kind: RewardKind) {
        let amount = self.share_reward(account, amount);
        if amount > Amount::ZERO {
            self.pay(account, amount);
            self.events.push(Event::Rewarded { account, amount, kind });
        }
    }

    /// `restart` is the next set, if the block is a restart.
    pub(crate) fn end_block(&mut self, restart: Option<&ValidatorSet>) {
        let signing = self.state.set().clone();
        if self.state.previous_set().id() != signing.id() {
            self.put(Key::PreviousSet, Value::Set(signing.clone()));
        }
        let epoch_ends = self.height.is_multiple_of(self.state.parameters().epoch_blocks);
        if epoch_ends {
            self.pay_rewards(&signing);
            self.count_parameter_votes();
            self.update_validators(|_, validator| {
                validator.epoch_key = validator.key.clone();
                validator.epoch_stake = validator.stake;
            });
            self.count_delegated_stake();
            self.set_is_stale = true;
        }
        let change_waited = self.state.set_change_waits();
        let is_current = match restart {
            Some(set) => {
                self.seat_survivors(set);
                false
            }
            None => self.choose_next_set(),
        };
        if epoch_ends || is_current || self.state.set().id() != signing.id() {
            self.start_cohorts(is_current);
        }
        if epoch_ends || change_waited && !self.state.set_change_waits() {
            self.start_unbonding();
        }
        if epoch_ends {
            self.forget_departed();
            let allowance = under_a_third(self.state.set());
            self.update_attendance(|attendance| attendance.allowance = allowance);
        }
    }

    /// By stake, rounded down. The rest stays in the pool, as do the shares of the jailed and the absent.
    fn pay_rewards(&mut self, set: &ValidatorSet) {
        let payout = self.state.treasury().reward_pool.basis_points(self.state.parameters().epoch_reward_bps);
        for member in set.members() {
            if self.state.has_earned(&member.address) {
                let amount = payout.share(member.power, set.total_power());
                self.update_treasury(|treasury| treasury.reward_pool -= amount);
                self.reward(member.address, amount, RewardKind::Epoch);
            }
        }
    }

    /// Starts the clock for stake that has now stopped voting.
    fn start_unbonding(&mut self) {
        let state = self.state.clone();
        let release_height = self.height + state.parameters().unbonding_blocks;
        let mut started = Vec::new();
        self.update_validators(|address, validator| {
            if validator.leaving > Amount::ZERO && !state.votes_with_unbonded(&address, validator) {
                validator.releases.push_back((release_height, std::mem::take(&mut validator.leaving)));
                started.push(address);
            }
        });
        for address in started {
            self.put(Key::Due(release_height, address), Value::Due);
        }
    }

    /// Drops the terms that evidence can no longer reach, and the records with nothing left in them.
    fn forget_departed(&mut self) {
        let oldest_offence = (self.height + 1).saturating_sub(self.state.parameters().unbonding_blocks);
        let (state, mut departed) = (self.state.clone(), Vec::new());
        self.update_validators(|address, validator| {
            validator.terms.retain(|term| term.last_height.is_none_or(|last| last >= oldest_offence));
            let is_idle =
                validator.terms.is_empty() && validator.releases.is_empty() && validator.jailed_until.is_none();
            let has_delegators = state.pool(&address).is_some_and(|pool| pool.delegators > 0);
            if is_idle && !has_delegators && validator.stake + validator.leaving == Amount::ZERO {
                departed.push(address);
            }
        });
        for address in departed {
            self.remove(Key::Validator(address));
            self.update_participation(|records| records.retain(|recorded, _| *recorded != address));
            if self.state.candidacy(&address).is_some() {
                self.remove(Key::Candidacy(address));
            }
            if state.pool(&address).is_some() {
                self.remove(Key::Pool(address));
            }
        }
    }
}
