//! One order's folder.
//!
//! `ID.signed` is a part and `ID.ended` its proven outcome. A file such as `ID.refused` marks its state.
//! `closed` says that the user was told. A running command holds a lock on the folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use neurochain_files::FileError;
use neurochain_shared::{
    Action, Address, Amount, Hash, Output, Transaction, TransactionStatus, TransferState, decode, encode,
};
use serde::{Deserialize, Serialize};

use super::disk::{self, At};
use crate::text::FORMAT;

const SIGNED: &str = "signed";
const ENDED: &str = "ended";
const CLOSED: &str = "closed";
/// A crash between two changes can leave two marks, and the first of these counts.
const MARKS: [(PartState, &str); 5] = [
    (PartState::Expired, "expired"),
    (PartState::Replaced, "replaced"),
    (PartState::Included, "included"),
    (PartState::Forgotten, "forgotten"),
    (PartState::Refused, "refused"),
];

/// A proven point in an account's past: its nonce after the block at `height`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub height: u64,
    pub nonce: u64,
}

/// The start of an order's name tells its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Unnamed,
    Reference,
    List,
    /// Transactions that only use up nonces. Nobody waits to be told of them.
    Void,
}

/// In any state but `Signed`, the wallet does not send a part by itself, and an unused nonce goes to the next payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartState {
    Signed,
    /// It may pay all the same, since a refusal proves nothing.
    Refused,
    /// The user gave it up. It may pay if a node still holds it.
    Forgotten,
    /// Proven to be in no block, and past its last valid height.
    Expired,
    /// Another transaction is proven to have used its nonce.
    Replaced,
    /// Proven to be in a block. It may yet be refunded.
    Included,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub transaction: Transaction,
    pub state: PartState,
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
    pub(super) parts: Vec<Part>,
    pub(super) closed: bool,
    /// A list's reference, for the command that claimed it.
    pub(super) reference: Option<String>,
    /// Whether the command that claimed it is a sweep, whose amount is set each time that it is signed.
    pub(super) takes_all: bool,
    /// `None` if another command holds it.
    pub(super) lock: Option<File>,
}

impl Checkpoint {
    /// Whether it proves that the transaction is in no block, and can be in none.
    pub fn outlives(self, transaction: &Transaction) -> bool {
        self.nonce <= transaction.nonce && transaction.last_valid_height.is_some_and(|last| last <= self.height)
    }
}

impl Kind {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Unnamed => "once-",
            Self::Reference => "ref-",
            Self::List => "list-",
            Self::Void => "void-",
        }
    }

    pub fn of(dir: &Path) -> Self {
        let is_it = |kind: &Self| disk::name_of(dir).starts_with(kind.prefix());
        [Self::Reference, Self::List, Self::Void].into_iter().find(is_it).unwrap_or(Self::Unnamed)
    }

    /// Whether asking for it again must pay nothing, however much later.
    pub fn is_remembered(self) -> bool {
        matches!(self, Self::Reference | Self::List)
    }
}

/// The cheapest way to use a nonce: the least amount, to oneself.
pub(super) fn void(sender: Address) -> Action {
    Action::Pay(vec![Output { to: sender, amount: Amount(1), memo: "cancelled".into() }])
}

impl Part {
    /// Whether the wallet sends it until it is in a block.
    pub fn is_waiting(&self) -> bool {
        self.ended.is_none() && self.state == PartState::Signed
    }

    /// Whether it only uses up its nonce, so that no other transaction can.
    pub fn is_void(&self) -> bool {
        self.transaction.action == void(self.transaction.sender)
    }

    /// Whether it is proven that it has not paid, and never can.
    pub fn is_dead(&self) -> bool {
        self.ended.is_none() && matches!(self.state, PartState::Expired | PartState::Replaced)
    }

    /// Whether it is in a block, or on its way to one.
    pub fn holds_nonce(&self) -> bool {
        self.is_included() || self.state == PartState::Signed
    }

    pub(crate) fn is_included(&self) -> bool {
        self.ended.is_some() || self.state == PartState::Included
    }

