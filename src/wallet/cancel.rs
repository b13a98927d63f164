//! `neurochain wallet cancel`.

use anyhow::anyhow;
use neurochain_shared::Hash;
use neurochain_wallet::{Cancellation, Error, Payer};
use serde_json::json;

use super::advice::with_advice;
use super::options::{Fee, Patience, Spender};
use super::{connect, prompt, show};
use crate::{Context, Outcome};

const HELP: &str = "\
It sends the account's least amount to itself, under the same nonce and with a higher fee. Whichever transaction
reaches a block first counts. For a list, it cancels every transaction that is in no block yet.";

/// Make sure that a pending transaction never pays, or learn that it has
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Cancel {
    /// The transaction, as `wallet pending` lists it
    id: Hash,
    #[command(flatten)]
    spender: Spender,
    #[command(flatten)]
    fee: Fee,
    #[command(flatten)]
    patience: Patience,
}

impl Cancel {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let client = connect(context)?;
        let journal = self.spender.journal_with(context, &client, self.id).await?;
        let payer = Payer::new(client, prompt::unlock(&self.spender.key)?, journal);
        let payer = payer.with_terms(self.fee.terms()).with_listener(show::notice);
        let ends = payer.cancel(self.id, self.patience.duration()).await.map_err(|error| match error {
            Error::Unfinished { id, .. } | Error::Undecided { id } => {
                anyhow!("{id} is not cancelled yet, and may still pay: run the same command again")
            }
            error => with_advice(error),
        })?;
        let line = |Cancellation { id, cancelled }: &Cancellation| match cancelled {
            true => format!("{id}  cancelled: it is proven that it can never pay"),
            false => format!("{id}  too late: it is in a block, and `wallet status` tells how it ended"),
        };
        let cancelled = ends.iter().all(|end| end.cancelled);
        let text = ends.iter().map(line).collect::<Vec<_>>().join("\n");
        context.print(&json!({ "id": self.id, "cancelled": cancelled, "transactions": ends }), text)?;
        Ok(if cancelled { Outcome::Done } else { Outcome::Failed })
    }
}
