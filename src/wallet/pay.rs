//! `neurochain wallet pay`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::anyhow;
use neurochain_shared::{Total, TransferState};
use neurochain_wallet::list::{ListError, PaymentList, Plan, Row, report};
use neurochain_wallet::{Declined, Error, Fees, Part, Payer, Progress, printable};
use serde_json::json;

use super::advice::with_advice;
use super::offline::{self, Offline};
use super::options::{Choices, Patience, Spender};
use super::signing::warn_of_channels;
use super::{connect, limits, prompt, show};
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const HELP: &str = "\
Running it again with the same list pays only the rows that are not paid yet, such as refunded ones.
To pay the same people again, as each month, give each run its own --reference.

Example:
  printf 'address,amount,memo\\nnro1...,12.5,May\\n' > payroll.csv
  neurochain wallet pay --key devnet/accounts/alice.key payroll.csv --dry-run";

/// Pay a CSV list, each row once
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Pay {
    /// With the columns address, amount (in NRO) and optionally memo
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
    #[command(flatten)]
    spender: Spender,
    /// Check the list and print its payments. This needs no passphrase and no node
    #[arg(long, conflicts_with = "sign_to")]
    dry_run: bool,
    /// Pay without asking
    #[arg(long, short)]
    yes: bool,
    /// Your name for this run, such as the month. A new one pays the same list a second time
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    offline: Offline,
}

impl Pay {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let list = self.read_list()?;
        let sender = self.spender.address()?;
        if self.dry_run && context.network.is_none() {
            return print(context, &list, &report(&list, &[]), None);
        }
        let client = connect(context)?;
        if let Some(path) = &self.offline.sign_to {
            let (plan, terms) = (Plan::new(&list, &[]), self.choices.terms());
            let intents = self.offline.plan(client.genesis(), &self.spender, sender, plan.actions(), &terms)?;
            let fees: Total = intents.iter().map(|intent| intent.fee).sum();
            output::note(format_args!("To pay: {} in {}, and {fees} in fees.", plan.total(), payments(plan.due.len())));
            self.confirm("Sign?")?;
            return offline::write(context, &self.spender, intents, path);
        }
        let journal = self.spender.journal(context, &client, sender)?.resuming(self.choices.resume);
        let claim = async || journal.list_order(&list.outputs, self.reference.as_deref()).await;
        let order = match claim().await {
            Err(Error::Declined(Declined::UnsettledInOtherList { .. })) if journal.settle(&client).await.is_ok() => {
                claim().await
            }
            order => order,
        };
        if let Err(Error::Declined(Declined::PaidInOtherList { payments, .. })) = &order {
            payments.iter().for_each(|index| output::note(format_args!("row {}: paid before", list.rows[*index])));
        }
        let mut order = match order {
            Err(obstacle @ (Error::Busy | Error::Declined(_))) if self.dry_run => {
                output::note(format_args!("warning: {}", with_advice(obstacle)));
                return print(context, &list, &report(&list, &[]), None);
            }
            order => order.map_err(with_advice)?,
        };
        let plan = Plan::new(&list, order.parts());
        let (due, terms) = (plan.due.len() + plan.renewed.len(), self.choices.terms());
        let fees = match due {
            0 => Fees::of_genesis(client.genesis()),
            _ => match Fees::ask(&client, client.shard_of(sender)).await {
                Err(Error::Unavailable { .. }) if self.dry_run => {
                    output::note("No node answers, so the fees are those of the genesis.");
                    Fees::of_genesis(client.genesis())
                }
                fees => fees?,
            },
        };
        let fees = plan.fees(&fees, &terms).map_err(with_advice)?;
        let outputs: Vec<_> = plan.outputs().cloned().collect();
        if outputs.len() < list.outputs.len() {
            let earlier = list.outputs.len() - outputs.len();
            output::note(format_args!(
                "An earlier run made {earlier} of these payments, and they are not paid again. \
                 To pay the whole list a second time, give it a new --reference."
            ));
        }
        output::note(format_args!("To pay: {} in {}, and {fees} in fees.", plan.total(), payments(outputs.len())));
        let resent: usize = plan.resent.iter().map(|transaction| transaction.action.outputs().len()).sum();
        if resent > 0 {
            output::note(format_args!(
                "An earlier run signed {resent} of them. Those keep their fee, and any that has paid is not paid again."
            ));
        }
        if limits::warn(&client, sender, &[plan.renewed.clone(), plan.actions()].concat(), &terms).await? {
            output::note("The rows that do not fit would be refunded, and the same command pays them later.");
        }
        if self.dry_run {
            return print(context, &list, &report(&list, &[]), Some(fees));
        }
        if due > 0 || !order.parts().iter().all(Part::holds_nonce) {
            warn_of_channels(&client, sender, &outputs).await;
            self.confirm("Pay?")?;
        }

