//! The limit: a bucket for what each counterparty may send here, and its grant for what we may send there.
//!
//! Both ends count what has committed or is locked. A refund takes its amount out of both counts, so they are equal
//! after each packet.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{
    Allowance, Amount, FlowPosition, Governed, Grant, Network, ProtocolVersion, REFILL_MS, REFILL_STEPS, ShardId, Total,
};

use super::Channel;
use crate::draft::Draft;
use crate::{Key, State, Value};

/// What version 2 keeps of a channel, beside its [`Channel`].
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Flow {
    pub(super) generation: u64,
    pub(super) awaits_restatement: bool,
    /// The channel's lifetime totals at the start of the generation.
    pub(super) credited_before: Total,
    pub(super) committed_before: Total,
    pub(super) bucket: Bucket,
    /// `None` until the counterparty has proven a grant, which one at version 1 never does.
    pub(super) granted: Option<Granted>,
}

/// What the counterparty may send here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Bucket {
    limit: Amount,
    /// The grant, and the refill that is too small to publish yet.
    accrued: Total,
    grant: Total,
    /// From this packet on, the counterparty has promised to stay within the grant.
    pub(super) binds_from: Option<u64>,
}

/// What we may send there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Granted {
    pub(super) total: Total,
    pub(super) limit: Amount,
    pub(super) obeys_from: u64,
}

fn bucket_size(network: &Network, limit_bps: u64) -> Amount {
    Amount((network.supply.basis_points(limit_bps).0 / u64::from(network.shards - 1).max(1)).max(1))
}

impl Flow {
    /// On a network that starts at version 2, each end knows the other's first grant.
    pub(crate) fn founding(network: &Network, limit_bps: u64) -> Self {
        let limit = bucket_size(network, limit_bps);
        Self {
            bucket: Bucket { limit, accrued: limit.into(), grant: limit.into(), binds_from: Some(1) },
            granted: Some(Granted { total: limit.into(), limit, obeys_from: 1 }),
            ..Self::default()
        }
    }

    /// What is left of our grant once all that is credited is taken off. The oldest holds come first.
    pub(super) fn room_for_holds(&self, channel: &Channel) -> Total {
        Total((self.bucket.grant + self.credited_before).0.saturating_sub(channel.credited_total.0))
    }

    /// The cursor stops before a hold above the grant, which only a source that knows no grant can have sent. That
    /// source then cannot commit it, and refunds it unless the grant rises in time.
    pub(super) fn position(&self, channel: &Channel) -> FlowPosition {
        let granted = super::granted_holds(&channel.held, self.room_for_holds(channel));
        let cursor = channel.held.get(granted).map_or(channel.received, |(sequence, _)| sequence - 1);
        FlowPosition {
            generation: self.generation,
            awaits_restatement: self.awaits_restatement,
            granted: self.granted.map_or(Total(0), |granted| granted.total),
            withheld: channel.received - if self.awaits_restatement { 0 } else { cursor },
        }
    }
}

impl Bucket {
    /// `credited` is of this generation. What is held stays under the brim, or a captor could gather days of refill
    /// in holds and commit them all at once.
    fn refill(&mut self, limit: Amount, refill: Total, credited: Total) {
        let brim = credited + limit.into();
        let widening = Amount(limit.0.saturating_sub(self.limit.0));
        if std::mem::replace(&mut self.limit, limit) > limit {
            // A source learns the limit only with a higher grant, and would go on keeping a quarter of the old one.
            self.grant += Total(1);
        }
        self.accrued = (self.accrued + refill + widening.into()).min(brim).max(self.grant);
        if self.accrued == brim || (self.accrued - self.grant).0 >= (limit.0 / REFILL_STEPS).into() {
            self.grant = self.accrued;
        }
    }
}

impl State {
    /// What this shard may send to `counterparty`. `None` while it knows of no limit there.
    pub fn outgoing_allowance(&self, counterparty: ShardId) -> Option<Allowance> {
        let (flow, channel) = self.flow(counterparty).zip(self.channel(counterparty))?;
        let Granted { total, limit, .. } = flow.granted?;
        let used = channel.committed_total - flow.committed_before + channel.locked().into();
        Some(Allowance { limit, available: self.within_supply(total.0.saturating_sub(used.0)) })
    }

