//! Local NeuroChain networks for tests.

#[cfg(feature = "bench")]
pub mod bench;
#[cfg(feature = "devnet")]
pub mod devnet;
pub mod fixture;
mod local;
#[cfg(feature = "sim")]
pub mod sim;

pub use local::{Audit, LocalNetwork};
pub use neurochain_ledger::Rejection;
pub use neurochain_shared::{Action, Address, Amount, Output, RefundReason, TransferState};

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
