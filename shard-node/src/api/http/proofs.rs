//! Proofs, for clients that have no gRPC, such as web pages.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use borsh::BorshSerialize;
use neurochain_shared::{Hash, TransferState, encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, NoQuery, Node};
use crate::api::backend::ApiError;
use crate::api::feed::MAX_PAGE_EVENTS;
use crate::api::proofs::{ProvenEntry, last_restarts, prove_account, prove_parameters};
use crate::store::{EventProof, History, View};

/// The base64 of a value's canonical bytes, as docs/encoding.md gives them.
#[derive(Serialize, ToSchema)]
pub struct Canonical(String);

fn canonical(value: &impl BorshSerialize) -> Canonical {
    Canonical(BASE64_STANDARD.encode(encode(value)))
}

/// An entry of the state under the header's `prev_state_root`.
#[derive(Serialize, ToSchema)]
struct Entry {
    value: Canonical,
    state_proof: Canonical,
}

impl<T: BorshSerialize> From<ProvenEntry<T>> for Entry {
    fn from(ProvenEntry { value, proof }: ProvenEntry<T>) -> Self {
        Self { value: canonical(&value), state_proof: canonical(&proof) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct AccountWithProof {
    /// The newest block. The proof is of the state before it.
    height: u64,
    /// As of `height`, on this node's word.
    account: Canonical,
    keys: Canonical,
    /// The first nonce that neither a block nor this node's mempool has used.
    next_nonce: u64,
    /// Null before the first block.
    proof: Option<AccountProof>,
}

#[derive(Serialize, ToSchema)]
struct AccountProof {
    certified_header: Canonical,
    account: Entry,
    keys: Entry,
}

/// An account and its keys in the newest certified state
#[utoipa::path(get, path = "/api/v1/proofs/accounts/{address}", operation_id = "account_proof", tag = "proofs", params(("address" = String, Path)), responses(
    (status = 200, description = "An account of all zeros, or with only its first key, is proven by its absence", body = AccountWithProof),
    (status = 400, description = "A mistyped address, or one of another shard", body = HttpError),
))]
pub async fn account(
    State(backend): Node,
    _: NoQuery,
    address: Result<Path<String>, PathRejection>,
) -> Answer<AccountWithProof> {
    let address = backend.local_address(&address?)?;
    let (next_nonce, view) = backend.next_nonce(address).await?;
    let proving = move |_: &History, view: &View| {
        let proof = prove_account(view, address).map(|proof| AccountProof {
            certified_header: canonical(proof.certified),
            account: proof.account.into(),
            keys: proof.keys.into(),
        });
        let (account, keys) = (canonical(&view.state.account(&address)), canonical(&view.state.account_keys(&address)));
        Ok(AccountWithProof { height: view.height(), account, keys, next_nonce, proof })
    };
    Ok(Json(backend.read(&view, proving).await?))
}

#[derive(Serialize, ToSchema)]
pub struct ParametersWithProof {
    /// Null before the first block.
    proof: Option<ParametersProof>,
}

#[derive(Serialize, ToSchema)]
struct ParametersProof {
    certified_header: Canonical,
    parameters: Entry,
}

/// The parameters in the newest certified state, among them the fees
#[utoipa::path(get, path = "/api/v1/proofs/parameters", tag = "proofs", responses((status = 200, description = "The proof", body = ParametersWithProof)))]
pub async fn parameters(State(backend): Node, _: NoQuery) -> Answer<ParametersWithProof> {
    let proving = |_: &History, view: &View| {
        let proof = prove_parameters(view).map(|(certified, parameters)| ParametersProof {
            certified_header: canonical(certified),
            parameters: parameters.into(),
        });
        Ok(ParametersWithProof { proof })
    };
    Ok(Json(backend.read(&backend.view(), proving).await?))
}

#[derive(Serialize, ToSchema)]
pub struct TransactionWithProofs {
    /// On this node's word. Null if it has no record of the id, which never means unpaid.
    #[schema(value_type = Option<String>)]
    state: Option<TransferState>,
    /// Empty until it is in a block.
    proofs: Vec<ProvenEvents>,
}

#[derive(Serialize, ToSchema)]
pub struct ProvenEvents {
    /// Of the last block below, or of a later one whose parents lead to each.
    certified_header: Canonical,
    blocks: Vec<BlockEvents>,
}

#[derive(Serialize, ToSchema)]
struct BlockEvents {
    height: u64,
    /// Each an event with its Merkle proof against the `events_root` of this height.
    events: Vec<Canonical>,
}

impl From<EventProof> for ProvenEvents {
    fn from(EventProof { certified, blocks }: EventProof) -> Self {
        let block =
            |(height, events): (u64, Vec<_>)| BlockEvents { height, events: events.iter().map(canonical).collect() };
        Self { certified_header: canonical(&certified), blocks: blocks.into_iter().map(block).collect() }
    }
}

