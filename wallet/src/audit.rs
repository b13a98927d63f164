//! The audit: every shard's real accounts, summed against the genesis.
//!
//! No moment is common to all shards, so each shard's books are checked at a height of their own.
//! What ties them together are the channels' lifetime totals, which only grow: a total that seems
//! to fall short is read again, and is a finding only if it stays short.

use std::time::Duration;

use futures::future::try_join_all;
use neurochain_proto as pb;
use neurochain_shared::{Amount, DecodeError, ShardId, Total, wire};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::endpoints::{Node, answer, in_time};
use crate::error::Fault;
use crate::reports::{channel_to, channels};
use crate::{ChannelReport, Client, Error};

/// How long a node gets to reach a block whose effect another shard has already shown.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
const REREAD_INTERVAL: Duration = Duration::from_millis(100);
/// Far above any real lifetime total, and low enough that no sum of them overflows.
const MAX_LIFETIME_TOTAL: Total = Total(1 << 110);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Audit {
    pub ok: bool,
    pub genesis_supply: Amount,
    /// Every coin found, those in flight and the burned ones included.
    pub accounted: Total,
    /// Locked at its source, or committed and not yet credited.
    pub in_flight: Total,
    pub shards: Vec<ShardBooks>,
    /// Empty if `ok`.
    pub problems: Vec<String>,
}

/// What one shard held at one height.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ShardBooks {
    pub shard: ShardId,
    pub height: u64,
    pub accounts: u64,
    pub balances: Total,
    pub locked: Total,
    pub staked: Amount,
    /// A part of `staked`.
    pub delegated: Amount,
    pub unbonding: Amount,
    pub reward_pool: Amount,
    /// The part of `reward_pool` that delegators have earned and not taken.
    pub unclaimed_rewards: Amount,
    pub burned: Amount,
    #[serde(skip)]
    channels: Vec<ChannelReport>,
}

impl ShardBooks {
    /// With all that it ever committed to other shards.
    fn held_or_sent(&self) -> Total {
        let aside: Total = [self.staked, self.unbonding, self.reward_pool, self.burned].into_iter().sum();
        self.balances + self.locked + aside + self.channels.iter().map(|channel| channel.committed_total).sum()
    }

    fn received(&self) -> Total {
        self.channels.iter().map(|channel| channel.credited_total).sum()
    }

    fn problems(&self, genesis_supply: Amount) -> impl Iterator<Item = String> {
        let Self { shard, height, locked, .. } = *self;
        let (found, due) = (self.held_or_sent(), self.received() + genesis_supply.into());
        let in_channels: Total = self.channels.iter().map(|channel| channel.locked).sum();
        let unbalanced = (found != due).then(|| {
            format!("shard {shard} at height {height} holds or has sent {found}, but started with or received {due}")
        });
        let stray_locks = (locked != in_channels).then(|| {
            format!("shard {shard} at height {height} has {locked} locked in accounts, but {in_channels} in channels")
        });
        unbalanced.into_iter().chain(stray_locks)
    }
}

impl Client {
    /// Exact also while transfers run. It takes one node's word for each shard.
    pub async fn audit(&self) -> Result<Audit, Error> {
        let read =
            |shard| async move { self.endpoints(shard)?.ask(|node| read_books(node, shard, self.shards())).await };
        let shards = try_join_all((0..self.shards()).map(read)).await?;
        let mut problems: Vec<_> =
            shards.iter().flat_map(|books| books.problems(self.genesis().shard_supply(books.shard))).collect();
        problems.extend(self.channel_problems(&shards).await?);

        let found: Total = shards.iter().map(ShardBooks::held_or_sent).sum();
        let counted_twice: Total = shards.iter().map(ShardBooks::received).sum();
        let committed = routes(&shards).map(|(source, destination)| {
            let sent = channel_to(&source.channels, destination.shard).committed_total;
            sent - sent.min(channel_to(&destination.channels, source.shard).credited_total)
        });
        Ok(Audit {
            ok: problems.is_empty(),
            genesis_supply: self.genesis().network().supply,
            accounted: found - counted_twice.min(found),
            in_flight: committed.chain(shards.iter().map(|books| books.locked)).sum(),
            shards,
            problems,
        })
    }

