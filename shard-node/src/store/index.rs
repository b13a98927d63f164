//! What the receipts log holds, and how the table's keys lead to it and to the state.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::Key;
use neurochain_shared::state_tree::PageId;
use neurochain_shared::{Address, Domain, Event, Hash, Header, SetChange, ShardId, decode, encode};
use tokio::sync::watch;

use super::log::{Label, LogFiles, Position, Record};
use super::{Batch, Disk, STATE_VERSION, StoreError, Table};
use crate::outline::ActionOutline;

/// The kinds of receipt. A block's summary comes last, and shows that the rest is there.
pub const EVENTS: u8 = 0;
pub const SET_CHANGE: u8 = 1;
pub const SUMMARY: u8 = 2;
/// Of a block that filled a gap.
pub const CERTIFICATE: u8 = 3;

pub const ROWS_PER_BATCH: usize = 64;

pub fn receipts(disk: &Arc<dyn Disk>, domain: Domain) -> LogFiles {
    LogFiles::new(disk.clone(), "receipts", domain)
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct BlockSummary {
    pub header: Header,
    /// The state after it.
    pub state_root: Hash,
    pub transactions: u32,
    /// In ten-thousandths, for the set that decided it. No header proves these or the actions, so a block that
    /// filled a gap has neither.
    pub trust_scores: Vec<(Address, u16)>,
    /// By id: what the transactions that are no payments did, which their events do not tell.
    #[borsh(deserialize_with = "empty_if_absent")]
    pub actions: Vec<(Hash, ActionOutline)>,
}

/// Release 0.1.0 ended its records before this list.
fn empty_if_absent<T: BorshDeserialize>(reader: &mut impl io::Read) -> io::Result<Vec<T>> {
    let mut rest = Vec::new();
    reader.read_to_end(&mut rest)?;
    if rest.is_empty() { Ok(Vec::new()) } else { borsh::from_slice(&rest) }
}

/// Big-endian, so that keys sort by it.
type Sorted = [u8; 8];

/// The table's keys, each with what it leads to.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Lookup {
    /// [`Progress`].
    Progress,
    /// Only in format 1: the key and its value.
    Entry(Key),
    PublicKey(Hash),
    /// By height: a position in the receipts.
    Summary(Sorted),
    /// By height: a position in the receipts. Absent for a block with none.
    Events(Sorted),
    /// By the number of the retiring set: a position in the receipts.
    SetChange(Sorted),
    /// Only in a table that began in format 1, and never read: the catalog finds transactions.
    Transaction(Hash),
    /// By counterparty and packet: the height, and the index of its commit or of its first refund.
    Verdict(ShardId, u64),
    /// By counterparty and packet: the height, and the index of the event.
    Delivered(ShardId, u64),
    /// By height and event index: the slash.
    Slash(Sorted, Sorted),
    /// The [`super::tally::Tally`].
    Tally,
    /// The state's root, and the number of its resident entries.
    State,
    /// By its first path: the record of one of the state's pages.
    PageRecord(Hash),
    /// Its entries.
    Page(PageId),
    /// By a running number: the ids of pages that the state does not have, and that a start removes.
    Leftovers(Sorted),
    /// By height: a position in the receipts. A lost one only makes proofs longer.
    Certificate(Sorted),
}

/// The start of the keys whose rows are counted together.
pub type Group = Vec<u8>;

impl Lookup {
    /// `None` for the rows that a root or a number already vouches for.
    pub fn group(&self) -> Option<Group> {
        let bytes = match self {
            Self::Slash(..) => 0,
            Self::Verdict(..) | Self::Delivered(..) => size_of::<ShardId>(),
            // 65,536 heights.
            Self::Summary(_) | Self::Events(_) => 6,
            Self::Progress | Self::Entry(_) | Self::PublicKey(_) | Self::SetChange(_) | Self::Tally => return None,
            Self::Transaction(_) | Self::Certificate(_) => return None,
            Self::State | Self::PageRecord(_) | Self::Page(_) | Self::Leftovers(_) => return None,
        };
        Some(encode(self)[..=bytes].into())
    }
}

