//! What a node keeps on disk.
//!
//! The truth is in four checksummed logs (journal, blocks, receipts, certificates) and the newest snapshot. The
//! table, which sled holds, has the state and an index by height. It and the catalog can always be rebuilt from them.

mod accounts;
mod archive;
mod blocks;
mod catalog;
mod certificates;
mod data_dir;
mod disk;
mod filling;
mod format_1;
mod history;
mod index;
mod journal;
mod log;
mod proofs;
mod receiving;
mod recovery;
mod replay;
mod snapshot;
mod snapshot_check;
mod snapshots;
mod state_table;
mod tally;
mod verify;
mod view;
mod writer;

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::BlockError;
use neurochain_shared::{Domain, Hash, decode, encode};

pub use self::accounts::Credit;
pub use self::archive::Archive;
pub use self::catalog::{Catalog, Heights};
pub use self::data_dir::{DEFAULT_STATE_CACHE_MIB, DataDir};
pub use self::disk::{Batch, Disk, DiskFile, Row, Table};
pub use self::history::{BlockEvents, History, Located};
pub use self::index::BlockSummary;
pub use self::proofs::EventProof;
pub use self::receiving::{Received, Receiving};
pub use self::recovery::Store;
pub use self::replay::newest_snapshot;
pub use self::snapshot::{CHUNK_BYTES, Chunk, Snapshot, SnapshotError, Taken};
pub use self::snapshots::Snapshots;
pub use self::state_table::{catching, is_state_row};
pub use self::verify::{Verified, verify};
pub use self::view::View;
pub use self::writer::Writer;

const LOG_VERSION: u32 = 1;
/// Of the table and of snapshots. Version 1 is still read.
const STATE_VERSION: u32 = 2;

/// Hears how far a long job is: what it is doing, and the share of that which is done.
pub type Watcher<'a> = &'a (dyn Fn(&'static str, f64) + Sync);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path}: {cause}; free some room or mend the disk or its permissions, then start again")]
    Io { path: String, cause: io::Error },
    #[error(
        "{path} is damaged: {fault}; restore a backup, or move the folder {folder} aside and start again, \
         and the node fetches what it needs from its peers"
    )]
    Damaged { path: String, folder: String, fault: String },
    #[error("{path} belongs to shard {} of genesis {:.12}, and this node runs shard {} of genesis {:.12}",
        found.shard, found.genesis_hash, ours.shard, ours.genesis_hash)]
    OtherChain { path: String, found: Domain, ours: Domain },
    #[error(
        "{path} was written by a newer release: it has format version {version}, which this program does \
         not read; run the newer release"
    )]
    NewerFormat { path: String, version: u32 },
    #[error("{path} is a link to {target}, which is missing; mount its disk or make that folder, then start again")]
    BrokenLink { path: String, target: String },
    #[error("another process is using {0}")]
    InUse(String),
    #[error("the state database failed: {0}; see that its disk has room and start the node, which rebuilds it")]
    Table(String),
    #[error("{0} was damaged, and is removed; start the node, which makes it again from the receipts")]
    Catalog(String),
    #[error("stored block {height} does not run: {cause}; run `neurochain snapshot fetch --home` on this home")]
    Replay { height: u64, cause: Box<BlockError> },
    #[error(
        "this node has run restart {0}, and its home no longer holds that: put the file back with \
         `neurochain restart adopt`"
    )]
    MissingRestart(Hash),
    #[error(
        "the stored blocks start at height {0}, and no snapshot leads up to them; \
         run `neurochain snapshot fetch --home` on this home"
    )]
    NoBase(u64),
    #[error("the snapshot is of height {snapshot}, and this node has already decided block {decided}")]
    SnapshotTooOld { snapshot: u64, decided: u64 },
    #[error("the snapshot is refused: {0}")]
    Snapshot(Box<SnapshotError>),
}

impl From<SnapshotError> for StoreError {
    fn from(cause: SnapshotError) -> Self {
        Self::Snapshot(Box::new(cause))
    }
}

impl StoreError {
    /// False for what may pass by itself, such as a lack of file handles.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Table(_) | Self::Catalog(_))
    }

    fn io(disk: &dyn Disk, path: &str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: disk.locate(path), cause }
    }

    fn damaged(disk: &dyn Disk, path: &str, fault: impl ToString) -> Self {
        let folder = path.split_once('/').map_or(path, |(folder, _)| folder);
        Self::Damaged { path: disk.locate(path), folder: disk.locate(folder), fault: fault.to_string() }
    }
}

/// How every file starts. Later formats must keep these bytes, so that older programs can name the cause.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Stamp {
    magic: [u8; 8],
    version: u32,
    domain: Domain,
}

const STAMP_BYTES: usize = 48;

enum WrongStamp {
    Unknown,
    Newer(u32),
    OtherChain(Domain),
}

impl Stamp {
    fn new(magic: [u8; 8], domain: Domain) -> Self {
        Self { magic, version: LOG_VERSION, domain }
    }

    fn bytes(&self) -> Vec<u8> {
        encode(self)
    }

    fn require(&self, bytes: &[u8]) -> Result<(), WrongStamp> {
        match decode::<Self>(bytes) {
            Ok(found) if found == *self => Ok(()),
            Ok(found) if found.magic == self.magic && found.version > self.version => {
                Err(WrongStamp::Newer(found.version))
            }
            Ok(found) if (found.magic, found.version) == (self.magic, self.version) => {
                Err(WrongStamp::OtherChain(found.domain))
            }
            _ => Err(WrongStamp::Unknown),
        }
    }
}
