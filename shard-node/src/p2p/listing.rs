//! A node's links, as its operator sees them.

use neurochain_shared::Hash;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::mesh::Mesh;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// This node is its sentry.
    Hidden,
    Validator,
    Sentry,
    /// Any other that `peers` names.
    Listed,
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Inbound,
    Outbound,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub role: Role,
    /// The hash of the key that it proved.
    #[serde(skip)]
    pub key: Hash,
    /// The validators' keys for which it is a sentry.
    #[serde(skip)]
    pub sentry_of: Vec<Hash>,
    /// Where its packets come from. `None` for a hidden peer.
    pub address: Option<String>,
    pub direction: Direction,
    pub round_trip_ms: f64,
    pub version: String,
    pub connected_seconds: u64,
}

impl Listing {
    pub(super) fn of(mesh: &Mesh, link: &Link) -> Self {
        let sentry_of: Vec<_> = link.sentry_of.borrow().iter().copied().collect();
        let role = if link.is_hidden {
            Role::Hidden
        } else if mesh.is_validator(link.identity.key) {
            Role::Validator
        } else if mesh.is_hidden() || !sentry_of.is_empty() {
            Role::Sentry
        } else if link.is_seed() {
            Role::Listed
        } else {
            Role::Stranger
        };
        Self {
            role,
            key: link.identity.key,
            sentry_of,
            address: link.remote().map(|remote| remote.to_string()),
            direction: if link.connection.side().is_client() { Direction::Outbound } else { Direction::Inbound },
            round_trip_ms: link.connection.rtt().as_micros() as f64 / 1_000.0,
            version: link.release.clone(),
            connected_seconds: link.age().as_secs(),
        }
    }
}
