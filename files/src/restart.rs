//! The restart file, and the file by which a survivor names a new consensus key for it.

use std::fs;
use std::path::{Path, PathBuf};

use neurochain_shared::{Address, Hash, PublicKey, Restart, ShardId, decode, encode};
use serde::{Deserialize, Serialize};

use crate::{FORMAT, FileError, limits, parse_versioned, read_text, read_text_up_to, write_new, write_whole};

/// What a restart's bytes say, for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestartSummary {
    pub hash: Hash,
    pub genesis_hash: Hash,
    pub shard: ShardId,
    pub height: u64,
    /// The block before the restart's own.
    pub parent: Hash,
    /// Set if no survivor saw that block decided: the round in which one precommitted it.
    pub precommitted_round: Option<u32>,
    pub validators: Vec<RestartMember>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestartMember {
    pub address: Address,
    pub power: u64,
    /// As its key file and `validator status` show it.
    pub consensus_key: Address,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RestartFile {
    format: u32,
    restart: RestartSummary,
    #[serde(with = "hex")]
    bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicKeyFile {
    format: u32,
    public_key: PublicKey,
}

impl RestartSummary {
    pub fn of(restart: &Restart) -> Self {
        let members = restart.block.body.restart.iter().flat_map(|set| set.members());
        let validators = members.map(|member| RestartMember {
            address: member.address,
            power: member.power,
            consensus_key: Address::from_key_hash(member.key.hash()),
        });
        Self {
            hash: restart.hash(),
            genesis_hash: restart.domain.genesis_hash,
            shard: restart.domain.shard,
            height: restart.height(),
            parent: restart.block.header.parent,
            precommitted_round: restart.precommitted.as_ref().map(|kept| kept.certificate.round),
            validators: validators.collect(),
        }
    }
}

/// Refuses a file whose readable part says anything but what its bytes do.
pub fn read_restart(path: &Path) -> Result<Restart, FileError> {
    let file: RestartFile = parse_versioned(path, &read_text_up_to(path, limits::RESTART_BYTES)?)?;
    let damaged = |cause: &dyn std::fmt::Display| FileError::new(path, format!("it is damaged or altered: {cause}"));
    let restart: Restart = decode(&file.bytes).map_err(|cause| damaged(&cause))?;
    restart.check().map_err(|cause| damaged(&cause))?;
    if file.restart != RestartSummary::of(&restart) {
        return Err(damaged(&"its readable fields are not what its bytes say"));
    }
    Ok(restart)
}

/// Never writes over a file.
pub fn write_restart(path: &Path, restart: &Restart) -> Result<(), FileError> {
    write_new(path, text_of(restart).as_bytes(), 0o644)
}

/// Puts a restart into `folder`, whole or not at all, under a name that is its alone. Returns that name.
pub fn keep_restart(folder: &Path, restart: &Restart) -> Result<String, FileError> {
    let name =
        format!("restart-shard-{}-height-{}-{:.12}.json", restart.domain.shard, restart.height(), restart.hash());
    fs::create_dir_all(folder).map_err(|cause| FileError::new(folder, cause))?;
    write_whole(&folder.join(&name), text_of(restart))?;
    Ok(name)
}

/// Every `*.json` of a folder, which need not exist.
pub fn read_restarts(folder: &Path) -> Result<Vec<(PathBuf, Restart)>, FileError> {
    let listing = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listing {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        listing => listing.map_err(|cause| FileError::new(folder, cause))?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    paths.into_iter().map(|path| read_restart(&path).map(|restart| (path, restart))).collect()
}

pub fn read_public_key(path: &Path) -> Result<PublicKey, FileError> {
    let advice = |error: FileError| {
        FileError::new(path, format!("it is not a public key from `neurochain restart key`: {}", error.problem))
    };
    Ok(parse_versioned::<PublicKeyFile>(path, &read_text(path)?).map_err(advice)?.public_key)
}

/// Never writes over a file.
pub fn write_public_key(path: &Path, key: &PublicKey) -> Result<(), FileError> {
    write_new(path, json(&PublicKeyFile { format: FORMAT, public_key: key.clone() }).as_bytes(), 0o644)
}

fn text_of(restart: &Restart) -> String {
    json(&RestartFile { format: FORMAT, restart: RestartSummary::of(restart), bytes: encode(restart) })
}

fn json(file: &impl Serialize) -> String {
    serde_json::to_string_pretty(file).expect("the file is plain data") + "\n"
}
