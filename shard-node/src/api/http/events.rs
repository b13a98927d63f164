//! The event feed, a page at a time.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{Query, State};
use neurochain_proto::AccountEvent;
use neurochain_shared::Hash;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, Node};
use crate::api::backend::{ApiError, Backend};
use crate::api::feed::MAX_PAGE_EVENTS;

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
    /// Whether more blocks were ready. A page can be empty and still have more after it.
    more: bool,
}

/// One change to one account's spendable balance.
#[derive(Serialize, ToSchema)]
struct Event {
    /// Unique within the shard, and the same on every node.
    id: String,
    height: u64,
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
pub async fn events_of_many(State(backend): Node, body: Result<Bytes, BytesRejection>) -> Answer<Events> {
    let unexpected = |cause| ApiError::Malformed(format!("the body is not the JSON expected: {cause}"));
    let request = serde_json::from_slice(&body?).map_err(unexpected)?;
    page(&backend, request).await
}

async fn page(backend: &Arc<Backend>, EventsRequest { after, addresses, limit }: EventsRequest) -> Answer<Events> {
    let limit = limit.unwrap_or(MAX_PAGE_EVENTS);
    if !(1..=MAX_PAGE_EVENTS).contains(&limit) {
        return Err(ApiError::malformed(format!("limit is from 1 to {MAX_PAGE_EVENTS}")).into());
    }
    let filter = backend.event_filter(addresses)?;
    let height = backend.view().height();
    let page = backend.events(backend.event_cursor(&after.unwrap_or_default())?, filter, limit).await?;
    let events = page.events.into_iter().map(Event::from).collect();
    Ok(Json(Events { events, cursor: page.cursor.to_string(), more: page.cursor.height() <= height }))
}
