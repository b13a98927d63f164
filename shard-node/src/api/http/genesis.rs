//! The genesis file, for a client that knows only its hash.

use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use neurochain_files::genesis_text;
use tokio::sync::OnceCell;

use super::answer::{HttpError, NoQuery, Node};
use crate::api::backend::Backend;

/// They take about 27 MB, which stays in memory once a client has asked.
const MAX_ACCOUNTS: usize = 200_000;

type Text = Arc<OnceCell<Bytes>>;

pub fn route() -> MethodRouter<Arc<Backend>> {
    get(genesis).layer(Extension(Text::default()))
}

/// The genesis file. Trust it only if its hash is one that you were given
#[utoipa::path(get, path = "/api/v1/genesis", tag = "proofs", responses(
    (status = 200, description = "As docs/configuration.md describes it. `/health` has its hash", body = Object),
    (status = 404, description = "It has over 200,000 accounts", body = HttpError),
))]
pub async fn genesis(
    State(backend): Node,
    _: NoQuery,
    Extension(text): Extension<Text>,
) -> Result<impl IntoResponse, HttpError> {
    if backend.genesis.spec().accounts.len() > MAX_ACCOUNTS {
        let advice =
            format!("a node serves no genesis of over {MAX_ACCOUNTS} accounts: get the file from its operator");
        return Err(HttpError::new(StatusCode::NOT_FOUND, "too_large", advice));
    }
    let genesis = backend.genesis.clone();
    let writing = || backend.workers().for_clients.run(move || genesis_text(&genesis).into());
    Ok(([(header::CONTENT_TYPE, "application/json")], text.get_or_init(writing).await.clone()))
}
