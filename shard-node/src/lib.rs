//! The node of one shard.

pub mod config;
pub mod peer;
