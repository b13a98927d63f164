//! `neurochain snapshot`.

use std::path::PathBuf;

use neurochain_node::snapshot::{Taken, export, fetch, restore};

use crate::config::Home;
use crate::{Context, Outcome};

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
    /// Put a peer's snapshot into a stopped node's home. Its signing record stays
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
            Command::Fetch { home } => (fetch(&home.load()?.0).await?, start),
            Command::Restore { file, home } => (restore(&home.load()?.0, &file)?, start),
            Command::Export { out, home } => (export(&home.load()?.0, &out)?, "Exported"),
        };
        let Taken { height, state_root } = taken;
        context.print(&taken, format!("{what} height {height}, with state root {state_root}."))?;
        Ok(Outcome::Done)
    }
}
