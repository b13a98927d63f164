//! The node's own newest snapshot, from which it can rebuild its table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use neurochain_shared::{Domain, Genesis, ShardId};

use super::disk::{FileReader, NewFile, numbered_files};
use super::{Disk, Snapshot, SnapshotError, StoreError, View};

const FOLDER: &str = "snapshots";
const EXTENSION: &str = ".snapshot";
const MIN_INTERVAL: u64 = 16;
const MAX_INTERVAL: u64 = 1_000;

#[derive(Clone)]
pub struct Snapshots {
    disk: Arc<dyn Disk>,
    interval: u64,
    /// 0 if there is none.
    newest: Arc<AtomicU64>,
}

fn path(height: u64) -> String {
    format!("{FOLDER}/{height:012}{EXTENSION}")
}

impl Snapshots {
    pub(super) fn open(disk: &Arc<dyn Disk>, history_blocks: u64) -> Result<Self, StoreError> {
        let interval = (history_blocks / 2).clamp(MIN_INTERVAL, MAX_INTERVAL);
        let snapshots = Self { disk: disk.clone(), interval, newest: Arc::default() };
        snapshots.newest.store(snapshots.heights()?.pop().unwrap_or(0), Ordering::Release);
        Ok(snapshots)
    }

    fn heights(&self) -> Result<Vec<u64>, StoreError> {
        numbered_files(&*self.disk, FOLDER, EXTENSION).map_err(StoreError::io(&*self.disk, FOLDER))
    }

    /// In blocks.
    pub(super) fn interval(&self) -> u64 {
        self.interval
    }

    pub fn newest_height(&self) -> u64 {
        self.newest.load(Ordering::Acquire)
    }

    pub fn is_due(&self, view: &View) -> bool {
        view.height() > self.newest_height() + self.interval
    }

    /// Fails only if a newer release wrote the snapshot.
    pub(super) fn require_known_format(&self, domain: Domain) -> Result<(), StoreError> {
        let path = path(self.newest_height());
        let file = self.disk.open(&path).and_then(FileReader::new);
        match file.map(|mut file| Snapshot::read_stamp(&mut file, domain)) {
            Ok(Err(SnapshotError::NewerFormat(version))) => {
                Err(StoreError::NewerFormat { path: self.disk.locate(&path), version })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn load(&self, genesis: &Genesis, shard: ShardId) -> Result<Option<Snapshot>, StoreError> {
        let path = match self.newest_height() {
            0 => return Ok(None),
            height => path(height),
        };
        let file = self.disk.open(&path).and_then(FileReader::new).map_err(StoreError::io(&*self.disk, &path))?;
        Snapshot::read(file, genesis, shard).map(Some).map_err(|fault| match fault {
            SnapshotError::NewerFormat(version) => StoreError::NewerFormat { path: self.disk.locate(&path), version },
            fault => StoreError::damaged(&*self.disk, &path, fault),
        })
    }

    /// Replaces the one before. One call at a time.
    pub fn save(&self, snapshot: Snapshot) -> Result<(), StoreError> {
        let (height, disk) = (snapshot.height(), &*self.disk);
        let written = NewFile::in_folder(disk, FOLDER).and_then(|mut file| {
            snapshot.into_chunks().try_for_each(|chunk| file.append(&chunk))?;
            file.publish(&path(height))
        });
        written.map_err(StoreError::io(disk, &path(height)))?;
        for other in self.heights()?.into_iter().filter(|other| *other != height) {
            disk.remove(&path(other)).map_err(StoreError::io(disk, &path(other)))?;
        }
        self.newest.store(height, Ordering::Release);
        Ok(())
    }
}
