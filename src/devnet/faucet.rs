//! `neurochain devnet faucet`.

use neurochain_devnet::faucet::{self, Gift, Wish};
use neurochain_shared::{Address, Amount, TransferState};

use super::Folder;
use crate::Context;
use crate::wallet::amount;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folder: Folder,
    /// Who gets the coins, on any shard
    address: Address,
    /// At most 100000 [default: 100]
    #[arg(long, value_name = "NRO", value_parser = amount, allow_negative_numbers = true)]
    amount: Option<Amount>,
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let Self { folder, address, amount } = self;
        let gift @ Gift { id, shard, amount, state } = faucet::ask(&folder.dir, &Wish { address, amount })?;
        let when = match state {
            TransferState::Pending => format!("gets {amount} with the next block of shard {shard}"),
            _ => format!("has been paid {amount}"),
        };
        context.print(&gift, format!("{address} {when}, in transaction {id}"))
    }
}
