//! Opening a data folder in whatever condition the last run left it, and starting one from a snapshot.

use std::io::Read;
use std::sync::Arc;

use neurochain_shared::{Domain, Genesis, ShardId};

use super::blocks::{self, BlockLog, Blocks};
use super::certificates::{self, CertificateLog};
use super::index::{self, Index, Lookup, Progress};
use super::journal::{self, Journal};
use super::replay::{base, run_next};
use super::state_table::StateTable;
use super::{
    Archive, Disk, History, Receiving, STATE_VERSION, Snapshots, StoreError, Taken, Writer, catching, format_1,
};
use crate::replica::Recovered;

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
    certificates: &'a mut CertificateLog,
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
        let table = open_table_if_formats_are_known(disk, domain)?;
        let (journal, entries) = Journal::open(disk, domain)?;
        let (mut log, mut undecided) = BlockLog::open(disk, domain)?;
        let snapshots = Snapshots::open(disk, history_blocks)?;
        let mut certificates = CertificateLog::open(disk, domain)?;
        let opening =
            Opening { disk, genesis, shard, log: &mut log, certificates: &mut certificates, snapshots: &snapshots };
        let archive = opening.archive(table)?;

        let (view, blocks) = (archive.view(), log.blocks.clone());
        undecided.retain(|block| block.header.height == view.height() + 1);
        let (state, tip, first_block) = (view.state.clone(), view.tip.clone(), blocks.first_block());
        let recovered = Recovered { state, tip, first_block, journal: entries, undecided };
        let (index, receipts) = (archive.checked_index.clone(), index::receipts(disk, domain));
        let (kept, catalog) = (certificates.certificates.clone(), archive.catalog.catalog.clone());
        let history =
            History { index, catalog, receipts, blocks, certificates: kept, history_blocks, cache: Arc::default() };
        let writer = Writer { journal, blocks: log, certificates, snapshots: snapshots.clone(), history_blocks };
        Ok((Self { writer, archive, history, snapshots }, recovered))
    }

    /// Has the next start go on from the snapshot. The journal, the receipts and their certificates stay.
    pub fn restore(
        disk: &Arc<dyn Disk>,
        genesis: &Genesis,
        shard: ShardId,
        snapshot: impl Read,
    ) -> Result<Taken, StoreError> {
        Receiving::from_file(disk, genesis, shard, snapshot)?.install()
    }
}

/// `None` if there is no table, and an error if it is damaged.
type OpenedTable = Option<Result<Index, StoreError>>;

/// Comes before any change, since what a newer release wrote must be neither cut nor rebuilt.
pub(super) fn open_table_if_formats_are_known(disk: &Arc<dyn Disk>, domain: Domain) -> Result<OpenedTable, StoreError> {
    for files in [journal::files, blocks::files, index::receipts, certificates::files] {
        files(disk, domain).require_known_format()?;
    }
    Snapshots::open(disk, 0)?.require_known_format(domain)?;
    match disk.has_table().then(|| Index::open(&**disk)) {
        Some(Err(newer @ StoreError::NewerFormat { .. })) => Err(newer),
        table => Ok(table),
    }
}

impl Opening<'_> {
    fn archive(mut self, table: OpenedTable) -> Result<Archive, StoreError> {
        match table.transpose().and_then(|index| index.map_or(Ok(None), |index| catching(|| self.resume(index)))) {
            Ok(Some(archive)) => return Ok(archive),
            Ok(None) if self.log.blocks.last_height() == 0 => {}
            Ok(None) => tracing::info!("rebuilding the state database, which is missing or does not fit the logs"),
            Err(StoreError::Table(fault)) => tracing::warn!("rebuilding the state database, which is damaged: {fault}"),
            Err(StoreError::Replay { height, cause }) => {
                tracing::warn!("rebuilding the state database, on which block {height} does not run: {cause}");
            }
            Err(error) => return Err(error),
        }
        catching(|| self.rebuild())
    }

    fn resume(&self, index: Index) -> Result<Option<Archive>, StoreError> {
        let blocks = &self.log.blocks;
        // There is none if the table is new, or was never finished.
        let Some(progress) = index.get::<Progress>(&Lookup::Progress)? else { return Ok(None) };
        if progress.version < STATE_VERSION {
            format_1::convert_table(&index, progress, self.genesis, self.shard)?;
        }
        format_1::remove_entries(&index)?;
        let states = StateTable::open(index, self.genesis, self.shard, progress.state_root)?;
        let state = states.state();
        let tip = blocks.header(state.height())?;
        let tip_hash = tip.as_ref().map_or(self.genesis.hash(), |tip| tip.header.hash());
        let is_ours = blocks.continues(state.height()) && state.tip().hash == tip_hash;
        if !is_ours || self.snapshots.newest_height() > blocks.last_height() {
            return Ok(None);
        }
        let archive = Archive::open(self.disk, states, Some(progress), tip)?;
        archive.map(|archive| replay(archive, blocks)).transpose()
    }

    fn rebuild(&mut self) -> Result<Archive, StoreError> {
        let height = self.snapshots.newest_height();
        // At the snapshot's own height the log stays, since it may hold a body that we are locked on.
        let skips = height > self.log.blocks.last_height();
        if !skips && !self.log.blocks.continues(height) {
            return Err(StoreError::NoBase(self.log.blocks.first_block()));
        }
        self.disk.remove_table().map_err(StoreError::io(&**self.disk, "state"))?;
        let (states, head) = base(Index::open(&**self.disk)?, self.snapshots, self.genesis, self.shard, &|_, _| ())?;
        let (tip, set_changes) = head.map_or((None, Vec::new()), |head| (Some(head.tip), head.set_changes));
        let archive = Archive::open(self.disk, states, None, tip.clone())?;
        let mut archive = archive.expect("an empty table is never ahead");
        if let Some(tip) = tip.filter(|_| skips) {
            // No later certificate can prove the blocks before the gap.
            self.certificates.keep_due(&self.log.blocks)?;
            self.certificates.keep(&self.log.blocks, archive.receipts_height())?;
            self.log.restart_after(&tip)?;
        }
        archive.adopt(&set_changes)?;
        replay(archive, &self.log.blocks)
    }
}

fn replay(mut archive: Archive, blocks: &Blocks) -> Result<Archive, StoreError> {
    while let Some(decided) = run_next(&archive.view().state, blocks)? {
        archive.append(&[Arc::new(decided)])?;
    }
    Ok(archive)
}
