//! What the signer has signed at its last height, and what that leaves it free to sign.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, Hash, SignedVote, Vote, VoteKind};

use super::Signed;
use crate::consensus::Step;

/// The rounds whose signatures are kept. Nothing is signed in an older one.
const KEPT_ROUNDS: u32 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Record {
    /// `None` until it has signed.
    domain: Option<Domain>,
    /// What the keys signed below this height is not known.
    pub first_height: u64,
    /// The last height at which it has signed, or 0.
    height: u64,
    first_round: u32,
    /// The round and the block of its last precommit that is not nil.
    lock: Option<(u32, Hash)>,
    steps: BTreeMap<(u32, Step), Signed>,
}

impl Record {
    pub fn height(&self) -> u64 {
        self.height
    }

    pub(crate) fn is_of(&self, domain: Domain) -> bool {
        self.domain.is_none_or(|ours| ours == domain)
    }

    pub(super) fn signed_in(&self, height: u64, round: u32, step: Step) -> Option<&Signed> {
        self.steps.get(&(round, step)).filter(|_| height == self.height)
    }

    /// Whether anything that the keys signed in this round would be here.
    pub(super) fn covers(&self, height: u64, round: u32) -> bool {
        height >= self.first_height && (height, round) >= (self.height, self.first_round)
    }

    /// The vote to cast in the unsigned step of `wanted`. Nil is safe in any step, and still lets its round end.
    /// `polka` is the round and the block of a proven quorum of prevotes.
    pub(super) fn instead_of(&self, wanted: Vote, polka: Option<(u32, Hash)>) -> Vote {
        let is_later_vote = |&(round, step): &(u32, Step)| step != Step::Propose && (round, step) > place(&wanted);
        let binds = |(since, locked): (u32, Hash)| {
            let is_overtaken = polka.is_some_and(|(round, block)| round > since && block != locked);
            wanted.kind == VoteKind::Prevote && wanted.block != Some(locked) && !is_overtaken
        };
        let is_bound = self.steps.keys().any(is_later_vote) || self.lock.is_some_and(binds);
        if wanted.height == self.height && is_bound { Vote { block: None, ..wanted } } else { wanted }
    }

    /// The record must cover that round.
    pub(super) fn add(&mut self, domain: Domain, height: u64, round: u32, step: Step, signed: Signed) {
        if height > self.height {
            *self = Self { domain: Some(domain), first_height: self.first_height, height, ..Self::default() };
        }
        if let Signed::Vote(SignedVote { vote: Vote { kind: VoteKind::Precommit, block: Some(block), .. }, .. }) =
            signed
        {
            self.lock = self.lock.max(Some((round, block)));
        }
        self.steps.insert((round, step), signed);
        self.first_round = self.first_round.max(round.saturating_sub(KEPT_ROUNDS - 1));
        self.steps = self.steps.split_off(&(self.first_round, Step::Propose));
    }
}

fn place(vote: &Vote) -> (u32, Step) {
    (vote.round, vote.kind.into())
}
