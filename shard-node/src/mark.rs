//! `signed.json`, the signing mark: how far this home has signed, kept outside `data/`.
//!
//! A journal cannot tell that it was emptied or set back. The mark can, since it never runs ahead of the journal.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use neurochain_files::{FORMAT, FileError, parse_versioned, read_text};
use neurochain_shared::{Hash, ShardId};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::consensus::{JournalEntry, SigningRecord};
use crate::store::{DataDir, StoreError};

const MARK_FILE: &str = "signed.json";
/// The first signature is marked at once, and later ones this often.
const INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct SigningMark {
    path: PathBuf,
    contents: Contents,
    is_saved: bool,
    saved_at: Option<Instant>,
    has_failed: bool,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    genesis_hash: Hash,
    shard: ShardId,
    /// A height at which the home has signed, or 0.
    height: u64,
    /// The data was replaced, and nothing has been signed since.
    replaced: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum MarkError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Lets a stopped node sign although it has lost what it signed. False if nothing held it back.
pub fn accept_lost_record(config: &Config) -> Result<bool, MarkError> {
    let (_lock, path) = (DataDir::lock(&config.data_dir())?, config.home.join(MARK_FILE));
    match std::fs::remove_file(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        removed => Ok(removed.map(|()| true).map_err(|cause| FileError::new(&path, cause))?),
    }
}

impl SigningMark {
    /// The mark of another chain counts as none.
    pub fn read(config: &Config) -> Result<Self, FileError> {
        let (path, genesis_hash, shard) = (config.home.join(MARK_FILE), config.genesis.hash(), config.shard);
        let found = path.exists().then(|| parse_versioned::<Contents>(&path, &read_text(&path)?)).transpose()?;
        let ours = found.filter(|found| (found.genesis_hash, found.shard) == (genesis_hash, shard));
        let contents = ours.unwrap_or(Contents { format: FORMAT, genesis_hash, shard, height: 0, replaced: false });
        Ok(Self { path, contents, is_saved: true, saved_at: None, has_failed: false })
    }

    /// If the journal may lack something that the home signed: the height that it is known to have signed at.
    pub fn lost_record(&mut self, journal: &[JournalEntry]) -> Option<u64> {
        if SigningRecord::from_journal(journal).last_height() < self.contents.height {
            // Catching up moves the journal on, and the next start must still know.
            self.note_replaced();
        }
        self.contents.replaced.then_some(self.contents.height)
    }

    /// Marks the data as replaced before `replace` runs, so that no kill and no failed write leaves it unmarked.
    pub fn around<T, E: From<FileError>>(mut self, replace: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let was_replaced = std::mem::replace(&mut self.contents.replaced, true);
        self.write().map_err(|cause| FileError::new(&self.path, cause))?;
        replace().inspect_err(|_| {
            (self.contents.replaced, self.is_saved) = (was_replaced, false);
            self.save();
        })
    }

    pub fn note_whole(&mut self) {
        (self.contents.height, self.contents.replaced, self.is_saved) = (0, false, false);
        self.save();
    }

    fn note_replaced(&mut self) {
        (self.contents.replaced, self.is_saved) = (true, false);
        self.save();
    }

    /// After the journal has synced a signature at `height`, and before that leaves the process.
    pub fn note_signed(&mut self, height: u64) {
        (self.contents.height, self.contents.replaced, self.is_saved) = (height, false, false);
        if self.saved_at.is_none_or(|then| then.elapsed() >= INTERVAL) {
            self.saved_at = Some(Instant::now());
            self.save();
        }
    }

    /// A home may be read-only but for its `data/`, so a failure does not stop the node.
    pub fn save(&mut self) {
        if std::mem::replace(&mut self.is_saved, true) {
            return;
        }
        if let Err(cause) = self.write()
            && !std::mem::replace(&mut self.has_failed, true)
        {
            tracing::warn!(
                "cannot write {}: {cause}; the node will not notice if its data is replaced",
                self.path.display()
            );
        }
    }

    fn write(&self) -> std::io::Result<()> {
        let home = std::path::absolute(&self.path)?.with_file_name("");
        let draft = self.path.with_extension("new");
        let mut file = std::fs::File::create(&draft)?;
        writeln!(file, "{}", serde_json::to_string_pretty(&self.contents)?)?;
        file.sync_all()?;
        std::fs::rename(draft, &self.path)?;
        std::fs::File::open(home)?.sync_all()
    }
}
