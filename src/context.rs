//! The options that every command takes.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use neurochain_files::NetworkFile;
use serde::Serialize;

use crate::outcome::Usage;
use crate::output;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// The network file: the genesis and each shard's endpoints
    #[arg(long, global = true, env = "NEUROCHAIN_NETWORK", value_name = "FILE")]
    pub network: Option<PathBuf>,
}

impl Context {
    /// Reads the network file, for a command that cannot do without one.
    pub fn network_file(&self) -> anyhow::Result<NetworkFile> {
        Ok(NetworkFile::read(self.network_path()?)?)
    }

    pub fn network_path(&self) -> Result<&Path, Usage> {
        let missing = || Usage("no network is named: pass --network FILE or set NEUROCHAIN_NETWORK".into());
        self.network.as_deref().ok_or_else(missing)
    }

    /// Prints a command's result: `value` with `--json`, and `text` without.
    pub fn print(&self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        if self.json { output::line(serde_json::to_string_pretty(value)?) } else { output::line(text) }
    }
}
