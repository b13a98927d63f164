//! `neurochain snapshot`.

use std::path::PathBuf;

use neurochain_node::snapshot::{export, fetch, restore};
use neurochain_node::store::Taken;

use crate::config::Home;
use crate::{Context, Outcome, progress, shutdown};

const EXAMPLES: &str = "\
Examples:
  neurochain snapshot fetch --home /var/lib/neurochain
  neurochain snapshot export --home /var/lib/neurochain --out shard-0.snapshot
  neurochain snapshot restore --home /var/lib/neurochain shard-0.snapshot";

/// Start a node from a recent state, which its shard's signatures prove
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Put a peer's snapshot into a stopped node's home. Its signing record stays, and a fetch that was cut goes on
    Fetch {
        #[command(flatten)]
        home: Home,
    },
    /// Write the newest certified state of a node, running or stopped, to a new file
    Export {
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        home: Home,
    },
    /// Put an exported snapshot into a stopped node's home. Its signing record stays
    Restore {
        file: PathBuf,
        #[command(flatten)]
        home: Home,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let start = "Start the node, and it goes on from";
        let (taken, what) = match self.command {
            Command::Fetch { home } => (fetch(&home.load()?.0, &progress::bar()).await?, start),
            Command::Restore { file, home } => (restore(&home.load()?.0, &file, &progress::bar())?, start),
            Command::Export { out, home } => {
                let (config, interrupted) = (home.load()?.0, shutdown::on_signal()?);
                tokio::select! {
                    taken = export(config, &out, progress::bar()) => (taken?, "Exported"),
                    () = interrupted => anyhow::bail!("the export was interrupted"),
                }
            }
        };
        let Taken { height, state_root } = taken;
        context.print(&taken, format!("{what} height {height}, with state root {state_root}."))?;
        Ok(Outcome::Done)
    }
}
