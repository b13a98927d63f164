//! The node of one shard.

pub mod config;
pub mod p2p;
pub mod peer;
