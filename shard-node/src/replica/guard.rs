//! The signing guard: holds the keys and the signing record, and says whether this node may sign.
//!
//! It feeds the watch for twins, by asking peers for our key's last votes. A remote signer keeps that
//! watch itself, since only it can tell a twin's votes from those of its other nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use neurochain_ledger::State;
use neurochain_shared::{Address, Hash, PublicKey, Scheme, SignedVote, Vote};

use super::peers::Peers;
use super::votes::{PAST_HEIGHTS, Votes};
use super::{Effects, Settings};
use crate::consensus::{JournalEntry, Key, Record, Signer, SigningRecord, Step, TwinWatch, VoteBook};
use crate::message::{Message, Testimony};
use crate::peer::PeerId;
use crate::signer::Request;

/// A node has its current key and perhaps a few that it replaced or will change to.
const MAX_KEYS_ASKED: usize = 16;
/// A slow validator misses a few heights that the others decide without it.
const SIGNING_HEIGHTS: u64 = 8;
/// Two rounds and a lock.
const MAX_VOTES_TOLD: usize = 5;

pub(super) struct SigningGuard {
    keys: Vec<Key>,
    /// Votes under a remote key that we did not ask for, until they go to the signer.
    unasked: Vec<SignedVote>,
    record: SigningRecord,
    watch: TwinWatch,
    /// As in [`Settings::lost_record`], until we may sign again.
    lost_record: Option<u64>,
    /// Why that loss keeps us from signing.
    hold: Option<String>,
    contacts: BTreeMap<PeerId, Contact>,
    /// The validators that have answered through sentries, and until when each is known to wait.
    witnesses: BTreeMap<Address, (Contact, Duration)>,
    started: Duration,
    patience: Duration,
}

struct Contact {
    /// The height that it had when it told us our key's last votes.
    answered_at: Option<u64>,
    /// The height at which it last told us all the votes that we need to go on there.
    told_votes_at: Option<u64>,
    /// For a peer with our own key: how long we told it that we had been running.
    told_running_ms: Option<u64>,
}

impl SigningGuard {
    pub fn new(settings: &Settings, journal: &[JournalEntry], now: Duration) -> Self {
        Self {
            keys: settings.keys.iter().cloned().map(Key::Local).collect(),
            unasked: Vec::new(),
            record: SigningRecord::from_journal(journal),
            watch: TwinWatch::new(),
            lost_record: settings.lost_record,
            hold: None,
            contacts: BTreeMap::new(),
            witnesses: BTreeMap::new(),
            started: now,
            patience: settings.patience(),
        }
    }

