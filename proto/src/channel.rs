//! A client's connection to one endpoint, which may be a node or a reverse proxy in front of one.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{env, fs, io};

use tonic::body::Body;
use tonic::codegen::http::header::CONTENT_TYPE;
use tonic::codegen::http::{Request, Response, StatusCode, Uri};
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::{self, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

/// For TCP, and again for TLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Until an answer begins. Most callers give up sooner.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
// A stream to an endpoint that died without a word ends after these two together.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CA_FILE_BYTES: u64 = 4 << 20;

/// Connects on first use, and again after a failure. A failed call's [`Status::message`] leads with its cause.
#[derive(Clone, Debug)]
pub struct Channel {
    transport: transport::Channel,
    /// The URL's path, which goes before each method's.
    prefix: Arc<str>,
    has_answered: Arc<AtomicBool>,
}

/// Why a URL cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EndpointError(String);

/// A channel to an `http://` or `https://` URL. An https server must have a certificate that the system trusts.
/// Call this inside a tokio runtime.
pub fn connect(url: &str) -> Result<Channel, EndpointError> {
    let unusable = |cause: transport::Error| EndpointError(root_cause(&cause).to_string());
    let mut endpoint = Endpoint::from(parse_url(url)?)
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(ANSWER_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    if endpoint.uri().scheme_str() == Some("https") {
        check_ca_file()?;
        let tls = ClientTlsConfig::new().with_native_roots().timeout(CONNECT_TIMEOUT);
        endpoint = endpoint.tls_config(tls).map_err(unusable)?;
    }
    let prefix = endpoint.uri().path().trim_end_matches('/').into();
    Ok(Channel { transport: endpoint.connect_lazy(), prefix, has_answered: Arc::default() })
}

/// Whether the URL has a form that [`connect`] can use.
pub fn check_url(url: &str) -> Result<(), EndpointError> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(EndpointError("it does not start with http:// or https://".into()));
    }
    parse_url(url).map(drop)
}

/// Refuses each part that a call would not use.
fn parse_url(url: &str) -> Result<Uri, EndpointError> {
    let uri = url.parse::<Uri>().map_err(|cause| EndpointError(cause.to_string()))?;
    let problem = match uri.authority() {
        _ if url.contains(['?', '#']) => "gRPC has no use for what follows ? or #",
        Some(authority) if authority.as_str().contains('@') => "a user name or a password in a URL is not supported",
        Some(authority) if authority.port().is_none() && authority.as_str() != authority.host() => {
            "its port is not a number up to 65535"
        }
        Some(authority) if !authority.host().is_empty() => return Ok(uri),
        _ => "it names no host",
    };
    Err(EndpointError(problem.into()))
}

/// The TLS library would read this file to its end, once for each endpoint.
fn check_ca_file() -> Result<(), EndpointError> {
    match env::var_os("SSL_CERT_FILE").map(fs::metadata) {
        Some(Ok(file)) if !file.is_file() || file.len() > MAX_CA_FILE_BYTES => Err(EndpointError(format!(
            "SSL_CERT_FILE must be a regular file of at most {} MiB",
            MAX_CA_FILE_BYTES >> 20
        ))),
        _ => Ok(()),
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<Response<Body>, Status>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.transport.poll_ready(context).map_err(|error| Status::from_error(error.into()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Ok(path) = format!("{}{}", self.prefix, request.uri().path()).parse() else {
            return Box::pin(async { Err(Status::invalid_argument("its path is too long")) });
        };
        *request.uri_mut() = path;
        let (call, has_answered) = (self.transport.call(request), self.has_answered.clone());
        Box::pin(async move {
            let response = call.await.map_err(|error| explain(error, has_answered.load(Ordering::Relaxed)))?;
            has_answered.store(true, Ordering::Relaxed);
            require_grpc(response)
        })
    }
}

/// tonic would decode a proxy's error page as a message, and report a bad compression flag.
fn require_grpc(response: Response<Body>) -> Result<Response<Body>, Status> {
    let (status, headers) = (response.status(), response.headers());
    let is_grpc = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    if headers.contains_key(Status::GRPC_STATUS) || (status == StatusCode::OK && is_grpc) {
        return Ok(response);
    }
    let (code, meaning) = match status.as_u16() {
        502..=504 => (Code::Unavailable, "a proxy there gets no answer from its node"),
        429 => (Code::Unavailable, "a proxy there limits the rate of requests"),
        413 => (Code::OutOfRange, "a proxy there limits the size of requests"),
        401 | 403 => (Code::PermissionDenied, "a proxy there does not let this client in"),
        _ => (Code::Unknown, "this is no gRPC answer, so check the URL, and that a proxy there passes gRPC on"),
    };
    Err(Status::new(code, format!("HTTP {status}: {meaning}")))
}

fn explain(error: transport::Error, has_answered: bool) -> Status {
    let cause = root_cause(&error);
    let is_tls = cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData);
    let is_connected = !causes(&error).any(|cause| cause.is::<tonic::ConnectError>());
    let message = match (is_connected, is_tls) {
        (_, true) => format!(
            "TLS failed ({cause}): an https endpoint needs TLS, a certificate that this system trusts, and HTTP/2"
        ),
        (true, _) if !has_answered => format!(
            "it takes the connection but does not answer in HTTP/2, so check the port, http:// or https://, and that \
             a proxy there speaks gRPC ({cause})"
        ),
        _ => cause.to_string(),
    };
    Status::new(Status::from_error(error.into()).code(), message)
}

/// The cause of a failed call, or of a broken stream, in words. They may be the endpoint's own.
pub fn describe(status: &Status) -> String {
    match status.source() {
        Some(cause) => root_cause(cause).to_string(),
        None if status.message().is_empty() => status.code().to_string(),
        None => status.message().into(),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// A transport failure tells its cause only at the end of its chain.
fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    causes(error).last().unwrap_or(error)
}
