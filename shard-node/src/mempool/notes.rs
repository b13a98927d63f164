//! The newest ready note of each consensus key. A note rides along in a block, and never hurries one.

use std::collections::BTreeMap;

use neurochain_ledger::{BlockBuilder, State};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Hash, ProtocolVersion, ReadyNote, SignedNote};

#[derive(Clone, Default)]
pub struct NotePool(BTreeMap<Hash, Hashed<SignedNote>>);

impl NotePool {
    pub fn iter(&self) -> impl Iterator<Item = &Hashed<SignedNote>> {
        self.0.values()
    }

    /// Whether the pool has nothing as recent from that key.
    fn lacks(&self, note: &ReadyNote) -> bool {
        self.0.get(&note.key_hash).is_none_or(|held| held.note.height < note.height)
    }

    /// Drops a note that the next block could not hold. True if it is kept.
    pub fn add(&mut self, state: &State, signed: Hashed<SignedNote>) -> bool {
        let is_kept = self.lacks(&signed.note) && state.check_note(&signed).is_ok();
        if is_kept {
            self.0.insert(signed.note.key_hash, signed);
        }
        is_kept
    }

    /// The note of one of our keys that the next block could hold, and that the pool lacks.
    pub fn due(&self, state: &State, key_hash: Hash, version: ProtocolVersion) -> Option<ReadyNote> {
        state.note_for(key_hash, version).filter(|note| self.lacks(note))
    }

    pub fn add_own(&mut self, signed: Hashed<SignedNote>) {
        self.0.insert(signed.note.key_hash, signed);
    }

    /// The keys that the chain heard from longest ago go first, in case the room runs out.
    pub(super) fn fill(&self, state: &State, builder: &mut BlockBuilder) {
        let mut notes: Vec<_> = self.iter().collect();
        notes.sort_by_key(|signed| {
            state.announcement(&signed.note.validator, &signed.note.key_hash).map(|last| last.height)
        });
        // What does not fit waits.
        let _ = notes.into_iter().try_for_each(|signed| builder.add_note(signed.clone()));
    }

    pub(super) fn after_commit(&mut self, state: &State) {
        self.0.retain(|_, signed| state.check_news(&signed.note).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use neurochain_testkit::fixture::{self, Fixture};

    use super::*;

    #[test]
    fn it_keeps_a_keys_newest_true_note_until_a_block_has_it() {
        let fixture = Fixture::builder().simulated().version_1().build();
        let (mut chain, mut pool, key) =
            (fixture.chain(0), NotePool::default(), &fixture.validators(0)[0].consensus_key);
        let sign = |state: &State, signer| {
            let note = state.note_for(key.public_key().hash(), ProtocolVersion::V2).unwrap();
            Hashed::new(note.sign(signer, state.network().scheme))
        };
        let (stranger, early) = (fixture::key("stranger"), sign(chain.state(), key));
        chain.advance(1);
        let current = sign(chain.state(), key);
        for note in [sign(chain.state(), &stranger), early.clone(), current.clone(), early] {
            pool.add(chain.state(), note);
        }
        let mut builder = chain.begin();
        pool.fill(chain.state(), &mut builder);
        assert_eq!(chain.commit(builder).block.body.notes, [current]);
        pool.after_commit(chain.state());
        assert_eq!(pool.iter().count(), 0);
    }
}
