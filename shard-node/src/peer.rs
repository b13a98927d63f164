//! How the node's logic and its transport name peers and streams.

use std::fmt;

/// One connection. A peer that connects again gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u64);

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// Each lane is its own ordered stream, most urgent first, so votes never queue behind bulk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Votes, certificates of rounds, statuses and requests.
    Votes,
    /// Proposals, the transactions fetched for them, deliveries and evidence.
    Proposals,
    Transactions,
    /// Decided blocks for a peer that is behind.
    Sync,
}
