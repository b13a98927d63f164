//! Moving a snapshot into or out of a node's home.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use neurochain_shared::Hash;
use serde::Serialize;

use crate::config::Config;
use crate::p2p::fetch_snapshot;
use crate::store::{DataDir, Disk, MAX_SNAPSHOT_BYTES, Snapshot, SnapshotError, Store, StoreError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Taken {
    pub height: u64,
    pub state_root: Hash,
}

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Store(#[from] StoreError),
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

fn install(disk: &Arc<dyn Disk>, snapshot: Snapshot) -> Result<Taken, TransferError> {
    let taken = Taken::of(&snapshot);
    Store::restore(disk, snapshot)?;
    Ok(taken)
}

/// Starts a stopped node's home from a snapshot file.
pub fn restore(config: &Config, path: &Path) -> Result<Taken, TransferError> {
    let disk = lock(config)?;
    let read = Snapshot::read(File::open(path).map_err(at(path))?, &config.genesis, config.shard);
    install(&disk, read.map_err(|cause| TransferError::Refused { path: path.into(), cause })?)
}

/// Starts a stopped node's home from the first of its peers that gives a good snapshot, new enough for it.
pub async fn fetch(config: &Config) -> Result<Taken, TransferError> {
    let (disk, mut failures) = (lock(config)?, Vec::new());
    for peer in &config.peers {
        match download(config, peer).await?.map(|snapshot| install(&disk, snapshot)) {
            Ok(Err(TransferError::Store(old @ StoreError::SnapshotTooOld { .. }))) => {
                failures.push(format!("{peer}: {old}"))
            }
            Ok(outcome) => return outcome,
            Err(failure) => failures.push(failure),
        }
    }
    Err(if failures.is_empty() { TransferError::NoPeers } else { TransferError::NoPeer(failures) })
}

/// Writes the newest certified state to a new file. If the node is running, it is asked for it.
pub async fn export(config: &Config, path: &Path) -> Result<Taken, TransferError> {
    let snapshot = match lock(config) {
        Ok(disk) => {
            let (store, _) = Store::open(&disk, &config.genesis, config.shard, config.sync_history_blocks)?;
            Snapshot::of(&store.archive.view(), &store.history)?.ok_or(TransferError::TooEarly)?
        }
        Err(StoreError::InUse(_)) => {
            let mut own = config.quic_listen;
            if own.ip().is_unspecified() {
                own.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
            }
            download(config, &own.to_string()).await?.map_err(|failure| TransferError::NoPeer(vec![failure]))?
        }
        Err(error) => return Err(error.into()),
    };
    let (taken, mut file) = (Taken::of(&snapshot), File::create_new(path).map_err(at(path))?);
    let written = snapshot.into_chunks().try_for_each(|chunk| file.write_all(&chunk)).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(std::fs::remove_file(path))).map_err(at(path))?;
    Ok(taken)
}

/// The inner error is the peer's fault.
async fn download(config: &Config, peer: &str) -> Result<Result<Snapshot, String>, TransferError> {
    let folder = config.data_dir();
    let (mut file, mut size) = (tempfile::tempfile_in(&folder).map_err(at(&folder))?, 0);
    tracing::info!("fetching a snapshot from {peer}");
    let sink = |chunk: &[u8]| {
        size += chunk.len() as u64;
        if size > MAX_SNAPSHOT_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { file.write_all(chunk) }
    };
    if let Err(failure) = fetch_snapshot(config.genesis.network().domain(config.shard), peer, sink).await {
        return Ok(Err(failure.to_string()));
    }
    file.rewind().map_err(at(&folder))?;
    Ok(Snapshot::read(file, &config.genesis, config.shard).map_err(|cause| format!("the snapshot of {peer}: {cause}")))
}
