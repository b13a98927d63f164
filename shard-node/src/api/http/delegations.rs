//! What an account has delegated.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use neurochain_shared::DelegationReport;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Answer, HttpError, Node};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The last validator of the page before.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Delegations {
    height: u64,
    /// At most 256, by validator.
    delegations: Vec<Delegation>,
    more: bool,
}

#[derive(Serialize, ToSchema)]
struct Delegation {
    validator: String,
    /// Delegated, and not on its way out.
    stake: String,
    /// The part of the stake that does not count yet.
    joining: String,
    /// Earned and not yet taken.
    rewards: String,
    /// The part of what is unbonding that will be burned, for a slash of the validator that it was moved from.
    forfeited: String,
    departures: Vec<Departure>,
}

/// Stake that has left a delegation, and can still be slashed for its validator.
#[derive(Serialize, ToSchema)]
struct Departure {
    amount: String,
    /// The first block that can end that.
    release_height: u64,
    /// The validator whose delegation holds it now. Null if it returns to the balance.
    moved_to: Option<String>,
}

impl From<DelegationReport> for Delegation {
    fn from(report: DelegationReport) -> Self {
        let departures = report.departures.iter().map(|departure| Departure {
            amount: departure.amount.0.to_string(),
            release_height: departure.release_height,
            moved_to: departure.moved_to.map(|to| to.to_string()),
        });
        Self {
            validator: report.validator.to_string(),
            stake: report.stake.0.to_string(),
            joining: report.joining.0.to_string(),
            rewards: report.rewards.0.to_string(),
            forfeited: report.forfeited.0.to_string(),
            departures: departures.collect(),
        }
    }
}

/// An account's delegations and their rewards
#[utoipa::path(get, path = "/api/v1/accounts/{address}/delegations", tag = "accounts", params(("address" = String, Path), Page), responses(
    (status = 200, description = "Ask again with `after` while `more` is true", body = Delegations),
    (status = 400, description = "A mistyped address, or one of another shard", body = HttpError),
))]
pub async fn delegations(
    State(backend): Node,
    address: Result<Path<String>, PathRejection>,
    query: Result<Query<Page>, QueryRejection>,
) -> Answer<Delegations> {
    let page = backend.delegations(&address?, query?.after.as_deref().unwrap_or_default()).await?;
    let delegations = page.delegations.into_iter().map(Into::into).collect();
    Ok(Json(Delegations { height: page.height, delegations, more: page.more }))
}
