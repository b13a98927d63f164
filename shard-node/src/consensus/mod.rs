//! Deciding one height: Malachite's rounds, and the books of votes and proposals around them.
//!
//! The books outlive Malachite's own memory, which forgets earlier rounds, so a commit from any
//! round is noticed. Nothing here does I/O.

mod journal;
mod malachite;
mod proposals;
mod reclaimed;
mod signer;
mod timers;
mod twins;
mod votes;

pub use journal::{Input, JournalEntry, Record, Step};
pub(crate) use malachite::{Core, Output};
pub(crate) use proposals::{ProposalBook, Verdict};
pub(crate) use signer::{Key, Signer, SigningRecord};
pub(crate) use timers::{Pace, Timer, Timers, Work};
pub(crate) use twins::TwinWatch;
pub(crate) use votes::{Addition, VoteBook};

/// Single votes and proposals further ahead than this are dropped, as Malachite does. A proof that
/// others have reached their round is always taken.
pub(crate) const MAX_ROUNDS_AHEAD: u32 = 10;
