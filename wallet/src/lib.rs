//! NeuroChain's client library.

mod audit;
mod client;
mod endpoints;
mod error;
mod reports;
mod text;
mod wait;

pub use audit::{Audit, ShardBooks};
pub use client::{Client, intent};
pub use error::{Error, Refusal};
pub use reports::{AccountReport, ChannelReport, Outcome, ShardReport, ValidatorReport, ValidatorsReport};
pub use text::printable;
pub use wait::Progress;
