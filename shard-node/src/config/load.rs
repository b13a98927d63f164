//! Loading a home: a flag beats the environment, which beats `config.toml`, which beats the default.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::ParseIntError;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use neurochain_files::{FileError, check_host_port, line_at, read_genesis, read_restarts, read_text};
use neurochain_server::Origins;
use neurochain_shared::ShardId;
use serde::de::IgnoredAny;
use serde::{Serialize, Serializer};
use toml::Spanned;

use super::keys::{read_keys, with_node_key};
use super::{CONFIG_FILE, ChainRules, Check, Config, ConfigError, Environment, KEYS_DIR, RESTARTS_DIR, Settings, Tls};
use crate::peer::MAX_SENTRIES;
use crate::store::DEFAULT_STATE_CACHE_MIB;

const GENESIS_FILE: &str = "genesis.json";
const BLOCK_MS: u32 = 200;
const EMPTY_BLOCK_MS: u32 = 2_000;
const MIN_VALIDATORS: usize = 7;
const SYNC_HISTORY_BLOCKS: u64 = 10_000;
/// Peers are on other hosts and authenticate. Clients of the APIs do not.
const QUIC_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::UNSPECIFIED, 26700);
const GRPC_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 26701);
const HTTP_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 26702);
/// A relayer of 64 shards makes about 1,000 calls a second of one node.
const API_RATE_LIMIT: u32 = 5_000;
/// A node that cannot get in dials about once a second, and a host may run many.
const HANDSHAKE_RATE_LIMIT: u32 = 100;

/// Where a setting's value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Flag(String),
    Variable(String),
    File { path: PathBuf, line: usize },
    Default,
}

/// One setting as `neurochain config` shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InForce {
    pub name: &'static str,
    pub value: serde_json::Value,
    pub origin: Origin,
}

