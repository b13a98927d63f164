//! `neurochain restart`.

pub mod accept;
mod adopt;
mod make;
mod show;

use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use neurochain_files::read_restart;
use neurochain_shared::{Hash, Restart};
use neurochain_wallet::{Client, RestartProgress};

use crate::{Context, Outcome};

const EXAMPLES: &str = "\
Read docs/restarting.md first. To start a node again that has only stopped, run `neurochain node`.

Examples:
  neurochain restart make --home node --network network.toml --survivor nro1...node --survivor nro1...node --out restart.json
  neurochain restart adopt restart.json --hash HASH --home node
  neurochain restart add restart.json --hash HASH --network network.toml
  neurochain restart accept restart.json --hash HASH --network network.toml --key owner.key";

/// Bring back a shard that has lost a third of its stake for good
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Key(make::Key),
    Make(make::Make),
    Show(show::Show),
    Adopt(adopt::Adopt),
    Add(adopt::Add),
    Accept(accept::Accept),
}

/// A restart that is to be trusted. Nothing signs one, so the hash is all that tells it from another.
#[derive(clap::Args)]
struct Agreed {
    /// The restart file
    file: PathBuf,
    /// The restart's hash, as its survivors have told you
    #[arg(long)]
    hash: Hash,
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Key(args) => args.run(context),
            Command::Make(args) => args.run(context).await,
            Command::Show(args) => args.run(context).await,
            Command::Adopt(args) => args.run(context),
            Command::Add(args) => args.run(context),
            Command::Accept(args) => args.run(context).await,
        }
    }
}

impl Agreed {
    fn read(&self) -> anyhow::Result<Restart> {
        let (restart, file) = (read_restart(&self.file)?, self.file.display());
        ensure!(
            restart.hash() == self.hash,
            "{file} holds restart {:.12}, not {:.12}: ask the survivors for the file that they agreed on",
            restart.hash(),
            self.hash
        );
        Ok(restart)
    }
}

/// A client that trusts the restart, whether or not the network file lists it yet.
fn connect_with(context: &Context, restart: &Restart) -> anyhow::Result<Client> {
    let mut network = context.network_file()?;
    network.genesis.adopt(restart.clone()).context("it does not fit the network file")?;
    Ok(Client::new(&network)?)
}

/// Whether the shard runs on the restart. An error if one of its nodes has a block that the restart would undo.
async fn is_running(client: &Client, restart: &Restart) -> anyhow::Result<bool> {
    match client.restart_progress(restart).await {
        Ok(RestartProgress::Undoes(height)) => bail!(
            "a node of shard {} says that it has decided block {height}, which the restart would undo; \
             `neurochain status --json` names it. If the shard has halted, the restart must be made on that node's \
             home. If the node lies, take it out of the network file",
            restart.domain.shard
        ),
        // While a restart is being made, all of them may be stopped.
        progress => Ok(progress.is_ok_and(|progress| progress == RestartProgress::Running)),
    }
}
