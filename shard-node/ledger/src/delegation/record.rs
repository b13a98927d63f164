//! One account's delegation to one validator. It is brought up to date only when something happens to it.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, Amount, Event};

use super::pool::{Cohort, Pool, RewardIndex, WaitingCohort};
use crate::draft::Draft;
use crate::{Key, State, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Delegation {
    /// Its shares of the pool's fund that are not on their way out.
    pub(crate) staying: u64,
    /// The shares that have voted since the pool's index was `index`.
    pub(crate) earning: u64,
    index: RewardIndex,
    /// Earned until then, and not yet taken.
    pub(crate) rewards: Amount,
    /// For each cohort that it is in, oldest first: the epoch's end, and the shares that earn once that starts.
    pub(crate) steps: Vec<(u64, u64)>,
    pub(crate) exits: Vec<Exit>,
    /// Shares that have unbonded, and are not paid out yet because they are pledged.
    pub(crate) unbonded: u64,
    /// Shares that were moved here and still answer for another validator. They stay in the fund until that ends.
    pub(crate) pledged: u64,
    /// Shares that such a validator's slash has claimed. They are burned once they have unbonded.
    pub(crate) forfeited: u64,
}

/// Stake that has left a delegation, or is leaving it, and can still be slashed for the validator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Exit {
    pub epoch_end: u64,
    /// Known once its cohort has started.
    pub release_height: Option<u64>,
    pub route: Route,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Route {
    /// To the balance.
    Unbonding { shares: u64 },
    /// It bought `pledged` shares of the pool `to`, and `liability` shares of this pool's moved stake. Only a slash
    /// can take those below their first `worth`.
    Moved { to: Address, worth: Amount, pledged: u64, liability: u64 },
}

impl Exit {
    pub fn shares(&self) -> u64 {
        match self.route {
            Route::Unbonding { shares } => shares,
            Route::Moved { .. } => 0,
        }
    }
}

impl Delegation {
    /// All its shares of the fund.
    pub(crate) fn shares(&self) -> u64 {
        self.staying + self.unbonded + self.exits.iter().map(Exit::shares).sum::<u64>()
    }

    /// How many of its shares may leave the fund.
    pub(crate) fn free(&self) -> u64 {
        self.shares() - self.pledged - self.forfeited
    }

    pub(crate) fn unbond(&mut self, shares: u64, epoch_end: u64) {
        self.staying -= shares;
        let earlier = self.exits.iter().position(|exit| exit.epoch_end == epoch_end && exit.shares() > 0);
        let shares = shares + earlier.map_or(0, |at| self.exits.remove(at).shares());
        self.exits.push(Exit { epoch_end, release_height: None, route: Route::Unbonding { shares } });
    }

    fn accrue(&mut self, index: RewardIndex) {
        self.rewards += index.earned_since(self.index, self.earning);
        self.index = index;
    }

    /// Takes the steps whose cohorts have started, and returns those cohorts.
    fn settle(&mut self, state: &State, validator: Address) -> Vec<(u64, Cohort)> {
        let mut started = Vec::new();
        while let Some(&(epoch_end, earning)) = self.steps.first()
            && let Some(cohort) = state.cohort(validator, epoch_end)
        {
            self.steps.remove(0);
            self.accrue(cohort.index);
            self.earning = earning;
            for exit in self.exits.iter_mut().filter(|exit| exit.epoch_end == epoch_end) {
                exit.release_height = Some(cohort.release_height);
            }
            started.push((epoch_end, cohort));
        }
        self.accrue(state.pool(&validator).map(|pool| pool.index).unwrap_or_default());
        started
    }

    /// Records that the staying shares were `before`, and change with the cohort of `epoch_end`.
    fn join_cohort(&mut self, pool: &mut Pool, before: u64, epoch_end: u64) {
        pool.staying = pool.staying - before + self.staying;
        let is_new = self.steps.pop_if(|step| step.0 == epoch_end).is_none();
        self.steps.push((epoch_end, self.staying));
        let members = pool.waiting.pop_if(|cohort| cohort.epoch_end == epoch_end).map_or(0, |cohort| cohort.members);
        pool.waiting.push(WaitingCohort { epoch_end, members: members + u64::from(is_new), staying: pool.staying });
    }
}

impl State {
    fn stored_delegation(&self, delegator: Address, validator: Address) -> Option<Delegation> {
        match self.entry(Key::Delegation(delegator, validator))? {
            Value::Delegation(delegation) => Some(Arc::unwrap_or_clone(delegation)),
            _ => None,
        }
    }

    /// As it stands now, with its pool.
    pub(crate) fn delegation(&self, delegator: Address, validator: Address) -> Option<(Delegation, &Pool)> {
        let mut delegation = self.stored_delegation(delegator, validator)?;
        delegation.settle(self, validator);
        Some((delegation, self.pool(&validator)?))
    }

    /// The delegator and the validator of each delegation. It reads the whole state.
    pub(crate) fn all_delegations(&self) -> impl Iterator<Item = (Address, Address)> {
        self.entries().filter_map(|(key, _)| match key {
            Key::Delegation(delegator, validator) => Some((delegator, validator)),
            _ => None,
        })
    }
}

impl Draft {
    pub(crate) fn epoch_end(&self) -> u64 {
        self.state.parameters().epoch_end(self.height)
    }

    /// Settles the delegation, changes it, and keeps its pool's totals, its cohort and its releases in step.
    pub(crate) fn update_delegation<T>(
        &mut self,
        delegator: Address,
        validator: Address,
        change: impl FnOnce(&mut Delegation, &mut Pool) -> T,
    ) -> T {
        let stored = self.state.stored_delegation(delegator, validator);
        let (is_new, mut delegation) = (stored.is_none(), stored.unwrap_or_default());
        for (epoch_end, cohort) in delegation.settle(&self.state, validator) {
            let key = Key::Cohort(validator, epoch_end);
            match cohort.unsettled - 1 {
                0 => self.remove(key),
                unsettled => self.put(key, Value::Cohort(Arc::new(Cohort { unsettled, ..cohort }))),
            }
        }
        let (before, epoch_end) = (delegation.staying, self.epoch_end());
        let result = self.update_pool(validator, |pool| {
            pool.delegators += u64::from(is_new);
            let result = change(&mut delegation, pool);
            if delegation.staying != before {
                delegation.join_cohort(pool, before, epoch_end);
            }
            result
        });
        if delegation.staying < before {
            self.put(Key::Exit(validator, epoch_end, delegator), Value::Due);
        }
        if delegation.shares() == 0 && delegation.exits.is_empty() {
            self.close_delegation(delegator, validator, delegation.rewards);
        } else {
            self.put(Key::Delegation(delegator, validator), Value::Delegation(Arc::new(delegation)));
        }
        result
    }

    fn close_delegation(&mut self, delegator: Address, validator: Address, rewards: Amount) {
        self.remove(Key::Delegation(delegator, validator));
        self.pay_delegator(delegator, validator, rewards);
        // With the last delegator gone, what rounding has left belongs to nobody.
        let remainder = self.update_pool(validator, |pool| {
            pool.delegators -= 1;
            if pool.delegators == 0 { std::mem::take(&mut pool.rewards) } else { Amount::ZERO }
        });
        self.update_treasury(|treasury| treasury.reward_pool += remainder);
    }

    /// Pays rewards that have been taken off the delegation.
    pub(crate) fn pay_delegator(&mut self, delegator: Address, validator: Address, amount: Amount) {
        if amount > Amount::ZERO {
            self.update_pool(validator, |pool| pool.rewards -= amount);
            self.pay(delegator, amount);
            self.events.push(Event::RewardsClaimed { delegator, validator, amount });
        }
    }
}
