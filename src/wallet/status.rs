//! `neurochain wallet status` and `verify`.

use std::path::PathBuf;

use anyhow::Context as _;
use neurochain_shared::{Genesis, Hash, TransactionStatus, TransferState};
use neurochain_wallet::Receipt;
use serde_json::json;

use super::{connect, show};
use crate::{Context, Outcome, output};

const EXIT_STATUS: &str = "\
Exit status: 0 if every output is proven to be committed or credited, 3 if all are proven to be
settled and some were refunded, and 1 for anything else.";

/// Ask every shard how far a transaction has come
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Status {
    /// The transaction's id
    id: Hash,
    /// Save the proof in a new file, for `wallet verify`
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
}

/// Check a receipt against the genesis, without asking any node
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Verify {
    /// What `wallet status --receipt` saved
    receipt: PathBuf,
}

impl Status {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, id) = (connect(context)?, self.id);
        if let Some(path) = &self.receipt {
            let receipt = client.receipt(id).await?;
            receipt.write(path)?;
            output::note(format_args!("Saved the receipt in {}.", path.display()));
            return print_verified(context, &receipt, client.genesis());
        }
        let Some(outcome) = client.status(id).await? else {
            let text = format!(
                "id      {id}\nstate   unknown: the nodes have no record of it, which does not prove it unpaid"
            );
            context.print(&json!({ "id": id, "state": "unknown", "verified": false }), text)?;
            return Ok(Outcome::Failed);
        };
        context.print(&outcome, show::transaction(&outcome.status, outcome.verified))?;
        Ok(conclude(&outcome.status, outcome.verified))
    }
}

impl Verify {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let receipt = Receipt::read(&self.receipt)?;
        print_verified(context, &receipt, &context.network_file()?.genesis)
    }
}

fn print_verified(context: &Context, receipt: &Receipt, genesis: &Genesis) -> anyhow::Result<Outcome> {
    let proven = receipt.verify(genesis).context("the receipt does not hold")?;
    let mut value = serde_json::to_value(&proven)?;
    value["verified"] = true.into();
    context.print(&value, format!("from    {}\n{}", proven.sender, show::transaction(&proven.status, true)))?;
    Ok(conclude(&proven.status, true))
}

/// A script ships on 0 and pays again on 3, so each needs a proof that nothing can undo.
fn conclude(status: &TransactionStatus, verified: bool) -> Outcome {
    let has = |state| status.outputs.iter().any(|output| output.state == state);
    if !verified {
        Outcome::Failed
    } else if has(TransferState::Locked) {
        output::note("This is no proof of payment: a locked transfer may still be refunded.");
        Outcome::Failed
    } else if has(TransferState::Refunded) {
        Outcome::Refunded
    } else {
        Outcome::Done
    }
}

#[cfg(test)]
mod tests {
    use TransferState::{Committed, Credited, Locked, Refunded};
    use neurochain_shared::{Action, Address, Amount, Domain, Intent, Output};

    use super::*;

    #[test]
    fn only_a_proven_verdict_on_every_output_exits_with_0_or_3() {
        let (sender, domain) =
            (Address::from_key_hash(Hash([1; 32])), Domain { genesis_hash: Hash([0; 32]), shard: 0 });
        let action = Action::Pay(vec![Output::new(sender, Amount(5)); 2]);
        let intent = Intent { domain, sender, nonce: 0, fee: Amount(1), last_valid_height: None, action };
        for (least, other, proven_exit) in [
            (Committed, Credited, Outcome::Done),
            (Credited, Credited, Outcome::Done),
            (Locked, Credited, Outcome::Failed),
            (Locked, Refunded, Outcome::Failed),
            (Committed, Refunded, Outcome::Refunded),
            (Refunded, Refunded, Outcome::Refunded),
        ] {
            let mut status = TransactionStatus::unincluded(&intent, least);
            status.outputs[1].state = other;
            assert_eq!([true, false].map(|verified| conclude(&status, verified)), [proven_exit, Outcome::Failed]);
        }
    }
}
