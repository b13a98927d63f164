//! How the node is doing and, if not well, why and what mends it.

use neurochain_shared::{Address, NodeStatus};

/// Being this few blocks behind a peer is part of keeping up.
pub(crate) const NORMAL_LAG: u64 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub condition: Condition,
    /// The last committed height.
    pub height: u64,
    pub round: u32,
    pub peers: usize,
    /// The height that catching up aims for.
    pub sync_target: Option<u64>,
    /// Our address, if one of our keys is in the set.
    pub validator: Option<Address>,
    /// Why a validator in the set is not signing.
    pub not_signing: Option<String>,
    pub mempool_transactions: usize,
    pub mempool_bytes: usize,
    pub is_crowded: bool,
}

/// Each but `Ok` carries its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Ok,
    Syncing(String),
    Stalled(String),
    /// No peer holds the blocks that it needs.
    Stranded(String),
    Diverged(String),
    /// Its release does not run the shard's protocol version.
    Outdated(String),
}

impl Condition {
    pub fn status(&self) -> NodeStatus {
        match self {
            Self::Ok => NodeStatus::Ok,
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
            Self::Syncing(reason)
            | Self::Stalled(reason)
            | Self::Stranded(reason)
            | Self::Diverged(reason)
            | Self::Outdated(reason) => Some(reason),
        }
    }
}
