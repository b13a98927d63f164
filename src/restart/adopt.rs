//! `neurochain restart adopt` and `add`: trusting a restart in a node's home, and in a network file.

use neurochain_files::NetworkFile;
use neurochain_node::restart::adopt;
use serde_json::json;

use super::Agreed;
use crate::config::Home;
use crate::{Context, Outcome, output};

/// Have a stopped node of the restarted shard go on by the restart, if that undoes nothing that it knows
#[derive(clap::Args)]
pub struct Adopt {
    #[command(flatten)]
    restart: Agreed,
    /// Drop another restart that the node has adopted and not yet run
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    home: Home,
}

/// List a restart in the network file, for wallets, relayers and new nodes
#[derive(clap::Args)]
pub struct Add {
    #[command(flatten)]
    restart: Agreed,
}

impl Adopt {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (restart, (config, _)) = (self.restart.read()?, self.home.load()?);
        let (decided, hash) = (adopt(&config, &restart, self.replace)?, restart.hash());
        let mut members = restart.block.body.restart.iter().flat_map(|set| set.members());
        let seat = members.find(|member| config.keys.iter().any(|key| *key.public_key() == member.key));
        let validator = seat.filter(|_| !config.observer).map(|member| member.address);
        let role = match validator {
            Some(validator) => format!("as validator {validator}"),
            None if config.signer.is_some() => "and signs once its signer has this file in its restarts/ folder".into(),
            None => "with no seat in the new set".into(),
        };
        if let Some(halt) = config.halt_height.filter(|halt| *halt <= restart.height()) {
            output::note(format_args!("warning: remove its halt_height of {halt}, or the node stops there"));
        }
        let text = format!(
            "Adopted restart {hash}.\nThe node goes on from height {decided}, {role}.\n\
             Start it only when every survivor has adopted this restart."
        );
        context.print(&json!({ "hash": hash, "node_height": decided, "validator": validator }), text)?;
        Ok(Outcome::Done)
    }
}

impl Add {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (restart, path) = (self.restart.read()?, context.network_path()?);
        let (copy, hash, network) = (NetworkFile::add_restart(path, &restart)?, restart.hash(), path.display());
        let text = match &copy {
            None => format!("{network} already lists restart {hash}."),
            Some(copy) => format!(
                "{network} now lists restart {hash}.\nKeep {copy} beside it. A running relayer must be started again."
            ),
        };
        context.print(&json!({ "hash": hash, "added": copy }), text)?;
        Ok(Outcome::Done)
    }
}
