//! Paying at most once.
//!
//! What a user asks for is an [`Order`], and each transaction signed for it is a [`Part`]. A part is on disk
//! before it is on the wire. It leaves its order only on proof that it can never pay: another transaction has its
//! nonce, or the nonce was still unused at its last valid height.

mod cancel;
mod declined;
mod disk;
mod elsewhere;
mod journal;
mod locate;
mod nonces;
mod order;
mod payer;
mod repeats;
mod settle;
mod sweep;
mod terms;
#[cfg(test)]
mod tests;
mod turn;

pub use cancel::Cancellation;
pub use declined::Declined;
pub use journal::Journal;
pub use locate::JournalPlaces;
pub use order::{Order, Part, PartState};
pub use payer::Payer;
pub(crate) use repeats::uncovered;
pub use sweep::Swept;
pub use terms::{Fees, Terms};
pub use turn::Notice;
