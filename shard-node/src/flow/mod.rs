//! Flow control: how much a proposer puts into its block, by what its shard and each channel have lately managed.
//!
//! All of it is local policy. A block that ignores it is as valid as any.

mod channel;
mod decisions;
mod ration;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_ledger::{Committed, State};
use neurochain_shared::{Event, ShardId, Transaction};

use self::channel::{ChannelFlow, PATIENCE};
use self::decisions::Decisions;
pub(crate) use self::ration::Ration;

/// A relayer that is behind on most channels takes this long to come round to each.
const CONGESTED_PATIENCE: Duration = Duration::from_secs(20);

/// On how many channels the next block would bring late locks nearer to their refund, while an answer may yet come.
pub(crate) enum Lateness {
    None,
    /// And none is overdue yet. The counterparty may just be waiting for us in the same way.
    Slight,
    Some,
    /// The relayer is at work, and behind. Each block adds to that work on every channel.
    Most,
}

pub(crate) struct FlowControl {
    decisions: Decisions,
    channels: BTreeMap<ShardId, ChannelFlow>,
    /// Some channel has lately answered.
    is_relayed: bool,
}

impl FlowControl {
    pub fn new(state: &State) -> Self {
        let channels = state.counterparties().map(|counterparty| (counterparty, ChannelFlow::default()));
        Self { decisions: Decisions::default(), channels: channels.collect(), is_relayed: false }
    }

    /// `took` is the time from the height's first proposal to this commit, if we saw it.
    pub fn after_commit(&mut self, committed: &Committed, took: Option<Duration>, now: Duration) {
        let Committed { block, state, events, .. } = committed;
        if let Some(took) = took {
            self.decisions.observe(block.body.transactions.iter().map(Transaction::size).sum(), took);
        }
        let mut locked = BTreeMap::new();
        for event in events {
            if let Event::Locked { counterparty, .. } = event {
                *locked.entry(*counterparty).or_insert(0) += 1;
            }
        }
        for (counterparty, flow) in &mut self.channels {
            if let Some(channel) = state.channel(*counterparty) {
                let locks = locked.get(counterparty).copied().unwrap_or(0);
                flow.after_commit(state.height(), state.parameters().relay_timeout_blocks, channel, locks, now);
            }
        }
        self.is_relayed = self.channels.values().any(|flow| flow.has_lately_answered(now));
    }

    /// For a block whose deliveries have led to `state`, after `failed` proposals at its height.
    pub fn ration(&self, state: &State, failed: usize, now: Duration) -> Ration {
        let room = |(&counterparty, flow): (&ShardId, &ChannelFlow)| {
            Some((counterparty, flow.room(state.channel(counterparty)?.acknowledged)?))
        };
        Ration::new(self.decisions.room(failed), self.channels.iter().filter_map(room).collect(), state.height(), now)
    }

    /// `answered` gives the last packet that a counterparty's waiting deliveries acknowledge.
    pub fn lateness(&self, answered: impl Fn(ShardId) -> u64) -> Lateness {
        let count = |packet: fn(&ChannelFlow) -> Option<u64>, patience| {
            let awaited = self.channels.iter().filter(|(_, flow)| flow.silence() < patience);
            awaited.filter(|(shard, flow)| packet(flow).is_some_and(|packet| answered(**shard) < packet)).count()
        };
        if self.is_relayed && count(ChannelFlow::late, CONGESTED_PATIENCE) > (self.channels.len() / 2).max(1) {
            Lateness::Most
        } else if count(ChannelFlow::overdue, PATIENCE) > 0 {
            Lateness::Some
        } else if count(ChannelFlow::late, PATIENCE) > 0 {
            Lateness::Slight
        } else {
            Lateness::None
        }
    }

    /// The longest that one of the last few heights took from its first proposal to its commit.
    pub fn longest_decision(&self) -> Duration {
        self.decisions.longest()
    }
}

/// The other shard of each output that leaves this one.
pub(crate) fn destinations(state: &State, transaction: &Transaction) -> impl Iterator<Item = ShardId> {
    let (here, shards) = (state.shard(), state.network().shards);
    transaction.action.outputs().iter().map(move |output| output.to.shard(shards)).filter(move |shard| *shard != here)
}