    /// What `counterparty` may send here. `None` under version 1.
    pub fn incoming_allowance(&self, counterparty: ShardId) -> Option<Allowance> {
        let (flow, channel) = self.flow(counterparty).zip(self.channel(counterparty))?;
        let left = flow.room_for_holds(channel).0.saturating_sub(channel.held().0.into());
        let available = if flow.awaits_restatement { Amount::ZERO } else { self.within_supply(left) };
        Some(Allowance { limit: flow.bucket.limit, available })
    }

    fn within_supply(&self, unro: u128) -> Amount {
        Amount(unro.min(self.network().supply.0.into()) as u64)
    }

    /// What the outbox says to `counterparty` beside the cursor.
    pub fn grant_for(&self, counterparty: ShardId) -> Option<Grant> {
        let (flow, channel) = self.flow(counterparty).zip(self.channel(counterparty))?;
        let is_aligned = !flow.awaits_restatement;
        Some(Grant {
            source: self.shard(),
            destination: counterparty,
            generation: flow.generation,
            total: if is_aligned { flow.bucket.grant } else { Total(0) },
            limit: flow.bucket.limit,
            obeys_from: flow.granted.map(|granted| granted.obeys_from),
            last_received: self.last_received(counterparty).filter(|_| is_aligned).map(|hash| (channel.received, hash)),
            state: self.channel_state(counterparty),
            seen: flow.granted.map_or(Total(0), |granted| granted.total),
            restatement: self.restatement_for(counterparty),
        })
    }
}

impl Draft {
    /// Does nothing under version 1.
    pub(super) fn update_flow(&mut self, counterparty: ShardId, change: impl FnOnce(&mut Flow)) {
        let Some(before) = self.state.flow(counterparty) else { return };
        let mut after = before.clone();
        change(&mut after);
        if after != *before {
            self.put(Key::Flow(counterparty), Value::Flow(Arc::new(after)));
        }
    }

    pub(super) fn take_grant(&mut self, grant: &Grant) {
        // This block's own packet comes next, and is already within the grant.
        let obeys_from = self.channel(grant.source).sent + 1;
        let (total, limit) = (grant.total, grant.limit.min(self.state.network().supply));
        self.update_flow(grant.source, |flow| {
            flow.bucket.binds_from = flow.bucket.binds_from.or(grant.obeys_from);
            let known = flow.granted.get_or_insert(Granted { total, limit, obeys_from });
            if total > known.total {
                (known.total, known.limit) = (total, limit);
            }
        });
    }

    /// What has left for `counterparty` may come back from it.
    pub(super) fn refill_by_commit(&mut self, counterparty: ShardId, amount: Amount) {
        self.update_flow(counterparty, |flow| flow.bucket.accrued += amount.into());
    }

    /// A restarted counterparty may have lost the block in which it began to obey.
    pub(crate) fn release_from_grants(&mut self, counterparty: ShardId) {
        self.update_flow(counterparty, |flow| flow.bucket.binds_from = None);
    }

    /// Refills each bucket for the time since the last block, or to the brim if that is unknown.
    pub(crate) fn refill_buckets(&mut self, until_ms: Option<u64>) {
        if self.state.version() < ProtocolVersion::V2 {
            return;
        }
        let limit = bucket_size(self.state.network(), self.state.governed(Governed::ChannelLimit));
        // From absolute times, so that rounding loses nothing however short the blocks are.
        let refilled_by = |time_ms: u64| u128::from(limit.0) * u128::from(time_ms) / u128::from(REFILL_MS);
        let since = refilled_by(self.state.tip().time_ms);
        let refill = until_ms.map_or(limit.into(), |until| Total(refilled_by(until) - since));
        for counterparty in self.state.counterparties() {
            let channel = self.channel(counterparty);
            let (credited, held) = (channel.credited_total, channel.held());
            if self.state.flow(counterparty).is_none() {
                // Version 1 has acknowledged these holds, so they may commit.
                let grant = credited + held.into();
                let bucket = Bucket { accrued: grant, grant, ..Bucket::default() };
                self.put(Key::Flow(counterparty), Value::Flow(Arc::new(Flow { bucket, ..Flow::default() })));
            }
            self.update_flow(counterparty, |flow| flow.bucket.refill(limit, refill, credited - flow.credited_before));
        }
    }
}
