//! Whole networks of real processes, judged through the commands and the public APIs.

pub mod harness;

mod bad_deliveries;
mod bad_payments;
mod ceremony;
mod demo;
mod devnet;
mod locked_block;
mod refunds;
mod shapes;
mod transfers;
