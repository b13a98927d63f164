//! Setting up a node's home. Each step can be repeated, and none replaces a key, a genesis or a setting.

use std::fs::{self, DirBuilder};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use neurochain_ceremony::{Entry, SignedEntry, read_entry, write_entry};
use neurochain_files::{
    FileError, NetworkFile, keep_restart, read_genesis, read_key, read_restarts, read_text, read_toml, write_genesis,
    write_key, write_whole,
};
use neurochain_shared::{Genesis, Hash, SecretKey, ShardId};
use serde::Serialize;

use crate::config::{CONFIG_FILE, DATA_DIR, KEYS_DIR, NODE_KEY_FILE, RESTARTS_DIR, Settings, key_paths};

pub const CONSENSUS_KEY_FILE: &str = "consensus.key";
const ENTRY_FILE: &str = "entry.json";
pub(crate) const GENESIS_FILE: &str = "genesis.json";

/// A folder that is, or is to become, a node's home.
pub struct NewHome(pub PathBuf);

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the network has {0} shards: choose one with --shard")]
    NoShard(u32),
    #[error("there is no shard {shard}: the network has shards 0 to {}", shards - 1)]
    NoSuchShard { shard: ShardId, shards: u32 },
    #[error("the network file lists no peers for shard {0}: name a node of that shard with --peers HOST:PORT")]
    NoPeers(ShardId),
}

/// What a home is after it has joined a network.
pub struct Joined {
    pub shard: ShardId,
    /// Its entry, which the genesis was found to hold.
    pub entry: Option<Entry>,
    /// The shard's restarts that the network file lists, and that the home was not given since it has a chain.
    pub unadopted: Vec<Hash>,
}

/// The shard that a node is to run. Only a network of one leaves no choice.
pub fn choose_shard(shard: Option<ShardId>, shards: u32) -> Result<ShardId, HomeError> {
    match shard.or((shards == 1).then_some(0)) {
        None => Err(HomeError::NoShard(shards)),
        Some(shard) if shard >= shards => Err(HomeError::NoSuchShard { shard, shards }),
        Some(shard) => Ok(shard),
    }
}

