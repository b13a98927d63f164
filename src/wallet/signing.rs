//! The flags and steps that every command which signs a transaction shares.

use neurochain_shared::{Action, Address, Amount, Intent, Output, TransactionStatus, TransferState};
use neurochain_wallet::{Client, Fees, PartState, Payer};

use super::advice::with_advice;
use super::offline::{self, Offline};
use super::options::{Choices, Patience, Spender};
use super::{limits, prompt, show};
use crate::{Context, Outcome, output};

#[derive(clap::Args)]
#[command(next_help_heading = "Sending")]
pub struct Signing {
    #[command(flatten)]
    pub spender: Spender,
    /// Your name for this transaction. Whenever it is run again, it is reported and not made again
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reference: Option<String>,
    /// Return once a node has taken the transaction
    #[arg(long, conflicts_with = "sign_to")]
    no_wait: bool,
    /// Do not ask after a warning
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    pub offline: Offline,
}

impl Signing {
    /// What a transaction with this action would pay now.
    pub async fn fee(&self, client: &Client, sender: Address, action: &Action) -> anyhow::Result<Amount> {
        Fees::ask(client, client.shard_of(sender)).await?.of(action, &self.choices.terms()).map_err(with_advice)
    }

    /// Prints the transaction. Also returns the height that included it, if it waited for one.
    pub async fn run(
        &self,
        context: &Context,
        client: &Client,
        sender: Address,
        action: Action,
    ) -> anyhow::Result<(Outcome, Option<u64>)> {
        let terms = self.choices.terms();
        if let Some(path) = &self.offline.sign_to {
            let intents = self.offline.plan(client.genesis(), &self.spender, sender, vec![action], &terms)?;
            return Ok((offline::write(context, &self.spender, intents, path)?, None));
        }
        let journal = self.spender.journal(context, client, sender)?.resuming(self.choices.resume);
        let mut order = journal.order(&action, self.reference.as_deref()).await.map_err(with_advice)?;
        let earlier = order.parts().first();
        let may_have_paid = |state| matches!(state, PartState::Signed | PartState::Forgotten | PartState::Included);
        let followed = earlier.filter(|part| part.ended.is_some() || may_have_paid(part.state));
        let followed = followed.map(|part| part.transaction.id());
        let resumed = followed.is_some();
        let unsigned = earlier.is_none().then(|| action.clone());
        if resumed {
            output::note("An earlier run signed this already. Following that transaction, with its fee and expiry.");
        } else if self.warn(client, sender, &action).await? && !self.yes && prompt::is_interactive() {
            prompt::confirm("Send it anyway?")?;
        }
        let payer = Payer::new(client.clone(), prompt::unlock(&self.spender.key)?, journal);
        let payer = payer.with_terms(terms).with_listener(show::notice);
        let accepted = payer.send(&mut order, unsigned.into_iter().collect()).await.map_err(with_advice)?;

        let part = &order.parts()[0];
        let outcome = if self.no_wait && accepted && followed != Some(part.transaction.id()) {
            let status = TransactionStatus::unincluded(&part.transaction, TransferState::Pending);
            neurochain_wallet::Outcome { status, verified: false }
        } else if let Some(known) = self.known_status(client, accepted, &part.transaction).await {
            known
        } else {
            output::note(format_args!("{:<10} {}", if accepted { "sent" } else { "sending" }, part.transaction.id()));
            if client.is_stepped() {
                output::note("Waiting for `devnet advance` or `devnet settle`. To return at once, pass --no-wait.");
            }
            payer.finish(&mut order, self.patience.duration(), show::step).await.map_err(with_advice)?.remove(0)
        };
        let mut value = serde_json::to_value(&outcome)?;
        value["resumed"] = resumed.into();
        context.print(&value, show::transaction(&outcome.status, outcome.verified))?;
        let exit = show::proven_exit_status(&outcome);
        if exit == Outcome::Failed {
            output::note("No node proves this end, so the transaction stays in the journal: see `wallet pending`.");
        } else {
            order.close()?;
        }
        Ok((exit, outcome.status.height))
    }

    async fn warn(&self, client: &Client, sender: Address, action: &Action) -> anyhow::Result<bool> {
        let intolerance = client.tolerance_warning(sender, action).await;
        intolerance.iter().for_each(|warning| output::note(format_args!("warning: {warning}.")));
        let doubts = client.delegation_warnings(sender, action).await;
        doubts.iter().for_each(|warning| output::note(format_args!("warning: {warning}.")));
        let is_unmoving = warn_of_channels(client, sender, action.outputs()).await;
        let is_over = limits::warn(client, sender, std::slice::from_ref(action), &self.choices.terms()).await?;
        if is_over && !self.yes && !prompt::is_interactive() {
            Err(limits::NotSigned)?;
        }
        Ok(is_unmoving || is_over || intolerance.is_some() || !doubts.is_empty())
    }

    /// With --no-wait, how far an earlier run's transaction has come.
    async fn known_status(
        &self,
        client: &Client,
        accepted: bool,
        intent: &Intent,
    ) -> Option<neurochain_wallet::Outcome> {
        if self.no_wait && accepted { client.status(intent.id()).await.ok()? } else { None }
    }
}

/// Returns whether there was anything to warn of.
pub async fn warn_of_channels(client: &Client, sender: Address, outputs: &[Output]) -> bool {
    let warnings = client.channel_warnings(sender, outputs).await;
    for warning in &warnings {
        output::note(format_args!("warning: {warning}. A refund returns the amount, not the fee."));
    }
    !warnings.is_empty()
}
