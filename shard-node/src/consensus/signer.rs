//! The only place that signs for consensus. It never signs two things in one step of one round.

use std::collections::BTreeMap;

use neurochain_shared::{Hash, Scheme, SecretKey, Signature, Vote};

use super::{JournalEntry, Record, Step};

#[derive(Default)]
pub(crate) struct SigningRecord {
    /// What was signed up to this height is no longer known, so nothing more may be.
    forgotten: u64,
    signed: BTreeMap<(u64, u32, Step), Hash>,
}

impl SigningRecord {
    pub fn from_journal(entries: &[JournalEntry]) -> Self {
        let mut record = Self::default();
        for entry in entries {
            match entry.record {
                Record::Signed { round, step, content } => {
                    record.signed.extend([((entry.height, round, step), content)])
                }
                Record::Forgotten => record.forget_through(entry.height),
                Record::Input(_) => {}
            }
        }
        record
    }

    pub fn forget_through(&mut self, height: u64) {
        self.forgotten = self.forgotten.max(height);
        self.signed = self.signed.split_off(&(self.forgotten + 1, 0, Step::Propose));
    }

    /// False below a height at which we have signed: we were past it once, and its lock is gone.
    pub fn may_sign_at(&self, height: u64) -> bool {
        height > self.forgotten && self.signed.last_key_value().is_none_or(|(last, _)| last.0 <= height)
    }

    pub fn is_unsigned(&self, height: u64, round: u32, step: Step) -> bool {
        !self.signed.contains_key(&(height, round, step))
    }

    /// Whether it is certain that this process and its journal did not cast this vote.
    pub fn disowns(&self, vote: &Vote) -> bool {
        let recorded = self.signed.get(&(vote.height, vote.round, vote.kind.into()));
        vote.height > self.forgotten && recorded != Some(&Hash::of(&vote.signing_bytes()))
    }
}

pub(crate) struct Signer<'a> {
    pub key: &'a SecretKey,
    pub scheme: &'a dyn Scheme,
    pub record: &'a mut SigningRecord,
    /// Must be synced before any signature made here leaves the process.
    pub journal: &'a mut Vec<JournalEntry>,
}

#[derive(Debug, thiserror::Error)]
#[error("refused to sign a second {step:?} at height {height}, round {round}")]
pub(crate) struct WouldDoubleSign {
    height: u64,
    round: u32,
    step: Step,
}

impl Signer<'_> {
    pub fn sign(&mut self, height: u64, round: u32, step: Step, message: &[u8]) -> Result<Signature, WouldDoubleSign> {
        let content = Hash::of(message);
        if !self.record.may_sign_at(height)
            || *self.record.signed.entry((height, round, step)).or_insert(content) != content
        {
            return Err(WouldDoubleSign { height, round, step });
        }
        self.journal.push(JournalEntry { height, record: Record::Signed { round, step, content } });
        Ok(self.scheme.sign(self.key, message))
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::MlDsa65;

    use super::*;

    fn sign(record: &mut SigningRecord, journal: &mut Vec<JournalEntry>, at: (u64, u32, Step), message: &[u8]) -> bool {
        let key = SecretKey::from_seed(&[1; 32]);
        Signer { key: &key, scheme: &MlDsa65, record, journal }.sign(at.0, at.1, at.2, message).is_ok()
    }

    #[test]
    fn a_step_is_signed_for_one_value_only_also_after_a_restart() {
        let mut journal = Vec::new();
        assert!(sign(&mut SigningRecord::default(), &mut journal, (5, 0, Step::Prevote), b"block"));

        let mut restarted = SigningRecord::from_journal(&journal);
        assert!(!sign(&mut restarted, &mut journal, (5, 0, Step::Prevote), b"nil"));
        assert!(sign(&mut restarted, &mut journal, (5, 0, Step::Prevote), b"block"));
        assert!(sign(&mut restarted, &mut journal, (5, 0, Step::Precommit), b"nil"));
        assert!(sign(&mut restarted, &mut journal, (5, 1, Step::Prevote), b"nil"));
    }

    #[test]
    fn nothing_is_signed_below_the_last_signed_or_a_forgotten_height() {
        let mut journal = vec![JournalEntry { height: 7, record: Record::Forgotten }];
        let mut record = SigningRecord::from_journal(&journal);
        assert!(!sign(&mut record, &mut journal, (7, 3, Step::Prevote), b"block"));
        assert!(sign(&mut record, &mut journal, (9, 0, Step::Prevote), b"block"));
        assert!(!sign(&mut record, &mut journal, (8, 0, Step::Prevote), b"block"));
    }
}
