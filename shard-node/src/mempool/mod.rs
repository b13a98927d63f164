//! What waits for a block. Deliveries and evidence have their own room, ahead of transactions.

mod deliveries;
mod screen;
mod transactions;

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_ledger::{BlockBuilder, State, TransactionError};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Amount, Evidence};

pub use self::deliveries::DeliveryPool;
pub use self::screen::Screen;
pub use self::transactions::TransactionPool;

/// The nonces that one sender may have waiting.
pub const MAX_NONCES_AHEAD: u64 = 4_096;
pub const MAX_SENDER_BYTES: usize = 32 << 20;
pub const MAX_POOL_BYTES: usize = 128 << 20;

/// Why the mempool did not take a transaction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Invalid(#[from] TransactionError),
    #[error("another transaction waits under nonce {nonce}; replacing it takes a fee of {needed}")]
    NonceTaken { nonce: u64, needed: Amount },
    #[error("the sender has too much waiting: the limits are {MAX_NONCES_AHEAD} nonces and {} MiB", MAX_SENDER_BYTES >> 20)]
    SenderLimit,
    #[error("too many of the sender's transactions were never included; try again after the next block")]
    SenderRests,
    #[error("the mempool is full")]
    Full,
}

impl Refusal {
    /// A stable name for APIs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid(rejection) => rejection.code(),
            Self::NonceTaken { .. } => "nonce_taken",
            Self::SenderLimit | Self::SenderRests => "sender_limit",
            Self::Full => "mempool_full",
        }
    }

    /// Whether waiting is all it takes for the same bytes to be accepted.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::SenderLimit | Self::SenderRests | Self::Full)
    }
}

#[derive(Default)]
pub struct Mempool {
    pub transactions: TransactionPool,
    pub deliveries: DeliveryPool,
    /// One for each offender, since one slash covers all its offences.
    evidence: BTreeMap<Address, Hashed<Evidence>>,
}

impl Mempool {
    /// Whether the next block would have anything in it.
    pub fn has_work(&self) -> bool {
        self.transactions.has_ready() || !self.deliveries.is_empty() || !self.evidence.is_empty()
    }

    /// True if the evidence is valid and the first against its validator.
    pub fn add_evidence(&mut self, state: &State, evidence: Hashed<Evidence>) -> bool {
        let is_new = !self.evidence.contains_key(&evidence.validator()) && state.check_evidence(&evidence).is_ok();
        if is_new {
            self.evidence.insert(evidence.validator(), evidence);
        }
        is_new
    }

    pub fn evidence(&self) -> impl Iterator<Item = &Hashed<Evidence>> {
        self.evidence.values()
    }

    /// Puts into a block on top of `state` all that fits.
    pub fn fill(&mut self, state: &State, builder: &mut BlockBuilder) {
        self.deliveries.fill(builder);
        for evidence in self.evidence.values() {
            // What does not fit waits, and what is no longer valid goes at the next commit.
            let _ = builder.add_evidence(evidence.clone());
        }
        self.transactions.fill(state, builder);
    }

    /// Drops what the block that led from `parent` to `state` included or made impossible.
    pub fn after_commit(&mut self, parent: &State, state: &State, now: Duration) {
        self.transactions.after_commit(state, now);
        self.deliveries.after_commit(parent, state);
        self.evidence.retain(|_, evidence| state.check_evidence(evidence).is_ok());
    }
}
