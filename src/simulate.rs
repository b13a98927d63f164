//! `neurochain simulate`.

use neurochain_simulator::{self as sim, Summary};
use tracing::subscriber::{NoSubscriber, set_default};

use crate::context::Context;
use crate::outcome::{Outcome, Usage};
use crate::output;

const PROGRESS_EVERY: u64 = 500;

const AFTER_HELP: &str = "\
Examples:
  neurochain simulate --runs 100
  RUST_LOG=neurochain=info neurochain simulate --seed 7     Run one seed, with its faults and its nodes' logs";

/// Run whole networks on virtual time under seeded faults, and check that funds stay safe
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many consecutive seeds to run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let Self { seed: first, runs } = self;
        let too_far = || Usage(format!("{runs} runs from seed {first} would pass the last seed, {}", u64::MAX));
        let last = first.checked_add(runs - 1).ok_or_else(too_far)?;
        // The nodes warn of every fault that they meet, which here is the point.
        let is_quiet = std::env::var_os("RUST_LOG").is_none_or(|filter| filter.is_empty());
        let _quiet = is_quiet.then(|| set_default(NoSubscriber::new()));

        let mut summary = Summary::default();
        for seed in first..=last {
            summary.add(sim::run(seed));
            if summary.runs.is_multiple_of(PROGRESS_EVERY) && seed < last {
                output::note(format_args!("{} of {runs} runs, {} failed", summary.runs, summary.failures));
            }
        }
        context.print(&summary, describe(&summary, first, last))?;
        Ok(if summary.failures == 0 { Outcome::Done } else { Outcome::Failed })
    }
}

fn describe(summary: &Summary, first: u64, last: u64) -> String {
    let Summary { runs, failures, digest, failed, tally } = summary;
    let row = |name: &str, value: String| format!("{:<20} {value}", name.replace('_', " "));
    let mut lines: Vec<_> = tally.counts().into_iter().map(|(name, count)| row(name, count.to_string())).collect();
    lines.push(row("runs", format!("{runs} (seeds {first} to {last})")));
    lines.push(row("failures", failures.to_string()));
    lines.push(row("digest", digest.to_string()));
    lines.extend(failed.iter().map(ToString::to_string));
    lines.extend(
        failed.first().map(|failure| {
            format!("To watch one: RUST_LOG=neurochain=info neurochain simulate --seed {}", failure.seed)
        }),
    );
    lines.join("\n")
}
