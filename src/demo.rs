//! `neurochain demo`.

use anyhow::bail;
use neurochain_devnet::demo::{self, Step};
use neurochain_devnet::{Program, Role};
use neurochain_shared::TransferState;
use neurochain_wallet::{Audit, Progress};

use crate::{Context, Outcome, output, shutdown};

const AFTER_HELP: &str = "\
It takes no settings from the environment, and leaves no file or process behind.

Example:
  neurochain demo";

/// Start a throwaway network, and watch one transfer get credited and one refunded
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let interrupted = shutdown::on_signal()?;
        // The story is the result, unless JSON is. If stdout is broken, printing the audit reports it.
        let show = |step: Step| if context.json { output::note(tell(step)) } else { drop(output::line(tell(step))) };
        let summary = tokio::select! {
            summary = demo::run(Program::new(std::env::current_exe()?), show) => summary?,
            () = interrupted => bail!("the demo was interrupted; its processes and files are gone"),
        };
        context.print(&summary, conclusion(&summary.audit))?;
        Ok(if summary.audit.ok { Outcome::Done } else { Outcome::Failed })
    }
}

fn tell(step: Step) -> String {
    match step {
        Step::Starting(layout) => format!(
            "Starting {} shards of {} validators, and a relayer, each a process of its own.",
            layout.shards(),
            layout.count(Role::Validator)
        ),
        Step::Sending { from, to, amount } => {
            format!("\n{} on shard {} sends {amount} to {} on shard {}.", from.name, from.shard, to.name, to.shard)
        }
        Step::Moved(progress) => format!("  {:<10} {}", progress.status.state.to_string(), explain(progress)),
        Step::Balance(account, balance) => format!("  {} has {balance}", account.name),
        Step::RelayerStopped => "\nThe relayer is stopped, so the shards no longer hear from each other.".into(),
    }
}

fn explain(Progress { status, blocks_left }: &Progress) -> String {
    let locked = status.height.unwrap_or_default();
    let settled = status.outputs.first().and_then(|output| output.settled_height).unwrap_or(locked);
    match (status.state, blocks_left) {
        (TransferState::Locked, Some(left)) => format!("in block {locked}; blocks left until a refund: {left}"),
        (TransferState::Locked, None) => format!("in block {locked}"),
        (TransferState::Committed, _) => format!("in block {settled}, on proof that the other shard holds the credit"),
        (TransferState::Credited, _) => "on proof that the other shard has paid it out".into(),
        (TransferState::Refunded, _) => {
            format!("in block {settled}, {} blocks after its lock; the fee is spent", settled.saturating_sub(locked))
        }
        _ => "in no block yet".into(),
    }
}

fn conclusion(Audit { genesis_supply, accounted, in_flight, problems, .. }: &Audit) -> String {
    let verdict = if problems.is_empty() { "The books balance".into() } else { problems.join("; ") };
    format!("\nAudit: {accounted} of the genesis supply of {genesis_supply} found, {in_flight} in flight. {verdict}.")
}
