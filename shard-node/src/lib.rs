//! The node of one shard.

pub mod clock;
pub mod config;
pub mod consensus;
pub mod mempool;
pub mod message;
pub mod p2p;
pub mod peer;
pub mod replica;
pub mod store;
pub mod sync;
