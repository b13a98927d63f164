//! Whole networks of real processes, judged through the commands and the public APIs.

pub mod harness;

mod bad_deliveries;
mod bad_payments;
mod bench;
mod ceremony;
mod crashes;
mod demo;
mod devnet;
mod endpoints;
mod feed;
mod formats;
mod hostile;
mod inputs;
mod key_change;
mod late_commit;
mod locked_block;
mod lost_data;
mod manual;
mod monitoring;
mod operations;
mod refunds;
mod relaying;
mod restart;
mod seats;
mod set_changes;
mod shapes;
mod signals;
mod simulate;
mod slashing;
mod snapshots;
mod status;
mod tls;
mod transfers;
mod validator_commands;
mod versions;
mod wallet;
