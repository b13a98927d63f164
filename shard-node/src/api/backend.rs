//! The answers that gRPC and HTTP share.

use std::sync::Arc;
use std::time::Duration;

use neurochain_ledger::{State, TransactionError};
use neurochain_shared::{Address, Delivery, DeliveryError, Genesis, Hash, Transaction, TransactionStatus, TrustError};
use tokio::sync::{mpsc, watch};

use super::Metrics;
use crate::mempool::{Refusal, Screen};
use crate::replica::{Condition, Health, NORMAL_LAG, Replica};
use crate::runtime::{Inbox, Priority, Workers};
use crate::store::{History, Located, StoreError, View};

/// The longest wait for the archive to file a block that consensus has already applied.
const FILING_TIMEOUT: Duration = Duration::from_secs(10);
/// A large request takes turns with other clients after this many signatures.
const TRANSACTIONS_PER_TURN: usize = 64;

pub(crate) struct Backend {
    pub view: watch::Receiver<Arc<View>>,
    /// Always current, but it wakes watchers only when the condition changes.
    pub health: watch::Receiver<Health>,
    pub history: History,
    pub inbox: Inbox,
    pub workers: Workers,
    pub screen: Screen,
    /// Stops the node.
    pub damage: mpsc::Sender<StoreError>,
    pub metrics: Metrics,
    pub genesis: Genesis,
    pub min_validators: usize,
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
        "this node has no events of block {missing}, since it started from a snapshot; its earliest cursor after that is \"{earliest}\""
    )]
    CursorGone { missing: u64, earliest: u64 },
    #[error("the node is too busy; try again shortly")]
    Busy,
    #[error("the node cannot read its data; its log has the cause")]
    Storage,
}

impl ApiError {
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "malformed",
            Self::WrongShard(_) => "wrong_shard",
            Self::Unknown(_) => "unknown",
            Self::CursorGone { .. } => "cursor_gone",
            Self::Busy => "busy",
            Self::Storage => "storage",
        }
    }
}

/// Why a transaction, a delivery or a request was not taken, as clients are told.
#[derive(Clone, Debug)]
pub(crate) struct Refused {
    pub code: &'static str,
    pub message: String,
    pub retryable: bool,
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { code: refusal.code(), message: refusal.to_string(), retryable: refusal.is_retryable() }
    }
}

impl From<ApiError> for Refused {
    fn from(error: ApiError) -> Self {
        let retryable = matches!(error, ApiError::Busy | ApiError::Storage);
        Self { code: error.code(), message: error.to_string(), retryable }
    }
}

impl From<DeliveryError> for Refused {
    fn from(error: DeliveryError) -> Self {
        let code = match error {
            DeliveryError::NothingNew => "nothing_new",
            DeliveryError::Gap { .. } | DeliveryError::Trust(TrustError::MissingSetChange { .. }) => "gap",
            _ => "invalid_delivery",
        };
        Self { code, message: error.to_string(), retryable: code == "gap" }
    }
}

pub(crate) enum Found {
    Included(Located),
    /// Pending or expired.
    Waiting(TransactionStatus),
}

impl Found {
    pub fn into_status(self) -> TransactionStatus {
        match self {
            Self::Included(located) => located.status,
            Self::Waiting(status) => status,
        }
    }
}

impl Backend {
    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    /// Clients see only filed blocks, and after catching up those can still be well behind the replica.
    pub fn health(&self) -> Health {
        let (mut health, filed) = (self.health.borrow().clone(), self.view.borrow().height());
        if health.condition == Condition::Ok && health.height > filed + NORMAL_LAG {
            health.condition = Condition::Syncing(format!("at height {filed} of {}", health.height));
        }
        health
    }

    /// Damage stops the node. The cause names paths, so it is for the log and not for clients.
    pub fn failed(&self, error: StoreError) -> ApiError {
        if error.is_damage() {
            let _ = self.damage.try_send(error);
        } else {
            tracing::error!("{error}");
        }
        ApiError::Storage
    }