    pub fn use_remote_keys(&mut self, keys: Vec<PublicKey>) {
        self.keys = keys.into_iter().map(Key::Remote).collect();
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    fn signs_remotely(&self) -> bool {
        self.keys.iter().any(Key::is_remote)
    }

    /// The signer may answer with a vote that another node had asked for. A restart must know of that one too.
    pub fn on_signed_remotely(&mut self, vote: &Vote, effects: &mut Effects) {
        self.record.extend_span(vote.height);
        if self.record.disowns(vote) {
            effects.journal.push(JournalEntry { height: vote.height, record: Record::Reclaimed(vec![*vote]) });
        }
    }

    /// Our place in the set that decides the next block.
    pub fn seat(&self, state: &State) -> Option<(Address, &Key)> {
        self.keys.iter().find_map(|key| {
            let member = state.set().member(&state.key_owner(&key.public_key().hash())?)?;
            (member.key == *key.public_key()).then_some((member.address, key))
        })
    }

    /// The keys that would sign if they had a seat. A ready note promises that.
    pub fn ready_keys(&self, state: &State, peers: &Peers) -> impl Iterator<Item = &Key> {
        let is_free = self.watch.stopped().is_none() && self.hold.is_none();
        // With too few peers it could not rule out a twin, and would sit on its seat in silence.
        let reaches_quorum = move |key: &Key| {
            let Some(me) = state.key_owner(&key.public_key().hash()) else { return false };
            let (set, linked) = (state.set(), peers.reached(state));
            let others = set.power_of(|member| member.address != me);
            let heard = set.power_of(|member| member.address != me && linked.contains(&member.address));
            let stake = state.validator(&me).map_or(0, |validator| validator.stake.min(validator.epoch_stake).0);
            let own = set.member(&me).map_or(stake, |member| member.power);
            u128::from(heard + own) * 3 > u128::from(others + own) * 2
        };
        self.keys.iter().filter(move |key| is_free && reaches_quorum(key))
    }

    /// Why we may not sign at this height, if we may not.
    pub fn objection(&self, height: u64) -> Option<&str> {
        let is_closed = !self.record.may_sign_at(height);
        self.hold
            .as_deref()
            .or(self.watch.objection(height))
            .or(is_closed.then_some("its journal shows that it was already past this height"))
    }

    pub fn signer<'a>(
        &'a mut self,
        key: &'a Key,
        scheme: &'a dyn Scheme,
        journal: &'a mut Vec<JournalEntry>,
    ) -> Signer<'a> {
        Signer { key, scheme, record: &mut self.record, journal }
    }

    pub fn may_propose(&self, height: u64, round: u32) -> bool {
        self.record.is_unsigned(height, round, Step::Propose)
    }

    pub fn reclaimed_at(&self, height: u64) -> Vec<Vote> {
        self.record.reclaimed_at(height)
    }

    fn key_hashes(&self) -> impl Iterator<Item = Hash> {
        self.keys.iter().map(|key| key.public_key().hash())
    }

    pub fn on_connected(&mut self, peer: PeerId, key_hash: Hash, now: Duration, effects: &mut Effects) {
        let is_twin =
            self.key_hashes().any(|ours| ours == key_hash) && self.watch.stopped().is_none() && !self.signs_remotely();
        let told_running_ms = is_twin.then(|| (now - self.started).as_millis() as u64);
        if let Some(running_ms) = told_running_ms {
            effects.send(peer, Message::SameKey { running_ms });
        }
        self.contacts.insert(peer, Contact { answered_at: None, told_votes_at: None, told_running_ms });
    }

    pub fn on_disconnected(&mut self, peer: PeerId) {
        self.contacts.remove(&peer);
    }

    pub fn ask_for_last_votes(&self, state: &State, effects: &mut Effects) {
        let silent = self.contacts.iter().filter(|(_, contact)| contact.answered_at.is_none());
        let silent: Vec<_> = silent.map(|(peer, _)| *peer).collect();
        if self.watch.is_asking() && !silent.is_empty() && !self.keys.is_empty() {
            // The keys that the chain knows come first, in case there are more than may be asked about.
            let mut key_hashes: Vec<_> = self.key_hashes().collect();
            key_hashes.sort_by_key(|hash| state.key_owner(hash).is_none());
            key_hashes.truncate(MAX_KEYS_ASKED);
            effects.send_to(silent, Message::GetLastVotes(key_hashes));
        }
        let height = state.height() + 1;
        if let Some((validator, _)) = self.seat(state).filter(|_| self.watch.sits_out(height)) {
            effects.send_to(self.contacts.keys().copied(), Message::GetVotesOf { height, validator });
        }
    }

    /// `height` is the last that the peer says it has committed.
    pub fn on_last_votes(&mut self, state: &State, peer: PeerId, height: u64, votes: &[SignedVote]) {
        let Some(contact) = self.contacts.get_mut(&peer).filter(|contact| contact.answered_at.is_none()) else {
            return;
        };
        contact.answered_at = Some(height);
        self.meet_reported(state, &votes[..votes.len().min(MAX_KEYS_ASKED)]);
    }

    pub fn on_votes_of(&mut self, state: &State, peer: PeerId, height: u64, votes: &[SignedVote]) {
        if let Some(contact) = self.contacts.get_mut(&peer).filter(|_| self.watch.sits_out(height)) {
            contact.told_votes_at = Some(height);
            self.meet_reported(state, &votes[..votes.len().min(MAX_VOTES_TOLD)]);
        }
    }

    /// For one whose signature holds, and that answers a question of this process.
    pub fn on_testimony(&mut self, state: &State, witness: Address, testimony: &Testimony, lasts_until: Duration) {
        let new = Contact { answered_at: Some(testimony.height), told_votes_at: None, told_running_ms: None };
        let (contact, until) = self.witnesses.entry(witness).or_insert((new, Duration::ZERO));
        if testimony.waits && lasts_until > *until {
            (contact.told_votes_at, *until) = (testimony.height.checked_add(1), lasts_until);
        }
        self.meet_reported(state, &testimony.votes);
    }

    pub fn has_testimony_of(&self, witness: &Address) -> bool {
        self.witnesses.contains_key(witness)
    }

    pub fn is_asking(&self) -> bool {
        self.watch.is_asking()
    }

    pub fn has_stopped(&self) -> bool {
        self.watch.stopped().is_some()
    }

    pub fn give_way_to_twin(&mut self) {
        self.watch.stop("an older process with this node's consensus key is running");
    }

    fn meet_reported(&mut self, state: &State, votes: &[SignedVote]) {
        for signed in votes {
            let is_ours = |key: &Key| signed.verify_with(key.public_key(), state.network().scheme).is_ok();
            if signed.vote.domain == state.domain() && self.keys.iter().any(is_ours) {
                self.met_own_key(signed);
            }
        }
    }

    pub fn on_same_key(&mut self, peer: PeerId, running_ms: u64) {
        // Both compare the same two numbers, so they agree however long the messages took.
        if self.contacts.get(&peer).and_then(|twin| twin.told_running_ms).is_some_and(|ours| running_ms > ours) {
            self.give_way_to_twin();
        }
    }

    /// Looks at a vote that has just gone into the books.
    pub fn on_vote(&mut self, votes: &Votes, signed: &SignedVote) {
        let key_hash = votes.at(signed.vote.height).and_then(|book| book.key_hash_of(&signed.signer));
        if self.key_hashes().any(|ours| Some(ours) == key_hash) {
            self.met_own_key(signed);
        }
    }

    fn met_own_key(&mut self, signed: &SignedVote) {
        self.record.meet(&signed.vote);
        match self.record.disowns(&signed.vote) {
            true if self.signs_remotely() => self.unasked.push(signed.clone()),
            true => self.watch.met_foreign_vote(signed.vote),
            false => {}
        }
    }

    pub fn advance(&mut self, state: &State, peers: &Peers, book: &VoteBook, now: Duration, effects: &mut Effects) {
        let height = state.height() + 1;
        for (contact, _) in self.witnesses.values_mut().filter(|(_, until)| *until <= now) {
            contact.told_votes_at = None;
        }
        effects.requests.extend(self.unasked.drain(..).map(Request::Seen));
        // A peer that has restarted no longer knows old votes, so its answer counts only from its height on.
        let has_answered = |contact: &Contact| contact.answered_at.is_some_and(|theirs| theirs < height);
        if self.watch.is_asking() && self.makes_quorum(state, peers, has_answered) {
            self.watch.answered(now);
        }
        self.watch.advance(height, now, self.patience);
        self.weigh_loss(state, peers);
        if self.sits_out(height) {
            let quorum_waits = self.makes_quorum(state, peers, |contact| contact.told_votes_at == Some(height));
            if let Some(votes) = self.watch.reclaim(quorum_waits, now, self.patience) {
                tracing::warn!(
                    "the shard waits at height {height}: took this key's votes back from the peers, and goes on"
                );
                self.record.reclaim(votes.clone());
                effects.journal.push(JournalEntry { height, record: Record::Reclaimed(votes) });
            }
        }
        self.record.unlock_if_overtaken(book);
    }

    /// Whether it waits to take its votes at this height back.
    pub fn sits_out(&self, height: u64) -> bool {
        self.hold.is_none() && self.watch.sits_out(height)
    }

    /// Peers make up for a lost record only if they are needed for a block, and remember as far as it went.
    fn weigh_loss(&mut self, state: &State, peers: &Peers) {
        let Some(signed_at) = self.lost_record.filter(|_| !self.watch.is_asking()) else { return };
        let height = state.height() + 1;
        let remembered = self.record.last_height().max(self.watch.foreign_height().unwrap_or(0));
        let danger = if self.makes_quorum(state, peers, |_| false) {
            Some("it decides blocks alone, so it could decide a final height again and pay other shards twice".into())
        } else {
            (height <= signed_at && remembered < signed_at).then(|| {
                format!(
                    "it has signed at height {signed_at} of this genesis, which its peers do not remember, \
                     so new votes would be evidence against it; after a rehearsal, launch from a new genesis"
                )
            })
        };
        let advice = "see `neurochain resume-signing --help`";
        let hold = danger
            .map(|danger: String| format!("its data was rolled back, emptied or replaced, and {danger}; {advice}"));
        if let Some(reason) = hold.as_ref().filter(|_| self.hold.is_none()) {
            tracing::error!("not signing: {reason}");
        }
        self.hold = hold;
        if self.seat(state).is_some() && self.objection(height).is_none() {
            self.lost_record = None;
        }
    }

    /// Whether this process has signed at a height that is now decided, and still does.
    pub fn is_signing(&self, state: &State) -> bool {
        let height = state.height();
        self.seat(state).is_some()
            && self.objection(height + 1).is_none()
            && self.record.span().is_some_and(|(first, last)| first <= height && height < last + SIGNING_HEIGHTS)
    }

    /// The node follows its shard live. A key that has no seat there has lost no vote that could still count.
    pub fn note_following(&mut self, state: &State, effects: &mut Effects) {
        if self.seat(state).is_none() {
            effects.record_is_whole |= self.lost_record.take_if(|signed_at| *signed_at <= state.height()).is_some();
        }
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    /// Whether we and the validators among these peers have a quorum.
    fn makes_quorum(&self, state: &State, peers: &Peers, counts: impl Fn(&Contact) -> bool) -> bool {
        let Some((me, _)) = self.seat(state) else { return false };
        let counted = self.contacts.iter().filter(|(_, contact)| counts(contact));
        let distant = self.witnesses.iter().filter(|(_, (contact, _))| counts(contact)).map(|(witness, _)| *witness);
        let heard: BTreeSet<_> =
            counted.filter_map(|(peer, _)| peers.validator(state, *peer)).chain(distant).chain([me]).collect();
        state.set().power_of(|member| heard.contains(&member.address)) >= state.set().quorum_power()
    }

    pub fn after_commit(&mut self, height: u64) {
        self.record.forget_through(height.saturating_sub(PAST_HEIGHTS));
    }
}

