//! When things fall due within one height: the wait before round 0, and the round's timeouts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Step;

/// The propose timeout for a proposer that has gone silent.
const SILENT_PROPOSER_TIMEOUT: Duration = Duration::from_millis(100);
/// Validators may differ on whether work can wait, so the difference stays well within the propose timeout.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(1);

/// What waits for the next block.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    None,
    /// Only traffic between shards, while a channel is late. Fewer blocks give its locks more time, so it can wait
    /// this many times as long.
    Deferrable(u32),
    /// The same, while most channels are late.
    Unhurried,
    Urgent,
}

/// The wait after a commit, before anyone proposes in round 0.
pub(crate) struct Pace {
    pub started: Duration,
    with_work: Duration,
    without_work: Duration,
    ended: Option<Duration>,
}

impl Pace {
    pub fn new(started: Duration, with_work: Duration, without_work: Duration) -> Self {
        Self { started, with_work, without_work, ended: None }
    }

    /// When the wait will end as things stand. `None` once it has.
    pub fn deadline(&self, work: Work) -> Option<Duration> {
        let deferred = |times| (self.with_work * times).min(self.with_work + LONGEST_DEFERRAL);
        let wait = match work {
            Work::None => self.without_work,
            Work::Deferrable(times) => deferred(times).min(self.without_work).max(self.with_work),
            Work::Unhurried => self.without_work.max(self.with_work),
            Work::Urgent => self.with_work,
        };
        self.ended.is_none().then(|| self.started.saturating_add(wait))
    }

    /// Only round 0 waits.
    pub fn advance(&mut self, now: Duration, round: u32, work: Work) {
        if self.deadline(work).is_some_and(|deadline| now >= deadline || round > 0) {
            self.ended = Some(now);
        }
    }

    pub fn ended(&self) -> Option<Duration> {
        self.ended
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Timeout { round: u32, step: Step },
    Rebroadcast { round: u32 },
}

/// Made anew for each height, so no timeout can fire in a later one.
#[derive(Default)]
pub(crate) struct Timers(BTreeMap<Timer, (Duration, Duration)>);

impl Timers {
    pub fn start(&mut self, timer: Timer, now: Duration, length: Duration) {
        self.0.insert(timer, (now, length));
    }

    pub fn cancel(&mut self, timer: Timer) {
        self.0.remove(&timer);
    }

    pub fn cancel_all(&mut self) {
        self.0.clear();
    }

    /// The first timer to fall due. The propose timer runs only from the end of our own wait, and ends
    /// early at `silent_at`, when the proposer counts as silent.
    pub fn next(&self, pace: &Pace, silent_at: Option<Duration>) -> Option<(Duration, Timer)> {
        let due = |(&timer, &(started, length)): (&Timer, &(Duration, Duration))| match timer {
            Timer::Timeout { step: Step::Propose, .. } => {
                let started = started.max(pace.ended()?);
                let given_up = silent_at.map_or(Duration::MAX, |at| at.max(started + SILENT_PROPOSER_TIMEOUT));
                Some((given_up.min(started + length), timer))
            }
            _ => Some((started + length, timer)),
        };
        self.0.iter().filter_map(due).min()
    }
}
