//! `neurochain restart make` and `key`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use neurochain_files::{RestartSummary, read_public_key, write_public_key, write_restart};
use neurochain_node::restart::{Listed, Made, make};
use neurochain_shared::{Address, Restart};
use serde_json::json;

use super::{connect_with, is_running, show};
use crate::config::Home;
use crate::outcome::Usage;
use crate::{Context, Outcome, key_proof, output};

/// Write the public half of a new consensus key, for a survivor that has lost its old one
#[derive(clap::Args)]
pub struct Key {
    /// The key, from the new node's keys/ folder, or its public file from `signer init --validator`
    #[arg(long, value_name = "FILE")]
    consensus_key: PathBuf,
    /// The new file. It holds no secret
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

/// Make a restart file from a stopped node's home. Nothing takes effect until it is adopted
#[derive(clap::Args)]
pub struct Make {
    /// A validator that goes on, once for each. FILE, from `restart key`, gives it a new consensus key
    #[arg(long = "survivor", value_name = "ADDRESS[=FILE]", value_parser = survivor, required = true)]
    survivors: Vec<(Address, Option<PathBuf>)>,
    /// The new restart file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Go on although some other shard cannot be asked. If that one refuses the restart, it does so for good
    #[arg(long)]
    unchecked: bool,
    #[command(flatten)]
    home: Home,
}

fn survivor(text: &str) -> anyhow::Result<(Address, Option<PathBuf>)> {
    let (address, key) = text.split_once('=').map_or((text, None), |(address, key)| (address, Some(key.into())));
    Ok((address.parse::<Address>()?.validator(), key))
}

impl Key {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (key, file) = (key_proof::public_key(&self.consensus_key)?, self.out.display().to_string());
        write_public_key(&self.out, &key)?;
        let text = format!("Wrote consensus key {} to {file}. Send it to whoever makes the restart.", key.address());
        context.print(&json!({ "consensus_key": key.address(), "file": file }), text)?;
        Ok(Outcome::Done)
    }
}

impl Make {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (config, _) = self.home.load()?;
        let asks_nobody = context.network.is_none() && config.genesis.spec().shards > 1;
        ensure!(
            self.unchecked || !asks_nobody,
            Usage("pass --network FILE, so that the other shards are asked whether they would refuse it".into())
        );
        let listed = |(address, key): &(Address, Option<PathBuf>)| {
            anyhow::Ok(Listed { address: *address, new_key: key.as_deref().map(read_public_key).transpose()? })
        };
        let survivors = self.survivors.iter().map(listed).collect::<Result<Vec<_>, _>>()?;
        let Made { restart, left_out, surviving_percent } = make(&config, &survivors)?;
        if context.network.is_some() {
            ask_the_network(context, &restart, self.unchecked).await?;
        }
        write_restart(&self.out, &restart)?;
        if surviving_percent < 34 {
            output::note(format_args!(
                "warning: only {surviving_percent}% of the power still has its keys, so the others may have decided \
                 blocks that no survivor knows of. Make the restart on the furthest node that anyone has."
            ));
        }
        let summary = RestartSummary::of(&restart);
        let mut value = serde_json::to_value(&summary)?;
        value["left_out"] = json!(left_out);
        context.print(&value, describe(&summary, &left_out, &self.out))?;
        Ok(Outcome::Done)
    }
}

/// A restart that has run cannot be made again, so a refusal must be heard now.
async fn ask_the_network(context: &Context, restart: &Restart, unchecked: bool) -> anyhow::Result<()> {
    let client = connect_with(context, restart)?;
    is_running(&client, restart).await?;
    for (shard, answer) in show::ask_counterparties(&client, restart).await {
        match answer.map(|acceptance| acceptance.objection) {
            Ok(None) => output::note(format_args!("Shard {shard} has nothing against it.")),
            Ok(Some(objection)) => bail!(
                "shard {shard} would refuse it, since {objection}. If it lacks something, make it on a node that has \
                 later blocks; an observer will do"
            ),
            Err(cause) if unchecked => output::note(format_args!("warning: shard {shard} was not asked: {cause}")),
            Err(cause) => bail!(
                "shard {shard} cannot be asked whether it would refuse the restart ({cause}). Mend that, or pass \
                 --unchecked and risk that it never trades with this shard again"
            ),
        }
    }
    Ok(())
}

fn describe(summary: &RestartSummary, left_out: &[Address], out: &Path) -> String {
    let left_out: String = left_out.iter().map(|address| format!("\nLeft out: {address}")).collect();
    format!(
        "{}{left_out}\n\nEvery survivor now runs this, and none starts its node until all have:\n  \
         neurochain restart adopt {} --hash {} --home HOME",
        show::describe(summary),
        out.display(),
        summary.hash
    )
}
