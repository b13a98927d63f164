//! The two ports, and the threads that serve them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use neurochain_server::{Origins, Protocol, Server, TooFewFiles, fit_connections};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::backend::Backend;
use super::{grpc, http};
use crate::config::{Config, Tls};

const MAX_GRPC_CONNECTIONS: usize = 512;
const MAX_HTTP_CONNECTIONS: usize = 256;
/// For the logs, the database, a snapshot, the runtimes and the peers' socket, which idle at about 20, and for
/// the catalog of a long chain.
const OWN_FILES: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen for {service} on {address}: {cause}")]
    Port { service: &'static str, address: SocketAddr, cause: io::Error },
    #[error("cannot start the threads of the APIs: {0}")]
    Threads(io::Error),
    #[error(transparent)]
    Files(#[from] TooFewFiles),
}

pub(crate) struct Listeners {
    grpc: (Server, TcpListener),
    http: (Server, TcpListener),
    threads: Threads,
    pub grpc_address: SocketAddr,
    pub http_address: SocketAddr,
}

/// Clients have a runtime of their own, so that no vote waits for a thread behind their handshakes or lookups.
struct Threads(Option<Runtime>);

impl Listeners {
    /// Each of the node's `workers` may have a file open.
    pub async fn bind(config: &Config, workers: usize) -> Result<Self, ListenError> {
        let [grpc_connections, http_connections] =
            fit_connections(OWN_FILES + workers, [MAX_GRPC_CONNECTIONS, MAX_HTTP_CONNECTIONS])?;
        let runtime =
            Builder::new_multi_thread().thread_name("api").enable_all().build().map_err(ListenError::Threads)?;
        let (handle, threads) = (runtime.handle().clone(), Threads(Some(runtime)));
        let bind = async |service, address, protocol: Protocol, max_connections| {
            let failed = |cause| ListenError::Port { service, address, cause };
            let listener = handle.spawn(TcpListener::bind(address)).await.map_err(io::Error::other).flatten();
            let (bound, listener) =
                listener.and_then(|listener| Ok((listener.local_addr()?, listener))).map_err(failed)?;
            let tls = config.tls.as_ref().map(|tls| tls.server_config(protocol.alpn()));
            let origins = if protocol == Protocol::Http { config.cors_origins.clone() } else { Origins::default() };
            Ok::<_, ListenError>((
                bound,
                (Server { protocol, tls, max_connections, rate: config.api_rate_limit, origins }, listener),
            ))
        };
        let (grpc_address, grpc) = bind("gRPC", config.grpc_listen, Protocol::Grpc, grpc_connections).await?;
        let (http_address, http) = bind("HTTP", config.http_listen, Protocol::Http, http_connections).await?;
        Ok(Self { grpc, http, threads, grpc_address, http_address })
    }

    /// Serves until `tasks` are aborted.
    pub fn serve(self, backend: &Arc<Backend>, tasks: &mut JoinSet<()>) {
        let (grpc_routes, reporting_health) = grpc::routes(backend.clone());
        self.threads.runtime().spawn(reporting_health);
        self.serve_routes(grpc_routes, http::routes(backend.clone()), tasks);
    }

    pub(super) fn serve_routes(self, grpc_routes: Router, http_routes: Router, tasks: &mut JoinSet<()>) {
        let Self { grpc: (grpc_server, grpc_port), http: (http_server, http_port), threads, .. } = self;
        threads.runtime().spawn(grpc_server.serve(grpc_port, grpc_routes));
        threads.runtime().spawn(http_server.serve(http_port, http_routes));
        tasks.spawn(async move {
            let _threads = threads;
            std::future::pending().await
        });
    }
}

/// Reads the TLS files again at each request, and logs how that went.
pub(crate) async fn reload_tls(tls: Option<Tls>, mut requests: mpsc::Receiver<()>) {
    while requests.recv().await.is_some() {
        let Some(tls) = tls.clone() else {
            tracing::info!("there are no TLS files to reload; other settings change only with a restart");
            continue;
        };
        let reloading = move || match tls.reload() {
            Ok(()) => tracing::info!("reloaded the TLS certificate from {}", tls.certificate_path.display()),
            Err(cause) => tracing::error!("keeping the old TLS certificate: {cause}"),
        };
        let _ = tokio::task::spawn_blocking(reloading).await;
    }
}

impl Threads {
    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for Threads {
    /// A runtime's own drop blocks, which another runtime's task may not.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
