//! Checking a stopped node's logs and snapshot from end to end, without changing them.

use std::sync::Arc;

use neurochain_ledger::{BlockError, execute};
use neurochain_shared::merkle::Tree;
use neurochain_shared::{CertifiedBlock, Event, Genesis, Hash, Header, ShardId};
use serde::Serialize;

use super::blocks::Blocks;
use super::index::{self, BlockSummary, EVENTS, SUMMARY};
use super::log::{LogFiles, Position};
use super::recovery::genesis_state;
use super::{Disk, Snapshots, StoreError, journal};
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
    pub journal_entries: u64,
}

pub fn verify(disk: &Arc<dyn Disk>, genesis: &Genesis, shard: ShardId) -> Result<Verified, StoreError> {
    let (domain, scheme) = (genesis.network().domain(shard), genesis.network().scheme);
    let mut journal_entries = 0;
    journal::files(disk, domain).walk(Position::default(), u64::MAX, |record| {
        journal_entries += 1;
        record.decode::<JournalEntry>().map(drop)
    })?;
    let receipts = verify_receipts(&index::receipts(disk, domain))?;
    let blocks = Blocks::inspect(disk, domain)?;

    let snapshot = Snapshots::open(disk, 0)?.load(genesis, shard)?;
    let mut state = snapshot.map_or_else(|| genesis_state(genesis, shard), |snapshot| snapshot.state);
    let snapshot_height = state.height();
    if blocks.last_height() >= snapshot_height && !blocks.continues(snapshot_height) {
        return Err(StoreError::NoBase(blocks.first_block()));
    }
    while let Some(CertifiedBlock { block, certificate }) = blocks.block(state.height() + 1)? {
        let height = block.header.height;
        let certified = certificate.verify(domain, height, block.header.hash(), state.set(), scheme);
        certified.map_err(|fault| StoreError::damaged(&**disk, "blocks", format!("block {height}: {fault}")))?;
        let failed = |cause: BlockError| StoreError::Replay { height, cause: cause.into() };
        state = execute(&state, &block, |_| false).map_err(failed)?.commit().state;
    }
    state.check_books().map_err(|fault| StoreError::damaged(&**disk, "blocks", fault))?;
    Ok(Verified { height: state.height(), state_root: state.root(), snapshot_height, receipts, journal_entries })
}

/// Each block's events must match its header, and each header the one before.
fn verify_receipts(files: &LogFiles) -> Result<u64, StoreError> {
    let (mut count, mut events, mut previous) = (0, (0, Vec::<Event>::new()), None::<Header>);
    files.walk(Position::default(), u64::MAX, |record| {
        let height = record.label.height;
        if record.label.kind == EVENTS {
            events = (height, record.decode()?);
        } else if record.label.kind == SUMMARY {
            let BlockSummary { header, .. } = record.decode()?;
            let own_events = if events.0 == height { events.1.as_slice() } else { &[] };
            let parent = previous.take().filter(|previous| previous.height + 1 == height);
            let follows = parent.is_none_or(|parent| parent.hash() == header.parent);
            if !follows || Tree::of(own_events).root() != header.events_root {
                return Err(files.damaged(record.position.segment, format!("block {height} does not fit its header")));
            }
            (count, previous) = (count + 1, Some(header));
        }
        Ok(())
    })?;
    Ok(count)
}