impl Config {
    /// Reads the home's `config.toml`, keys, genesis and restarts. Also tells each setting's value and origin.
    pub fn load(home: &Path, flags: Settings, environment: &Environment) -> Result<(Self, Vec<InForce>), ConfigError> {
        let file = Settings::read(home)?;
        let mut layers = Layers::new(home.join(CONFIG_FILE), environment)?;

        let genesis_path = layers.pick("genesis", flags.genesis, file.genesis).or(GENESIS_FILE.into());
        let mut genesis = read_genesis(&home.join(genesis_path))?;
        for (path, restart) in read_restarts(&home.join(RESTARTS_DIR))? {
            genesis.adopt(restart).map_err(|cause| FileError::new(&path, cause))?;
        }
        ChainRules::read(environment)?.check(&genesis)?;
        let shard_id = layers.number("shard_id", flags.shard_id, file.shard_id)?;
        let shards = genesis.spec().shards;
        let shard = shard_within(shard_id, shards)?;
        let milliseconds = |wait: u32| Duration::from_millis(wait.into());
        let signer = (layers.pick("signer", flags.signer, file.signer))
            .checked(|signer| check_host_port(&signer.address).map_err(|problem| format!("address {problem}")))?
            .optional();
        let config = Self {
            home: home.into(),
            shard,
            genesis,
            observer: layers.pick("observer", flags.observer, file.observer).or(false),
            block_wait: milliseconds(layers.number("block_ms", flags.block_ms, file.block_ms)?.or(BLOCK_MS)),
            empty_block_wait: milliseconds(
                layers.number("empty_block_ms", flags.empty_block_ms, file.empty_block_ms)?.or(EMPTY_BLOCK_MS),
            ),
            min_validators: (layers.number("min_validators", flags.min_validators, file.min_validators)?)
                .or(MIN_VALIDATORS),
            sync_history_blocks: layers
                .number("sync_history_blocks", flags.sync_history_blocks, file.sync_history_blocks)?
                .checked(at_least_one)?
                .or(SYNC_HISTORY_BLOCKS),
            fill_gaps: layers.pick("fill_gaps", flags.fill_gaps, file.fill_gaps).or(true),
            state_cache_mib: (layers.number("state_cache_mib", flags.state_cache_mib, file.state_cache_mib)?)
                .checked(|mib| at_least_one(&u64::from(*mib)))?
                .or(DEFAULT_STATE_CACHE_MIB),
            halt_height: (layers.number("halt_height", flags.halt_height, file.halt_height)?)
                .checked(at_least_one)?
                .optional(),
            quic_listen: layers.pick("quic_listen", flags.quic_listen, file.quic_listen).or(QUIC_LISTEN.into()),
            quic_advertise: (layers.pick("quic_advertise", flags.quic_advertise, file.quic_advertise))
                .checked(|endpoint| check_host_port(endpoint))?
                .optional(),
            peers: (layers.pick("peers", flags.peers, file.peers))
                .checked(|peers| peers.iter().try_for_each(|peer| check_host_port(peer)))?
                .or(Vec::new()),
            sentries: (layers.pick("sentries", flags.sentries, file.sentries))
                .checked(|sentries| check_sentries(sentries))?
                .or(Vec::new()),
            grpc_listen: layers.pick("grpc_listen", flags.grpc_listen, file.grpc_listen).or(GRPC_LISTEN.into()),
            http_listen: layers.pick("http_listen", flags.http_listen, file.http_listen).or(HTTP_LISTEN.into()),
            cors_origins: (layers.pick("cors_origins", flags.cors_origins, file.cors_origins))
                .parsed_or(Vec::new(), |texts| Origins::parse(texts))?,
            api_rate_limit: (layers.number("api_rate_limit", flags.api_rate_limit, file.api_rate_limit)?)
                .or(API_RATE_LIMIT),
            handshake_rate_limit: layers
                .number("handshake_rate_limit", flags.handshake_rate_limit, file.handshake_rate_limit)?
                .or(HANDSHAKE_RATE_LIMIT),
            tls: layers.pick("tls", flags.tls, file.tls).optional().map(|files| Tls::read(home, &files)).transpose()?,
            checks: (layers.pick("check", flags.check, file.check))
                .checked(|checks| of_other_shards(checks, shard, shards))?
                .or(Vec::new()),
            keys: if signer.is_some() { Vec::new() } else { read_keys(&home.join(KEYS_DIR))? },
            signer: signer.map(|signer| with_node_key(signer, &home.join(KEYS_DIR))).transpose()?,
        };
        layers.check_apart(config.grpc_listen, config.http_listen)?;
        Ok((config, layers.in_force))
    }
}

fn shard_within(shard_id: Picked<ShardId>, shards: u32) -> Result<ShardId, ConfigError> {
    let beyond = |id: &ShardId| format!("is {id}, but the genesis has shards 0 to {}", shards - 1);
    match shard_id.checked(|id| if *id < shards { Ok(()) } else { Err(beyond(id)) })?.optional() {
        Some(id) => Ok(id),
        None if shards == 1 => Ok(0),
        None => Err(ConfigError::NoShardId(shards)),
    }
}

fn of_other_shards(checks: &[Check], here: ShardId, shards: u32) -> Result<(), String> {
    for (place, Check { shard, grpc, .. }) in checks.iter().enumerate() {
        if *shard >= shards {
            return Err(format!("names shard {shard}, but the genesis has shards 0 to {}", shards - 1));
        } else if *shard == here {
            return Err(format!("names shard {shard}, which is this node's own: name a shard that sends to it"));
        } else if checks[..place].iter().any(|earlier| earlier.shard == *shard) {
            return Err(format!("names shard {shard} twice, and a shard has one checking node"));
        }
        let unusable = |cause| format!("of shard {shard} needs a grpc URL like \"http://127.0.0.1:26711\": {cause}");
        neurochain_proto::check_url(grpc).map_err(unusable)?;
    }
    Ok(())
}

/// The problem reads on from the name of the setting.
pub fn check_sentries(sentries: &[String]) -> Result<(), String> {
    if sentries.len() > MAX_SENTRIES {
        return Err(format!("has {} entries, and a node has at most {MAX_SENTRIES} sentries", sentries.len()));
    }
    sentries.iter().try_for_each(|sentry| check_host_port(sentry))
}

