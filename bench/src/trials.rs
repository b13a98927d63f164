//! The phases of a benchmark, each on the same running network.

use std::time::{Duration, Instant};

use neurochain_devnet::{ALL, Devnet, NodeEntry};
use neurochain_files::ShardEndpoints;
use neurochain_proto as pb;
use neurochain_proto::shard_client::ShardClient;
use neurochain_wallet::Client;
use tokio::time::sleep;

use super::load::{Load, Outcome, Schedule};
use super::supply::Supply;
use super::{BenchError, Faults, Idle, Options, Outage, Overload, Sample, usage};

/// Longer than a transfer takes, and out of step with the empty blocks.
const IDLE_GAP: Duration = Duration::from_millis(1_100);
/// The payments under way while the top rate is sought, for each step that a payment takes: two full blocks.
pub const WINDOW: usize = 4_800;
/// A signature costs about as much as this many outputs, which sizes the supply and the window.
const OUTPUTS_PER_SIGNATURE: f64 = 16.0;
/// The share of the limit that is signed for the search. If a network is faster, that phase ends early.
const SUPPLY_SHARE: f64 = 0.6;
/// The senders' first payments are signed this many at a time, to bound the memory.
const FIRST_PAYMENTS_AT_ONCE: usize = 50_000;
/// A trial's load runs for these two times, and a second more.
const BEFORE_FAULT: Duration = Duration::from_secs(2);
const FAULT_LASTS: Duration = Duration::from_secs(5);
const MAX_VICTIMS: usize = 4;
const OUTAGE_GRACE: Duration = Duration::from_secs(5);
const SOAK_SAMPLES: u32 = 10;
pub const POLL: Duration = Duration::from_millis(10);
pub const RETURN_PATIENCE: Duration = Duration::from_secs(300);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub devnet: &'a Devnet,
    pub shards: &'a [ShardEndpoints],
    pub client: &'a Client,
    pub supply: Supply,
    pub load: Load,
    pub progress: &'a dyn Fn(&str),
}

pub async fn height_of(node: &NodeEntry) -> Result<u64, BenchError> {
    Ok(ShardClient::new(pb::connect(&node.grpc)?).get_status(pb::GetStatusRequest {}).await?.into_inner().height)
}

/// The node's block rate over a time that starts after `delay`.
async fn block_rate(node: &NodeEntry, delay: Duration, duration: Duration) -> Result<f64, BenchError> {
    sleep(delay).await;
    let (first, start) = (height_of(node).await?, Instant::now());
    sleep(duration).await;
    Ok((height_of(node).await? - first) as f64 / start.elapsed().as_secs_f64())
}

fn largest(devnet: &Devnet, figure: impl Fn(u32) -> Option<f64>) -> Option<f64> {
    pids(devnet).filter_map(figure).max_by(f64::total_cmp)
}

fn pids(devnet: &Devnet) -> impl Iterator<Item = u32> {
    let states = devnet.states(ALL).unwrap_or_default().into_iter();
    states.filter(|state| devnet.layout().node(&state.name).is_some()).filter_map(|state| state.pid)
}

impl<'a> Bench<'a> {
    pub fn largest(&self, figure: impl Fn(u32) -> Option<f64>) -> Option<f64> {
        largest(self.devnet, figure)
    }

    fn cpu_times(&self) -> Option<Vec<Duration>> {
        pids(self.devnet).map(usage::cpu_time).collect()
    }

    /// Each node's CPU time since `before`.
    fn cpu_since(&self, before: Option<Vec<Duration>>) -> Option<impl Iterator<Item = Duration>> {
        Some(self.cpu_times()?.into_iter().zip(before?).map(|(now, before)| now.saturating_sub(before)))
    }

