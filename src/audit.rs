//! `neurochain audit`.

use neurochain_wallet::ShardBooks;

use crate::wallet::connect;
use crate::{Context, Outcome};

/// Sum every shard's accounts, and compare them with the genesis supply
#[derive(clap::Args)]
#[command(after_help = "Example:\n  neurochain audit --network devnet/network.toml")]
pub struct Args {}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let audit = connect(context)?.audit().await?;
        let mut text: String = audit.shards.iter().map(books).collect();
        text += &format!(
            "genesis supply  {}\naccounted       {}\nin flight       {}\n",
            audit.genesis_supply, audit.accounted, audit.in_flight
        );
        text.extend(audit.problems.iter().map(|problem| format!("PROBLEM: {problem}\n")));
        text += if audit.ok {
            "The books balance, on one node's word for each shard."
        } else {
            "The books do NOT balance."
        };
        context.print(&audit, text)?;
        Ok(if audit.ok { Outcome::Done } else { Outcome::Failed })
    }
}

fn books(books: &ShardBooks) -> String {
    let heading = format!("shard {} at height {}, {} accounts\n", books.shard, books.height, books.accounts);
    let parts = [
        ("balances", books.balances),
        ("locked", books.locked),
        ("staked", books.staked.into()),
        ("  delegated", books.delegated.into()),
        ("unbonding", books.unbonding.into()),
        ("reward pool", books.reward_pool.into()),
        ("  unclaimed", books.unclaimed_rewards.into()),
        ("burned", books.burned.into()),
    ];
    heading + &parts.map(|(name, total)| format!("  {name:<14}{total}\n")).concat()
}
