//! Time as an input, so that the node's logic never reads a clock.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Since any fixed moment. It never goes back, and all timers use it.
    pub elapsed: Duration,
    /// The wall clock, used only for the time in headers.
    pub unix_ms: u64,
}
