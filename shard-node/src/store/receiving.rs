//! A snapshot on its way into a stopped node's folder. Only checked parts are written, and a fetch can go on later.

use std::io::{BufReader, Read};
use std::sync::Arc;

use neurochain_shared::{Genesis, Hash, ShardId, encode};

use super::blocks::BlockLog;
use super::disk::{DRAFT, FileReader, NewFile};
use super::recovery::open_table_if_formats_are_known;
use super::snapshot::{Part, read_stamp, share_before, stamp};
use super::snapshot_check::{SnapshotCheck, read_checked, require};
use super::snapshots::{FOLDER, PARTIAL};
use super::{CHUNK_BYTES, Disk, STAMP_BYTES, STATE_VERSION, SnapshotError, Snapshots, StoreError, Taken, Watcher};

/// A snapshot that is being fetched.
pub struct Receiving<'a> {
    home: Home<'a>,
    check: SnapshotCheck<'a>,
    /// From the first chunk on.
    file: Option<NewFile<'a>>,
}

/// A whole snapshot, which the node does not use yet.
pub struct Received<'a> {
    disk: &'a Arc<dyn Disk>,
    file: NewFile<'a>,
    taken: Taken,
}

#[derive(Clone, Copy)]
struct Home<'a> {
    disk: &'a Arc<dyn Disk>,
    genesis: &'a Genesis,
    shard: ShardId,
    decided: u64,
}

fn partial() -> String {
    format!("{FOLDER}/{PARTIAL}")
}

impl<'a> Home<'a> {
    fn open(disk: &'a Arc<dyn Disk>, genesis: &'a Genesis, shard: ShardId) -> Result<Self, StoreError> {
        let domain = genesis.network().domain(shard);
        drop(open_table_if_formats_are_known(disk, domain)?);
        Ok(Self { disk, genesis, shard, decided: BlockLog::open(disk, domain)?.0.blocks.last_height() })
    }

    fn require_recent(&self, part: &Part) -> Result<(), StoreError> {
        match part {
            Part::Headers(headers) if headers[0].header.height < self.decided => {
                Err(StoreError::SnapshotTooOld { snapshot: headers[0].header.height, decided: self.decided })
            }
            _ => Ok(()),
        }
    }

    fn begin(&self, name: &str) -> Result<NewFile<'a>, StoreError> {
        let failed = StoreError::io(&**self.disk, FOLDER);
        let mut file = NewFile::drafted_as(&**self.disk, format!("{FOLDER}/{name}")).map_err(&failed)?;
        file.append(&stamp(self.genesis.network().domain(self.shard))).map_err(failed)?;
        Ok(file)
    }

    fn keep(&self, part: &Part, file: &mut NewFile) -> Result<(), StoreError> {
        self.require_recent(part)?;
        file.append(&encode(part)).map_err(StoreError::io(&**self.disk, FOLDER))
    }

    fn require_newest_format(&self, source: &mut impl Read) -> Result<(), SnapshotError> {
        let version = read_stamp(source, self.genesis.network().domain(self.shard))?;
        if version == STATE_VERSION { Ok(()) } else { Err(SnapshotError::Unknown) }
    }
}

impl<'a> Receiving<'a> {
    /// Takes a whole file, of either format. One that is refused leaves nothing behind.
    pub fn from_file(
        disk: &'a Arc<dyn Disk>,
        genesis: &'a Genesis,
        shard: ShardId,
        source: impl Read,
    ) -> Result<Received<'a>, StoreError> {
        let home = Home::open(disk, genesis, shard)?;
        let mut file = home.begin(DRAFT)?;
        let head = read_checked(source, genesis, shard, |part| home.keep(part, &mut file)).inspect_err(|_| {
            // The first error is the one to tell, and the next draft replaces this one.
            let _ = Snapshots::open(disk, 0).and_then(|snapshots| snapshots.remove_draft(DRAFT));
        })?;
        Ok(Received { disk, file, taken: head.taken() })
    }

    /// Has as much of an earlier fetch as still passes the checks.
    pub fn open(
        disk: &'a Arc<dyn Disk>,
        genesis: &'a Genesis,
        shard: ShardId,
        watcher: Watcher,
    ) -> Result<Self, StoreError> {
        let home = Home::open(disk, genesis, shard)?;
        let mut receiving = Self { home, check: SnapshotCheck::new(genesis, shard), file: None };
        let Ok(mut source) = disk.open(&partial()).and_then(FileReader::new).map(BufReader::new) else {
            return Ok(receiving);
        };
        let mut size = STAMP_BYTES as u64;
        if home.require_newest_format(&mut source).is_ok() {
            while let Ok(part) = receiving.check.read(&mut source)
                && home.require_recent(&part).is_ok()
            {
                size += encode(&part).len() as u64;
                watcher("checking what was fetched before", receiving.share());
            }
        }
        if receiving.position().is_some() {
            let file = NewFile::continued(&**disk, partial(), size);
            receiving.file = Some(file.map_err(StoreError::io(&**disk, FOLDER))?);
        }
        Ok(receiving)
    }

    /// The state's root, and the path at which its last page so far starts. `None` if there is nothing to go on from.
    pub fn position(&self) -> Option<(Hash, Hash)> {
        Some((self.check.head()?.state_root(), self.check.position()?))
    }

    pub fn share(&self) -> f64 {
        self.check.position().map_or(0.0, |path| share_before(&path))
    }

    pub fn is_whole(&self) -> bool {
        self.check.whole().is_some()
    }

    /// Takes a snapshot's first chunk in the place of all that came before, unless any of it is refused.
    pub fn add_first(&mut self, mut chunk: &[u8]) -> Result<(), StoreError> {
        let is_full = chunk.len() >= CHUNK_BYTES;
        self.home.require_newest_format(&mut chunk)?;
        let (mut trial, mut unread) = (SnapshotCheck::new(self.home.genesis, self.home.shard), chunk);
        while !unread.is_empty() {
            self.home.require_recent(&trial.read(&mut unread)?)?;
        }
        require(is_full || trial.position().is_some(), "it has no state")?;
        self.file = None;
        self.check = SnapshotCheck::new(self.home.genesis, self.home.shard);
        self.file = Some(self.home.begin(PARTIAL)?);
        self.add(chunk)
    }

    /// A refused part ends the chunk, and those before it are kept. After any other error, only a first chunk may come.
    pub fn add(&mut self, mut chunk: &[u8]) -> Result<(), StoreError> {
        let file = self.file.as_mut().ok_or(SnapshotError::Unknown)?;
        while !chunk.is_empty() {
            if let Err(error) = self.home.keep(&self.check.read(&mut chunk)?, file) {
                (self.check, self.file) = (SnapshotCheck::new(self.home.genesis, self.home.shard), None);
                return Err(error);
            }
        }
        Ok(())
    }

    /// `None` unless it is whole.
    pub fn finish(self) -> Option<Received<'a>> {
        Some(Received { disk: self.home.disk, taken: self.check.whole()?.taken(), file: self.file? })
    }
}

impl Received<'_> {
    /// Has the next start go on from it.
    pub fn install(self) -> Result<Taken, StoreError> {
        Snapshots::open(self.disk, 0)?.publish(self.file, self.taken.height)?;
        self.disk.remove_table().map_err(StoreError::io(&**self.disk, "state"))?;
        Ok(self.taken)
    }
}
