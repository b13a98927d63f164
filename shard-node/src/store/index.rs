//! What the receipts log holds, and how the table's keys lead to it and to the state.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::{Change, Key, State, Value};
use neurochain_shared::{Address, Domain, Event, Genesis, Hash, Header, PublicKey, SetChange, ShardId, decode, encode};

use super::log::{LogFiles, Position};
use super::{Batch, Disk, FORMAT_VERSION, StoreError, Table};

/// The kinds of receipt. A block's summary comes last, and shows that the rest is there.
pub const EVENTS: u8 = 0;
pub const SET_CHANGE: u8 = 1;
pub const SUMMARY: u8 = 2;

pub fn receipts(disk: &Arc<dyn Disk>, domain: Domain) -> LogFiles {
    LogFiles::new(disk.clone(), "receipts", domain)
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct BlockSummary {
    pub header: Header,
    /// The state after it.
    pub state_root: Hash,
    pub transactions: u32,
    /// In ten-thousandths, for the set that decided it.
    pub trust_scores: Vec<(Address, u16)>,
}

/// Big-endian, so that keys sort by it.
type Sorted = [u8; 8];

/// The table's keys, each with what it leads to.
#[derive(BorshSerialize)]
pub enum Lookup {
    /// [`Progress`].
    Progress,
    /// The key and its value.
    Entry(Key),
    PublicKey(Hash),
    /// By height: a position in the receipts.
    Summary(Sorted),
    /// By height: a position in the receipts. Absent for a block with none.
    Events(Sorted),
    /// By the number of the retiring set: a position in the receipts.
    SetChange(Sorted),
    /// By id: the height, and the index of its first event.
    Transaction(Hash),
    /// By counterparty and packet: the height, and the index of its commit or of its first refund.
    Verdict(ShardId, u64),
    /// By counterparty and packet: the height, and the index of the event.
    Delivered(ShardId, u64),
    /// By height and event index: the slash.
    Slash(Sorted, Sorted),
}

/// How far the table has come. It goes into the same batch as what it describes.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    pub version: u32,
    pub state_root: Hash,
    /// All receipts before this position are indexed, and the last was for this height.
    pub receipts_end: Position,
    pub receipts_height: u64,
}

#[derive(Clone)]
pub struct Index(pub Arc<dyn Table>);

impl Index {
    pub fn get<T: BorshDeserialize>(&self, key: &Lookup) -> Result<Option<T>, StoreError> {
        let value = self.0.get(&encode(key)).map_err(StoreError::table)?;
        value.map(|value| decode(&value).map_err(StoreError::table)).transpose()
    }

    /// The values from `first` on, of keys of its kind.
    pub fn from<T: BorshDeserialize>(&self, first: &Lookup) -> impl Iterator<Item = Result<T, StoreError>> + use<T> {
        let start = encode(first);
        let end = vec![start[0] + 1];
        self.0.range(start, end).map(|row| decode(&row.map_err(StoreError::table)?.1).map_err(StoreError::table))
    }

    pub fn apply(&self, rows: &mut Rows) -> Result<(), StoreError> {
        self.0.apply(std::mem::take(&mut rows.0)).map_err(StoreError::table)
    }

    /// The stored state, if it hashes to its root. `None` if the table is new or was never finished.
    pub fn load(&self, genesis: &Genesis, shard: ShardId) -> Result<Option<(State, Progress)>, StoreError> {
        let Some(progress) = self.get::<Progress>(&Lookup::Progress)? else { return Ok(None) };
        if progress.version != FORMAT_VERSION {
            return Err(StoreError::table(format!("it has format version {}", progress.version)));
        }
        let lowest = Lookup::Entry(Key::Account(Address::from_key_hash(Hash::default())));
        let entries: Vec<(Key, Value)> = self.from(&lowest).collect::<Result<_, _>>()?;
        let keys: Vec<PublicKey> = self.from(&Lookup::PublicKey(Hash::default())).collect::<Result<_, _>>()?;
        let state = State::restore(genesis, shard, entries, keys, progress.state_root).map_err(StoreError::table)?;
        Ok(Some((state, progress)))
    }
}

/// A batch in the making.
#[derive(Default)]
pub struct Rows(Batch);

impl Rows {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn put(&mut self, key: Lookup, value: &impl BorshSerialize) {
        self.0.push((encode(&key), Some(encode(value))));
    }

    pub fn change(&mut self, (key, value): &Change) {
        self.0.push((encode(&Lookup::Entry(*key)), value.as_ref().map(|value| encode(&(key, value)))));
    }

    pub fn public_key(&mut self, key: &PublicKey) {
        self.put(Lookup::PublicKey(key.hash()), key);
    }

    pub fn summary(&mut self, height: u64, position: Position) {
        self.put(Lookup::Summary(height.to_be_bytes()), &position);
    }

    pub fn set_change(&mut self, change: &SetChange, position: Position) {
        self.put(Lookup::SetChange(change.retiring_set().to_be_bytes()), &position);
    }

    pub fn events(&mut self, height: u64, events: &[Event], position: Position) {
        self.put(Lookup::Events(height.to_be_bytes()), &position);
        let mut refunding = None;
        for (index, event) in (0_u32..).zip(events) {
            let key = match *event {
                Event::Included { transaction, .. } => Lookup::Transaction(transaction),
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
