//! One order's folder. Each file in it is written once, whole, and synced.
//!
//! `ID.signed` is a part, `ID.refused` says that the nodes would not take it, and `ID.ended` is its proven
//! outcome. `closed` says that the user was told. A running command holds a lock on the folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use neurochain_files::{FileError, parse_versioned, read_text};
use neurochain_shared::{Output, Transaction, TransactionStatus, TransferState, decode, encode};
use serde::{Deserialize, Serialize};

use crate::text::{FORMAT, json_file};

const SIGNED: &str = "signed";
const REFUSED: &str = "refused";
const ENDED: &str = "ended";
const CLOSED: &str = "closed";

/// A proven point in an account's past: its nonce after the block at `height`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub height: u64,
    pub nonce: u64,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub transaction: Transaction,
    /// Its nonce goes to the next payment. The part is kept, since a refusal proves nothing.
    pub refused: bool,
    /// Proven and final.
    pub ended: Option<TransactionStatus>,
    pub(super) signed_after: Checkpoint,
}

#[derive(Serialize, Deserialize)]
struct SignedFile {
    format: u32,
    signed_after: Checkpoint,
    #[serde(with = "hex")]
    transaction: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct EndedFile {
    format: u32,
    status: TransactionStatus,
}

pub struct Order {
    pub(super) dir: PathBuf,
    /// By nonce.
    pub(super) parts: Vec<Part>,
    pub(super) closed: bool,
    /// `None` if another command holds it.
    pub(super) lock: Option<File>,
}

impl Part {
    /// The outputs that have paid or still may: all but those proven to be refunded.
    pub(crate) fn live_outputs(&self) -> impl Iterator<Item = &Output> {
        let state = |index: usize| Some(self.ended.as_ref()?.outputs.get(index)?.state);
        let outputs = self.transaction.action.outputs().iter().enumerate();
        outputs.filter(move |(index, _)| state(*index) != Some(TransferState::Refunded)).map(|(_, output)| output)
    }
}

impl Order {
    /// What was signed for it so far, by this run or an earlier one.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Call this once the user has been told how it went. From then on, the same payment without a
    /// reference is a new one.
    pub fn close(mut self) -> Result<(), FileError> {
        self.set_closed(true)
    }

    /// Takes the lock if it is free.
    pub(super) fn read(dir: PathBuf) -> Result<Self, FileError> {
        let folder = File::open(&dir).at(&dir)?;
        let lock = match folder.try_lock() {
            Ok(()) => Some(folder),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(cause)) => return Err(FileError::new(&dir, cause)),
        };
        let mut signed = list(&dir)?;
        signed.retain(|path| path.extension().is_some_and(|extension| extension == SIGNED));
        let mut parts = signed.iter().map(|path| read_part(path)).collect::<Result<Vec<_>, _>>()?;
        parts.sort_by_key(|part| part.transaction.nonce);
        Ok(Self { closed: dir.join(CLOSED).try_exists().at(&dir)?, dir, parts, lock })
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.lock.is_some() && !self.closed && !self.parts.is_empty()
    }

    pub(super) fn name(&self) -> &str {
        self.dir.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub(super) fn add(&mut self, transaction: Transaction, signed_after: Checkpoint) -> Result<(), FileError> {
        self.set_closed(false)?;
        let file = SignedFile { format: FORMAT, signed_after, transaction: encode(&transaction) };
        write_whole(&self.path(&transaction, SIGNED), &json_file(&file))?;
        self.parts.push(Part { transaction, refused: false, ended: None, signed_after });
        Ok(())
    }

    pub(super) fn set_refused(&mut self, index: usize, refused: bool) -> Result<(), FileError> {
        if self.parts[index].refused != refused {
            set_mark(&self.path(&self.parts[index].transaction, REFUSED), refused)?;
            self.parts[index].refused = refused;
        }
        Ok(())
    }

    pub(super) fn set_ended(&mut self, index: usize, status: TransactionStatus) -> Result<(), FileError> {
        let file = EndedFile { format: FORMAT, status };
        write_whole(&self.path(&self.parts[index].transaction, ENDED), &json_file(&file))?;
        self.parts[index].ended = Some(file.status);
        Ok(())
    }

    /// Only for parts that are proven unable to pay.
    pub(super) fn discard(&mut self, is_dead: impl Fn(&Part) -> bool) -> Result<(), FileError> {
        for part in self.parts.iter().filter(|part| is_dead(part)) {
            set_mark(&self.path(&part.transaction, SIGNED), false)?;
        }
        self.parts.retain(|part| !is_dead(part));
        Ok(())
    }

    fn set_closed(&mut self, closed: bool) -> Result<(), FileError> {
        if self.closed != closed {
            set_mark(&self.dir.join(CLOSED), closed)?;
            self.closed = closed;
        }
        Ok(())
    }

    fn path(&self, transaction: &Transaction, extension: &str) -> PathBuf {
        self.dir.join(format!("{}.{extension}", transaction.id()))
    }
}

fn read_part(path: &Path) -> Result<Part, FileError> {
    let file: SignedFile = parse_versioned(path, &read_text(path)?)?;
    let ended = path.with_extension(ENDED);
    let ended: Option<EndedFile> =
        if ended.try_exists().at(&ended)? { Some(parse_versioned(&ended, &read_text(&ended)?)?) } else { None };
    Ok(Part {
        transaction: decode(&file.transaction).map_err(|cause| FileError::new(path, cause))?,
        refused: path.with_extension(REFUSED).try_exists().at(path)?,
        ended: ended.map(|file| file.status),
        signed_after: file.signed_after,
    })
}

pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError::new(path, cause))
    }
}

pub(super) fn list(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).at(dir)
}

pub(super) fn sync_name(path: &Path) -> Result<(), FileError> {
    File::open(path.parent().unwrap_or(path)).and_then(|dir| dir.sync_all()).at(path)
}

pub(super) fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        io::Result::Ok(file.persist(path)?)
    };
    write().at(path)?;
    sync_name(path)
}

fn set_mark(path: &Path, present: bool) -> Result<(), FileError> {
    match if present { File::create(path).map(drop) } else { fs::remove_file(path) } {
        Err(cause) if present || cause.kind() != io::ErrorKind::NotFound => Err(FileError::new(path, cause)),
        _ => sync_name(path),
    }
}
