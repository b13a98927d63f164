//! Signing through a remote signer. A request is an effect and its answer an input, so nothing waits for it.

use std::collections::BTreeMap;

use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Hash, Proposal, PublicKey, ReadyNote, SignedVote, Vote, VoteKind};

use super::Replica;
use crate::consensus::VoteBook;
use crate::health::SignerHealth;
use crate::message::{Message, VoteProof, Word};
use crate::signer::{Request, Signed};

pub enum SignerNews {
    /// The consensus keys that it holds.
    Keys(Vec<PublicKey>),
    Health(SignerHealth),
    Signed(Signed),
}

#[derive(Default)]
pub(super) struct RemoteSigner {
    /// `None` on a node that has no signer.
    pub health: Option<SignerHealth>,
    /// The height of the last note that was asked of each key.
    notes: BTreeMap<Hash, u64>,
}

impl RemoteSigner {
    /// `None` if it was asked for already.
    pub fn note_request(&mut self, note: ReadyNote) -> Option<Request> {
        (self.notes.insert(note.key_hash, note.height) != Some(note.height)).then_some(Request::Note(note))
    }
}

/// With the proofs that the signer wants for it.
pub(super) fn vote_request(book: &VoteBook, vote: Vote) -> Request {
    let supports = |&(round, block): &(u32, Hash)| {
        vote.block == Some(block) && if vote.kind == VoteKind::Precommit { round == vote.round } else { vote.round > 0 }
    };
    let polka = book.polkas().rfind(supports).map(|(round, block)| book.polka(round, block));
    Request::Vote { vote, reached: reached(book, vote.round), polka }
}

pub(super) fn proposal_request(book: &VoteBook, proposal: Proposal) -> Request {
    Request::Proposal { proposal, reached: reached(book, proposal.round) }
}

fn reached(book: &VoteBook, round: u32) -> Option<VoteProof> {
    (round > 1).then(|| book.proof_of_reached_round())
}

impl Replica {
    /// What the signer sends is verified as a peer's word would be.
    pub(super) fn on_signer(&mut self, news: SignerNews) {
        let state = self.chain.state();
        match news {
            SignerNews::Keys(keys) => {
                let is_first = !self.guard.has_keys();
                self.guard.use_remote_keys(keys);
                // The journal may hold a vote that the signer gave in place of the one that a replay asks for.
                for signed in self.votes.current().first_votes().filter(|_| is_first) {
                    self.guard.on_vote(&self.votes, signed);
                }
                self.guard.ask_for_last_votes(state, &mut self.effects);
            }
            SignerNews::Health(health) => self.remote.health = Some(health),
            SignerNews::Signed(Signed::Vote(signed)) => self.on_own_vote(&signed),
            SignerNews::Signed(Signed::Proposal(signed)) => {
                let is_current = signed.proposal.height == self.chain.next_height();
                if is_current && signed.verify(state.network(), state.shard(), state.set()).is_ok() {
                    let (driver, _, mut cx) = self.lend();
                    driver.take_own_proposal(&mut cx, signed);
                }
            }
            SignerNews::Signed(Signed::Note(signed)) => {
                let note = Hashed::new(signed);
                self.mempool.notes.add(state, note.clone());
                self.broadcast(Message::Note(note));
            }
            SignerNews::Signed(Signed::Testimony(signed)) => {
                let Some((speaker, _)) = self.guard.seat(state) else { return };
                let asker = signed.testimony.asker;
                let toward = self.peers.ids().filter(|peer| self.peers.speaks_for(state, *peer, &asker));
                self.effects.send_to(toward, Message::Hearsay { speaker, word: Word::Testimony(signed) });
            }
        }
    }

    fn on_own_vote(&mut self, signed: &SignedVote) {
        match self.votes.verify_new(self.chain.state(), signed) {
            Ok(new) => new.iter().for_each(|verified| _ = self.add_vote(verified)),
            Err(error) => return tracing::warn!("dropped a vote from the signer: {error}"),
        }
        if let Some(cast) = self.votes.at(signed.vote.height).and_then(|book| book.first_like(signed)).cloned() {
            self.guard.on_signed_remotely(&cast.vote, &mut self.effects);
            self.feed_vote(&cast);
            self.broadcast(Message::Vote(cast));
        }
    }
}
