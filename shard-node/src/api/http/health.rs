//! `/health` and `/health/signing`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use neurochain_shared::{Address, Amount, Hash};
use serde::Serialize;
use utoipa::ToSchema;

use super::answer::Node;
use crate::check::CheckHealth;
use crate::health::Condition;

#[derive(Serialize, ToSchema)]
pub struct Health {
    /// `ok`, `wrong_clock`, `syncing`, `stalled`, `stranded`, `diverged` or `outdated`.
    status: String,
    /// What is wrong, unless the status is `ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The network's name.
    network: String,
    #[schema(value_type = String)]
    genesis_hash: Hash,
    /// Only on a stepped devnet, whose shards make blocks when a test says so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stepped: bool,
    /// The version by which the next block runs.
    protocol_version: u32,
    /// The newest that this node runs.
    newest_protocol_version: u32,
    /// The members that have not announced the version in force.
    #[schema(value_type = Vec<String>)]
    left_behind: Vec<Address>,
    /// Once a member has announced the next version.
    #[serde(skip_serializing_if = "Option::is_none")]
    upgrade: Option<Upgrade>,
    shard: u32,
    shards: u32,
    /// The last committed height.
    height: u64,
    round: u32,
    peers: usize,
    validator_count: usize,
    /// `2f + 1`, with `f = (validator_count - 1) / 3`.
    bft_quorum: usize,
    /// Whether the set has at least `min_validators` members.
    bft_ready: bool,
    /// The stake that a commit needs.
    #[schema(value_type = String)]
    quorum_power: Amount,
    /// This node's address, if it is in the set.
    #[schema(value_type = Option<String>)]
    validator: Option<Address>,
    /// Why it does not sign although it is in the set.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_signing: Option<String>,
    /// Whether it has signed a block since its start, and still signs.
    signing: bool,
    /// Only with a `[signer]` in its settings. It does not change the status.
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<Signer>,
    /// What is amiss with the time, also if that does no harm.
    #[serde(skip_serializing_if = "Option::is_none")]
    clock: Option<String>,
    /// One for each `[[check]]` of its settings. None of them changes the status.
    checks: Vec<Check>,
    /// The shards with a delivery that waits for the check, this node's or other validators'.
    awaiting_check: Vec<u32>,
    /// The blocks that a snapshot skipped and no peer has sent yet, oldest first. They do not change the status.
    gaps: Vec<Gap>,
}

/// It includes both heights.
#[derive(Serialize, ToSchema)]
struct Gap {
    first: u64,
    last: u64,
}

#[derive(Serialize, ToSchema)]
struct Signer {
    connected: bool,
    /// Why it gives no signatures, or late ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Check {
    /// The source that is checked.
    shard: u32,
    /// `ok`, `starting`, `unreachable`, `wrong_shard`, `wrong_network`, `trust_vote`, `behind` or `disagrees`.
    state: &'static str,
    /// What is wrong, unless the state is `ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The checking node's, when it last answered.
    height: u64,
    /// The certified headers that the checking node has contradicted since this node's start.
    disagreements: u64,
}

impl From<CheckHealth> for Check {
    fn from(CheckHealth { source, state, reason, height, disagreements }: CheckHealth) -> Self {
        Self { shard: source, state: state.as_str(), reason, height, disagreements }
    }
}

#[derive(Serialize, ToSchema)]
struct Upgrade {
    version: u32,
    #[schema(value_type = String)]
    ready_power: Amount,
    #[schema(value_type = String)]
    total_power: Amount,
    /// The members that have not announced it.
    #[schema(value_type = Vec<String>)]
    not_ready: Vec<Address>,
    /// Its first block if no more members get ready. Null while those that are have no quorum.
    first_height: Option<u64>,
}

/// How the node is doing
#[utoipa::path(get, path = "/health", tag = "monitoring", responses(
    (status = 200, description = "The status is `ok`", body = Health),
    (status = 503, description = "Any other status", body = Health),
))]
pub async fn health(State(backend): Node) -> (StatusCode, Json<Health>) {
    let (health, view) = (backend.health(), backend.view());
    let validator_count = view.state.set().members().len();
    let status = if health.condition == Condition::Ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let body = Health {
        status: health.condition.status().to_string(),
        reason: health.condition.reason().map(Into::into),
        network: backend.genesis.spec().name.clone(),
        genesis_hash: backend.genesis.hash(),
        stepped: backend.is_stepped,
        protocol_version: view.state.version().0,
        newest_protocol_version: health.newest_version.0,
        left_behind: view.state.left_behind(),
        upgrade: view.state.upgrade().map(|upgrade| Upgrade {
            version: upgrade.version.0,
            ready_power: Amount(upgrade.ready_power),
            total_power: Amount(view.state.set().total_power()),
            not_ready: upgrade.not_ready,
            first_height: upgrade.first_height,
        }),
        shard: view.state.shard(),
        shards: view.state.network().shards,
        height: view.height(),
        round: health.round,
        peers: health.peers,
        validator_count,
        bft_quorum: 2 * ((validator_count - 1) / 3) + 1,
        bft_ready: validator_count >= backend.min_validators,
        quorum_power: Amount(view.state.set().quorum_power()),
        validator: health.validator,
        not_signing: health.not_signing,
        signing: health.is_signing,
        signer: health.signer.map(|signer| Signer { connected: signer.connected, reason: signer.reason }),
        clock: health.clock,
        checks: health.checks.into_iter().map(Check::from).collect(),
        awaiting_check: health.awaiting_check.into_iter().collect(),
        gaps: backend.gaps().iter().map(|gap| Gap { first: gap.first(), last: gap.last() }).collect(),
    };
    (status, Json(body))
}

/// Whether a validator is back at work, for rolling restarts
#[utoipa::path(get, path = "/health/signing", tag = "monitoring", responses(
    (status = 200, description = "The status is `ok`, and `signing` is true", body = Health),
    (status = 503, description = "Anything else, and always for an observer", body = Health),
))]
pub async fn signing(node: Node) -> (StatusCode, Json<Health>) {
    let (status, body) = health(node).await;
    (if body.signing { status } else { StatusCode::SERVICE_UNAVAILABLE }, body)
}
