//! `neurochain bench`.

use std::time::Duration;

use anyhow::bail;
use clap::value_parser;
use neurochain_bench::{self as bench, BenchError, Latency, Options, Report};
use neurochain_devnet::Program;
use neurochain_shared::limits::{MAX_OUTPUTS, MAX_SHARDS, MAX_VALIDATORS};

use crate::outcome::Usage;
use crate::{Context, Outcome, output, shutdown};

const MAX_ACCOUNTS: i64 = 10_000_000;
const AFTER_HELP: &str = "\
Use a release build on a quiet machine. The payments are signed beforehand, and each takes 4 KB of memory.

Examples:
  neurochain bench
  neurochain bench --shards 2 --cross-shard 100 --overload --outage --faults
  neurochain bench --shards 2 --delay-ms 75
  neurochain bench --validators 1 --grow 5000000";

/// Measure a throwaway network against the cost of verifying its signatures
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_SHARDS.into()))]
    shards: u32,
    /// On each shard
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=MAX_VALIDATORS as i64))]
    validators: u16,
    /// The share of outputs that go to another shard [default: 100 with several shards]
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    cross_shard: Option<u8>,
    /// The length of each phase under load
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Of each payment
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=MAX_OUTPUTS as i64))]
    outputs: u16,
    /// The accounts that send, over all shards. They take turns
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = value_parser!(u32).range(1..=MAX_ACCOUNTS))]
    senders: u32,
    /// Over all shards, the senders included. All of them receive [default: as many as send]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_ACCOUNTS))]
    accounts: Option<u32>,
    /// Delay all traffic by this much in each direction, so that a round trip takes twice as long
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u64).range(..=500))]
    delay_ms: u64,
    /// Also offer three times the top rate
    #[arg(long)]
    overload: bool,
    /// Also run this long at half load, with a history of 200 blocks, and sample memory and disk
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=3_600))]
    soak: Option<u64>,
    /// Also kill a validator under load, then time its restart and its catching up
    #[arg(long)]
    outage: bool,
    /// Also kill, and freeze for 5 s, each of up to four validators of a destination, and count the refunds
    #[arg(long)]
    faults: bool,
    /// Also count empty blocks with both waits at 0
    #[arg(long)]
    empty_blocks: bool,
    /// Then count them again, with a remote signer for each validator
    #[arg(long, requires = "empty_blocks")]
    signers: bool,
    /// Also open this many accounts by payments, of which a tenth send. Then measure the top rate, memory, a restart and an export
    #[arg(long, value_name = "ACCOUNTS", value_parser = value_parser!(u32).range(10_000..=50_000_000))]
    grow: Option<u32>,
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let options = Options {
            shards: self.shards,
            validators: self.validators.into(),
            cross_shard_percent: self.cross_shard.unwrap_or(if self.shards > 1 { 100 } else { 0 }),
            duration: Duration::from_secs(self.seconds),
            outputs: self.outputs.into(),
            senders: self.senders as usize,
            accounts: self.accounts.unwrap_or(self.senders) as usize,
            delay: Duration::from_millis(self.delay_ms),
            overload: self.overload,
            soak: self.soak.map(Duration::from_secs),
            outage: self.outage,
            faults: self.faults,
            empty_blocks: self.empty_blocks,
            signers: self.signers,
            growth: self.grow.map(|accounts| accounts as usize),
        };
        if cfg!(debug_assertions) {
            output::note("warning: this is not a release build, so its figures say little");
        }
        let interrupted = shutdown::on_signal()?;
        let report = tokio::select! {
            report = bench::run(&options, Program::new(std::env::current_exe()?), &|step| output::note(step)) => match report {
                Err(BenchError::Impossible(cause)) => bail!(Usage(cause.into())),
                report => report?,
            },
            () = interrupted => bail!("the benchmark was interrupted; its processes and files are gone"),
        };
        let rows: Vec<_> = rows(&report).into_iter().map(|(name, value)| format!("{name:<14} {value}")).collect();
        context.print(&report, rows.join("\n"))?;
        Ok(if report.audit.ok { Outcome::Done } else { Outcome::Failed })
    }
}

