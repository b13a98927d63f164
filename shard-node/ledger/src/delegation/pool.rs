//! All that is delegated to one validator, as totals. No rule here looks at a single delegation.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, Amount, Member, Parameters};

use super::commission::Commission;
use super::fund::Fund;
use crate::draft::Draft;
use crate::state::lowest_address;
use crate::{Key, State, Value};

/// What one share has ever earned, in 2^-64 uNRO. It wraps round, and only differences count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct RewardIndex(u128);

impl RewardIndex {
    fn add(&mut self, reward: Amount, shares: u64) {
        self.0 = self.0.wrapping_add((u128::from(reward.0) << 64) / u128::from(shares));
    }

    /// Rounded down. The product fits, because the result is a part of the pool's unclaimed rewards.
    pub fn earned_since(self, earlier: Self, shares: u64) -> Amount {
        Amount(((self.0.wrapping_sub(earlier.0) * u128::from(shares)) >> 64) as u64)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Pool {
    /// The validator's own text: neither unique nor checked.
    pub name: String,
    pub commission: Commission,
    /// The number of delegations, also those that only wait for a release.
    pub delegators: u64,
    /// Earned by delegators and not yet taken.
    pub rewards: Amount,
    /// The delegated coins, until they are released.
    pub(crate) fund: Fund,
    /// What has moved to other pools and still answers for this validator. The coins are in those pools' funds.
    pub(crate) moved: Fund,
    /// The fund's shares that are not on their way out.
    pub(crate) staying: u64,
    /// The shares that vote, and so earn.
    pub(crate) earning: u64,
    pub(crate) index: RewardIndex,
    /// What counts for the set. It catches up at each epoch's end.
    pub(crate) epoch_stake: Amount,
    /// The delegated part of the validator's power in the set.
    pub(crate) seat_power: Amount,
    /// Oldest first.
    pub(crate) waiting: Vec<WaitingCohort>,
}

/// The delegations that changed in one epoch, until the set takes their changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct WaitingCohort {
    pub epoch_end: u64,
    pub members: u64,
    /// The pool's staying shares after the last of those changes.
    pub staying: u64,
}

/// How the pool stood when a cohort's changes took effect. Kept until each of its members has been settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Cohort {
    pub(crate) index: RewardIndex,
    pub(crate) release_height: u64,
    pub(crate) unsettled: u64,
}

impl Pool {
    /// Delegated, and not on its way out.
    pub fn stake(&self) -> Amount {
        self.fund.value(self.staying)
    }

    /// Undelegated, still slashable and not yet spendable.
    pub fn unbonding(&self) -> Amount {
        self.fund.coins - self.stake()
    }

    /// Takes up to `penalty` from all that answers for the validator, in proportion. Returns the coins that it took
    /// now: moved stake pays its part when it stops answering.
    fn forfeit(&mut self, penalty: Amount) -> Amount {
        let exposed = self.fund.coins + self.moved.coins;
        if exposed == Amount::ZERO {
            return Amount::ZERO;
        }
        let lost = penalty.min(exposed);
        let later = lost.share(self.moved.coins.0, exposed.0);
        self.moved.coins -= later;
        self.fund.coins -= lost - later;
        self.epoch_stake = self.epoch_stake.share((exposed - lost).0, exposed.0);
        lost - later
    }
}

impl State {
    /// `None` until the validator has a name, a commission of its choice or a delegation.
    pub fn pool(&self, validator: &Address) -> Option<&Pool> {
        match self.entries.get(&Key::Pool(*validator))? {
            Value::Pool(pool) => Some(pool),
            _ => None,
        }
    }

    pub fn pools(&self) -> impl Iterator<Item = (Address, &Pool)> {
        self.entries.range(Key::Pool(lowest_address())..).map_while(|entry| match entry {
            (Key::Pool(validator), Value::Pool(pool)) => Some((*validator, pool.as_ref())),
            _ => None,
        })
    }

    pub(crate) fn cohort(&self, validator: Address, epoch_end: u64) -> Option<Cohort> {
        match self.entry(Key::Cohort(validator, epoch_end))? {
            Value::Cohort(cohort) => Some(*cohort),
            _ => None,
        }
    }

