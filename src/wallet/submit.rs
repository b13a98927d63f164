//! `neurochain wallet submit`.

use std::time::Duration;

use anyhow::anyhow;
use neurochain_shared::{Total, Transaction, TransactionStatus, TransferState};
use neurochain_wallet::{Bundle, Client, Error, RefusalCode};
use serde_json::json;
use tokio::time::timeout;

use super::offline::Copies;
use super::options::Patience;
use super::signing::warn_of_channels;
use super::{connect, limits, show};
use crate::restart::accept::if_late;
use crate::{Context, Outcome, output};

const RIVAL_SEARCH: Duration = Duration::from_secs(10);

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
        let explain = async |index: usize, error| {
            let error = name_rival(client, &transactions[index], error).await;
            explain(error, index, transactions.len())
        };
        // One by one: were an earlier one refused, a later one could still pay, and leave a hole in the list.
        for (index, transaction) in transactions.iter().enumerate() {
            match client.offer(transaction).await {
                Ok(Ok(())) => {}
                // Waiting sends it again, and then the rest.
                Ok(Err(refusal)) if refusal.is_passing() && !self.no_wait => break,
                Ok(Err(refusal)) => return Err(explain(index, Error::Refused(refusal)).await),
                Err(error) => return Err(explain(index, error).await),
            }
        }
        let mut outcomes = Vec::new();
        for (index, transaction) in transactions.iter().enumerate() {
            outcomes.push(if self.no_wait {
                let status = TransactionStatus::unincluded(transaction, TransferState::Pending);
                neurochain_wallet::Outcome { status, verified: false }
            } else {
                output::note(format_args!("{:<10} {}", "sent", transaction.id()));
                match client.wait(transaction, self.patience.duration(), show::step).await {
                    Ok(outcome) => outcome,
                    Err(error) => return Err(explain(index, error).await),
                }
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

/// Turns a node's word that the nonce is used into a final answer, if some node proves by which transaction.
async fn name_rival(client: &Client, transaction: &Transaction, mut error: Error) -> Error {
    if let Error::Refused(refusal) = &mut error
        && refusal.is_nonce_used()
        && let Ok(Ok(user)) = timeout(RIVAL_SEARCH, client.nonce_user(transaction.sender, transaction.nonce)).await
        && user.status.id != transaction.id()
    {
        let (rival, nonce) = (user.status.id, user.nonce);
        refusal.message +=
            &format!("; it can never pay, since transaction {rival} is proven to have used nonce {nonce}");
    }
    error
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
