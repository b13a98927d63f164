//! Channels: the two-phase commit between this shard and one counterparty.
//!
//! The source alone decides. It commits a lock when the destination's cursor covers it in time,
//! and refunds it otherwise; the destination pays only on the commit verdict.

mod delivery;
mod destination;
mod limit;
mod realignment;
mod source;
mod stop;

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Amount, ChannelPosition, Packet, ShardId, Total, Verdict};

pub use self::delivery::Reception;
pub use self::limit::Flow;
pub use self::stop::{Ballot, ChannelVotes, Stop};
use crate::{Key, State};

/// Both directions between this shard and one counterparty.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Channel {
    /// The sequence of our last packet.
    pub sent: u64,
    /// The counterparty's cursor, as far as it is proven here.
    pub acknowledged: u64,
    /// The last of the counterparty's packets that has arrived.
    pub received: u64,
    /// Our packets whose locks have no verdict yet, oldest first.
    open: VecDeque<OpenLocks>,
    /// The counterparty's packets whose locks wait for a verdict: their sequences and sums.
    held: Vec<(u64, Amount)>,
    pub committed_total: Total,
    pub credited_total: Total,
    pub refunded_total: Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct OpenLocks {
    sequence: u64,
    height: u64,
    amount: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelSummary {
    pub counterparty: ShardId,
    pub outstanding_packets: u64,
    pub locked: Amount,
    pub oldest_lock_height: Option<u64>,
    /// Ever committed from here to the counterparty.
    pub committed_total: Total,
    /// Ever credited here from the counterparty.
    pub credited_total: Total,
    pub refunded_total: Total,
}

impl Channel {
    pub fn outstanding_packets(&self) -> u64 {
        self.sent - self.acknowledged
    }

    /// Whether the locks of this packet of ours still wait for a verdict.
    pub fn is_open(&self, sequence: u64) -> bool {
        self.open.iter().any(|open| open.sequence == sequence)
    }

    /// What is prepared here for the counterparty's transfers.
    pub fn held(&self) -> Amount {
        self.held.iter().map(|hold| hold.1).sum()
    }

    fn locked(&self) -> Amount {
        self.open.iter().map(|open| open.amount).sum()
    }
}

/// How many of the oldest holds fit in `room`.
fn granted_holds(held: &[(u64, Amount)], room: Total) -> usize {
    let mut sum = Total(0);
    let fitting = held.iter().take_while(|(_, amount)| {
        sum += (*amount).into();
        sum <= room
    });
    fitting.count()
}

impl State {
    /// `None` if there is no such counterparty.
    pub fn position(&self, counterparty: ShardId) -> Option<ChannelPosition> {
        let channel = self.channel(counterparty)?;
        Some(ChannelPosition {
            received: channel.received,
            acknowledged: channel.acknowledged,
            trusted_set: self.trust(counterparty)?.set().id().number,
            state: self.channel_state(counterparty),
            flow: self.flow(counterparty).map(|flow| flow.position(channel)),
        })
    }

    pub fn channel_summaries(&self) -> impl Iterator<Item = ChannelSummary> {
        self.channels().map(|(counterparty, channel)| ChannelSummary {
            counterparty,
            outstanding_packets: channel.outstanding_packets(),
            locked: channel.locked(),
            oldest_lock_height: channel.open.front().map(|open| open.height),
            committed_total: channel.committed_total,
            credited_total: channel.credited_total,
            refunded_total: channel.refunded_total,
        })
    }

    /// Whether our verdict on this packet is out, and the counterparty has not yet proven that it carried it out.
    pub fn is_verdict_unacknowledged(&self, counterparty: ShardId, sequence: u64) -> bool {
        self.unacknowledged_verdicts(counterparty).any(|verdict| verdict.sequence == sequence)
    }

    /// Oldest first.
    pub fn outstanding_packets(&self, counterparty: ShardId) -> impl Iterator<Item = &Hashed<Packet>> {
        let unacknowledged =
            self.channel(counterparty).into_iter().flat_map(|channel| channel.acknowledged + 1..=channel.sent);
        unacknowledged.map(move |sent| self.sent_packet(counterparty, sent))
    }

    fn unacknowledged_verdicts(&self, counterparty: ShardId) -> impl Iterator<Item = &Verdict> {
        self.outstanding_packets(counterparty).flat_map(|packet| &packet.verdicts)
    }

    pub(crate) fn channels(&self) -> impl Iterator<Item = (ShardId, &Channel)> {
        self.counterparties().filter_map(|counterparty| Some((counterparty, self.channel(counterparty)?)))
    }

    pub(crate) fn sent_packet(&self, counterparty: ShardId, sequence: u64) -> &Hashed<Packet> {
        self.packet(Key::Packet(counterparty, sequence)).expect("a packet stays until it is acknowledged")
    }
}
