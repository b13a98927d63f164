//! Offering payments on a schedule, and counting those that the event feed shows to have ended.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use neurochain_files::ShardEndpoints;
use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{Hash, ShardId};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::supply::Payment;
use super::{BenchError, Latency};

const TICK: Duration = Duration::from_millis(10);
const MAX_BATCH: usize = 128;
/// With no payment ending for this long, the network is taken to be stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Load {
    /// By shard.
    nodes: Vec<Vec<ShardClient<Channel>>>,
    ends: mpsc::UnboundedReceiver<Result<(Instant, Vec<pb::AccountEvent>), tonic::Status>>,
    _watchers: JoinSet<()>,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub per_second: f64,
    pub duration: Duration,
    /// The schedule waits while this many payments are under way.
    pub window: usize,
}

#[derive(Default)]
pub struct Outcome {
    /// Payments credited in each second of the schedule after its first fifth.
    pub per_second: f64,
    pub credited: usize,
    pub refunded: usize,
    /// Those of both that had an output for another shard.
    pub transfers: usize,
    /// Refusals that could be retried. A payment is sent again in a later place of the schedule.
    pub refusals: usize,
    latencies: Vec<Duration>,
    credit_times: Vec<Instant>,
}

struct UnderWay {
    scheduled: Instant,
    outputs_left: usize,
    is_transfer: bool,
    was_refunded: bool,
}

type Submitted = (Vec<Payment>, Result<tonic::Response<pb::SubmitTransactionsResponse>, tonic::Status>);

impl Load {
    /// Each shard's first node is the one that is watched. `avoided` is a shard and the place of a node there, which
    /// is not used at all.
    pub async fn connect(shards: &[ShardEndpoints], avoided: Option<(ShardId, usize)>) -> Result<Self, BenchError> {
        let (mut nodes, mut watchers, (sender, ends)) = (Vec::new(), JoinSet::new(), mpsc::unbounded_channel());
        for shard in shards {
            let used = shard.grpc.iter().enumerate().filter(|(place, _)| avoided != Some((shard.id, *place)));
            let clients = used.map(|(_, url)| pb::connect(url).map(ShardClient::new));
            let mut clients: Vec<_> = clients.collect::<Result<_, _>>()?;
            let height = clients[0].get_status(pb::GetStatusRequest {}).await?.into_inner().height;
            let request = pb::WatchEventsRequest { after: height.to_string(), addresses: Vec::new() };
            let (mut stream, sender) = (clients[0].watch_events(request).await?.into_inner(), sender.clone());
            watchers.spawn(async move {
                while let Some(page) = stream.message().await.transpose()
                    && sender.send(page.map(|page| (Instant::now(), page.events))).is_ok()
                {}
            });
            nodes.push(clients);
        }
        Ok(Self { nodes, ends, _watchers: watchers })
    }

    /// Ends early if the payments run out. Returns once all that it sent have ended.
    pub async fn offer(&mut self, payments: &mut VecDeque<Payment>, schedule: Schedule) -> Result<Outcome, BenchError> {
        let (mut outcome, mut under_way) = (Outcome::default(), HashMap::new());
        let (mut calls, mut refused) = (JoinSet::new(), VecDeque::new());
        let start = Instant::now();
        let (mut end, mut last_progress, mut slots) = (start + schedule.duration, start, 0_u32);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while Instant::now() < end || !under_way.is_empty() || !calls.is_empty() {
            tokio::select! {
                Some(page) = self.ends.recv() => {
                    let (seen, events) = page?;
                    if outcome.count(&mut under_way, &events, seen) {
                        last_progress = seen;
                    }
                }
                Some(call) = calls.join_next() => {
                    let retry = refusals(call.expect("a call does not panic"))?;
                    outcome.refusals += retry.len();
                    refused.extend(retry);
                }
                _ = ticks.tick() => {
                    let (now, mut due) = (Instant::now(), Vec::new());
                    while let scheduled = start + Duration::from_secs_f64(f64::from(slots) / schedule.per_second)
                        && scheduled <= now
                    {
                        slots += 1;
                        let has_room = now < end && under_way.len() < schedule.window;
                        let Some(payment) = refused.pop_front().or_else(|| payments.pop_front_if(|_| has_room)) else { continue };
                        let (outputs_left, is_transfer) = (payment.transaction.action.outputs().len(), payment.is_transfer);
                        under_way.entry(payment.transaction.id()).or_insert(UnderWay { scheduled, outputs_left, is_transfer, was_refunded: false });
                        due.push(payment);
                    }
                    self.send(due, &mut calls);
                    if payments.is_empty() {
                        end = end.min(now);
                    }
                    if now > last_progress + PATIENCE {
                        return Err(BenchError::Stuck(under_way.len()));
                    }
                }
            }
        }
        outcome.per_second = outcome.steady_rate(start, end);
        Ok(outcome)
    }