/// Where to listen so as to be reached at a `host:port`: on every interface, unless the host is loopback.
pub fn listen_address(host_port: &str) -> Option<SocketAddr> {
    let (host, port) = host_port.rsplit_once(':')?;
    let ip = match host_port.parse::<SocketAddr>() {
        Ok(socket) if socket.ip().is_loopback() => socket.ip(),
        Ok(SocketAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        _ if host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    Some(SocketAddr::new(ip, port.parse().ok()?))
}

impl NewHome {
    pub fn consensus_key_path(&self) -> PathBuf {
        self.0.join(KEYS_DIR).join(CONSENSUS_KEY_FILE)
    }

    pub fn entry_path(&self) -> PathBuf {
        self.0.join(ENTRY_FILE)
    }

    /// The key by which its signer knows the node. `None` if it has no signer.
    pub fn node_key_path(&self) -> Result<Option<PathBuf>, FileError> {
        Ok(self.settings()?.signer.map(|_| self.0.join(KEYS_DIR).join(NODE_KEY_FILE)))
    }

    pub fn consensus_key_paths(&self) -> Result<Vec<PathBuf>, FileError> {
        let (folder, node_key) = (self.0.join(KEYS_DIR), self.node_key_path()?);
        let paths = if folder.exists() { key_paths(&folder)? } else { Vec::new() };
        Ok(paths.into_iter().filter(|path| Some(path) != node_key.as_ref()).collect())
    }

    /// The genesis and the shard. `None` until it has joined a network.
    pub fn chain(&self) -> Result<Option<(Genesis, ShardId)>, HomeError> {
        let path = self.genesis_path()?;
        let Some(genesis) = path.exists().then(|| read_genesis(&path)).transpose()? else { return Ok(None) };
        let shard = choose_shard(self.settings()?.shard_id, genesis.spec().shards)?;
        Ok(Some((genesis, shard)))
    }

    /// Adds settings, and returns the key that the home has or gets.
    pub fn set_up(&self, settings: &Settings) -> Result<SecretKey, FileError> {
        self.add_settings(settings)?;
        self.make_key()
    }

    /// Readies the home for a ceremony.
    pub fn prepare(&self, settings: &Settings) -> Result<(), FileError> {
        if self.genesis_path()?.exists() {
            return Err(FileError::new(&self.0, "it has already joined a network: use another folder for a new one"));
        }
        self.add_settings(settings)
    }

    pub fn keep_entry(&self, entry: &SignedEntry) -> Result<(), FileError> {
        write_entry(&self.entry_path(), entry)
    }

    /// Gives the home the network's genesis, its shard's peers and restarts, and a key if it has none.
    pub fn join(&self, network: &NetworkFile, mut settings: Settings) -> Result<Joined, HomeError> {
        let (genesis, genesis_path, present) = (&network.genesis, self.genesis_path()?, self.settings()?);
        holds_genesis(&genesis_path, genesis)?;
        let entry = self.entry_within(genesis)?;
        let has_signer = settings.signer.is_some() || present.signer.is_some();
        if entry.is_some() && !has_signer && self.consensus_key_paths()?.is_empty() {
            let advice = "put it beside the keys/ folder that holds its consensus key, or pass --signer";
            return Err(FileError::new(&self.entry_path(), format!("this home has no key for it: {advice}")).into());
        }
        let shard = choose_shard(settings.shard_id.or(present.shard_id), genesis.spec().shards)?;
        settings.shard_id = Some(shard);
        let is_hidden = [&settings, &present].iter().any(|layer| layer.sentries.iter().flatten().next().is_some());
        if settings.peers.is_none() && present.peers.is_none() && !is_hidden {
            let mut peers = network.shards[shard as usize].peers.clone();
            if peers.is_empty() {
                return Err(HomeError::NoPeers(shard));
            }
            let own = settings.quic_advertise.as_ref().or(present.quic_advertise.as_ref());
            peers.retain(|peer| Some(peer) != own);
            settings.peers = Some(peers);
        }
        self.set_up(&settings)?;
        keep_genesis(&genesis_path, genesis)?;
        Ok(Joined { shard, entry, unadopted: self.take_restarts(genesis, shard)? })
    }

    /// A node that has run may know a block that a restart would undo, so it adopts one only by that command.
    fn take_restarts(&self, genesis: &Genesis, shard: ShardId) -> Result<Vec<Hash>, FileError> {
        let (folder, mut lacking) = (self.0.join(RESTARTS_DIR), genesis.restarts_of(shard));
        let held = read_restarts(&folder)?;
        lacking.retain(|restart| held.iter().all(|(_, held)| held.hash() != restart.hash()));
        if ["journal", "blocks"].iter().any(|log| self.0.join(DATA_DIR).join(log).exists()) {
            return Ok(lacking.iter().map(|restart| restart.hash()).collect());
        }
        lacking.iter().try_for_each(|restart| keep_restart(&folder, restart).map(drop))?;
        Ok(Vec::new())
    }

    /// A coordinator could change or drop an entry, so its operator checks.
    fn entry_within(&self, genesis: &Genesis) -> Result<Option<Entry>, FileError> {
        let (path, spec) = (self.entry_path(), genesis.spec());
        if !path.exists() {
            return Ok(None);
        }
        let entry = read_entry(&path)?;
        let listed = spec.validators.iter().find(|validator| validator.address == entry.address);
        let difference = match listed {
            _ if (&spec.name, spec.shards) != (&entry.network, entry.shards) => {
                format!("is for network {:?} with shards = {}", spec.name, spec.shards)
            }
            None => "leaves this validator out".into(),
            Some(listed) if listed.stake != entry.stake => format!("has a stake of {}", listed.stake),
            Some(listed) if listed.consensus_key != entry.consensus_key => "has another consensus key".into(),
            Some(_) => return Ok(Some(entry)),
        };
        let advice = "ask the coordinator, or remove this file to join anyway";
        Err(FileError::new(&path, format!("the genesis does not match this entry, since it {difference}: {advice}")))
    }

    fn settings(&self) -> Result<Settings, FileError> {
        if self.0.join(CONFIG_FILE).exists() { Settings::read(&self.0) } else { Ok(Settings::default()) }
    }

    fn genesis_path(&self) -> Result<PathBuf, FileError> {
        Ok(self.0.join(self.settings()?.genesis.unwrap_or(GENESIS_FILE.into())))
    }

    fn add_settings(&self, settings: &Settings) -> Result<(), FileError> {
        add_settings(&self.0.join(CONFIG_FILE), settings)
    }

    /// Makes the key that the home needs, unless it has it: a consensus key, or with a signer the node's own.
    fn make_key(&self) -> Result<SecretKey, FileError> {
        create_private(&self.0.join(KEYS_DIR))?;
        key_at(&self.node_key_path()?.unwrap_or_else(|| self.consensus_key_path()))
    }
}

/// Puts new settings above the file's text, which keeps its comments and stays clear of its tables.
pub(crate) fn add_settings(path: &Path, settings: &impl Serialize) -> Result<(), FileError> {
    let (present, text) = match path.exists() {
        true => (read_toml::<toml::Table>(path)?, read_text(path)?),
        false => Default::default(),
    };
    let mut added = String::new();
    for (name, wanted) in toml::Table::try_from(settings).map_err(|cause| FileError::new(path, cause))? {
        match present.get(&name) {
            None => added += &format!("{name} = {wanted}\n"),
            Some(value) if *value == wanted => {}
            Some(value) => {
                let problem = format!("it has {name} = {value}, not {wanted}: change or remove that line first");
                return Err(FileError::new(path, problem));
            }
        }
    }
    if added.is_empty() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private)?;
    write_whole(path, added + &text)
}

/// Whether the file is there. One of another network is an error.
fn holds_genesis(path: &Path, genesis: &Genesis) -> Result<bool, FileError> {
    let held = path.exists().then(|| read_genesis(path)).transpose()?.map(|held| held.hash());
    match held.filter(|held| *held != genesis.hash()) {
        Some(other) => Err(FileError::new(
            path,
            format!("it is of another network (genesis {other:.12}, not {:.12})", genesis.hash()),
        )),
        None => Ok(held.is_some()),
    }
}

pub(crate) fn keep_genesis(path: &Path, genesis: &Genesis) -> Result<(), FileError> {
    if holds_genesis(path, genesis)? { Ok(()) } else { write_genesis(path, genesis) }
}

/// Made if there is none.
pub(crate) fn key_at(path: &Path) -> Result<SecretKey, FileError> {
    if !path.exists() {
        write_key(path, &SecretKey::generate())?;
    }
    read_key(path)
}

pub(crate) fn create_private(dir: &Path) -> Result<(), FileError> {
    let parents = dir.parent().map_or(Ok(()), fs::create_dir_all);
    let created = parents.and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(dir));
    created.map_err(|cause| FileError::new(dir, cause))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_loopback_endpoint_stays_on_loopback() {
        for (endpoint, listen) in [
            ("a.example.org:1", "0.0.0.0:1"),
            ("192.0.2.1:2", "0.0.0.0:2"),
            ("[2001:db8::1]:3", "[::]:3"),
            ("127.0.0.2:4", "127.0.0.2:4"),
            ("localhost:5", "127.0.0.1:5"),
        ] {
            assert_eq!(super::listen_address(endpoint), listen.parse().ok());
        }
    }
}
