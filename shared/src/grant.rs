//! The limit on a channel, as flow control: the destination grants, and the source stays within the grant.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Serialize;

use crate::encoding::bounded_list;
use crate::limits::{MAX_BACKLOG_PACKETS, MAX_RELAY_TIMEOUT_BLOCKS};
use crate::merkle::{Leaf, LeafKind};
use crate::{Amount, ChannelState, Hash, ShardId, Total};

/// An empty bucket is full again after this much of its shard's header time.
pub const REFILL_MS: u64 = 24 * 60 * 60 * 1_000;
/// A grant rises by this part of the limit at a time, or to the brim, so that a quiet channel needs few deliveries.
pub const REFILL_STEPS: u64 = 24 * 60;
/// What a transaction must pay, of all that it sends across, to use the last quarter of a limit.
pub const RESERVE_FEE_BPS: u64 = 10;
/// Each lock that is open when the backlog fills adds at most one packet to it.
const MAX_UNACKNOWLEDGED_COMMITS: usize = (MAX_BACKLOG_PACKETS + 2 * MAX_RELAY_TIMEOUT_BLOCKS) as usize;

/// What `source` publishes beside its cursor, from version 2 on.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Grant {
    pub source: ShardId,
    pub destination: ShardId,
    /// 0, until both ends vote to realign the channel.
    pub generation: u64,
    /// How much `destination` may have committed or locked toward `source` in this generation. It never shrinks.
    pub total: Total,
    /// The size of the bucket behind the grant.
    pub limit: Amount,
    /// The first of `source`'s own packets that stays within `destination`'s grants. `None` until it has seen one.
    pub obeys_from: Option<u64>,
    /// The sequence and the leaf hash of the last packet that `source` has received.
    pub last_received: Option<(u64, Hash)>,
    /// `source`'s end of the channel, and the highest grant that it has seen. Relayers check positions by these.
    pub state: ChannelState,
    pub seen: Total,
    pub restatement: Option<Restatement>,
}

impl Leaf for Grant {
    const KIND: LeafKind = LeafKind::Grant;
}

/// At the start of a generation, it stands for all the packets that its shard has sent so far.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Restatement {
    pub sent: u64,
    /// The packets whose locks have committed, and are not known to be credited.
    #[borsh(deserialize_with = "bounded_list::<MAX_UNACKNOWLEDGED_COMMITS, _>")]
    pub commits: Vec<u64>,
}

/// The limit on one direction of a channel, and what is left of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Allowance {
    pub limit: Amount,
    pub available: Amount,
}

/// The least fee with which a transaction that sends `across` to other shards may use the last quarter of a limit.
pub fn reserve_fee(across: Total) -> Total {
    Total(across.0.div_ceil((10_000 / RESERVE_FEE_BPS).into()))
}

impl Allowance {
    /// How much the channel takes now.
    pub fn room(self, pays_reserve_fee: bool) -> Amount {
        Amount(self.available.0.saturating_sub(self.out_of_reach(pays_reserve_fee)))
    }

    /// How long until the channel takes `amount`, if nobody else uses it. `None` if a full bucket would not.
    pub fn wait(self, amount: Total, pays_reserve_fee: bool) -> Option<Duration> {
        let needed = amount.0.saturating_add(self.out_of_reach(pays_reserve_fee).into());
        let Some(missing) = needed.checked_sub(self.available.0.into()).filter(|missing| *missing > 0) else {
            return Some(Duration::ZERO);
        };
        let limit = u128::from(self.limit.0);
        let steps = (needed <= limit).then(|| (missing * u128::from(REFILL_STEPS)).div_ceil(limit))?;
        Some(Duration::from_millis(steps as u64 * (REFILL_MS / REFILL_STEPS)))
    }

    fn out_of_reach(self, pays_reserve_fee: bool) -> u64 {
        if pays_reserve_fee { 0 } else { self.limit.0 / 4 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_the_refill_of_what_is_missing() {
        let allowance = Allowance { limit: Amount(2_400), available: Amount(1_000) };
        let hours = |amount, pays| allowance.wait(Total(amount), pays).map(|wait| wait.as_secs_f64() / 3_600.0);
        assert_eq!((allowance.room(true), allowance.room(false)), (Amount(1_000), Amount(400)));
        assert_eq!([1_000, 1_100, 2_400, 2_401].map(|it| hours(it, true)), [Some(0.0), Some(1.0), Some(14.0), None]);
        assert_eq!([400, 500, 1_800, 1_801].map(|it| hours(it, false)), [Some(0.0), Some(1.0), Some(14.0), None]);
        assert_eq!(hours(u128::MAX, false), None);
    }

    #[test]
    fn the_reserve_fee_is_a_thousandth_rounded_up() {
        assert_eq!([0, 1, 1_000, 1_001].map(|across| reserve_fee(Total(across)).0), [0, 1, 1, 2]);
    }
}