/// How far the table has come. It goes into the same batch as what it describes.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    /// Later formats must keep this first, so that older programs can name the cause.
    pub version: u32,
    pub state_root: Hash,
    /// All receipts before this position are indexed, and the last was for this height.
    pub receipts_end: Position,
    pub receipts_height: u64,
}

/// Whatever fault it finds has the next start rebuild the table.
#[derive(Clone)]
pub struct Index {
    table: Arc<dyn Table>,
    is_scratch: bool,
    pub cache_bytes: usize,
    /// What a state last failed to read.
    pub state_fault: watch::Sender<Option<String>>,
}

/// Neither the node's data nor its disk need be at fault.
fn scratch_failure(cause: io::Error) -> StoreError {
    StoreError::Io { path: "a scratch copy of the state".into(), cause }
}

impl Index {
    fn new(table: Arc<dyn Table>, disk: &dyn Disk) -> Self {
        Self { table, is_scratch: false, cache_bytes: disk.cache_bytes(), state_fault: watch::Sender::default() }
    }

    pub fn scratch(disk: &dyn Disk) -> Result<Self, StoreError> {
        Ok(Self { is_scratch: true, ..Self::new(disk.scratch_table().map_err(scratch_failure)?, disk) })
    }

    pub fn open(disk: &dyn Disk) -> Result<Self, StoreError> {
        let index = Self::new(disk.open_table().map_err(|cause| StoreError::Table(cause.to_string()))?, disk);
        let progress = index.bytes(&encode(&Lookup::Progress))?.unwrap_or_default();
        match progress.first_chunk().copied().map(u32::from_le_bytes) {
            Some(version) if version > STATE_VERSION => {
                Err(StoreError::NewerFormat { path: disk.locate("state"), version })
            }
            _ => Ok(index),
        }
    }

    pub fn damaged(&self, fault: impl ToString) -> StoreError {
        if self.is_scratch {
            return scratch_failure(io::Error::other(fault.to_string()));
        }
        self.table.mark_damaged();
        StoreError::Table(fault.to_string())
    }

    pub fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.table.get(key).map_err(|cause| self.damaged(cause))
    }

    fn decode<T: BorshDeserialize>(&self, bytes: &[u8]) -> Result<T, StoreError> {
        decode(bytes).map_err(|cause| self.damaged(cause))
    }

    pub fn get<T: BorshDeserialize>(&self, key: &Lookup) -> Result<Option<T>, StoreError> {
        self.bytes(&encode(key))?.map(|value| self.decode(&value)).transpose()
    }

    /// The values from `first` on, of keys of its kind.
    pub fn from<T: BorshDeserialize>(&self, first: &Lookup) -> impl Iterator<Item = Result<T, StoreError>> + use<T> {
        let (start, index) = (encode(first), self.clone());
        let end = vec![start[0] + 1];
        self.table.range(start, end).map(move |row| index.decode(&row.map_err(|cause| index.damaged(cause))?.1))
    }

    /// The height that each row of the group came from.
    pub fn heights_in(&self, group: &Group) -> impl Iterator<Item = Result<u64, StoreError>> {
        let past_every_key = [group.as_slice(), &[u8::MAX; size_of::<Hash>()]].concat();
        self.table.range(group.clone(), past_every_key).map(|row| {
            let (key, value) = row.map_err(|cause| self.damaged(cause))?;
            match self.decode(&key)? {
                Lookup::Summary(at) | Lookup::Events(at) | Lookup::Slash(at, _) => Ok(u64::from_be_bytes(at)),
                _ => self.decode::<(u64, u32)>(&value).map(|(height, _)| height),
            }
        })
    }

    /// Empties `rows`.
    pub fn apply(&self, rows: &mut Rows) -> Result<(), StoreError> {
        if rows.batch.is_empty() {
            return Ok(());
        }
        self.table.apply(std::mem::take(rows).batch).map_err(|cause| self.damaged(cause))
    }

    pub fn holds(&self, rows: &Rows) -> Result<bool, StoreError> {
        rows.batch.iter().try_fold(true, |holds, (key, value)| Ok(holds && self.bytes(key)? == *value))
    }

    /// Empties `rows` if they make a batch. sled lets nobody read while it applies one.
    pub fn apply_if_full(&self, rows: &mut Rows) -> Result<(), StoreError> {
        if rows.count() < ROWS_PER_BATCH { Ok(()) } else { self.apply(rows) }
    }
}

