//! Running the stored blocks again, from the snapshot or the genesis.

use std::sync::Arc;

use neurochain_ledger::{BlockError, Committed, State, replay};
use neurochain_shared::{CertifiedBlock, Genesis, SetChange, ShardId};

use super::blocks::Blocks;
use super::index::{Index, Rows};
use super::snapshot::{Head, Part, share_before};
use super::state_table::{Import, StateTable};
use super::{Disk, Snapshot, Snapshots, StoreError, View, Watcher, catching};
use crate::replica::Decided;

/// Puts the state of the snapshot, or else of the genesis, into an empty table.
pub(super) fn base(
    index: Index,
    snapshots: &Snapshots,
    genesis: &Genesis,
    shard: ShardId,
    watcher: Watcher,
) -> Result<(StateTable, Option<Head>), StoreError> {
    let mut import = Import::new(&index);
    let head = snapshots.read(genesis, shard, |part| {
        let Part::Piece(piece) = part else { return Ok(()) };
        watcher("reading the stored snapshot", share_before(&piece.tree.page.first_path()));
        import.add(piece)
    })?;
    let root = match &head {
        Some(head) => head.state_root(),
        None => {
            let state = State::genesis(genesis, shard).expect("the settings were checked against the genesis");
            state.pieces(None).try_for_each(|piece| import.add(&piece))?;
            state.root()
        }
    };
    index.apply(&mut import.finish(root))?;
    Ok((StateTable::open(index, genesis, shard, root)?, head))
}

pub(super) fn run_next(state: &State, blocks: &Blocks) -> Result<Option<Decided>, StoreError> {
    let Some(CertifiedBlock { block, certificate }) = blocks.block(state.height() + 1)? else { return Ok(None) };
    let failed = |cause| match cause {
        BlockError::UnadoptedRestart(restart) => StoreError::MissingRestart(restart),
        cause => StoreError::Replay { height: block.header.height, cause: Box::new(cause) },
    };
    Ok(Some(Decided { committed: replay(state, &block).map_err(failed)?.commit(), certificate }))
}

/// The newest certified state, or `None` before the second block. It writes only to a scratch table, so a node may
/// be running; it then fails if that node drops a file which it is about to read.
pub fn newest_snapshot(
    disk: &Arc<dyn Disk>,
    genesis: &Genesis,
    shard: ShardId,
    watcher: Watcher,
) -> Result<Option<Snapshot>, StoreError> {
    catching(|| {
        let (mut table, stored) = base(Index::scratch(&**disk)?, &Snapshots::open(disk, 0)?, genesis, shard, watcher)?;
        let blocks = Blocks::inspect(disk, genesis.network().domain(shard), 1)?;
        let (state, height) = (table.state().clone(), table.state().height());
        if blocks.last_height() <= height + 1 {
            return Ok(stored.map(|head| Snapshot { state, head }));
        }
        let (tip, mut set_changes) = stored.map_or((None, Vec::new()), |head| (Some(head.tip), head.set_changes));
        let mut view = View::new(state, tip);
        while let Some(decided) = run_next(&view.state, &blocks)? {
            let handover = view.tip.clone().filter(|tip| tip.header.height > height && tip.header.changes_set());
            set_changes.extend(handover.map(|certified| SetChange { certified, next: view.state.set().clone() }));
            view = view.after(&decided);
            let Committed { state, new_keys, .. } = &decided.committed;
            table.advance(state, new_keys, Rows::default())?;
            watcher("running later blocks", (view.height() - height) as f64 / (blocks.last_height() - height) as f64);
        }
        match (view.parent, view.parent_tip, view.tip) {
            (Some(state), Some(tip), Some(next)) => Ok(Some(Snapshot { state, head: Head { tip, next, set_changes } })),
            _ => Err(StoreError::NoBase(blocks.first_block())),
        }
    })
}
