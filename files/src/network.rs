//! The network file: the genesis and each shard's endpoints, which is all a wallet or relayer needs.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{FileError, read_genesis, read_toml, write_new};
use neurochain_shared::{Genesis, ShardId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShardEndpoints {
    pub id: ShardId,
    /// URLs of gRPC endpoints.
    pub grpc: Vec<String>,
    /// `host:port` of QUIC endpoints, from which a new node finds the rest.
    #[serde(default)]
    pub peers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    /// Relative to the network file.
    genesis: PathBuf,
    shards: Vec<ShardEndpoints>,
}

#[derive(Clone, Debug)]
pub struct NetworkFile {
    pub genesis: Genesis,
    pub genesis_path: PathBuf,
    /// One for each shard of the genesis, in order, each with a gRPC endpoint.
    pub shards: Vec<ShardEndpoints>,
}

impl NetworkFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let Written { genesis, mut shards } = read_toml(path)?;
        let genesis_path = path.parent().unwrap_or(path).join(genesis);
        let genesis = read_genesis(&genesis_path)?;
        shards.sort_by_key(|shard| shard.id);
        check(&shards, genesis.spec().shards).map_err(|problem| FileError::new(path, problem))?;
        Ok(Self { genesis, genesis_path, shards })
    }

    /// `genesis` is the genesis file's path as seen from the new file.
    pub fn write(path: &Path, genesis: &Path, shards: Vec<ShardEndpoints>) -> Result<(), FileError> {
        let text = toml::to_string_pretty(&Written { genesis: genesis.into(), shards });
        write_new(path, text.map_err(|cause| FileError::new(path, cause))?.as_bytes(), 0o644)
    }
}

/// Checks the form of a QUIC endpoint. The problem reads on from the name of the setting.
pub fn check_host_port(endpoint: &str) -> Result<(), String> {
    let is_name = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let well_formed = endpoint.rsplit_once(':').is_some_and(|(host, port)| {
        port.parse::<NonZeroU16>().is_ok() && (is_name(host) || endpoint.parse::<SocketAddr>().is_ok())
    });
    if well_formed { Ok(()) } else { Err(format!("has {endpoint:?}, which is not host:port, like 192.0.2.1:26700")) }
}

fn check(shards: &[ShardEndpoints], count: u32) -> Result<(), String> {
    if let Some(extra) = shards.iter().find(|shard| shard.id >= count) {
        return Err(format!("it lists shard {}, but the genesis has shards 0 to {}", extra.id, count - 1));
    }
    if let Some(pair) = shards.windows(2).find(|pair| pair[0].id == pair[1].id) {
        return Err(format!("it lists shard {} twice", pair[0].id));
    }
    if let Some(id) = (0..count).find(|id| !shards.iter().any(|shard| shard.id == *id && !shard.grpc.is_empty())) {
        return Err(format!("it lists no gRPC endpoint for shard {id}"));
    }
    for shard in shards {
        let peers = shard.peers.iter().try_for_each(|peer| check_host_port(peer));
        peers.map_err(|problem| format!("peers of shard {} {problem}", shard.id))?;
    }
    let mut urls = shards.iter().flat_map(|shard| &shard.grpc);
    match urls.find(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        Some(url) => Err(format!("the gRPC endpoint {url:?} does not start with http:// or https://")),
        None => Ok(()),
    }
}
