//! The real disk: a node's `data` folder, and sled in its `state` folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Batch, Disk, DiskFile, Row, StoreError, Table};

const TABLE_FOLDER: &str = "state";
const FOLDERS: [&str; 7] =
    ["journal", "blocks", "receipts", "certificates", "snapshots", super::catalog::FOLDER, TABLE_FOLDER];
/// Some damage shows only when a row is read. This file then has the next start rebuild the table.
const DAMAGE_MARK: &str = "damaged";
/// sled counts a page by its size on disk, and holds several times that.
const TABLE_CACHE_BYTES: u64 = 16 << 20;
const ROWS_PER_COLLECTION: usize = 32;
const SCRATCH_PREFIX: &str = "neurochain-scratch-";
pub const DEFAULT_STATE_CACHE_MIB: u32 = 96;

/// Its folders may be links to other disks.
pub struct DataDir {
    root: PathBuf,
    /// `None` if it is only read.
    lock: Option<File>,
    /// Where scratch tables go.
    scratch: PathBuf,
    cache_mib: u32,
}

impl DataDir {
    /// No other process can lock the folder while this lives.
    pub fn lock(root: &Path) -> Result<Self, StoreError> {
        require_target(root)?;
        make_folder(root).map_err(failed(root))?;
        let lock = File::create(root.join("lock")).map_err(failed(root))?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => StoreError::InUse(root.display().to_string()),
            TryLockError::Error(cause) => failed(root)(cause),
        })?;
        for folder in FOLDERS.map(|name| root.join(name)).iter().map(PathBuf::as_path).chain([root]) {
            require_target(folder)?;
            // The last run may have failed to sync a new name, which we are about to rely on.
            if folder.exists() {
                File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed(folder))?;
            }
        }
        // It may be a link to a larger disk.
        let scratch = Some(root.join(TABLE_FOLDER)).filter(|folder| folder.is_dir()).unwrap_or(root.into());
        for folder in [root, &scratch] {
            let entries = fs::read_dir(folder).map_err(failed(folder))?.flatten();
            for left in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)) {
                // A killed `verify` left it, and it only takes room.
                let _ = fs::remove_dir_all(left.path());
            }
        }
        Ok(Self { root: root.into(), lock: Some(lock), scratch, cache_mib: DEFAULT_STATE_CACHE_MIB })
    }

    /// For reading the logs and the snapshot, also while a node writes them.
    pub fn unlocked(root: &Path, scratch: &Path) -> Self {
        Self { root: root.into(), lock: None, scratch: scratch.into(), cache_mib: DEFAULT_STATE_CACHE_MIB }
    }

    pub fn with_cache(self, cache_mib: u32) -> Self {
        Self { cache_mib, ..self }
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |cause| StoreError::Io { path: path.display().to_string(), cause }
}

/// A link to a disk that is not mounted must not pass for an empty folder.
fn require_target(folder: &Path) -> Result<(), StoreError> {
    match fs::read_link(folder) {
        Ok(target) if !folder.exists() => {
            Err(StoreError::BrokenLink { path: folder.display().to_string(), target: target.display().to_string() })
        }
        _ => Ok(()),
    }
}

fn make_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| sync_parent(path)),
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

impl Disk for DataDir {
    fn locate(&self, path: &str) -> String {
        self.root.join(path).display().to_string()
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.root.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(self.lock.is_some()).open(self.root.join(path))?))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        let path = self.root.join(path);
        make_folder(path.parent().unwrap_or(&self.root))?;
        Ok(Box::new(File::create(path)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))?;
        sync_parent(&self.root.join(to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(path))?;
        sync_parent(&self.root.join(path))
    }

    fn has_table(&self) -> bool {
        self.root.join(TABLE_FOLDER).join("db").exists()
    }

    fn open_table(&self) -> io::Result<Arc<dyn Table>> {
        Ok(Arc::new(Sled::open(&self.root.join(TABLE_FOLDER))?))
    }

    /// Takes only sled's files: the folder may be a link or a mount point, and hold others.
    fn remove_table(&self) -> io::Result<()> {
        let (folder, names) = (self.root.join(TABLE_FOLDER), self.list(TABLE_FOLDER)?);
        if names.is_empty() {
            return Ok(());
        }
        // Half a table must never be opened.
        File::create(folder.join(DAMAGE_MARK))?;
        for name in names {
            match name.as_str() {
                "blobs" => fs::remove_dir_all(folder.join(name))?,
                "conf" | "db" => fs::remove_file(folder.join(name))?,
                _ if name.starts_with("snap.") => fs::remove_file(folder.join(name))?,
                _ => {}
            }
        }
        fs::remove_file(folder.join(DAMAGE_MARK))
    }

    fn scratch_table(&self) -> io::Result<Arc<dyn Table>> {
        let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&self.scratch)?;
        let table = Sled::open(folder.path())?;
        Ok(Arc::new(Sled { _scratch: Some(folder), ..table }))
    }

    fn cache_bytes(&self) -> usize {
        (self.cache_mib as usize).saturating_mul(1 << 20)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

struct Sled {
    db: sled::Db,
    damage_mark: Arc<Path>,
    /// After `db`, so that it is removed last.
    _scratch: Option<TempDir>,
}

impl Sled {
    fn open(folder: &Path) -> io::Result<Self> {
        let damage_mark = folder.join(DAMAGE_MARK);
        if damage_mark.exists() {
            return Err(io::Error::other("it was found damaged earlier"));
        }
        let db = guarded(&damage_mark, || sled::Config::new().path(folder).cache_capacity(TABLE_CACHE_BYTES).open())?;
        Ok(Self { db, damage_mark: damage_mark.into(), _scratch: None })
    }
}

/// Runs one of sled's steps, which may also panic on damaged pages.
fn guarded<T>(damage_mark: &Path, step: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(step));
    let outcome = outcome.map_or_else(|_| Err(io::Error::other("sled panicked")), |result| Ok(result?));
    outcome.inspect_err(|_| mark(damage_mark))
}

fn mark(damage_mark: &Path) {
    // If this fails too, the same fault will stop the next run and try again.
    let _ = File::create(damage_mark);
}

impl Table for Sled {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(guarded(&self.damage_mark, || self.db.get(key))?.map(|value| value.to_vec()))
    }

    fn range(&self, start: Vec<u8>, end: Vec<u8>) -> Box<dyn Iterator<Item = io::Result<Row>> + Send> {
        let (mut rows, damage_mark) = (self.db.range(start..end), self.damage_mark.clone());
        let rows = std::iter::from_fn(move || guarded(&damage_mark, || rows.next().transpose()).transpose());
        Box::new(rows.map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec()))))
    }

    fn apply(&self, batch: Batch) -> io::Result<()> {
        let (mut changes, rows) = (sled::Batch::default(), batch.len());
        for (key, value) in batch {
            match value {
                Some(value) => changes.insert(key, value),
                None => changes.remove(key),
            }
        }
        guarded(&self.damage_mark, || self.db.apply_batch(changes))?;
        // sled copies a page for each row but frees old ones only once in many calls, so large batches would pile up.
        (0..=rows / ROWS_PER_COLLECTION).for_each(|_| crossbeam_epoch::pin().flush());
        Ok(())
    }

    fn mark_damaged(&self) {
        mark(&self.damage_mark);
    }
}
