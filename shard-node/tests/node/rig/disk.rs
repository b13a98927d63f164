//! A real data folder whose writes can be made to fail, and whose power can be cut.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use neurochain_node::store::{Batch, DataDir, Disk, DiskFile, Row, Table};
use tempfile::TempDir;

#[derive(Clone)]
pub struct Home(Arc<Folder>);

struct Folder {
    real: DataDir,
    root: TempDir,
    /// The writes and syncs that still succeed. `None` for all.
    steps_left: Mutex<Option<usize>>,
    /// For each file with unsynced writes, the size that is on the disk.
    durable_sizes: Mutex<BTreeMap<String, u64>>,
    /// For each file whose sync failed, where the bytes start that only a new write brings to the disk.
    given_up: Mutex<BTreeMap<String, u64>>,
    table: Mutex<Option<Weak<dyn Table>>>,
    /// The table's batches until the process is as good as dead. `None` for no end.
    batches_left: Mutex<Option<usize>>,
}

struct MortalTable {
    real: Arc<dyn Table>,
    home: Home,
}

struct File {
    real: Box<dyn DiskFile>,
    path: String,
    home: Home,
}

impl Home {
    pub fn new() -> Self {
        let (root, (steps_left, durable_sizes, given_up, table, batches_left)) =
            (TempDir::new().unwrap(), Default::default());
        let real = DataDir::lock(root.path()).unwrap();
        Self(Arc::new(Folder { real, root, steps_left, durable_sizes, given_up, table, batches_left }))
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.root.path().join(name)
    }

    pub fn delete(&self, folders: &[&str]) {
        folders.iter().for_each(|folder| std::fs::remove_dir_all(self.path(folder)).unwrap());
    }

    pub fn fail_after(&self, steps: Option<usize>) {
        *self.0.steps_left.lock().unwrap() = steps;
    }

    pub fn kill_table_after(&self, batches: Option<usize>) {
        *self.0.batches_left.lock().unwrap() = batches;
    }

    /// Loses every write that was not synced.
    pub fn cut_power(&self) {
        let lost = [&self.0.durable_sizes, &self.0.given_up].map(|sizes| std::mem::take(&mut *sizes.lock().unwrap()));
        for (path, size) in lost.into_iter().flatten() {
            self.0.real.open(&path).unwrap().truncate(size).unwrap();
        }
    }

    fn step(&self) -> io::Result<()> {
        if let Some(left) = &mut *self.0.steps_left.lock().unwrap() {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(())
    }

    fn watch(&self, path: &str, real: Box<dyn DiskFile>) -> Box<dyn DiskFile> {
        Box::new(File { real, path: path.into(), home: self.clone() })
    }
}

impl Disk for Home {
    fn locate(&self, path: &str) -> String {
        self.0.real.locate(path)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.0.real.list(folder)
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.watch(path, self.0.real.open(path)?))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.watch(path, self.0.real.create(path)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.step().and_then(|()| self.0.real.rename(from, to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.step().and_then(|()| self.0.real.remove(path))
    }

    fn has_table(&self) -> bool {
        self.0.real.has_table()
    }

    /// A test shares the table with a node that has it open.
    fn open_table(&self) -> io::Result<Arc<dyn Table>> {
        let reopen = || {
            // The lock of a table that was just closed lives on in sled's threads, or in a child that is starting.
            if let Ok(db) = std::fs::File::open(self.path("state/db")) {
                db.lock().and_then(|()| db.unlock())?;
            }
            self.0.real.open_table()
        };
        let mut open = self.0.table.lock().unwrap();
        let table = open.as_ref().and_then(Weak::upgrade).map_or_else(reopen, Ok)?;
        *open = Some(Arc::downgrade(&table));
        Ok(Arc::new(MortalTable { real: table, home: self.clone() }))
    }

    fn remove_table(&self) -> io::Result<()> {
        self.0.real.remove_table()
    }

    fn scratch_table(&self) -> io::Result<Arc<dyn Table>> {
        self.0.real.scratch_table()
    }

    /// So small that nearly every read goes to the table.
    fn cache_bytes(&self) -> usize {
        0
    }
}

impl Table for MortalTable {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.real.get(key)
    }

    fn range(&self, start: Vec<u8>, end: Vec<u8>) -> Box<dyn Iterator<Item = io::Result<Row>> + Send> {
        self.real.range(start, end)
    }

    fn apply(&self, batch: Batch) -> io::Result<()> {
        if let Some(left) = &mut *self.home.0.batches_left.lock().unwrap() {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::Interrupted)?;
        }
        self.real.apply(batch)
    }

    fn mark_damaged(&self) {
        if *self.home.0.batches_left.lock().unwrap() != Some(0) {
            self.real.mark_damaged();
        }
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        self.real.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.real.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.home.step()?;
        self.home.0.durable_sizes.lock().unwrap().entry(self.path.clone()).or_insert(offset);
        self.home.0.given_up.lock().unwrap().retain(|path, start| *path != self.path || *start < offset);
        self.real.write_at(offset, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.real.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        let unsynced = self.home.0.durable_sizes.lock().unwrap().remove_entry(&self.path);
        self.home.step().inspect_err(|_| self.home.0.given_up.lock().unwrap().extend(unsynced))?;
        self.real.sync()
    }
}
