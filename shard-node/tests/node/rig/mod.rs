//! A [`Shard`] says what scripted validators would; a [`Node`] is the replica under test.

mod disk;
pub mod log;
mod node;
mod shard;

use std::time::Duration;

pub use neurochain_node::consensus::Step;
pub use neurochain_node::health::Condition;
pub use neurochain_node::ingress::AdmissionError;
pub use neurochain_node::message::{Message, ProofKind};
pub use neurochain_shared::Amount;
pub use neurochain_shared::VoteKind::{Precommit, Prevote};
use neurochain_shared::{Refusal, RefusalCode};
pub use neurochain_testkit::fixture::Fixture;

pub use self::disk::Home;
pub use self::node::{Node, settings};
pub use self::shard::Shard;

/// The node's place among four validators. It first proposes in round 5 of height 1, and in round 0 of height 3.
pub const US: usize = 2;
pub const OTHERS: [usize; 3] = [0, 1, 3];
/// Peers from this number on hold no validator's key.
pub const STRANGER: usize = 1_000;

/// The wall clock when a test begins.
pub const START_MS: u64 = 1_800_000_000_000;
pub const BLOCK_WAIT: Duration = ms(200);
pub const EMPTY_WAIT: Duration = secs(2);
/// Malachite's default for round 0.
pub const PROPOSE_TIMEOUT: Duration = secs(3);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The code that a client is told.
pub fn code_of(error: &AdmissionError) -> &'static str {
    RefusalCode::KNOWN.iter().find(|code| **code == Refusal::from(error.clone()).code).unwrap().as_str()
}

/// Four validators at the genesis, with the node ready to vote among them.
pub fn four() -> (Shard, Node) {
    let shard = Shard::new(4);
    let node = Node::join(&shard, US);
    (shard, node)
}
