//! Two files that a node keeps in its home: the addresses that it remembers, and its present peers.
//!
//! The list is a file, and no part of the APIs, because those may be public.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use neurochain_files::{FORMAT, FileError, parse_versioned, read_text, write_whole};
use neurochain_ledger::State;
use neurochain_shared::{Address, Domain, Hash, ShardId};
use serde::{Deserialize, Serialize};

use crate::p2p::{AddressBook, Listing};

const BOOK_FILE: &str = "addresses.json";
/// In `data/`, so that it does not change under a backup of the rest.
const PEERS_FILE: &str = "data/peers.json";
pub(crate) const LISTING_INTERVAL: Duration = Duration::from_secs(1);
/// An older list is that of a node which was killed, or is frozen.
const LISTING_LIFE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct BookFile {
    format: u32,
    genesis_hash: Hash,
    shard: ShardId,
    addresses: AddressBook,
}

#[derive(Serialize, Deserialize)]
struct PeersFile {
    format: u32,
    written_unix_ms: u64,
    peers: Vec<Peer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    #[serde(flatten)]
    pub link: Listing,
    /// The validator whose key it holds.
    pub validator: Option<Address>,
    /// The hidden validators that have named it as their sentry.
    pub sentry_of: Vec<Address>,
}

/// The book of another chain counts as none. So does a damaged one, since peers fill it again.
pub(crate) fn read_book(home: &Path, domain: Domain) -> AddressBook {
    let path = home.join(BOOK_FILE);
    let found = path.exists().then(|| parse_versioned::<BookFile>(&path, &read_text(&path)?)).transpose();
    let found = found.inspect_err(|cause| tracing::warn!("starting without remembered peers: {cause}")).ok().flatten();
    let ours = found.filter(|found| (found.genesis_hash, found.shard) == (domain.genesis_hash, domain.shard));
    ours.map(|ours| ours.addresses).unwrap_or_default()
}

pub(crate) fn write_book(home: &Path, domain: Domain, addresses: AddressBook) -> Result<(), FileError> {
    let file = BookFile { format: FORMAT, genesis_hash: domain.genesis_hash, shard: domain.shard, addresses };
    write_whole(&home.join(BOOK_FILE), text_of(&file))
}

/// Not synced: it is worth nothing once the node has stopped.
pub(crate) fn write_peers(home: &Path, state: &State, listings: Vec<Listing>) -> Result<(), FileError> {
    let named = |link: Listing| {
        let mut sentry_of: Vec<_> = link.sentry_of.iter().filter_map(|key| state.key_holder(key)).collect();
        sentry_of.sort();
        sentry_of.dedup();
        Peer { validator: state.key_holder(&link.key), sentry_of, link }
    };
    let mut peers: Vec<_> = listings.into_iter().map(named).collect();
    peers.sort_by_key(|peer| (peer.link.role, peer.validator, peer.link.address.clone()));
    let (path, text) =
        (home.join(PEERS_FILE), text_of(&PeersFile { format: FORMAT, written_unix_ms: unix_ms(), peers }));
    let draft = path.with_added_extension("new");
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path)).map_err(|cause| FileError::new(&path, cause))
}

pub(crate) fn remove_peers(home: &Path) {
    // One that stays is soon too old to count.
    let _ = fs::remove_file(home.join(PEERS_FILE));
}

/// The peers of the node that runs in this home.
pub fn read_peers(home: &Path) -> Result<Vec<Peer>, FileError> {
    let path = home.join(PEERS_FILE);
    home.read_dir().map_err(|cause| FileError::new(home, cause))?;
    if !path.exists() {
        return Err(FileError::new(home, "no node is running in this home"));
    }
    let file: PeersFile = parse_versioned(&path, &read_text(&path)?)?;
    match Duration::from_millis(unix_ms().abs_diff(file.written_unix_ms)) {
        age if age <= LISTING_LIFE => Ok(file.peers),
        age => Err(FileError::new(home, format!("its node is not running: it last reported {} s ago", age.as_secs()))),
    }
}

fn text_of(file: &impl Serialize) -> String {
    serde_json::to_string_pretty(file).expect("it is plain data") + "\n"
}

fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
