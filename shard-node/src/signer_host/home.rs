//! The signer's folder: its settings, keys and genesis, and the record, which only the holder of its lock may touch.

use std::fs::{File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_files::limits::SMALL_BYTES;
use neurochain_files::{FileError, keep_restart, read_bytes, read_genesis, read_restarts, read_toml, write_whole};
use neurochain_shared::{Address, Domain, Genesis, Hash, SecretKey, ShardId, decode, encode};
use serde::{Deserialize, Serialize};

use crate::config::{KEYS_DIR, RESTARTS_DIR, key_paths};
use crate::home::{GENESIS_FILE, HomeError, add_settings, choose_shard, create_private, keep_genesis, key_at};
use crate::signer::{Handover, Keep, Record, Signatory};

const SETTINGS_FILE: &str = "signer.toml";
const IDENTITY_FILE: &str = "identity.key";
const RECORD_FILE: &str = "record";
const SET_FILE: &str = "validators";
const LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::UNSPECIFIED, 26704);
/// Starts both binary files, and names their format.
const MAGIC: &[u8] = b"neurochain signer 1\n";
/// The `first_height` of a record that waits for the operator's word.
const UNKNOWN: u64 = u64::MAX;

/// `signer.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignerSettings {
    pub shard_id: Option<ShardId>,
    pub listen: Option<SocketAddr>,
    /// The keys of the nodes that may ask.
    pub nodes: Option<Vec<Address>>,
}

pub struct SignerHome(pub PathBuf);

/// A home that is fit to sign from. No other signer can start on it while this lives.
pub struct OpenHome {
    pub(super) home: SignerHome,
    pub(super) listen: SocketAddr,
    pub(super) nodes: Vec<Address>,
    pub(super) identity: SecretKey,
    genesis: Genesis,
    shard: ShardId,
    record: Record,
    _lock: File,
}

impl SignerHome {
    pub fn keys_dir(&self) -> PathBuf {
        self.0.join(KEYS_DIR)
    }

    pub fn key_paths(&self) -> Result<Vec<PathBuf>, FileError> {
        key_paths(&self.keys_dir())
    }

    /// Makes what is missing, and replaces nothing. Returns the key by which nodes know the signer.
    pub fn prepare(&self, mut settings: SignerSettings, genesis: Option<&Genesis>) -> Result<Address, HomeError> {
        if let Some(genesis) = genesis {
            let shard = choose_shard(settings.shard_id.or(self.settings()?.shard_id), genesis.spec().shards)?;
            settings.shard_id = Some(shard);
        }
        create_private(&self.0)?;
        create_private(&self.keys_dir())?;
        add_settings(&self.0.join(SETTINGS_FILE), &settings)?;
        if let Some((genesis, shard)) = genesis.zip(settings.shard_id) {
            keep_genesis(&self.0.join(GENESIS_FILE), genesis)?;
            for restart in genesis.restarts_of(shard) {
                keep_restart(&self.0.join(RESTARTS_DIR), &restart)?;
            }
        }
        Ok(key_at(&self.0.join(IDENTITY_FILE))?.address())
    }

    /// Before the home's first key is made, which has signed nothing.
    pub fn begin_record(&self) -> Result<(), FileError> {
        let _lock = self.lock()?;
        if self.0.join(RECORD_FILE).exists() { Ok(()) } else { self.write(RECORD_FILE, &Record::default()) }
    }

    /// Before a key is added that may have signed elsewhere. The signer then waits for [`Self::sign_from`].
    pub fn hold_record(&self) -> Result<(), FileError> {
        self.set_first_height(UNKNOWN, None).map(drop)
    }

    /// Takes the operator's word that nothing was signed from `height` on, but what the record still shows.
    /// Returns the last height at which that has signed.
    pub fn sign_from(&self, height: u64) -> Result<u64, FileError> {
        let (genesis, shard) = self.require_chain()?;
        self.set_first_height(height, Some(genesis.network().domain(shard)))
    }

    fn set_first_height(&self, height: u64, domain: Option<Domain>) -> Result<u64, FileError> {
        let _lock = self.lock()?;
        let usable = self.read::<Record>(RECORD_FILE).ok().filter(|record| domain.is_none_or(|it| record.is_of(it)));
        let mut record = usable.unwrap_or_default();
        record.first_height = height;
        self.write(RECORD_FILE, &record).map(|()| record.height())
    }

