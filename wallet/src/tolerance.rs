//! Whether a change of stake leaves a shard unable to lose one more validator.

use std::cmp::Reverse;

use neurochain_shared::{Action, Address, Amount, DelegationAction, Governed, ShardId, Standing};

use crate::{Client, ValidatorReport, ValidatorsReport};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ToleranceWarning {
    #[error(
        "this leaves shard {shard} with no tolerance for a fault: it stops whenever {largest}, with {percent}% of the \
         power, is down{}", if *missing > 0 { format!(", as {missing} of its validators already are") } else { String::new() }
    )]
    OneFaultStops { shard: ShardId, largest: Address, percent: u64, missing: usize },
    #[error(
        "this leaves shard {shard} with no running validator that qualifies: the last set must carry on, and its \
         stake stays bonded, until one does"
    )]
    NobodyLeft { shard: ShardId },
}

/// A stake that may have a seat in the next epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Candidate {
    address: Address,
    stake: Amount,
    delegated: Amount,
    /// It has a seat, and does not sign.
    is_missing: bool,
}

#[derive(Clone, Copy)]
struct Seats {
    shard: ShardId,
    min_stake: Amount,
    count: usize,
}

impl Client {
    /// On one node's word. `None` also for an action that does not change the next epoch's set.
    pub async fn tolerance_warning(&self, sender: Address, action: &Action) -> Option<ToleranceWarning> {
        let (bonded, unbonded) = match *action {
            Action::Register { stake, .. } | Action::Stake(stake) => (stake, Amount::ZERO),
            Action::Unbond(amount) => (Amount::ZERO, amount),
            Action::Delegation(ref action) => return self.delegators_tolerance_warning(sender, action).await,
            _ => return None,
        };
        let report = self.validators(self.shard_of(sender)).await.ok()?;
        let own = report.validators.iter().find(|record| record.address == sender);
        let stake = own.map_or(Amount::ZERO, |record| record.stake).checked_add(bonded)?.0.checked_sub(unbonded.0)?;

        let before: Vec<_> = report.validators.iter().filter_map(Candidate::of).collect();
        let mut after: Vec<_> = before.iter().copied().filter(|other| other.address != sender).collect();
        let newcomer = Candidate { address: sender, stake: Amount::ZERO, delegated: Amount::ZERO, is_missing: false };
        let changed = own.map_or(Some(newcomer), Candidate::of)?;
        after.push(Candidate { stake: Amount(stake), ..changed });
        self.seats(&report)?.warning(before, after)
    }

    /// A delegator hears of it only if it brings that about, or adds to the validator on which the shard depends.
    async fn delegators_tolerance_warning(
        &self,
        sender: Address,
        action: &DelegationAction,
    ) -> Option<ToleranceWarning> {
        let (from, to, amount) = match *action {
            DelegationAction::Delegate { validator, amount } => (None, Some(validator), Some(amount)),
            DelegationAction::Undelegate { validator, amount } => (Some(validator), None, amount),
            DelegationAction::Redelegate { from, to, amount } => (Some(from), Some(to), amount),
            DelegationAction::ClaimRewards(_) | DelegationAction::Describe { .. } => return None,
        };
        let amount = match amount {
            Some(amount) => amount,
            None => self.delegations(sender).await.ok()?.to(from?)?.stake,
        };
        let report = self.validators(self.shard_of(sender)).await.ok()?;
        let before: Vec<_> = report.validators.iter().filter_map(Candidate::of).collect();
        let mut after = before.clone();
        for candidate in &mut after {
            if Some(candidate.address) == from {
                candidate.delegated = Amount(candidate.delegated.0.checked_sub(amount.0)?);
            } else if Some(candidate.address) == to {
                candidate.delegated = candidate.delegated.checked_add(amount)?;
            }
        }
        let seats = self.seats(&report)?;
        let was_tolerant = seats.warning(Vec::new(), before.clone()).is_none();
        seats.warning(before, after).filter(|warning| {
            was_tolerant || matches!(warning, ToleranceWarning::OneFaultStops { largest, .. } if Some(*largest) == to)
        })
    }

