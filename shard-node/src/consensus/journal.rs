//! What a validator writes down so that it is the same validator after a crash.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Hash, SignedProposal, SignedVote, Vote, VoteKind};

use crate::message::VoteProof;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct JournalEntry {
    pub height: u64,
    pub record: Record,
}

impl JournalEntry {
    pub fn is_signature(&self) -> bool {
        matches!(self.record, Record::Signed { .. } | Record::Reclaimed(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Record {
    /// Malachite's write-ahead log. Replaying it restores the round and the lock.
    Input(Input),
    /// The hash of the bytes that we signed in one step of one round.
    Signed { round: u32, step: Step, content: Hash },
    /// The entries up to this height were dropped, so nothing may be signed there again.
    Forgotten,
    /// Votes that an earlier process cast with our key, taken back from the peers. They bind us as our own do.
    Reclaimed(Vec<Vote>),
}

/// An authenticated input to Malachite.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Input {
    Vote(SignedVote),
    Proof(VoteProof),
    Proposal(SignedProposal),
    /// Our judgement of a proposed block. A valid one's body is in the block log.
    Judged {
        round: u32,
        pol_round: Option<u32>,
        block: Hash,
        valid: bool,
    },
    Timeout {
        round: u32,
        step: Step,
    },
}

impl Input {
    pub(crate) fn votes(&self) -> &[SignedVote] {
        match self {
            Self::Vote(signed) => std::slice::from_ref(signed),
            Self::Proof(proof) => &proof.votes,
            Self::Proposal(_) | Self::Judged { .. } | Self::Timeout { .. } => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Step {
    Propose,
    Prevote,
    Precommit,
}

impl From<VoteKind> for Step {
    fn from(kind: VoteKind) -> Self {
        match kind {
            VoteKind::Prevote => Self::Prevote,
            VoteKind::Precommit => Self::Precommit,
        }
    }
}
