//! Checking a stopped node's data from end to end. It changes nothing, but has a damaged table or catalog
//! rebuilt.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use neurochain_ledger::{BlockError, Committed, execute};
use neurochain_shared::merkle::Tree;
use neurochain_shared::{CertifiedBlock, CertifiedHeader, Genesis, Hash, ShardId};
use serde::Serialize;

use super::blocks::Blocks;
use super::catalog::Heights;
use super::index::{self, BlockSummary, Index, Lookup, Progress, Receipt, ReceiptReader, Rows};
use super::log::{LogFiles, Position};
use super::recovery::open_table_if_formats_are_known;
use super::replay::base;
use super::state_table::load;
use super::{Disk, STATE_VERSION, Snapshots, StoreError, catalog, catching, certificates, format_1, journal};
use crate::consensus::JournalEntry;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verified {
    /// The last decided block.
    pub height: u64,
    pub state_root: Hash,
    /// The blocks after this height were run again, with all their signatures. 0 is the genesis.
    pub snapshot_height: u64,
    /// The blocks that have receipts.
    pub receipts: u64,
    /// The first and last height of each run of blocks that have none, as after a snapshot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<(u64, u64)>,
    pub journal_entries: u64,
}

pub fn verify(disk: &Arc<dyn Disk>, genesis: &Genesis, shard: ShardId) -> Result<Verified, StoreError> {
    catching(|| verify_all(disk, genesis, shard))
}

fn verify_all(disk: &Arc<dyn Disk>, genesis: &Genesis, shard: ShardId) -> Result<Verified, StoreError> {
    let domain = genesis.network().domain(shard);
    let table = open_table_if_formats_are_known(disk, domain)?;
    let mut journal_entries = 0;
    journal::files(disk, domain).walk(Position::default(), u64::MAX, |record| {
        journal_entries += 1;
        record.decode::<JournalEntry>().map(drop)
    })?;
    let (receipts, gaps) = verify_receipts(&index::receipts(disk, domain))?;
    catalog::verify(disk, domain)?;
    let kept = certificates::files(disk, domain);
    kept.walk(Position::default(), u64::MAX, |record| record.decode::<CertifiedHeader>().map(drop))?;
    let blocks = Blocks::inspect(disk, domain, u64::MAX)?;
    if let Some(index) = table.transpose()?
        && let Some(progress) = index.get::<Progress>(&Lookup::Progress)?
    {
        let read = if progress.version < STATE_VERSION { format_1::load_table } else { load };
        read(&index, genesis, shard, progress.state_root)?.check_whole().map_err(|fault| index.damaged(fault))?;
        verify_index(&index, &progress, &index::receipts(disk, domain))?;
    }

    let (mut scratch, _) = base(Index::scratch(&**disk)?, &Snapshots::open(disk, 0)?, genesis, shard, &|_, _| ())?;
    let mut state = scratch.state().clone();
    let snapshot_height = state.height();
    if blocks.last_height() >= snapshot_height && !blocks.continues(snapshot_height) {
        return Err(StoreError::NoBase(blocks.first_block()));
    }
    while let Some(CertifiedBlock { block, certificate }) = blocks.block(state.height() + 1)? {
        let height = block.header.height;
        let certified = state.check_decided(&block.header, &certificate, state.set());
        certified.map_err(|fault| StoreError::damaged(&**disk, "blocks", format!("block {height}: {fault}")))?;
        let failed = |cause: BlockError| StoreError::Replay { height, cause: cause.into() };
        let Committed { state: next, new_keys, .. } = execute(&state, &block).map_err(failed)?.commit();
        scratch.advance(&next, &new_keys, Rows::default())?;
        state = next;
    }
    state.check_books().map_err(|fault| StoreError::damaged(&**disk, "blocks", fault))?;
    Ok(Verified { height: state.height(), state_root: state.root(), snapshot_height, receipts, gaps, journal_entries })
}

/// Each block's events must match its header, and each header the one before. Gives their count and the gaps.
fn verify_receipts(files: &LogFiles) -> Result<(u64, Vec<(u64, u64)>), StoreError> {
    let (mut count, mut reader, mut heights) = (0, ReceiptReader::default(), Heights::default());
    // A gap is filled from above, so either of two neighbours can come first. It leaves the lower one's hash here.
    let mut loose_ends = BTreeMap::new();
    files.walk(Position::default(), u64::MAX, |record| {
        let Some(Receipt::Block(events)) = reader.read(&record)? else { return Ok(()) };
        let (height, BlockSummary { header, .. }) = (record.label.height, record.decode()?);
        let links = [(height.saturating_sub(1), header.parent), (height, header.hash())];
        let is_linked = links.into_iter().all(|(lower, hash)| match loose_ends.entry(lower) {
            Entry::Vacant(end) => *end.insert(hash) == hash,
            Entry::Occupied(end) => end.remove() == hash,
        });
        if !is_linked || Tree::of(&events.unwrap_or_default().0).root() != header.events_root {
            return Err(files.damaged(record.position.segment, format!("block {height} does not fit its header")));
        }
        heights.add(height..=height);
        count += 1;
        Ok(())
    })?;
    let mut gaps: Vec<_> = heights.gaps(heights.last()).map(|gap| gap.into_inner()).collect();
    gaps.reverse();
    Ok((count, gaps))
}

/// The table must hold every row of the receipts that it claims to have indexed.
fn verify_index(index: &Index, progress: &Progress, files: &LogFiles) -> Result<(), StoreError> {
    let mut reader = ReceiptReader::default();
    files.walk(Position::default(), 1, |record| {
        let (height, mut rows) = (record.label.height, Rows::default());
        let is_indexed = match reader.read(&record)?.filter(|_| record.position < progress.receipts_end) {
            None => true,
            // After a crash the log may hold a change twice, and the row may lead to either.
            Some(Receipt::SetChange(change)) => {
                index.get::<Position>(&Lookup::SetChange(change.retiring_set().to_be_bytes()))?.is_some()
            }
            Some(Receipt::Certificate) => {
                record.decode::<CertifiedHeader>()?;
                index.get::<Position>(&Lookup::Certificate(height.to_be_bytes()))?.is_some()
            }
            Some(Receipt::Block(events)) => {
                rows.block(height, record.position, events.as_ref().map(|(events, at)| (events.as_slice(), *at)));
                index.holds(&rows)?
            }
        };
        if is_indexed { Ok(()) } else { Err(index.damaged(format!("its index does not fit block {height}"))) }
    })?;
    Ok(())
}
