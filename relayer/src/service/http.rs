//! `/health` and `/metrics`. Both ask the running loop, so neither can answer for one that hangs.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::metrics::Metrics;
use crate::{RouteState, RouteStatus};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Question = oneshot::Sender<Vec<RouteStatus>>;

#[derive(Clone)]
struct Source {
    questions: mpsc::Sender<Question>,
    metrics: Arc<Metrics>,
}

#[derive(Serialize)]
struct Health {
    status: RouteState,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    routes: Vec<RouteStatus>,
}

#[derive(Serialize)]
struct Failure {
    error: Problem,
}

#[derive(Serialize)]
struct Problem {
    code: &'static str,
    message: &'static str,
}

type HttpError = (StatusCode, Json<Failure>);

pub fn router(questions: mpsc::Sender<Question>, metrics: Arc<Metrics>) -> Router {
    const SERVED: &str = "a relayer serves GET /health and GET /metrics";
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(scrape))
        .fallback(async || http_error(StatusCode::NOT_FOUND, "not_found", SERVED))
        .method_not_allowed_fallback(async || http_error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", SERVED))
        .with_state(Source { questions, metrics })
}

async fn health(State(source): State<Source>) -> Result<Response, HttpError> {
    let routes = source.routes().await?;
    let status = routes.iter().map(|route| route.status).max().unwrap_or(RouteState::Ok);
    let worst = routes.iter().find(|route| route.status == status);
    let reason = worst.and_then(|worst| Some(format!("{}: {}", worst.route, worst.reason.as_ref()?)));
    let code = if status == RouteState::Ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Ok((code, Json(Health { status, reason, routes })).into_response())
}

async fn scrape(State(source): State<Source>) -> Result<Response, HttpError> {
    let text = source.metrics.render(&source.routes().await?);
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

impl Source {
    async fn routes(&self) -> Result<Vec<RouteStatus>, HttpError> {
        let (question, answer) = oneshot::channel();
        // A question that is not taken is dropped, which the answer shows.
        let _ = self.questions.try_send(question);
        answer.await.map_err(|_| http_error(StatusCode::SERVICE_UNAVAILABLE, "busy", "too many requests are waiting"))
    }
}

fn http_error(status: StatusCode, code: &'static str, message: &'static str) -> HttpError {
    (status, Json(Failure { error: Problem { code, message } }))
}
