//! What clients can ask: gRPC for wallets and relayers, HTTP for people and monitors.
//!
//! Every answer comes from a block that is already on the disk. No request can change a setting or
//! make the node sign.

mod backend;
mod clients;
mod explorer;
mod feed;
mod grpc;
mod http;
mod listener;
mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::task::JoinSet;

pub(crate) use self::backend::Backend;
use self::listener::Listener;
pub(crate) use self::metrics::Metrics;
use crate::NodeError;
use crate::config::Config;

const MAX_GRPC_CONNECTIONS: usize = 512;
const MAX_HTTP_CONNECTIONS: usize = 256;

pub(crate) struct Listeners {
    grpc: Listener,
    http: Listener,
    pub grpc_address: SocketAddr,
    pub http_address: SocketAddr,
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Self, NodeError> {
        let bind = async |service, address, protocol: &[u8], max_connections| {
            let tls = config.tls.as_ref().map(|tls| tls.server_config(protocol));
            let bound = Listener::bind(address, tls, max_connections).await;
            bound.map_err(|cause| NodeError::Listen { service, address, cause })
        };
        let grpc = bind("gRPC", config.grpc_listen, b"h2", MAX_GRPC_CONNECTIONS).await?;
        let http = bind("HTTP", config.http_listen, b"http/1.1", MAX_HTTP_CONNECTIONS).await?;
        Ok(Self { grpc_address: grpc.address, http_address: http.address, grpc, http })
    }

    pub fn serve(self, backend: &Arc<Backend>, tasks: &mut JoinSet<()>) {
        tasks.spawn(grpc::serve(self.grpc, backend.clone()));
        tasks.spawn(http::serve(self.http, backend.clone()));
    }
}
