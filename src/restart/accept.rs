//! `neurochain restart accept`.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use neurochain_shared::{Action, RestartProof, ShardId};
use neurochain_wallet::Client;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Agreed, connect_with, is_running, show};
use crate::wallet::signing::Signing;
use crate::{Context, Outcome, output};

/// For the nodes to reach the block that has the vote.
const COUNT_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Vote, as a validator of another shard, to follow the restart's validators. It takes over 2/3 of the stake
#[derive(clap::Args)]
pub struct Accept {
    #[command(flatten)]
    restart: Agreed,
    #[command(flatten)]
    signing: Signing,
}

impl Accept {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let restart = self.restart.read()?;
        let (client, validator) = (connect_with(context, &restart)?, self.signing.spender.address()?.validator());
        let shard = client.shard_of(validator);
        ensure!(
            shard != restart.domain.shard,
            "{validator} is on the restarted shard, which does not vote: run `neurochain restart adopt` on its node"
        );
        let proof = restart.proof_for(shard).with_context(|| format!("the restart has no proof for shard {shard}"))?;
        let vote = Action::AcceptRestart(proof.clone().into());
        if self.signing.offline.sign_to.is_some() {
            return Ok(self.signing.run(context, &client, validator, vote).await?.0);
        }
        if let Some(outcome) = if_late(context, &client, shard, &vote).await {
            return outcome;
        }
        // Until then the survivors may still replace it, and an acceptance is final.
        ensure!(
            is_running(&client, &restart).await?,
            "no node of shard {} says that the shard runs on this restart: vote once it does, and see that the \
             network file lists the survivors' endpoints",
            restart.domain.shard
        );
        match self.signing.run(context, &client, validator, vote.clone()).await {
            Ok((outcome, height)) => {
                let _ = timeout(COUNT_WAIT, tell_count(&client, shard, &proof, height.unwrap_or(0))).await;
                Ok(outcome)
            }
            Err(failure) => if_late(context, &client, shard, &vote).await.unwrap_or(Err(failure)),
        }
    }
}

/// Ends the command well if `action` is a vote for a restart that `shard` has accepted, and so refuses more votes for.
pub async fn if_late(
    context: &Context,
    client: &Client,
    shard: ShardId,
    action: &Action,
) -> Option<anyhow::Result<Outcome>> {
    let Action::AcceptRestart(proof) = action else { return None };
    client.acceptance(shard, proof).await.ok().filter(|acceptance| acceptance.accepted)?;
    let text = format!("Shard {shard} has accepted the restart, and needs no more votes.");
    let value = json!({ "shard": shard, "hash": proof.header.hash(), "accepted": true });
    Some(context.print(&value, text).map(|()| Outcome::Done))
}

async fn tell_count(client: &Client, shard: ShardId, proof: &RestartProof, height: u64) {
    while let Ok(acceptance) = client.acceptance(shard, proof).await {
        if acceptance.height >= height {
            return output::note(show::count(&acceptance));
        }
        sleep(POLL_INTERVAL).await;
    }
}
