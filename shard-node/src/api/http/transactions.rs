//! Sending a transaction, and asking how far it has come.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use neurochain_shared::{
    Address, Amount, Hash, OutputStatus, RefundReason, Total, TransactionStatus, Transfer, TransferState,
};
use prost::Message;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::answer::{Answer, HttpError, NoQuery, Node};
use crate::api::backend::ApiError;
use crate::handle::Found;
use crate::outline::{ActionKind, Outline};
use crate::store::Credit;

#[derive(Serialize, ToSchema)]
pub struct Transaction {
    #[schema(value_type = String)]
    id: Hash,
    /// That of its least advanced output, or `mixed` if they ended differently, or `expired`.
    #[schema(value_type = String)]
    state: TransferState,
    /// `sender` on the sender's shard. A `recipient`'s shard knows only the outputs that it credited, and gives its
    /// own height and time, and no nonce or fee.
    #[schema(value_type = String)]
    side: Side,
    height: Option<u64>,
    /// Of its block, in Unix milliseconds.
    time_ms: Option<u64>,
    #[schema(value_type = String)]
    sender: Address,
    nonce: Option<u64>,
    /// Such as `payment` or `stake`. Null if this node does not know.
    #[schema(value_type = Option<String>)]
    kind: Option<ActionKind>,
    /// Where the action names one. For a payment, the sum of `outputs`.
    #[schema(value_type = Option<String>)]
    amount: Option<Total>,
    #[schema(value_type = Option<String>)]
    fee: Option<Amount>,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Sender,
    Recipient,
}

#[derive(Serialize, ToSchema)]
struct Output {
    /// Its place among all the transaction's outputs, which an event gives as `output`.
    index: u16,
    #[schema(value_type = String)]
    to: Address,
    #[schema(value_type = String)]
    amount: Amount,
    #[serde(skip_serializing_if = "String::is_empty")]
    memo: String,
    /// `pending`, `locked`, `committed`, `credited` or `refunded`.
    #[schema(value_type = String)]
    state: TransferState,
    /// The height at which a lock is refunded unless it has committed.
    deadline_height: Option<u64>,
    /// The height of its commit or refund.
    settled_height: Option<u64>,
    /// Of a refund: `timeout`, `backlog` or `limit`.
    #[schema(value_type = Option<String>)]
    reason: Option<RefundReason>,
}

impl From<Found> for Transaction {
    fn from(found: Found) -> Self {
        let (TransactionStatus { id, state, height, fee, outputs }, Outline { sender, nonce, action }, time_ms) =
            found.into_parts();
        let output = |(index, OutputStatus { to, amount, memo, state, deadline_height, settled_height, reason })| {
            Output { index, to, amount, memo, state, deadline_height, settled_height, reason }
        };
        let (kind, amount) = (action.map(|action| action.kind), action.and_then(|action| action.amount));
        let (nonce, fee, outputs) = (Some(nonce), Some(fee), (0..).zip(outputs).map(output).collect());
        Self { id, state, side: Side::Sender, height, time_ms, sender, nonce, kind, amount, fee, outputs }
    }
}

impl Transaction {
    fn credited(id: Hash, Credit { height, time_ms, sender, transfers }: Credit) -> Self {
        let (state, height) = (TransferState::Credited, Some(height));
        let output = |Transfer { output: index, to, amount, memo, .. }| Output {
            index,
            to,
            amount,
            memo,
            state,
            deadline_height: None,
            settled_height: height,
            reason: None,
        };
        Self {
            id,
            state,
            side: Side::Recipient,
            height,
            time_ms: Some(time_ms),
            sender,
            nonce: None,
            kind: Some(ActionKind::Payment),
            amount: Some(transfers.iter().map(|transfer| transfer.amount).sum()),
            fee: None,
            outputs: transfers.into_iter().map(output).collect(),
        }
    }
}

/// A transaction of this shard, or what this shard has credited of another's
#[utoipa::path(get, path = "/api/v1/transactions/{id}", tag = "transactions", params(("id" = String, Path)), responses(
    (status = 200, description = "The transaction", body = Transaction),
    (status = 404, description = "This node has no record of it, which never means unpaid", body = HttpError),
))]
pub async fn transaction(
    State(backend): Node,
    _: NoQuery,
    id: Result<Path<String>, PathRejection>,
) -> Answer<Transaction> {
    let id: Hash = id?.parse().map_err(ApiError::malformed)?;
    Ok(Json(match backend.transaction(id).await? {
        Some(found) => found.into(),
        None => Transaction::credited(id, backend.credit(id).await?),
    }))
}

#[derive(Deserialize, ToSchema)]
pub struct Submission {
    /// The base64 of its protobuf bytes.
    transaction: String,
}

#[derive(Serialize, ToSchema)]
pub struct Submitted {
    #[schema(value_type = String)]
    id: Hash,
}

/// Send a signed transaction. Sending it again is harmless
#[utoipa::path(post, path = "/api/v1/transactions", tag = "transactions", request_body = Submission, responses(
    (status = 200, description = "It is in the mempool or already in a block", body = Submitted),
    (status = 400, description = "It is refused", body = HttpError),
    (status = 503, description = "It is refused for now", body = HttpError),
))]
pub async fn submit(State(backend): Node, _: NoQuery, body: Result<Bytes, BytesRejection>) -> Answer<Submitted> {
    let not = |what: &str, cause: &dyn std::error::Error| ApiError::Malformed(format!("{what}: {cause}"));
    let submission: Submission =
        serde_json::from_slice(&body?).map_err(|cause| not("the body is not the JSON expected", &cause))?;
    let bytes =
        BASE64_STANDARD.decode(submission.transaction).map_err(|cause| not("the transaction is not base64", &cause))?;
    let message = neurochain_proto::Transaction::decode(&*bytes)
        .map_err(|cause| not("the transaction is not protobuf", &cause))?;
    let transaction = neurochain_shared::Transaction::try_from(message).map_err(ApiError::malformed)?;
    let id = transaction.id();
    backend.submit(&[transaction]).await.into_iter().collect::<Result<(), _>>()?;
    Ok(Json(Submitted { id }))
}
