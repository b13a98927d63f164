//! The transfers between shards that a block ends. No transaction of that block shows them.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use neurochain_shared::{Address, Amount, Event, Hash, TransferState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, Node};
use super::chain::no_block;
use crate::api::backend::ApiError;
use crate::store::{History, View};

const MAX_TRANSFERS: usize = 1_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TransfersQuery {
    /// How many to leave out at the start.
    #[serde(default)]
    skip: usize,
    /// From 0 to 1,000, the default.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Transfers {
    /// From other shards, in the whole block.
    credited: usize,
    /// At their deadline, in the whole block.
    refunded: usize,
    transfers: Vec<Transfer>,
}

#[derive(Serialize, ToSchema)]
struct Transfer {
    /// `credited` or `refunded`.
    #[schema(value_type = String)]
    state: TransferState,
    #[schema(value_type = String)]
    transaction_id: Hash,
    output: u16,
    #[schema(value_type = String)]
    from: Address,
    #[schema(value_type = String)]
    to: Address,
    #[schema(value_type = String)]
    amount: Amount,
    memo: String,
}

/// The transfers that a block credited from other shards, or refunded at their deadline
#[utoipa::path(get, path = "/api/v1/blocks/{height}/transfers", tag = "chain", params(("height" = u64, Path), TransfersQuery), responses(
    (status = 200, description = "In the block's order", body = Transfers),
    (status = 404, description = "This node has no such block", body = HttpError),
))]
pub async fn transfers(
    State(backend): Node,
    height: Result<Path<u64>, PathRejection>,
    query: Result<Query<TransfersQuery>, QueryRejection>,
) -> Answer<Transfers> {
    let (Path(height), Query(TransfersQuery { skip, limit }), view) = (height?, query?, backend.view());
    let limit = limit.unwrap_or(MAX_TRANSFERS);
    if limit > MAX_TRANSFERS {
        return Err(ApiError::malformed(format!("limit is at most {MAX_TRANSFERS}; page on with skip=N")).into());
    }
    let read = move |history: &History, view: &View| {
        let block = history.events(height)?.filter(|_| height <= view.height());
        Ok(block.map(|block| page(&block.events, skip, limit)))
    };
    Ok(Json(backend.read(&view, read).await?.ok_or_else(|| no_block(&view, height))?))
}

fn page(events: &[Event], skip: usize, limit: usize) -> Transfers {
    let ended = events.iter().filter_map(|event| match event {
        Event::Credited { transfer, .. } => Some((TransferState::Credited, transfer)),
        Event::Refunded { transfer, .. } => Some((TransferState::Refunded, transfer)),
        _ => None,
    });
    let count = |wanted| ended.clone().filter(|(state, _)| *state == wanted).count();
    let transfers = ended.clone().skip(skip).take(limit).map(|(state, transfer)| Transfer {
        state,
        transaction_id: transfer.transaction,
        output: transfer.output,
        from: transfer.from,
        to: transfer.to,
        amount: transfer.amount,
        memo: transfer.memo.clone(),
    });
    Transfers {
        credited: count(TransferState::Credited),
        refunded: count(TransferState::Refunded),
        transfers: transfers.collect(),
    }
}
