//! Every shard and channel of a network at a glance, with the cause and cure of whatever is stuck.
//! It rests on the nodes' word: nothing here is proven.

mod diagnose;
mod limits;
mod margin;
mod observe;
mod restarts;
mod stops;
#[cfg(test)]
mod tests;
mod versions;

use neurochain_shared::{Amount, ChannelState, NodeStatus, ProtocolVersion, ShardId, Total};
use serde::{Serialize, Serializer};

pub use margin::Margin;
pub use versions::{Upgrade, Versions};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Overview {
    /// Whether every shard decides blocks and every channel moves. One dead node need not end that.
    pub ok: bool,
    pub shards: Vec<ShardView>,
    pub channels: Vec<ChannelView>,
    pub problems: Vec<Problem>,
}

/// A shard as its best node sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ShardView {
    pub shard: ShardId,
    pub status: EndpointStatus,
    pub height: Option<u64>,
    pub block_age_ms: Option<u64>,
    /// Absent when no node answers.
    #[serde(flatten)]
    pub versions: Option<Versions>,
    /// `None` unless the shard is `ok`, and its node of a release that tells.
    pub margin: Option<Margin>,
    pub nodes: Vec<NodeView>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeView {
    pub url: String,
    pub status: EndpointStatus,
    pub height: Option<u64>,
    pub reason: Option<String>,
    pub newest_protocol_version: Option<ProtocolVersion>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EndpointStatus {
    Answers(NodeStatus),
    /// It serves another network or shard.
    Foreign,
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChannelView {
    pub source: ShardId,
    pub destination: ShardId,
    pub status: ChannelStatus,
    /// Of the end that is more stopped. `None` when no node of either shard answers.
    pub state: Option<ChannelState>,
    /// `None` while neither end tells of one.
    pub limit: Option<Amount>,
    pub available: Option<Amount>,
    /// Absent when no node of the source answers.
    #[serde(flatten)]
    pub load: Option<ChannelLoad>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ChannelLoad {
    pub outstanding_packets: u64,
    pub locked: Amount,
    pub oldest_lock_height: Option<u64>,
    pub committed_total: Total,
    pub refunded_total: Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelStatus {
    /// Nothing is outstanding.
    Idle,
    Moving,
    /// It moves, but too late for some transfers.
    Refunding,
    /// Too few blocks passed to tell whether it moves, or it is being realigned.
    Waiting,
    Stuck,
    /// No node of the source answers.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub subject: String,
    pub cause: String,
    pub next_step: String,
}

impl EndpointStatus {
    pub fn is_ok(&self) -> bool {
        *self == Self::Answers(NodeStatus::Ok)
    }
}

impl std::fmt::Display for EndpointStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Answers(status) => status.as_str(),
            Self::Foreign => "foreign",
            Self::Unreachable => "unreachable",
        })
    }
}

impl Serialize for EndpointStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::fmt::Display for ChannelStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