    fn last_shard(&self) -> Vec<&'a NodeEntry> {
        self.devnet.layout().nodes_of(self.options.shards - 1).collect()
    }

    fn stock(&mut self, count: f64) {
        (self.progress)(&format!("signing {count:.0} payments"));
        tokio::task::block_in_place(|| self.supply.stock(self.client.genesis(), count as usize));
    }

    /// Signs enough for a steady load, and returns its schedule.
    fn steady(&mut self, per_second: f64, duration: Duration) -> Schedule {
        self.stock(per_second * duration.as_secs_f64() + 1.0);
        Schedule { per_second, duration, window: usize::MAX }
    }

    async fn offer(&mut self, what: &str, schedule: Schedule) -> Result<Outcome, BenchError> {
        (self.progress)(what);
        self.load.offer(&mut self.supply.ready, schedule).await
    }

    pub async fn idle(&mut self) -> Result<Idle, BenchError> {
        (self.progress)("measuring idle nodes");
        let before = self.cpu_times();
        let idle_time = self.options.duration / 2;
        sleep(idle_time).await;
        let cpu_percent =
            self.cpu_since(before).and_then(Iterator::max).map(|time| time.div_duration_f64(idle_time) * 100.0);
        let rss_mib = self.largest(|pid| usage::memory_mib(pid, "VmRSS"));
        let schedule = self.steady(1.0 / IDLE_GAP.as_secs_f64(), idle_time);
        Ok(Idle { rss_mib, cpu_percent, latency_ms: self.offer("sending single payments", schedule).await?.latency() })
    }

    /// Offers the limit, held back only by a window. Also gives the CPU time per payment and validator.
    pub async fn top_rate(&mut self, limit: f64) -> Result<(Outcome, Option<f64>), BenchError> {
        let weight = 1.0 + (self.options.outputs - 1) as f64 / OUTPUTS_PER_SIGNATURE;
        let steps = if self.options.cross_shard_percent > 0 { 2 } else { 1 };
        let (per_second, window) = (limit / weight, ((WINDOW * steps) as f64 / weight) as usize);
        let duration = self.options.duration;
        for done in (0..self.options.senders).step_by(FIRST_PAYMENTS_AT_ONCE) {
            self.stock((self.options.senders - done).min(FIRST_PAYMENTS_AT_ONCE) as f64);
            let until_all_are_sent = Schedule { per_second, duration: Duration::from_secs(3_600), window };
            self.offer("putting the senders' keys on the chain", until_all_are_sent).await?;
        }

        self.stock(per_second * SUPPLY_SHARE * duration.as_secs_f64());
        let before = self.cpu_times();
        let top = self.offer("seeking the top rate", Schedule { per_second, duration, window }).await?;
        let shares = ((top.credited + top.refunded) * self.options.validators) as f64;
        let cpu_us = self.cpu_since(before).map(|times| times.sum::<Duration>().as_secs_f64() * 1e6 / shares);
        if top.credited > 0 { Ok((top, cpu_us)) } else { Err(BenchError::NothingCredited) }
    }

    /// Also gives the last shard's block rate.
    pub async fn half_rate(&mut self, top: f64) -> Result<(Outcome, f64), BenchError> {
        let (schedule, node) = (self.steady(top / 2.0, self.options.duration), self.last_shard()[0]);
        tokio::try_join!(
            self.offer("offering half of it", schedule),
            block_rate(node, Duration::ZERO, schedule.duration)
        )
    }

    pub async fn overload(&mut self, top: f64) -> Result<Overload, BenchError> {
        let schedule = self.steady(top * 3.0, self.options.duration);
        let outcome = self.offer("offering three times the top rate", schedule).await?;
        Ok(Overload {
            tx_per_s: outcome.per_second,
            refund_rate: outcome.refund_rate(),
            retryable_refusals: outcome.refusals,
        })
    }

    pub async fn soak(&mut self, top: f64, duration: Duration) -> Result<Vec<Sample>, BenchError> {
        let (schedule, devnet, progress) = (self.steady(top / 2.0, duration), self.devnet, self.progress);
        let sampling = async {
            let (start, mut samples) = (tokio::time::Instant::now(), Vec::new());
            for elapsed in (1..=SOAK_SAMPLES).map(|sample| duration * sample / SOAK_SAMPLES) {
                tokio::time::sleep_until(start + elapsed).await;
                progress(&format!("{} of {} s", elapsed.as_secs(), duration.as_secs()));
                let logs =
                    devnet.layout().nodes.iter().filter_map(|node| usage::folder_mib(&node.home.join("data/blocks")));
                let rss_mib = largest(devnet, |pid| usage::memory_mib(pid, "VmRSS"));
                samples.push(Sample {
                    seconds: elapsed.as_secs(),
                    rss_mib,
                    block_log_mib: logs.max_by(f64::total_cmp),
                });
            }
            Ok(samples)
        };
        Ok(tokio::try_join!(self.offer("offering half of the top rate for long", schedule), sampling)?.1)
    }

    pub async fn outage(&mut self, top: f64, blocks_per_s_before: f64) -> Result<Outage, BenchError> {
        let (nodes, duration) = (self.last_shard(), self.options.duration);
        let (witness, victim) = (nodes[0], nodes[nodes.len() - 1]);
        self.steady(top / 2.0, OUTAGE_GRACE + duration);
        self.load = Load::connect(self.shards, Some((victim.shard, nodes.len() - 1))).await?;
        self.devnet.kill(&victim.name).await?;
        let schedule = Schedule { per_second: top / 2.0, duration: OUTAGE_GRACE, window: usize::MAX };
        let early = self.offer("going on with one validator killed", schedule).await?;
        let offering = self.load.offer(&mut self.supply.ready, Schedule { duration, ..schedule });
        let (late, blocks_per_s) = tokio::try_join!(offering, block_rate(witness, Duration::ZERO, duration))?;

        (self.progress)("starting it again");
        let (target, start) = (height_of(witness).await?, Instant::now());
        self.devnet.spawn(&victim.name)?;
        let mut answered = None;
        loop {
            let height = height_of(victim).await.ok();
            answered = answered.or(height.map(|_| start.elapsed()));
            if height >= Some(target) {
                break;
            } else if start.elapsed() > RETURN_PATIENCE {
                return Err(BenchError::Stuck(0));
            }
            sleep(POLL).await;
        }
        let restart = answered.unwrap_or_default();
        let missed = [&early, &late].map(|outcome| outcome.credited + outcome.refunded).iter().sum::<usize>() as f64;
        Ok(Outage {
            blocks_per_s_before,
            blocks_per_s,
            refund_rate: late.refund_rate(),
            restart_ms: restart.as_millis() as u64,
            catch_up_tx_per_s: missed / f64::from(self.options.shards) / (start.elapsed() - restart).as_secs_f64(),
        })
    }

    /// Half of the payments stay inside their shard, so that no source slows its blocks for a late channel.
    pub async fn faults(&mut self, top: f64) -> Result<Faults, BenchError> {
        self.supply.set_cross_shard_percent(50);
        let mut worst = [0.0_f64; 2];
        for (is_kill, worst) in [true, false].into_iter().zip(&mut worst) {
            // A relayer turns to the endpoints in their order, so this keeps hitting the one that it watches.
            for place in 0..self.options.validators.min(MAX_VICTIMS) {
                *worst = worst.max(self.fault(top, place, is_kill).await?);
            }
        }
        Ok(Faults { killed_refund_rate: worst[0], frozen_refund_rate: worst[1] })
    }

    /// Kills or freezes a validator of the last shard under load. Gives the share of transfers refunded.
    async fn fault(&mut self, top: f64, place: usize, is_kill: bool) -> Result<f64, BenchError> {
        let (devnet, NodeEntry { name, shard, .. }) = (self.devnet, self.last_shard()[place]);
        let schedule = self.steady(top / 2.0, BEFORE_FAULT + FAULT_LASTS + Duration::from_secs(1));
        self.load = Load::connect(self.shards, Some((*shard, place))).await?;
        let striking = async {
            sleep(BEFORE_FAULT).await;
            if is_kill { devnet.kill(name).await } else { devnet.set_paused(name, true) }?;
            sleep(FAULT_LASTS).await;
            Ok(devnet.set_paused(name, false)?)
        };
        let what = format!("{} {name} under load", if is_kill { "killing" } else { "freezing" });
        let (outcome, ()) = tokio::try_join!(self.offer(&what, schedule), striking)?;
        (self.progress)(&format!("{} of {} transfers were refunded", outcome.refunded, outcome.transfers));
        devnet.start(name).await?;
        Ok(outcome.refunded as f64 / outcome.transfers.max(1) as f64)
    }

    pub async fn empty_blocks(&mut self) -> Result<f64, BenchError> {
        (self.progress)("making empty blocks with no wait");
        self.devnet.stop(ALL).await?;
        for variable in ["NEUROCHAIN_BLOCK_MS", "NEUROCHAIN_EMPTY_BLOCK_MS"] {
            self.devnet.set_variable(ALL, variable, "0")?;
        }
        self.devnet.start(ALL).await?;
        block_rate(self.last_shard()[0], self.options.duration / 5, self.options.duration).await
    }
}
