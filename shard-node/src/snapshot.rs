//! Moving a snapshot into or out of a node's home.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempPath;

use crate::config::Config;
use crate::mark::SigningMark;
use crate::p2p::{P2pError, SnapshotPosition, fetch_snapshot};
use crate::store::{
    CHUNK_BYTES, DataDir, Disk, Received, Receiving, SnapshotError, StoreError, Taken, Watcher, newest_snapshot,
};

/// A running node may prune a file between our listing it and reading it.
const EXPORT_ATTEMPTS: usize = 5;
/// How often a peer is asked again when its connection breaks after it has sent something new.
const RESUMPTIONS: usize = 5;
const RESUMPTION_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Mark(#[from] neurochain_files::FileError),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the snapshot {} is refused: {cause}", path.display())]
    Refused { path: PathBuf, cause: Box<SnapshotError> },
    #[error("no peer gave a good snapshot: {}", .0.join("; "))]
    NoPeer(Vec<String>),
    #[error("there is no peer to ask: set peers in config.toml, or pass --peers")]
    NoPeers,
    #[error("this node has no certified state to export yet")]
    TooEarly,
}

/// Why a peer gave no whole snapshot.
enum Failure {
    Cut(P2pError),
    Refused(String),
}

/// Tells a watcher how much of a file has been read.
struct Watched<'a> {
    file: File,
    read: u64,
    size: u64,
    watcher: Watcher<'a>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        // A pipe has no size.
        (self.watcher)("checking the snapshot", self.read as f64 / self.size.max(self.read).max(1) as f64);
        Ok(count)
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> TransferError {
    move |cause| TransferError::File { path: path.into(), cause }
}

fn lock(config: &Config) -> Result<Arc<dyn Disk>, StoreError> {
    Ok(Arc::new(DataDir::lock(&config.data_dir())?))
}

fn install(config: &Config, snapshot: Received) -> Result<Taken, TransferError> {
    SigningMark::read(config)?.around(|| Ok(snapshot.install()?))
}

/// Starts a stopped node's home from a snapshot file.
pub fn restore(config: &Config, path: &Path, watcher: Watcher) -> Result<Taken, TransferError> {
    let (disk, file) = (lock(config)?, File::open(path).map_err(at(path))?);
    let source = Watched { size: file.metadata().map_err(at(path))?.len(), file, read: 0, watcher };
    match Receiving::from_file(&disk, &config.genesis, config.shard, source) {
        Err(StoreError::Snapshot(cause)) => Err(TransferError::Refused { path: path.into(), cause }),
        received => install(config, received?),
    }
}

/// Starts a stopped node's home from the first of its peers that gives a good snapshot, new enough for it.
/// If an earlier fetch was cut, it first asks them all for the rest of that one.
pub async fn fetch(config: &Config, watcher: Watcher<'_>) -> Result<Taken, TransferError> {
    let (disk, mut failures) = (lock(config)?, Vec::new());
    let mut receiving = Receiving::open(&disk, &config.genesis, config.shard, watcher)?;
    let each_peer = |resumes| config.first_peers().iter().map(move |peer| (peer, resumes));
    for (peer, resumes) in each_peer(true).chain(each_peer(false)) {
        if receiving.is_whole() || (resumes && receiving.position().is_none()) {
            continue;
        }
        match download_with_resumptions(config, peer, resumes, &mut receiving, watcher).await? {
            Err(failure) if resumes => tracing::info!("the earlier fetch cannot go on: {failure}"),
            outcome => failures.extend(outcome.err()),
        }
    }
    match receiving.finish() {
        Some(received) => install(config, received),
        None if failures.is_empty() => Err(TransferError::NoPeers),
        None => Err(TransferError::NoPeer(failures)),
    }
}

