//! A disk in memory that keeps only the promises of [`Disk`], and can fail in the middle of its work.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_node::store::{Batch, Disk, DiskFile, Row, Table, is_state_row};

use super::dice::Dice;

/// A crash can take back this many of the table's batches.
const UNSETTLED_BATCHES: usize = 6;
/// Less than most simulated states take, so that nodes read their pages and keys again.
const CACHE_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct SimDisk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    /// Indexes into `files`. An open file outlives its name.
    names: BTreeMap<String, usize>,
    files: Vec<File>,
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    /// What takes back each of the latest batches, oldest first.
    undo: VecDeque<Batch>,
    is_table_damaged: bool,
    fuse: Option<Fuse>,
    has_failed: bool,
}

struct Fuse {
    /// It counts only from the next new file on. Rotating, pruning and snapshots are too rare to be hit otherwise.
    awaits_new_file: bool,
    changes_left: u64,
    /// The change that fails is made all the same.
    is_late: bool,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Truncate(size) => file.resize(*size, 0),
            Self::Write(offset, bytes) if *offset == file.len() => file.extend_from_slice(bytes),
            Self::Write(offset, bytes) => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl File {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.bytes);
        self.unsynced.push(change);
    }

    /// Each unsynced change is lost, kept or torn, whatever became of those before it.
    fn lose_power(&mut self, dice: &mut Dice) {
        let kept_percent = dice.pick(&[0, 50, 90]);
        for mut change in std::mem::take(&mut self.unsynced) {
            if !dice.chance(kept_percent) {
                continue;
            }
            if let Change::Write(offset, bytes) = &mut change
                && dice.chance(25)
            {
                let whole = dice.index(bytes.len() + 1);
                if dice.chance(50) {
                    bytes.truncate(whole);
                } else {
                    // A disk does not harm a byte by writing it over itself.
                    let rest = (*offset..).zip(bytes).skip(whole);
                    rest.filter(|(at, byte)| self.synced.get(*at) != Some(byte)).for_each(|(_, byte)| *byte = !*byte);
                }
            }
            change.apply(&mut self.synced);
        }
        self.bytes.clone_from(&self.synced);
    }
}

impl Contents {
    /// Returns the batch that takes this one back.
    fn apply(&mut self, batch: Batch) -> Batch {
        let set = |(key, value): (Vec<u8>, _)| match value {
            Some(value) => (key.clone(), self.rows.insert(key, value)),
            None => (key.clone(), self.rows.remove(&key)),
        };
        let mut undo: Batch = batch.into_iter().map(set).collect();
        undo.reverse();
        undo
    }

    /// As sled may when it opens a damaged file.
    fn lose_state_row(&mut self, dice: &mut Dice) {
        let keys: Vec<_> = self.rows.keys().filter(|key| is_state_row(key)).cloned().collect();
        if !keys.is_empty() {
            self.rows.remove(&keys[dice.index(keys.len())]);
        }
    }

    fn clear_table(&mut self) {
        (self.rows, self.undo, self.is_table_damaged) = Default::default();
    }
}

fn failure() -> io::Error {
    io::Error::other("the simulated disk has failed")
}

impl SimDisk {
    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    /// After a few more changes, every call fails until the next [`Self::crash`].
    pub fn fail_soon(&self, dice: &mut Dice) {
        let (most, awaits_new_file) = dice.pick(&[(3, false), (12, false), (40, false), (12, true)]);
        self.contents().fuse =
            Some(Fuse { awaits_new_file, changes_left: dice.within(0..=most), is_late: dice.chance(50) });
    }

    pub fn defuse(&self) {
        self.contents().fuse = None;
    }

    pub fn has_failed(&self) -> bool {
        self.contents().has_failed
    }

    /// A killed process leaves its unsynced writes with the system, where a later power cut finds them.
    pub fn crash(&self, dice: &mut Dice) {
        let mut contents = self.contents();
        (contents.fuse, contents.has_failed) = (None, false);
        if dice.chance(70) {
            let at_risk = contents.files.iter_mut().filter(|it| !it.unsynced.is_empty() || it.bytes != it.synced);
            at_risk.for_each(|file| file.lose_power(dice));
        }
        match dice.index(10) {
            0 => contents.clear_table(),
            1 => contents.is_table_damaged = true,
            2..6 => {
                for _ in 0..dice.index(contents.undo.len() + 1) {
                    let undo = contents.undo.pop_back().unwrap_or_default();
                    contents.apply(undo);
                }
            }
            6 => contents.lose_state_row(dice),
            _ => {}
        }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn working(&self) -> io::Result<MutexGuard<'_, Contents>> {
        Some(self.contents()).filter(|contents| !contents.has_failed).ok_or_else(failure)
    }

