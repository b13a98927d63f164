//! `devnet.json`: where a devnet's files and endpoints are.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use neurochain_files::{FileError, NetworkFile, limits, parse_versioned, read_key, read_text_up_to};
use neurochain_keyring::Signer;
use neurochain_shared::{Address, ShardId};
use serde::{Deserialize, Serialize};

use super::DevnetError;

pub(super) const FORMAT: u32 = 1;
pub(super) const LAYOUT_FILE: &str = "devnet.json";
pub(super) const NETWORK_FILE: &str = "network.toml";

/// Its paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub(super) format: u32,
    pub network: PathBuf,
    /// By shard, each shard's validators before its observers.
    pub nodes: Vec<NodeEntry>,
    pub relayer: RelayerEntry,
    pub accounts: Vec<AccountEntry>,
    /// The URL of a stepped devnet's controls. Others have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
    /// The faucet's URL, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faucet: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Validator,
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEntry {
    pub name: String,
    pub shard: ShardId,
    pub role: Role,
    /// Its funded `.node` account. An observer's has no stake, so it can register as a validator.
    pub address: Address,
    /// The key of that account.
    pub owner_key: PathBuf,
    pub home: PathBuf,
    pub log: PathBuf,
    pub http: String,
    pub grpc: String,
    pub quic: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelayerEntry {
    pub log: PathBuf,
    pub http: String,
}

/// A funded account whose key needs no passphrase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountEntry {
    pub name: String,
    pub shard: ShardId,
    pub address: Address,
    pub key: PathBuf,
}

impl Layout {
    pub fn exists(dir: &Path) -> bool {
        dir.join(LAYOUT_FILE).exists()
    }

    /// Reads `devnet.json`, and first corrects it if the folder was moved or copied.
    pub fn read(dir: &Path) -> Result<Self, DevnetError> {
        if !Self::exists(dir) {
            return Err(DevnetError::NotADevnet(dir.into()));
        }
        let path = dir.join(LAYOUT_FILE);
        let mut layout: Self = parse_versioned(&path, &read_text_up_to(&path, limits::LIST_BYTES)?)?;
        let dir = dir.canonicalize().map_err(|cause| FileError::new(dir, cause))?;
        if layout.dir() != dir {
            layout.move_to(&dir);
            layout.write()?;
        }
        Ok(layout)
    }

    pub fn dir(&self) -> &Path {
        self.network.parent().unwrap_or(&self.network)
    }

    pub fn network_file(&self) -> Result<NetworkFile, FileError> {
        NetworkFile::read(&self.network)
    }

    pub fn node(&self, name: &str) -> Option<&NodeEntry> {
        self.nodes.iter().find(|node| node.name == name)
    }

    pub fn nodes_of(&self, shard: ShardId) -> impl Iterator<Item = &NodeEntry> {
        self.nodes.iter().filter(move |node| node.shard == shard)
    }

    pub fn accounts_of(&self, shard: ShardId) -> impl Iterator<Item = &AccountEntry> {
        self.accounts.iter().filter(move |account| account.shard == shard)
    }

    pub fn shards(&self) -> u32 {
        self.nodes.last().map_or(0, |node| node.shard.saturating_add(1))
    }

    /// The number of nodes with this role on each shard.
    pub fn count(&self, role: Role) -> usize {
        self.nodes_of(0).filter(|node| node.role == role).count()
    }

    /// By a rename, so that a script that waits for the file never sees half of it.
    pub(super) fn write(&self) -> Result<(), FileError> {
        let (path, draft) = (self.dir().join(LAYOUT_FILE), self.dir().join(format!("{LAYOUT_FILE}.new")));
        let text = serde_json::to_string_pretty(self).map_err(|cause| FileError::new(&path, cause))?;
        let written = std::fs::write(&draft, text + "\n").and_then(|()| std::fs::rename(&draft, &path));
        written.map_err(|cause| FileError::new(&path, cause))
    }

    fn move_to(&mut self, dir: &Path) {
        let old = self.dir().to_owned();
        let of_nodes = self.nodes.iter_mut().flat_map(|node| [&mut node.home, &mut node.owner_key, &mut node.log]);
        let keys = self.accounts.iter_mut().map(|account| &mut account.key);
        for path in of_nodes.chain(keys).chain([&mut self.network, &mut self.relayer.log]) {
            if let Ok(within) = path.strip_prefix(&old) {
                *path = dir.join(within);
            }
        }
    }
}

impl NodeEntry {
    pub fn owner(&self) -> Result<Signer, FileError> {
        Ok(Signer { address: self.address, key: read_key(&self.owner_key)? })
    }
}

impl AccountEntry {
    pub fn signer(&self) -> Result<Signer, FileError> {
        Ok(Signer { address: self.address, key: read_key(&self.key)? })
    }
}

pub(super) fn log_path(dir: &Path, name: &str) -> PathBuf {
    dir.join("logs").join(format!("{name}.log"))
}

pub(super) fn url(address: SocketAddr) -> String {
    format!("http://{address}")
}

/// The inverse of [`url`].
pub(super) fn socket(url: &str) -> Option<SocketAddr> {
    url.strip_prefix("http://")?.parse().ok()
}
