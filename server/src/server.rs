//! Accepting clients, and putting each request of theirs under the limits.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use axum::serve::{Listener, ListenerExt};
use hyper::body::Incoming;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tower::util::Either;
use tower::{Layer, ServiceExt, service_fn};
use tower_http::timeout::RequestBodyTimeoutLayer;

use crate::call::Caller;
use crate::clients::{Client, Clients};
use crate::host::{Host, RateLimit};
use crate::origins::Origins;
use crate::protocol::{IDLE_TIMEOUT, Protocol};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Server {
    pub protocol: Protocol,
    pub tls: Option<Arc<ServerConfig>>,
    pub max_connections: usize,
    /// The requests that one host may make in a second, and also its new connections. 0 is no limit.
    pub rate: u32,
    pub origins: Origins,
}

struct Running {
    server: Server,
    routes: Router,
    requests: RateLimit,
}

impl Server {
    /// Never returns. Dropping it closes every connection.
    pub async fn serve(self, listener: TcpListener, routes: Router) {
        self.accept(listener.tap_io(|tcp| _ = tcp.set_nodelay(true)), routes).await;
    }

    pub(crate) async fn accept(self, mut listener: impl Listener<Addr = SocketAddr>, routes: Router) {
        let routes = match self.protocol {
            Protocol::Http => routes.layer(RequestBodyTimeoutLayer::new(IDLE_TIMEOUT)),
            // A stream of requests may pause.
            Protocol::Grpc => routes,
        };
        let (arrivals, requests) = (RateLimit::per_second(self.rate), RateLimit::per_second(self.rate));
        let running = Arc::new(Running { server: self, routes: routes.with_state(()), requests });
        let (clients, mut connections) = (Clients::default(), JoinSet::new());
        loop {
            let (stream, remote) = listener.accept().await;
            let host = Host::of(remote.ip());
            if !arrivals.allows(host) {
                continue;
            }
            while connections.try_join_next().is_some() {}
            if connections.len() >= running.server.max_connections {
                clients.evict_idlest();
                connections.join_next().await;
            }
            let mut place = clients.add(host);
            let talk = running.clone().talk(stream, host, place.client.clone());
            connections.spawn(async move {
                tokio::select! {
                    _ = &mut place.evicted => {}
                    _ = talk => {}
                }
            });
        }
    }
}

impl Running {
    async fn talk(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        host: Host,
        client: Client,
    ) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        timeout(IDLE_TIMEOUT, stream.fill_buf()).await??;
        client.note_activity();
        let (caller, protocol, tls) = (Caller::new(client), self.server.protocol, self.server.tls.clone());
        let origins = self.server.origins.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            let (running, caller) = (self.clone(), caller.clone());
            async move {
                if !running.requests.allows(host) {
                    return Ok(protocol.rate_refusal(running.server.rate));
                }
                let call = caller.call();
                request.extensions_mut().insert(call.clone());
                Ok(running.routes.clone().oneshot(request).await?.map(|body| call.count_answer(body)))
            }
        });
        // Outside the rate limit, so that a page can read that refusal too.
        let service = match origins.layer() {
            Some(cors) => Either::Left(cors.layer(service)),
            None => Either::Right(service),
        };
        match tls.map(TlsAcceptor::from) {
            Some(tls) => {
                protocol.speak(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??, service, &origins).await
            }
            None => protocol.speak(stream, service, &origins).await,
        }
    }
}
