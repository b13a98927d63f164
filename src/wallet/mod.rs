//! `neurochain wallet`.

mod account;
mod account_keys;
mod advice;
mod cancel;
pub mod delegation;
mod derive;
mod describe;
mod history;
pub mod keys;
mod limits;
mod offline;
mod options;
mod pay;
mod pending;
pub mod prompt;
mod send;
pub mod show;
pub mod signing;
mod status;
mod submit;
mod sweep;

use neurochain_shared::Amount;
use neurochain_wallet::Client;

use crate::{Context, Outcome};

pub use account::Whose;

const EXAMPLES: &str = "\
Examples:
  export NEUROCHAIN_NETWORK=devnet/network.toml
  neurochain wallet new --out me.key --shard 1
  neurochain wallet send --key devnet/accounts/alice.key --to nro1... --amount 12.5
  neurochain wallet balance --key me.key";

/// Make keys, send payments and check them against the genesis
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    New(keys::New),
    Recover(keys::Recover),
    Show(keys::Show),
    Derive(derive::Derive),
    Balance(account::Balance),
    History(history::History),
    Send(send::Send),
    Inspect(offline::Inspect),
    Sign(offline::Sign),
    Submit(submit::Submit),
    Pay(pay::Pay),
    Sweep(sweep::Sweep),
    Status(status::Status),
    Verify(status::Verify),
    Pending(pending::Pending),
    Cancel(cancel::Cancel),
    #[command(flatten)]
    Delegation(Box<delegation::Command>),
    Signer(account_keys::Signer),
    SetKeys(account_keys::SetKeys),
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self.command {
            Command::New(args) => args.run(context),
            Command::Recover(args) => args.run(context),
            Command::Show(args) => args.run(context),
            Command::Derive(args) => args.run(context),
            Command::Balance(args) => args.run(context).await,
            Command::History(args) => args.run(context).await,
            Command::Send(args) => args.run(context).await,
            Command::Inspect(args) => args.run(context),
            Command::Sign(args) => args.run(context),
            Command::Submit(args) => args.run(context).await,
            Command::Pay(args) => args.run(context).await,
            Command::Sweep(args) => args.run(context).await,
            Command::Status(args) => args.run(context).await,
            Command::Verify(args) => args.run(context),
            Command::Pending(args) => args.run(context).await,
            Command::Cancel(args) => args.run(context).await,
            Command::Delegation(command) => command.run(context).await,
            Command::Signer(args) => args.run(context),
            Command::SetKeys(args) => args.run(context).await,
        }
    }
}

pub fn connect(context: &Context) -> anyhow::Result<Client> {
    Ok(Client::new(&context.network_file()?)?)
}

/// For clap: NRO above zero.
pub fn amount(text: &str) -> anyhow::Result<Amount> {
    let amount = Amount::parse_nro(text)?;
    anyhow::ensure!(amount > Amount::ZERO, "an amount must be above zero");
    Ok(amount)
}
