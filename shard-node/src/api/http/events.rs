//! The event feed, a page at a time.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use neurochain_proto::AccountEvent;
use neurochain_shared::Hash;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, Node};
use crate::api::backend::ApiError;
use crate::api::feed::MAX_PAGE_EVENTS;

/// A mistyped filter must not pass for no filter.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// The last page's cursor, an event's id, or a height. Without it the feed starts at the genesis.
    after: Option<String>,
    /// Only these accounts, with commas between them.
    address: Option<String>,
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
    (status = 400, description = "A bad parameter", body = HttpError),
    (status = 410, description = "This node lacks the events after the cursor", body = HttpError),
))]
pub async fn events(State(backend): Node, query: Result<Query<EventsQuery>, QueryRejection>) -> Answer<Events> {
    let Query(EventsQuery { after, address, limit }) = query?;
    let limit = limit.unwrap_or(MAX_PAGE_EVENTS);
    if !(1..=MAX_PAGE_EVENTS).contains(&limit) {
        return Err(ApiError::malformed(format!("limit is from 1 to {MAX_PAGE_EVENTS}")).into());
    }
    let filter = backend.event_filter(address.iter().flat_map(|list| list.split(',')))?;
    let height = backend.view().height();
    let page = backend.events(after.unwrap_or_default().parse()?, filter, limit).await?;
    let events = page.events.into_iter().map(Event::from).collect();
    Ok(Json(Events { events, cursor: page.cursor.to_string(), more: page.cursor.height() <= height }))
}
