//! Filling the gap that a snapshot leaves in a node's history: which blocks it lacks, whom to ask, and what to
//! believe. It does no I/O.

mod descent;
mod sources;

use std::fmt;
use std::ops::RangeInclusive;

pub use self::descent::{Anchor, Descent, Fault, FilledBlock, Step};
pub use self::sources::{Linked, Outcome, Sources};

/// Blocks that this node has skipped with a snapshot, and has no receipts of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap(pub RangeInclusive<u64>);

impl Gap {
    pub fn first(&self) -> u64 {
        *self.0.start()
    }

    pub fn last(&self) -> u64 {
        *self.0.end()
    }

    pub fn blocks(&self) -> u64 {
        self.last() - self.first() + 1
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blocks {} to {}", self.first(), self.last())
    }
}
