//! Whether payments fit in what their channels' limits have left, and if not, when they will.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use futures::future::join_all;
use neurochain_shared::{Address, Allowance, Amount, Output, ShardId, Total, reserve_fee};
use tokio::time::timeout;

use super::warnings::WATCH_TIME;
use crate::Client;

/// The known limits on the channels from one shard.
#[derive(Clone, Debug)]
pub struct ChannelLimits {
    from: ShardId,
    shards: u32,
    limits: BTreeMap<ShardId, Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Limit {
    allowance: Allowance,
    /// A source that knows no limit keeps no quarter back.
    has_reserve: bool,
    is_realigning: bool,
}

/// Some of `amount` would come back, and its fee would not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitWarning {
    pub from: ShardId,
    pub to: ShardId,
    /// All that the payments send there.
    pub amount: Total,
    /// What the channel takes now, at their fees.
    pub room: Amount,
    /// Until it takes `amount`, if nobody else uses it. `None` if it never will at once.
    pub wait: Option<Duration>,
    /// A fee for each transaction that opens the limit's last quarter, and the wait with it. `None` if none helps.
    pub with_fee: Option<(Total, Duration)>,
    limit: Limit,
}

impl Client {
    /// For the channels that `outputs` take. A limit that no node tells counts as none.
    pub async fn channel_limits(&self, sender: Address, outputs: &[Output]) -> ChannelLimits {
        let from = self.shard_of(sender);
        let mut destinations: BTreeSet<_> = outputs.iter().map(|output| self.shard_of(output.to)).collect();
        destinations.remove(&from);
        let ends = async |shard| timeout(WATCH_TIME, self.channel_ends(shard)).await.ok()?.ok();
        let ours = &if destinations.is_empty() { None } else { ends(from).await };
        let limit = async |to| {
            let end = ours.as_ref()?.get(&to)?;
            // The destination keeps its limit also against a source that knows of none.
            let allowance = match end.outgoing {
                Some(allowance) => allowance,
                None => ends(to).await?.get(&from)?.incoming?,
            };
            Some((to, Limit { allowance, has_reserve: end.outgoing.is_some(), is_realigning: end.is_realigning() }))
        };
        let limits = join_all(destinations.into_iter().map(limit)).await.into_iter().flatten().collect();
        ChannelLimits { from, shards: self.shards(), limits }
    }
}

impl ChannelLimits {
    /// For transactions in their order, each with its fee.
    pub fn warnings(&self, payments: &[(Amount, &[Output])]) -> Vec<LimitWarning> {
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        for &(fee, outputs) in payments {
            let routed = outputs.iter().map(|output| (output.to.shard(self.shards), output.amount));
            let across: Vec<_> = routed.filter(|(to, _)| *to != self.from).collect();
            let reserve_fee = reserve_fee(across.iter().map(|(_, amount)| *amount).sum());
            for (to, amount) in across {
                by_destination.entry(to).or_default().push(Lock { amount, fee, reserve_fee });
            }
        }
        by_destination.into_iter().filter_map(|(to, locks)| self.warning(to, &locks)).collect()
    }

    fn warning(&self, to: ShardId, locks: &[Lock]) -> Option<LimitWarning> {
        let limit = *self.limits.get(&to)?;
        let opens_reserve = |lock: &Lock| !limit.has_reserve || lock.reserve_fee <= lock.fee.into();
        let take = |left: Allowance, lock: &Lock| {
            let fits = lock.amount <= left.room(opens_reserve(lock));
            fits.then(|| Allowance { available: left.available - lock.amount, ..left })
        };
        if locks.iter().try_fold(limit.allowance, take).is_some() {
            return None;
        }
        let (amount, pays) = (locks.iter().map(|lock| lock.amount).sum(), locks.iter().all(opens_reserve));
        let fee = locks.iter().map(|lock| lock.reserve_fee).max().filter(|_| !pays && !limit.is_realigning);
        Some(LimitWarning {
            from: self.from,
            to,
            amount,
            room: limit.allowance.room(pays),
            wait: limit.allowance.wait(amount, pays),
            with_fee: fee.zip(limit.allowance.wait(amount, true)),
            limit,
        })
    }
}

