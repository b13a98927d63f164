//! `neurochain wallet pending`.

use neurochain_shared::Hash;
use neurochain_wallet::{Client, Journal, Part, PartState};
use serde_json::{Value, json};

use super::advice::with_advice;
use super::options::Spender;
use super::{connect, show};
use crate::{Context, Outcome, output};

/// List what a key's journal would still send, and what its commands left unfinished
#[derive(clap::Args)]
pub struct Pending {
    #[command(flatten)]
    spender: Spender,
    /// Stop sending this transaction, and the rest of its list. A node that holds it may still include it
    #[arg(long, value_name = "ID")]
    forget: Option<Hash>,
}

impl Pending {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let client = connect(context)?;
        if let Some(id) = self.forget {
            self.spender.journal_with(context, &client, id).await?.forget(id).await.map_err(with_advice)?;
            output::note(format_args!(
                "Forgot {id}, and it is sent no more. It may have paid, or may yet: `wallet cancel` makes sure."
            ));
        }
        let mut parts = Vec::new();
        for journal in self.spender.journals(context, &client)? {
            parts.extend(pending(&client, &journal).await?);
        }
        parts.sort_by_key(|part| part.transaction.nonce);
        let lines: Vec<_> = parts.iter().map(line).collect();
        let text = if lines.is_empty() { "Nothing is pending.".into() } else { lines.join("\n") };
        context.print(&json!({ "pending": parts.iter().map(value).collect::<Vec<_>>() }), text)?;
        Ok(Outcome::Done)
    }
}

async fn pending(client: &Client, journal: &Journal) -> anyhow::Result<Vec<Part>> {
    let parts = journal.pending().await?;
    if parts.iter().all(|part| part.ended.is_some() || part.is_dead()) {
        return Ok(parts);
    }
    if let Err(cause) = journal.settle(client).await {
        output::note(format_args!("warning: some of these may be in a block by now, as {cause}"));
    }
    Ok(journal.pending().await?)
}

fn state(part: &Part) -> String {
    match (&part.ended, part.state) {
        (Some(status), _) => status.state.to_string(),
        (None, PartState::Signed) => "signed".into(),
        (None, PartState::Refused) => "refused".into(),
        (None, PartState::Forgotten) => "forgotten".into(),
        (None, PartState::Expired) => "expired".into(),
        (None, PartState::Replaced) => "replaced".into(),
        (None, PartState::Included) => "included".into(),
    }
}

fn value(part: &Part) -> Value {
    let transaction = &part.transaction;
    json!({
        "id": transaction.id(), "sender": transaction.sender, "nonce": transaction.nonce, "state": state(part),
        "amount": transaction.action.spends(), "outputs": transaction.action.outputs().len(),
        "fee": transaction.fee, "valid_until": transaction.last_valid_height,
    })
}

fn line(part: &Part) -> String {
    let transaction = &part.transaction;
    let until = transaction.last_valid_height.filter(|_| part.ended.is_none());
    let until = until.map(|height| format!(", valid until height {height}")).unwrap_or_default();
    let until = if part.is_dead() { ", NOT PAID".into() } else { until };
    format!("{}  {:<8}  nonce {}  {}{until}", transaction.id(), state(part), transaction.nonce, show::purpose(part))
}
