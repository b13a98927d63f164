//! Works out each validator's standing, and what else it is waiting for.

use neurochain_shared::{Address, Amount, Member, ProtocolVersion, Standing};

use crate::{LIVE_BLOCKS, State, Validator};

/// Something that is due for a validator and held back, beside its seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("its new consensus key waits until a node runs with it; keep the old key running until then")]
    NewKey,
    #[error("a change of set waits until the running validators would have a quorum after it")]
    SetChange,
    #[error("{0} that it has unbonded still votes, and starts to unbond when the set can change")]
    Unbonding(Amount),
    #[error("a min_stake of {0} has won its vote, and waits until members with over 2/3 of the power have that much")]
    MinStake(Amount),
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
        let next_set = self.expected_set();
        move |address| {
            let Some(validator) = self.validator(address) else { return Standing::NotRegistered };
            let is_member = self.set().member(address).is_some();
            let is_next = next_set.iter().any(|member| member.address == *address);
            if let Some(standing) = self.standing_by_attendance(*address, validator, is_next) {
                return standing;
            }
            let joining = match self.announcement(address, &validator.key.hash()) {
                None if self.version() >= ProtocolVersion::V2 => {
                    Standing::JoiningUnheard { first_height: epoch_end + 1 }
                }
                _ => Standing::Joining { first_height: epoch_end + 1 },
            };
            match validator.jailed_until {
                _ if is_member && self.set().is_round_robin() => Standing::CarryingOn,
                // Stake added in jail counts from the epoch's end, even if the jail ends sooner.
                Some(_) if is_next && validator.epoch_stake < min_stake => {
                    Standing::Joining { first_height: epoch_end + 1 }
                }
                Some(until) => Standing::Jailed { until, shortfall: min_stake.saturating_sub(validator.stake) },
                None if is_member && (is_next || next_set.is_empty()) => Standing::Active,
                None if is_member => Standing::Leaving { last_height: epoch_end },
                None if is_next => joining,
                None if validator.stake < min_stake => Standing::TooLittleStake { stake: validator.stake, min_stake },
                None => Standing::Outranked { smallest_stake: Amount(next_set.last().map_or(0, |last| last.power)) },
            }
        }
    }

    /// `None` if stakes alone tell where it stands. `is_next` says that its stake ranks within the set.
    fn standing_by_attendance(&self, address: Address, validator: &Validator, is_next: bool) -> Option<Standing> {
        if self.version() == ProtocolVersion::V1 {
            return None;
        }
        let counts = validator.jailed_until.is_none() && validator.epoch_stake >= self.parameters().min_stake;
        if self.set().member(&address).is_some() {
            return match self.blocks_missed(&address) {
                missed @ LIVE_BLOCKS.. => Some(Standing::Missing { missed, absence_blocks: self.absence_blocks() }),
                _ => (self.set_change_waits() && !(counts && is_next)).then_some(Standing::Held),
            };
        }
        if !(counts && is_next) {
            None
        } else if self.is_live(&Member { address, key: validator.epoch_key.clone(), power: 0 }) {
            self.set_change_waits().then_some(Standing::AwaitingChange)
        } else if self.candidacy(&address).is_some_and(|candidacy| candidacy.unseated_at.is_some()) {
            Some(Standing::Absent)
        } else {
            Some(Standing::AwaitingNode)
        }
    }

    pub fn waits(&self, address: &Address) -> Vec<Wait> {
        let Some((member, validator)) = self.set().member(address).zip(self.validator(address)) else {
            return Vec::new();
        };
        let new_key = Member { key: validator.epoch_key.clone(), ..*member };
        let awaits_key = self.version() >= ProtocolVersion::V2 && member.key != new_key.key && !self.is_live(&new_key);
        let overdue = self.own_power(member).saturating_sub(validator.epoch_stake).min(validator.leaving);
        let waits = [
            awaits_key.then_some(Wait::NewKey),
            self.set_change_waits().then_some(Wait::SetChange),
            (overdue > Amount::ZERO).then_some(Wait::Unbonding(overdue)),
            self.waiting_min_stake().map(Wait::MinStake),
        ];
        waits.into_iter().flatten().collect()
    }

    /// The members of the next epoch, if nothing changes until then.
    pub(crate) fn expected_set(&self) -> Vec<Member> {
        let epoch_end = self.parameters().epoch_end(self.height() + 1);
        self.qualifying(Self::delegated, |address, validator| {
            let member = Member { address, key: validator.key.clone(), power: validator.stake.0 };
            validator.jailed_until.is_none_or(|until| until <= epoch_end).then_some(member)
        })
    }
}
