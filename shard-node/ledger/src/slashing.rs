//! Punishing a validator that signed two conflicting votes.

use neurochain_shared::{Address, Amount, Event, Evidence, EvidenceError, Slash};

use crate::draft::Draft;
use crate::{Key, State, Validator, Value};

impl State {
    /// Whether the next block could slash on this evidence. Signatures come last.
    pub fn check_evidence(&self, evidence: &Evidence) -> Result<(), EvidenceError> {
        evidence.check_conflict(self.network(), self.shard())?;
        let (height, now) = (evidence.height(), self.height() + 1);
        let max_age = self.parameters().unbonding_blocks;
        if height.saturating_add(max_age) < now {
            return Err(EvidenceError::TooOld { height, max_age });
        }
        // Only votes from a term count, so a leaked key cannot go on offending once it is out.
        let voted = |validator: &&Validator| {
            let mut terms = validator.terms.iter().filter(|term| term.key_hash == evidence.key.hash());
            terms.any(|term| (term.first_height..=term.last_height.unwrap_or(now)).contains(&height))
        };
        let validator = self.validator(&evidence.validator()).filter(voted);
        let validator = validator.ok_or(EvidenceError::NotVoting { validator: evidence.validator(), height })?;
        if height <= validator.slashed_at {
            return Err(EvidenceError::AlreadySlashed { slashed_at: validator.slashed_at });
        }
        evidence.verify_signatures(self.network())
    }
}

impl Validator {
    /// Takes up to `penalty` from the stake, then from what is unbonding, and returns what it took.
    fn forfeit(&mut self, penalty: Amount) -> Amount {
        let mut owed = penalty;
        let releases = self.releases.iter_mut().rev().map(|release| &mut release.1);
        for part in [&mut self.stake, &mut self.leaving].into_iter().chain(releases) {
            let taken = owed.min(*part);
            *part -= taken;
            owed -= taken;
        }
        self.epoch_stake = self.epoch_stake.min(self.stake + self.leaving);
        penalty - owed
    }
}

impl Draft {
    pub(crate) fn slash(&mut self, evidence: &Evidence, reporter: Address) {
        let (validator, height) = (evidence.validator(), self.height);
        let parameters = *self.state.parameters();
        let penalty = parameters.min_stake.basis_points(parameters.slash_fraction_double_sign_bps);
        let (own, jailed_until) = self.update_validator(validator, |record| {
            let jailed_until = (height + parameters.jail_blocks).max(record.jailed_until.unwrap_or(0));
            record.jailed_until = Some(jailed_until);
            record.slashed_at = height;
            (record.forfeit(penalty), jailed_until)
        });
        let amount = own + self.slash_pool(validator, penalty - own);
        self.put(Key::Due(jailed_until, validator), Value::Due);
        self.set_is_stale = true;

        let reward = amount.basis_points(parameters.slash_reward_fraction_bps);
        let burned = amount - reward;
        self.pay(reporter, reward);
        self.update_treasury(|treasury| treasury.burned += burned);
        let offence_height = evidence.height();
        let slash = Slash { validator, height, offence_height, amount, reporter, reward, burned, jailed_until };
        self.events.push(Event::Slashed(slash));
    }
}