    /// The delegated stake that will count from the next epoch.
    pub fn delegated(&self, validator: &Address) -> Amount {
        self.pool(validator).map_or(Amount::ZERO, Pool::stake)
    }

    /// The delegated stake that counts in this epoch.
    pub(crate) fn epoch_delegated(&self, validator: &Address) -> Amount {
        self.pool(validator).map_or(Amount::ZERO, |pool| pool.epoch_stake)
    }

    /// The part of a member's power that is its own stake.
    pub(crate) fn own_power(&self, member: &Member) -> Amount {
        Amount(member.power) - self.pool(&member.address).map_or(Amount::ZERO, |pool| pool.seat_power)
    }
}

impl Draft {
    pub(crate) fn update_pool<T>(&mut self, validator: Address, change: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = self.state.pool(&validator).cloned().unwrap_or_default();
        let result = change(&mut pool);
        self.put(Key::Pool(validator), Value::Pool(Arc::new(pool)));
        result
    }

    /// Sets the delegators' part of a member's reward aside, and returns the rest. Rounding favours the member.
    pub(crate) fn share_reward(&mut self, validator: Address, reward: Amount) -> Amount {
        let voting = self.state.pool(&validator).filter(|pool| pool.earning > 0);
        let Some((pool, member)) = voting.zip(self.state.set().member(&validator)) else { return reward };
        let earned = reward.share(pool.seat_power.0, member.power);
        let theirs = earned.basis_points(10_000 - u64::from(pool.commission.at(self.height)));
        self.update_pool(validator, |pool| {
            pool.rewards += theirs;
            pool.index.add(theirs, pool.earning);
        });
        reward - theirs
    }

    /// Takes from the delegators what the validator's own stake could not pay, and returns the coins taken.
    pub(crate) fn slash_pool(&mut self, validator: Address, penalty: Amount) -> Amount {
        if self.state.pool(&validator).is_none() {
            return Amount::ZERO;
        }
        self.update_pool(validator, |pool| pool.forfeit(penalty))
    }

    /// At an epoch's end, before the next set is chosen.
    pub(crate) fn count_delegated_stake(&mut self) {
        for (validator, _) in self.state.clone().pools().filter(|(_, pool)| pool.epoch_stake != pool.stake()) {
            self.update_pool(validator, |pool| pool.epoch_stake = pool.stake());
        }
    }

    /// Starts the cohorts of past epochs: from the next block, their new shares earn and those that leave unbond.
    /// A member's wait for as long as its seat keeps an older power, which is so unless the set `is_current`.
    pub(crate) fn start_cohorts(&mut self, is_current: bool) {
        let (state, height) = (self.state.clone(), self.height);
        let Parameters { epoch_blocks, unbonding_blocks, .. } = *state.parameters();
        let release_height = height + unbonding_blocks;
        for (validator, pool) in state.pools() {
            let due = &pool.waiting[..pool.waiting.partition_point(|cohort| cohort.epoch_end <= height)];
            let seat_power = match state.set().member(&validator) {
                Some(_) if is_current => pool.epoch_stake,
                Some(_) => {
                    // Those who have asked to leave cannot yet, so the commission may not rise on them.
                    if !due.is_empty() && pool.commission.rise_after(height).is_some() {
                        self.update_pool(validator, |pool| pool.commission.postpone(height, epoch_blocks));
                    }
                    continue;
                }
                None => Amount::ZERO,
            };
            if due.is_empty() && seat_power == pool.seat_power {
                continue;
            }
            for &WaitingCohort { epoch_end, members, .. } in due {
                let cohort = Cohort { index: pool.index, release_height, unsettled: members };
                self.put(Key::Cohort(validator, epoch_end), Value::Cohort(Arc::new(cohort)));
                self.put(Key::Release(release_height, validator, epoch_end), Value::Due);
            }
            self.update_pool(validator, |pool| {
                pool.seat_power = seat_power;
                pool.earning = due.last().map_or(pool.earning, |cohort| cohort.staying);
                pool.waiting.drain(..due.len());
            });
        }
    }
}
