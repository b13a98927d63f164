//! The HTTP server: JSON for people and scripts, metrics for monitors, and its own description.

mod accounts;
mod answer;
mod chain;
mod channels;
mod delegations;
mod events;
mod genesis;
mod health;
mod proofs;
mod transactions;
mod transfers;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use utoipa::OpenApi;

use self::answer::{HttpError, Node};
use super::backend::Backend;

/// Ten times the largest transaction.
const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "NeuroChain node",
        description = "One shard's public API. An amount is a decimal string of uNRO, and a hash is lower-case hex."
    ),
    paths(
        health::health,
        health::signing,
        chain::validators,
        chain::blocks,
        chain::block,
        transfers::transfers,
        chain::slashes,
        channels::channels,
        accounts::account,
        accounts::nonce,
        accounts::fees,
        delegations::delegations,
        transactions::transaction,
        transactions::submit,
        events::events,
        events::events_of_many,
        events::history,
        genesis::genesis,
        proofs::account,
        proofs::parameters,
        proofs::transaction,
        proofs::events,
        proofs::headers,
        proofs::set_changes,
        proofs::restarts,
        metrics,
    )
)]
struct Description;

pub(super) fn routes(backend: Arc<Backend>) -> Router {
    Router::new()
        .route("/health", get(health::health))
        .route("/health/signing", get(health::signing))
        .route("/api/v1/validators", get(chain::validators))
        .route("/api/v1/blocks", get(chain::blocks))
        .route("/api/v1/blocks/{height}", get(chain::block))
        .route("/api/v1/blocks/{height}/transfers", get(transfers::transfers))
        .route("/api/v1/slashing/history", get(chain::slashes))
        .route("/api/v1/channels", get(channels::channels))
        .route("/api/v1/accounts/{address}", get(accounts::account))
        .route("/api/v1/accounts/{address}/delegations", get(delegations::delegations))
        .route("/api/v1/accounts/{address}/history", get(events::history))
        .route("/api/v1/accounts/{address}/nonces/{nonce}", get(accounts::nonce))
        .route("/api/v1/fees", get(accounts::fees))
        .route("/api/v1/transactions/{id}", get(transactions::transaction))
        .route("/api/v1/transactions", post(transactions::submit))
        .route("/api/v1/events", get(events::events).post(events::events_of_many))
        .route("/api/v1/genesis", genesis::route())
        .route("/api/v1/restarts", get(proofs::restarts))
        .route("/api/v1/proofs/accounts/{address}", get(proofs::account))
        .route("/api/v1/proofs/parameters", get(proofs::parameters))
        .route("/api/v1/proofs/transactions/{id}", get(proofs::transaction))
        .route("/api/v1/proofs/events", get(proofs::events))
        .route("/api/v1/proofs/headers", get(proofs::headers))
        .route("/api/v1/proofs/set-changes", get(proofs::set_changes))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || Json(Description::openapi())))
        .merge(super::explorer::routes(&backend.directory))
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "not_found", "no such path; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "this path takes another method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(backend)
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "monitoring", responses((status = 200, description = "OpenMetrics text", body = String)))]
async fn metrics(State(backend): Node) -> impl IntoResponse {
    let text =
        backend.metrics.render(&backend.health(), &backend.view().state, &backend.gaps(), backend.min_validators);
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
