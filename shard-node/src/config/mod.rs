//! One node's settings. None of them can change a state root.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use neurochain_shared::{Genesis, SecretKey, ShardId};

/// The settings in force, checked against the genesis.
#[derive(Clone, Debug)]
pub struct Config {
    /// Holds `config.toml`, `keys/` and `data/`.
    pub home: PathBuf,
    pub genesis: Genesis,
    pub shard: ShardId,
    /// Every `keys/*.key`, never none. The node signs with whichever the validator set names.
    pub keys: Vec<SecretKey>,
    /// Follow the chain without signing, even if a key is in the set.
    pub observer: bool,
    /// The least wait before proposing a block with work in it.
    pub block_wait: Duration,
    /// The least wait before proposing an empty block.
    pub empty_block_wait: Duration,
    pub min_validators: usize,
    /// At least 1.
    pub sync_history_blocks: u64,
    /// Commit this height and no later one.
    pub halt_height: Option<u64>,
    pub quic_listen: SocketAddr,
    /// The `host:port` at which peers reach this node, if it is not the one it listens on.
    pub quic_advertise: Option<String>,
    /// The `host:port` of a few peers, from which it finds the rest.
    pub peers: Vec<String>,
    pub grpc_listen: SocketAddr,
    pub http_listen: SocketAddr,
}

impl Config {
    pub fn data_dir(&self) -> PathBuf {
        self.home.join("data")
    }
}
