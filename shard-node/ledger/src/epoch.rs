//! The end of a block: at an epoch's end rewards, governance and stake changes; then the next set.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use neurochain_shared::{Address, Amount, Event, Governed, Member, RewardKind, ValidatorSet};

use crate::draft::Draft;
use crate::staking::Term;
use crate::{Key, State, Validator, Value};

impl State {
    /// The `max_validators` largest of those that qualify, with `seat` giving each one's key and
    /// stake, or `None` if it is out. Equal stakes rank by address bytes.
    pub(crate) fn qualifying(&self, seat: impl Fn(Address, &Validator) -> Option<Member>) -> Vec<Member> {
        let seats = self.validators().filter_map(|(address, validator)| seat(address, validator));
        let mut members: Vec<_> = seats.filter(|member| member.power >= self.parameters().min_stake.0).collect();
        members.sort_by_key(|member| Reverse(member.power));
        members.truncate(self.parameters().max_validators as usize);
        members
    }

    fn is_jailed(&self, address: &Address) -> bool {
        self.validator(address).is_some_and(|validator| validator.jailed_until.is_some())
    }
}

impl Draft {
    pub(crate) fn reward(&mut self, account: Address, amount: Amount, kind: RewardKind) {
        if amount > Amount::ZERO {
            self.pay(account, amount);
            self.events.push(Event::Rewarded { account, amount, kind });
        }
    }

    pub(crate) fn choose_next_set(&mut self) {
        let signing = self.state.set().clone();
        if self.state.previous_set().id() != signing.id() {
            self.put(Key::PreviousSet, Value::Set(signing.clone()));
        }
        let epoch_ends = self.height.is_multiple_of(self.state.parameters().epoch_blocks);
        if epoch_ends {
            self.pay_rewards(&signing);
            self.count_parameter_votes(&signing);
            self.update_validators(|_, validator| {
                validator.epoch_key = validator.key.clone();
                validator.epoch_stake = validator.stake;
            });
        }
        if epoch_ends || self.set_is_stale {
            self.derive_set(&signing);
        }
        if epoch_ends {
            self.start_unbonding();
            self.forget_departed();
        }
    }

    /// By stake, rounded down. The rest stays in the pool, as does the share of anyone jailed.
    fn pay_rewards(&mut self, set: &ValidatorSet) {
        let payout = self.state.treasury().reward_pool.basis_points(self.state.parameters().epoch_reward_bps);
        for member in set.members() {
            if !self.state.is_jailed(&member.address) {
                let amount = payout.share(member.power, set.total_power());
                self.update_treasury(|treasury| treasury.reward_pool -= amount);
                self.reward(member.address, amount, RewardKind::Epoch);
            }
        }
    }

    /// A value wins with over two thirds of the set's power, and that clears the votes on its parameter.
    fn count_parameter_votes(&mut self, set: &ValidatorSet) {
        for parameter in Governed::ALL {
            let mut power_by_value = BTreeMap::new();
            for member in set.members() {
                if let Some(value) =
                    self.state.validator(&member.address).and_then(|record| record.votes.get(&parameter))
                {
                    *power_by_value.entry(*value).or_insert(0) += member.power;
                }
            }
            let Some((value, _)) = power_by_value.into_iter().find(|(_, power)| *power >= set.quorum_power()) else {
                continue;
            };
            let mut parameters = *self.state.parameters();
            *parameters.get_mut(parameter) = value;
            self.put(Key::Parameters, Value::Parameters(Arc::new(parameters)));
            self.update_validators(|_, validator| validator.votes.retain(|voted, _| *voted != parameter));
            self.events.push(Event::ParameterChanged { parameter, value });
        }
    }

    fn derive_set(&mut self, signing: &ValidatorSet) {
        let qualified = self.state.qualifying(|address, validator| {
            let member = Member { address, key: validator.epoch_key.clone(), power: validator.epoch_stake.0 };
            validator.jailed_until.is_none().then_some(member)
        });
        // An empty set cannot decide, so the last one carries on.
        let round_robin = qualified.is_empty();
        let members = if round_robin { signing.members().to_vec() } else { qualified };
        let next =
            ValidatorSet::new(signing.id().number + 1, round_robin, members).expect("stakes are within the supply");
        if (next.is_round_robin(), next.members()) == (signing.is_round_robin(), signing.members()) {
            return;
        }
        let height = self.height;
        self.update_validators(|address, validator| {
            let [before, after] = [signing, &next].map(|set| set.member(&address).map(|member| member.key.hash()));
            if before == after {
                return;
            }
            if let Some(term) = validator.terms.last_mut() {
                term.last_height.get_or_insert(height);
            }
            validator.terms.extend(after.map(|key_hash| Term {
                key_hash,
                first_height: height + 1,
                last_height: None,
            }));
        });
        self.put(Key::Set, Value::Set(next));
    }

    /// Starts the clock for stake that has now stopped voting. A set that carries on stays bonded.
    fn start_unbonding(&mut self) {
        let set = self.state.set().clone();
        let release_height = self.height + self.state.parameters().unbonding_blocks;
        let mut started = Vec::new();
        self.update_validators(|address, validator| {
            let still_votes = set.is_round_robin() && set.member(&address).is_some();
            if validator.leaving > Amount::ZERO && !still_votes {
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
        let mut departed = Vec::new();
        self.update_validators(|address, validator| {
            validator.terms.retain(|term| term.last_height.is_none_or(|last| last >= oldest_offence));
            let is_idle =
                validator.terms.is_empty() && validator.releases.is_empty() && validator.jailed_until.is_none();
            if is_idle && validator.stake + validator.leaving == Amount::ZERO {
                departed.push(address);
            }
        });
        for address in departed {
            self.remove(Key::Validator(address));
            self.update_participation(|records| records.retain(|recorded, _| *recorded != address));
        }
    }

    /// Writes only the records that `change` altered.
    fn update_validators(&mut self, mut change: impl FnMut(Address, &mut Validator)) {
        for (address, before) in self.state.clone().validators() {
            let mut after = before.clone();
            change(address, &mut after);
            if after != *before {
                self.put(Key::Validator(address), Value::Validator(Arc::new(after)));
            }
        }
    }
}
