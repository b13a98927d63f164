//! What every handler takes and gives. Errors have one form, also those that the framework finds.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::backend::{ApiError, Backend, Refused};

pub type Node = State<Arc<Backend>>;
pub type Answer<T> = Result<Json<T>, HttpError>;

#[derive(Serialize, ToSchema)]
pub struct HttpError {
    #[serde(skip)]
    status: StatusCode,
    error: Cause,
}

#[derive(Serialize, ToSchema)]
struct Cause {
    /// A stable name, such as `wrong_shard`.
    code: &'static str,
    message: String,
    /// Whether the same request can succeed later.
    retryable: bool,
}

impl HttpError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, error: Cause { code, message: message.into(), retryable: false } }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<Refused> for HttpError {
    fn from(Refused { code, message, retryable }: Refused) -> Self {
        let status = match code {
            "unknown" => StatusCode::NOT_FOUND,
            "cursor_gone" => StatusCode::GONE,
            _ if retryable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, error: Cause { code, message, retryable } }
    }
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        Refused::from(error).into()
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
