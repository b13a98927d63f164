//! `neurochain completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Context, Outcome};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(neurochain completions bash)")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "neurochain", &mut script);
        let script = String::from_utf8(script)?;
        context.print(&script, &script)?;
        Ok(Outcome::Done)
    }
}
