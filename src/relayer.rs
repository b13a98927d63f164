//! `neurochain relayer`.

use std::net::SocketAddr;

use anyhow::anyhow;
use neurochain_relayer::{DEFAULT_HTTP_LISTEN, Error, Options};
use serde_json::json;

use crate::{Context, Outcome, shutdown, stderr};

const EXAMPLES: &str = "\
Examples:
  neurochain relayer --network network.toml
  neurochain relayer --network network.toml --http-listen off   A second one on the same host
  neurochain relayer --network network.toml --once";

/// Carry transfers between all shards. A relayer holds no keys and no files, and any number may run
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Clear what is outstanding and exit. Fails if a route cannot move
    #[arg(long)]
    once: bool,
    /// Where to serve /health and /metrics: IP:PORT (port 0 takes a free one) or "off"
    /// [default: 127.0.0.1:26703, and off with --once]
    #[arg(long, value_name = "ADDR", value_parser = listen)]
    http_listen: Option<Listen>,
}

#[derive(Clone, Copy)]
struct Listen(Option<SocketAddr>);

fn listen(text: &str) -> Result<Listen, String> {
    let expected = |_| format!("expected an IP address and a port, like {DEFAULT_HTTP_LISTEN}, or \"off\"");
    (text != "off").then(|| text.parse()).transpose().map(Listen).map_err(expected)
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        stderr::detach();
        let shutdown = shutdown::on_signal()?;
        shutdown::on_hangup(|| tracing::info!("ignoring SIGHUP: a relayer has nothing to reload"))?;
        let Listen(http_listen) = self.http_listen.unwrap_or(Listen((!self.once).then_some(DEFAULT_HTTP_LISTEN)));
        let (network, options) = (context.network_file()?, Options { once: self.once, http_listen });
        neurochain_relayer::run(network, options, shutdown).await.map_err(|error| match error {
            Error::Listen { .. } => anyhow!("{error}; pass --http-listen with another address, or \"off\""),
            error => error.into(),
        })?;
        if self.once {
            context.print(&json!({ "cleared": true }), "All that was outstanding has been delivered.")?;
        }
        Ok(Outcome::Done)
    }
}
