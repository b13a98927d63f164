//! `neurochain validator`.

mod actions;
mod channel;
mod status;

use crate::{Context, Outcome};

const EXAMPLES: &str = "\
Examples:
  neurochain validator register --key owner.key --consensus-key home/keys/node.key --stake 10000
  neurochain validator status --key owner.key
  neurochain validator vote --key owner.key jail_blocks 20000
  neurochain validator pause --key owner.key --peer 1";

/// Join a shard's validator set, manage the stake, and leave
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Status(status::Status),
    List(status::List),
    #[command(flatten)]
    Act(Box<actions::Command>),
    #[command(flatten)]
    Channel(Box<channel::Command>),
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Status(args) => args.run(context).await,
            Command::List(args) => args.run(context).await,
            Command::Act(command) => command.run(context).await,
            Command::Channel(command) => command.run(context).await,
        }
    }
}
