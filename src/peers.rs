//! `neurochain peers`.

use std::path::PathBuf;

use neurochain_node::p2p::{Direction, Listing, Role};
use neurochain_node::roster::{Peer, read_peers};
use serde_json::json;

use crate::{Context, Outcome};

const EXAMPLES: &str = "\
The list comes from the node's home, so only its operator sees it. It never has a hidden validator's address.

Examples:
  neurochain peers --home /var/lib/neurochain
  neurochain peers --home devnet/shard-0-node-0 --json";

/// List a running node's peers, with role, direction, round trip and version
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The node's folder
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let peers = read_peers(&self.home)?;
        let heading = ["ROLE", "ADDRESS", "DIRECTION", "ROUND TRIP", "VERSION", "VALIDATOR"].map(String::from);
        let rows: Vec<_> = [heading].into_iter().chain(peers.iter().map(row)).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let line = |row: &[String; 6]| {
            let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
            cells.collect::<String>().trim_end().to_owned()
        };
        let table = rows.iter().map(line).collect::<Vec<_>>().join("\n");
        context.print(&json!({ "peers": peers }), if peers.is_empty() { "The node has no peers." } else { &table })?;
        Ok(Outcome::Done)
    }
}

fn row(Peer { link, validator, sentry_of }: &Peer) -> [String; 6] {
    let Listing { role, address, direction, round_trip_ms, version, .. } = link;
    let role = match role {
        Role::Hidden => "hidden",
        Role::Validator => "validator",
        Role::Sentry => "sentry",
        Role::Listed => "listed",
        Role::Stranger => "stranger",
    };
    let validators: Vec<_> = validator.iter().chain(sentry_of).map(ToString::to_string).collect();
    [
        role.into(),
        address.clone().unwrap_or("-".into()),
        if *direction == Direction::Inbound { "inbound" } else { "outbound" }.into(),
        format!("{round_trip_ms:.1} ms"),
        version.clone(),
        validators.join(" "),
    ]
}
