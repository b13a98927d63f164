//! Delegation: the transactions by which an account lends a validator its stake, and a validator describes itself.
//!
//! A validator's [`Pool`] holds totals, and each [`Delegation`] shares of them. Changes made in one epoch form a
//! cohort, which starts when the set takes them. So rewards, slashes and an epoch's end touch only pools.

mod commission;
mod fund;
mod pool;
mod record;
mod release;
mod report;

use neurochain_shared::{Address, Amount, DelegationAction, Event, ShardId};

pub use self::commission::{Commission, Rise};
pub use self::pool::{Cohort, Pool};
pub use self::record::Delegation;
use self::record::{Exit, Route};
pub use self::release::RELEASES_PER_BLOCK;
use crate::draft::Draft;
use crate::{State, TransactionError};

/// For one delegation: exits that have not ended, and also epochs whose changes the set has not taken.
pub const MAX_WAITING_CHANGES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DelegationError {
    #[error("{validator} is on shard {home}, and only an account of that shard can delegate to it")]
    OtherShard { validator: Address, home: ShardId },
    #[error(
        "{validator} has less than min_stake, {min_stake}, of its own, so stake delegated to it would earn nothing"
    )]
    BelowMinStake { validator: Address, min_stake: Amount },
    #[error("slashes have taken nearly all that was delegated to {0}, so no stake can join it or move from it")]
    Depleted(Address),
    #[error("the account has no stake delegated to {0}")]
    NothingDelegated(Address),
    #[error("{amount} is more than the {stake} that the account has delegated to {validator}")]
    TooMuch { amount: Amount, stake: Amount, validator: Address },
    #[error(
        "stake that has just moved can be undelegated, but cannot move again while it is slashable for its old \
         validator, which leaves {movable} that can move now"
    )]
    Pledged { movable: Amount },
    #[error("the delegation to {0} has {MAX_WAITING_CHANGES} changes waiting: try again when the oldest has ended")]
    TooManyChanges(Address),
    #[error("there are no rewards to take yet")]
    NoRewards,
}

impl State {
    pub(crate) fn check_delegation(&self, sender: Address, action: &DelegationAction) -> Result<(), TransactionError> {
        match *action {
            DelegationAction::Delegate { validator, amount } => self.check_joining(sender, validator, amount),
            DelegationAction::Undelegate { validator, amount } => {
                Ok(self.leaving(sender, validator, amount).map(drop)?)
            }
            DelegationAction::Redelegate { from, to, amount } => {
                let (delegation, pool, shares) = self.leaving(sender, from, amount)?;
                if shares > delegation.free() {
                    return Err(DelegationError::Pledged { movable: pool.fund.value(delegation.free()) }.into());
                }
                let amount = pool.fund.value(shares);
                pool.moved.quote(amount).filter(|shares| *shares > 0).ok_or(DelegationError::Depleted(from))?;
                self.check_joining(sender, to, amount)
            }
            DelegationAction::ClaimRewards(ref validators) => {
                let mut has_rewards = false;
                for &validator in validators {
                    let found = self.delegation(sender, validator);
                    has_rewards |= found.ok_or(DelegationError::NothingDelegated(validator))?.0.rewards > Amount::ZERO;
                }
                has_rewards.then_some(()).ok_or(DelegationError::NoRewards.into())
            }
            DelegationAction::Describe { .. } => {
                self.validator(&sender).map(drop).ok_or(TransactionError::NotRegistered(sender))
            }
        }
    }

    fn check_joining(&self, delegator: Address, validator: Address, amount: Amount) -> Result<(), TransactionError> {
        let (home, min_stake) = (validator.shard(self.network().shards), self.parameters().min_stake);
        if home != self.shard() {
            return Err(DelegationError::OtherShard { validator, home }.into());
        }
        if self.validator(&validator).ok_or(TransactionError::NotRegistered(validator))?.stake < min_stake {
            return Err(DelegationError::BelowMinStake { validator, min_stake }.into());
        }
        if self.pool(&validator).is_some_and(|pool| pool.fund.quote(amount).is_none()) {
            return Err(DelegationError::Depleted(validator).into());
        }
        if self.delegation(delegator, validator).is_some_and(|found| found.0.steps.len() >= MAX_WAITING_CHANGES) {
            return Err(DelegationError::TooManyChanges(validator).into());
        }
        Ok(())
    }

