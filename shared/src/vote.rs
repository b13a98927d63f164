//! What validators sign: votes and proposals.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::encoding::tagged;
use crate::{
    Address, Domain, DomainError, Hash, Network, PublicKey, Scheme, SecretKey, ShardId, Signature, ValidatorSet,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum VoteKind {
    Prevote,
    Precommit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Vote {
    pub domain: Domain,
    pub height: u64,
    pub round: u32,
    pub kind: VoteKind,
    /// A header's hash, or `None` for nil.
    pub block: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SignedVote {
    pub vote: Vote,
    pub signer: Address,
    pub signature: Signature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Proposal {
    pub domain: Domain,
    pub height: u64,
    pub round: u32,
    /// The earlier round in which a quorum prevoted this block, if it is proposed again.
    pub pol_round: Option<u32>,
    pub block: Hash,
}

/// Signed by the proposer of its height and round.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SignedProposal {
    pub proposal: Proposal,
    pub signature: Signature,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VoteError {
    #[error(transparent)]
    Domain(#[from] DomainError),
    #[error("{0} is not in the validator set")]
    NotAMember(Address),
    #[error("it is not signed by {0}")]
    BadSignature(Address),
    #[error("a proposal of round {round} claims a quorum from round {pol_round}, which is not earlier")]
    PolRound { round: u32, pol_round: u32 },
}

impl Vote {
    pub fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-vote|", self)
    }

    pub fn sign(self, signer: Address, key: &SecretKey, scheme: &dyn Scheme) -> SignedVote {
        SignedVote { vote: self, signer, signature: scheme.sign(key, &self.signing_bytes()) }
    }
}

impl SignedVote {
    /// Checks that a member of `set` cast this vote on `shard` of `network`.
    pub fn verify(&self, network: &Network, shard: ShardId, set: &ValidatorSet) -> Result<(), VoteError> {
        self.vote.domain.require(network.domain(shard))?;
        let member = set.member(&self.signer).ok_or(VoteError::NotAMember(self.signer))?;
        self.verify_with(&member.key, network.scheme)
    }

    pub fn verify_with(&self, key: &PublicKey, scheme: &dyn Scheme) -> Result<(), VoteError> {
        let valid = scheme.verify(key, &self.vote.signing_bytes(), &self.signature);
        valid.then_some(()).ok_or(VoteError::BadSignature(self.signer))
    }
}

impl Proposal {
    pub fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-proposal|", self)
    }

    pub fn sign(self, key: &SecretKey, scheme: &dyn Scheme) -> SignedProposal {
        SignedProposal { proposal: self, signature: scheme.sign(key, &self.signing_bytes()) }
    }
}

impl SignedProposal {
    /// Checks that the round's proposer in `set` made this proposal on `shard` of `network`.
    pub fn verify(&self, network: &Network, shard: ShardId, set: &ValidatorSet) -> Result<(), VoteError> {
        let Proposal { domain, height, round, pol_round, .. } = self.proposal;
        domain.require(network.domain(shard))?;
        if let Some(pol_round) = pol_round.filter(|pol_round| *pol_round >= round) {
            return Err(VoteError::PolRound { round, pol_round });
        }
        let proposer = set.proposer(height, round);
        let valid = network.scheme.verify(&proposer.key, &self.proposal.signing_bytes(), &self.signature);
        valid.then_some(()).ok_or(VoteError::BadSignature(proposer.address))
    }
}