    /// Runs a lookup in the history on a worker.
    pub async fn read<T: Send + 'static>(
        &self,
        view: &Arc<View>,
        lookup: impl FnOnce(&History, &View) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (history, view) = (self.history.clone(), view.clone());
        self.workers.for_clients.run(move || lookup(&history, &view)).await.map_err(|error| self.failed(error))
    }

    /// Asks the replica, and gives a view that is no older than its answer.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Replica) -> T + Send + 'static,
    ) -> Result<(T, Arc<View>), ApiError> {
        let ticket = self.inbox.question().await;
        let asked = ticket.ask(|replica, _| (question(replica), replica.state().height())).await;
        let (answer, height) = asked.ok_or(ApiError::Busy)?;
        let mut views = self.view.clone();
        let filed = tokio::time::timeout(FILING_TIMEOUT, views.wait_for(|view| view.height() >= height)).await;
        let view = filed.ok().and_then(Result::ok).ok_or(ApiError::Busy)?.clone();
        Ok((answer, view))
    }

    /// An address of this shard.
    pub fn local_address(&self, text: &str) -> Result<Address, ApiError> {
        let address: Address = text.parse().map_err(ApiError::malformed)?;
        let (home, here) = (address.shard(self.genesis.spec().shards), self.view.borrow().state.shard());
        if home != here {
            let advice = format!("{address} belongs to shard {home}, and this is shard {here}: ask shard {home}");
            return Err(ApiError::WrongShard(advice));
        }
        Ok(address)
    }

    /// The first nonce that neither a block nor the mempool has used, with a view that is as new.
    pub async fn next_nonce(&self, address: Address) -> Result<(u64, Arc<View>), ApiError> {
        let next_nonce = move |replica: &Replica| replica.mempool().transactions.next_nonce(replica.state(), &address);
        let (nonce, view) = self.ask(next_nonce).await?;
        Ok((nonce.max(view.state.account(&address).nonce), view))
    }

    pub async fn transaction(&self, id: Hash) -> Result<Option<Found>, ApiError> {
        let locate = async |view| self.read(&view, move |history, view| history.transaction(view, id)).await;
        if let Some(located) = locate(self.view()).await? {
            return Ok(Some(Found::Included(located)));
        }
        let (waiting, view) = self.ask(move |replica| replica.mempool().transactions.status(&id)).await?;
        // It may have gone from the mempool into a block between the two looks.
        Ok(locate(view).await?.map(Found::Included).or(waiting.map(Found::Waiting)))
    }

    /// One result for each, in order.
    pub async fn submit(&self, transactions: Vec<Transaction>) -> Vec<Result<(), Refused>> {
        let turns = transactions.chunks(TRANSACTIONS_PER_TURN).map(async |turn| match self.submit_turn(turn).await {
            Ok(results) => results,
            Err(error) => vec![Err(error.into()); turn.len()],
        });
        futures::future::join_all(turns).await.concat()
    }

    async fn submit_turn(&self, transactions: &[Transaction]) -> Result<Vec<Result<(), Refused>>, ApiError> {
        let bytes = transactions.iter().map(Transaction::size).sum();
        let ticket = self.inbox.try_ticket(Priority::Bulk, bytes).ok_or(ApiError::Busy)?;
        let (screen, views, batch) = (self.screen.clone(), self.view.clone(), transactions.to_vec());
        let health = self.health.clone();
        let screening = move || {
            let view = views.borrow().clone();
            let check = if health.borrow().is_crowded { Screen::check_when_crowded } else { Screen::check };
            batch.iter().map(|transaction| check(&screen, &view.state, transaction).map(drop)).collect::<Vec<_>>()
        };
        let mut results = self.workers.for_clients.run(screening).await;

        let screened = transactions.iter().zip(&results).filter(|(_, result)| result.is_ok());
        let screened: Vec<_> = screened.map(|(transaction, _)| transaction.clone()).collect();
        let pooled = ticket.ask(move |replica, now| replica.submit_transactions(&screened, now)).await;
        let open = results.iter_mut().filter(|result| result.is_ok());
        open.zip(pooled.ok_or(ApiError::Busy)?).for_each(|(result, pooled)| *result = pooled);

        let is_used = |result: &Result<(), Refusal>| {
            matches!(
                result,
                Err(Refusal::Invalid(TransactionError::NonceUsed { .. } | TransactionError::Expired { .. }))
            )
        };
        if results.iter().any(is_used) {
            // The nonce may have been used by this very transaction.
            let ids: Vec<_> = transactions.iter().map(Transaction::id).collect();
            let ((), view) = self.ask(|_| ()).await?;
            let lookup = move |history: &History, _: &View| ids.iter().map(|id| history.has_transaction(*id)).collect();
            let included: Vec<bool> = self.read(&view, lookup).await?;
            results.iter_mut().zip(included).filter(|(_, included)| *included).for_each(|(result, _)| *result = Ok(()));
        }
        Ok(results.into_iter().map(|result| result.map_err(Refused::from)).collect())
    }

    /// `Ok` if the mempool now holds the delivery or a stronger one.
    pub async fn deliver(&self, delivery: Delivery, bytes: usize) -> Result<(), Refused> {
        // Junk ends here, and costs the consensus thread nothing.
        let view = self.view();
        let screening = move || view.state.check_delivery(&delivery).map(|_| delivery);
        let delivery = self.workers.for_deliveries.run(screening).await?;
        let ticket = self.inbox.try_ticket(Priority::Urgent, bytes).ok_or(ApiError::Busy)?;
        Ok(ticket.ask(move |replica, _| replica.submit_delivery(&delivery)).await.ok_or(ApiError::Busy)??)
    }
}

/// Every registered validator, as both APIs describe it.
pub(crate) fn validator_messages(state: &State) -> Vec<neurochain_proto::Validator> {
    let standing = state.standings();
    let messages = state.validators().map(|(address, validator)| {
        let (member, participation) = (state.set().member(&address), state.participation_of(&address));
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
            consensus_key_hash: validator.key.hash().0.into(),
            standing: standing(&address).to_string(),
            parameter_votes: validator.votes.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
        }
    });
    messages.collect()
}
