//! How long the shard has lately taken to decide, and so how large a block it can decide in time.

use std::collections::VecDeque;
use std::time::Duration;

use neurochain_shared::limits::TRANSACTION_ROOM_BYTES;

use super::window::Window;

/// What its transactions may add to the time that a block takes. A busy source leaves its destination about 2 s,
/// for the block being decided and the next.
const TARGET_MS: u64 = 500;
/// About 75 payments.
const LEAST_BYTES: usize = 256 << 10;
/// The least room, and the largest payment that overshoots it.
const SMALL_BYTES: usize = LEAST_BYTES + (64 << 10);
const REMEMBERED: usize = 8;

pub(super) struct Decisions {
    bytes: Window,
    recent: VecDeque<Duration>,
    /// Those of small blocks. The shortest is what the distances and the votes cost, which no size can help.
    recent_small: VecDeque<Duration>,
}

impl Default for Decisions {
    fn default() -> Self {
        let bytes = Window::new(LEAST_BYTES, TRANSACTION_ROOM_BYTES, TRANSACTION_ROOM_BYTES);
        Self { bytes, recent: VecDeque::new(), recent_small: VecDeque::new() }
    }
}

impl Decisions {
    pub fn observe(&mut self, bytes: usize, took: Duration) {
        remember(&mut self.recent, took);
        if bytes <= SMALL_BYTES {
            remember(&mut self.recent_small, took);
        }
        let fixed = self.recent_small.iter().min().copied().unwrap_or_default();
        self.bytes.observe(bytes, took.saturating_sub(fixed).as_millis() as u64, TARGET_MS);
    }

    /// For transactions, in bytes. Each proposal that has failed at this height halves it.
    pub fn room(&self, failed: usize) -> usize {
        self.bytes.size().unbounded_shr(failed as u32).max(LEAST_BYTES)
    }

    pub fn longest(&self) -> Duration {
        self.recent.iter().max().copied().unwrap_or_default()
    }
}

fn remember(times: &mut VecDeque<Duration>, time: Duration) {
    times.push_front(time);
    times.truncate(REMEMBERED);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_that_is_slow_for_its_distances_keeps_full_blocks() {
        let mut decisions = Decisions::default();
        for _ in 0..30 {
            let bytes = decisions.room(0);
            decisions.observe(bytes, Duration::from_millis(1_500 + (bytes >> 15) as u64));
        }
        assert_eq!(decisions.room(0), TRANSACTION_ROOM_BYTES);
        assert_eq!([1, 5, 200].map(|failed| decisions.room(failed)), [4 << 20, LEAST_BYTES, LEAST_BYTES]);
    }
}