fn rows(report: &Report) -> Vec<(&'static str, String)> {
    let Report { cores, verification_us, limit_tx_per_s: limit, tx_per_s: top, outputs_per_s, idle, audit, .. } =
        report;
    let known =
        |figure: Option<f64>, decimals: usize| figure.map_or("?".into(), |figure| format!("{figure:.decimals$}"));
    let latency = |Latency { p50, p99 }| format!("p50 {p50} ms, p99 {p99} ms");
    let refunded = |rate: f64| format!("{:.2}% refunded", rate * 100.0);
    let mut rows = vec![
        ("Limit", format!("{limit:.0} tx/s, from {cores} cores and {verification_us:.1} µs a verification")),
        (
            "Top rate",
            format!("{top:.0} tx/s, {:.1}% of the limit, {}", top / limit * 100.0, refunded(report.refund_rate)),
        ),
        ("Outputs", format!("{outputs_per_s:.0} a second")),
        ("CPU", format!("{} µs per payment and validator", known(report.cpu_us_per_tx, 0))),
        ("At half rate", latency(report.latency_ms)),
        ("Peak memory", format!("{} MiB", known(report.peak_rss_mib, 0))),
        (
            "Idle",
            format!(
                "{}, {} MiB, {}% of a core",
                latency(idle.latency_ms),
                known(idle.rss_mib, 0),
                known(idle.cpu_percent, 1)
            ),
        ),
    ];
    rows.extend(report.overload.map(|overload| {
        let (rate, refusals) = (overload.tx_per_s, overload.retryable_refusals);
        let share = rate / top * 100.0;
        (
            "Overload",
            format!(
                "{rate:.0} tx/s, {share:.0}% of the top rate, {}, {refusals} retryable refusals",
                refunded(overload.refund_rate)
            ),
        )
    }));
    rows.extend(report.soak.iter().flatten().map(|sample| {
        let (memory, log) = (known(sample.rss_mib, 0), known(sample.block_log_mib, 0));
        ("Soak", format!("after {} s, {memory} MiB of memory and {log} MiB of blocks", sample.seconds))
    }));
    if let Some(outage) = report.outage {
        let (rate, before, catch_up) = (outage.blocks_per_s, outage.blocks_per_s_before, outage.catch_up_tx_per_s);
        let kept = rate / before * 100.0;
        rows.push((
            "One killed",
            format!("{rate:.2} blocks/s, {kept:.0}% of before, {}", refunded(outage.refund_rate)),
        ));
        rows.push(("Restart", format!("{} ms", outage.restart_ms)));
        rows.push(("Catching up", format!("{catch_up:.0} tx/s, {:.1} times the top rate", catch_up / top)));
    }
    rows.extend(report.faults.map(|faults| {
        let (killed, frozen) = (refunded(faults.killed_refund_rate), refunded(faults.frozen_refund_rate));
        ("Single faults", format!("at worst {killed} for a kill, and {frozen} for a freeze"))
    }));
    rows.extend(report.empty_blocks_per_s.map(|rate| ("Empty blocks", format!("{rate:.0} a second"))));
    rows.extend(report.empty_blocks_with_signers_per_s.zip(report.empty_blocks_per_s).map(|(remote, local)| {
        let (ratio, added_ms) = (local / remote, 1e3 / remote - 1e3 / local);
        (
            "With signers",
            format!("{remote:.0} a second: a block takes {ratio:.2} times as long, or {added_ms:.1} ms more"),
        )
    }));
    if let Some(large) = report.large_state {
        let (rate, mib) = (large.tx_per_s, |figure| known(figure, 0) + " MiB");
        rows.extend([
            ("Grown by", format!("{} accounts, of which {} send", large.accounts, large.senders)),
            ("  Top rate", format!("{rate:.0} tx/s, {:.0}% of the small state's", rate / top * 100.0)),
            ("  Peak memory", format!("{}, with {} in data/state", mib(large.peak_rss_mib), mib(large.table_mib))),
            ("  Restart", format!("{} ms, {}", large.restart_ms, mib(large.restarted_rss_mib))),
            (
                "  Export",
                format!(
                    "{} ms, {}, a file of {:.0} MiB",
                    large.export_ms,
                    mib(large.export_rss_mib),
                    large.snapshot_mib
                ),
            ),
        ]);
    }
    rows.push((
        "Audit",
        if audit.ok { format!("all {} found", audit.genesis_supply) } else { audit.problems.join("; ") },
    ));
    rows
}