/// Puts the records of the receipts log together again. A crash can leave events that no summary follows.
#[derive(Default)]
pub struct ReceiptReader {
    events: Option<(u64, Vec<Event>, Position)>,
}

pub enum Receipt {
    SetChange(Box<SetChange>),
    Certificate,
    /// The record is its summary. These are its events with their position, if it has any.
    Block(Option<(Vec<Event>, Position)>),
}

impl ReceiptReader {
    pub fn read(&mut self, record: &Record) -> Result<Option<Receipt>, StoreError> {
        let Label { kind, height } = record.label;
        Ok(match kind {
            EVENTS => {
                self.events = Some((height, record.decode()?, record.position));
                None
            }
            SET_CHANGE => Some(Receipt::SetChange(record.decode()?)),
            CERTIFICATE => Some(Receipt::Certificate),
            _ => {
                let own = self.events.take().filter(|(of, ..)| *of == height);
                Some(Receipt::Block(own.map(|(_, events, position)| (events, position))))
            }
        })
    }
}

/// A batch in the making.
#[derive(Default)]
pub struct Rows {
    batch: Batch,
    /// How many it adds to each group.
    pub added: BTreeMap<Group, u64>,
}

impl Rows {
    pub fn count(&self) -> usize {
        self.batch.len()
    }

    pub fn put(&mut self, key: Lookup, value: &impl BorshSerialize) {
        if let Some(group) = key.group() {
            *self.added.entry(group).or_default() += 1;
        }
        self.batch.push((encode(&key), Some(encode(value))));
    }

    pub fn put_bytes(&mut self, key: Lookup, value: Vec<u8>) {
        self.batch.push((encode(&key), Some(value)));
    }

    pub fn remove(&mut self, key: Lookup) {
        self.batch.push((encode(&key), None));
    }

    pub fn block(&mut self, height: u64, summary: Position, events: Option<(&[Event], Position)>) {
        if let Some((events, position)) = events {
            self.events(height, events, position);
        }
        self.put(Lookup::Summary(height.to_be_bytes()), &summary);
    }

    pub fn set_change(&mut self, change: &SetChange, position: Position) {
        self.put(Lookup::SetChange(change.retiring_set().to_be_bytes()), &position);
    }

    pub fn certificate(&mut self, height: u64, position: Position) {
        self.put(Lookup::Certificate(height.to_be_bytes()), &position);
    }

    fn events(&mut self, height: u64, events: &[Event], position: Position) {
        self.put(Lookup::Events(height.to_be_bytes()), &position);
        let mut refunding = None;
        for (index, event) in (0_u32..).zip(events) {
            let key = match *event {
                Event::Committed { counterparty, sequence } => Lookup::Verdict(counterparty, sequence),
                Event::Refunded { counterparty, sequence, .. } if refunding != Some((counterparty, sequence)) => {
                    refunding = Some((counterparty, sequence));
                    Lookup::Verdict(counterparty, sequence)
                }
                Event::Delivered { counterparty, sequence } => Lookup::Delivered(counterparty, sequence),
                Event::Slashed(ref slash) => {
                    self.put(Lookup::Slash(height.to_be_bytes(), u64::from(index).to_be_bytes()), slash);
                    continue;
                }
                _ => continue,
            };
            self.put(key, &(height, index));
        }
    }
}
