//! The shard as a whole: validators, blocks and slashes.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use neurochain_shared::{Address, Amount, Event, Hash};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, NoQuery, Node};
use crate::api::backend::{ApiError, validator_messages};
use crate::store::{BlockSummary, History, View};

const DEFAULT_BLOCKS: u64 = 20;
const MAX_BLOCKS: u64 = 1_000;
const MAX_SLASHES: usize = 1_000;

fn fraction(basis_points: u32) -> f64 {
    f64::from(basis_points) / 10_000.0
}

#[derive(Serialize, ToSchema)]
pub struct Validators {
    height: u64,
    validators: Vec<Validator>,
}

#[derive(Serialize, ToSchema)]
struct Validator {
    address: String,
    /// Its own text, which is neither unique nor checked. Empty if it has set none.
    name: String,
    /// Its own.
    #[schema(value_type = String)]
    stake: Amount,
    /// Delegated to it, and not on its way out.
    #[schema(value_type = String)]
    delegated: Amount,
    delegators: u64,
    /// The part of its delegators' rewards that it keeps, in ten-thousandths.
    commission_bps: u32,
    commission_rise: Option<CommissionRise>,
    /// Whether it is in the set.
    active: bool,
    /// Whether it is in the set, and one of the last three blocks recorded its precommit.
    voting: bool,
    /// The latest blocks in a row that lack its precommit, up to 100. 0 outside the set.
    blocks_missed: u32,
    #[schema(value_type = String)]
    voting_power: Amount,
    #[schema(value_type = String)]
    unbonding: Amount,
    jailed_until: Option<u64>,
    /// The share of its last 100 blocks whose precommit the chain recorded, from 0 to 1.
    trust_score: f64,
    blocks_proposed: u64,
    votes: u64,
    /// Why it is not in the set, and when it will be.
    standing: String,
    /// What else is due for it and held back, and why.
    waits: Vec<String>,
    /// Of the key in force.
    #[schema(value_type = String)]
    consensus_key_hash: Option<Hash>,
    /// Of a key that is registered and waits for the next epoch.
    #[schema(value_type = Option<String>)]
    next_consensus_key_hash: Option<Hash>,
}

/// A commission that is announced and not yet in force.
#[derive(Serialize, ToSchema)]
struct CommissionRise {
    bps: u32,
    first_height: u64,
}

/// Every registered validator
#[utoipa::path(get, path = "/api/v1/validators", tag = "chain", responses((status = 200, description = "By address", body = Validators)))]
pub async fn validators(State(backend): Node, _: NoQuery) -> Answer<Validators> {
    let view = backend.view();
    let messages = backend.read(&view, |_, view| Ok(validator_messages(&view.state))).await?;
    let not_voting = view.state.margin().not_voting;
    let validators = view.state.validators().zip(messages).map(|((address, _), message)| Validator {
        voting: message.active && !not_voting.contains(&address),
        blocks_missed: if message.active { view.state.participation_of(&address).missed_in_a_row() } else { 0 },
        address: message.address,
        name: message.name,
        stake: Amount(message.stake),
        delegated: Amount(message.delegated),
        delegators: message.delegators,
        commission_bps: message.commission_bps,
        commission_rise: message
            .commission_rise
            .map(|rise| CommissionRise { bps: rise.bps, first_height: rise.first_height }),
        active: message.active,
        voting_power: Amount(message.voting_power),
        unbonding: Amount(message.unbonding),
        jailed_until: message.jailed_until,
        trust_score: fraction(message.trust_score_bps),
        blocks_proposed: message.blocks_proposed,
        votes: message.votes,
        standing: message.standing,
        waits: message.waits,
        consensus_key_hash: message.consensus_key_hash.as_slice().try_into().ok(),
        next_consensus_key_hash: message.next_consensus_key_hash.as_slice().try_into().ok(),
    });
    Ok(Json(Validators { height: view.height(), validators: validators.collect() }))
}

#[derive(Serialize, ToSchema)]
pub struct Blocks {
    blocks: Vec<Block>,
}

#[derive(Serialize, ToSchema)]
pub struct Block {
    height: u64,
    /// The round in which its proposer built it.
    round: u32,
    #[schema(value_type = String)]
    hash: Hash,
    #[schema(value_type = String)]
    proposer: Address,
    /// Unix milliseconds.
    time_ms: u64,
    tx_count: u32,
    /// All that it did, as proofs count it. 0 for an empty block.
    event_count: u32,
    #[schema(value_type = String)]
    tx_root: Hash,
    #[schema(value_type = String)]
    prev_state_root: Hash,
    #[schema(value_type = String)]
    state_root: Hash,
    /// The trust scores at this block. Empty if the node skipped it with a snapshot, and has it from a peer.
    oracle_decisions: Vec<Score>,
    /// Their ids. Left out of lists of blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    transactions: Option<Vec<Hash>>,
}

