//! What the nodes of a shard say to each other.

mod hearsay;
mod names;
mod receipts;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Address, CertifiedBlock, CompactBody, Delivery, Evidence, Hash, Header, ShardId, SignedNote, SignedProposal,
    SignedVote, Transaction,
};

pub use self::hearsay::{Inquiry, Process, SignedTestimony, Testimony, Word};
pub use self::names::Names;
pub use self::receipts::{MAX_CERTIFICATES, MAX_EVENTS, MAX_HEADERS, Receipts, ReceiptsRequest};
use crate::peer::Lane;

/// In [`Message::Transactions`].
pub const MAX_TRANSACTIONS_PER_MESSAGE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Message {
    Status(Status),
    Vote(SignedVote),
    Proof(VoteProof),
    Proposal(Box<ProposalMessage>),
    /// Answered with the proposal, or with the block if the height is decided.
    GetProposal {
        height: u64,
        round: u32,
        block: Hash,
        /// The deliveries that the answer need only name.
        held: Vec<Hash>,
    },
    /// Asks by leaf hash for transactions of a proposed block.
    GetTransactions {
        height: u64,
        block: Hash,
        wanted: Vec<Hash>,
    },
    BlockTransactions(Vec<Transaction>),
    /// For the mempool. `height` is the block for which the sender found them valid.
    Transactions {
        height: u64,
        transactions: Vec<Transaction>,
    },
    Delivery {
        height: u64,
        delivery: Hashed<Delivery>,
    },
    Evidence {
        height: u64,
        evidence: Hashed<Evidence>,
    },
    GetBlock(u64),
    Block(Box<CertifiedBlock>),
    NoBlock(u64),
    /// For a gap that a snapshot has left. Neither this nor its answer reaches the replica.
    GetReceipts(ReceiptsRequest),
    Receipts(Box<Receipts>),
    /// Asks for the newest votes cast with these consensus keys, named by hash.
    GetLastVotes(Vec<Hash>),
    LastVotes(Vec<SignedVote>),
    /// Sent to a peer that has the sender's own key. The younger of the two stops signing.
    SameKey {
        running_ms: u64,
    },
    Note(Hashed<SignedNote>),
    /// Asks a peer that is deciding `height` for the votes that a validator has cast there.
    GetVotesOf {
        height: u64,
        validator: Address,
    },
    /// Those of its last two rounds, and the precommit that it is locked by.
    VotesOf {
        height: u64,
        votes: Vec<SignedVote>,
    },
    /// The sender's wall clock. It only helps a node to tell its operator of a wrong one.
    Clock {
        unix_ms: u64,
    },
    /// The sender checks `source`, and its node of that shard has executed these headers too.
    Checked {
        source: ShardId,
        headers: Vec<Hash>,
    },
    /// A validator's word, to or from a sentry.
    Hearsay {
        speaker: Address,
        word: Word,
    },
}

/// What a node says it holds. Nothing in it is proven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Status {
    /// Its last committed height.
    pub height: u64,
    /// The oldest block that it serves.
    pub earliest: u64,
    /// The state after `height`.
    pub state_root: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ProposalMessage {
    pub signed: SignedProposal,
    pub header: Header,
    /// Without the parts in `names`.
    pub compact: CompactBody,
    pub names: Names,
}

/// Votes of one round that count only together.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct VoteProof {
    pub kind: ProofKind,
    pub height: u64,
    pub round: u32,
    pub votes: Vec<SignedVote>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum ProofKind {
    /// A quorum prevoted one block.
    Polka,
    /// Over a third have voted in the round, so an honest validator is there.
    RoundReached,
    /// A quorum has precommitted in the round.
    RoundEnded,
}

impl Message {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Status(_)
            | Self::Vote(_)
            | Self::Proof(_)
            | Self::GetProposal { .. }
            | Self::GetTransactions { .. }
            | Self::GetLastVotes(_)
            | Self::LastVotes(_)
            | Self::GetVotesOf { .. }
            | Self::VotesOf { .. }
            | Self::Clock { .. }
            | Self::Checked { .. }
            | Self::Hearsay { .. }
            | Self::SameKey { .. } => Lane::Votes,
            Self::Proposal(_)
            | Self::BlockTransactions(_)
            | Self::Delivery { .. }
            | Self::Evidence { .. }
            | Self::Note(_) => Lane::Proposals,
            Self::Transactions { .. } => Lane::Transactions,
            Self::GetBlock(_) | Self::Block(_) | Self::NoBlock(_) | Self::GetReceipts(_) | Self::Receipts(_) => {
                Lane::Sync
            }
        }
    }

    /// The height that a node must be deciding before it can judge this message.
    pub fn height(&self) -> Option<u64> {
        match self {
            Self::Vote(signed) => Some(signed.vote.height),
            Self::Proof(proof) => Some(proof.height),
            Self::Proposal(message) => Some(message.signed.proposal.height),
            Self::Transactions { height, .. } | Self::Delivery { height, .. } | Self::Evidence { height, .. } => {
                Some(*height)
            }
            Self::Note(signed) => Some(signed.note.height.saturating_add(1)),
            _ => None,
        }
    }
}