struct Lock {
    amount: Amount,
    fee: Amount,
    reserve_fee: Total,
}

impl fmt::Display for LimitWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self { from, to, amount, room, wait, with_fee, limit } = self;
        let when = |wait: Duration| match wait.is_zero() {
            true => "now".into(),
            false => format!("in about {}", humantime::format_duration(wait)),
        };
        write!(
            f,
            "{amount} is above the {room} that the limit of the channel from shard {from} to shard {to} has left. "
        )?;
        let size = limit.allowance.limit;
        match (wait, with_fee) {
            _ if limit.is_realigning => write!(f, "The channel takes nothing until it is realigned")?,
            (Some(wait), _) => write!(f, "It will fit {}, if nobody else uses the channel", when(wait))?,
            (None, Some(_)) => write!(f, "At this fee it will never fit in one piece")?,
            (None, None) => {
                write!(f, "It will never fit in one piece: the limit is {size} a day, so send it in parts")?
            }
        }
        with_fee.map_or(Ok(()), |(fee, wait)| {
            write!(f, ". A fee of {fee} opens the limit's last quarter, and then it fits {}", when(wait))
        })
    }
}

#[cfg(test)]
mod tests {
    use neurochain_testkit::fixture::address;

    use super::*;

    const fn nro(nro: u32) -> Amount {
        Amount::from_nro(nro)
    }

    /// With 1,000 NRO left of 2,400. Each transaction has `fee`, and pays shard 1 these amounts.
    fn warning(has_reserve: bool, fee: Amount, transactions: &[&[u32]]) -> Option<String> {
        let allowance = Allowance { limit: nro(2_400), available: nro(1_000) };
        let limits = [(1, Limit { allowance, has_reserve, is_realigning: false })].into();
        let pay = |shard, amount| Output::new(address("payee", shard, 2), nro(amount));
        let outputs = |amounts: &&[u32]| amounts.iter().map(|&amount| pay(1, amount)).chain([pay(0, 9_999)]).collect();
        let outputs: Vec<Vec<_>> = transactions.iter().map(outputs).collect();
        let payments: Vec<_> = outputs.iter().map(|outputs| (fee, outputs.as_slice())).collect();
        ChannelLimits { from: 0, shards: 2, limits }.warnings(&payments).first().map(ToString::to_string)
    }

    #[test]
    fn it_says_when_an_amount_fits_what_fee_would_help_or_that_it_never_will() {
        let (cheap, tail) =
            (Amount(1_000), |text: Option<String>| text.unwrap().split_once(". ").unwrap().1.to_owned());
        assert_eq!(warning(true, cheap, &[&[400]]), None);
        assert_eq!(
            warning(true, cheap, &[&[500]]).unwrap(),
            "500 NRO is above the 400 NRO that the limit of the channel from shard 0 to shard 1 has left. It will fit \
             in about 1h, if nobody else uses the channel. A fee of 0.5 NRO opens the limit's last quarter, and then \
             it fits now"
        );
        assert_eq!(warning(true, Amount(500_000), &[&[500]]), None);
        assert_eq!(
            tail(warning(true, nro(2), &[&[1_150]])),
            "It will fit in about 1h 30m, if nobody else uses the channel"
        );
        assert!(
            tail(warning(true, cheap, &[&[2_000]]))
                .starts_with("At this fee it will never fit in one piece. A fee of 2 NRO")
        );
        assert!(tail(warning(true, cheap, &[&[2_401]])).ends_with("the limit is 2400 NRO a day, so send it in parts"));
        assert_eq!(warning(false, cheap, &[&[1_000]]), None);
    }

    #[test]
    fn a_list_counts_as_a_whole_and_each_of_its_transactions_pays_its_own_way_into_the_reserve() {
        assert!(warning(true, Amount(1_000), &[&[200, 100], &[101]]).unwrap().contains("A fee of 0.3 NRO"));
        assert_eq!(warning(true, Amount(1_000), &[&[400], &[1]]), None);
        assert!(warning(true, Amount(1_000), &[&[1], &[400]]).is_some());
    }
}
