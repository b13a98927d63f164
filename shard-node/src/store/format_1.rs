//! The table and the snapshots of format 1. They list entries by key, so they are checked whole, in memory.

use std::io::Read;

use borsh::BorshDeserialize;
use neurochain_ledger::{Key, State, Value};
use neurochain_shared::limits::MAX_SET_CHANGE_BYTES;
use neurochain_shared::{Address, CertifiedHeader, Genesis, Hash, PublicKey, SetChange, ShardId};

use super::index::{Index, Lookup, Progress, Rows};
use super::snapshot::Part;
use super::snapshot_check::{SnapshotCheck, require};
use super::state_table::Import;
use super::{STATE_VERSION, Snapshot, SnapshotError, StoreError};

#[derive(BorshDeserialize)]
enum OldPart {
    SetChange(Box<SetChange>),
    Headers(Box<[CertifiedHeader; 2]>),
    Entry(Key, Value),
    PublicKey(PublicKey),
    End,
}

/// Reads what follows the stamp.
pub(super) fn read_snapshot(
    source: &mut impl Read,
    genesis: &Genesis,
    shard: ShardId,
) -> Result<Snapshot, SnapshotError> {
    let (mut check, mut entries, mut keys) = (SnapshotCheck::new(genesis, shard), Vec::new(), Vec::new());
    loop {
        let limit = if check.head().is_some() { u64::MAX } else { 2 * MAX_SET_CHANGE_BYTES as u64 };
        match OldPart::deserialize_reader(&mut source.by_ref().take(limit))? {
            OldPart::SetChange(change) => check.accept(&Part::SetChange(change))?,
            OldPart::Headers(headers) => check.accept(&Part::Headers(headers))?,
            OldPart::Entry(key, value) => {
                let follows = keys.is_empty() && entries.last().is_none_or(|(last, _)| *last < key);
                require(check.head().is_some() && follows, "its entries are out of order")?;
                entries.push((key, value));
            }
            OldPart::PublicKey(key) => {
                require(keys.len() < entries.len(), "it has more keys than accounts")?;
                keys.push(key);
            }
            OldPart::End => break,
        }
    }
    let head = check.head().ok_or(SnapshotError::Inconsistent("it has no headers"))?.clone();
    Ok(Snapshot { state: State::restore(genesis, shard, entries, keys, head.state_root())?, head })
}

fn entries(index: &Index) -> impl Iterator<Item = Result<(Key, Value), StoreError>> + use<> {
    index.from(&Lookup::Entry(Key::Account(Address::from_key_hash(Hash::default()))))
}

pub(super) fn load_table(index: &Index, genesis: &Genesis, shard: ShardId, root: Hash) -> Result<State, StoreError> {
    let entries: Vec<_> = entries(index).collect::<Result<_, _>>()?;
    let keys: Vec<PublicKey> = index.from(&Lookup::PublicKey(Hash::default())).collect::<Result<_, _>>()?;
    State::restore(genesis, shard, entries, keys, root).map_err(|cause| index.damaged(cause))
}

/// Adds the pages. The table is of format 1 until the last batch, so a start that is cut off does it again.
pub(super) fn convert_table(
    index: &Index,
    progress: Progress,
    genesis: &Genesis,
    shard: ShardId,
) -> Result<(), StoreError> {
    tracing::info!("converting the state database to format {STATE_VERSION}");
    let (state, mut import) = (load_table(index, genesis, shard, progress.state_root)?, Import::new(index));
    state.pieces(None).try_for_each(|piece| import.add(&piece))?;
    let mut rows = import.finish(state.root());
    rows.put(Lookup::Progress, &Progress { version: STATE_VERSION, ..progress });
    index.apply(&mut rows)
}

/// Those that a converted table still has.
pub(super) fn remove_entries(index: &Index) -> Result<(), StoreError> {
    let mut rows = Rows::default();
    for entry in entries(index) {
        rows.remove(Lookup::Entry(entry?.0));
        index.apply_if_full(&mut rows)?;
    }
    index.apply(&mut rows)
}
