//! What the signer has signed at its last two heights, and what that leaves it free to sign.
//!
//! A node may be alone in knowing that a height is decided, and take that with it. So a height stays open until the
//! next is decided too, which shows that other validators have its block.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, Hash, SignedVote, Vote, VoteKind};

use super::Signed;
use crate::consensus::Step;

/// The rounds of a height whose signatures are kept. Nothing is signed in an older one.
const KEPT_ROUNDS: u32 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Record {
    /// `None` until it has signed.
    domain: Option<Domain>,
    /// What the keys signed below this height is not known.
    pub first_height: u64,
    heights: BTreeMap<u64, Height>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Height {
    /// Up to this round and step, the keys may have signed more than `steps` shows.
    closed: Option<(u32, Step)>,
    /// The round and the block of its last precommit that is not nil.
    lock: Option<(u32, Hash)>,
    steps: BTreeMap<(u32, Step), Signed>,
}

impl Record {
    /// The last height at which it has signed, or 0.
    pub fn height(&self) -> u64 {
        self.heights.last_key_value().map_or(0, |(height, _)| *height)
    }

    pub(crate) fn is_of(&self, domain: Domain) -> bool {
        self.domain.is_none_or(|ours| ours == domain)
    }

    pub(super) fn signed_in(&self, height: u64, round: u32, step: Step) -> Option<&Signed> {
        self.heights.get(&height)?.steps.get(&(round, step))
    }

    pub(super) fn has_left(&self, height: u64) -> bool {
        height.saturating_add(1) < self.height()
    }

    /// Whether anything that the keys signed in this step would be here.
    pub(super) fn covers(&self, height: u64, round: u32, step: Step) -> bool {
        height >= self.first_height
            && !self.has_left(height)
            && self.heights.get(&height).is_none_or(|at| Some((round, step)) > at.closed)
    }

    /// The vote to cast in the unsigned step of `wanted`. Nil is safe in any step, and still lets its round end.
    /// `polka` is the round and the block of a proven quorum of prevotes.
    pub(super) fn instead_of(&self, wanted: Vote, polka: Option<(u32, Hash)>) -> Vote {
        let is_later_vote = |&(round, step): &(u32, Step)| step != Step::Propose && (round, step) > place(&wanted);
        let binds = |(since, locked): (u32, Hash)| {
            let is_overtaken = polka.is_some_and(|(round, block)| round > since && block != locked);
            wanted.kind == VoteKind::Prevote && wanted.block != Some(locked) && !is_overtaken
        };
        let is_bound = |at: &Height| at.steps.keys().any(is_later_vote) || at.lock.is_some_and(binds);
        if self.heights.get(&wanted.height).is_some_and(is_bound) { Vote { block: None, ..wanted } } else { wanted }
    }

    /// The record must not have left that height. A step keeps its first signature.
    pub(super) fn add(&mut self, domain: Domain, height: u64, round: u32, step: Step, signed: Signed) {
        self.domain = Some(domain);
        self.heights.retain(|kept, _| kept.saturating_add(1) >= height);
        let at = self.heights.entry(height).or_default();
        if let Signed::Vote(SignedVote { vote: Vote { kind: VoteKind::Precommit, block: Some(block), .. }, .. }) =
            signed
        {
            at.lock = at.lock.max(Some((round, block)));
        }
        at.steps.entry((round, step)).or_insert(signed);
        if let Some(dropped) = at.steps.last_key_value().and_then(|((last, _), _)| last.checked_sub(KEPT_ROUNDS)) {
            at.closed = at.closed.max(Some((dropped, Step::Precommit)));
            at.steps.retain(|(round, _), _| *round > dropped);
        }
    }

    /// Takes on a vote that was cast without this record. Whoever cast it may have signed in any earlier step too.
    pub(super) fn take_over(&mut self, signed: SignedVote) {
        let (vote, (round, step)) = (signed.vote, place(&signed.vote));
        self.add(vote.domain, vote.height, round, step, Signed::Vote(signed));
        self.heights.entry(vote.height).and_modify(|at| at.closed = at.closed.max(Some((round, step))));
    }
}

fn place(vote: &Vote) -> (u32, Step) {
    (vote.round, vote.kind.into())
}
