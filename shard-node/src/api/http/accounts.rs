//! What a sender needs to know: its account, its next nonce and the fee.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use neurochain_shared::{Address, Amount, Total};
use serde::Serialize;
use utoipa::ToSchema;

use super::answer::{Answer, HttpError, Node};

#[derive(Serialize, ToSchema)]
pub struct Account {
    #[schema(value_type = String)]
    address: Address,
    shard: u32,
    /// The height that this answer is of.
    height: u64,
    /// Spendable.
    #[schema(value_type = String)]
    balance: Amount,
    nonce: u64,
    /// The first nonce that neither a block nor this node's mempool has used.
    next_nonce: u64,
    /// On its way out, and may still come back.
    #[schema(value_type = String)]
    locked: Amount,
    /// Prepared for this account, and may still be refunded to its sender.
    #[schema(value_type = String)]
    incoming: Total,
    /// How many of its keys must sign.
    threshold: usize,
    /// Each key's plain address. Until the account sets others, its own.
    #[schema(value_type = Vec<String>)]
    keys: Vec<Address>,
}

/// An account of this shard
#[utoipa::path(get, path = "/api/v1/accounts/{address}", tag = "accounts", params(("address" = String, Path)), responses(
    (status = 200, description = "An address that was never paid has an empty account", body = Account),
    (status = 400, description = "A mistyped address, or one of another shard", body = HttpError),
))]
pub async fn account(State(backend): Node, address: Result<Path<String>, PathRejection>) -> Answer<Account> {
    let address = backend.local_address(&address?)?;
    let (next_nonce, view) = backend.next_nonce(address).await?;
    let neurochain_shared::Account { balance, nonce, locked, incoming } = view.state.account(&address);
    let (shard, height) = (view.state.shard(), view.height());
    let keys = view.state.account_keys(&address);
    let (threshold, keys) = (keys.threshold(), keys.keys().collect());
    Ok(Json(Account { address, shard, height, balance, nonce, next_nonce, locked, incoming, threshold, keys }))
}

#[derive(Serialize, ToSchema)]
pub struct Fees {
    /// For each signature.
    #[schema(value_type = String)]
    base: Amount,
    #[schema(value_type = String)]
    per_output: Amount,
    #[schema(value_type = String)]
    per_byte: Amount,
}

/// The parts of the minimum fee
#[utoipa::path(get, path = "/api/v1/fees", tag = "accounts", responses((status = 200, description = "Those in force, which a vote can change at an epoch's end", body = Fees)))]
pub async fn fees(State(backend): Node) -> Json<Fees> {
    let parameters = *backend.view().state.parameters();
    Json(Fees { base: parameters.fee_base, per_output: parameters.fee_per_output, per_byte: parameters.fee_per_byte })
}
