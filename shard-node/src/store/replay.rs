//! Running the stored blocks again, from the snapshot or the genesis.

use std::sync::Arc;

use neurochain_ledger::{BlockError, State, replay};
use neurochain_shared::{CertifiedBlock, Genesis, SetChange, ShardId};

use super::blocks::Blocks;
use super::{Disk, Snapshot, Snapshots, StoreError, View};
use crate::replica::Decided;

pub(super) fn genesis_state(genesis: &Genesis, shard: ShardId) -> State {
    State::genesis(genesis, shard).expect("the settings were checked against the genesis")
}

pub(super) fn run_next(state: &State, blocks: &Blocks) -> Result<Option<Decided>, StoreError> {
    let Some(CertifiedBlock { block, certificate }) = blocks.block(state.height() + 1)? else { return Ok(None) };
    let failed = |cause| match cause {
        BlockError::UnadoptedRestart(restart) => StoreError::MissingRestart(restart),
        cause => StoreError::Replay { height: block.header.height, cause: Box::new(cause) },
    };
    Ok(Some(Decided { committed: replay(state, &block).map_err(failed)?.commit(), certificate }))
}

/// The newest certified state, or `None` before the second block. It writes nothing and leaves the table alone,
/// so a node may be running; it then fails if that node drops a file which it is about to read.
pub fn newest_snapshot(
    disk: &Arc<dyn Disk>,
    genesis: &Genesis,
    shard: ShardId,
) -> Result<Option<Snapshot>, StoreError> {
    let stored = Snapshots::open(disk, 0)?.load(genesis, shard)?;
    let blocks = Blocks::inspect(disk, genesis.network().domain(shard), 1)?;
    let height = stored.as_ref().map_or(0, Snapshot::height);
    if blocks.last_height() <= height + 1 {
        return Ok(stored);
    }
    let (mut view, mut set_changes) = match stored {
        Some(Snapshot { state, tip, set_changes, .. }) => (View::new(state, Some(tip)), set_changes),
        None => (View::new(genesis_state(genesis, shard), None), Vec::new()),
    };
    while let Some(decided) = run_next(&view.state, &blocks)? {
        let handover = view.tip.clone().filter(|tip| tip.header.height > height && tip.header.changes_set());
        set_changes.extend(handover.map(|certified| SetChange { certified, next: view.state.set().clone() }));
        view = view.after(&decided);
    }
    match (view.parent, view.parent_tip, view.tip) {
        (Some(state), Some(tip), Some(next)) => Ok(Some(Snapshot { state, tip, next, set_changes })),
        _ => Err(StoreError::NoBase(blocks.first_block())),
    }
}