    /// The genesis with the home's restarts, and the shard. `None` until it has joined a network.
    pub fn chain(&self) -> Result<Option<(Genesis, ShardId)>, FileError> {
        let path = self.0.join(GENESIS_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let mut genesis = read_genesis(&path)?;
        for (path, restart) in read_restarts(&self.0.join(RESTARTS_DIR))? {
            genesis.adopt(restart).map_err(|cause| FileError::new(&path, cause))?;
        }
        let last = genesis.spec().shards - 1;
        let shard = choose_shard(self.settings()?.shard_id, last + 1).map_err(|_| {
            FileError::new(&self.0.join(SETTINGS_FILE), format!("it needs a shard_id from 0 to {last}"))
        })?;
        Ok(Some((genesis, shard)))
    }

    fn require_chain(&self) -> Result<(Genesis, ShardId), FileError> {
        let advice = "it has no genesis: run `neurochain signer init` on it with --network FILE";
        self.chain()?.ok_or_else(|| FileError::new(&self.0, advice))
    }

    /// Checks all that needs no passphrase.
    pub fn open(self) -> Result<OpenHome, FileError> {
        let (lock, settings_path) = (self.lock()?, self.0.join(SETTINGS_FILE));
        let SignerSettings { listen, nodes, .. } = read_toml(&settings_path)?;
        let no_nodes =
            "it lists no nodes: add the key that `neurochain init --signer` prints, as nodes = [\"nro1...\"]";
        let nodes = nodes.filter(|nodes| !nodes.is_empty()).ok_or_else(|| FileError::new(&settings_path, no_nodes))?;
        let (genesis, shard) = self.require_chain()?;
        if self.key_paths()?.is_empty() {
            return Err(FileError::new(&self.keys_dir(), "it holds no *.key file"));
        }
        Ok(OpenHome {
            record: self.usable_record(genesis.network().domain(shard))?,
            identity: neurochain_files::read_key(&self.0.join(IDENTITY_FILE))?,
            listen: listen.unwrap_or(LISTEN.into()),
            nodes: nodes.into_iter().map(Address::owner).collect(),
            home: self,
            genesis,
            shard,
            _lock: lock,
        })
    }

    fn usable_record(&self, domain: Domain) -> Result<Record, FileError> {
        let problem = match self.read::<Record>(RECORD_FILE) {
            Err(cause) => cause.problem,
            Ok(record) if !record.is_of(domain) => "it is of another network or shard".into(),
            Ok(record) if record.first_height == UNKNOWN => "a key was imported".into(),
            Ok(record) => return Ok(record),
        };
        let advice = "so the signer does not know what its keys have signed: see `neurochain signer sign-from --help`";
        Err(FileError::new(&self.0.join(RECORD_FILE), format!("{problem}, {advice}")))
    }

    fn settings(&self) -> Result<SignerSettings, FileError> {
        let path = self.0.join(SETTINGS_FILE);
        if path.exists() { read_toml(&path) } else { Ok(SignerSettings::default()) }
    }

    /// On the folder itself, since a lock file could be deleted.
    fn lock(&self) -> Result<File, FileError> {
        let folder = File::open(&self.0).map_err(|cause| FileError::new(&self.0, cause))?;
        match folder.try_lock() {
            Ok(()) => Ok(folder),
            Err(TryLockError::WouldBlock) => Err(FileError::new(&self.0, "a signer is running on it: stop that first")),
            Err(TryLockError::Error(cause)) => Err(FileError::new(&self.0, cause)),
        }
    }

    /// A rename replaces the whole file, so a wrong checksum is damage and never a torn write.
    fn write(&self, name: &str, value: &impl BorshSerialize) -> Result<(), FileError> {
        let contents = encode(value);
        write_whole(&self.0.join(name), [MAGIC, &Hash::of(&contents).0, &contents].concat())
    }

    fn read<T: BorshDeserialize>(&self, name: &str) -> Result<T, FileError> {
        let path = self.0.join(name);
        if !path.exists() {
            return Err(FileError::new(&path, "it is missing"));
        }
        unseal(&path, &read_bytes(&path, SMALL_BYTES)?)
    }
}

fn unseal<T: BorshDeserialize>(path: &Path, bytes: &[u8]) -> Result<T, FileError> {
    let parts = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let contents = parts.filter(|(checksum, contents)| Hash::of(contents).0 == **checksum);
    let value = contents.and_then(|(_, contents)| decode(contents).ok());
    value.ok_or_else(|| FileError::new(path, "it is damaged, or from a newer release"))
}

impl OpenHome {
    pub fn key_paths(&self) -> Result<Vec<PathBuf>, FileError> {
        self.home.key_paths()
    }

    /// Without a usable change of set, it follows the shard from the genesis again.
    pub(super) fn signatory(&self, keys: Vec<SecretKey>) -> Signatory {
        let (domain, kept) =
            (self.genesis.network().domain(self.shard), self.home.read::<(Domain, Handover)>(SET_FILE));
        let change = kept.ok().filter(|(of, _)| *of == domain).map(|(_, change)| change);
        Signatory::new(&self.genesis, self.shard, keys, self.record.clone(), change.as_ref())
            .expect("the shard was checked against the genesis")
    }

    pub(super) fn keep(&self, keep: Keep, signatory: &Signatory) -> Result<(), FileError> {
        match keep {
            Keep::Nothing => Ok(()),
            Keep::Record => self.home.write(RECORD_FILE, signatory.record()),
            Keep::Change(change) => self.home.write(SET_FILE, &(signatory.domain(), *change)),
        }
    }
}
