//! What can go wrong, and whether trying again can help.

use neurochain_files::FileError;
use neurochain_shared::{Address, Amount, DecodeError, Hash, Refusal, ShardId, SignerError, Total};

use crate::ProofError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the endpoint {url:?} cannot be used: {problem}")]
    Endpoint { url: String, problem: String },
    #[error("there is no shard {shard}: this network has shards 0 to {}", shards - 1)]
    NoSuchShard { shard: ShardId, shards: u32 },
    /// Each of the shard's endpoints was down, on another network, or caught lying.
    #[error("no node of shard {shard} gave a usable answer: {}", faults.join("; "))]
    Unavailable { shard: ShardId, faults: Vec<String> },
    #[error("the transaction was refused: {0}")]
    Refused(Refusal),
    /// It may still pay.
    #[error("transaction {id} has not ended yet ({last})")]
    Unfinished { id: Hash, last: String },
    /// It may have paid, so it gets no new nonce.
    #[error("nodes say that the nonce of transaction {id} is used, but none proves by which transaction")]
    Undecided { id: Hash },
    #[error("insufficient balance: {needed} is needed with fees, and {address} has {available} to spend")]
    InsufficientBalance { address: Address, needed: Total, available: Amount },
    /// The key cannot act for the account alone.
    #[error(transparent)]
    Signers(#[from] Box<SignerError>),
    #[error("another command is making this very payment now")]
    Busy,
    #[error("this reference belongs to transaction {id}, which is a different payment")]
    ReferenceTaken { id: Hash },
    #[error("{payments} of these payments are also in another list that was interrupted (transaction {id})")]
    Overlap { id: Hash, payments: usize },
    #[error("no node proves transaction {id}: it is in no block, or they all skipped its blocks with a snapshot")]
    NoProof { id: Hash },
    #[error(transparent)]
    Declined(#[from] crate::Declined),
    #[error(transparent)]
    Objection(#[from] crate::channel::Objection),
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error(transparent)]
    Malformed(#[from] DecodeError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Why one endpoint's answer is of no use.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{}", neurochain_proto::describe(.0))]
    Rpc(#[from] tonic::Status),
    #[error("it did not answer in time")]
    Silent,
    #[error("it serves shard {shard} of the network with genesis {genesis:.12}")]
    Foreign { genesis: Hash, shard: ShardId },
    #[error("its answer is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("its answer is false: {0}")]
    False(ProofError),
    /// Its answer may well be true.
    #[error(transparent)]
    UnlistedRestart(ProofError),
    #[error("its release knows no restarts, so it must be upgraded")]
    KnowsNoRestarts,
    #[error("its release knows no dates, so it must be upgraded")]
    KnowsNoDates,
    #[error("it does not prove its answer")]
    Unproven,
}

impl From<ProofError> for Fault {
    fn from(cause: ProofError) -> Self {
        if matches!(cause, ProofError::UnlistedRestart { .. }) {
            Self::UnlistedRestart(cause)
        } else {
            Self::False(cause)
        }
    }
}
