//! Proof that one consensus key signed two conflicting votes.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::merkle::{Leaf, LeafKind};
use crate::{Address, Network, PublicKey, ShardId, SignedVote, Vote, VoteError};

/// Carries the key, so that state need only remember the hashes of past keys.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Evidence {
    pub key: PublicKey,
    pub first: SignedVote,
    pub second: SignedVote,
}

impl Leaf for Evidence {
    const KIND: LeafKind = LeafKind::Evidence;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvidenceError {
    #[error("a vote in the evidence is invalid: {0}")]
    Vote(#[from] VoteError),
    #[error("the two votes name different validators")]
    DifferentSigners,
    #[error("a prevote and a precommit may differ: that is no offence")]
    DifferentKinds,
    #[error("the two votes are from different heights or rounds: that is no offence")]
    DifferentRounds,
    #[error("both votes are for the same value: one vote under two signatures is no offence")]
    SameVote,
    #[error("{validator} did not vote with that key at height {height}")]
    NotVoting { validator: Address, height: u64 },
    #[error("the offence at height {height} is older than the {max_age} blocks for which evidence counts")]
    TooOld { height: u64, max_age: u64 },
    #[error("the slash at height {slashed_at} already covered this offence")]
    AlreadySlashed { slashed_at: u64 },
}

impl Evidence {
    pub fn validator(&self) -> Address {
        self.first.signer
    }

    pub fn height(&self) -> u64 {
        self.first.vote.height
    }

    /// Checks that the votes conflict, without looking at signatures.
    pub fn check_conflict(&self, network: &Network, shard: ShardId) -> Result<(), EvidenceError> {
        let (first, second): (Vote, Vote) = (self.first.vote, self.second.vote);
        for vote in [first, second] {
            vote.domain.require(network.domain(shard)).map_err(VoteError::from)?;
        }
        if self.first.signer != self.second.signer {
            Err(EvidenceError::DifferentSigners)
        } else if first.kind != second.kind {
            Err(EvidenceError::DifferentKinds)
        } else if (first.height, first.round) != (second.height, second.round) {
            Err(EvidenceError::DifferentRounds)
        } else if first.block == second.block {
            Err(EvidenceError::SameVote)
        } else {
            Ok(())
        }
    }

    pub fn verify_signatures(&self, network: &Network) -> Result<(), EvidenceError> {
        self.first.verify_with(&self.key, network.scheme)?;
        Ok(self.second.verify_with(&self.key, network.scheme)?)
    }
}
