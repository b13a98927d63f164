//! Local NeuroChain networks for tests.

pub mod fixture;
mod local;

pub use local::LocalNetwork;
#[cfg(feature = "bench")]
pub use neurochain_bench as bench;
#[cfg(feature = "devnet")]
pub use neurochain_devnet as devnet;
pub use neurochain_ledger::{Audit, TransactionError};
pub use neurochain_shared::{Action, Address, Amount, Output, RefundReason, TransferState};
#[cfg(feature = "sim")]
pub use neurochain_simulator as sim;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
