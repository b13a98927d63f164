//! The node of one shard.
//!
//! [`replica`] is its whole logic, with no I/O; [`store`] is its disk; [`run`] joins them to the network.

mod api;
pub mod clock;
pub mod config;
pub mod consensus;
pub mod home;
pub mod mempool;
pub mod message;
pub mod p2p;
pub mod peer;
pub mod replica;
mod runtime;
pub mod snapshot;
pub mod store;
pub mod sync;

pub use runtime::{NodeError, run};
