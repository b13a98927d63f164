//! Checking what nodes say, from the genesis alone.

mod balance;
mod events;
mod links;
mod outcome;
mod parameters;
mod receipt;
mod trust;

use neurochain_shared::{Hash, ShardId, TrustError, merkle};

pub use balance::Balance;
pub use receipt::Receipt;
pub(crate) use trust::Trust;

/// Why a proof does not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    #[error(transparent)]
    Header(TrustError),
    #[error(
        "it rests on a restart of shard {shard} near height {height}, which the network file does not list; if that \
         shard's operators confirm it, get its file and run `neurochain restart add`"
    )]
    UnlistedRestart { shard: ShardId, height: u64 },
    #[error(transparent)]
    Event(#[from] merkle::ProofError),
    #[error("the headers do not lead from the certified one to the block of the events")]
    Link,
    #[error("the account is not the one in the certified state")]
    Account,
    #[error("the events do not add up to the certified balance")]
    History,
    #[error("the events do not show the whole transaction")]
    Incomplete,
    #[error("it is for another network (genesis {0:.12})")]
    Network(Hash),
}

impl From<TrustError> for ProofError {
    fn from(cause: TrustError) -> Self {
        match cause {
            TrustError::UnadoptedRestart { shard, height } => Self::UnlistedRestart { shard, height },
            cause => Self::Header(cause),
        }
    }
}
