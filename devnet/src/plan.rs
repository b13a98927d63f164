//! Making a devnet's folder: new keys, the genesis, each node's home and the network file.

use std::fs;
use std::net::UdpSocket;
use std::path::Path;

use neurochain_files::{FileError, NetworkFile, ShardEndpoints, write_genesis, write_key};
use neurochain_node::config::{self, Check, KEYS_DIR, Settings};
use neurochain_shared::limits::MAX_SHARDS;
use neurochain_shared::{
    Address, Amount, Genesis, GenesisAccount, GenesisError, GenesisProtocol, GenesisSpec, GenesisValidator, Parameters,
    SecretKey, ShardId,
};

use super::faucet;
use super::layout::{FORMAT, LAYOUT_FILE, NETWORK_FILE, log_path, url};
use super::ports::{self, Ports};
use super::{AccountEntry, DevnetError, Layout, NodeEntry, RELAYER, RelayerEntry, Role};

/// What each account of `devnet.json`, and each node's own, starts with.
pub const STARTING_BALANCE: Amount = Amount::from_nro(1_000_000);
pub(super) const MAX_NODES: u64 = 256;

const STAKE: Amount = Amount::from_nro(20_000);
const GENESIS_FILE: &str = "genesis.json";
pub(super) const ACCOUNTS_DIR: &str = "accounts";
const NAMES: [&str; 8] = ["alice", "bob", "carol", "dave", "erin", "frank", "grace", "heidi"];

/// What a new devnet is to be. Counts are per shard.
#[derive(Clone, Debug)]
pub struct Plan {
    pub shards: u32,
    pub validators: usize,
    pub observers: usize,
    /// Each validator checks every other shard, against the validator of the same number there.
    pub checked: bool,
    /// Funded accounts with key files.
    pub accounts: usize,
    /// One more such account on each shard, from which `devnet up` gives coins away.
    pub faucet: bool,
    /// The stakes of each shard's first validators. The others have 20,000 NRO.
    pub stakes: Vec<Amount>,
    pub parameters: Parameters,
    /// `None` for a network as the first release made it.
    pub protocol: Option<GenesisProtocol>,
    pub reward_pool: Amount,
    /// More accounts for the genesis, whose keys the caller has.
    pub funded: Vec<GenesisAccount>,
    /// For every node's `config.toml`, apart from its shard, role, addresses and peers.
    pub settings: Settings,
}

struct NewNode {
    entry: NodeEntry,
    owner_key: SecretKey,
    consensus_key: SecretKey,
    stake: Amount,
    ports: Ports,
}

impl Plan {
    pub fn new(shards: u32, validators: usize) -> Self {
        Self {
            shards,
            validators,
            observers: 0,
            checked: false,
            accounts: 2,
            faucet: false,
            stakes: Vec::new(),
            parameters: Parameters { epoch_blocks: 100, ..Parameters::default() },
            protocol: Some(GenesisProtocol { absence_blocks: 100, ..GenesisProtocol::default() }),
            reward_pool: Amount::from_nro(100_000),
            funded: Vec::new(),
            settings: Settings::default(),
        }
    }

    /// Sets each node's least waits before a block with work in it, and before an empty one.
    pub fn pace(mut self, block_ms: u32, empty_block_ms: u32) -> Self {
        (self.settings.block_ms, self.settings.empty_block_ms) = (Some(block_ms), Some(empty_block_ms));
        self
    }

    pub fn parameters(mut self, change: impl FnOnce(&mut Parameters)) -> Self {
        change(&mut self.parameters);
        self
    }

    /// Writes the devnet into `dir`. It overwrites nothing, and writes nothing for an impossible plan.
    pub fn lay_out(&self, dir: &Path) -> Result<Layout, DevnetError> {
        Ok(self.lay_out_claiming(dir)?.0)
    }