    fn seats(&self, report: &ValidatorsReport) -> Option<Seats> {
        Some(Seats {
            shard: report.shard,
            min_stake: Amount(*report.parameters.get(Governed::MinStake.name())?),
            count: self.genesis().spec().parameters.max_validators as usize,
        })
    }
}

impl Candidate {
    fn power(&self) -> u128 {
        u128::from(self.stake.0) + u128::from(self.delegated.0)
    }

    fn of(record: &ValidatorReport) -> Option<Self> {
        let has_no_node = matches!(record.standing, Standing::Absent | Standing::AwaitingNode);
        let is_missing = matches!(record.standing, Standing::Missing { .. });
        let candidate = Self { address: record.address, stake: record.stake, delegated: record.delegated, is_missing };
        (!has_no_node && record.jailed_until.is_none()).then_some(candidate)
    }
}

impl Seats {
    /// The largest power first.
    fn fill(self, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        candidates.retain(|candidate| candidate.stake >= self.min_stake);
        candidates.sort_by_key(|candidate| (Reverse(candidate.power()), candidate.address));
        candidates.truncate(self.count);
        candidates
    }

    fn warning(self, before: Vec<Candidate>, after: Vec<Candidate>) -> Option<ToleranceWarning> {
        let (shard, set) = (self.shard, self.fill(after));
        if set == self.fill(before) {
            return None;
        }
        let power = |members: &[Candidate]| members.iter().map(Candidate::power).sum::<u128>();
        let (missing, running): (Vec<Candidate>, Vec<_>) = set.iter().partition(|member| member.is_missing);
        let Some((largest, others)) = running.split_first() else {
            return Some(ToleranceWarning::NobodyLeft { shard });
        };
        let percent = (power(&[*largest]) * 100 / power(&set).max(1)) as u64;
        let warning =
            ToleranceWarning::OneFaultStops { shard, largest: largest.address, percent, missing: missing.len() };
        (power(others) * 3 <= power(&set) * 2).then_some(warning)
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::Hash;

    use super::*;

    const SEATS: Seats = Seats { shard: 0, min_stake: Amount(10), count: 5 };

    /// A negative stake is that of a missing member.
    fn warning(before: &[i64], after: &[i64]) -> Option<String> {
        let candidate = |(byte, stake): (u8, &i64)| Candidate {
            address: Address::from_key_hash(Hash([byte; 32])),
            stake: Amount(stake.unsigned_abs()),
            delegated: Amount::ZERO,
            is_missing: *stake < 0,
        };
        let [before, after] = [before, after].map(|stakes| (0..).zip(stakes).map(candidate).collect());
        SEATS.warning(before, after).map(|warning| warning.to_string())
    }

    #[test]
    fn a_set_that_could_not_lose_its_largest_running_member_is_warned_of() {
        assert_eq!(warning(&[20, 20, 20], &[20, 20, 20, 29]), None);
        assert!(warning(&[20, 20, 20], &[20, 20, 20, 30]).unwrap().ends_with("33% of the power, is down"));
        assert_eq!(warning(&[20; 5], &[20, 20, 20, 20, 0]), None);
        assert!(warning(&[20; 4], &[20, 20, 20, 9]).is_some());
        assert!(warning(&[-20, 20, 20, 20], &[-20, 20, 20, 20, 20]).unwrap().contains("as 1 of its validators"));
        assert!(warning(&[20], &[0]).unwrap().contains("stays bonded"));
    }

    #[test]
    fn a_stake_that_gets_no_seat_changes_nothing() {
        assert_eq!(warning(&[20], &[20, 9]), None);
        assert_eq!(warning(&[90, 20, 20, 20, 20], &[90, 20, 20, 20, 20, 15]), None);
    }
}
