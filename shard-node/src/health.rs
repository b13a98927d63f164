//! How the node is doing and, if not well, why and what mends it.

use std::collections::BTreeSet;
use std::time::Duration;

use neurochain_shared::{Address, NodeStatus, ProtocolVersion, ShardId};

use crate::check::CheckHealth;
use crate::ingress::Crowding;

/// Being this few blocks behind a peer is part of keeping up.
pub(crate) const NORMAL_LAG: u64 = 2;
/// The consensus thread reports at least once a second.
const MAX_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub condition: Condition,
    /// The last committed height.
    pub height: u64,
    pub round: u32,
    pub peers: usize,
    /// The newest protocol version that this node runs.
    pub newest_version: ProtocolVersion,
    /// The height that catching up aims for.
    pub sync_target: Option<u64>,
    /// Our address, if one of our keys is in the set.
    pub validator: Option<Address>,
    /// Why a validator in the set is not signing.
    pub not_signing: Option<String>,
    /// It has signed a block since its start, and still signs.
    pub is_signing: bool,
    /// `None` without a remote signer.
    pub signer: Option<SignerHealth>,
    /// What is amiss with the time, also if that does no harm.
    pub clock: Option<String>,
    /// How far its clock is ahead of the other validators', if it hears any.
    pub clock_offset_ms: Option<i128>,
    /// One for each source that it checks.
    pub checks: Vec<CheckHealth>,
    /// The sources with a delivery in its mempool that the check, its own or its peers', has not cleared.
    pub awaiting_check: BTreeSet<ShardId>,
    pub mempool_transactions: usize,
    pub mempool_bytes: usize,
    pub crowding: Crowding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignerHealth {
    pub connected: bool,
    /// Why it gives no signatures, or late ones.
    pub reason: Option<String>,
}

/// Each but `Ok` carries its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Ok,
    /// A validator that follows its shard, and whose proposals or votes miss their rounds.
    WrongClock(String),
    Syncing(String),
    Stalled(String),
    /// No peer holds the blocks that it needs.
    Stranded(String),
    Diverged(String),
    /// Its release does not run the shard's protocol version.
    Outdated(String),
}

impl Health {
    /// What clients and monitors are told, if the replica said this `age` ago and the archive is at `archived`.
    pub(crate) fn into_served(mut self, age: Duration, archived: u64) -> Self {
        // Clients see only archived blocks. Those can be well behind after catching up, and whoever reads that a node
        // has stopped takes its height for the last.
        let allowed_lag = match self.condition {
            Condition::Ok => NORMAL_LAG,
            Condition::Stalled(_) | Condition::Diverged(_) | Condition::Outdated(_) => 0,
            _ => u64::MAX,
        };
        if age > MAX_SILENCE {
            self.is_signing = false;
            let seconds = age.as_secs();
            self.condition = Condition::Stalled(format!(
                "it is frozen: its consensus has not run for {seconds} s; check its disk and processor"
            ));
        } else if self.height.saturating_sub(archived) > allowed_lag {
            self.condition = Condition::Syncing(format!("at height {archived} of {}", self.height));
        }
        self
    }
}

impl SignerHealth {
    pub(crate) fn starting() -> Self {
        Self { connected: false, reason: Some("it has not reached its signer yet".into()) }
    }
}

impl Condition {
    pub fn status(&self) -> NodeStatus {
        match self {
            Self::Ok => NodeStatus::Ok,
            Self::WrongClock(_) => NodeStatus::WrongClock,
            Self::Syncing(_) => NodeStatus::Syncing,
            Self::Stalled(_) => NodeStatus::Stalled,
            Self::Stranded(_) => NodeStatus::Stranded,
            Self::Diverged(_) => NodeStatus::Diverged,
            Self::Outdated(_) => NodeStatus::Outdated,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ok => None,
            Self::WrongClock(reason)
            | Self::Syncing(reason)
            | Self::Stalled(reason)
            | Self::Stranded(reason)
            | Self::Diverged(reason)
            | Self::Outdated(reason) => Some(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replicas_status_is_served_only_while_it_is_fresh_and_archived() {
        let reported = Health {
            condition: Condition::Ok,
            height: 9,
            round: 0,
            peers: 3,
            newest_version: ProtocolVersion::NEWEST,
            sync_target: None,
            validator: None,
            not_signing: None,
            is_signing: true,
            signer: None,
            clock: None,
            clock_offset_ms: None,
            checks: Vec::new(),
            awaiting_check: BTreeSet::new(),
            mempool_transactions: 0,
            mempool_bytes: 0,
            crowding: Crowding::None,
        };
        let served = |seconds, archived| {
            let health = reported.clone().into_served(Duration::from_secs(seconds), archived);
            (health.condition.status(), health.is_signing)
        };
        assert_eq!(served(10, 7), (NodeStatus::Ok, true));
        assert_eq!(served(0, 6), (NodeStatus::Syncing, true));
        assert_eq!(served(11, 9), (NodeStatus::Stalled, false));

        let stopped = Health { condition: Condition::Outdated(String::new()), ..reported };
        let status = |archived| stopped.clone().into_served(Duration::ZERO, archived).condition.status();
        assert_eq!([8, 9].map(status), [NodeStatus::Syncing, NodeStatus::Outdated]);
    }
}
