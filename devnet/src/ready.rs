//! Asking a process whether it can do its work yet.

use std::time::Duration;

use serde::Deserialize;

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
struct Health {
    status: String,
    #[serde(default)]
    peers: usize,
}

impl Probe {
    /// Blocks. The error tells what is lacking.
    pub fn run(&self) -> Result<(), String> {
        let (Self::Node { http, .. } | Self::Relayer { http, .. }) = self;
        let silent = |cause: ureq::Error| format!("{http}/health does not answer ({cause})");
        let mut response = http_client().get(format!("{http}/health")).call().map_err(silent)?;
        let Health { status, peers } = response.body_mut().read_json().map_err(silent)?;
        match *self {
            Self::Node { peers: wanted, .. } if peers < wanted => Err(format!("it has met {peers} of {wanted} peers")),
            // Alone, it has nobody to catch up with.
            Self::Node { peers: 1.., .. } if status == "syncing" => Err("it is still catching up".into()),
            Self::Relayer { shards_are_up: true, .. } if status == "starting" => {
                Err("it has not reached every shard".into())
            }
            _ => Ok(()),
        }
    }
}
