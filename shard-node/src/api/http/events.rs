//! The event feed and an account's history, a page at a time.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use neurochain_proto::AccountEvent;
use neurochain_shared::Hash;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, NoQuery, Node};
use crate::api::backend::{ApiError, Backend};
use crate::api::feed::{MAX_PAGE_EVENTS, page_limit};
use crate::api::records::HistoryRequest;

/// A mistyped filter must not pass for no filter.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// The last page's cursor, an event's id, or a height. Without it the feed starts at the genesis.
    after: Option<String>,
    /// Only these accounts, with commas between them. A URL holds 900; POST takes more.
    address: Option<String>,
    /// From 1 to 1,000, the default.
    limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsRequest {
    /// As for GET.
    after: Option<String>,
    /// Only these accounts, at most 10,000. Without any, all accounts.
    #[serde(default)]
    addresses: Vec<String>,
    /// From 1 to 1,000, the default.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Events {
    events: Vec<Event>,
    /// Where to go on. It also advances over blocks with no matching event.
    cursor: String,
    /// Whether to ask again at once. A page can be empty and still have more after it.
    more: bool,
}

/// One change to one account's spendable balance.
#[derive(Serialize, ToSchema)]
struct Event {
    /// Unique within the shard, and the same on every node.
    id: String,
    height: u64,
    /// Of its block, in Unix milliseconds. 0 for the genesis.
    time_ms: u64,
    address: String,
    /// Adding: `genesis`, `deposit`, `refund`, `reward`, `unbonded`. Subtracting: `payment`, `fee`, `stake`.
    kind: String,
    /// Signed.
    change: String,
    /// The sender of a deposit, or the recipient of a payment or of a refunded one.
    counterparty: Option<String>,
    #[schema(value_type = Option<String>)]
    transaction_id: Option<Hash>,
    output: Option<u32>,
    memo: String,
}

impl From<AccountEvent> for Event {
    fn from(event: AccountEvent) -> Self {
        Self {
            id: event.id,
            height: event.height,
            time_ms: event.time_ms,
            address: event.address,
            kind: event.kind,
            change: event.change.to_string(),
            counterparty: Some(event.counterparty).filter(|address| !address.is_empty()),
            transaction_id: event.transaction_id.as_slice().try_into().ok(),
            output: event.output,
            memo: event.memo,
        }
    }
}

/// Final balance changes, in order
#[utoipa::path(get, path = "/api/v1/events", tag = "accounts", params(EventsQuery), responses(
    (status = 200, description = "One page", body = Events),
    (status = 400, description = "A bad parameter, or a cursor far ahead of the chain", body = HttpError),
    (status = 410, description = "This node lacks the events after the cursor", body = HttpError),
    (status = 503, description = "This node may be far behind the cursor", body = HttpError),
))]
pub async fn events(State(backend): Node, query: Result<Query<EventsQuery>, QueryRejection>) -> Answer<Events> {
    let Query(EventsQuery { after, address, limit }) = query?;
    let addresses = address.iter().flat_map(|list| list.split(',')).map(Into::into).collect();
    page(&backend, EventsRequest { after, addresses, limit }).await
}

/// The same, for a filter that is too long for a URL
#[utoipa::path(post, path = "/api/v1/events", tag = "accounts", request_body = EventsRequest, responses(
    (status = 200, description = "One page", body = Events),
    (status = "default", description = "As for GET", body = HttpError),
))]
pub async fn events_of_many(State(backend): Node, _: NoQuery, body: Result<Bytes, BytesRejection>) -> Answer<Events> {
    let unexpected = |cause| ApiError::Malformed(format!("the body is not the JSON expected: {cause}"));
    let request = serde_json::from_slice(&body?).map_err(unexpected)?;
    page(&backend, request).await
}

async fn page(backend: &Arc<Backend>, EventsRequest { after, addresses, limit }: EventsRequest) -> Answer<Events> {
    let limit = page_limit(limit, MAX_PAGE_EVENTS)?;
    let filter = backend.event_filter(addresses)?;
    let height = backend.view().height();
    let page = backend.events(backend.event_cursor(&after.unwrap_or_default())?, filter, limit).await?;
    let events = page.events.into_iter().map(Event::from).collect();
    Ok(Json(Events { events, cursor: page.cursor.to_string(), more: page.cursor.height() <= height }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The last page's cursor, an event's id, or a height. Only what comes before it is given.
    before: Option<String>,
    /// From 1 to 1,000. The default is 100.
    limit: Option<usize>,
    /// The first time of a block to include, in Unix milliseconds.
    from_ms: Option<u64>,
    /// The last.
    to_ms: Option<u64>,
}

/// One account's events, newest first
#[utoipa::path(get, path = "/api/v1/accounts/{address}/history", tag = "accounts", params(("address" = String, Path), HistoryQuery), responses(
    (status = 200, description = "One page", body = Events),
    (status = 400, description = "A bad parameter, or an address of another shard", body = HttpError),
    (status = 404, description = "The cursor is past this node's height", body = HttpError),
    (status = 410, description = "This node lacks the blocks before the cursor", body = HttpError),
))]
pub async fn history(
    State(backend): Node,
    address: Result<Path<String>, PathRejection>,
    query: Result<Query<HistoryQuery>, QueryRejection>,
) -> Answer<Events> {
    let (Path(address), Query(HistoryQuery { before, limit, from_ms, to_ms })) = (address?, query?);
    let before = before.unwrap_or_default();
    let page = backend.history(HistoryRequest { address, before, limit, from_ms, to_ms }).await?;
    let events = page.events.into_iter().map(Event::from).collect();
    Ok(Json(Events { events, cursor: page.cursor.to_string(), more: page.more }))
}
