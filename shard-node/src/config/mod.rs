//! One node's settings. None of them can change a state root.

mod environment;
mod keys;
mod load;
mod settings;
#[cfg(test)]
mod tests;
mod tls;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use neurochain_files::FileError;
use neurochain_server::Origins;
use neurochain_shared::{Address, Genesis, SecretKey, ShardId};

pub use environment::{ChainRules, Environment};
pub use keys::key_paths;
pub use load::{InForce, Origin, check_sentries};
pub use settings::{Check, Settings, SignerEndpoint, TlsFiles};
pub use tls::Tls;

pub const CONFIG_FILE: &str = "config.toml";
/// Optional. The explorer finds the other shards in it.
pub const NETWORK_FILE: &str = "network.toml";
pub const KEYS_DIR: &str = "keys";
pub const NODE_KEY_FILE: &str = "node.key";
pub const RESTARTS_DIR: &str = "restarts";
pub const DATA_DIR: &str = "data";

/// The settings in force, checked against the genesis.
#[derive(Clone, Debug)]
pub struct Config {
    /// Holds `config.toml`, `keys/` and `data/`.
    pub home: PathBuf,
    /// It has adopted every `restarts/*.json`.
    pub genesis: Genesis,
    pub shard: ShardId,
    /// Every `keys/*.key`, or none if it has a `signer`. The node signs with whichever the validator set names.
    pub keys: Vec<SecretKey>,
    pub signer: Option<RemoteSigner>,
    /// Follow the chain without signing, even if a key is in the set.
    pub observer: bool,
    /// The least wait before proposing a block with work in it.
    pub block_wait: Duration,
    /// The least wait before proposing an empty block.
    pub empty_block_wait: Duration,
    pub min_validators: usize,
    /// At least 1.
    pub sync_history_blocks: u64,
    /// Fetch from peers the history that a snapshot has skipped.
    pub fill_gaps: bool,
    /// The memory for accounts and public keys that were read lately.
    pub state_cache_mib: u32,
    /// Commit this height and no later one.
    pub halt_height: Option<u64>,
    pub quic_listen: SocketAddr,
    /// The `host:port` at which peers reach this node, if it is not the one it listens on.
    pub quic_advertise: Option<String>,
    /// The `host:port` of a few peers, from which it finds the rest.
    pub peers: Vec<String>,
    /// If there are any, the node talks to these alone, and tells nobody where it is.
    pub sentries: Vec<String>,
    pub grpc_listen: SocketAddr,
    pub http_listen: SocketAddr,
    /// The web pages that may read the HTTP API.
    pub cors_origins: Origins,
    /// The requests a second that one host may make of each API. 0 is no limit.
    pub api_rate_limit: u32,
    /// The QUIC handshakes a second that one host may start. 0 is no limit.
    pub handshake_rate_limit: u32,
    /// If set, gRPC and HTTP are served over TLS only.
    pub tls: Option<Tls>,
    /// At most one for each other shard.
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug)]
pub struct RemoteSigner {
    /// `host:port`.
    pub address: String,
    /// The key that it must prove.
    pub key: Address,
    /// By which it knows this node.
    pub node_key: SecretKey,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{origin}: {name} {problem}")]
    Impossible { origin: Origin, name: &'static str, problem: String },
    #[error("{variable}={text:?} is not a whole number in range: {cause}")]
    NotANumber { variable: String, text: String, cause: std::num::ParseIntError },
    #[error("{variable} is {set}, but the genesis has {name} = {genesis}: it is a rule of the chain, so unset it")]
    AgainstGenesis { variable: &'static str, name: &'static str, set: u64, genesis: u64 },
    #[error(
        "the genesis has {0} shards and this node has no shard id: set shard_id in config.toml or NEUROCHAIN_SHARD_ID"
    )]
    NoShardId(u32),
}

impl Config {
    pub fn is_hidden(&self) -> bool {
        !self.sentries.is_empty()
    }

    /// Those that the node dials by its operator's word.
    pub fn first_peers(&self) -> &[String] {
        if self.is_hidden() { &self.sentries } else { &self.peers }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.join(DATA_DIR)
    }

    pub fn restarts_dir(&self) -> PathBuf {
        self.home.join(RESTARTS_DIR)
    }
}
