//! Sending a transaction, and asking how far it has come.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use neurochain_shared::{Address, Amount, Hash, OutputStatus, RefundReason, TransactionStatus, TransferState};
use prost::Message;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::answer::{Answer, HttpError, Node};
use crate::api::backend::ApiError;

#[derive(Serialize, ToSchema)]
pub struct Transaction {
    #[schema(value_type = String)]
    id: Hash,
    /// That of its least advanced output, or `mixed` if they ended differently, or `expired`.
    #[schema(value_type = String)]
    state: TransferState,
    height: Option<u64>,
    #[schema(value_type = String)]
    fee: Amount,
    outputs: Vec<Output>,
}

#[derive(Serialize, ToSchema)]
struct Output {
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

/// A transaction, as its source shard tells it
#[utoipa::path(get, path = "/api/v1/transactions/{id}", tag = "transactions", params(("id" = String, Path)), responses(
    (status = 200, description = "The transaction", body = Transaction),
    (status = 404, description = "This node has no record of it, which never means unpaid", body = HttpError),
))]
pub async fn transaction(State(backend): Node, id: Result<Path<String>, PathRejection>) -> Answer<Transaction> {
    let id: Hash = id?.parse().map_err(ApiError::malformed)?;
    let unknown =
        || ApiError::Unknown(format!("this node has no record of {id}, which does not mean that it is unpaid"));
    let TransactionStatus { state, height, fee, outputs, .. } =
        backend.transaction(id).await?.ok_or_else(unknown)?.into_status();
    let output = |OutputStatus { to, amount, memo, state, deadline_height, settled_height, reason }| Output {
        to,
        amount,
        memo,
        state,
        deadline_height,
        settled_height,
        reason,
    };
    Ok(Json(Transaction { id, state, height, fee, outputs: outputs.into_iter().map(output).collect() }))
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
pub async fn submit(State(backend): Node, body: Result<Bytes, BytesRejection>) -> Answer<Submitted> {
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
