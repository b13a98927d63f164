//! Moving a snapshot into or out of a node's home.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use neurochain_shared::Hash;
use serde::Serialize;

use crate::config::Config;
use crate::mark::SigningMark;
use crate::p2p::fetch_snapshot;
use crate::store::{DataDir, Disk, Snapshot, SnapshotError, Store, StoreError, newest_snapshot};

/// Room for over 100 million accounts.
const MAX_FETCHED_ENTRY_BYTES: u64 = 8 << 30;
/// A running node may prune a file between our listing it and reading it.
const EXPORT_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Taken {
    pub height: u64,
    pub state_root: Hash,
}

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Mark(#[from] neurochain_files::FileError),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the snapshot {} is refused: {cause}", path.display())]
    Refused { path: PathBuf, cause: SnapshotError },
    #[error("no peer gave a good snapshot: {}", .0.join("; "))]
    NoPeer(Vec<String>),
    #[error("there is no peer to ask: set peers in config.toml, or pass --peers")]
    NoPeers,
    #[error("this node has no certified state to export yet")]
    TooEarly,
}

impl Taken {
    fn of(snapshot: &Snapshot) -> Self {
        Self { height: snapshot.height(), state_root: snapshot.state.root() }
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> TransferError {
    move |cause| TransferError::File { path: path.into(), cause }
}

fn lock(config: &Config) -> Result<Arc<dyn Disk>, StoreError> {
    Ok(Arc::new(DataDir::lock(&config.data_dir())?))
}

fn install(config: &Config, disk: &Arc<dyn Disk>, snapshot: Snapshot) -> Result<Taken, TransferError> {
    let taken = Taken::of(&snapshot);
    SigningMark::read(config)?.around(|| Store::restore(disk, snapshot).map_err(TransferError::from))?;
    Ok(taken)
}

/// Starts a stopped node's home from a snapshot file.
pub fn restore(config: &Config, path: &Path) -> Result<Taken, TransferError> {
    let disk = lock(config)?;
    let read = Snapshot::read(File::open(path).map_err(at(path))?, &config.genesis, config.shard);
    install(config, &disk, read.map_err(|cause| TransferError::Refused { path: path.into(), cause })?)
}

/// Starts a stopped node's home from the first of its peers that gives a good snapshot, new enough for it.
pub async fn fetch(config: &Config) -> Result<Taken, TransferError> {
    let (disk, mut failures) = (lock(config)?, Vec::new());
    for peer in &config.peers {
        match download(config, peer).await?.map(|snapshot| install(config, &disk, snapshot)) {
            Ok(Err(TransferError::Store(old @ StoreError::SnapshotTooOld { .. }))) => {
                failures.push(format!("{peer}: {old}"))
            }
            Ok(outcome) => return outcome,
            Err(failure) => failures.push(failure),
        }
    }
    Err(if failures.is_empty() { TransferError::NoPeers } else { TransferError::NoPeer(failures) })
}

/// Writes the newest certified state to a new file. It only reads the home, so the node may be running.
pub fn export(config: &Config, path: &Path) -> Result<Taken, TransferError> {
    if path.symlink_metadata().is_ok() {
        return Err(at(path)(io::Error::new(io::ErrorKind::AlreadyExists, "it exists already")));
    }
    let folder = std::path::absolute(path).map_err(at(path))?.with_file_name("");
    // Under its own name only once it is whole.
    let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    let mut draft = draft.map_err(at(path))?;

    let disk: Arc<dyn Disk> = Arc::new(DataDir::unlocked(&config.data_dir()));
    let read = || newest_snapshot(&disk, &config.genesis, config.shard);
    let snapshot = (1..EXPORT_ATTEMPTS).fold(read(), |outcome, _| outcome.or_else(|_| read()))?;
    let snapshot = snapshot.ok_or(TransferError::TooEarly)?;
    let taken = Taken::of(&snapshot);
    snapshot.into_chunks().try_for_each(|chunk| draft.write_all(&chunk)).map_err(at(path))?;
    draft.as_file().sync_all().map_err(at(path))?;
    draft.persist_noclobber(path).map_err(|failure| at(path)(failure.error))?;
    Ok(taken)
}

/// The inner error is the peer's fault.
async fn download(config: &Config, peer: &str) -> Result<Result<Snapshot, String>, TransferError> {
    // That folder may be a link to a larger disk.
    let folder = Some(config.data_dir().join("snapshots")).filter(|it| it.is_dir()).unwrap_or(config.data_dir());
    let (mut file, mut size) = (tempfile::tempfile_in(&folder).map_err(at(&folder))?, 0);
    let free = rustix::fs::fstatvfs(&file).map_err(io::Error::from).map_err(at(&folder))?;
    // It is written a second time once it is verified.
    let room = free.f_bavail.saturating_mul(free.f_frsize) / 2;
    tracing::info!("fetching a snapshot from {peer}");
    let sink = |chunk: &[u8]| {
        size += chunk.len() as u64;
        if size > room {
            return Err(io::Error::other(format!("it takes over half of the free room in {}", folder.display())));
        }
        file.write_all(chunk)
    };
    if let Err(failure) = fetch_snapshot(config.genesis.network().domain(config.shard), peer, sink).await {
        return Ok(Err(failure.to_string()));
    }
    file.rewind().map_err(at(&folder))?;
    let snapshot = Snapshot::read_within(file, &config.genesis, config.shard, MAX_FETCHED_ENTRY_BYTES);
    Ok(snapshot.map_err(|cause| format!("the snapshot of {peer}: {cause}")))
}
