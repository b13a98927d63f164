//! What a node and its signer say to each other: a hello and a welcome, then one answer to each request.
//!
//! No request carries bytes to sign. The signer builds them from the parsed value, under that value's own tag.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{
    CertifiedHeader, Domain, Proposal, ReadyNote, SetChange, SignedNote, SignedProposal, SignedVote, Vote,
};

use crate::message::{SignedTestimony, Testimony, VoteProof};
use crate::p2p::Endorsement;

pub(crate) const VERSION: u32 = 1;
/// Twice the largest request, which has two proofs from a full set.
pub(crate) const MAX_FRAME_BYTES: usize = 2 << 20;

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Hello {
    /// First in every version, so that any release can name a mismatch.
    pub version: u32,
    pub domain: Domain,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Welcome {
    pub position: Position,
    /// Of the node's key, by each consensus key.
    pub endorsements: Vec<Endorsement>,
}

/// How far the signer has followed the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Position {
    /// The last height that it knows to be decided.
    pub height: u64,
    /// The number of the set that decides the next.
    pub set: u64,
}

/// `reached` shows that a quorum has voted in the round before, or a third of the stake in this or a later one.
/// Rounds 0 and 1 need no such proof.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Request {
    Follow(Box<SetChange>),
    Decided(Box<CertifiedHeader>),
    Vote {
        vote: Vote,
        reached: Option<VoteProof>,
        /// The quorum of prevotes that a precommit rests on, or that frees a prevote from an earlier lock.
        polka: Option<VoteProof>,
    },
    Proposal {
        proposal: Proposal,
        reached: Option<VoteProof>,
    },
    Note(ReadyNote),
    /// A vote under one of the signer's keys that this node did not ask for.
    Seen(SignedVote),
    Testimony(Box<Testimony>),
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Answer {
    Signed(Box<Signed>),
    /// Nothing was signed, and nothing is wrong: as when the height is long decided, or another node has proposed.
    At(Position),
    /// In words for the operator.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Signed {
    /// In the step that was asked for, but perhaps for another value.
    Vote(SignedVote),
    Proposal(SignedProposal),
    Note(SignedNote),
    Testimony(Box<SignedTestimony>),
}

impl Request {
    /// The height that was being decided when it was made.
    pub fn height(&self) -> u64 {
        match self {
            Self::Follow(change) => change.certified.header.height,
            Self::Decided(certified) => certified.header.height,
            Self::Vote { vote, .. } | Self::Seen(SignedVote { vote, .. }) => vote.height,
            Self::Proposal { proposal, .. } => proposal.height,
            Self::Note(note) => note.height.saturating_add(1),
            Self::Testimony(testimony) => testimony.height.saturating_add(1),
        }
    }
}
