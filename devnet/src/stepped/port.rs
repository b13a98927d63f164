//! The control port, and the client that the commands use.
//!
//! It listens on loopback. A page in a browser reaches loopback too, so it obeys only pages from this machine.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, HOST, ORIGIN};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use neurochain_server::{Origins, Protocol, Server};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use super::network::{ControlError, Network};
use super::{Control, Standing};
use crate::refusal::{self, Refusal};
use crate::{DevnetError, Layout};

const MAX_CONNECTIONS: usize = 64;
const MAX_BODY_BYTES: usize = 16 << 10;
const CONTROLS: [&str; 9] = ["advance", "settle", "hold", "drop", "repeat", "release", "save", "revert", "status"];

/// Has the stepped devnet of `dir` carry out a control, and blocks until it has.
pub fn send(dir: &Path, control: &Control) -> Result<Standing, DevnetError> {
    let base = Layout::read(dir)?.control.ok_or_else(|| DevnetError::NoControls(dir.into()))?;
    let tagged = json!(control);
    let (name, body) = tagged.as_object().and_then(|tagged| tagged.iter().next()).expect("it is tagged by its name");
    refusal::post(dir, &format!("{base}/{name}"), body)
}

pub(super) async fn serve(listener: TcpListener, network: Network) {
    let routes = Router::new()
        .fallback(obey)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn(only_from_this_machine))
        .with_state(Arc::new(Mutex::new(network)));
    let origins = Origins::default();
    let server = Server { protocol: Protocol::Http, tls: None, max_connections: MAX_CONNECTIONS, rate: 0, origins };
    server.serve(listener, routes).await;
}

/// One control at a time, in the order of their arrival.
async fn obey(
    State(network): State<Arc<Mutex<Network>>>,
    method: Method,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Standing>, Refusal> {
    let body = body.map_err(|cause| Refusal(cause.status(), "malformed", cause.body_text()))?;
    let control = parse(&method, uri, &body)?;
    Ok(Json(network.lock().await.obey(control).await?))
}

fn parse(method: &Method, uri: Uri, body: &[u8]) -> Result<Control, Refusal> {
    let malformed = |cause: String| Refusal(StatusCode::BAD_REQUEST, "malformed", cause);
    let name = uri.path().trim_start_matches('/');
    if !CONTROLS.contains(&name) {
        let message = format!("no such control; the paths are /{}", CONTROLS.join(", /"));
        return Err(Refusal(StatusCode::NOT_FOUND, "not_found", message));
    }
    // Any page can have a browser send a GET that names no origin.
    if method != Method::POST && (method != Method::GET || name != "status") {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", format!("/{name} takes POST")));
    }
    if uri.query().is_some() {
        return Err(malformed("a control takes its fields as JSON in the body, and no query".into()));
    }
    let fields = if body.trim_ascii().is_empty() { Ok(json!({})) } else { serde_json::from_slice(body) };
    let control = fields.and_then(|fields| serde_json::from_value(json!({ name: fields })));
    control.map_err(|cause| malformed(format!("the body is not the JSON that /{name} takes: {cause}")))
}

/// The `Host` counts too, since a foreign name can be made to resolve to this machine.
async fn only_from_this_machine(request: Request, next: Next) -> Response {
    let origin = request.headers().get(ORIGIN).cloned();
    if !origin.iter().chain(request.headers().get(HOST)).all(names_this_machine) {
        let message = "the controls take requests only from this machine's programs, and its pages on localhost";
        return Refusal(StatusCode::FORBIDDEN, "foreign_origin", message.into()).into_response();
    }
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = if is_preflight { StatusCode::NO_CONTENT.into_response() } else { next.run(request).await };
    if let Some(origin) = origin {
        let allowed = HeaderValue::from_static("content-type");
        response.headers_mut().extend([(ACCESS_CONTROL_ALLOW_ORIGIN, origin), (ACCESS_CONTROL_ALLOW_HEADERS, allowed)]);
    }
    response
}

fn names_this_machine(header: &HeaderValue) -> bool {
    let is_loopback = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let uri = Uri::try_from(header.as_bytes());
    uri.is_ok_and(|uri| uri.host().is_some_and(|host| host.eq_ignore_ascii_case("localhost") || is_loopback(host)))
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        let (status, code) = match error {
            ControlError::NoSuchSave(_) => (StatusCode::NOT_FOUND, "unknown"),
            ControlError::Unsettled | ControlError::TooManySaves => (StatusCode::CONFLICT, "limit"),
            ControlError::Shard(_) | ControlError::Journals(_) => (StatusCode::INTERNAL_SERVER_ERROR, "failed"),
            _ => (StatusCode::BAD_REQUEST, "malformed"),
        };
        Self(status, code, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_this_machine() {
        let is_local = |text| names_this_machine(&HeaderValue::from_static(text));
        for local in ["http://localhost:5173", "https://127.0.0.1", "http://[::1]:80", "localhost:1", "127.0.0.1:1"] {
            assert!(is_local(local), "{local}");
        }
        for foreign in ["null", "", "https://example.com", "http://localhost.example", "127.0.0.1.example:1"] {
            assert!(!is_local(foreign), "{foreign}");
        }
    }

    #[test]
    fn a_control_is_a_post_whose_body_has_only_its_fields() {
        let parsed = |method, path, body: &str| {
            parse(&method, Uri::from_static(path), body.as_bytes()).map_err(|refusal| refusal.0.as_u16())
        };
        assert_eq!(parsed(Method::POST, "/advance", r#"{"shard":1}"#), Ok(Control::Advance { shard: 1, blocks: 1 }));
        assert_eq!(parsed(Method::POST, "/revert", "\n"), Ok(Control::Revert { name: None }));
        assert_eq!(parsed(Method::GET, "/status", ""), Ok(Control::Status {}));
        assert_eq!(parsed(Method::GET, "/revert", ""), Err(405));
        assert_eq!(parsed(Method::POST, "/mine", ""), Err(404));
        assert_eq!(parsed(Method::POST, "/revert?name=a", ""), Err(400));
        assert_eq!(parsed(Method::POST, "/advance", r#"{"shard":1,"block":9}"#), Err(400));
    }
}