        let payer = Payer::new(client, prompt::unlock(&self.spender.key)?, journal);
        let payer = payer.with_terms(terms).with_listener(show::notice);
        payer.send(&mut order, plan.actions()).await.map_err(with_advice)?;
        let (open, ended) = (order.parts().iter().filter(|part| part.ended.is_none()).count(), Cell::new(0));
        let progress = |Progress { status, .. }: &Progress| {
            if status.state.is_final() {
                ended.set(ended.get() + 1);
                output::note(format_args!("{} of {open} transactions: {} {}", ended.get(), status.id, status.state));
            }
        };
        let outcomes = payer.finish(&mut order, self.patience.duration(), progress).await.map_err(with_advice)?;
        let fees = outcomes.iter().map(|outcome| outcome.status.fee).sum();
        let exit = print(context, &list, &report(&list, &outcomes), Some(fees))?;
        order.close()?;
        Ok(exit)
    }

    fn confirm(&self, question: &str) -> anyhow::Result<()> {
        match (self.yes, prompt::is_interactive()) {
            (true, _) => Ok(()),
            (false, true) => prompt::confirm(question),
            (false, false) => {
                Err(Usage("nothing was sent, as there is no terminal to ask on: pass --yes".into()).into())
            }
        }
    }

    fn read_list(&self) -> anyhow::Result<PaymentList> {
        let list = PaymentList::read(&self.file).map_err(|error| {
            if let ListError::Rows(errors) = &error {
                errors.iter().for_each(output::note);
            }
            match error {
                ListError::File(cause) => anyhow!(cause),
                error => anyhow!("{}: {error}; nothing was sent", self.file.display()),
            }
        })?;
        if !list.ignored_columns.is_empty() {
            output::note(format_args!("Ignoring the columns: {}", printable(&list.ignored_columns.join(", "))));
        }
        let mut seen = BTreeSet::new();
        let rows = list.outputs.iter().zip(&list.rows);
        let repeats: Vec<_> =
            rows.filter(|(output, _)| !seen.insert((output.to, output.amount, &output.memo))).collect();
        if let Some((_, first)) = repeats.first() {
            let count = payments(repeats.len());
            output::note(format_args!(
                "warning: {count} the same as an earlier row, first in row {first}. Each row is paid."
            ));
        }
        Ok(list)
    }
}

fn payments(count: usize) -> String {
    format!("{count} payment{}", if count == 1 { "" } else { "s" })
}

/// As text, a dry run shows every row, and a real one only those that need attention.
fn print(context: &Context, list: &PaymentList, rows: &[Row], fees: Option<Total>) -> anyhow::Result<Outcome> {
    let total: Total = list.outputs.iter().map(|output| output.amount).sum();
    let fates = || rows.iter().filter_map(|row| row.fate);
    let count = |state| fates().filter(|fate| fate.state == state).count();
    let (credited, refunded) = (count(TransferState::Credited), count(TransferState::Refunded));
    let unverified = fates().filter(|fate| !fate.verified).count();

    let mut text: String = rows.iter().filter_map(line).collect();
    text += &format!("{}, {total} in all", payments(rows.len()));
    if fates().next().is_some() {
        text += &format!(": {credited} credited, {refunded} refunded, {} verified", rows.len() - unverified);
    }
    context.print(&json!({ "payments": rows, "total": total, "fees": fees }), text)?;
    if unverified > 0 {
        output::note("No node proves how some rows ended, so those are a node's word. They are never paid again.");
        Ok(Outcome::Failed)
    } else if refunded > 0 {
        output::note("To pay the refunded rows, and only those, run the same command again.");
        Ok(Outcome::Refunded)
    } else {
        Ok(Outcome::Done)
    }
}

fn line(row: &Row) -> Option<String> {
    let remark = match row.fate {
        None => printable(&row.memo),
        Some(fate) if !fate.verified => format!("{}, NOT VERIFIED", fate.state),
        Some(fate) if fate.state == TransferState::Refunded => format!("refunded: {}", show::why_refunded(fate.reason)),
        Some(_) => return None,
    };
    Some(format!("{}\n", format!("row {:<5} {}  {:>16}  {remark}", row.row, row.to, row.amount).trim_end()))
}
