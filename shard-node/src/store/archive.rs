//! Archiving decided blocks: their receipts, then the table. Neither is ever ahead of a synced decision.

use std::sync::Arc;

use neurochain_ledger::Committed;
use neurochain_shared::{Header, SetChange};

use super::index::{BlockSummary, EVENTS, Index, Lookup, Progress, Receipt, ReceiptReader, Rows, SET_CHANGE, SUMMARY};
use super::log::{Label, Log, LogFiles, Position};
use super::tally::{CheckedIndex, Tally};
use super::{FORMAT_VERSION, StoreError, View};
use crate::replica::Decided;

const SEGMENT_BYTES: u64 = 16 << 20;
/// A rebuild hands the table this many rows at a time.
const ROWS_PER_BATCH: usize = 1_000;
/// The tally is stored again after this many rows. A start indexes anew the receipts that follow it.
const ROWS_PER_TALLY: u64 = 256;

pub struct Archive {
    receipts: Log,
    index: Index,
    pub(super) checked_index: CheckedIndex,
    tally: Tally,
    stored_total: u64,
    view: Arc<View>,
    /// The table's state stays one block behind, so that a restart has the newest certified state too.
    held_back: Option<Arc<Decided>>,
}

impl Archive {
    /// Indexes the receipts that the table's tally does not cover. `progress` is `None` for an empty table, which
    /// then gets the view's state. `Ok(None)` if the table is ahead of the receipts.
    pub(super) fn open(
        files: LogFiles,
        index: Index,
        progress: Option<Progress>,
        view: View,
    ) -> Result<Option<Self>, StoreError> {
        let mut tally: Tally = index.get(&Lookup::Tally)?.unwrap_or_default();
        let (checked_index, stored_total) = (CheckedIndex::open(index.clone(), &tally)?, tally.total());
        let (mut rows, mut reader, from) = (Rows::default(), ReceiptReader::default(), tally.receipts_end);
        let flush_if_full = |rows: &mut Rows, tally: &mut Tally| match rows.count() {
            ..ROWS_PER_BATCH => Ok(()),
            _ => {
                tally.add(rows);
                index.apply(rows)
            }
        };
        let receipts = Log::open(files, from, 1, |record| {
            match reader.read(&record)? {
                Some(Receipt::SetChange(change)) => rows.set_change(&change, record.position),
                Some(Receipt::Block(events)) => {
                    tally.receipts_height = record.label.height;
                    let events = events.as_ref().map(|(events, position)| (events.as_slice(), *position));
                    rows.block(record.label.height, record.position, events);
                }
                None => {}
            }
            flush_if_full(&mut rows, &mut tally)
        })?;
        if receipts.end() < progress.map_or(from, |progress| progress.receipts_end.max(from)) {
            return Ok(None);
        }
        if progress.is_none() {
            for (key, value) in view.state.entries() {
                rows.change(&(*key, Some(value.clone())));
                flush_if_full(&mut rows, &mut tally)?;
            }
            for key in view.state.public_keys() {
                rows.public_key(key);
                flush_if_full(&mut rows, &mut tally)?;
            }
        }
        let view = Arc::new(view);
        let mut archive = Self { receipts, index, checked_index, tally, stored_total, view, held_back: None };
        archive.apply(rows)?;
        Ok(Some(archive))
    }

    /// The last block that has receipts.
    pub(super) fn receipts_height(&self) -> u64 {
        self.tally.receipts_height
    }

    /// Adds those of a snapshot's set changes that the receipts lack.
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
            if decided.committed.state.height() > self.receipts_height() {
                self.add_receipts(decided, &mut rows)?;
            } else {
                self.check_receipts(&decided.committed.block.header)?;
            }
            if let Some(previous) = self.held_back.replace(decided.clone()) {
                previous.committed.changes.iter().for_each(|change| rows.change(change));
                previous.committed.new_keys.iter().for_each(|key| rows.public_key(key));
            }
            self.view = Arc::new(self.view.after(decided));
        }
        self.commit(rows)
    }

    /// A validator that decides alone may have decided this height before, with other payments.
    fn check_receipts(&self, header: &Header) -> Result<(), StoreError> {
        let Some(at) = self.index.get::<Position>(&Lookup::Summary(header.height.to_be_bytes()))? else {
            return Ok(());
        };
        if self.receipts.files.read::<BlockSummary>(at)?.header == *header {
            return Ok(());
        }
        let problem = format!("its block {} is not the decided one; move `certificates` aside with it", header.height);
        Err(self.receipts.files.damaged(at.segment, problem))
    }

    fn add_receipts(&mut self, decided: &Decided, rows: &mut Rows) -> Result<(), StoreError> {
        let Committed { block, state, events, .. } = &decided.committed;
        let height = block.header.height;
        let events_at = (!events.is_empty()).then(|| self.receipts.append(Label { kind: EVENTS, height }, events));
        let events = events_at.transpose()?.map(|position| (events.as_slice(), position));
        if block.header.changes_set() {
            self.add_set_change(&SetChange { certified: decided.certified_header(), next: state.set().clone() }, rows)?;
        }
        let summary = BlockSummary {
            header: block.header.clone(),
            state_root: state.root(),
            transactions: block.body.transactions.len() as u32,
            trust_scores: state.trust_scores(),
        };
        rows.block(height, self.receipts.append(Label { kind: SUMMARY, height }, &summary)?, events);
        self.tally.receipts_height = height;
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
            receipts_height: self.receipts_height(),
        };
        rows.put(Lookup::Progress, &progress);
        self.apply(rows)
    }

    /// The receipts must be synced.
    fn apply(&mut self, mut rows: Rows) -> Result<(), StoreError> {
        self.tally.add(&rows);
        self.tally.receipts_end = self.receipts.synced_end();
        if self.tally.total() >= self.stored_total + ROWS_PER_TALLY {
            self.stored_total = self.tally.total();
            rows.put(Lookup::Tally, &self.tally);
        }
        self.index.apply(&mut rows)
    }
}
