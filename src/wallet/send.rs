//! `neurochain wallet send` and `submit`.

use std::path::PathBuf;

use anyhow::anyhow;
use neurochain_shared::{Action, Address, Amount, Output, Transaction, TransactionStatus, TransferState};
use neurochain_wallet::{Client, Error, signed};

use super::options::Patience;
use super::signing::{Signing, warn_of_channels};
use super::{amount, connect, show};
use crate::outcome::Usage;
use crate::restart::accept::if_late;
use crate::{Context, Outcome, output};

const SEND_HELP: &str = "\
If it is interrupted, run the same command again: it follows the first transaction and does not pay twice.

Example:
  neurochain wallet send --key devnet/accounts/alice.key --to nro1... --amount 12.5 --memo \"invoice 7\"";

/// Pay one address, and wait until it is credited or refunded
#[derive(clap::Args)]
#[command(after_help = SEND_HELP)]
pub struct Send {
    /// The recipient, on any shard
    #[arg(long, value_name = "ADDRESS")]
    to: Address,
    /// Such as 12.5, with at most six decimals. `wallet sweep` sends a whole balance
    #[arg(long, value_name = "NRO", value_parser = amount, allow_negative_numbers = true)]
    amount: Amount,
    /// Up to 128 bytes for the recipient. Anyone can read it
    #[arg(long, value_name = "TEXT")]
    memo: Option<String>,
    #[command(flatten)]
    signing: Signing,
}

/// Send a transaction that was signed offline with --sign-to. Sending it twice is harmless
#[derive(clap::Args)]
pub struct Submit {
    /// The signed transaction
    file: PathBuf,
    /// Return once a node has taken the transaction
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Send {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let output = Output { to: self.to, amount: self.amount, memo: self.memo.unwrap_or_default() };
        output.check().map_err(|cause| Usage(cause.0))?;
        let (client, sender) = (connect(context)?, self.signing.spender.address()?);
        Ok(self.signing.run(context, &client, sender, Action::Pay(vec![output])).await?.0)
    }
}

impl Submit {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, transaction) = (connect(context)?, signed::read(&self.file)?);
        match self.send(context, &client, transaction.clone()).await {
            Err(failure) => {
                if_late(context, &client, transaction.domain.shard, &transaction.action).await.unwrap_or(Err(failure))
            }
            sent => sent,
        }
    }

    async fn send(&self, context: &Context, client: &Client, transaction: Transaction) -> anyhow::Result<Outcome> {
        warn_of_channels(client, transaction.sender, transaction.action.outputs()).await;
        // Waiting sends it again.
        let offered = client.offer(&transaction).await?;
        offered.or_else(
            |refusal| if refusal.is_passing() && !self.no_wait { Ok(()) } else { Err(Error::Refused(refusal)) },
        )?;
        let outcome = if self.no_wait {
            let status = TransactionStatus::unincluded(&transaction, TransferState::Pending);
            neurochain_wallet::Outcome { status, verified: false }
        } else {
            output::note(format_args!("{:<10} {}", "sent", transaction.id()));
            client.wait(&transaction, self.patience.duration(), show::step).await.map_err(|error| match error {
                // A signed file is in no journal, so `wallet cancel` does not know it.
                Error::Unfinished { .. } => anyhow!("{error}: it may still pay, so submit it again to follow it"),
                error => error.into(),
            })?
        };
        context.print(&outcome, show::transaction(&outcome.status, outcome.verified))?;
        Ok(show::proven_exit_status(&outcome))
    }
}
