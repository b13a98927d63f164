//! The answers that gRPC and HTTP share.

use std::ops::Deref;
use std::sync::Arc;

use neurochain_ledger::State;
use neurochain_shared::limits::DELEGATIONS_PER_PAGE;
use neurochain_shared::{Address, DelegationReport, Genesis, Refusal, RefusalCode};

use super::explorer::Directory;
use super::metrics::Metrics;
use crate::config::Config;
use crate::gaps::Gap;
use crate::handle::{NodeHandle, Unavailable};

/// The node's handle, with what only the APIs need beside it.
pub(crate) struct Backend {
    pub node: NodeHandle,
    pub metrics: Arc<Metrics>,
    pub directory: Directory,
    pub genesis: Genesis,
    pub min_validators: usize,
    /// Its shard makes blocks only when a test says so, and can be reverted.
    pub is_stepped: bool,
}

pub(crate) struct DelegationPage {
    pub height: u64,
    pub delegations: Vec<DelegationReport>,
    pub more: bool,
}

/// Why a request has no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    WrongShard(String),
    #[error("{0}")]
    Unknown(String),
    #[error(
        "this node has no events of block {missing}, since it started from a snapshot and no peer has sent them yet; ask again later, or ask another node; its earliest cursor after that is \"{earliest}\""
    )]
    CursorGone { missing: u64, earliest: u64 },
    #[error("the cursor is in block {block}, and this node of shard {shard} is only at height {height}: {}", if *may_lag {
        "the node has fallen behind, or the cursor is of another shard or network"
    } else {
        "the cursor is of another shard or network"
    })]
    CursorAhead { block: u64, shard: u32, height: u64, may_lag: bool },
    #[error("this node lacks {}, since it started from a snapshot; to go on below, ask with before={}", .0, .0.first())]
    HistoryGone(Gap),
    #[error("{0}")]
    BlocksMissing(String),
    #[error("this node of shard {shard} is at height {height}, and has no block {block} yet")]
    HeightAhead { block: u64, shard: u32, height: u64 },
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl ApiError {
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        let code = match error {
            ApiError::Malformed(_) => RefusalCode::Malformed,
            ApiError::WrongShard(_) => RefusalCode::WrongShard,
            ApiError::Unknown(_) => RefusalCode::Unknown,
            ApiError::CursorGone { .. } | ApiError::HistoryGone(_) => RefusalCode::CursorGone,
            ApiError::BlocksMissing(_) => RefusalCode::BlocksMissing,
            ApiError::HeightAhead { .. } => {
                return Self { retryable: true, ..Self::new(RefusalCode::HeightAhead, error) };
            }
            ApiError::CursorAhead { may_lag, .. } => {
                return Self { retryable: may_lag, ..Self::new(RefusalCode::CursorAhead, error) };
            }
            ApiError::Unavailable(cause) => return cause.into(),
        };
        Self::new(code, error)
    }
}

impl Deref for Backend {
    type Target = NodeHandle;

    fn deref(&self) -> &NodeHandle {
        &self.node
    }
}

impl Backend {
    pub fn new(node: NodeHandle, metrics: Arc<Metrics>, config: &Config) -> Self {
        Self {
            node,
            metrics,
            directory: Directory::read(config),
            genesis: config.genesis.clone(),
            min_validators: config.min_validators,
            is_stepped: false,
        }
    }

    /// An address of this shard.
    pub fn local_address(&self, text: &str) -> Result<Address, ApiError> {
        let address: Address = text.parse().map_err(ApiError::malformed)?;
        let (home, here) = (address.shard(self.genesis.spec().shards), self.view().state.shard());
        if home != here {
            let advice = format!("{address} belongs to shard {home}, and this is shard {here}: ask shard {home}");
            return Err(ApiError::WrongShard(advice));
        }
        Ok(address)
    }

    /// The account's delegations to the validators that follow `after`, which is empty for the first page.
    pub async fn delegations(&self, address: &str, after: &str) -> Result<DelegationPage, ApiError> {
        let address = self.local_address(address)?;
        let after = Some(after).filter(|text| !text.is_empty()).map(|text| self.local_address(text)).transpose()?;
        let page = self
            .read(&self.view(), move |_, view| {
                let mut rest = view.state.delegations_of(address, after);
                let delegations = rest.by_ref().take(DELEGATIONS_PER_PAGE).collect();
                Ok(DelegationPage { height: view.height(), delegations, more: rest.next().is_some() })
            })
            .await;
        page.map_err(Into::into)
    }
}

/// Every registered validator, as both APIs describe it.
pub(crate) fn validator_messages(state: &State) -> Vec<neurochain_proto::Validator> {
    let standing = state.standings();
    let messages = state.validators().map(|(address, validator)| {
        let (member, participation) = (state.set().member(&address), state.participation_of(&address));
        let (pool, next) = (state.pool(&address).cloned().unwrap_or_default(), state.height() + 1);
        let rise = pool.commission.rise_after(next);
        neurochain_proto::Validator {
            address: address.to_string(),
            stake: validator.stake.0,
            active: member.is_some(),
            voting_power: member.map_or(0, |member| member.power),
            unbonding: validator.unbonding().0,
            jailed_until: validator.jailed_until,
            trust_score_bps: participation.trust_score_bps().into(),
            blocks_proposed: participation.blocks_proposed,
            votes: participation.votes,
            consensus_key_hash: state.key_in_force(&address).map(|key| key.hash().0.into()).unwrap_or_default(),
            next_consensus_key_hash: state.next_key(&address).map(|key| key.hash().0.into()).unwrap_or_default(),
            standing: standing(&address).to_string(),
            waits: state.waits(&address).iter().map(ToString::to_string).collect(),
            parameter_votes: validator.votes.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
            commission_bps: pool.commission.at(next).into(),
            commission_rise: rise
                .map(|rise| neurochain_proto::CommissionRise { bps: rise.bps.into(), first_height: rise.first_height }),
            delegated: pool.stake().0,
            delegators: pool.delegators,
            name: pool.name,
        }
    });
    messages.collect()
}
