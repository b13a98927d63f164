//! Locks that only a few know of.
//!
//! A faulty validator may send its prevote to one node alone. That node locks and refuses every other
//! block, so without help each round would fail until its own turn to propose.

use std::collections::BTreeSet;

use neurochain_shared::{Address, Hash, Vote, VoteKind};

use super::Replica;
use crate::message::{Message, VoteProof};

impl Replica {
    /// As `round` fails, shows our lock to those whose votes say that they do not know of it.
    pub(super) fn reveal_lock(&mut self, round: u32) {
        let votes = &self.current.votes;
        let Some((since, block)) = self.seat().and_then(|(me, _)| votes.lock_of(me, round)) else { return };
        let is_unaware = |vote: &Vote| match vote.kind {
            VoteKind::Prevote => since < round && vote.block.is_some_and(|other| other != block),
            VoteKind::Precommit => since == round && vote.block.is_none(),
        };
        let unaware = votes.first_votes().filter(|signed| signed.vote.round == round && is_unaware(&signed.vote));
        let unaware: BTreeSet<Address> = unaware.map(|signed| signed.signer).collect();
        let is_told = |peer: &_| self.validator_behind(*peer).is_some_and(|address| unaware.contains(&address));
        let peers: Vec<_> = self.peers.ids().filter(is_told).collect();
        let proposal = self.current.proposals.message(since, &block).map(|message| Message::Proposal(message.into()));
        let messages = [Message::Proof(votes.polka(since, block))].into_iter().chain(proposal);
        self.effects.messages.extend(messages.map(|message| (peers.clone(), message)));
    }

    /// The latest block before `round` that a quorum prevoted and that we hold. Someone may be locked on it.
    pub(super) fn latest_polka(&self, round: u32) -> Option<(VoteProof, Hash)> {
        let current = &self.current;
        let is_held = |block: &Hash| current.proposals.candidate(block).is_some_and(|held| held.block().is_some());
        let (since, block) = current.votes.polkas().rfind(|(since, block)| *since < round && is_held(block))?;
        Some((current.votes.polka(since, block), block))
    }
}
