//! Keeping a payment that is above a channel's limit from costing its fee.

use neurochain_shared::{Action, Address, Amount, Output, Total, Transaction};
use neurochain_wallet::channel::LimitWarning;
use neurochain_wallet::{Client, Fees, Terms};

use super::advice::with_advice;
use crate::output;

/// Such a refund is all but certain, so a script has to ask for it.
#[derive(Debug, thiserror::Error)]
#[error("nothing was signed, since it would come back without its fee: to send it anyway, pass --yes")]
pub struct NotSigned;

/// Of payments that are still to be signed. Returns whether any would not fit.
pub async fn warn(client: &Client, sender: Address, actions: &[Action], terms: &Terms) -> anyhow::Result<bool> {
    let outputs: Vec<Output> = actions.iter().flat_map(Action::outputs).cloned().collect();
    let limits = client.channel_limits(sender, &outputs).await;
    let mut payments: Vec<_> = actions.iter().map(|action| (Amount::ZERO, action.outputs())).collect();
    // What fits with no fee fits with any.
    if limits.warnings(&payments).is_empty() {
        return Ok(false);
    }
    // The missing coins are the better thing to hear of. The whole balance leaves none for the fee.
    if actions.iter().map(Action::spends).sum::<Total>() >= client.account(sender).await?.account.balance.into() {
        return Ok(false);
    }
    let fees = Fees::ask(client, client.shard_of(sender)).await?;
    for ((fee, _), action) in payments.iter_mut().zip(actions) {
        *fee = fees.of(action, terms).map_err(with_advice)?;
    }
    Ok(tell(&limits.warnings(&payments)))
}

/// Of one sender's transactions from a file, unless their nonces are used.
pub async fn warn_of_signed(client: &Client, sender: Address, transactions: &[Transaction]) {
    let used = client.account(sender).await.map_or(0, |report| report.account.nonce);
    let due = transactions.iter().filter(|transaction| transaction.nonce >= used);
    let payments: Vec<_> = due.map(|transaction| (transaction.fee, transaction.action.outputs())).collect();
    let outputs: Vec<Output> = payments.iter().flat_map(|(_, outputs)| *outputs).cloned().collect();
    tell(&client.channel_limits(sender, &outputs).await.warnings(&payments));
}

fn tell(warnings: &[LimitWarning]) -> bool {
    for warning in warnings {
        let flags = warning
            .with_fee
            .map(|(fee, _)| format!(" (--fee {} --allow-high-fee)", fee.to_string().trim_end_matches(" NRO")));
        output::note(format_args!("warning: {warning}{}.", flags.unwrap_or_default()));
    }
    !warnings.is_empty()
}
