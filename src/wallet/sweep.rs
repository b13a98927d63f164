//! `neurochain wallet sweep`.

use std::cell::Cell;

use futures::{StreamExt, future, stream};
use neurochain_shared::{Account, Action, Address, Amount, Output, SecretKey, Total};
use neurochain_wallet::{Client, Error, Payer, Swept};
use serde::Serialize;
use serde_json::json;

use super::advice::with_advice;
use super::derive::Selection;
use super::options::{Fee, Patience, Spender};
use super::signing::warn_of_channels;
use super::{connect, limits, prompt, show};
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

/// Each holds a few open files and waits for a few blocks.
const ACCOUNTS_AT_ONCE: usize = 64;

const HELP: &str = "\
It is safe to run again at any time: it finishes an interrupted sweep, and sends what has come in since.

Examples:
  neurochain wallet sweep --key old.key --to nro1...
  neurochain wallet sweep --key me.key --shard 1 --index 0-9999 --to nro1...";

/// Send the whole balance, less the fee, of a key or of keys derived from it
#[derive(clap::Args)]
#[command(after_help = HELP, mut_arg("account", |account| account.conflicts_with("index")))]
pub struct Sweep {
    #[command(flatten)]
    spender: Spender,
    /// The recipient, on any shard
    #[arg(long, value_name = "ADDRESS")]
    to: Address,
    /// Up to 128 bytes for the recipient. Anyone can read it
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    memo: String,
    #[command(flatten)]
    derived: Selection,
    /// Do not ask after a warning
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    fee: Fee,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, Serialize)]
struct Source {
    /// `None` for the key's own account.
    index: Option<u64>,
    address: Address,
}

#[derive(Serialize)]
struct Sent {
    #[serde(flatten)]
    outcome: neurochain_wallet::Outcome,
    amount: Amount,
    resumed: bool,
}

/// What became of one account.
#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    source: Source,
    transactions: Vec<Sent>,
    error: Option<String>,
    #[serde(skip)]
    left: Option<Left>,
}

/// What an account owns and a sweep cannot send.
#[derive(Clone, Copy, Serialize)]
struct Left {
    #[serde(flatten)]
    source: Source,
    /// With what is unbonding, and the rewards.
    delegated: Total,
    locked: Amount,
}

#[derive(Debug, thiserror::Error)]
#[error("no node shows a block of the last minute, so the account may hold more by now")]
struct Behind;

impl Sweep {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let output = Output { to: self.to, amount: Amount(1), memo: self.memo.clone() };
        output.check().map_err(|cause| Usage(cause.0))?;
        let (client, indexes) = (connect(context)?, self.derived.indexes());
        let (mut sources, key_of): (Vec<_>, Box<dyn Fn(Source) -> SecretKey>) = if indexes.is_empty() {
            let (address, key) = (self.spender.address()?, prompt::unlock(&self.spender.key)?);
            (vec![Source { index: None, address }], Box::new(move |_| key.clone()))
        } else {
            let keys = self.derived.unlock(&self.spender.key, client.shards())?;
            let sources = indexes.iter().zip(keys.addresses(&indexes));
            let sources = sources.map(|(index, address)| Source { index: Some(*index), address }).collect();
            (sources, Box::new(move |source| keys.key(source.index.expect("a derived key has an index"))))
        };
        sources.retain(|source| source.address != self.to);
        let first = sources.first().ok_or_else(|| Usage("--to is the account that would be swept".into()))?;
        if warn_of_channels(&client, first.address, &[output]).await && !self.yes && prompt::is_interactive() {
            prompt::confirm("Sweep anyway?")?;
        }

