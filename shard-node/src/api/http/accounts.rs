//! What a sender needs to know: its account, its nonces and the fee.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use neurochain_shared::{Address, Amount, Hash, Total};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, NoQuery, Node};

/// At a past height it has only `address`, `shard`, `height` and `balance`.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    nonce: Option<u64>,
    /// The first nonce that neither a block nor this node's mempool has used.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_nonce: Option<u64>,
    /// On its way out, and may still come back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    locked: Option<Amount>,
    /// Prepared for this account, and may still be refunded to its sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    incoming: Option<Total>,
    /// How many of its keys must sign.
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<usize>,
    /// Each key's plain address. Until the account sets others, its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    keys: Option<Vec<Address>>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AccountQuery {
    /// Give the balance after this block. 0 is the genesis.
    height: Option<u64>,
}

/// An account of this shard
#[utoipa::path(get, path = "/api/v1/accounts/{address}", tag = "accounts", params(("address" = String, Path), AccountQuery), responses(
    (status = 200, description = "An address that was never paid has an empty account", body = Account),
    (status = 400, description = "A bad parameter, a mistyped address, or one of another shard", body = HttpError),
    (status = 404, description = "The height is past this node's", body = HttpError),
    (status = 410, description = "This node lacks the blocks that the balance at that height needs", body = HttpError),
))]
pub async fn account(
    State(backend): Node,
    address: Result<Path<String>, PathRejection>,
    query: Result<Query<AccountQuery>, QueryRejection>,
) -> Answer<Account> {
    let (address, shard) = (backend.local_address(&address?)?, backend.view().state.shard());
    if let Some(height) = query?.height {
        let balance = backend.past_balance(address, height).await?;
        let (nonce, next_nonce, locked, incoming, threshold, keys) = Default::default();
        return Ok(Json(Account {
            address,
            shard,
            height,
            balance,
            nonce,
            next_nonce,
            locked,
            incoming,
            threshold,
            keys,
        }));
    }
    let (next_nonce, view) = backend.next_nonce(address).await?;
    let (account, keys) = (view.state.account(&address), view.state.account_keys(&address));
    Ok(Json(Account {
        address,
        shard,
        height: view.height(),
        balance: account.balance,
        nonce: Some(account.nonce),
        next_nonce: Some(next_nonce),
        locked: Some(account.locked),
        incoming: Some(account.incoming),
        threshold: Some(keys.threshold()),
        keys: Some(keys.keys().collect()),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct NonceUse {
    /// Its id. No other transaction with this nonce can ever run.
    #[schema(value_type = String)]
    transaction: Hash,
    height: u64,
}

/// Which transaction used a nonce
#[utoipa::path(get, path = "/api/v1/accounts/{address}/nonces/{nonce}", tag = "accounts", params(("address" = String, Path), ("nonce" = u64, Path)), responses(
    (status = 200, description = "The transaction and its block", body = NonceUse),
    (status = 404, description = "No block has used it yet", body = HttpError),
    (status = 410, description = "A block that this node lacks has used it", body = HttpError),
))]
pub async fn nonce(
    State(backend): Node,
    _: NoQuery,
    path: Result<Path<(String, u64)>, PathRejection>,
) -> Answer<NonceUse> {
    let Path((address, nonce)) = path?;
    let (transaction, height) = backend.nonce_user(&address, nonce).await?;
    Ok(Json(NonceUse { transaction, height }))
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
pub async fn fees(State(backend): Node, _: NoQuery) -> Json<Fees> {
    let parameters = *backend.view().state.parameters();
    Json(Fees { base: parameters.fee_base, per_output: parameters.fee_per_output, per_byte: parameters.fee_per_byte })
}
