//! `neurochain node` and `neurochain verify`.

use std::sync::Arc;

use neurochain_node::store::{DataDir, Disk, verify};

use crate::config::Home;
use crate::{Context, Outcome, shutdown, stderr};

const EXAMPLES: &str = "\
Examples:
  neurochain node --home /var/lib/neurochain
  neurochain node --home /var/lib/neurochain --halt-height 500000";

/// Run one node of one shard, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    home: Home,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        stderr::detach();
        let shutdown = shutdown::on_signal()?;
        let (reload, reloads) = tokio::sync::mpsc::channel(1);
        shutdown::on_hangup(move || {
            tracing::info!("got SIGHUP");
            // If one is already waiting, it will read the same files.
            let _ = reload.try_send(());
        })?;
        neurochain_node::run(self.home.load()?.0, shutdown, reloads).await?;
        Ok(Outcome::Done)
    }
}

/// Check a stopped node's data: every checksum, its index, its snapshot, and each block since then
#[derive(clap::Args)]
#[command(after_help = "Example:\n  neurochain verify --home /var/lib/neurochain")]
pub struct VerifyArgs {
    #[command(flatten)]
    home: Home,
}

impl VerifyArgs {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (config, _) = self.home.load()?;
        let folder = config.data_dir();
        anyhow::ensure!(folder.is_dir(), "there is no data to verify: {} is missing", folder.display());
        let disk: Arc<dyn Disk> = Arc::new(DataDir::lock(&folder)?.with_cache(config.state_cache_mib));
        let found = verify(&disk, &config.genesis, config.shard)?;
        let text = format!(
            "The data is whole up to height {}, with state root {}.\n\
             Ran {} blocks again, and checked the receipts of {} and {} journal entries.",
            found.height,
            found.state_root,
            found.height - found.snapshot_height,
            found.receipts,
            found.journal_entries,
        );
        let gap = |(first, last): &(u64, u64)| format!("\nIt has no history of blocks {first} to {last}.");
        context.print(&found, text + &found.gaps.iter().map(gap).collect::<String>())?;
        Ok(Outcome::Done)
    }
}
