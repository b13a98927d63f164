//! What goes into a [`Relayer`](super::Relayer) and what comes out.

use std::fmt;
use std::time::Duration;

use neurochain_shared::{ChannelPosition, Delivery, Refusal, RefusalCode, ShardId};
use serde::Serialize;

/// One direction between two shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Route {
    pub source: ShardId,
    pub destination: ShardId,
}

impl Route {
    pub fn reverse(self) -> Self {
        Self { source: self.destination, destination: self.source }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {} to shard {}", self.source, self.destination)
    }
}

/// Names one stream or request. No two are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    /// The shard that is called.
    pub shard: ShardId,
    /// An index into that shard's endpoints.
    pub endpoint: usize,
    /// The other end of the channel.
    pub counterparty: ShardId,
    serial: u64,
}

/// A message of `WatchOutbox`. None of it is trusted yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    pub height: u64,
    /// How far the watched shard has followed the counterparty.
    pub position: ChannelPosition,
    /// `None` before the first block.
    pub delivery: Option<Delivery>,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    Refused(Refusal),
    /// The call itself failed.
    Failed(String),
}

/// Any event may be late or never come. A stream's updates must keep their order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The [deadline](super::Relayer::deadline) has come.
    Tick,
    Update(Call, Box<Update>),
    /// A stream could not be opened, or has ended, for this reason.
    Closed(Call, String),
    Answered(Call, Answer),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Open `WatchOutbox`.
    Watch {
        call: Call,
        after_sequence: u64,
        trusted_set: u64,
    },
    /// Close a stream.
    Cancel(Call),
    /// Call `SubmitDelivery`.
    Submit {
        call: Call,
        delivery: Box<Delivery>,
    },
    Report(Route, Report),
}

/// For logs and metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// The destination's position has reached what was submitted.
    Delivered,
    Refused(RefusalCode),
    /// The call that submitted a delivery failed.
    Unreachable,
    /// An endpoint is blamed, and left if it was the watched one.
    FailedOver {
        shard: ShardId,
        endpoint: usize,
        fault: Fault,
    },
    /// The source has the proof that a packet's locks are prepared. `None` if it came after the refund.
    Acknowledged {
        blocks_left: Option<u64>,
    },
    Stalled(String),
    Recovered,
}

/// Why an endpoint is left.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Dead(String),
    #[error("it does not answer")]
    Silent,
    #[error("it is behind its shard")]
    Behind,
    #[error("it lies, or serves another shard or network: {0}")]
    Lying(String),
    #[error("blocks pass without the delivery that it was given")]
    Unmoving,
    #[error(
        "it shows a restart near height {0}, which the network file does not list; if the shard's operators confirm \
         it, get its file, run `neurochain restart add` and start the relayer again"
    )]
    UnlistedRestart(u64),
}

impl Fault {
    pub(super) fn lie(what: impl ToString) -> Self {
        Self::Lying(what.to_string())
    }

    /// A stable name for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Dead(_) => "dead",
            Self::Silent => "silent",
            Self::Behind => "behind",
            Self::Lying(_) => "lying",
            Self::Unmoving => "unmoving",
            Self::UnlistedRestart(_) => "unlisted_restart",
        }
    }
}

/// The time of the event being handled, and the actions that it has led to so far.
#[derive(Default)]
pub(super) struct Step {
    pub now: Duration,
    pub actions: Vec<Action>,
    calls: u64,
}

impl Step {
    /// A new call to the source of `route`.
    pub fn call(&mut self, route: Route, endpoint: usize) -> Call {
        self.calls += 1;
        Call { shard: route.source, endpoint, counterparty: route.destination, serial: self.calls }
    }

    pub fn report(&mut self, route: Route, report: Report) {
        self.actions.push(Action::Report(route, report));
    }
}
