//! Keys that a label determines, and signing with them as users and validators would.
//!
//! Anyone can make these keys again, so they serve simulations and tests, and must never hold real money.

mod keys;
mod sign;

pub use keys::{Signer, address, key, known_secret, secret_at, secret_of};
pub use sign::{cast, certify, double_sign, sign_together};
