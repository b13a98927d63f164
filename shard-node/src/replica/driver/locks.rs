//! Locks that only a few know of.
//!
//! A faulty validator may send its prevote to one node alone. That node locks and refuses every other
//! block, so without help each round would fail until its own turn to propose.

use neurochain_shared::{Address, Hash, Vote, VoteKind};

use crate::message::{Message, VoteProof};
use crate::replica::context::Context;

/// As `round` fails, shows our lock to those whose votes say that they do not know of it.
pub(super) fn reveal(cx: &mut Context, me: Address, round: u32) {
    let votes = cx.votes.current();
    let Some((since, block)) = votes.lock_of(me, round) else { return };
    let is_unaware = |vote: &Vote| match vote.kind {
        VoteKind::Prevote => since < round && vote.block.is_some_and(|other| other != block),
        VoteKind::Precommit => since == round && vote.block.is_none(),
    };
    let unaware = votes.first_votes().filter(|signed| signed.vote.round == round && is_unaware(&signed.vote));
    let peers = cx.peers.of_validators(cx.chain.state(), &unaware.map(|signed| signed.signer).collect());
    for message in [Message::Proof(votes.polka(since, block))].into_iter().chain(cx.proposals.message(since, &block)) {
        cx.effects.send_to(peers.clone(), message);
    }
}

/// The latest block before `round` that a quorum prevoted and that we hold. Someone may be locked on it.
pub(super) fn latest_polka(cx: &Context, round: u32) -> Option<(VoteProof, Hash)> {
    let votes = cx.votes.current();
    let is_held = |block: &Hash| cx.proposals.candidate(block).is_some_and(|held| held.block().is_some());
    let (since, block) = votes.polkas().rfind(|(since, block)| *since < round && is_held(block))?;
    Some((votes.polka(since, block), block))
}
