//! NeuroChain's client library.
//!
//! A [`Client`] routes by address, fails over between endpoints, and checks balances and outcomes against
//! the genesis. A [`Payer`] adds a key and a [`Journal`], and never pays twice.

mod audit;
mod bundle;
pub mod channel;
mod client;
mod delegation;
mod derive;
mod endpoints;
mod error;
mod history;
pub mod keys;
pub mod list;
pub mod overview;
mod pay;
mod reports;
mod restart;
pub mod signed;
pub mod signer;
mod statement;
mod text;
mod tolerance;
mod verify;
mod wait;

pub use audit::{Audit, ShardBooks};
pub use bundle::Bundle;
pub use channel::ChannelWarning;
pub use client::{Client, intent};
pub use delegation::{BasisPoints, DelegationWarning, Delegations};
pub use derive::DerivedKeys;
pub use error::Error;
pub use history::{History, HistoryEntry};
pub use neurochain_shared::{IncludedTransaction, NodeStatus, Refusal, RefusalCode, Standing, printable};
pub use pay::{
    Cancellation, Declined, Fees, Journal, JournalPlaces, Notice, Order, Part, PartState, Payer, Swept, Terms,
};
pub use reports::{
    AccountReport, ChannelReport, CommissionRise, Outcome, ShardReport, ValidatorReport, ValidatorsReport,
};
pub use restart::{Acceptance, RestartProgress};
pub use statement::Period;
pub use tolerance::ToleranceWarning;
pub use verify::{Balance, ProofError, Receipt};
pub use wait::Progress;
