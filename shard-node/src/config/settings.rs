//! One layer of settings, as `config.toml` or the command's flags give it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use neurochain_files::{FileError, read_toml};
use neurochain_shared::{Address, ShardId};
use serde::{Deserialize, Serialize};

use super::CONFIG_FILE;

/// `None` leaves a setting to the next layer. [`super::Config`] says what each means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Relative to the home.
    pub genesis: Option<PathBuf>,
    pub shard_id: Option<ShardId>,
    pub observer: Option<bool>,
    pub block_ms: Option<u32>,
    pub empty_block_ms: Option<u32>,
    pub min_validators: Option<usize>,
    pub sync_history_blocks: Option<u64>,
    pub fill_gaps: Option<bool>,
    pub state_cache_mib: Option<u32>,
    pub halt_height: Option<u64>,
    pub quic_listen: Option<SocketAddr>,
    pub quic_advertise: Option<String>,
    pub peers: Option<Vec<String>>,
    pub sentries: Option<Vec<String>>,
    pub grpc_listen: Option<SocketAddr>,
    pub http_listen: Option<SocketAddr>,
    pub cors_origins: Option<Vec<String>>,
    pub api_rate_limit: Option<u32>,
    pub handshake_rate_limit: Option<u32>,
    pub tls: Option<TlsFiles>,
    pub signer: Option<SignerEndpoint>,
    pub check: Option<Vec<Check>>,
}

/// The process that holds this node's consensus keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignerEndpoint {
    /// `host:port`.
    pub address: String,
    /// The key that it must prove.
    pub key: Address,
}

/// The operator's own node of another shard, against which that shard's deliveries are checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub shard: ShardId,
    /// An `http://` or `https://` URL.
    pub grpc: String,
    /// The operator has reviewed that shard's votes on whom to trust, up to this height.
    pub trust_votes_until: Option<u64>,
}

/// PEM files, relative to the home.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// The server's certificate, then any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Settings {
    /// The environment variable that overrides a numeric setting.
    pub fn variable(name: &str) -> String {
        format!("NEUROCHAIN_{}", name.to_ascii_uppercase())
    }

    pub fn read(home: &Path) -> Result<Self, FileError> {
        read_toml(&home.join(CONFIG_FILE))
    }

    /// Writes the home's `config.toml`, over any that is there.
    pub fn write(&self, home: &Path) -> Result<(), FileError> {
        let path = home.join(CONFIG_FILE);
        let text = toml::to_string_pretty(self).map_err(|cause| FileError::new(&path, cause))?;
        std::fs::write(&path, text).map_err(|cause| FileError::new(&path, cause))
    }
}
