//! Opening a data folder in whatever condition the last run left it, and starting one from a snapshot.

use std::sync::Arc;

use neurochain_ledger::{State, execute};
use neurochain_shared::{CertifiedBlock, Genesis, ShardId};

use super::blocks::{BlockLog, Blocks};
use super::index::{self, Index};
use super::journal::Journal;
use super::{Archive, Disk, History, Snapshot, Snapshots, StoreError, View, Writer};
use crate::replica::{Decided, Recovered};

/// The store's parts, each for its own thread.
pub struct Store {
    pub writer: Writer,
    pub archive: Archive,
    pub history: History,
    pub snapshots: Snapshots,
}

struct Opening<'a> {
    disk: &'a Arc<dyn Disk>,
    genesis: &'a Genesis,
    shard: ShardId,
    log: &'a mut BlockLog,
    snapshots: &'a Snapshots,
}

impl Store {
    pub fn open(
        disk: &Arc<dyn Disk>,
        genesis: &Genesis,
        shard: ShardId,
        history_blocks: u64,
    ) -> Result<(Self, Recovered), StoreError> {
        let domain = genesis.network().domain(shard);
        let (journal, entries) = Journal::open(disk, domain)?;
        let (mut log, mut undecided) = BlockLog::open(disk, domain)?;
        let snapshots = Snapshots::open(disk, history_blocks)?;
        let archive = Opening { disk, genesis, shard, log: &mut log, snapshots: &snapshots }.archive()?;

        let (view, blocks) = (archive.view(), log.blocks.clone());
        undecided.retain(|block| block.header.height == view.height() + 1);
        let (state, tip, first_block) = (view.state.clone(), view.tip.clone(), blocks.first_block());
        let recovered = Recovered { state, tip, first_block, journal: entries, undecided };
        let (index, receipts) = (archive.index.clone(), index::receipts(disk, domain));
        let history = History { index, receipts, blocks, history_blocks, cache: Arc::default() };
        let writer = Writer { journal, blocks: log, snapshots: snapshots.clone(), history_blocks };
        Ok((Self { writer, archive, history, snapshots }, recovered))
    }

    /// Has the next start go on from the snapshot. The journal and the receipts stay.
    pub fn restore(disk: &Arc<dyn Disk>, snapshot: Snapshot) -> Result<(), StoreError> {
        let (mut log, _) = BlockLog::open(disk, snapshot.state.domain())?;
        let (height, decided, tip) = (snapshot.height(), log.blocks.last_height(), snapshot.tip.clone());
        if height < decided {
            return Err(StoreError::SnapshotTooOld { snapshot: height, decided });
        }
        Snapshots::open(disk, 0)?.save(snapshot)?;
        disk.remove_table().map_err(StoreError::io(&**disk, "state"))?;
        // At the same height the log may hold a body that we are locked on.
        if height > decided { log.restart_after(&tip) } else { Ok(()) }
    }
}

impl Opening<'_> {
    fn archive(mut self) -> Result<Archive, StoreError> {
        match self.resume() {
            Ok(Some(archive)) => return Ok(archive),
            Ok(None) if self.log.blocks.last_height() == 0 => {}
            Ok(None) => tracing::info!("rebuilding the state database, which is missing or does not fit the logs"),
            Err(StoreError::Table(fault)) => tracing::warn!("rebuilding the state database, which is damaged: {fault}"),
            Err(StoreError::Replay { height, cause }) => {
                tracing::warn!("rebuilding the state database, on which block {height} does not run: {cause}");
            }
            Err(error) => return Err(error),
        }
        self.rebuild()
    }

    fn open_table(&self) -> Result<Index, StoreError> {
        self.disk.open_table().map(Index).map_err(StoreError::table)
    }

    fn resume(&self) -> Result<Option<Archive>, StoreError> {
        let (index, blocks) = (self.open_table()?, &self.log.blocks);
        let Some((state, progress)) = index.load(self.genesis, self.shard)? else { return Ok(None) };
        let tip = blocks.header(state.height())?;
        let tip_hash = tip.as_ref().map_or(self.genesis.hash(), |tip| tip.header.hash());
        let is_ours = blocks.continues(state.height()) && state.tip().hash == tip_hash;
        if !is_ours || self.snapshots.newest_height() > blocks.last_height() {
            return Ok(None);
        }
        let receipts = index::receipts(self.disk, state.domain());
        let archive = Archive::open(receipts, index, Some(progress), View::new(state, tip))?;
        archive.map(|archive| replay(archive, blocks)).transpose()
    }

    fn rebuild(&mut self) -> Result<Archive, StoreError> {
        let (view, set_changes) = match self.snapshots.load(self.genesis, self.shard)? {
            Some(Snapshot { state, tip, set_changes, .. }) => {
                if self.log.blocks.last_height() < state.height() {
                    self.log.restart_after(&tip)?;
                }
                (View::new(state, Some(tip)), set_changes)
            }
            None => (View::new(genesis_state(self.genesis, self.shard), None), Vec::new()),
        };
        if !self.log.blocks.continues(view.height()) {
            return Err(StoreError::NoBase(self.log.blocks.first_block()));
        }
        self.disk.remove_table().map_err(StoreError::io(&**self.disk, "state"))?;
        let receipts = index::receipts(self.disk, view.state.domain());
        let archive = Archive::open(receipts, self.open_table()?, None, view)?;
        let mut archive = archive.expect("an empty table is never ahead");
        archive.adopt(&set_changes)?;
        replay(archive, &self.log.blocks)
    }
}

pub(super) fn genesis_state(genesis: &Genesis, shard: ShardId) -> State {
    State::genesis(genesis, shard).expect("the settings were checked against the genesis")
}

fn replay(mut archive: Archive, blocks: &Blocks) -> Result<Archive, StoreError> {
    while let Some(CertifiedBlock { block, certificate }) = blocks.block(archive.view().height() + 1)? {
        // Each signature was verified before the block was logged.
        let executed = execute(&archive.view().state, &block, |_| true);
        let executed =
            executed.map_err(|cause| StoreError::Replay { height: block.header.height, cause: cause.into() })?;
        archive.append(&[Arc::new(Decided { committed: executed.commit(), certificate })])?;
    }
    Ok(archive)
}
