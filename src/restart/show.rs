//! `neurochain restart show`.

use std::path::PathBuf;

use neurochain_files::{RestartMember, RestartSummary, read_restart};
use neurochain_shared::{Amount, Restart, ShardId};
use neurochain_wallet::{Acceptance, Client, Error};
use serde_json::json;
use tokio::task::JoinSet;

use super::connect_with;
use crate::{Context, Outcome};

/// Check a restart file and print it. With --network, also each other shard's vote on it
#[derive(clap::Args)]
pub struct Show {
    /// The restart file
    file: PathBuf,
}

impl Show {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let restart = read_restart(&self.file)?;
        let summary = RestartSummary::of(&restart);
        let (mut value, mut text) = (serde_json::to_value(&summary)?, describe(&summary));
        if context.network.is_some() {
            let mut shards = Vec::new();
            for (shard, answer) in ask_counterparties(&connect_with(context, &restart)?, &restart).await {
                let (value, line) = match answer {
                    Ok(acceptance) => (json!(acceptance), count(&acceptance)),
                    Err(cause) => (
                        json!({ "shard": shard, "error": cause.to_string() }),
                        format!("Shard {shard} cannot be asked: {cause}"),
                    ),
                };
                shards.push(value);
                text += &format!("\n\n{line}");
            }
            value["shards"] = shards.into();
        }
        context.print(&value, text)?;
        Ok(Outcome::Done)
    }
}

/// Every other shard's answer, in their order.
pub async fn ask_counterparties(client: &Client, restart: &Restart) -> Vec<(ShardId, Result<Acceptance, Error>)> {
    let proofs = (0..client.shards()).filter_map(|shard| Some((shard, restart.proof_for(shard)?, client.clone())));
    let asking = proofs.map(|(shard, proof, client)| async move { (shard, client.acceptance(shard, &proof).await) });
    let mut answers = asking.collect::<JoinSet<_>>().join_all().await;
    answers.sort_by_key(|(shard, _)| *shard);
    answers
}

pub fn describe(summary: &RestartSummary) -> String {
    let RestartSummary { hash, genesis_hash, shard, height, parent, precommitted_round, validators } = summary;
    let origin = match precommitted_round {
        Some(round) => format!("which was precommitted in round {round} and is kept"),
        None => "which is decided".into(),
    };
    let member = |RestartMember { address, power, consensus_key }: &RestartMember| {
        format!("\nSurvivor: {address} with {}\n  consensus key {consensus_key}", Amount(*power))
    };
    format!(
        "Restart {hash}\nof shard {shard} at height {height}, in the network with genesis {genesis_hash:.12}\n\
         after block {parent:.12}, {origin}{}",
        validators.iter().map(member).collect::<String>()
    )
}

pub fn count(acceptance: &Acceptance) -> String {
    let Acceptance { shard, voted_power, total_power, awaited, .. } = acceptance;
    match acceptance {
        Acceptance { accepted: true, .. } => format!("Shard {shard} has accepted the restart."),
        Acceptance { objection: Some(objection), .. } => format!("Shard {shard} refuses it, since {objection}."),
        Acceptance { takes_votes: false, .. } => {
            format!("Shard {shard} has nothing against it, and can vote once it runs protocol version 2.")
        }
        _ => format!(
            "Shard {shard} has votes for it from {} of {}, and needs over 2/3.{}",
            Amount(*voted_power),
            Amount(*total_power),
            awaited.iter().map(|address| format!("\n  no vote from {address}")).collect::<String>()
        ),
    }
}
