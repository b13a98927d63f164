//! Keeping the catalog up with the receipts.

use std::cmp::Reverse;
use std::sync::Arc;

use neurochain_shared::{Domain, Event};

use super::entry::{Entry, entries_of};
use super::merge::{Merge, RUNS_PER_MERGE};
use super::run::{Coverage, Run, RunWriter, Scan, Span};
use super::{Catalog, FOLDER, Heights, Parts};
use crate::store::index::{BlockSummary, Receipt, ReceiptReader, receipts};
use crate::store::log::{LogFiles, Position};
use crate::store::{Disk, StoreError};

/// Memory holds about this many entries, which take 6 MB. A node with under 16 MiB of cache holds fewer.
const MAX_RECENT: usize = 1 << 16;
const MIN_RECENT: usize = 32;
const CACHE_BYTES_PER_RECENT: usize = 256;
/// A merge takes entries this many times as fast as they arrive, so it ends before much waits behind it.
const MERGE_SPEED: usize = 4;

pub struct CatalogWriter {
    pub catalog: Catalog,
    disk: Arc<dyn Disk>,
    domain: Domain,
    /// At most one for each size of run.
    merges: Vec<Merge>,
    recent_heights: Heights,
    /// What the recent blocks cost to hold, or to read again at a start.
    recent_weight: usize,
}

impl CatalogWriter {
    /// The receipts must be synced.
    pub fn open(disk: &Arc<dyn Disk>, domain: Domain) -> Result<Self, StoreError> {
        let runs = fitting_runs(disk, domain)?;
        for name in disk.list(FOLDER).map_err(StoreError::io(&**disk, FOLDER))? {
            let path = format!("{FOLDER}/{name}");
            // The folder may be a mount point, and hold others.
            if name.contains(".run") && runs.iter().all(|run| run.span.path() != path) {
                disk.remove(&path).map_err(StoreError::io(&**disk, &path))?;
            }
        }
        let (covered, mut heights) = (runs.last().map(|run| run.coverage.last), Heights::default());
        runs.iter().for_each(|run| heights.add_all(&run.coverage.heights));
        let catalog = Catalog(Arc::new(Parts { runs, heights, ..Parts::default() }.into()));
        let (merges, recent_heights, recent_weight) = Default::default();
        let mut writer = Self { catalog, disk: disk.clone(), domain, merges, recent_heights, recent_weight };
        let mut segment = covered.map_or(1, |position| position.segment);
        for_each_block(&receipts(disk, domain), covered, |height, summary, events| {
            if summary.segment >= segment + 16 {
                segment = summary.segment;
                tracing::info!("making the catalog of the receipts, now at block {height}");
            }
            writer.add(height, summary, events)
        })?;
        Ok(writer)
    }

    /// Takes each block of the receipts log in the log's order, once its `summary` is synced.
    pub fn add(&mut self, height: u64, summary: Position, events: &[Event]) -> Result<(), StoreError> {
        // Its changes would count twice.
        if self.catalog.parts().heights.stretch_of(height).is_some() {
            return Ok(());
        }
        let entries = entries_of(height, events);
        let weight = 1 + entries.len().max(events.len());
        self.catalog.change(|parts| {
            parts.recent.extend(entries);
            parts.heights.add(height..=height);
        });
        self.recent_heights.add(height..=height);
        self.recent_weight += weight;
        let limit = (self.disk.cache_bytes() / CACHE_BYTES_PER_RECENT).clamp(MIN_RECENT, MAX_RECENT);
        if self.recent_weight >= limit {
            self.write_recent(summary)?;
        }
        self.start_merges()?;
        // The second term lets a merge end on a quiet chain.
        self.advance_merges(MERGE_SPEED * weight + limit / 64)
    }

    fn write_recent(&mut self, last: Position) -> Result<(), StoreError> {
        let last_hash = receipts(&self.disk, self.domain).read::<BlockSummary>(last)?.header.hash();
        let parts = self.catalog.parts();
        let span = Span { first: parts.runs.iter().map(|run| run.span.count).sum(), count: 1 };
        let mut output = RunWriter::new(&self.disk, self.domain, span)?;
        parts.recent.iter().try_for_each(|(key, value)| output.add((*key, *value)))?;
        drop(parts);
        let heights = std::mem::take(&mut self.recent_heights);
        let run = output.finish(self.domain, Coverage { heights, last, last_hash })?;
        self.catalog.change(|parts| {
            parts.runs.push(run.into());
            parts.recent.clear();
        });
        self.recent_weight = 0;
        Ok(())
    }