    async fn channel_problems(&self, shards: &[ShardBooks]) -> Result<Vec<String>, Error> {
        let mut later: Vec<_> = shards.iter().map(|books| books.channels.clone()).collect();
        let deadline = Instant::now() + CATCH_UP_TIME;
        let mut open: Vec<_> = routes(shards).collect();
        loop {
            open.retain(|(source, destination)| route_problem(source, destination, &later).is_some());
            if open.is_empty() || Instant::now() > deadline {
                return Ok(open.iter().filter_map(|(from, to)| route_problem(from, to, &later)).collect());
            }
            sleep(REREAD_INTERVAL).await;
            let reread = |shard| async move {
                self.endpoints(shard)?.rotate();
                self.shard_report(shard).await.map(|report| report.channels)
            };
            later = try_join_all((0..self.shards()).map(reread)).await?;
        }
    }
}

fn routes(shards: &[ShardBooks]) -> impl Iterator<Item = (&ShardBooks, &ShardBooks)> {
    let pairs = shards.iter().flat_map(move |source| shards.iter().map(move |destination| (source, destination)));
    pairs.filter(|(source, destination)| source.shard != destination.shard)
}

/// Compares each side of a route, as it was first read, with a later reading of the other side.
fn route_problem(source: &ShardBooks, destination: &ShardBooks, later: &[Vec<ChannelReport>]) -> Option<String> {
    let (from, to) = (source.shard, destination.shard);
    let (sent, credited) = (channel_to(&source.channels, to), channel_to(&destination.channels, from).credited_total);
    let committed_later = channel_to(&later[from as usize], to).committed_total;
    let credited_later = channel_to(&later[to as usize], from).credited_total;
    if credited > committed_later {
        Some(format!("shard {to} has credited {credited} from shard {from}, which committed only {committed_later}"))
    } else if sent.outstanding_packets == 0 && credited_later < sent.committed_total {
        let committed = sent.committed_total;
        Some(format!("shard {from} has delivered {committed} to shard {to}, which credited only {credited_later}"))
    } else {
        None
    }
}

async fn read_books(node: Node, shard: ShardId, shards: u32) -> Result<ShardBooks, Fault> {
    let mut stream = answer(node.grpc().list_holdings(pb::ListHoldingsRequest {})).await?;
    let first = wire::required("the first message", in_time(stream.message()).await?)?;
    let aside = wire::required("books", first.books)?;
    let channels = channels(&aside.channels)?;
    let oversized = |channel: &ChannelReport| channel.committed_total.max(channel.credited_total) > MAX_LIFETIME_TOTAL;
    if channels.len() >= shards as usize || channels.iter().any(oversized) {
        return Err(DecodeError::new("no shard has such channels").into());
    }
    let mut books = ShardBooks {
        shard,
        height: aside.height,
        accounts: 0,
        balances: Total(0),
        locked: Total(0),
        staked: Amount(aside.staked),
        delegated: Amount(aside.delegated),
        unbonding: Amount(aside.unbonding),
        reward_pool: Amount(aside.reward_pool),
        unclaimed_rewards: Amount(aside.unclaimed_rewards),
        burned: Amount(aside.burned),
        channels,
    };
    let mut batch = Some(first.accounts);
    while let Some(accounts) = batch {
        for account in accounts {
            books.accounts += 1;
            books.balances += Amount(account.balance).into();
            books.locked += Amount(account.locked).into();
        }
        batch = in_time(stream.message()).await?.map(|message| message.accounts);
    }
    Ok(books)
}
