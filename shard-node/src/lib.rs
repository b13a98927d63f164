//! The node of one shard.
//!
//! [`ingress`] admits and [`replica`] decides, both with no I/O; [`store`] is its disk;
//! [`run`] joins them to the network.

mod api;
pub mod check;
pub mod clock;
pub mod config;
pub mod consensus;
mod flow;
pub mod gaps;
mod handle;
pub mod health;
pub mod home;
mod host;
pub mod ingress;
pub mod mark;
pub mod mempool;
pub mod message;
pub mod outline;
pub mod p2p;
pub mod peer;
pub mod replica;
pub mod restart;
pub mod roster;
mod runtime;
pub mod signer;
pub mod signer_host;
pub mod snapshot;
pub mod stepped;
pub mod store;
pub mod sync;
mod workers;

pub use runtime::{NodeError, run};
