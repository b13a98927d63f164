//! The node's own newest snapshot, from which it can rebuild its table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use neurochain_shared::{Domain, Genesis, ShardId};

use super::disk::{FileReader, NewFile, numbered_files};
use super::snapshot::{Head, Part, read_stamp};
use super::snapshot_check::read_checked;
use super::{Disk, Snapshot, SnapshotError, StoreError, View};

pub(super) const FOLDER: &str = "snapshots";
const EXTENSION: &str = ".snapshot";
/// What a fetch has got so far.
pub(super) const PARTIAL: &str = "partial";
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
        match file.map(|mut file| read_stamp(&mut file, domain)) {
            Ok(Err(SnapshotError::NewerFormat(version))) => {
                Err(StoreError::NewerFormat { path: self.disk.locate(&path), version })
            }
            _ => Ok(()),
        }
    }

    /// Hands each part to `take` once it is checked. `None` if there is no snapshot.
    pub(super) fn read(
        &self,
        genesis: &Genesis,
        shard: ShardId,
        take: impl FnMut(&Part) -> Result<(), StoreError>,
    ) -> Result<Option<Head>, StoreError> {
        let (path, disk) = match self.newest_height() {
            0 => return Ok(None),
            height => (path(height), &*self.disk),
        };
        let file = disk.open(&path).and_then(FileReader::new).map_err(StoreError::io(disk, &path))?;
        let head = read_checked(file, genesis, shard, take).map_err(|error| match error {
            StoreError::Snapshot(fault) => match *fault {
                SnapshotError::NewerFormat(version) => StoreError::NewerFormat { path: disk.locate(&path), version },
                fault => StoreError::damaged(disk, &path, fault),
            },
            error => error,
        })?;
        match head.tip.header.height {
            height if height == self.newest_height() => Ok(Some(head)),
            height => Err(StoreError::damaged(disk, &path, format!("it is of height {height}"))),
        }
    }

    /// Replaces the one before. One call at a time.
    pub fn save(&self, snapshot: Snapshot) -> Result<(), StoreError> {
        let (height, disk) = (snapshot.height(), &*self.disk);
        let path = path(height);
        let mut file = NewFile::in_folder(disk, FOLDER).map_err(StoreError::io(disk, &path))?;
        snapshot.into_chunks().try_for_each(|chunk| file.append(&chunk?.bytes).map_err(StoreError::io(disk, &path)))?;
        self.publish(file, height)
    }

    /// Makes a whole draft the only snapshot.
    pub(super) fn publish(&self, file: NewFile, height: u64) -> Result<(), StoreError> {
        let disk = &*self.disk;
        file.publish(&path(height)).map_err(StoreError::io(disk, &path(height)))?;
        for other in self.heights()?.into_iter().filter(|other| *other != height) {
            disk.remove(&path(other)).map_err(StoreError::io(disk, &path(other)))?;
        }
        self.newest.store(height, Ordering::Release);
        self.remove_draft(PARTIAL)
    }

    pub(super) fn remove_draft(&self, name: &str) -> Result<(), StoreError> {
        let (disk, path) = (&*self.disk, format!("{FOLDER}/{name}"));
        let names = disk.list(FOLDER).map_err(StoreError::io(disk, FOLDER))?;
        names.iter().filter(|it| *it == name).try_for_each(|_| disk.remove(&path)).map_err(StoreError::io(disk, &path))
    }
}
