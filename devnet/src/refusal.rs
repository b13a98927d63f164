//! How the devnet's own ports refuse a request, and how its commands read that.

use std::path::Path;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{DevnetError, control, http_client};

/// A status, a code and a message. Its form is that of a node's errors.
pub(crate) struct Refusal(pub StatusCode, pub &'static str, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, code, message) = self;
        (status, Json(json!({ "error": { "code": code, "message": message, "retryable": false } }))).into_response()
    }
}

/// Posts to a port of the running devnet in `dir`, and blocks until it answers.
pub(crate) fn post<T: DeserializeOwned>(dir: &Path, url: &str, body: &impl Serialize) -> Result<T, DevnetError> {
    control::require_supervisor(dir)?;
    let request = http_client().post(url).config().timeout_global(None).build();
    let answer = request.send_json(body).and_then(|mut response| response.body_mut().read_json::<Value>());
    let answer = answer.map_err(|_| DevnetError::NotRunning(dir.into()))?;
    match answer["error"]["message"].as_str() {
        Some(message) => Err(DevnetError::Reported(message.into())),
        None => Ok(serde_json::from_value(answer).map_err(std::io::Error::from)?),
    }
}
