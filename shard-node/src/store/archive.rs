//! Archiving decided blocks: their receipts, then the table and the catalog. None is ever ahead of a synced decision.

use std::sync::Arc;

use neurochain_ledger::Committed;
use neurochain_shared::{CertifiedHeader, Event, Hash, SetChange};
use tokio::sync::watch;

use super::catalog::CatalogWriter;
use super::index::{
    BlockSummary, CERTIFICATE, EVENTS, Index, Lookup, Progress, Receipt, ReceiptReader, Rows, SET_CHANGE, SUMMARY,
    receipts,
};
use super::log::{Label, Log, Position};
use super::state_table::StateTable;
use super::tally::{CheckedIndex, Tally};
use super::{Disk, STATE_VERSION, StoreError, View, catching};
use crate::gaps::FilledBlock;
use crate::outline::ActionOutline;
use crate::replica::Decided;

const SEGMENT_BYTES: u64 = 16 << 20;
/// A rebuild hands the table this many rows at a time.
const ROWS_PER_BATCH: usize = 1_000;
/// The tally is stored again after this many rows. A start indexes anew the receipts that follow it.
const ROWS_PER_TALLY: u64 = 256;

pub struct Archive {
    receipts: Log,
    index: Index,
    states: StateTable,
    pub(super) checked_index: CheckedIndex,
    pub(super) catalog: CatalogWriter,
    /// The blocks whose receipts are not yet synced, each with the position of its summary.
    uncatalogued: Vec<(Position, Arc<Decided>)>,
    tally: Tally,
    stored_total: u64,
    view: Arc<View>,
    /// The table's state stays one block behind, so that a restart has the newest certified state too.
    held_back: Option<Arc<Decided>>,
}

