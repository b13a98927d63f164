//! Asking a process whether it can do its work yet.

use std::time::Duration;

use neurochain_relayer::RouteState;
use neurochain_shared::NodeStatus;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// For a devnet's HTTP endpoints: it ignores proxy variables, and an error status is an answer like any other.
pub fn http_client() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(ANSWER_TIMEOUT)).build().into()
}

pub(super) enum Probe {
    /// Ready once it has met `peers` others and caught up with them. It may be stalled for want of a quorum.
    Node { http: String, peers: usize },
    /// Ready once it has reached every shard, if that is possible.
    Relayer { http: String, shards_are_up: bool },
}

#[derive(Deserialize)]
struct Health<Status> {
    status: Status,
    #[serde(default)]
    peers: usize,
}

impl Probe {
    /// Blocks. The error tells what is lacking.
    pub fn run(&self) -> Result<(), String> {
        match self {
            Self::Node { http, peers: wanted } => match health(http)? {
                Health { peers, .. } if peers < *wanted => Err(format!("it has met {peers} of {wanted} peers")),
                // Alone, it has nobody to catch up with.
                Health { status: NodeStatus::Syncing, .. } if *wanted > 0 => Err("it is still catching up".into()),
                _ => Ok(()),
            },
            Self::Relayer { http, shards_are_up } => match health(http)?.status {
                RouteState::Starting if *shards_are_up => Err("it has not reached every shard".into()),
                _ => Ok(()),
            },
        }
    }
}

fn health<Status: DeserializeOwned>(http: &str) -> Result<Health<Status>, String> {
    let silent = |cause: ureq::Error| format!("{http}/health does not answer ({cause})");
    http_client().get(format!("{http}/health")).call().map_err(silent)?.body_mut().read_json().map_err(silent)
}
