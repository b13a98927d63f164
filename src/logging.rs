//! Logs: on stderr, filtered by `RUST_LOG`, as text or JSON.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

use crate::outcome::Usage;
use crate::stderr::Logs;

/// Malachite logs every vote at info and every timeout as a warning. The node reports what matters of those.
/// The protocol libraries warn of each bad frame, with which any client could fill the disk.
const DEFAULT_FILTER: &str =
    "warn,neurochain=info,arc_malachitebft=error,h2=error,rustls=error,quinn=error,axum::routing=off";

/// The QUIC library logs where it sends, and on a sentry that may be a hidden validator. So a filter must name it.
fn without_addresses(filter: String) -> String {
    if filter.contains("quinn") { filter } else { format!("quinn=off,{filter}") }
}

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Global options")]
pub struct Args {
    /// How logs are written to stderr. RUST_LOG chooses which
    #[arg(long, global = true, env = "NEUROCHAIN_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn start(&self) -> anyhow::Result<()> {
        let chosen = std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty());
        let filter = EnvFilter::try_new(chosen.map_or(DEFAULT_FILTER.into(), without_addresses))
            .map_err(|cause| Usage(format!("RUST_LOG: {cause}")))?;
        // It reports its own errors with `eprintln!`, which blocks on an unread stderr and panics on a closed one.
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Logs).log_internal_errors(false);
        match self.log_format {
            Format::Json => logs.json().init(),
            // Left alone, it obeys NO_COLOR.
            Format::Text if io::stderr().is_terminal() => logs.init(),
            Format::Text => logs.with_ansi(false).init(),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn the_quic_library_logs_only_under_a_filter_that_names_it() {
        for (filter, logs) in [("debug", false), ("warn,neurochain=debug", false), ("quinn=warn", true)] {
            let filter = EnvFilter::try_new(without_addresses(filter.into())).unwrap();
            let subscriber = tracing_subscriber::fmt().with_env_filter(filter).finish();
            let is_enabled = || tracing::enabled!(target: "quinn_udp", Level::WARN);
            assert_eq!(tracing::subscriber::with_default(subscriber, is_enabled), logs);
        }
    }
}