    fn change<T>(&self, make: impl FnOnce(&mut Contents) -> io::Result<T>) -> io::Result<T> {
        let mut contents = self.working()?;
        match &mut contents.fuse {
            None | Some(Fuse { awaits_new_file: true, .. }) => {}
            Some(Fuse { changes_left: 0, is_late, .. }) => {
                if *is_late {
                    make(&mut contents)?;
                }
                contents.has_failed = true;
                return Err(failure());
            }
            Some(fuse) => fuse.changes_left -= 1,
        }
        make(&mut contents)
    }
}

impl Disk for SimDisk {
    fn locate(&self, path: &str) -> String {
        path.into()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |path: &String| Some(path.strip_prefix(folder)?.strip_prefix('/')?.into());
        Ok(self.working()?.names.keys().rev().filter_map(name).collect())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        let index = *self.working()?.names.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(OpenFile { disk: self.clone(), index }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        self.change(|contents| {
            contents.names.insert(path.into(), contents.files.len());
            contents.files.push(File::default());
            contents.fuse.iter_mut().for_each(|fuse| fuse.awaits_new_file = false);
            Ok(())
        })?;
        self.open(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(|contents| {
            let index = contents.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
            contents.names.insert(to.into(), index);
            Ok(())
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.change(|contents| contents.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into()))
    }

    fn has_table(&self) -> bool {
        let contents = self.contents();
        contents.is_table_damaged || !contents.rows.is_empty()
    }

    fn open_table(&self) -> io::Result<Arc<dyn Table>> {
        if self.working()?.is_table_damaged {
            return Err(io::Error::other("the simulated table is damaged"));
        }
        Ok(Arc::new(self.clone()))
    }

    fn remove_table(&self) -> io::Result<()> {
        self.change(|contents| {
            contents.clear_table();
            Ok(())
        })
    }

    fn scratch_table(&self) -> io::Result<Arc<dyn Table>> {
        Ok(Arc::new(Self::default()))
    }

    fn cache_bytes(&self) -> usize {
        CACHE_BYTES
    }
}

impl Table for SimDisk {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.working()?.rows.get(key).cloned())
    }

    fn range(&self, start: Vec<u8>, end: Vec<u8>) -> Box<dyn Iterator<Item = io::Result<Row>> + Send> {
        let rows: Vec<_> = match self.working() {
            Ok(contents) => contents.rows.range(start..end).map(|(key, row)| Ok((key.clone(), row.clone()))).collect(),
            Err(cause) => vec![Err(cause)],
        };
        Box::new(rows.into_iter())
    }

    fn apply(&self, batch: Batch) -> io::Result<()> {
        self.change(|contents| {
            let undo = contents.apply(batch);
            contents.undo.push_back(undo);
            if contents.undo.len() > UNSETTLED_BATCHES {
                contents.undo.pop_front();
            }
            Ok(())
        })
    }

    fn mark_damaged(&self) {
        self.working().into_iter().for_each(|mut contents| contents.is_table_damaged = true);
    }
}

struct OpenFile {
    disk: SimDisk,
    index: usize,
}

impl OpenFile {
    fn change(&self, make: impl FnOnce(&mut File)) -> io::Result<()> {
        self.disk.change(|contents| {
            make(&mut contents.files[self.index]);
            Ok(())
        })
    }
}

impl DiskFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.working()?.files[self.index].bytes.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (contents, start) = (self.disk.working()?, offset as usize);
        let bytes = contents.files[self.index].bytes.get(start..start + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.change(|file| file.change(Change::Write(offset as usize, bytes.into())))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.change(|file| file.change(Change::Truncate(size as usize)))
    }

    /// As on Linux, what a failed sync should have written stays readable, and no later sync writes it.
    fn sync(&self) -> io::Result<()> {
        drop(self.disk.working()?);
        let synced = self.change(|file| file.unsynced.drain(..).for_each(|change| change.apply(&mut file.synced)));
        synced.inspect_err(|_| self.disk.contents().files[self.index].unsynced.clear())
    }
}