/// The inner error is the peer's fault.
async fn download_with_resumptions(
    config: &Config,
    peer: &str,
    resumes: bool,
    receiving: &mut Receiving<'_>,
    watcher: Watcher<'_>,
) -> Result<Result<(), String>, TransferError> {
    let mut resumptions = 0;
    loop {
        let before = receiving.position();
        let after = before.filter(|_| resumes || resumptions > 0);
        let after = after.map(|(state_root, path)| SnapshotPosition { state_root, path });
        match download(config, peer, after, receiving, watcher).await? {
            _ if receiving.is_whole() => return Ok(Ok(())),
            Ok(()) => return Ok(Err(format!("the snapshot of {peer} is cut short"))),
            Err(Failure::Cut(cause)) if receiving.position() != before && resumptions < RESUMPTIONS => {
                tracing::warn!("{cause}");
                resumptions += 1;
                tokio::time::sleep(RESUMPTION_PAUSE).await;
            }
            Err(Failure::Cut(cause)) => return Ok(Err(cause.to_string())),
            Err(Failure::Refused(cause)) => return Ok(Err(format!("{peer}: {cause}"))),
        }
    }
}

async fn download(
    config: &Config,
    peer: &str,
    after: Option<SnapshotPosition>,
    receiving: &mut Receiving<'_>,
    watcher: Watcher<'_>,
) -> Result<Result<(), Failure>, TransferError> {
    match after {
        Some(_) => tracing::info!("asking {peer} for the rest of a snapshot, from {:.0}%", receiving.share() * 100.0),
        None => tracing::info!("fetching a snapshot from {peer}"),
    }
    let (mut is_first, mut error) = (after.is_none(), None);
    let sink = |chunk: &[u8]| {
        error = if std::mem::take(&mut is_first) { receiving.add_first(chunk) } else { receiving.add(chunk) }.err();
        // Each chunk has its time limit, so small ones could hold us for ever.
        if error.is_none() && chunk.len() < CHUNK_BYTES && !receiving.is_whole() {
            error = Some(SnapshotError::Inconsistent("a chunk is too short").into());
        }
        watcher("fetching the snapshot", receiving.share());
        if error.is_some() { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) }
    };
    let outcome = fetch_snapshot(config.genesis.network().domain(config.shard), peer, after, sink).await;
    match error {
        Some(refusal @ (StoreError::Snapshot(_) | StoreError::SnapshotTooOld { .. })) => {
            Ok(Err(Failure::Refused(refusal.to_string())))
        }
        Some(error) => Err(error.into()),
        None => Ok(outcome.map_err(Failure::Cut)),
    }
}

/// Writes the newest certified state to a new file. It only reads the home, so the node may be running.
/// It works in a folder beside that file, which goes also if the future is dropped.
pub async fn export(
    config: Config,
    path: &Path,
    watcher: impl Fn(&'static str, f64) + Send + Sync + 'static,
) -> Result<Taken, TransferError> {
    if path.symlink_metadata().is_ok() {
        return Err(at(path)(io::Error::new(io::ErrorKind::AlreadyExists, "it exists already")));
    }
    let folder = std::path::absolute(path).map_err(at(path))?.with_file_name("");
    let work = tempfile::Builder::new().prefix("neurochain-export-").tempdir_in(folder).map_err(at(path))?;
    let (folder, path) = (work.path().to_owned(), path.to_owned());
    let exporting = tokio::task::spawn_blocking(move || export_through(&folder, &config, &path, &watcher));
    exporting.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

fn export_through(work: &Path, config: &Config, path: &Path, watcher: Watcher) -> Result<Taken, TransferError> {
    let disk: Arc<dyn Disk> = Arc::new(DataDir::unlocked(&config.data_dir(), work).with_cache(config.state_cache_mib));
    let read = || newest_snapshot(&disk, &config.genesis, config.shard, watcher);
    let snapshot = (1..EXPORT_ATTEMPTS).fold(read(), |outcome, _| outcome.or_else(|_| read()))?;
    let snapshot = snapshot.ok_or(TransferError::TooEarly)?;

    // Under its own name only once it is whole.
    let (taken, draft) = (snapshot.taken(), work.join("unfinished"));
    let mut file = File::create(&draft).map_err(at(path))?;
    for chunk in snapshot.into_chunks() {
        let chunk = chunk?;
        file.write_all(&chunk.bytes).map_err(at(path))?;
        watcher("writing the snapshot", chunk.share);
    }
    file.sync_all().map_err(at(path))?;
    let draft = TempPath::try_from_path(draft).map_err(at(path))?;
    draft.persist_noclobber(path).map_err(|failure| at(path)(failure.error))?;
    Ok(taken)
}