impl Archive {
    /// Indexes the receipts that the table's tally does not cover. `progress` is `None` for a table that has only
    /// its state, to which `tip` led. `Ok(None)` if the table is ahead of the receipts.
    pub(super) fn open(
        disk: &Arc<dyn Disk>,
        states: StateTable,
        progress: Option<Progress>,
        tip: Option<CertifiedHeader>,
    ) -> Result<Option<Self>, StoreError> {
        let (index, domain) = (states.index.clone(), states.state().domain());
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
        let receipts = Log::open(receipts(disk, domain), from, 1, |record| {
            match reader.read(&record)? {
                Some(Receipt::SetChange(change)) => rows.set_change(&change, record.position),
                Some(Receipt::Certificate) => rows.certificate(record.label.height, record.position),
                Some(Receipt::Block(events)) => {
                    tally.heights.add(record.label.height..=record.label.height);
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
        let view = Arc::new(View::new(states.state().clone(), tip));
        let (catalog, uncatalogued) = (CatalogWriter::open(disk, domain)?, Vec::new());
        let mut archive = Self {
            receipts,
            index,
            states,
            checked_index,
            catalog,
            uncatalogued,
            tally,
            stored_total,
            view,
            held_back: None,
        };
        archive.count(&mut rows);
        archive.index.apply(&mut rows)?;
        Ok(Some(archive))
    }

    /// The last block that has receipts.
    pub(super) fn receipts_height(&self) -> u64 {
        self.tally.heights.last()
    }

    /// Adds those of a snapshot's set changes that the receipts lack. What they have must be of its chain.
    pub(super) fn adopt(&mut self, changes: &[SetChange]) -> Result<(), StoreError> {
        self.check_receipts(self.view.height(), self.view.state.tip().hash)?;
        let mut rows = Rows::default();
        for change in changes {
            let Some(at) = self.index.get(&Lookup::SetChange(change.retiring_set().to_be_bytes()))? else {
                self.add_set_change(change, &mut rows)?;
                continue;
            };
            let held = self.receipts.files.read::<SetChange>(at)?.certified.header;
            if held != change.certified.header {
                return Err(self.undone(held.height, at));
            }
        }
        self.commit(rows, &[])
    }

    /// Changes when any version of the state fails to read the table. The node must then stop.
    pub fn state_faults(&self) -> watch::Receiver<Option<String>> {
        self.index.state_fault.subscribe()
    }

    pub fn view(&self) -> Arc<View> {
        self.view.clone()
    }

    /// Takes consecutive blocks that were run on the view's state. Receipts that are already there are not written again.
    pub fn append(&mut self, blocks: &[Arc<Decided>]) -> Result<(), StoreError> {
        let (mut rows, mut due) = (Rows::default(), Vec::new());
        for decided in blocks {
            let header = &decided.committed.block.header;
            if self.tally.heights.contains(header.height) {
                self.check_receipts(header.height, header.hash())?;
            } else {
                self.add_receipts(decided, &mut rows)?;
            }
            due.extend(self.held_back.replace(decided.clone()));
            self.view = Arc::new(self.view.after(decided));
        }
        catching(|| self.commit(rows, &due))?;
        // Last, since the catalog's heights tell readers which blocks they can read.
        let mut blocks = self.uncatalogued.drain(..);
        blocks.try_for_each(|(at, decided)| {
            self.catalog.add(decided.committed.state.height(), at, &decided.committed.events)
        })
    }

    /// Takes a gap's blocks newest first, so that whatever a crash leaves of them is linked to the chain above.
    pub fn fill(&mut self, blocks: &[FilledBlock]) -> Result<(), StoreError> {
        // The gap stays open above undone blocks, so that no feed goes on from them.
        if let Some(FilledBlock { header, .. }) = blocks.last() {
            self.check_receipts(header.height.saturating_sub(1), header.parent)?;
        }
        let (mut rows, mut added) = (Rows::default(), Vec::new());
        for FilledBlock { header, state_root, events, certified } in blocks {
            let height = header.height;
            if self.tally.heights.contains(height) {
                continue;
            }
            if let Some(certified) = certified {
                rows.certificate(height, self.receipts.append(Label { kind: CERTIFICATE, height }, certified)?);
            }
            let summary = BlockSummary {
                header: header.clone(),
                state_root: *state_root,
                transactions: events.iter().filter(|event| matches!(event, Event::Included { .. })).count() as u32,
                trust_scores: Vec::new(),
                actions: Vec::new(),
            };
            added.push((height, self.add_block(&summary, events, &mut rows)?, events));
        }
        catching(|| self.commit(rows, &[]))?;
        added.into_iter().try_for_each(|(height, at, events)| self.catalog.add(height, at, events))
    }

    /// The receipts may be from before the shard was rolled back, and hold another block of this height.
    fn check_receipts(&self, height: u64, decided: Hash) -> Result<(), StoreError> {
        if !self.tally.heights.contains(height) {
            return Ok(());
        }
        let Some(at) = self.checked_index.get(&Lookup::Summary(height.to_be_bytes()))? else { return Ok(()) };
        let held = self.receipts.files.read::<BlockSummary>(at)?.header;
        if held.hash() == decided { Ok(()) } else { Err(self.undone(height, at)) }
    }

    fn undone(&self, height: u64, at: Position) -> StoreError {
        let problem = format!("its block {height} is not the decided one; move `certificates` aside with it");
        self.receipts.files.damaged(at.segment, problem)
    }

    fn add_receipts(&mut self, decided: &Arc<Decided>, rows: &mut Rows) -> Result<(), StoreError> {
        let Committed { block, state, events, .. } = &decided.committed;
        if block.header.changes_set() {
            self.add_set_change(&SetChange { certified: decided.certified_header(), next: state.set().clone() }, rows)?;
        }
        let others = block.body.transactions.iter().filter(|transaction| transaction.action.outputs().is_empty());
        let summary = BlockSummary {
            header: block.header.clone(),
            state_root: state.root(),
            transactions: block.body.transactions.len() as u32,
            trust_scores: state.trust_scores(),
            actions: others.map(|transaction| (transaction.id(), ActionOutline::of(&transaction.action))).collect(),
        };
        let summary_at = self.add_block(&summary, events, rows)?;
        self.uncatalogued.push((summary_at, decided.clone()));
        Ok(())
    }

    /// Gives the position of the summary.
    fn add_block(&mut self, summary: &BlockSummary, events: &[Event], rows: &mut Rows) -> Result<Position, StoreError> {
        let height = summary.header.height;
        let events_at = (!events.is_empty()).then(|| self.receipts.append(Label { kind: EVENTS, height }, &events));
        let events = events_at.transpose()?.map(|position| (events, position));
        let summary_at = self.receipts.append(Label { kind: SUMMARY, height }, summary)?;
        rows.block(height, summary_at, events);
        self.tally.heights.add(height..=height);
        Ok(summary_at)
    }

    fn add_set_change(&mut self, change: &SetChange, rows: &mut Rows) -> Result<(), StoreError> {
        let label = Label { kind: SET_CHANGE, height: change.certified.header.height };
        rows.set_change(change, self.receipts.append(label, change)?);
        Ok(())
    }

    /// Also moves the table's state on by the blocks that are `due`.
    fn commit(&mut self, mut rows: Rows, due: &[Arc<Decided>]) -> Result<(), StoreError> {
        if self.receipts.end().offset >= SEGMENT_BYTES {
            self.receipts.rotate()?;
        }
        self.receipts.sync()?;
        let progress = Progress {
            version: STATE_VERSION,
            state_root: self.view.parent.as_ref().unwrap_or(&self.view.state).root(),
            receipts_end: self.receipts.synced_end(),
            receipts_height: self.receipts_height(),
        };
        rows.put(Lookup::Progress, &progress);
        self.count(&mut rows);
        let Some(last) = due.last() else { return self.index.apply(&mut rows) };
        let keys: Vec<_> = due.iter().flat_map(|decided| decided.committed.new_keys.iter().cloned()).collect();
        self.states.advance(&last.committed.state, &keys, rows)
    }

    /// The receipts must be synced.
    fn count(&mut self, rows: &mut Rows) {
        self.tally.add(rows);
        self.tally.receipts_end = self.receipts.synced_end();
        if self.tally.total() >= self.stored_total + ROWS_PER_TALLY {
            self.stored_total = self.tally.total();
            rows.put(Lookup::Tally, &self.tally);
        }
    }
}