/// The events that included and settled a transaction of this shard
#[utoipa::path(get, path = "/api/v1/proofs/transactions/{id}", operation_id = "transaction_proofs", tag = "proofs", params(("id" = String, Path)), responses(
    (status = 200, description = "Also for an id that this node does not know", body = TransactionWithProofs),
    (status = 400, description = "A mistyped id", body = HttpError),
))]
pub async fn transaction(
    State(backend): Node,
    _: NoQuery,
    id: Result<Path<String>, PathRejection>,
) -> Answer<TransactionWithProofs> {
    let Some(found) = backend.transaction(id?.parse().map_err(ApiError::malformed)?).await? else {
        return Ok(Json(TransactionWithProofs { state: None, proofs: Vec::new() }));
    };
    let proofs = backend.prove_transaction(&found).await?.into_iter().map(Into::into).collect();
    Ok(Json(TransactionWithProofs { state: Some(found.into_parts().0.state), proofs }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventPlaces {
    height: u64,
    /// Up to 1,000, with commas between them. The feed's event `H-N` is event N / 2 of block H, rounded down.
    indexes: String,
}

/// Some events of one block, such as the deposits that the feed names
#[utoipa::path(get, path = "/api/v1/proofs/events", operation_id = "event_proofs", tag = "proofs", params(EventPlaces), responses(
    (status = 200, description = "The events in the order asked", body = ProvenEvents),
    (status = 404, description = "This node lacks the block, or the block has no such event", body = HttpError),
))]
pub async fn events(State(backend): Node, query: Result<Query<EventPlaces>, QueryRejection>) -> Answer<ProvenEvents> {
    let Query(EventPlaces { height, indexes }) = query?;
    let indexes = indexes.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>().ok();
    let problem = || ApiError::Malformed(format!("indexes is 1 to {MAX_PAGE_EVENTS} numbers with commas between them"));
    let indexes = indexes.filter(|indexes| indexes.len() <= MAX_PAGE_EVENTS).ok_or_else(problem)?;
    Ok(Json(backend.prove_events(height, indexes).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Heights {
    first_height: u64,
    last_height: u64,
    /// Also give the certificate of `last_height`.
    #[serde(default)]
    certify: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Headers {
    /// From `last_height` down. They end at `first_height`, after 4,096, or before a block that the node lacks.
    headers: Vec<Canonical>,
    /// On request, unless that block is pruned.
    certified_header: Option<Canonical>,
}

/// The headers that lead from a certified one down to an earlier block's
#[utoipa::path(get, path = "/api/v1/proofs/headers", tag = "proofs", params(Heights), responses((status = 200, description = "One page", body = Headers)))]
pub async fn headers(State(backend): Node, query: Result<Query<Heights>, QueryRejection>) -> Answer<Headers> {
    let Query(Heights { first_height, last_height, certify }) = query?;
    let (headers, certified) = backend.headers(first_height..=last_height, certify).await?;
    let (headers, certified_header) = (headers.iter().map(canonical).collect(), certified.as_ref().map(canonical));
    Ok(Json(Headers { headers, certified_header }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Trusted {
    /// The number of the set that the caller trusts. The default is 0, the genesis's.
    #[serde(default)]
    trusted_set: u64,
}

#[derive(Serialize, ToSchema)]
pub struct SetChanges {
    /// Oldest first. Ask again until none comes.
    set_changes: Vec<Canonical>,
}

/// The headers that changed the validator set, for following it from the genesis
#[utoipa::path(get, path = "/api/v1/proofs/set-changes", tag = "proofs", params(Trusted), responses((status = 200, description = "One page", body = SetChanges)))]
pub async fn set_changes(State(backend): Node, query: Result<Query<Trusted>, QueryRejection>) -> Answer<SetChanges> {
    let page = backend.set_changes(query?.trusted_set).await?;
    Ok(Json(SetChanges { set_changes: page.iter().map(|change| Canonical(BASE64_STANDARD.encode(change))).collect() }))
}

#[derive(Serialize, ToSchema)]
pub struct Restarts {
    /// This shard's own last restart, and the last one that it has accepted of each other shard.
    restarts: Vec<LastRestart>,
    /// Of each restart that this node has adopted, oldest first. Trust one only if its hash is one that you were given.
    headers: Vec<Canonical>,
}

#[derive(Serialize, ToSchema)]
struct LastRestart {
    shard: u32,
    height: u64,
    #[schema(value_type = String)]
    hash: Hash,
}

/// The restarts that this shard knows of
#[utoipa::path(get, path = "/api/v1/restarts", tag = "proofs", responses((status = 200, description = "On this node's word", body = Restarts)))]
pub async fn restarts(State(backend): Node, _: NoQuery) -> Json<Restarts> {
    let view = backend.view();
    let restarts = last_restarts(&view).map(|(shard, height, hash)| LastRestart { shard, height, hash }).collect();
    let adopted = backend.genesis.restarts_of(view.state.shard());
    Json(Restarts { restarts, headers: adopted.iter().map(|restart| canonical(&restart.block.header)).collect() })
}
