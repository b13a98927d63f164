//! The door for peers: connections, and each message to the part that judges it.

use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Hash, SignedVote};

use super::Replica;
use crate::clock::Now;
use crate::consensus::{Addition, Input, VoteBook};
use crate::message::{Message, Status, VoteProof};
use crate::peer::PeerId;

impl Replica {
    /// `key_hash` names the key that the peer proved in the handshake.
    pub fn connected(&mut self, peer: PeerId, key_hash: Hash, now: Now) {
        self.now = now;
        self.peers.insert(peer, key_hash);
        self.send(peer, Message::Status(self.status()));
        self.greet_twin_or_ask(peer, key_hash);
        self.serve(peer, |replica| replica.round_messages().into_iter().chain(replica.pooled_messages()));
    }

    pub fn disconnected(&mut self, peer: PeerId) {
        self.peers.remove(peer);
        self.sync.on_disconnected(peer);
    }

    pub fn receive(&mut self, peer: PeerId, message: Message, now: Now) {
        self.now = now;
        if self.peers.get(peer).is_none() {
            return;
        }
        if message.height().is_some_and(|height| height > self.height()) {
            return self.peers.hold(peer, message, self.validator_behind(peer).is_some());
        }
        match message {
            Message::Status(status) => self.on_status(peer, status),
            Message::Vote(signed) => self.on_vote(peer, signed),
            Message::Proof(proof) => self.on_proof(peer, proof),
            Message::Proposal(proposal) => self.on_proposal(peer, *proposal),
            Message::GetProposal { height, round, block } => {
                self.serve(peer, |replica| replica.proposal_answer(height, round, block))
            }
            Message::GetTransactions { height, block, wanted } => {
                self.serve(peer, |replica| replica.transactions_answer(height, block, &wanted))
            }
            Message::BlockTransactions(transactions) => {
                transactions.iter().for_each(|transaction| self.current.proposals.offer(transaction));
            }
            Message::Transactions { transactions, .. } => self.on_transactions(&transactions),
            Message::Delivery { delivery, .. } => self.on_delivery(&delivery),
            Message::Evidence { evidence, .. } => self.add_evidence(evidence),
            Message::GetBlock(height) => self.serve(peer, |replica| [replica.block_answer(height)]),
            Message::Block(certified) => self.on_block(peer, *certified),
            Message::NoBlock(height) if self.sync.was_asked(peer, height) => self.sync.failed(peer, now.elapsed),
            Message::NoBlock(_) => {}
            Message::GetLastVotes(key_hashes) => self.serve(peer, |replica| [replica.last_votes_answer(&key_hashes)]),
            Message::LastVotes(votes) => self.on_last_votes(peer, &votes),
            Message::SameKey { running_ms } => self.on_same_key(peer, running_ms),
        }
    }

    /// The registered validator whose key the peer holds.
    pub(super) fn validator_behind(&self, peer: PeerId) -> Option<Address> {
        let owner = self.state.key_owner(&self.peers.get(peer)?.key_hash);
        owner.filter(|address| self.state.validator(address).is_some())
    }

    fn on_status(&mut self, peer: PeerId, status: Status) {
        let validator = self.validator_behind(peer);
        self.sync.on_status(peer, status, validator.is_some());
        let age = self.state.height().checked_sub(status.height);
        let Some(ours) = age.and_then(|age| self.recent_roots.get(usize::try_from(age).ok()?)) else { return };
        if let Some(known) = self.peers.get_mut(peer).filter(|known| *ours != status.state_root && !known.has_diverged)
        {
            known.has_diverged = true;
            let who = validator.map_or_else(|| format!("peer {peer}"), |address| address.to_string());
            tracing::warn!(
                "STATE DIVERGENCE: {who} has root {} at height {}, and ours is {ours}",
                status.state_root,
                status.height
            );
        }
    }

    pub(super) fn votes_at(&mut self, height: u64) -> Option<&mut VoteBook> {
        std::iter::once(&mut self.current.votes).chain(&mut self.past_votes).find(|book| book.height() == height)
    }

    /// Anyone may pass on anyone's vote, and send it again.
    fn on_vote(&mut self, peer: PeerId, signed: SignedVote) {
        let (network, shard) = (*self.state.network(), self.state.shard());
        let Some(book) = self.votes_at(signed.vote.height) else { return };
        if book.has_use_for(&signed) {
            if let Err(error) = book.verify(&network, shard, &signed) {
                return tracing::debug!("dropped a vote from peer {peer}: {error}");
            }
            self.note_vote(signed.clone());
        }
        // Also when it is known: Malachite may have found it too far ahead the first time.
        self.feed_vote(&signed);
    }

    /// Gives Malachite the signer's first vote in that step, if the book has one.
    fn feed_vote(&mut self, signed: &SignedVote) {
        if signed.vote.height == self.height()
            && let Some(first) = self.current.votes.first_like(signed).cloned()
        {
            self.feed(Input::Vote(first));
        }
    }

    fn on_proof(&mut self, peer: PeerId, proof: VoteProof) {
        if proof.height != self.height() {
            return;
        }
        if let Err(error) = self.current.votes.verify_proof(self.state.network(), self.state.shard(), &proof) {
            return tracing::debug!("dropped a proof from peer {peer}: {error}");
        }
        proof.votes.iter().for_each(|signed| self.note_vote(signed.clone()));
        self.feed(Input::Proof(proof.clone()));
        // Malachite skips a proof that is no news. Yet its votes may end the round in our book, and
        // Malachite needs them to prove that to the others.
        proof.votes.iter().for_each(|signed| self.feed_vote(signed));
    }

    /// Files a verified vote, whichever way it came.
    pub(super) fn note_vote(&mut self, signed: SignedVote) {
        match self.votes_at(signed.vote.height).map(|book| book.add(signed.clone())) {
            None | Some(Addition::Known) => return,
            Some(Addition::First) => {}
            Some(Addition::Conflict(evidence)) => self.add_evidence(Hashed::new(*evidence)),
        }
        self.check_for_twin(&signed);
        let age = |signed: &SignedVote| (signed.vote.height, signed.vote.round, signed.vote.kind);
        if self.last_votes.get(&signed.signer).is_none_or(|last| age(last) < age(&signed)) {
            self.last_votes.insert(signed.signer, signed);
        }
    }
}