    /// All its outputs but those proven to be refunded.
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
        let mut parts = signed_files(&dir)?.iter().map(|path| read_part(path)).collect::<Result<Vec<_>, _>>()?;
        parts.sort_by_key(|part| part.transaction.nonce);
        Ok(Self { closed: Self::is_closed(&dir)?, dir, parts, reference: None, takes_all: false, lock })
    }

    pub(super) fn is_closed(dir: &Path) -> Result<bool, FileError> {
        Ok(Kind::of(dir) == Kind::Void || disk::exists(&dir.join(CLOSED))?)
    }

    pub(super) fn is_running(&self) -> bool {
        self.lock.is_none()
    }

    pub(super) fn is_interrupted(&self) -> bool {
        !self.is_running() && !self.closed && !self.parts.is_empty()
    }

    pub(super) fn has(&self, id: Hash) -> bool {
        self.parts.iter().any(|part| part.transaction.id() == id)
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::of(&self.dir)
    }

    /// When a command last worked on it: the newest time of its signed files.
    pub(super) fn last_run(&self) -> Result<SystemTime, FileError> {
        self.parts.iter().try_fold(UNIX_EPOCH, |newest, part| {
            let path = self.path(part, SIGNED);
            Ok(newest.max(path.metadata().and_then(|file| file.modified()).at(&path)?))
        })
    }

    pub(super) fn note_run(&self) -> Result<(), FileError> {
        let Some(path) = self.parts.first().map(|part| self.path(part, SIGNED)) else { return Ok(()) };
        File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).at(&path)
    }

    pub(super) fn add(&mut self, transaction: Transaction, signed_after: Checkpoint) -> Result<(), FileError> {
        self.set_closed(false)?;
        let file = SignedFile { format: FORMAT, signed_after, transaction: encode(&transaction) };
        let part = Part { transaction, state: PartState::Signed, ended: None, signed_after };
        disk::write(&self.path(&part, SIGNED), &file)?;
        self.parts.push(part);
        Ok(())
    }

    /// Puts the same transaction under another signature in a part's place.
    pub(super) fn replace_signature(&mut self, index: usize, transaction: Transaction) -> Result<(), FileError> {
        let part = &self.parts[index];
        let file = SignedFile { format: FORMAT, signed_after: part.signed_after, transaction: encode(&transaction) };
        disk::write(&self.path(part, SIGNED), &file)?;
        self.parts[index].transaction = transaction;
        Ok(())
    }

    pub(super) fn set_state(&mut self, index: usize, state: PartState) -> Result<(), FileError> {
        if self.parts[index].state != state {
            let mut marks = MARKS;
            // The new mark first, so that no crash leaves the part to be sent.
            marks.sort_by_key(|(marked, _)| *marked != state);
            for (marked, extension) in marks {
                disk::set_mark(&self.path(&self.parts[index], extension), marked == state)?;
            }
            self.parts[index].state = state;
        }
        Ok(())
    }

    pub(super) fn set_ended(&mut self, index: usize, status: TransactionStatus) -> Result<(), FileError> {
        let file = EndedFile { format: FORMAT, status };
        disk::write(&self.path(&self.parts[index], ENDED), &file)?;
        self.parts[index].ended = Some(file.status);
        Ok(())
    }

    /// Stops the sending of its parts, and closes it. They are marked first: a closed order's parts are sent along.
    pub(super) fn forget(&mut self) -> Result<(), FileError> {
        self.discard(Part::is_dead)?;
        for index in 0..self.parts.len() {
            if self.parts[index].ended.is_none() {
                self.set_state(index, PartState::Forgotten)?;
            }
        }
        self.set_closed(true)
    }

    /// The parts go first. Left without `closed`, they would look interrupted, and stand in for the next equal payment.
    pub(super) fn remove(mut self) -> Result<(), FileError> {
        self.discard(|_| true)?;
        fs::remove_dir_all(&self.dir).at(&self.dir)
    }

    /// Only for parts that can pay nothing more.
    pub(super) fn discard(&mut self, is_dead: impl Fn(&Part) -> bool) -> Result<(), FileError> {
        for index in (0..self.parts.len()).rev() {
            if is_dead(&self.parts[index]) {
                self.discard_at(index)?;
            }
        }
        Ok(())
    }

    pub(super) fn discard_at(&mut self, index: usize) -> Result<(), FileError> {
        disk::set_mark(&self.path(&self.parts[index], SIGNED), false)?;
        self.parts.remove(index);
        Ok(())
    }

    fn set_closed(&mut self, closed: bool) -> Result<(), FileError> {
        if self.closed != closed {
            disk::set_mark(&self.dir.join(CLOSED), closed)?;
            self.closed = closed;
        }
        Ok(())
    }

    fn path(&self, part: &Part, extension: &str) -> PathBuf {
        self.dir.join(format!("{}.{extension}", part.transaction.id()))
    }
}

pub(super) fn signed_files(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut files = disk::list(dir)?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == SIGNED));
    Ok(files)
}

fn read_part(path: &Path) -> Result<Part, FileError> {
    let file: SignedFile = disk::read(path)?;
    let mut state = PartState::Signed;
    for (marked, extension) in MARKS {
        if disk::exists(&path.with_extension(extension))? {
            state = marked;
            break;
        }
    }
    Ok(Part {
        transaction: decode(&file.transaction).map_err(|cause| FileError::new(path, cause))?,
        state,
        ended: disk::read_if_there(&path.with_extension(ENDED))?.map(|file: EndedFile| file.status),
        signed_after: file.signed_after,
    })
}
