//! The running relayer: one loop that feeds the rules with events and the time, and does as they say.

mod calls;
mod http;
mod log;
mod metrics;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;

use neurochain_files::NetworkFile;
use neurochain_server::{Origins, Protocol, Server, TooFewFiles, fit_connections};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::{Action, Clearing, Event, Relayer, Stuck};
use calls::Calls;
use log::Log;
use metrics::Metrics;

pub const DEFAULT_HTTP_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 26703);
/// When this many wait, each stream keeps only its newest update.
const MAX_WAITING_EVENTS: usize = 32;
const MAX_WAITING_QUESTIONS: usize = 64;
/// Only monitors ask, so these are far above real use.
const MAX_HTTP_CONNECTIONS: usize = 64;
const HTTP_REQUESTS_PER_SECOND: u32 = 100;
/// Beside two for each endpoint: its connection, and the lookup of its name.
const OWN_FILES: usize = 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Clear what is outstanding, then return.
    pub once: bool,
    /// Where to serve `/health` and `/metrics`. Port 0 takes a free one, which is logged.
    pub http_listen: Option<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the endpoint {url:?} cannot be used: {problem}")]
    Endpoint { url: String, problem: String },
    #[error("cannot serve HTTP on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Files(#[from] TooFewFiles),
    #[error(transparent)]
    Stuck(#[from] Stuck),
    #[error("stopped before all that was outstanding had been cleared")]
    Interrupted,
}

/// Relays between all shards until `shutdown` resolves. Stopping at any moment loses nothing.
pub async fn run(network: NetworkFile, options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let (sender, mut events) = mpsc::channel(MAX_WAITING_EVENTS);
    let mut calls = Calls::new(&network, sender)?;
    let metrics = Arc::new(Metrics::new());
    let (asker, mut questions) = mpsc::channel(MAX_WAITING_QUESTIONS);
    let mut server = JoinSet::new();
    if let Some(address) = options.http_listen {
        let failed = |cause| Error::Listen { address, cause };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        tracing::info!("serving /health and /metrics on http://{}", listener.local_addr().map_err(failed)?);
        let endpoints: usize = network.shards.iter().map(|shard| shard.grpc.len()).sum();
        let [max_connections] = fit_connections(OWN_FILES + 2 * endpoints, [MAX_HTTP_CONNECTIONS])?;
        let http = Server {
            protocol: Protocol::Http,
            tls: None,
            max_connections,
            rate: HTTP_REQUESTS_PER_SECOND,
            origins: Origins::default(),
        };
        server.spawn(http.serve(listener, http::router(asker, metrics.clone())));
    }
    match network.shards.len() {
        1 => tracing::info!("the network has one shard, so there is nothing to relay"),
        shards => tracing::info!("relaying between {shards} shards of {:?}", network.genesis.spec().name),
    }

    let mut relayer = Relayer::new(&network.genesis, network.shards.iter().map(|shard| shard.grpc.clone()).collect());
    let mut clearing = options.once.then(Clearing::default);
    let mut log = Log::new(network.shards);
    let (start, mut shutdown) = (Instant::now(), pin!(shutdown));
    loop {
        if let Some(outcome) = clearing.as_mut().and_then(|clearing| clearing.outcome(&relayer)) {
            return Ok(outcome?);
        }
        let deadline = relayer.deadline();
        let event = tokio::select! {
            () = &mut shutdown => return if options.once { Err(Error::Interrupted) } else { Ok(()) },
            () = sleep_until(start + deadline.unwrap_or_default()), if deadline.is_some() => Event::Tick,
            Some(event) = events.recv() => event,
            Some(question) = questions.recv() => {
                // The asker may have hung up.
                let _ = question.send(relayer.statuses());
                continue;
            }
        };
        let now = start.elapsed();
        for action in relayer.handle(event, now) {
            match action {
                Action::Watch { call, after_sequence, trusted_set } => calls.watch(call, after_sequence, trusted_set),
                Action::Cancel(call) => calls.cancel(call),
                Action::Submit { call, delivery } => calls.submit(call, delivery),
                Action::Report(route, report) => {
                    metrics.record(route, &report);
                    log.record(route, &report, now);
                }
            }
        }
    }
}
