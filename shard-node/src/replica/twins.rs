//! Feeding the twin guard: asking peers for our key's last votes, and answering theirs.

use std::collections::BTreeSet;
use std::time::Duration;

use neurochain_shared::{Hash, SecretKey, SignedVote};

use super::Replica;
use crate::message::Message;
use crate::peer::PeerId;

/// A node has its current key and perhaps a few that it replaced or will change to.
const MAX_KEYS_ASKED: usize = 16;
/// Beyond its wait for an empty block, a running validator votes within this time.
const WATCH_MARGIN: Duration = Duration::from_secs(10);

impl Replica {
    fn key_hashes(&self) -> impl Iterator<Item = Hash> {
        self.settings.keys.iter().map(|key| key.public_key().hash())
    }

    pub(super) fn greet_twin_or_ask(&mut self, peer: PeerId, key_hash: Hash) {
        let is_twin = self.key_hashes().any(|ours| ours == key_hash) && self.guard.stopped().is_none();
        if let Some(twin) = self.peers.get_mut(peer).filter(|_| is_twin) {
            let running_ms = (self.now.elapsed - self.started).as_millis() as u64;
            twin.told_running_ms = Some(running_ms);
            self.send(peer, Message::SameKey { running_ms });
        }
        self.ask_for_last_votes();
    }

    pub(super) fn ask_for_last_votes(&mut self) {
        let silent: Vec<_> =
            self.peers.iter().filter(|(_, peer)| peer.answered_at.is_none()).map(|(id, _)| id).collect();
        if self.guard.is_asking() && !silent.is_empty() && !self.settings.keys.is_empty() {
            // The keys that the chain knows come first, in case there are more than may be asked about.
            let mut key_hashes: Vec<_> = self.key_hashes().collect();
            key_hashes.sort_by_key(|hash| self.state.key_owner(hash).is_none());
            key_hashes.truncate(MAX_KEYS_ASKED);
            self.effects.messages.push((silent, Message::GetLastVotes(key_hashes)));
        }
    }

    pub(super) fn last_votes_answer(&self, key_hashes: &[Hash]) -> Message {
        let owners: BTreeSet<_> =
            key_hashes.iter().take(MAX_KEYS_ASKED).filter_map(|hash| self.state.key_owner(hash)).collect();
        Message::LastVotes(owners.iter().filter_map(|owner| self.last_votes.get(owner)).cloned().collect())
    }

    pub(super) fn on_last_votes(&mut self, peer: PeerId, votes: &[SignedVote]) {
        let Some(known) = self.peers.get_mut(peer).filter(|known| known.answered_at.is_none()) else { return };
        let Some((_, status)) = self.sync.statuses().find(|(id, _)| *id == peer) else { return };
        known.answered_at = Some(status.height);
        let scheme = self.state.network().scheme;
        for signed in votes.iter().take(MAX_KEYS_ASKED) {
            let is_ours = |key: &SecretKey| signed.verify_with(key.public_key(), scheme).is_ok();
            if signed.vote.domain == self.state.domain() && self.settings.keys.iter().any(is_ours) {
                self.met_own_key(signed);
            }
        }
    }

    pub(super) fn on_same_key(&mut self, peer: PeerId, running_ms: u64) {
        // Both compare the same two numbers, so they agree however long the messages took.
        if self.peers.get(peer).and_then(|twin| twin.told_running_ms).is_some_and(|ours| running_ms > ours) {
            self.guard.stop("an older process with this node's consensus key is running");
            self.current.voter = None;
        }
    }

    /// Looks at a vote that is already in the books.
    pub(super) fn check_for_twin(&mut self, signed: &SignedVote) {
        let key_hash = self.votes_at(signed.vote.height).and_then(|book| book.key_hash_of(&signed.signer));
        if self.key_hashes().any(|ours| Some(ours) == key_hash) {
            self.met_own_key(signed);
        }
    }

    fn met_own_key(&mut self, signed: &SignedVote) {
        if self.signing_record.disowns(&signed.vote) {
            self.guard.met_foreign_vote(signed.vote.height);
            if self.guard.objection(self.height()).is_some() {
                self.current.voter = None;
            }
        }
    }

    pub(super) fn advance_guard(&mut self) {
        if self.guard.is_asking()
            && let Some((me, _)) = self.seat()
        {
            // A peer that has restarted no longer knows old votes, so its answer counts only from its height on.
            let is_reached = |height| height <= self.state.height();
            let answering = self.peers.iter().filter(|(_, peer)| peer.answered_at.is_some_and(is_reached));
            let heard: BTreeSet<_> = answering.filter_map(|(id, _)| self.validator_behind(id)).chain([me]).collect();
            let set = self.state.set();
            if set.power_of(|member| heard.contains(&member.address)) >= set.quorum_power() {
                self.guard.answered(self.now.elapsed);
            }
        }
        self.guard.advance(self.height(), self.now.elapsed, self.longest_wait().saturating_add(WATCH_MARGIN));
    }
}