    fn start_merges(&mut self) -> Result<(), StoreError> {
        let parts = self.catalog.parts();
        for equals in parts.runs.chunk_by(|one, other| one.span.count == other.span.count) {
            let is_merging = self.merges.iter().any(|merge| merge.inputs[0].span == equals[0].span);
            if let Some(inputs) = equals.first_chunk::<RUNS_PER_MERGE>().filter(|_| !is_merging) {
                self.merges.push(Merge::new(&self.disk, self.domain, inputs.clone())?);
            }
        }
        Ok(())
    }

    fn advance_merges(&mut self, entries: usize) -> Result<(), StoreError> {
        self.merges.iter_mut().try_for_each(|merge| merge.advance(entries))?;
        for merge in self.merges.extract_if(.., |merge| merge.is_done()) {
            let spans = merge.inputs.each_ref().map(|run| run.span);
            let merged = merge.finish(self.domain)?;
            self.catalog.change(|parts| {
                let at = parts.runs.partition_point(|run| run.span.first < merged.span.first);
                parts.runs.splice(at..at + RUNS_PER_MERGE, [merged.into()]);
            });
            for path in spans.map(Span::path) {
                self.disk.remove(&path).map_err(StoreError::io(&*self.disk, &path))?;
            }
        }
        Ok(())
    }
}

/// The longest row of runs that starts with the first, and that these receipts gave. It changes nothing.
fn fitting_runs(disk: &Arc<dyn Disk>, domain: Domain) -> Result<Vec<Arc<Run>>, StoreError> {
    let names = disk.list(FOLDER).map_err(StoreError::io(&**disk, FOLDER))?;
    let mut spans: Vec<_> = names.iter().filter_map(|name| Span::parse(name)).collect();
    // A crash can leave the inputs of a merge beside its output.
    spans.sort_unstable_by_key(|span| (span.first, Reverse(span.count)));
    let (files, mut runs, mut next) = (receipts(disk, domain), Vec::new(), 0_u64);
    for span in spans {
        if span.first == next
            && let Some(run) = Run::open(disk, domain, span)?
            && files.read::<BlockSummary>(run.coverage.last).is_ok_and(|it| it.header.hash() == run.coverage.last_hash)
        {
            next = next.saturating_add(span.count);
            runs.push(run.into());
        }
    }
    Ok(runs)
}

/// Gives the height, the summary's position and the events of each block that follows the summary at `after`.
fn for_each_block(
    files: &LogFiles,
    after: Option<Position>,
    mut visit: impl FnMut(u64, Position, &[Event]) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let mut reader = ReceiptReader::default();
    files.walk(after.unwrap_or_default(), 1, |record| match reader.read(&record)? {
        Some(Receipt::Block(events)) if Some(record.position) != after => {
            visit(record.label.height, record.position, &events.unwrap_or_default().0)
        }
        _ => Ok(()),
    })?;
    Ok(())
}

/// Each run that a start would use must hold the very entries of its receipts.
pub fn verify(disk: &Arc<dyn Disk>, domain: Domain) -> Result<(), StoreError> {
    let add = |sum: u64, (key, value): Entry| {
        sum.wrapping_add(crc32fast::hash(&[key.0.as_slice(), &value.to_le_bytes()].concat()).into())
    };
    let mut runs = fitting_runs(disk, domain)?.into_iter().peekable();
    let (mut seen, mut expected) = (Heights::default(), 0);
    for_each_block(&receipts(disk, domain), None, |height, summary, events| {
        if seen.stretch_of(height).is_none() {
            seen.add(height..=height);
            expected = entries_of(height, events).into_iter().fold(expected, add);
        }
        let Some(run) = runs.next_if(|run| run.coverage.last == summary) else { return Ok(()) };
        let (mut scan, mut found) = (Scan::new(&run), 0);
        while let Some(entry) = scan.next_entry()? {
            found = add(found, entry);
        }
        if found == std::mem::take(&mut expected) { Ok(()) } else { Err(run.damaged()) }
    })
}
