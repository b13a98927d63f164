//! Lists of payments: reading one from a CSV file, and paying each row once.

mod amount;
mod padding;
mod plan;
mod read;
#[cfg(test)]
mod tests;

pub use plan::{Fate, Plan, Row, report};
pub use read::{ListError, MAX_PAYMENTS, PaymentList, RowError};
