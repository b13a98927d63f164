//! The only place that signs for consensus, or lets a remote signer be asked. It never does either for two things in
//! one step of one round.

use std::collections::BTreeMap;

use neurochain_shared::{Hash, PublicKey, Scheme, SecretKey, Signature, Vote};

use super::reclaimed::{Reclaimed, place};
use super::{JournalEntry, Record, Step, VoteBook};

#[derive(Default)]
pub(crate) struct SigningRecord {
    /// What was signed up to this height is no longer known, so nothing more may be.
    forgotten: u64,
    signed: BTreeMap<(u64, u32, Step), Hash>,
    reclaimed: Reclaimed,
    /// The first and the last height at which this process has signed.
    span: Option<(u64, u64)>,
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
                Record::Reclaimed(ref votes) => record.reclaim(votes.clone()),
                Record::Input(_) => {}
            }
        }
        record
    }

    /// Takes on the votes of an earlier process, but none in a step that we have signed ourselves.
    pub fn reclaim(&mut self, mut votes: Vec<Vote>) {
        votes.retain(|vote| {
            let content = Hash::of(&vote.signing_bytes());
            *self.signed.entry(place(vote)).or_insert(content) == content
        });
        // What an earlier reclaim at this height brought still binds us.
        let earlier: Vec<_> = votes.first().iter().flat_map(|first| self.reclaimed.at(first.height)).collect();
        self.reclaimed = Reclaimed::new([earlier, votes].concat());
    }

    pub fn reclaimed_at(&self, height: u64) -> Vec<Vote> {
        self.reclaimed.at(height).collect()
    }

    pub fn meet(&mut self, own_vote: &Vote) {
        self.reclaimed.meet(own_vote);
    }

    pub fn unlock_if_overtaken(&mut self, book: &VoteBook) {
        self.reclaimed.unlock_if_overtaken(book);
    }

    pub fn forget_through(&mut self, height: u64) {
        self.forgotten = self.forgotten.max(height);
        self.signed = self.signed.split_off(&(self.forgotten + 1, 0, Step::Propose));
    }

    pub fn span(&self) -> Option<(u64, u64)> {
        self.span
    }

    pub fn extend_span(&mut self, height: u64) {
        self.span = Some(self.span.map_or((height, height), |(first, last)| (first, last.max(height))));
    }

    /// The last height at which something was, or may have been, signed.
    pub fn last_height(&self) -> u64 {
        self.signed.last_key_value().map_or(self.forgotten, |(last, _)| last.0)
    }

    /// False below a height at which we have signed: we were past it once, and its lock is gone.
    pub fn may_sign_at(&self, height: u64) -> bool {
        height > self.forgotten && self.signed.last_key_value().is_none_or(|(last, _)| last.0 <= height)
    }

    pub fn is_unsigned(&self, height: u64, round: u32, step: Step) -> bool {
        !self.signed.contains_key(&(height, round, step)) && !self.reclaimed.is_past((height, round, step))
    }

    /// Whether it is certain that this process and its journal did not cast this vote.
    pub fn disowns(&self, vote: &Vote) -> bool {
        let is_recorded = self.signed.get(&place(vote)) == Some(&Hash::of(&vote.signing_bytes()));
        vote.height > self.forgotten && !is_recorded && !self.reclaimed.is_past(place(vote))
    }
}

#[derive(Clone)]
pub(crate) enum Key {
    Local(SecretKey),
    /// A remote signer holds it.
    Remote(PublicKey),
}

impl Key {
    pub fn public_key(&self) -> &PublicKey {
        match self {
            Self::Local(key) => key.public_key(),
            Self::Remote(key) => key,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }
}

pub(crate) struct Signer<'a> {
    pub key: &'a Key,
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
    /// Signs `wanted`, or the vote that reclaimed ones bind us to in its step.
    pub fn sign_vote(&mut self, wanted: Vote) -> Result<(Vote, Option<Signature>), WouldDoubleSign> {
        let vote = self.record.reclaimed.instead_of(wanted);
        Ok((vote, self.sign(vote.height, vote.round, vote.kind.into(), &vote.signing_bytes())?))
    }

    /// `None` if the remote signer is to be asked.
    pub fn sign(
        &mut self,
        height: u64,
        round: u32,
        step: Step,
        message: &[u8],
    ) -> Result<Option<Signature>, WouldDoubleSign> {
        let content = Hash::of(message);
        let is_repeat = self.record.signed.get(&(height, round, step)) == Some(&content);
        if !self.record.may_sign_at(height) || !(is_repeat || self.record.is_unsigned(height, round, step)) {
            return Err(WouldDoubleSign { height, round, step });
        }
        self.record.signed.insert((height, round, step), content);
        self.journal.push(JournalEntry { height, record: Record::Signed { round, step, content } });
        let Key::Local(key) = self.key else { return Ok(None) };
        self.record.extend_span(height);
        Ok(Some(self.scheme.sign_quickly(key, message)))
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::MlDsa65;

    use super::*;

    fn sign(record: &mut SigningRecord, journal: &mut Vec<JournalEntry>, at: (u64, u32, Step), message: &[u8]) -> bool {
        let key = Key::Local(SecretKey::from_seed(&[1; 32]));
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
