//! What is left of one block's room for transactions and for each channel's locks.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_ledger::State;
use neurochain_shared::{ShardId, Transaction};

use super::destinations;

/// A payment to many shards might never find room on all its channels at once. So some blocks take one whose
/// sender has stood still for this long, whatever the room. They are few, or a long queue would flood its channel.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const BLOCKS_PER_EXCEPTION: u64 = 10;

/// The last transaction may overshoot each room, so that the largest payment fits any.
pub(crate) struct Ration {
    bytes: usize,
    /// A channel that is not here takes any number.
    locks: BTreeMap<ShardId, usize>,
    now: Duration,
    allows_exception: bool,
}

impl Ration {
    pub fn new(bytes: usize, locks: BTreeMap<ShardId, usize>, height: u64, now: Duration) -> Self {
        Self { bytes, locks, now, allows_exception: height.is_multiple_of(BLOCKS_PER_EXCEPTION) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// For a transaction whose sender has stood still from `since`.
    pub fn allows(&self, state: &State, transaction: &Transaction, since: Duration) -> bool {
        self.has_room_for_locks(state, transaction)
            || (self.allows_exception && self.now.saturating_sub(since) >= STUCK_AFTER)
    }

    pub fn take(&mut self, state: &State, transaction: &Transaction) {
        self.allows_exception &= self.has_room_for_locks(state, transaction);
        self.bytes = self.bytes.saturating_sub(transaction.size());
        for shard in destinations(state, transaction) {
            self.locks.entry(shard).and_modify(|room| *room = room.saturating_sub(1));
        }
    }

    fn has_room_for_locks(&self, state: &State, transaction: &Transaction) -> bool {
        destinations(state, transaction).all(|shard| self.locks.get(&shard) != Some(&0))
    }
}
