//! How many locks one channel can answer before they are refunded.

use std::collections::VecDeque;
use std::time::Duration;

use neurochain_ledger::Channel;
use neurochain_shared::limits::MAX_BACKLOG_PACKETS;

use super::window::Window;

/// A channel may always have this many locks unanswered, so light traffic never waits.
const LEAST_LOCKS: usize = 64;
const FIRST_LOCKS: usize = 3_000;
const MOST_LOCKS: usize = 1 << 20;
/// A channel that answers nothing for this long is down, and waiting for it would only put off the refunds. It
/// outlasts one round of the destination in which every step times out.
pub(super) const PATIENCE: Duration = Duration::from_secs(6);

pub(super) struct ChannelFlow {
    locks: Window,
    /// Oldest first. Refunded ones count too, since the channel still has to carry them.
    unanswered: VecDeque<Sent>,
    acknowledged: u64,
    /// Since the last answer, or since there has been something to answer.
    waits_since: Duration,
    /// How long that was at the last commit.
    silence: Duration,
    answered_at: Option<Duration>,
    /// The newest packet for which the next block is halfway to the refund, or past that.
    late: Option<u64>,
    /// The newest whose answer in the next block would miss the target.
    overdue: Option<u64>,
}

/// A packet with locks.
struct Sent {
    sequence: u64,
    height: u64,
    locks: usize,
    /// With those that were unanswered before it.
    in_line: usize,
}

impl Default for ChannelFlow {
    fn default() -> Self {
        let locks = Window::new(LEAST_LOCKS, FIRST_LOCKS, MOST_LOCKS);
        let (unanswered, acknowledged, waits_since, silence, answered_at, late, overdue) = Default::default();
        Self { locks, unanswered, acknowledged, waits_since, silence, answered_at, late, overdue }
    }
}

impl ChannelFlow {
    /// The block at `height` has made `locks` and left `channel` as it is.
    pub fn after_commit(&mut self, height: u64, timeout_blocks: u64, channel: &Channel, locks: usize, now: Duration) {
        // A full backlog refunds too.
        let allowed_blocks = timeout_blocks.min(MAX_BACKLOG_PACKETS);
        let target_blocks = (allowed_blocks * 3).div_ceil(5);
        if channel.acknowledged != self.acknowledged {
            self.answered_at = Some(now);
        }
        if channel.acknowledged != self.acknowledged || self.unanswered.is_empty() {
            (self.acknowledged, self.waits_since) = (channel.acknowledged, now);
        }
        if let Some(oldest) = self.unanswered.front().filter(|sent| sent.sequence <= channel.acknowledged) {
            match height - oldest.height {
                took if took > allowed_blocks && oldest.in_line > LEAST_LOCKS => self.locks.start_over(),
                took => self.locks.observe(oldest.in_line, took, target_blocks),
            }
        }
        self.unanswered.retain(|sent| sent.sequence > channel.acknowledged);
        if locks > 0 {
            let in_line = locks + self.unanswered.iter().map(|sent| sent.locks).sum::<usize>();
            self.unanswered.push_back(Sent { sequence: channel.sent, height, locks, in_line });
        }
        self.silence = now.saturating_sub(self.waits_since);
        let aged = |blocks| self.unanswered.iter().rfind(|sent| sent.height + blocks <= height + 1);
        [self.late, self.overdue] =
            [allowed_blocks.div_ceil(2), target_blocks + 1].map(|blocks| aged(blocks).map(|sent| sent.sequence));
    }

    pub fn late(&self) -> Option<u64> {
        self.late
    }

    pub fn overdue(&self) -> Option<u64> {
        self.overdue
    }

    pub fn silence(&self) -> Duration {
        self.silence
    }

    pub fn has_lately_answered(&self, now: Duration) -> bool {
        self.answered_at.is_some_and(|at| now < at + PATIENCE)
    }

    /// The locks that the next block may add, if its deliveries acknowledge this far. `None` for any number.
    pub fn room(&self, acknowledged: u64) -> Option<usize> {
        if self.silence >= PATIENCE && acknowledged == self.acknowledged {
            return None;
        }
        let allowed = if self.overdue > Some(acknowledged) { LEAST_LOCKS } else { self.locks.size() };
        let unanswered = self.unanswered.iter().filter(|sent| sent.sequence > acknowledged);
        let room = allowed.saturating_sub(unanswered.map(|sent| sent.locks).sum());
        // With all of it in one packet, the channel would stand idle until that is answered.
        Some(room.min((allowed / 3).max(LEAST_LOCKS)))
    }
}
