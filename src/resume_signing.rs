//! `neurochain resume-signing`.

use neurochain_node::mark::accept_lost_record;
use serde_json::json;

use crate::config::Home;
use crate::{Context, Outcome};

const DANGER: &str = "\
The node no longer knows all that its key has signed. If it signs at such a height again, it can be
slashed. If it decides blocks alone, it can undo final payments and pay other shards twice.

The safe way is to take the state from an observer of the shard, to let the node run until it has
the observer's height, and only then to stop it and use this command:
  neurochain snapshot fetch --home /var/lib/neurochain --peers observer.example.org:26700
  neurochain node --home /var/lib/neurochain --peers observer.example.org:26700
  neurochain resume-signing --home /var/lib/neurochain --accept-double-signing

After a rehearsal, do not use this command: launch from a new genesis.";

/// Let a stopped validator sign again after its data was emptied or replaced, at the risk of double signing
#[derive(clap::Args)]
#[command(after_help = DANGER)]
pub struct Args {
    /// Accept that the node may sign a height that it has signed before
    #[arg(long)]
    accept_double_signing: bool,
    #[command(flatten)]
    home: Home,
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (config, _) = self.home.load()?;
        anyhow::ensure!(
            self.accept_double_signing,
            "nothing was changed, since --accept-double-signing is missing.\n{DANGER}"
        );
        let changed = accept_lost_record(&config)?;
        let text = if changed { "The node signs again once it is started." } else { "Nothing held this node back." };
        context.print(&json!({ "changed": changed }), text.to_string())?;
        Ok(Outcome::Done)
    }
}
