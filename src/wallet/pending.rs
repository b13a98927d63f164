//! `neurochain wallet pending`.

use anyhow::ensure;
use neurochain_shared::Hash;
use neurochain_wallet::Part;
use serde_json::json;

use super::signing::Spender;
use crate::{Context, Outcome, output};

/// List the transactions that a key's interrupted or refused commands left in its journal
#[derive(clap::Args)]
pub struct Pending {
    #[command(flatten)]
    spender: Spender,
    /// Stop resuming the command that signed this transaction. It does not cancel what was signed
    #[arg(long, value_name = "ID")]
    forget: Option<Hash>,
}

impl Pending {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (genesis, address) = (context.network_file()?.genesis, self.spender.address()?);
        let (mut parts, mut forgotten) = (Vec::new(), false);
        for sender in [address, address.validator()] {
            let journal = self.spender.journal(&genesis, sender)?;
            if let Some(id) = self.forget {
                forgotten |= journal.forget(id).await?;
            }
            parts.extend(journal.interrupted().await?);
        }
        if let Some(id) = self.forget {
            ensure!(forgotten, "{id} is not pending");
            output::note(format_args!("Forgot {id}. It may have paid, or may yet: `wallet status` tells."));
        }
        parts.sort_by_key(|part| part.transaction.nonce);
        let value = |part: &Part| {
            let transaction = &part.transaction;
            json!({
                "id": transaction.id(), "sender": transaction.sender, "nonce": transaction.nonce,
                "amount": transaction.action.spends(), "outputs": transaction.action.outputs().len(), "state": state(part),
            })
        };
        let lines: Vec<_> = parts.iter().map(line).collect();
        let text = if lines.is_empty() { "Nothing is pending.".into() } else { lines.join("\n") };
        context.print(&json!({ "pending": parts.iter().map(value).collect::<Vec<_>>() }), text)?;
        Ok(Outcome::Done)
    }
}

fn state(part: &Part) -> String {
    match &part.ended {
        Some(status) => status.state.to_string(),
        None => if part.refused { "refused" } else { "signed" }.into(),
    }
}

fn line(part: &Part) -> String {
    let transaction = &part.transaction;
    let what = match transaction.action.outputs() {
        [] => "a validator's transaction".into(),
        [output] => format!("{} to {}", output.amount, output.to),
        outputs => format!("{} in {} payments", transaction.action.spends(), outputs.len()),
    };
    format!("{}  {:<8}  nonce {}  {what}", transaction.id(), state(part), transaction.nonce)
}
