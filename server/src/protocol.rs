//! Speaking HTTP/1 or gRPC on one connection, and refusing in the form that each one's clients read.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::Json;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tower::Service;

use crate::long_head::WithoutBareRefusal;
use crate::origins::Origins;

/// How long a client may keep the server waiting for its request, or for the answer to a ping.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// A client that is still sending when its connection closes never sees the answer.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1, with errors as JSON.
    Http,
    Grpc,
}

impl Protocol {
    /// Its name in a TLS handshake.
    pub fn alpn(self) -> &'static [u8] {
        match self {
            Self::Http => b"http/1.1",
            Self::Grpc => b"h2",
        }
    }

    pub(crate) async fn speak<S>(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        service: S,
        origins: &Origins,
    ) -> io::Result<()>
    where
        S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
    {
        let service = TowerToHyperService::new(service);
        if self == Self::Grpc {
            let mut server = http2::Builder::new(TokioExecutor::new());
            server.timer(TokioTimer::new()).max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
            server.keep_alive_interval(IDLE_TIMEOUT / 2).keep_alive_timeout(IDLE_TIMEOUT / 2);
            return server.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other);
        }
        let mut server = http1::Builder::new();
        // Without `writev`, hyper would copy an answer to where its memory is not counted.
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).writev(true);
        let served = server.serve_connection(TokioIo::new(WithoutBareRefusal(&mut stream)), service).await;
        let farewell = async {
            if served.is_err_and(|cause| cause.is_parse_too_large()) {
                stream.write_all(long_head_refusal(origins).as_bytes()).await?;
                stream.shutdown().await?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            }
            stream.shutdown().await
        };
        timeout(LINGER, farewell).await?
    }

    pub(crate) fn rate_refusal(self, rate: u32) -> Response {
        let message = format!("your host is past the limit of {rate} requests a second; try again shortly");
        match self {
            Self::Grpc => tonic::Status::resource_exhausted(message).into_http(),
            Self::Http => {
                let body = Json(error("rate_limited", &message, true));
                (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], body).into_response()
            }
        }
    }
}

fn error(code: &str, message: &str, retryable: bool) -> Value {
    json!({ "error": { "code": code, "message": message, "retryable": retryable } })
}

fn long_head_refusal(origins: &Origins) -> String {
    let message = "the URL has over 65,534 bytes, or the headers are too large; POST a long list as JSON instead";
    let body = error("malformed", message, false).to_string();
    let headers = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    // The request's origin was never read, and this answer tells a page nothing of the server.
    let cors = if origins.is_empty() { "" } else { "access-control-allow-origin: *\r\n" };
    format!("HTTP/1.1 414 URI Too Long\r\n{cors}{headers}\r\n\r\n{body}")
}
