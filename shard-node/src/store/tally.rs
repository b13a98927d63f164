//! Knowing that the index has lost no row. When sled opens a damaged file, it may drop rows and report nothing.
//!
//! So the rows are counted as they are written, in groups that share the start of their keys. Before a lookup
//! says that a row is absent, its group is counted again, once in each run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::encode;

use super::StoreError;
use super::catalog::Heights;
use super::index::{Group, Index, Lookup, Rows};
use super::log::Position;

/// A start counts an index of up to this many rows whole, which takes about a tenth of a second.
const ROWS_COUNTED_AT_START: u64 = 100_000;

/// The rows that the receipts up to some point have given.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Tally {
    pub receipts_end: Position,
    /// The blocks before `receipts_end`.
    pub heights: Heights,
    pub rows: BTreeMap<Group, u64>,
}

impl Tally {
    pub fn add(&mut self, rows: &Rows) {
        rows.added.iter().for_each(|(group, count)| *self.rows.entry(group.clone()).or_default() += count);
    }

    pub fn total(&self) -> u64 {
        self.rows.values().sum()
    }
}

/// The index for readers: it says that a row is absent only if none was lost.
#[derive(Clone)]
pub struct CheckedIndex {
    index: Index,
    /// The rows of other blocks were written in this run.
    counted: Arc<Heights>,
    /// Each group's rows, until it has been found to have them all.
    expected: Arc<BTreeMap<Group, Mutex<Option<u64>>>>,
}

impl CheckedIndex {
    pub fn open(index: Index, tally: &Tally) -> Result<Self, StoreError> {
        let expected = tally.rows.iter().map(|(group, rows)| (group.clone(), Mutex::new(Some(*rows))));
        let checked = Self { index, counted: tally.heights.clone().into(), expected: Arc::new(expected.collect()) };
        if tally.total() <= ROWS_COUNTED_AT_START {
            tally.rows.iter().try_for_each(|(group, rows)| checked.count(group, *rows))?;
        }
        Ok(checked)
    }

    pub fn get<T: BorshDeserialize>(&self, key: &Lookup) -> Result<Option<T>, StoreError> {
        let value = self.index.get(key)?;
        key.group().filter(|_| value.is_none()).map_or(Ok(()), |group| self.require_whole(&group))?;
        Ok(value)
    }

    /// The values from `first` on, of keys of its kind.
    pub fn from<T: BorshDeserialize>(
        &self,
        first: &Lookup,
    ) -> Result<impl Iterator<Item = Result<T, StoreError>> + use<T>, StoreError> {
        let kind = encode(first)[0];
        let later = self.expected.range(first.group().unwrap_or_default()..).map(|(group, _)| group);
        later.take_while(|group| group[0] == kind).try_for_each(|group| self.require_whole(group))?;
        Ok(self.index.from(first))
    }

    pub fn damaged(&self, fault: impl ToString) -> StoreError {
        self.index.damaged(fault)
    }

    fn require_whole(&self, group: &Group) -> Result<(), StoreError> {
        let Some(expected) = self.expected.get(group) else { return Ok(()) };
        let mut expected = expected.lock().unwrap_or_else(PoisonError::into_inner);
        expected.map_or(Ok(()), |rows| self.count(group, rows))?;
        *expected = None;
        Ok(())
    }

    fn count(&self, group: &Group, expected: u64) -> Result<(), StoreError> {
        let mut found = 0;
        for height in self.index.heights_in(group) {
            found += u64::from(self.counted.contains(height?));
        }
        if found == expected {
            return Ok(());
        }
        Err(self.damaged(format!("a part of its index has {found} rows, and the receipts gave it {expected}")))
    }
}
