//! Works out each validator's standing.

use neurochain_shared::{Address, Amount, Member, Standing};

use crate::State;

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
