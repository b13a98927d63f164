//! `neurochain wallet status` and `verify`.

use std::path::PathBuf;

use anyhow::Context as _;
use neurochain_shared::{Genesis, Hash, TransferState};
use neurochain_wallet::Receipt;
use serde_json::json;

use super::{connect, show};
use crate::{Context, Outcome, output};

/// Ask every shard how far a transaction has come
#[derive(clap::Args)]
pub struct Status {
    /// The transaction's id
    id: Hash,
    /// Save the proof in a new file, for `wallet verify`
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
}

/// Check a receipt against the genesis, without asking any node
#[derive(clap::Args)]
pub struct Verify {
    /// What `wallet status --receipt` saved
    receipt: PathBuf,
}

impl Status {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, id) = (connect(context)?, self.id);
        if let Some(path) = &self.receipt {
            let receipt = client.receipt(id).await?;
            receipt.write(path)?;
            output::note(format_args!("Saved the receipt in {}.", path.display()));
            return print_verified(context, &receipt, client.genesis());
        }
        let Some(outcome) = client.status(id).await? else {
            let text =
                format!("id      {id}\nstate   unknown: no node has a record of it, which does not prove it unpaid");
            context.print(&json!({ "id": id, "state": "unknown", "verified": false }), text)?;
            return Ok(Outcome::Failed);
        };
        context.print(&outcome, show::transaction(&outcome.status, outcome.verified))?;
        Ok(show::exit_status(&outcome.status))
    }
}

impl Verify {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let receipt = Receipt::read(&self.receipt)?;
        print_verified(context, &receipt, &context.network_file()?.genesis)
    }
}

fn print_verified(context: &Context, receipt: &Receipt, genesis: &Genesis) -> anyhow::Result<Outcome> {
    let proven = receipt.verify(genesis).context("the receipt does not hold")?;
    let mut value = serde_json::to_value(&proven)?;
    value["verified"] = true.into();
    context.print(&value, format!("from    {}\n{}", proven.sender, show::transaction(&proven.status, true)))?;
    if proven.status.outputs.iter().any(|output| output.state == TransferState::Locked) {
        output::note("This is no proof of payment: a locked transfer may still be refunded.");
        return Ok(Outcome::Failed);
    }
    Ok(show::exit_status(&proven.status))
}
