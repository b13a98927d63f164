//! Ready notes: which of them say something new, and what the state keeps of them.
//!
//! Notes pay no fee, so a block may hold only those that a rule needs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, Amount, Hash, Member, ProtocolVersion, PublicKey, ReadyNote, ShardId, SignedNote};

use crate::draft::Draft;
use crate::entry::ordered_map;
use crate::{Key, LIVE_BLOCKS, NoteError, Protocol, State, Validator, Value};

/// A key whose seat is near renews its note this often, which keeps it live even if a proposer or two leave it out.
const RENEWAL_BLOCKS: u64 = 3;

/// What version 2 keeps of a validator, beside its [`Validator`] record.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Candidacy {
    /// By key hash, for its keys that are in force or waiting.
    #[borsh(deserialize_with = "ordered_map")]
    announcements: BTreeMap<Hash, Announcement>,
    /// The last block that took its seat for absence.
    pub(crate) unseated_at: Option<u64>,
    /// The restart that it votes to accept, for each counterparty.
    #[borsh(deserialize_with = "ordered_map")]
    pub(crate) restart_votes: BTreeMap<ShardId, Hash>,
}

/// A key's latest note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Announcement {
    /// The block that it named.
    pub height: u64,
    pub version: ProtocolVersion,
    /// It took back a later version. The next note then waits, or a key could send one in every block.
    is_withdrawal: bool,
}

impl State {
    pub fn announcement(&self, validator: &Address, key_hash: &Hash) -> Option<Announcement> {
        self.candidacy(validator)?.announcements.get(key_hash).copied()
    }

    /// The newest version that a member has said that it runs. With no note, that is the genesis's.
    pub fn announced_version(&self, member: &Member) -> ProtocolVersion {
        self.announcement(&member.address, &member.key.hash())
            .map_or(self.genesis_protocol.version, |note| note.version)
    }

    /// What a node that has this consensus key and runs `version` should sign now. `None` if it has nothing to say.
    pub fn note_for(&self, key_hash: Hash, version: ProtocolVersion) -> Option<ReadyNote> {
        let (validator, tip) = (self.key_owner(&key_hash)?, self.tip());
        let note =
            ReadyNote { domain: self.domain(), validator, key_hash, height: tip.height, block: tip.hash, version };
        self.check_news(&note).is_ok().then_some(note)
    }

    /// Whether the next block could hold this note. The signature comes last.
    pub fn check_note(&self, signed: &SignedNote) -> Result<(), NoteError> {
        let key = self.check_news(&signed.note)?;
        signed
            .is_signed_by(key, self.network().scheme)
            .then_some(())
            .ok_or(NoteError::BadSignature(signed.note.validator))
    }

    /// Checks all of a note but its signature, and gives the key that must have made that.
    pub fn check_news(&self, note: &ReadyNote) -> Result<&PublicKey, NoteError> {
        note.domain.require(self.domain())?;
        let key = self.current_key(&note.validator, &note.key_hash).ok_or(NoteError::ForeignKey(note.validator))?;
        if note.version < self.version().max(ProtocolVersion::V2) {
            return Err(NoteError::OldVersion(note.version));
        }
        if self.recent_block(note.height) != Some(note.block) {
            return Err(NoteError::NotRecent);
        }
        let seat = self.set().member(&note.validator).filter(|member| member.key.hash() == note.key_hash);
        let last = self.announcement(&note.validator, &note.key_hash);
        let has_paused = |blocks| last.is_none_or(|last| note.height >= last.height + blocks);
        let is_new = match seat {
            // Its precommits show that it is live, so all that it can add is whether it is ready.
            Some(member) => {
                let says_more =
                    self.announced_version(member).cmp(&self.version()) != note.version.cmp(&self.version());
                let has_withdrawn = last.is_some_and(|last| last.is_withdrawal);
                says_more && has_paused(if has_withdrawn { self.absence_blocks() } else { 1 })
            }
            None if self.is_seat_near(note) => has_paused(RENEWAL_BLOCKS),
            None => self.is_in_contention(&note.validator) && has_paused(self.absence_blocks()),
        };
        is_new.then_some(key).ok_or(NoteError::NothingNew)
    }

    /// One of the validator's keys that is in the set or on its way there.
    fn current_key(&self, validator: &Address, key_hash: &Hash) -> Option<&PublicKey> {
        let Validator { key, epoch_key, .. } = self.validator(validator)?;
        let seated = self.set().member(validator).map(|member| &member.key);
        [key, epoch_key].into_iter().chain(seated).find(|key| key.hash() == *key_hash)
    }

    /// A record that is left with a trifle of stake gets no free notes.
    fn is_in_contention(&self, address: &Address) -> bool {
        let has_stake = |validator: &Validator| validator.stake >= self.parameters().min_stake;
        self.set().member(address).is_some() || self.validator(address).is_some_and(has_stake)
    }

    /// Whether the note's key could take a seat within [`LIVE_BLOCKS`], if it is live by then.
    fn is_seat_near(&self, note: &ReadyNote) -> bool {
        let Some(validator) = self.validator(&note.validator) else { return false };
        let (set, parameters, horizon) = (self.set(), self.parameters(), self.height() + LIVE_BLOCKS);
        let is_member = set.member(&note.validator).is_some();
        let qualifies = |key: &PublicKey, stake: Amount| {
            let is_free = validator.jailed_until.is_none_or(|until| until <= horizon);
            key.hash() == note.key_hash && (is_member || is_free && stake >= parameters.min_stake)
        };
        let rank = (Reverse((validator.epoch_stake + self.epoch_delegated(&note.validator)).0), note.validator);
        let has_room = is_member
            || set.is_round_robin()
            || self.set_change_waits()
            || (set.members().len() as u64) < parameters.max_validators
            || set.members().iter().any(|member| rank < (Reverse(member.power), member.address));
        let is_epoch_ending = parameters.epoch_end(self.height() + 1) <= horizon;
        has_room && qualifies(&validator.epoch_key, validator.epoch_stake)
            || is_epoch_ending && qualifies(&validator.key, validator.stake)
    }
}

impl Draft {
    pub(crate) fn record_note(&mut self, note: &ReadyNote) {
        if self.state.protocol().is_none() {
            self.put(Key::Protocol, Value::Protocol(Protocol::beginning(ProtocolVersion::V1, 0)));
        }
        let state = self.state.clone();
        let is_withdrawal =
            state.announcement(&note.validator, &note.key_hash).is_some_and(|last| last.version > note.version);
        self.update_candidacy(note.validator, |candidacy| {
            candidacy.announcements.retain(|key_hash, _| state.current_key(&note.validator, key_hash).is_some());
            candidacy
                .announcements
                .insert(note.key_hash, Announcement { height: note.height, version: note.version, is_withdrawal });
        });
        self.set_is_stale |= state.version() >= ProtocolVersion::V2;
    }

    pub(crate) fn update_candidacy(&mut self, validator: Address, change: impl FnOnce(&mut Candidacy)) {
        let mut candidacy = self.state.candidacy(&validator).cloned().unwrap_or_default();
        change(&mut candidacy);
        self.put(Key::Candidacy(validator), Value::Candidacy(Arc::new(candidacy)));
    }
}
