//! What every handler takes and gives. Errors have one form, also those that the framework finds.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use neurochain_shared::{Refusal, RefusalCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::backend::{ApiError, Backend};
use crate::handle::Unavailable;

pub type Node = State<Arc<Backend>>;
pub type Answer<T> = Result<Json<T>, HttpError>;

/// For a route that takes no query, so that one is not ignored.
pub struct NoQuery;

impl<S: Sync> FromRequestParts<S> for NoQuery {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, HttpError> {
        match parts.uri.query().filter(|query| !query.is_empty()) {
            Some(query) => {
                Err(ApiError::malformed(format!("this request takes no query, and has `{query:.100}`")).into())
            }
            None => Ok(Self),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct HttpError {
    #[serde(skip)]
    status: StatusCode,
    error: Cause,
}

#[derive(Serialize, ToSchema)]
struct Cause {
    /// A stable name, such as `wrong_shard`.
    code: String,
    message: String,
    /// Whether the same request can succeed later.
    retryable: bool,
}

impl HttpError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, error: Cause { code: code.into(), message: message.into(), retryable: false } }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<Refusal> for HttpError {
    fn from(Refusal { code, message, retryable }: Refusal) -> Self {
        let status = match code {
            RefusalCode::Unknown | RefusalCode::HeightAhead => StatusCode::NOT_FOUND,
            RefusalCode::CursorGone | RefusalCode::BlocksMissing => StatusCode::GONE,
            _ if retryable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, error: Cause { code: code.to_string(), message, retryable } }
    }
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        Refusal::from(error).into()
    }
}

impl From<Unavailable> for HttpError {
    fn from(cause: Unavailable) -> Self {
        Refusal::from(cause).into()
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for HttpError {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), "malformed", rejection.body_text())
            }
        }
    )*};
}
from_rejections!(BytesRejection, PathRejection, QueryRejection);