    /// The delegation, its pool, and the shares that make up `amount`, which is all for `None`.
    fn leaving(
        &self,
        delegator: Address,
        validator: Address,
        amount: Option<Amount>,
    ) -> Result<(Delegation, &Pool, u64), DelegationError> {
        let found = self.delegation(delegator, validator).filter(|found| found.0.staying > 0);
        let (delegation, pool) = found.ok_or(DelegationError::NothingDelegated(validator))?;
        if delegation.exits.len() >= MAX_WAITING_CHANGES {
            return Err(DelegationError::TooManyChanges(validator));
        }
        let stake = pool.fund.value(delegation.staying);
        let shares = match amount {
            Some(amount) if amount > stake => return Err(DelegationError::TooMuch { amount, stake, validator }),
            Some(amount) if amount < stake => pool.fund.shares_worth(amount),
            _ => delegation.staying,
        };
        Ok((delegation, pool, shares))
    }
}

impl Draft {
    pub(crate) fn apply_delegation(&mut self, sender: Address, action: &DelegationAction) {
        let (delegator, epoch_end) = (sender, self.epoch_end());
        let leaving = |validator, amount| self.state.leaving(sender, validator, amount).expect("it was checked").2;
        match *action {
            DelegationAction::Delegate { validator, amount } => {
                self.update_account(delegator, |account| account.balance -= amount);
                self.update_delegation(delegator, validator, |own, pool| own.staying += pool.fund.buy(amount));
                self.events.push(Event::Delegated { delegator, validator, amount });
            }
            DelegationAction::Undelegate { validator, amount } => {
                let shares = leaving(validator, amount);
                self.update_delegation(delegator, validator, |own, _| own.unbond(shares, epoch_end));
            }
            DelegationAction::Redelegate { from, to, amount } => {
                let shares = leaving(from, amount);
                self.move_stake(delegator, from, to, shares);
            }
            DelegationAction::ClaimRewards(ref validators) => {
                for &validator in validators {
                    let amount =
                        self.update_delegation(delegator, validator, |own, _| std::mem::take(&mut own.rewards));
                    self.pay_delegator(delegator, validator, amount);
                }
            }
            DelegationAction::Describe { ref name, commission_bps } => {
                let (height, parameters) = (self.height, *self.state.parameters());
                self.update_pool(sender, |pool| {
                    name.iter().for_each(|name| pool.name.clone_from(name));
                    commission_bps.into_iter().for_each(|bps| pool.commission.set(bps, height, &parameters));
                });
            }
        }
    }

    /// The coins change pools now. Both pools count them anew at the same epoch's end, so no set has them twice.
    fn move_stake(&mut self, delegator: Address, from: Address, to: Address, shares: u64) {
        let (amount, liability, worth) = self.update_pool(from, |pool| {
            let amount = pool.fund.sell(shares);
            let liability = pool.moved.buy(amount);
            (amount, liability, pool.moved.value(liability))
        });
        let pledged = self.update_delegation(delegator, to, |delegation, pool| {
            let bought = pool.fund.buy(amount);
            delegation.staying += bought;
            delegation.pledged += bought;
            bought
        });
        let route = Route::Moved { to, worth, pledged, liability };
        let exit = Exit { epoch_end: self.epoch_end(), release_height: None, route };
        self.update_delegation(delegator, from, |delegation, _| {
            delegation.staying -= shares;
            delegation.exits.push(exit);
        });
        self.events.push(Event::Redelegated { delegator, from, to, amount });
    }
}
