//! Paying at most once.
//!
//! What a user asks for is an [`Order`], and each transaction signed for it is a [`Part`]. A part is on
//! disk before it is on the wire, and leaves its order only on proof that another transaction has its nonce.

mod journal;
mod order;
mod payer;
mod rival;

pub use journal::Journal;
pub use order::{Order, Part};
pub use payer::Payer;