    /// Also returns the claims on its ports.
    pub(super) fn lay_out_claiming(&self, dir: &Path) -> Result<(Layout, Vec<UdpSocket>), DevnetError> {
        let mut ports = ports::reserve(self.node_count()? + 1)?;
        let relayer = ports.pop().expect("one more was reserved");
        let nodes: Vec<_> = ports.into_iter().enumerate().map(|(index, ports)| self.node(index, ports)).collect();
        let accounts: Vec<_> = (0..self.accounts * self.shards as usize).map(|index| self.account(index)).collect();
        let faucets: Vec<_> =
            (0..self.shards).filter(|_| self.faucet).map(|shard| self.key_on(shard, Address::owner)).collect();
        let funded = accounts.iter().map(|(_, key)| key).chain(&faucets).map(SecretKey::address);
        let genesis = self.genesis(&nodes, funded)?;

        let names = [LAYOUT_FILE, GENESIS_FILE, NETWORK_FILE, ACCOUNTS_DIR].into_iter();
        let homes = nodes.iter().map(|node| node.entry.name.as_str());
        if let Some(path) = names.chain(homes).map(|name| dir.join(name)).find(|path| path.exists()) {
            return Err(FileError::new(&path, "it already exists: give a new devnet a folder of its own").into());
        }
        make_dir(dir)?;
        let dir = &dir.canonicalize().map_err(|cause| FileError::new(dir, cause))?;
        write_genesis(&dir.join(GENESIS_FILE), &genesis)?;
        make_dir(&dir.join(ACCOUNTS_DIR))?;
        (0..).zip(&faucets).try_for_each(|(shard, key)| write_key(&dir.join(faucet::key_path(shard)), key))?;
        let layout = Layout {
            format: FORMAT,
            network: dir.join(NETWORK_FILE),
            nodes: nodes.iter().map(|node| self.write_home(dir, node, &nodes)).collect::<Result<_, _>>()?,
            relayer: RelayerEntry { log: log_path(dir, RELAYER), http: url(relayer.http) },
            accounts: accounts.into_iter().map(|account| write_account(dir, account)).collect::<Result<_, _>>()?,
            control: None,
            // A relayer needs only one of its two ports.
            faucet: self.faucet.then(|| url(relayer.grpc)),
        };
        let endpoints = (0..self.shards).map(|id| ShardEndpoints {
            id,
            grpc: layout.nodes_of(id).map(|node| node.grpc.clone()).collect(),
            http: layout.nodes_of(id).map(|node| node.http.clone()).collect(),
            peers: layout.nodes_of(id).map(|node| node.quic.to_string()).collect(),
        });
        NetworkFile::write(&layout.network, GENESIS_FILE.as_ref(), endpoints.collect())?;
        for copy in layout.nodes.iter().map(|node| node.home.join(config::NETWORK_FILE)) {
            fs::copy(&layout.network, &copy).map_err(|cause| FileError::new(&copy, cause))?;
        }
        layout.write()?;
        Ok((layout, nodes.into_iter().map(|node| node.ports.claim).chain([relayer.claim]).collect()))
    }

    fn node_count(&self) -> Result<usize, DevnetError> {
        if !(1..=MAX_SHARDS).contains(&self.shards) {
            return Err(GenesisError::Shards(self.shards).into());
        }
        let count = (self.validators.saturating_add(self.observers) as u64).saturating_mul(self.shards.into());
        if count > MAX_NODES { Err(DevnetError::TooManyNodes(count)) } else { Ok(count as usize) }
    }

    fn key_on(&self, shard: ShardId, account: fn(Address) -> Address) -> SecretKey {
        SecretKey::generate_where(|address| account(address).shard(self.shards) == shard)
    }

    /// Its paths are relative until it is written.
    fn node(&self, index: usize, ports: Ports) -> NewNode {
        let per_shard = self.validators + self.observers;
        let (shard, index) = ((index / per_shard) as ShardId, index % per_shard);
        let (role, name) = match index.checked_sub(self.validators) {
            None => (Role::Validator, format!("shard-{shard}-node-{index}")),
            Some(index) => (Role::Observer, format!("shard-{shard}-observer-{index}")),
        };
        let owner_key = self.key_on(shard, Address::validator);
        let entry = NodeEntry {
            shard,
            role,
            address: owner_key.address().validator(),
            owner_key: Path::new(ACCOUNTS_DIR).join(format!("{name}.key")),
            home: name.clone().into(),
            log: log_path("".as_ref(), &name),
            http: url(ports.http),
            grpc: url(ports.grpc),
            quic: ports.quic,
            name,
        };
        let stake = self.stakes.get(index).copied().unwrap_or(STAKE);
        NewNode { entry, owner_key, consensus_key: SecretKey::generate(), stake, ports }
    }

