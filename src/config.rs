//! `neurochain config`, and the flags with which any command loads a node's home.

use std::net::SocketAddr;
use std::path::PathBuf;

use neurochain_node::config::{Config, ConfigError, Environment, InForce, Settings};
use neurochain_shared::ShardId;
use serde_json::{Value, json};

use crate::{Context, Outcome};

const EXAMPLES: &str = "\
Examples:
  neurochain config --home devnet/shard-0-node-0
  NEUROCHAIN_BLOCK_MS=500 neurochain config --home devnet/shard-0-node-0 --json";

/// Check a node's settings, and print those in force with where each came from
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    home: Home,
}

/// A node's home, and the flags that beat its environment and its config.toml.
#[derive(clap::Args)]
pub struct Home {
    /// The node's folder, with config.toml, keys/ and data/
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// The node's shard. Needed unless the genesis has one shard [env: NEUROCHAIN_SHARD_ID]
    #[arg(long, value_name = "K")]
    shard_id: Option<ShardId>,
    /// Follow the chain without signing
    #[arg(long)]
    observer: bool,
    /// Least wait before proposing a block with work in it [env: NEUROCHAIN_BLOCK_MS] [default: 200]
    #[arg(long, value_name = "MS")]
    block_ms: Option<u32>,
    /// Least wait before proposing an empty block [env: NEUROCHAIN_EMPTY_BLOCK_MS] [default: 2000]
    #[arg(long, value_name = "MS")]
    empty_block_ms: Option<u32>,
    /// Warn with fewer validators [env: NEUROCHAIN_MIN_VALIDATORS] [default: 7]
    #[arg(long, value_name = "N")]
    min_validators: Option<usize>,
    /// Decided blocks kept and served to peers [env: NEUROCHAIN_SYNC_HISTORY_BLOCKS] [default: 10000]
    #[arg(long, value_name = "N")]
    sync_history_blocks: Option<u64>,
    /// Fetch from peers the history that a snapshot has skipped [default: true]
    #[arg(long, value_name = "BOOL")]
    fill_gaps: Option<bool>,
    /// Memory for accounts and public keys that were read lately [env: NEUROCHAIN_STATE_CACHE_MIB] [default: 96]
    #[arg(long, value_name = "MIB")]
    state_cache_mib: Option<u32>,
    /// Commit this height and no later one [env: NEUROCHAIN_HALT_HEIGHT]
    #[arg(long, value_name = "HEIGHT")]
    halt_height: Option<u64>,
    /// Where peers connect, over UDP [default: 0.0.0.0:26700]
    #[arg(long, value_name = "IP:PORT")]
    quic_listen: Option<SocketAddr>,
    /// Where peers reach this node, if not where it listens
    #[arg(long, value_name = "HOST:PORT")]
    quic_advertise: Option<String>,
    /// A few nodes of the shard, from which it finds the rest
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    peers: Option<Vec<String>>,
    /// Hide behind these observers: talk to them alone, and tell nobody this node's address
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', conflicts_with = "peers")]
    sentries: Option<Vec<String>>,
    /// Where wallets and relayers connect [default: 127.0.0.1:26701]
    #[arg(long, value_name = "IP:PORT")]
    grpc_listen: Option<SocketAddr>,
    /// Where people and monitors connect [default: 127.0.0.1:26702]
    #[arg(long, value_name = "IP:PORT")]
    http_listen: Option<SocketAddr>,
    /// The web pages that may read the HTTP API, like https://example.org, or * for all [default: none]
    #[arg(long, value_name = "ORIGIN,...", value_delimiter = ',')]
    cors_origins: Option<Vec<String>>,
    /// Requests a second from one host, on each API; 0 for no limit [env: NEUROCHAIN_API_RATE_LIMIT] [default: 5000]
    #[arg(long, value_name = "N")]
    api_rate_limit: Option<u32>,
    /// QUIC handshakes a second from one host; 0 for no limit [env: NEUROCHAIN_HANDSHAKE_RATE_LIMIT] [default: 100]
    #[arg(long, value_name = "N")]
    handshake_rate_limit: Option<u32>,
}

impl Home {
    pub fn load(self) -> Result<(Config, Vec<InForce>), ConfigError> {
        let flags = Settings {
            shard_id: self.shard_id,
            observer: self.observer.then_some(true),
            block_ms: self.block_ms,
            empty_block_ms: self.empty_block_ms,
            min_validators: self.min_validators,
            sync_history_blocks: self.sync_history_blocks,
            fill_gaps: self.fill_gaps,
            state_cache_mib: self.state_cache_mib,
            halt_height: self.halt_height,
            quic_listen: self.quic_listen,
            quic_advertise: self.quic_advertise,
            peers: self.peers,
            sentries: self.sentries,
            grpc_listen: self.grpc_listen,
            http_listen: self.http_listen,
            cors_origins: self.cors_origins,
            api_rate_limit: self.api_rate_limit,
            handshake_rate_limit: self.handshake_rate_limit,
            genesis: None,
            tls: None,
            signer: None,
            check: None,
        };
        Config::load(&self.home, flags, &Environment::of_process())
    }
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (config, settings) = self.home.load()?;
        let (spec, hash) = (config.genesis.spec(), config.genesis.hash());
        let heading = format!("Shard {} of {} in network {:?}, genesis {hash}\n", config.shard, spec.shards, spec.name);
        let rows = settings.iter().map(|InForce { name, value, origin }| {
            let value = match value {
                Value::Null => "none".into(),
                value => value.to_string(),
            };
            format!("\n{name:<20} {value:<22} {origin}")
        });
        let value = json!({ "genesis_hash": hash, "shard": config.shard, "shards": spec.shards, "settings": settings });
        context.print(&value, heading + &rows.collect::<String>())?;
        Ok(Outcome::Done)
    }
}