        // One account's trouble holds up no other, but they all have the same nodes.
        let is_down = Cell::new(false);
        let sweep = async |source: Source| {
            let (mut transactions, mut left) = (Vec::new(), None);
            let swept = self.sweep(context, &client, source, || key_of(source), &mut transactions, &mut left).await;
            let error = swept.err().map(|error| {
                if error.is::<Behind>() || matches!(error.downcast_ref(), Some(Error::Unavailable { .. })) {
                    is_down.set(true);
                }
                let error = explain(error);
                output::note(format_args!("error: {source}: {error}"));
                error
            });
            Row { source, transactions, error, left }
        };
        let due = stream::iter(sources.iter().copied()).take_while(|_| future::ready(!is_down.get()));
        let mut rows: Vec<_> = due.map(sweep).buffer_unordered(ACCOUNTS_AT_ONCE).collect().await;
        let untried = sources.len() - rows.len();
        rows.sort_by_key(|row| row.source.index);
        let left: Vec<_> = rows.iter().filter_map(|row| row.left).collect();
        rows.retain(|row| !row.transactions.is_empty() || row.error.is_some());
        print(context, &rows, &left, untried)
    }

    async fn sweep(
        &self,
        context: &Context,
        client: &Client,
        source: Source,
        key: impl FnOnce() -> SecretKey,
        sent: &mut Vec<Sent>,
        left: &mut Option<Left>,
    ) -> anyhow::Result<()> {
        let balance = client.balance(source.address).await?;
        let account = balance.account;
        // Most of a range has never had a deposit, and needs no journal.
        if account != Account::default() {
            *left = left_behind(client, source, &account).await;
            let amount = account.balance.saturating_sub(self.fee.terms().fee.unwrap_or(Amount(1)));
            let whole = Action::Pay(vec![Output { to: self.to, amount, memo: self.memo.clone() }]);
            if limits::warn(client, source.address, &[whole], &self.fee.terms()).await? && !self.yes {
                Err(limits::NotSigned)?;
            }
            let journal = self.spender.journal(context, client, source.address)?;
            let payer = Payer::new(client.clone(), key(), journal);
            let payer = payer.with_terms(self.fee.terms()).with_listener(show::notice);
            let report = |Swept { amount, outcome, resumed }| {
                let proof = if outcome.verified { "" } else { ", NOT VERIFIED" };
                output::note(format_args!("{source}: {amount} {}{proof}, {}", outcome.status.state, outcome.status.id));
                sent.push(Sent { outcome, amount, resumed });
            };
            payer.sweep(self.to, &self.memo, self.patience.duration(), report).await?;
        }
        if sent.is_empty() && account.balance > Amount::ZERO {
            let left = account.balance;
            output::note(format_args!("{source}: {left} stays, as the fee or waiting payments would take it all"));
        }
        if account.incoming > Total(0) {
            output::note(format_args!("{source}: {} was still on its way in, so sweep again", account.incoming));
        }
        if sent.is_empty() && balance.is_stale() {
            Err(Behind)?;
        }
        Ok(())
    }
}

async fn left_behind(client: &Client, source: Source, account: &Account) -> Option<Left> {
    // Only an account that has sent can have delegated. A node of release 0.1.0 has no answer.
    let held = if account.nonce > 0 { client.delegations(source.address).await.ok() } else { None };
    let (delegated, locked) = (held.map_or(Total(0), |held| held.total()), account.locked);
    if delegated > Total(0) {
        output::note(format_args!(
            "{source}: {delegated} of delegated stake and rewards stays. To get it, leave a fee in the account and \
             run `wallet undelegate`; sweep again when it has unbonded"
        ));
    }
    if locked > Amount::ZERO {
        output::note(format_args!("{source}: {locked} was still on its way out, so sweep again if that is refunded"));
    }
    (delegated + locked.into() > Total(0)).then_some(Left { source, delegated, locked })
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.index {
            Some(index) => write!(f, "index {index}"),
            None => write!(f, "{}", self.address),
        }
    }
}

fn explain(error: anyhow::Error) -> String {
    let error = match error.downcast() {
        // Unlike a payment, a sweep gets past these by itself.
        Ok(error @ (Error::Refused(_) | Error::Undecided { .. } | Error::Unfinished { .. })) => {
            format!("{error}: run the same command again")
        }
        Ok(error @ Error::Signers(_)) => error.to_string(),
        Ok(error) => with_advice(error).to_string(),
        Err(error) => error.to_string(),
    };
    error.replace(char::is_control, " ")
}

fn print(context: &Context, rows: &[Row], left: &[Left], untried: usize) -> anyhow::Result<Outcome> {
    let end = |sent: &Sent| show::proven_exit_status(&sent.outcome);
    let sent = || rows.iter().flat_map(|row| &row.transactions);
    let total: Total = sent().filter(|sent| end(sent) == Outcome::Done).map(|sent| sent.amount).sum();
    let fees: Total = sent().map(|sent| sent.outcome.status.fee).sum();
    // A refunded sweep that was resumed is followed by a new one, and that one counts.
    let last_end = |row: &Row| row.transactions.last().filter(|_| row.error.is_none()).map_or(Outcome::Failed, end);
    let count = |outcome| rows.iter().filter(|row| last_end(row) == outcome).count();
    let (swept, refunded, unfinished) = (count(Outcome::Done), count(Outcome::Refunded), count(Outcome::Failed));

    let text = match rows {
        [] => "Nothing to sweep.".into(),
        _ => format!(
            "total     {total}\nfees      {fees}\naccounts  {swept} swept, {refunded} refunded, {} unfinished",
            unfinished + untried
        ),
    };
    context
        .print(&json!({ "accounts": rows, "total": total, "fees": fees, "untried": untried, "left": left }), text)?;
    Ok(match (unfinished, refunded) {
        (0, 0) => Outcome::Done,
        (0, _) => Outcome::Refunded,
        _ => Outcome::Failed,
    })
}