fn at_least_one(count: &u64) -> Result<(), String> {
    if *count == 0 { Err("must be at least 1".into()) } else { Ok(()) }
}

/// Chooses among the layers, and records each choice.
struct Layers<'a> {
    environment: &'a Environment,
    path: PathBuf,
    /// The line of each key in `config.toml`.
    lines: BTreeMap<String, usize>,
    in_force: Vec<InForce>,
}

/// A setting that some layer may have given, until its default completes it.
struct Picked<'a, T> {
    name: &'static str,
    value: Option<T>,
    origin: Origin,
    in_force: &'a mut Vec<InForce>,
}

impl<'a> Layers<'a> {
    fn new(path: PathBuf, environment: &'a Environment) -> Result<Self, FileError> {
        let text = read_text(&path)?;
        let keys: BTreeMap<Spanned<String>, IgnoredAny> =
            toml::from_str(&text).map_err(|cause| FileError::new(&path, cause.message()))?;
        let lines = keys.keys().map(|key| (key.get_ref().clone(), line_at(&text, key.span().start))).collect();
        Ok(Self { environment, path, lines, in_force: Vec::new() })
    }

    fn pick<T>(&mut self, name: &'static str, flag: Option<T>, file: Option<T>) -> Picked<'_, T> {
        let origin = match (&flag, self.lines.get(name)) {
            (Some(_), _) => Origin::Flag(name.replace('_', "-")),
            (None, Some(&line)) => Origin::File { path: self.path.clone(), line },
            (None, None) => Origin::Default,
        };
        Picked { name, value: flag.or(file), origin, in_force: &mut self.in_force }
    }

    /// Like `pick`, for the settings that the environment can also give.
    fn number<T>(&mut self, name: &'static str, flag: Option<T>, file: Option<T>) -> Result<Picked<'_, T>, ConfigError>
    where
        T: FromStr<Err = ParseIntError>,
    {
        let variable = Settings::variable(name);
        let value = if flag.is_some() { None } else { self.environment.number(&variable)? };
        let picked = self.pick(name, flag, file);
        Ok(if value.is_some() { Picked { value, origin: Origin::Variable(variable), ..picked } } else { picked })
    }

    fn check_apart(&self, grpc: SocketAddr, http: SocketAddr) -> Result<(), ConfigError> {
        let apis = self.in_force.iter().filter(|setting| ["grpc_listen", "http_listen"].contains(&setting.name));
        match apis.rev().find(|setting| setting.origin != Origin::Default) {
            Some(InForce { name, origin, .. }) if grpc == http && grpc.port() != 0 => {
                let problem = format!("puts gRPC and HTTP both on {grpc}");
                Err(ConfigError::Impossible { origin: origin.clone(), name, problem })
            }
            _ => Ok(()),
        }
    }
}

impl<T: Serialize> Picked<'_, T> {
    fn checked(self, check: impl FnOnce(&T) -> Result<(), String>) -> Result<Self, ConfigError> {
        match self.value.as_ref().map_or(Ok(()), check) {
            Ok(()) => Ok(self),
            Err(problem) => Err(ConfigError::Impossible { origin: self.origin, name: self.name, problem }),
        }
    }

    fn parsed_or<U>(self, default: T, parse: impl FnOnce(&T) -> Result<U, String>) -> Result<U, ConfigError> {
        let (origin, name) = (self.origin.clone(), self.name);
        parse(&self.or(default)).map_err(|problem| ConfigError::Impossible { origin, name, problem })
    }

    fn optional(self) -> Option<T> {
        let value = serde_json::to_value(&self.value).unwrap_or_default();
        self.in_force.push(InForce { name: self.name, value, origin: self.origin });
        self.value
    }

    fn or(self, default: T) -> T {
        Self { value: self.value.or(Some(default)), ..self }.optional().expect("it has a value or the default")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(f, "--{flag}"),
            Self::Variable(variable) => f.write_str(variable),
            Self::File { path, line } => write!(f, "{}: line {line}", path.display()),
            Self::Default => f.write_str("default"),
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
