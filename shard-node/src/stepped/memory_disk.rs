//! A disk in memory, whose copies share all that neither has changed.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use imbl::OrdMap;

use crate::store::{Batch, Disk, DiskFile, Row, Table};

const PAGE_BYTES: usize = 16 << 10;
const CACHE_BYTES: usize = 16 << 20;

type Rows = OrdMap<Vec<u8>, Arc<[u8]>>;

/// A clone is the same disk.
#[derive(Clone, Default)]
pub(super) struct MemoryDisk {
    files: Arc<Mutex<BTreeMap<String, File>>>,
    rows: Arc<Mutex<Rows>>,
}

/// A clone is the same file, which outlives its name.
#[derive(Clone, Default)]
struct File(Arc<Mutex<Contents>>);

#[derive(Clone, Default)]
struct Contents {
    /// All zeros past `size`.
    pages: Vec<Arc<[u8; PAGE_BYTES]>>,
    size: usize,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MemoryDisk {
    /// Another disk with the same contents.
    pub fn copy(&self) -> Self {
        let copy = |(path, file): (&String, &File)| (path.clone(), File(Arc::new(lock(&file.0).clone().into())));
        let files: BTreeMap<_, _> = lock(&self.files).iter().map(copy).collect();
        Self { files: Arc::new(files.into()), rows: Arc::new(lock(&self.rows).clone().into()) }
    }
}

impl Disk for MemoryDisk {
    fn locate(&self, path: &str) -> String {
        path.into()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |path: &String| Some(path.strip_prefix(folder)?.strip_prefix('/')?.into());
        Ok(lock(&self.files).keys().filter_map(name).collect())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(lock(&self.files).get(path).ok_or(io::ErrorKind::NotFound)?.clone()))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        let file = File::default();
        lock(&self.files).insert(path.into(), file.clone());
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = lock(&self.files);
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        lock(&self.files).remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn has_table(&self) -> bool {
        !lock(&self.rows).is_empty()
    }

    fn open_table(&self) -> io::Result<Arc<dyn Table>> {
        Ok(Arc::new(self.clone()))
    }

    fn remove_table(&self) -> io::Result<()> {
        lock(&self.rows).clear();
        Ok(())
    }

    fn scratch_table(&self) -> io::Result<Arc<dyn Table>> {
        Ok(Arc::new(Self::default()))
    }

    fn cache_bytes(&self) -> usize {
        CACHE_BYTES
    }
}

impl Table for MemoryDisk {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(lock(&self.rows).get(key).map(|value| value.to_vec()))
    }

    fn range(&self, mut start: Vec<u8>, end: Vec<u8>) -> Box<dyn Iterator<Item = io::Result<Row>> + Send> {
        let rows = lock(&self.rows).clone();
        Box::new(std::iter::from_fn(move || {
            let (key, value) = rows.get_next(&start).filter(|(key, _)| **key < end)?;
            start = [key.as_slice(), &[0]].concat();
            Some(Ok((key.clone(), value.to_vec())))
        }))
    }

    fn apply(&self, batch: Batch) -> io::Result<()> {
        let mut rows = lock(&self.rows);
        for (key, value) in batch {
            _ = match value {
                Some(value) => rows.insert(key, value.into()),
                None => rows.remove(&key),
            };
        }
        Ok(())
    }

    fn mark_damaged(&self) {}
}

impl Contents {
    fn resize(&mut self, size: usize) {
        self.pages.resize_with(size.div_ceil(PAGE_BYTES), || Arc::new([0; PAGE_BYTES]));
        if let Some(cut) = self.pages.get_mut(size / PAGE_BYTES).filter(|_| size < self.size) {
            Arc::make_mut(cut)[size % PAGE_BYTES..].fill(0);
        }
        self.size = size;
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(lock(&self.0).size as u64)
    }

    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let (contents, mut at) = (lock(&self.0), offset as usize);
        if at.saturating_add(buffer.len()) > contents.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !buffer.is_empty() {
            at += io::Write::write(&mut buffer, &contents.pages[at / PAGE_BYTES][at % PAGE_BYTES..])?;
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        let (mut contents, mut at) = (lock(&self.0), offset as usize);
        let size = contents.size.max(at + bytes.len());
        contents.resize(size);
        while !bytes.is_empty() {
            let page = Arc::make_mut(&mut contents.pages[at / PAGE_BYTES]);
            at += io::Read::read(&mut bytes, &mut page[at % PAGE_BYTES..])?;
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        lock(&self.0).resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(disk: &MemoryDisk, path: &str) -> Vec<u8> {
        let file = disk.open(path).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        assert!(file.read_at(1, &mut bytes.clone()).is_err());
        bytes
    }

    #[test]
    fn a_copy_keeps_what_the_disk_held_whatever_happens_to_the_disk() {
        let (disk, bytes) = (MemoryDisk::default(), Vec::from_iter((0..2 * PAGE_BYTES + 9).map(|at| (at % 251) as u8)));
        let file = disk.create("log/1").unwrap();
        file.write_at(0, &bytes).unwrap();
        disk.apply([1, 2, 3].map(|key| (vec![key], Some(vec![key]))).into()).unwrap();
        let copy = disk.copy();

        file.truncate(PAGE_BYTES as u64 - 2).unwrap();
        file.write_at(PAGE_BYTES as u64 - 1, &[7, 7]).unwrap();
        disk.apply(vec![(vec![1], None)]).unwrap();
        assert_eq!(read(&disk, "log/1"), [&bytes[..PAGE_BYTES - 2], &[0, 7, 7]].concat());
        assert_eq!(read(&copy, "log/1"), bytes);
        let keys = |disk: &MemoryDisk| disk.range(vec![1], vec![3]).map(|row| row.unwrap().0[0]).collect::<Vec<_>>();
        assert_eq!((keys(&disk), keys(&copy)), (vec![2], vec![1, 2]));
    }
}