/// The answer to another node's guard.
pub(super) fn last_votes_answer(state: &State, votes: &Votes, key_hashes: &[Hash]) -> Vec<Message> {
    let owners: BTreeSet<_> = key_hashes.iter().take(MAX_KEYS_ASKED).filter_map(|hash| state.key_owner(hash)).collect();
    vec![Message::LastVotes(owners.iter().filter_map(|owner| votes.newest_of(owner)).cloned().collect())]
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{SecretKey, VoteKind};

    use super::*;
    use crate::replica::testing::{Parts, US};

    #[test]
    fn it_asks_those_who_have_not_answered_until_they_make_a_quorum() {
        let mut parts = Parts::new();
        parts.answer(&[0], &[]);
        parts.guard.ask_for_last_votes(parts.chain.state(), &mut parts.effects);
        let question = Message::GetLastVotes(vec![parts.member(US).key.hash()]);
        assert_eq!(parts.sent(), [(vec![PeerId(1), PeerId(3)], question)]);
        assert!(parts.guard.objection(1).is_some());
        parts.answer(&[3], &[]);
        assert_eq!(parts.guard.objection(1), None);
    }

    #[test]
    fn a_node_that_joined_by_a_snapshot_and_follows_without_a_seat_has_lost_nothing() {
        let mut parts = Parts::new();
        for (keys, lost_record) in
            [(parts.settings.keys.clone(), Some(0)), (vec![SecretKey::from_seed(&[1; 32])], None)]
        {
            let settings = Settings { keys, lost_record: Some(0), ..parts.settings.clone() };
            let mut guard = SigningGuard::new(&settings, &[], Duration::ZERO);
            guard.note_following(parts.chain.state(), &mut parts.effects);
            assert_eq!((guard.lost_record, parts.effects.record_is_whole), (lost_record, lost_record.is_none()));
        }
    }

    #[test]
    fn only_a_vote_under_our_own_key_closes_its_height() {
        for (signer, is_closed) in [(0, false), (US, true)] {
            let mut parts = Parts::new();
            parts.answer(&[0, 1], &[parts.vote(signer, VoteKind::Prevote, 0, None)]);
            assert_eq!(parts.guard.objection(1).is_some(), is_closed);
        }
    }

    #[test]
    fn it_promises_to_sign_only_while_it_reaches_a_quorum() {
        let mut parts = Parts::new();
        for (gone, ready) in [(0, 1), (1, 0)] {
            parts.peers.remove(PeerId(gone));
            assert_eq!(parts.guard.ready_keys(parts.chain.state(), &parts.peers).count(), ready);
        }
    }
}
