//! The network file: the genesis, its restarts and each shard's endpoints, which is all a wallet or relayer needs.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::{FileError, keep_restart, read_genesis, read_restart, read_text, read_toml, write_new, write_whole};
use neurochain_shared::{Genesis, Restart, ShardId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShardEndpoints {
    pub id: ShardId,
    /// URLs of gRPC endpoints.
    pub grpc: Vec<String>,
    /// URLs of HTTP endpoints, for web pages and the TypeScript client.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<String>,
    /// `host:port` of QUIC endpoints, from which a new node finds the rest.
    #[serde(default)]
    pub peers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    /// Relative to the network file.
    genesis: PathBuf,
    /// Likewise.
    #[serde(default, skip_serializing)]
    restarts: Option<Spanned<Vec<String>>>,
    #[serde(default, skip_serializing)]
    stepped: bool,
    shards: Vec<ShardEndpoints>,
}

#[derive(Clone, Debug)]
pub struct NetworkFile {
    /// It has adopted the listed restarts.
    pub genesis: Genesis,
    pub genesis_path: PathBuf,
    /// A stepped devnet: no block comes until a test asks for one, and the chain can be reverted.
    pub stepped: bool,
    /// One for each shard of the genesis, in order, each with a gRPC endpoint.
    pub shards: Vec<ShardEndpoints>,
}

impl NetworkFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let (Written { genesis, restarts, stepped, mut shards }, folder) =
            (read_toml(path)?, path.parent().unwrap_or(path));
        let genesis_path = folder.join(genesis);
        let mut genesis = read_genesis(&genesis_path)?;
        for listed in restarts.iter().flat_map(Spanned::get_ref).map(|name| folder.join(name)) {
            genesis.adopt(read_restart(&listed)?).map_err(|cause| FileError::new(&listed, cause))?;
        }
        shards.sort_by_key(|shard| shard.id);
        check(&shards, genesis.spec().shards).map_err(|problem| FileError::new(path, problem))?;
        Ok(Self { genesis, genesis_path, stepped, shards })
    }

    /// Where wallets keep their journals on a stepped devnet, which reverts them with the chain.
    pub fn stepped_journals(&self) -> PathBuf {
        self.genesis_path.with_file_name("stepped-journals")
    }

    /// Sets `stepped`, leaving the rest of the text as it is.
    pub fn mark_stepped(path: &Path) -> Result<(), FileError> {
        if Self::read(path)?.stepped {
            Ok(())
        } else {
            write_whole(path, format!("stepped = true\n{}", read_text(path)?))
        }
    }

    /// For one who has the genesis already, and knows that it has `count` shards.
    pub fn read_endpoints(path: &Path, count: u32) -> Result<Vec<ShardEndpoints>, FileError> {
        let Written { mut shards, .. } = read_toml(path)?;
        shards.sort_by_key(|shard| shard.id);
        check(&shards, count).map_err(|problem| FileError::new(path, problem))?;
        Ok(shards)
    }

    /// `genesis` is the genesis file's path as seen from the new file.
    pub fn write(path: &Path, genesis: &Path, shards: Vec<ShardEndpoints>) -> Result<(), FileError> {
        let text = toml::to_string_pretty(&Written { genesis: genesis.into(), restarts: None, stepped: false, shards });
        write_new(path, text.map_err(|cause| FileError::new(path, cause))?.as_bytes(), 0o644)
    }

    /// Puts a copy of the restart beside the network file and lists it, leaving the rest of the text as it is.
    /// Returns the copy's name, or `None` if the restart was listed already.
    pub fn add_restart(path: &Path, restart: &Restart) -> Result<Option<String>, FileError> {
        let mut genesis = Self::read(path)?.genesis;
        if genesis.restarts_of(restart.domain.shard).iter().any(|listed| listed.hash() == restart.hash()) {
            return Ok(None);
        }
        genesis.adopt(restart.clone()).map_err(|cause| FileError::new(path, cause))?;
        let mut text = read_text(path)?;
        let Written { restarts, .. } = toml::from_str(&text).map_err(|cause| FileError::new(path, cause.message()))?;
        let name = keep_restart(path.parent().unwrap_or(path), restart)?;
        let quoted = toml::Value::from(name.as_str());
        match restarts {
            // Right after the bracket, where no comment or comma can be in the way.
            Some(list) => text.insert_str(list.span().start + 1, &format!("{quoted}, ")),
            None => text.insert_str(0, &format!("restarts = [{quoted}]\n")),
        }
        write_whole(path, &text)?;
        Ok(Some(name))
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
    let mut urls = shards
        .iter()
        .flat_map(|shard| shard.grpc.iter().map(|url| ("gRPC", url)).chain(shard.http.iter().map(|url| ("HTTP", url))));
    match urls.find(|(_, url)| !url.starts_with("http://") && !url.starts_with("https://")) {
        Some((api, url)) => Err(format!("the {api} endpoint {url:?} does not start with http:// or https://")),
        None => Ok(()),
    }
}
