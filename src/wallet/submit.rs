//! `neurochain wallet submit`.

use anyhow::anyhow;
use neurochain_shared::{Total, Transaction, TransactionStatus, TransferState};
use neurochain_wallet::{Bundle, Client, Error, RefusalCode};
use serde_json::json;

use super::offline::Copies;
use super::options::Patience;
use super::signing::warn_of_channels;
use super::{connect, limits, show};
use crate::restart::accept::if_late;
use crate::{Context, Outcome, output};

/// Send what was signed offline with --sign-to. Sending it twice is harmless
#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    copies: Copies,
    /// Return once a node has taken it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Submit {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, bundle) = (connect(context)?, self.copies.read()?);
        let first = &bundle.intents()[0];
        match self.send(context, &client, &bundle).await {
            Err(failure) => if_late(context, &client, first.domain.shard, &first.action).await.unwrap_or(Err(failure)),
            sent => sent,
        }
    }

    async fn send(&self, context: &Context, client: &Client, bundle: &Bundle) -> anyhow::Result<Outcome> {
        let transactions = assemble(client, bundle).await?;
        let outputs: Vec<_> = transactions.iter().flat_map(|it| it.action.outputs()).cloned().collect();
        warn_of_channels(client, bundle.sender(), &outputs).await;
        limits::warn_of_signed(client, bundle.sender(), &transactions).await;
        let explain = |index, error| explain(error, index, transactions.len());
        // One by one: were an earlier one refused, a later one could still pay, and leave a hole in the list.
        for (index, transaction) in transactions.iter().enumerate() {
            match client.offer(transaction).await.map_err(|error| explain(index, error))? {
                Ok(()) => {}
                // Waiting sends it again, and then the rest.
                Err(refusal) if refusal.is_passing() && !self.no_wait => break,
                Err(refusal) => return Err(explain(index, Error::Refused(refusal))),
            }
        }
        let mut outcomes = Vec::new();
        for (index, transaction) in transactions.iter().enumerate() {
            outcomes.push(if self.no_wait {
                let status = TransactionStatus::unincluded(transaction, TransferState::Pending);
                neurochain_wallet::Outcome { status, verified: false }
            } else {
                output::note(format_args!("{:<10} {}", "sent", transaction.id()));
                let ended = client.wait(transaction, self.patience.duration(), show::step).await;
                ended.map_err(|error| explain(index, error))?
            });
        }
        let texts: Vec<_> = outcomes.iter().map(|it| show::transaction(&it.status, it.verified)).collect();
        match outcomes.as_slice() {
            [outcome] => context.print(outcome, &texts[0])?,
            outcomes => context.print(&json!({ "transactions": outcomes }), texts.join("\n\n"))?,
        }
        let exits: Vec<_> = outcomes.iter().map(show::proven_exit_status).collect();
        Ok([Outcome::Failed, Outcome::Refunded].into_iter().find(|bad| exits.contains(bad)).unwrap_or(Outcome::Done))
    }
}

/// Chooses among the signatures, and sees that a list is not paid by half.
async fn assemble(client: &Client, bundle: &Bundle) -> anyhow::Result<Vec<Transaction>> {
    let (address, signers) = (bundle.sender(), bundle.signers());
    if signers.len() <= 1 && bundle.intents().len() == 1 {
        return Ok(bundle.transactions(None)?);
    }
    let balance = client.balance(address).await?;
    let transactions = bundle.transactions(balance.keys.as_ref())?;
    let due: Vec<_> = transactions.iter().filter(|it| it.nonce >= balance.account.nonce).collect();
    let Some(next) = due.first() else { return Ok(transactions) };
    if let Some(keys) = &balance.keys {
        for key in signers.iter().filter(|key| !keys.has(**key) && !next.signers().contains(key)) {
            output::note(format_args!(
                "warning: key {key} does not sign for the account, so its signature is left out."
            ));
        }
    }
    let (needed, available) = (due.iter().fold(Total(0), |sum, it| sum + it.cost()), balance.account.balance);
    if due.len() > 1 && needed > available.into() {
        return Err(Error::InsufficientBalance { address, needed, available }.into());
    }
    Ok(transactions)
}

fn explain(error: Error, index: usize, count: usize) -> anyhow::Error {
    if count > 1 && !(index == 0 && matches!(error, Error::Refused(_))) {
        return anyhow!(
            "transaction {} of {count}: {error}: part of the list may be paid, so submit this file again, and see \
             `wallet status` for each id of `wallet inspect` before you write another",
            index + 1
        );
    }
    let advice = match &error {
        // A signed file is in no journal, so `wallet cancel` does not know it.
        Error::Unfinished { .. } => "it may still pay, so submit it again to follow it",
        Error::Refused(refusal) if refusal.code == RefusalCode::TooFewSignatures => {
            "add signatures with `wallet sign`, or name the copies that have them too"
        }
        Error::Refused(refusal) if refusal.code == RefusalCode::FeeTooLow => {
            "the fee is signed, so write the file again under the same nonce, with a higher --fee or more --signatures"
        }
        _ => return error.into(),
    };
    anyhow!("{error}: {advice}")
}
