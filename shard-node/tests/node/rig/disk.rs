//! A real data folder whose writes can be made to fail, and whose power can be cut.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use neurochain_node::store::{DataDir, Disk, DiskFile, Table};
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
}

struct File {
    real: Box<dyn DiskFile>,
    path: String,
    home: Home,
}

impl Home {
    pub fn new() -> Self {
        let (root, (steps_left, durable_sizes)) = (TempDir::new().unwrap(), Default::default());
        Self(Arc::new(Folder { real: DataDir::lock(root.path()).unwrap(), root, steps_left, durable_sizes }))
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

    /// Loses every write that was not synced.
    pub fn cut_power(&self) {
        for (path, size) in std::mem::take(&mut *self.0.durable_sizes.lock().unwrap()) {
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

    fn open_table(&self) -> io::Result<Arc<dyn Table>> {
        self.0.real.open_table()
    }

    fn remove_table(&self) -> io::Result<()> {
        self.0.real.remove_table()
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
        self.real.write_at(offset, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.real.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.home.step()?;
        self.home.0.durable_sizes.lock().unwrap().remove(&self.path);
        self.real.sync()
    }
}
