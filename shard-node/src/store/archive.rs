//! Filing decided blocks: their receipts, then the table. Neither is ever ahead of a synced decision.

use std::sync::Arc;

use neurochain_ledger::Committed;
use neurochain_shared::{Event, SetChange};

use super::index::{BlockSummary, EVENTS, Index, Lookup, Progress, Rows, SET_CHANGE, SUMMARY};
use super::log::{Label, Log, LogFiles, Position};
use super::{FORMAT_VERSION, StoreError, View};
use crate::replica::Decided;

const SEGMENT_BYTES: u64 = 16 << 20;
/// A rebuild hands the table this many rows at a time.
const ROWS_PER_BATCH: usize = 1_000;

pub struct Archive {
    receipts: Log,
    receipts_height: u64,
    pub(super) index: Index,
    view: Arc<View>,
    /// The table's state stays one block behind, so that a restart has the newest certified state too.
    unfiled: Option<Arc<Decided>>,
}

impl Archive {
    /// Indexes the receipts that the table lacks. `progress` is `None` for an empty table, which then
    /// gets the view's state. `Ok(None)` if the table is ahead of the receipts.
    pub(super) fn open(
        files: LogFiles,
        index: Index,
        progress: Option<Progress>,
        view: View,
    ) -> Result<Option<Self>, StoreError> {
        let (from, mut receipts_height) = progress.map(|at| (at.receipts_end, at.receipts_height)).unwrap_or_default();
        let mut rows = Rows::default();
        let flush_if_full = |rows: &mut Rows| if rows.count() < ROWS_PER_BATCH { Ok(()) } else { index.apply(rows) };
        let receipts = Log::open(files, from, 1, |record| {
            let Label { kind, height } = record.label;
            match kind {
                EVENTS => rows.events(height, &record.decode::<Vec<Event>>()?, record.position),
                SET_CHANGE => rows.set_change(&record.decode()?, record.position),
                _ => {
                    rows.summary(height, record.position);
                    receipts_height = height;
                }
            }
            flush_if_full(&mut rows)
        })?;
        if receipts.end() < from {
            return Ok(None);
        }
        if progress.is_none() {
            for (key, value) in view.state.entries() {
                rows.change(&(*key, Some(value.clone())));
                flush_if_full(&mut rows)?;
            }
            for key in view.state.public_keys() {
                rows.public_key(key);
                flush_if_full(&mut rows)?;
            }
        }
        index.apply(&mut rows)?;
        Ok(Some(Self { receipts, receipts_height, index, view: Arc::new(view), unfiled: None }))
    }

    /// Files those of a snapshot's set changes that the receipts lack.
    pub(super) fn adopt(&mut self, changes: &[SetChange]) -> Result<(), StoreError> {
        let mut rows = Rows::default();
        for change in changes {
            let key = Lookup::SetChange(change.retiring_set().to_be_bytes());
            if self.index.get::<Position>(&key)?.is_none() {
                self.add_set_change(change, &mut rows)?;
            }
        }
        self.commit(rows)
    }

    pub fn view(&self) -> Arc<View> {
        self.view.clone()
    }

    /// Takes consecutive blocks that follow the view. Receipts that are already there are not written again.
    pub fn append(&mut self, blocks: &[Arc<Decided>]) -> Result<(), StoreError> {
        let mut rows = Rows::default();
        for decided in blocks {
            if decided.committed.state.height() > self.receipts_height {
                self.add_receipts(decided, &mut rows)?;
            }
            if let Some(previous) = self.unfiled.replace(decided.clone()) {
                previous.committed.changes.iter().for_each(|change| rows.change(change));
                previous.committed.new_keys.iter().for_each(|key| rows.public_key(key));
            }
            self.view = Arc::new(self.view.after(decided));
        }
        self.commit(rows)
    }

    fn add_receipts(&mut self, decided: &Decided, rows: &mut Rows) -> Result<(), StoreError> {
        let Committed { block, state, events, .. } = &decided.committed;
        let height = block.header.height;
        if !events.is_empty() {
            rows.events(height, events, self.receipts.append(Label { kind: EVENTS, height }, events)?);
        }
        if block.header.changes_set() {
            self.add_set_change(&SetChange { certified: decided.certified_header(), next: state.set().clone() }, rows)?;
        }
        let summary = BlockSummary {
            header: block.header.clone(),
            state_root: state.root(),
            transactions: block.body.transactions.len() as u32,
            trust_scores: state.trust_scores(),
        };
        rows.summary(height, self.receipts.append(Label { kind: SUMMARY, height }, &summary)?);
        self.receipts_height = height;
        Ok(())
    }

    fn add_set_change(&mut self, change: &SetChange, rows: &mut Rows) -> Result<(), StoreError> {
        let label = Label { kind: SET_CHANGE, height: change.certified.header.height };
        rows.set_change(change, self.receipts.append(label, change)?);
        Ok(())
    }

    fn commit(&mut self, mut rows: Rows) -> Result<(), StoreError> {
        if self.receipts.end().offset >= SEGMENT_BYTES {
            self.receipts.rotate()?;
        }
        self.receipts.sync()?;
        let progress = Progress {
            version: FORMAT_VERSION,
            state_root: self.view.parent.as_ref().unwrap_or(&self.view.state).root(),
            receipts_end: self.receipts.synced_end(),
            receipts_height: self.receipts_height,
        };
        rows.put(Lookup::Progress, &progress);
        self.index.apply(&mut rows)
    }
}
