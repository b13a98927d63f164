//! `neurochain wallet send`.

use neurochain_shared::{Action, Address, Amount, Output};

use super::signing::Signing;
use super::{amount, connect};
use crate::outcome::Usage;
use crate::{Context, Outcome};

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

impl Send {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let output = Output { to: self.to, amount: self.amount, memo: self.memo.unwrap_or_default() };
        output.check().map_err(|cause| Usage(cause.0))?;
        let (client, sender) = (connect(context)?, self.signing.spender.address()?);
        Ok(self.signing.run(context, &client, sender, Action::Pay(vec![output])).await?.0)
    }
}
