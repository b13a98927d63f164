//! The commands that steer a stepped devnet.

use std::path::Path;

use neurochain_devnet::stepped::{self, Control, Mode};
use neurochain_shared::ShardId;

use super::Folder;
use crate::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make blocks on one shard of a stepped devnet, while the others stand still
    Advance {
        #[command(flatten)]
        folder: Folder,
        /// Such as shard-0
        #[arg(value_parser = shard)]
        shard: ShardId,
        /// How many
        #[arg(value_name = "N", default_value_t = 1)]
        blocks: u64,
    },
    /// Make blocks on all shards of a stepped devnet, until every transfer has ended or waits for a leg
    Settle(Folder),
    /// Keep back what goes from one shard of a stepped devnet to another
    Hold(Leg),
    /// Throw away what goes from one shard of a stepped devnet to another
    Drop(Leg),
    /// Deliver again, in every block, what goes from one shard of a stepped devnet to another
    Repeat(Leg),
    /// End a hold, drop or repeat. What was held arrives in the destination's next block
    Release(Leg),
    /// Remember a stepped devnet as it is now
    Save(Moment),
    /// Take a stepped devnet back to a save, or to the genesis if there is none
    Revert(Moment),
}

#[derive(clap::Args)]
pub struct Leg {
    #[command(flatten)]
    folder: Folder,
    /// Such as shard-1
    #[arg(value_parser = shard)]
    from: ShardId,
    /// Such as shard-0
    #[arg(value_parser = shard)]
    to: ShardId,
}

#[derive(clap::Args)]
pub struct Moment {
    #[command(flatten)]
    folder: Folder,
    /// To keep several saves apart
    name: Option<String>,
}

fn shard(text: &str) -> Result<ShardId, &'static str> {
    text.strip_prefix("shard-").unwrap_or(text).parse().map_err(|_| "name a shard, such as shard-0")
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let (folder, control) = match self {
            Self::Advance { folder, shard, blocks } => (folder, Control::Advance { shard, blocks }),
            Self::Settle(folder) => (folder, Control::Settle {}),
            Self::Hold(Leg { folder, from, to }) => (folder, Control::Hold { from, to }),
            Self::Drop(Leg { folder, from, to }) => (folder, Control::Drop { from, to }),
            Self::Repeat(Leg { folder, from, to }) => (folder, Control::Repeat { from, to }),
            Self::Release(Leg { folder, from, to }) => (folder, Control::Release { from, to }),
            Self::Save(Moment { folder, name }) => (folder, Control::Save { name }),
            Self::Revert(Moment { folder, name }) => (folder, Control::Revert { name }),
        };
        send(&folder.dir, &control, context)
    }
}

pub fn send(dir: &Path, control: &Control, context: &Context) -> anyhow::Result<()> {
    let standing = stepped::send(dir, control)?;
    let heights =
        standing.heights.iter().enumerate().map(|(shard, height)| format!("shard-{shard} at height {height}"));
    let legs = standing.legs.iter().map(|leg| {
        let fate = match leg.mode {
            Mode::Carry => "carried",
            Mode::Hold => "held",
            Mode::Drop => "dropped",
            Mode::Repeat => "repeated",
        };
        format!("shard-{} to shard-{} is {fate}", leg.from, leg.to)
    });
    let saves = standing.saves.iter().map(|name| format!("saved as {name:?}"));
    context.print(&standing, heights.chain(legs).chain(saves).collect::<Vec<_>>().join("\n"))
}
