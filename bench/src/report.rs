//! What a benchmark found. A rate counts only payments that were credited.

use neurochain_wallet::Audit;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub cores: usize,
    pub verification_us: f64,
    /// What the cores could do if each validator of a shard only verified each signature.
    pub limit_tx_per_s: f64,
    /// The top rate.
    pub tx_per_s: f64,
    pub outputs_per_s: f64,
    /// At the top rate.
    pub refund_rate: f64,
    /// At the top rate, for each validator of the sender's shard. It includes the destination's work.
    pub cpu_us_per_tx: Option<f64>,
    /// At half of the top rate.
    pub latency_ms: Latency,
    /// Of the largest node, up to the end of the half rate.
    pub peak_rss_mib: Option<f64>,
    pub idle: Idle,
    pub overload: Option<Overload>,
    pub soak: Option<Vec<Sample>>,
    pub outage: Option<Outage>,
    pub faults: Option<Faults>,
    /// With both waits at 0.
    pub empty_blocks_per_s: Option<f64>,
    pub empty_blocks_with_signers_per_s: Option<f64>,
    pub large_state: Option<LargeState>,
    pub audit: Audit,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub p50: u64,
    pub p99: u64,
}

/// The largest node, before any payment.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Idle {
    pub rss_mib: Option<f64>,
    pub cpu_percent: Option<f64>,
    /// Of single payments, each on a quiet network.
    pub latency_ms: Latency,
}

/// With three times the top rate offered.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overload {
    pub tx_per_s: f64,
    pub refund_rate: f64,
    pub retryable_refusals: usize,
}

/// The largest node, during a long run at half of the top rate.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    pub seconds: u64,
    pub rss_mib: Option<f64>,
    pub block_log_mib: Option<f64>,
}

/// With one validator of the last shard killed, at half of the top rate.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Outage {
    pub blocks_per_s_before: f64,
    /// From 5 s after the kill.
    pub blocks_per_s: f64,
    pub refund_rate: f64,
    /// From its start until it answers.
    pub restart_ms: u64,
    /// From then until it has the blocks that it missed, with no new load.
    pub catch_up_tx_per_s: f64,
}

/// The share of the transfers that was refunded, in the worst of the trials with each fault.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Faults {
    pub killed_refund_rate: f64,
    pub frozen_refund_rate: f64,
}

/// After payments have grown the state.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LargeState {
    pub accounts: usize,
    pub senders: usize,
    /// The top rate, with those senders taking turns and any account receiving.
    pub tx_per_s: f64,
    /// Of the largest node, over the whole run.
    pub peak_rss_mib: Option<f64>,
    /// One node's `data/state`, with its indexes.
    pub table_mib: Option<f64>,
    /// From a killed node's start until it answers.
    pub restart_ms: u64,
    /// Its peak by then.
    pub restarted_rss_mib: Option<f64>,
    /// `snapshot export` on the running node's home.
    pub export_ms: u64,
    pub export_rss_mib: Option<f64>,
    pub snapshot_mib: f64,
}
