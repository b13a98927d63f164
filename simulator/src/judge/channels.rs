//! What a channel may pay, and when it may freeze. The judge keeps a bucket of its own, from the blocks' events.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::{Committed, State};
use neurochain_shared::{Address, Event, Governed, ProtocolVersion, ShardId};

use super::Judge;
use crate::report::{Checked, require};

/// Stated here, so that a wrong value in the product cannot vouch for itself.
const DAY_MS: u128 = 86_400_000;

#[derive(Default)]
pub struct Channels {
    pub(super) captured: Option<ShardId>,
    /// The honest validators that check the captured shard.
    checkers: BTreeSet<Address>,
    /// The shards that have decided a block while a third of their power checked, or less.
    exposed: BTreeSet<ShardId>,
    /// By destination and source: how many uNRO the next block may credit.
    bounds: BTreeMap<(ShardId, ShardId), u128>,
    /// The uNRO in each packet's locks, by source, destination and sequence.
    locked: BTreeMap<(ShardId, ShardId, u64), u128>,
}

impl Channels {
    pub(super) fn touches_captured(&self, one: ShardId, other: ShardId) -> bool {
        self.captured == Some(one) || self.captured == Some(other)
    }

    pub(super) fn is_exposed(&self, shard: ShardId) -> bool {
        self.exposed.contains(&shard)
    }
}

impl Judge {
    /// Its quorum's keys sign anything.
    pub fn expect_capture(&mut self, shard: ShardId, checkers: BTreeSet<Address>) {
        (self.channels.captured, self.channels.checkers) = (Some(shard), checkers);
    }

    pub(super) fn check_channels(&mut self, committed: &Committed) -> Checked {
        let Committed { parent, state, events, .. } = committed;
        let (shard, height, channels) = (state.shard(), state.height(), &mut self.channels);
        if 3 * parent.set().power_of(|member| channels.checkers.contains(&member.address)) <= parent.set().total_power()
        {
            channels.exposed.insert(shard);
        }
        for event in events {
            match *event {
                Event::ChannelStopped { counterparty, lie: Some(lie) } => {
                    require!(
                        FalseFreeze,
                        channels.touches_captured(shard, counterparty),
                        "block {height} of shard {shard} freezes the channel with honest shard {counterparty}: {lie}"
                    );
                    self.tally.freezes += 1;
                }
                Event::ChannelStopped { lie: None, .. } => self.tally.pauses += 1,
                Event::ChannelResumed { .. } => self.tally.resumptions += 1,
                _ => {}
            }
        }
        state.counterparties().try_for_each(|source| self.check_bound(committed, source))
    }

    fn check_bound(&mut self, Committed { block, parent, state, events, .. }: &Committed, source: ShardId) -> Checked {
        let (shard, height, Channels { bounds, locked, .. }) = (state.shard(), state.height(), &mut self.channels);
        let (mut credited, mut sent_back) = (0, 0);
        for event in events {
            match *event {
                Event::Credited { ref transfer, counterparty } if counterparty == source => {
                    credited += u128::from(transfer.amount.0);
                }
                Event::Locked { ref transfer, counterparty, sequence, .. } if counterparty == source => {
                    *locked.entry((shard, source, sequence)).or_default() += u128::from(transfer.amount.0);
                }
                Event::Committed { counterparty, sequence } if counterparty == source => {
                    sent_back += locked.remove(&(shard, source, sequence)).unwrap_or(0);
                }
                _ => {}
            }
        }
        if parent.version() == ProtocolVersion::V1 {
            return Ok(());
        }
        let (size, founding) = (bucket_size(state), (parent.height() == 0).then(|| bucket_size(parent)));
        let Some(bound) = bounds.get(&(shard, source)).copied().or(founding) else {
            // The limit begins with the end of an upgraded shard's first block, and what it holds by then may commit.
            let held = state.channel(source).map_or(0, |channel| channel.held().0);
            bounds.insert((shard, source), size.max(held.into()));
            return Ok(());
        };
        require!(
            Bound,
            credited <= bound,
            "block {height} of shard {shard} credits {credited} uNRO from shard {source}, and the bound is {bound}"
        );
        let [before, after] = [parent, state].map(|state| state.position(source).unwrap_or_default());
        let is_realigned =
            before.awaits_restatement() && (!after.awaits_restatement() || after.generation() > before.generation());
        self.tally.realignments += u64::from(is_realigned);
        let refill = match is_realigned || block.body.restart.is_some() {
            true => size,
            false => (size * u128::from(state.tip().time_ms - parent.tip().time_ms)).div_ceil(DAY_MS),
        };
        let (left, widening) = (bound - credited, size.saturating_sub(bucket_size(parent)));
        // A lower limit takes nothing back that was granted, and is announced by granting 1 uNRO more.
        let left = left + u128::from(size < bucket_size(parent));
        bounds.insert((shard, source), (left + refill + sent_back + widening).min(size).max(left));
        Ok(())
    }
}

fn bucket_size(state: &State) -> u128 {
    let (network, limit_bps) = (state.network(), u128::from(state.governed(Governed::ChannelLimit)));
    u128::from(network.supply.0) * limit_bps / 10_000 / u128::from(network.shards - 1)
}