    /// The accounts go round the shards, so that alice and bob are on different ones.
    fn account(&self, index: usize) -> (AccountEntry, SecretKey) {
        let shard = (index % self.shards as usize) as ShardId;
        let name = NAMES.get(index).map_or_else(|| format!("user-{index}"), ToString::to_string);
        let (key, path) = (self.key_on(shard, Address::owner), Path::new(ACCOUNTS_DIR).join(format!("{name}.key")));
        (AccountEntry { name, shard, address: key.address(), key: path }, key)
    }

    fn genesis(&self, nodes: &[NewNode], accounts: impl Iterator<Item = Address>) -> Result<Genesis, GenesisError> {
        let validators = nodes.iter().filter(|node| node.entry.role == Role::Validator).map(|node| GenesisValidator {
            address: node.entry.address,
            stake: node.stake,
            consensus_key: node.consensus_key.public_key().clone(),
        });
        let owners = nodes.iter().map(|node| node.entry.address).chain(accounts);
        let funded = owners.map(|address| GenesisAccount { address, balance: STARTING_BALANCE });
        Genesis::new(GenesisSpec {
            name: "devnet".into(),
            shards: self.shards,
            parameters: self.parameters,
            protocol: self.protocol,
            reward_pool: self.reward_pool,
            validators: validators.collect(),
            accounts: funded.chain(self.funded.iter().cloned()).collect(),
        })
    }

    fn checks(&self, node: &NodeEntry, all: &[NewNode]) -> Option<Vec<Check>> {
        let per_shard = self.validators + self.observers;
        let number = all.iter().position(|other| other.entry.name == node.name)? % per_shard;
        let others = all.iter().skip(number).step_by(per_shard).filter(|other| other.entry.shard != node.shard);
        let checks = others.map(|other| Check {
            shard: other.entry.shard,
            grpc: other.entry.grpc.clone(),
            trust_votes_until: None,
        });
        (self.checked && node.role == Role::Validator).then(|| checks.collect())
    }

    fn write_home(&self, dir: &Path, node: &NewNode, all: &[NewNode]) -> Result<NodeEntry, FileError> {
        let NodeEntry { home, owner_key, log, .. } = &node.entry;
        let entry = NodeEntry {
            home: dir.join(home),
            owner_key: dir.join(owner_key),
            log: dir.join(log),
            ..node.entry.clone()
        };
        make_dir(&entry.home.join(KEYS_DIR))?;
        write_key(&entry.home.join(KEYS_DIR).join("consensus.key"), &node.consensus_key)?;
        write_key(&entry.owner_key, &node.owner_key)?;
        let genesis = entry.home.join(GENESIS_FILE);
        fs::copy(dir.join(GENESIS_FILE), &genesis).map_err(|cause| FileError::new(&genesis, cause))?;

        let is_peer = |other: &&NodeEntry| {
            other.shard == entry.shard && other.role == Role::Validator && other.name != entry.name
        };
        let peers = all.iter().map(|other| &other.entry).filter(is_peer).map(|peer| peer.quic.to_string());
        let settings = Settings {
            shard_id: (self.shards > 1).then_some(entry.shard),
            observer: (entry.role == Role::Observer).then_some(true),
            min_validators: self.settings.min_validators.or(Some(self.validators)),
            quic_listen: Some(node.ports.quic),
            peers: Some(peers.collect()),
            grpc_listen: Some(node.ports.grpc),
            http_listen: Some(node.ports.http),
            cors_origins: self.settings.cors_origins.clone().or_else(|| Some(vec!["*".into()])),
            check: self.checks(&entry, all),
            ..self.settings.clone()
        };
        settings.write(&entry.home)?;
        Ok(entry)
    }
}

fn write_account(dir: &Path, (entry, key): (AccountEntry, SecretKey)) -> Result<AccountEntry, FileError> {
    let entry = AccountEntry { key: dir.join(entry.key), ..entry };
    write_key(&entry.key, &key)?;
    Ok(entry)
}

fn make_dir(path: &Path) -> Result<(), FileError> {
    fs::create_dir_all(path).map_err(|cause| FileError::new(path, cause))
}