    fn send(&self, payments: Vec<Payment>, calls: &mut JoinSet<Submitted>) {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for payment in payments {
            let shard = payment.transaction.domain.shard as usize;
            by_node
                .entry((shard, payment.sender_index / self.nodes.len() % self.nodes[shard].len()))
                .or_default()
                .push(payment);
        }
        for ((shard, node), mut payments) in by_node {
            while !payments.is_empty() {
                let (batch, mut node): (Vec<_>, _) =
                    (payments.drain(..payments.len().min(MAX_BATCH)).collect(), self.nodes[shard][node].clone());
                calls.spawn(async move {
                    let transactions = batch.iter().map(|payment| (&payment.transaction).into()).collect();
                    let answer = node.submit_transactions(pb::SubmitTransactionsRequest { transactions }).await;
                    (batch, answer)
                });
            }
        }
    }
}

/// The payments to send again. Any other refusal ends the benchmark.
fn refusals((batch, answer): Submitted) -> Result<Vec<Payment>, BenchError> {
    let results = match answer {
        Err(status) if matches!(status.code(), tonic::Code::Unavailable | tonic::Code::ResourceExhausted) => {
            return Ok(batch);
        }
        answer => answer?.into_inner().results,
    };
    let refused = batch.into_iter().zip(results).filter_map(|(payment, result)| Some((payment, result.refusal?)));
    refused
        .map(
            |(payment, refusal)| {
                if refusal.retryable { Ok(payment) } else { Err(BenchError::Refused(refusal.message)) }
            },
        )
        .collect()
}

impl Outcome {
    /// True if a payment ended.
    fn count(&mut self, under_way: &mut HashMap<Hash, UnderWay>, events: &[pb::AccountEvent], seen: Instant) -> bool {
        let before = under_way.len();
        for event in events.iter().filter(|event| matches!(event.kind.as_str(), "deposit" | "refund")) {
            let Ok(id) = Hash::try_from(event.transaction_id.as_slice()) else { continue };
            let Some(payment) = under_way.get_mut(&id) else { continue };
            payment.was_refunded |= event.kind == "refund";
            payment.outputs_left -= 1;
            match (payment.outputs_left, payment.was_refunded) {
                (1.., _) => continue,
                (0, true) => self.refunded += 1,
                (0, false) => {
                    self.credited += 1;
                    self.credit_times.push(seen);
                    self.latencies.push(seen.saturating_duration_since(payment.scheduled));
                }
            }
            self.transfers += usize::from(payment.is_transfer);
            under_way.remove(&id);
        }
        under_way.len() < before
    }

    /// Credits come a block at a time, so the time is taken from the start of one block's to the start of another's.
    fn steady_rate(&self, start: Instant, end: Instant) -> f64 {
        let times = &self.credit_times;
        let first_from = |moment| times.partition_point(|time| *time < moment).min(times.len().saturating_sub(1));
        let (first, last) = (first_from(start + (end - start) / 5), first_from(end));
        match times.get(first).zip(times.get(last)) {
            Some((from, to)) if *to - *from > (end - start) / 2 => (last - first) as f64 / (*to - *from).as_secs_f64(),
            // The schedule was too short for a steady state.
            _ => self.credited as f64 / start.elapsed().as_secs_f64(),
        }
    }

    pub fn refund_rate(&self) -> f64 {
        self.refunded as f64 / (self.credited + self.refunded).max(1) as f64
    }

    /// From the scheduled sending time until the recipient can spend it.
    pub fn latency(&self) -> Latency {
        let mut sorted = self.latencies.clone();
        sorted.sort_unstable();
        let percentile =
            |percent: usize| sorted.get(sorted.len() * percent / 100).map_or(0, Duration::as_millis) as u64;
        Latency { p50: percentile(50), p99: percentile(99) }
    }
}