#[derive(Serialize, ToSchema)]
struct Score {
    #[schema(value_type = String)]
    validator: Address,
    trust_score: f64,
}

impl From<BlockSummary> for Block {
    fn from(BlockSummary { header, state_root, transactions, trust_scores, .. }: BlockSummary) -> Self {
        let score = |(validator, score): (Address, u16)| Score { validator, trust_score: fraction(score.into()) };
        Self {
            height: header.height,
            round: header.round,
            hash: header.hash(),
            proposer: header.proposer,
            time_ms: header.time_ms,
            tx_count: transactions,
            event_count: header.events_root.leaves,
            tx_root: header.tx_root.hash,
            prev_state_root: header.prev_state_root,
            state_root,
            oracle_decisions: trust_scores.into_iter().map(score).collect(),
            transactions: None,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BlocksQuery {
    /// 20 by default, and at most 1,000.
    limit: Option<u64>,
    /// Only blocks below this height.
    before: Option<u64>,
}

/// The latest blocks
#[utoipa::path(get, path = "/api/v1/blocks", tag = "chain", params(BlocksQuery), responses(
    (status = 200, description = "Newest first", body = Blocks),
    (status = 400, description = "A bad parameter", body = HttpError),
))]
pub async fn blocks(State(backend): Node, query: Result<Query<BlocksQuery>, QueryRejection>) -> Answer<Blocks> {
    let Query(BlocksQuery { limit, before }) = query?;
    let limit = limit.unwrap_or(DEFAULT_BLOCKS);
    if limit > MAX_BLOCKS {
        return Err(ApiError::malformed(format!("limit is at most {MAX_BLOCKS}; page on with before=HEIGHT")).into());
    }
    let list = move |history: &History, view: &View| {
        let heights = (1..before.unwrap_or(u64::MAX).min(view.height() + 1)).rev().take(limit as usize);
        heights
            .map_while(|height| history.summary(view, height).transpose())
            .map(|summary| Ok(summary?.into()))
            .collect()
    };
    Ok(Json(Blocks { blocks: backend.read(&backend.view(), list).await? }))
}

/// One block
#[utoipa::path(get, path = "/api/v1/blocks/{height}", tag = "chain", params(("height" = u64, Path)), responses(
    (status = 200, description = "The block", body = Block),
    (status = 404, description = "It is not decided yet, or in one of this node's gaps", body = HttpError),
))]
pub async fn block(State(backend): Node, _: NoQuery, height: Result<Path<u64>, PathRejection>) -> Answer<Block> {
    let (Path(height), view) = (height?, backend.view());
    let find = move |history: &History, view: &View| Ok(history.summary(view, height)?.zip(history.events(height)?));
    let (summary, block) = backend.read(&view, find).await?.ok_or_else(|| no_block(&view, height))?;
    let ids = block.events.iter().filter_map(|event| match event {
        Event::Included { transaction, .. } => Some(*transaction),
        _ => None,
    });
    Ok(Json(Block { transactions: Some(ids.collect()), ..summary.into() }))
}

pub(super) fn no_block(view: &View, height: u64) -> ApiError {
    ApiError::Unknown(format!("this node has no block {height}; its last is {}", view.height()))
}

#[derive(Serialize, ToSchema)]
pub struct Slashes {
    slashes: Vec<Slash>,
}

#[derive(Serialize, ToSchema)]
struct Slash {
    #[schema(value_type = String)]
    validator: Address,
    /// The block that applied it.
    height: u64,
    offence_height: u64,
    #[schema(value_type = String)]
    amount: Amount,
    #[schema(value_type = String)]
    reporter: Address,
    #[schema(value_type = String)]
    reward: Amount,
    #[schema(value_type = String)]
    burned: Amount,
    /// The last height at which it has no power.
    jailed_until: u64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SlashesQuery {
    /// Only slashes above this height.
    #[serde(default)]
    after: u64,
}

/// The slashes for double signing
#[utoipa::path(get, path = "/api/v1/slashing/history", tag = "chain", params(SlashesQuery), responses(
    (status = 200, description = "Oldest first. A page ends with the block that holds its 1,000th", body = Slashes),
))]
pub async fn slashes(State(backend): Node, query: Result<Query<SlashesQuery>, QueryRejection>) -> Answer<Slashes> {
    let after = query?.after;
    let found =
        backend.read(&backend.view(), move |history, view| history.slashes_after(view, after, MAX_SLASHES)).await?;
    let slashes = found.into_iter().map(|slash| Slash {
        validator: slash.validator,
        height: slash.height,
        offence_height: slash.offence_height,
        amount: slash.amount,
        reporter: slash.reporter,
        reward: slash.reward,
        burned: slash.burned,
        jailed_until: slash.jailed_until,
    });
    Ok(Json(Slashes { slashes: slashes.collect() }))
}
