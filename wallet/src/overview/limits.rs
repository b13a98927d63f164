//! When the limit on one direction of a channel holds transfers back.

use std::time::Duration;

use neurochain_shared::{Allowance, Total};

use super::ChannelStatus;
use super::stops::Findings;
use crate::channel::{ChannelEnd, WatchedEnd, is_long_enough};

/// As in the alerts. The last 25% costs a higher fee.
const NEARLY_USED_PERCENT: u128 = 30;
/// A grant that has risen by this part of the limit is worth a relayer's trip.
const MISSED_GRANT_PERCENT: u128 = 10;

/// For a channel that is open at both ends, and whose packets move.
pub fn findings(source: WatchedEnd, destination: WatchedEnd, watched_for: Duration) -> Findings {
    let (from, to) = (source.last.shard, destination.last.shard);
    let mut found = Findings::default();
    if misses_grants(source, destination) {
        found.is_undecided = !is_long_enough(watched_for, source.blocks_decided().min(destination.blocks_decided()));
        if !found.is_undecided {
            found.status = source.last.outgoing.filter(|left| is_nearly_used(*left)).map(|_| ChannelStatus::Stuck);
            found.troubles.push((
                format!("no relayer brings shard {to}'s grants to shard {from}, which does not learn what it may send"),
                "start `neurochain relayer`; one of release 0.1.0 carries no grants".into(),
            ));
        }
    }
    if let Some(left @ Allowance { limit, available }) = destination.last.incoming.filter(|left| is_nearly_used(*left))
    {
        found.troubles.push((
            format!(
                "its limit is used up, or nearly: {available} of {limit} is left, and {} of that at the usual fee",
                left.room(false)
            ),
            format!(
                "it refills in a day, and shard {to} can vote for a higher channel_limit_bps; if nobody expects these \
                 transfers, follow docs/captured-shard.md"
            ),
        ));
    }
    found
}

/// The cause and the next step, if the destination has all `sent` packets and answers only some.
pub fn withheld(source: &ChannelEnd, destination: &ChannelEnd, sent: u64) -> Option<(String, String)> {
    let (from, to) = (source.shard, destination.shard);
    destination.progress.filter(|progress| progress.withheld > 0 && progress.received >= sent)?;
    let cure = match source.is_at_version_1() {
        true => format!("shard {from} learns the limit once it runs protocol version 2"),
        false => format!("a relayer of this release tells shard {from} the limit"),
    };
    Some((
        format!(
            "shard {from} knows no limit and has sent more than shard {to}'s, so shard {to} answers neither that \
             packet nor those behind it"
        ),
        format!("it clears when they are refunded at their deadline; {cure}"),
    ))
}

fn is_nearly_used(left: Allowance) -> bool {
    u128::from(left.available.0) * 100 < u128::from(left.limit.0) * NEARLY_USED_PERCENT
}

fn misses_grants(source: WatchedEnd, destination: WatchedEnd) -> bool {
    let granted = |end: &ChannelEnd| end.progress.map(|progress| progress.granted);
    let known = granted(source.last).zip(destination.first.progress).zip(destination.first.incoming);
    let is_far_behind = known.is_some_and(|((Total(granted), progress), Allowance { limit, .. })| {
        progress.grant.0.saturating_sub(granted) > u128::from(limit.0) * MISSED_GRANT_PERCENT / 100
    });
    let is_live = source.last.is_ok && destination.last.is_ok;
    is_live && is_far_behind && !source.last.is_at_version_1() && granted(source.first) == granted(source.last)
}
