//! `neurochain status`.

use std::collections::BTreeSet;

use neurochain_wallet::overview::{ChannelView, Overview, Problem, ShardView};

use crate::{Context, Outcome};

const EXAMPLES: &str = "\
It exits with 1 if a shard or a channel is stuck. A channel with packets outstanding is watched
for up to ten seconds, to see whether it moves. CAN LOSE is how many more validators a shard
survives losing. VERSION is the protocol version in force, and NODES RUN the newest that each
node runs. AVAILABLE is what is left of a channel's LIMIT.

Examples:
  neurochain status --network devnet/network.toml
  neurochain status --network devnet/network.toml --json";

const HEADINGS: [&str; 15] = [
    "",
    "STATUS",
    "HEIGHT",
    "LAST BLOCK",
    "NODES OK",
    "CAN LOSE",
    "VERSION",
    "NODES RUN",
    "STATE",
    "LIMIT",
    "AVAILABLE",
    "PACKETS OUT",
    "LOCKED",
    "COMMITTED",
    "REFUNDED",
];

type Row = [String; HEADINGS.len()];

/// Show every shard and channel, and for anything stuck the cause and the next step
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let overview = Overview::observe(&context.network_file()?).await;
        let mut rows = vec![HEADINGS.map(String::from)];
        for shard in &overview.shards {
            rows.push(shard_row(shard));
            rows.extend(overview.channels.iter().filter(|channel| channel.source == shard.shard).map(channel_row));
        }
        let problems = overview.problems.iter().map(|Problem { subject, cause, next_step }| {
            format!("\n\n{subject}\n  Cause: {cause}\n  Next:  {next_step}")
        });
        context.print(&overview, table(&rows) + &problems.collect::<String>())?;
        Ok(if overview.ok { Outcome::Done } else { Outcome::Failed })
    }
}

fn shard_row(shard: &ShardView) -> Row {
    let healthy = shard.nodes.iter().filter(|node| node.status.is_ok()).count();
    let newest: BTreeSet<_> = shard.nodes.iter().filter_map(|node| node.newest_protocol_version).collect();
    let mut row = Row::default();
    row[..8].clone_from_slice(&[
        format!("shard {}", shard.shard),
        shard.status.to_string(),
        shard.height.map(|height| height.to_string()).unwrap_or_default(),
        shard.block_age_ms.map(|age| format!("{:.1} s ago", age as f64 / 1000.0)).unwrap_or_default(),
        format!("{healthy} of {}", shard.nodes.len()),
        shard.margin.as_ref().map(|margin| margin.can_lose.to_string()).unwrap_or_default(),
        shard.versions.as_ref().map(|versions| versions.protocol_version.to_string()).unwrap_or_default(),
        newest.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    ]);
    row
}

fn channel_row(channel: &ChannelView) -> Row {
    let mut row = Row::default();
    row[..2]
        .clone_from_slice(&[format!("  {} -> {}", channel.source, channel.destination), channel.status.to_string()]);
    row[8] = channel.state.map(|state| state.to_string()).unwrap_or_default();
    for (cell, amount) in row[9..].iter_mut().zip([channel.limit, channel.available]) {
        *cell = amount.map(|amount| amount.to_string()).unwrap_or_default();
    }
    if let Some(load) = channel.load {
        row[11..].clone_from_slice(&[
            load.outstanding_packets.to_string(),
            load.locked.to_string(),
            load.committed_total.to_string(),
            load.refunded_total.to_string(),
        ]);
    }
    row
}

fn table(rows: &[Row]) -> String {
    let widths: [_; HEADINGS.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &Row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
