//! Why a validator is or is not in the set, and when that will change, in words for its operator.

use std::fmt;

use neurochain_shared::{Address, Amount, Member};

use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Active,
    /// In the set until the end of the epoch.
    Leaving {
        last_height: u64,
    },
    /// In a set that carries on because no validator qualifies.
    CarryingOn,
    Joining {
        first_height: u64,
    },
    Jailed {
        until: u64,
        shortfall: Amount,
    },
    TooLittleStake {
        stake: Amount,
        min_stake: Amount,
    },
    /// The set is full of larger stakes.
    Outranked {
        smallest_stake: Amount,
    },
    NotRegistered,
}

impl State {
    /// Assumes that nobody's stake changes again before the epoch's end.
    pub fn standing(&self, address: &Address) -> Standing {
        self.standings()(address)
    }

    /// As [`Self::standing`], for many addresses at the cost of one.
    pub fn standings(&self) -> impl Fn(&Address) -> Standing {
        let min_stake = self.parameters().min_stake;
        let epoch_end = self.parameters().epoch_end(self.height() + 1);
        let next_set = self.qualifying(|address, validator| {
            let member = Member { address, key: validator.key.clone(), power: validator.stake.0 };
            validator.jailed_until.is_none_or(|until| until <= epoch_end).then_some(member)
        });
        move |address| {
            let Some(validator) = self.validator(address) else { return Standing::NotRegistered };
            let is_member = self.set().member(address).is_some();
            let is_next = next_set.iter().any(|member| member.address == *address);
            match validator.jailed_until {
                _ if is_member && self.set().is_round_robin() => Standing::CarryingOn,
                // Stake added in jail counts from the epoch's end, even if the jail ends sooner.
                Some(_) if is_next && validator.epoch_stake < min_stake => {
                    Standing::Joining { first_height: epoch_end + 1 }
                }
                Some(until) => Standing::Jailed { until, shortfall: min_stake.saturating_sub(validator.stake) },
                None if is_member && (is_next || next_set.is_empty()) => Standing::Active,
                None if is_member => Standing::Leaving { last_height: epoch_end },
                None if is_next => Standing::Joining { first_height: epoch_end + 1 },
                None if validator.stake < min_stake => Standing::TooLittleStake { stake: validator.stake, min_stake },
                None => Standing::Outranked { smallest_stake: Amount(next_set.last().map_or(0, |last| last.power)) },
            }
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => write!(f, "in the set"),
            Self::Leaving { last_height } => write!(f, "in the set until height {last_height}, the end of the epoch"),
            Self::CarryingOn => write!(f, "in the set, which carries on by round robin until a validator qualifies"),
            Self::Joining { first_height } => write!(f, "joins the set at height {first_height}, with the next epoch"),
            Self::Jailed { until, shortfall: Amount::ZERO } => {
                write!(f, "jailed for double signing until height {until}, and then returns by itself")
            }
            Self::Jailed { until, shortfall } => {
                write!(f, "jailed for double signing until height {until}, and needs {shortfall} more stake to return")
            }
            Self::TooLittleStake { stake, min_stake } => write!(
                f,
                "not in the set: its stake of {stake} is below min_stake, {min_stake}; with that it joins in the next epoch"
            ),
            Self::Outranked { smallest_stake } => write!(
                f,
                "not in the set, which is full: with a stake above {smallest_stake} it joins in the next epoch"
            ),
            Self::NotRegistered => write!(f, "not registered as a validator"),
        }
    }
}
