//! All that the store asks of a disk, so that a simulation can lose and tear its writes.

use std::io;
use std::sync::Arc;

/// The name of a file until it is whole.
pub(super) const DRAFT: &str = "unfinished";

/// Paths are `folder/name`.
pub trait Disk: Send + Sync {
    /// The path as an operator knows it.
    fn locate(&self, path: &str) -> String;
    /// The names in a folder, in any order. A missing folder is empty.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>>;
    /// An empty file, over any that is there. It need not survive a crash until it is renamed.
    fn create(&self, path: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Within one folder. Atomic, and durable when it returns.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Durable when it returns.
    fn remove(&self, path: &str) -> io::Result<()>;
    fn has_table(&self) -> bool;
    /// Makes an empty one if there is none.
    fn open_table(&self) -> io::Result<Arc<dyn Table>>;
    /// The table must not be open.
    fn remove_table(&self) -> io::Result<()>;
    /// An empty table, which is gone when it is dropped.
    fn scratch_table(&self) -> io::Result<Arc<dyn Table>>;
    /// The memory in which a state keeps what it has read from a table.
    fn cache_bytes(&self) -> usize;
}

pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills the whole buffer.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Any part of it may be lost in a crash until [`Self::sync`] returns.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Keys with their new values, or `None` to remove them. A later one wins.
pub type Batch = Vec<(Vec<u8>, Option<Vec<u8>>)>;
/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// An ordered map with atomic batches. A crash may lose its latest batches, or all of it.
pub trait Table: Send + Sync {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;
    /// From `start` up to but not including `end`.
    fn range(&self, start: Vec<u8>, end: Vec<u8>) -> Box<dyn Iterator<Item = io::Result<Row>> + Send>;
    fn apply(&self, batch: Batch) -> io::Result<()>;
    /// It then fails to open until it is removed.
    fn mark_damaged(&self);
}

/// Reads a file from its start.
pub(super) struct FileReader {
    file: Box<dyn DiskFile>,
    offset: u64,
    size: u64,
}

impl FileReader {
    pub fn new(file: Box<dyn DiskFile>) -> io::Result<Self> {
        Ok(Self { size: file.size()?, file, offset: 0 })
    }
}

impl io::Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.size - self.offset).min(buffer.len() as u64);
        self.file.read_at(self.offset, &mut buffer[..count as usize])?;
        self.offset += count;
        Ok(count as usize)
    }
}

/// Writes a file that appears whole or not at all.
pub(super) struct NewFile<'a> {
    disk: &'a dyn Disk,
    draft: String,
    file: Box<dyn DiskFile>,
    size: u64,
}

impl<'a> NewFile<'a> {
    /// A folder takes one such write at a time.
    pub fn in_folder(disk: &'a dyn Disk, folder: &str) -> io::Result<Self> {
        Self::drafted_as(disk, format!("{folder}/{DRAFT}"))
    }

    pub fn drafted_as(disk: &'a dyn Disk, draft: String) -> io::Result<Self> {
        Ok(Self { file: disk.create(&draft)?, disk, draft, size: 0 })
    }

    /// Goes on after the first `size` bytes of a draft.
    pub fn continued(disk: &'a dyn Disk, draft: String, size: u64) -> io::Result<Self> {
        let file = disk.open(&draft)?;
        file.truncate(size)?;
        Ok(Self { file, disk, draft, size })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.size, bytes)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub fn publish(self, path: &str) -> io::Result<()> {
        self.file.sync()?;
        self.disk.rename(&self.draft, path)
    }
}

/// The numbers of a folder's files that are named `NUMBER.extension`, in order.
pub(super) fn numbered_files(disk: &dyn Disk, folder: &str, extension: &str) -> io::Result<Vec<u64>> {
    let names = disk.list(folder)?;
    let mut numbers: Vec<_> = names.iter().filter_map(|name| name.strip_suffix(extension)?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
