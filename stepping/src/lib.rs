//! Takes shards forward block by block, with a relayer that a test steers. It does no I/O.
//!
//! The test kit's `LocalNetwork` and the stepped devnet both run on it, so a step means the same in each.

mod leg;

use std::collections::BTreeMap;

use neurochain_ledger::{BlockBuilder, State};
use neurochain_shared::{Delivery, DeliveryError, ShardId};

use leg::Leg;
pub use leg::Mode;

/// A shard that makes a block only when it is told to.
pub trait Shard {
    type Error;

    /// After the last block.
    fn state(&self) -> &State;
    /// What an honest relayer would now bring to `destination`. `None` if that has it all.
    fn delivery_for(&self, destination: &State) -> Option<Delivery>;
    /// Whether it has a use for another block, apart from its channels.
    fn wants_block(&self) -> bool;
    /// Starts the next block, which is then ready for deliveries.
    fn begin(&mut self) -> Result<BlockBuilder, Self::Error>;
    /// Adds what was submitted, and decides the block.
    fn decide(&mut self, block: BlockBuilder) -> Result<(), Self::Error>;
}

/// One leg for each direction between two shards. Its methods take all the shards, in the order of their ids.
#[derive(Clone)]
pub struct Relay(BTreeMap<(ShardId, ShardId), Leg>);

impl Relay {
    pub fn new(shards: u32) -> Self {
        let pairs = (0..shards).flat_map(|from| (0..shards).map(move |to| (from, to)));
        Self(pairs.filter(|(from, to)| from != to).map(|pair| (pair, Leg::default())).collect())
    }

    /// False if there is no such leg.
    #[must_use]
    pub fn set(&mut self, from: ShardId, to: ShardId, mode: Mode) -> bool {
        self.0.get_mut(&(from, to)).map(|leg| leg.set(mode)).is_some()
    }

    /// Each leg's source, destination and mode.
    pub fn modes(&self) -> impl Iterator<Item = (ShardId, ShardId, Mode)> {
        self.0.iter().map(|(&(from, to), leg)| (from, to, leg.mode()))
    }

    /// Why `to` refused deliveries from `from`, oldest first. `None` if there is no such leg.
    pub fn refusals(&self, from: ShardId, to: ShardId) -> Option<&[DeliveryError]> {
        Some(&self.0.get(&(from, to))?.refusals)
    }

    /// Makes one block, which takes what the legs have for the shard and then what was submitted.
    ///
    /// # Panics
    /// If there is no such shard.
    pub fn step<S: Shard>(&mut self, shards: &mut [S], shard: ShardId) -> Result<(), S::Error> {
        let mut block = shards[shard as usize].begin()?;
        for (&(from, _), leg) in self.0.iter_mut().filter(|((_, to), _)| *to == shard) {
            leg.deliver(&shards[from as usize], &mut block);
        }
        shards[shard as usize].decide(block)?;
        for (&(_, to), leg) in self.0.iter_mut().filter(|((from, _), _)| *from == shard) {
            leg.pick_up(&shards[shard as usize], shards[to as usize].state());
        }
        Ok(())
    }

    /// The next shard after `last` that has work, going round from shard 0. An open lock is work.
    pub fn next_turn(&self, shards: &[impl Shard], last: Option<ShardId>) -> Option<ShardId> {
        let (count, first) = (shards.len() as u32, last.map_or(0, |last| last + 1));
        (first..first + count).map(|turn| turn % count).find(|shard| self.has_work(shards, *shard))
    }

    fn has_work(&self, shards: &[impl Shard], shard: ShardId) -> bool {
        let state = shards[shard as usize].state();
        let is_owed = |from: ShardId| self.0[&(from, shard)].has_work(&shards[from as usize], state);
        shards[shard as usize].wants_block()
            || state
                .channel_summaries()
                .any(|channel| channel.oldest_lock_height.is_some() || is_owed(channel.counterparty))
    }
}
