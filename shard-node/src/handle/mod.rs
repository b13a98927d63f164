//! The one handle on a running node. The APIs ask and submit through it, and know nothing behind it.

mod inbox;

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use neurochain_ledger::TransactionError;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Address, Delivery, DeliveryError, Hash, Refusal, RefusalCode, ShardId, Transaction, TransactionStatus, decode,
    encode,
};
use tokio::sync::{mpsc, watch};

use self::inbox::Reply;
pub(crate) use self::inbox::{Inbox, Job, Priority, Queues, Request, weight};
use crate::gaps::Gap;
use crate::health::Health;
use crate::ingress::{AdmissionError, Ingress};
use crate::outline::{Outline, Unincluded};
use crate::replica::Input;
use crate::store::{History, Located, StoreError, View, catching};
use crate::workers::{Pool, Workers};

/// The longest wait for the archive to take a block that consensus has already applied.
const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(10);
/// Every request can fail to read, and clients must not fill the log.
static READ_ERROR_LINES: LazyLock<DefaultDirectRateLimiter> =
    LazyLock::new(|| RateLimiter::direct(Quota::per_minute(NonZero::new(6).expect("it is not zero"))));

#[derive(Clone)]
pub(crate) struct NodeHandle(Arc<Wiring>);

/// The node's ends of what the runtime keeps going.
pub(crate) struct Wiring {
    pub views: watch::Receiver<Arc<View>>,
    /// What the replica last said, and when.
    pub health: watch::Receiver<(Health, Instant)>,
    pub history: History,
    pub inbox: Arc<Inbox>,
    pub workers: Workers,
    pub ingress: Ingress,
    /// Stops the node.
    pub damage: mpsc::Sender<StoreError>,
}

/// Why the node has no answer just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the node is too busy; try again shortly")]
    Busy,
    #[error("the node cannot read its data; its log has the cause")]
    Storage,
}

impl From<Unavailable> for Refusal {
    fn from(cause: Unavailable) -> Self {
        Self::new(if cause == Unavailable::Busy { RefusalCode::Busy } else { RefusalCode::Storage }, cause)
    }
}

pub(crate) enum Found {
    Included(Located),
    Waiting(Unincluded),
}

impl Found {
    /// The last is its block's time.
    pub fn into_parts(self) -> (TransactionStatus, Outline, Option<u64>) {
        match self {
            Self::Included(Located { status, outline, time_ms, .. }) => (status, outline, Some(time_ms)),
            Self::Waiting(Unincluded { status, outline }) => (status, outline, None),
        }
    }
}

impl NodeHandle {
    pub fn new(wiring: Wiring) -> Self {
        Self(Arc::new(wiring))
    }

    /// The newest archived block.
    pub fn view(&self) -> Arc<View> {
        self.0.views.borrow().clone()
    }

    pub fn views(&self) -> watch::Receiver<Arc<View>> {
        self.0.views.clone()
    }

    /// The one answer behind `/health`, `GetStatus`, gRPC's health service and the metrics.
    pub fn health(&self) -> Health {
        let (health, reported) = self.0.health.borrow().clone();
        health.into_served(reported.elapsed(), self.view().height())
    }

    pub fn gaps(&self) -> Vec<Gap> {
        self.0.history.gaps(&self.view())
    }

    pub fn workers(&self) -> &Workers {
        &self.0.workers
    }

    /// Runs a lookup in the history on a worker.
    pub async fn read<T: Send + 'static>(
        &self,
        view: &Arc<View>,
        lookup: impl FnOnce(&History, &View) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.read_on(&self.0.workers.for_clients, view, lookup).await
    }

    /// The canonical bytes of what `counterparty` lacks as of `view`, and whether some of it did not fit.
    pub async fn outbox(
        &self,
        view: &Arc<View>,
        counterparty: ShardId,
        after_sequence: u64,
        trusted_set: u64,
        with_grant: bool,
    ) -> Result<Option<(Vec<u8>, bool)>, Unavailable> {
        let making = move |history: &History, view: &View| {
            let made = history.delivery(view, counterparty, after_sequence, trusted_set)?;
            let as_asked = |delivery: Delivery| if with_grant { delivery } else { delivery.without_grant() };
            Ok(made.map(|(delivery, truncated)| (encode(&as_asked(delivery)), truncated)))
        };
        self.read_on(&self.0.workers.for_deliveries, view, making).await
    }

    async fn read_on<T: Send + 'static>(
        &self,
        pool: &Pool,
        view: &Arc<View>,
        lookup: impl FnOnce(&History, &View) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (node, view) = (self.clone(), view.clone());
        pool.run(move || node.read_here(|history| lookup(history, &view))).await
    }

    /// Reads on this thread. Damage stops the node. A cause names paths, so it is for the log and not for clients.
    pub fn read_here<T>(&self, lookup: impl FnOnce(&History) -> Result<T, StoreError>) -> Result<T, Unavailable> {
        catching(|| lookup(&self.0.history)).map_err(|error| {
            if error.is_damage() {
                let _ = self.0.damage.try_send(error);
            } else if READ_ERROR_LINES.check().is_ok() {
                tracing::error!("{error}");
            }
            Unavailable::Storage
        })
    }

    /// Asks the replica, and gives a view that is no older than its answer.
    async fn ask<T>(&self, question: impl FnOnce(Reply<T>) -> Request) -> Result<(T, Arc<View>), Unavailable> {
        let (answer, height) = self.0.inbox.ask(question).await.ok_or(Unavailable::Busy)?;
        let mut views = self.views();
        let archived = tokio::time::timeout(ARCHIVE_TIMEOUT, views.wait_for(|view| view.height() >= height)).await;
        let view = archived.ok().and_then(Result::ok).ok_or(Unavailable::Busy)?.clone();
        Ok((answer, view))
    }

    /// The first nonce that neither a block nor the mempool has used, with a view that is as new.
    pub async fn next_nonce(&self, address: Address) -> Result<(u64, Arc<View>), Unavailable> {
        // A worker reads the account and its keys from disk, so that consensus and the caller find them in the cache.
        self.read(&self.view(), move |_, view| Ok((view.state.account(&address), view.state.account_keys(&address))))
            .await?;
        let (nonce, view) = self.ask(|reply| Request::NextNonce(address, reply)).await?;
        Ok((nonce.max(view.state.account(&address).nonce), view))
    }

    pub async fn transaction(&self, id: Hash) -> Result<Option<Found>, Unavailable> {
        let locate = async |view| self.read(&view, move |history, view| history.transaction(view, id)).await;
        if let Some(located) = locate(self.view()).await? {
            return Ok(Some(Found::Included(located)));
        }
        let (waiting, view) = self.ask(|reply| Request::Waiting(id, reply)).await?;
        // It may have gone from the mempool into a block between the two looks.
        Ok(locate(view).await?.map(Found::Included).or(waiting.map(Found::Waiting)))
    }

    /// One result for each, in order. They are one job for a worker, so send a long list in batches.
    pub async fn submit(&self, transactions: &[Transaction]) -> Vec<Result<(), Refusal>> {
        match self.try_submit(transactions).await {
            Ok(results) => results.into_iter().map(|result| Ok(result?)).collect(),
            Err(error) => vec![Err(error.into()); transactions.len()],
        }
    }

    async fn try_submit(&self, transactions: &[Transaction]) -> Result<Vec<Result<(), AdmissionError>>, Unavailable> {
        let bytes = transactions.iter().map(Transaction::size).sum();
        let ticket = self.0.inbox.try_ticket(Priority::Bulk, bytes).ok_or(Unavailable::Busy)?;
        let (node, batch) = (self.clone(), transactions.to_vec());
        let admitting = move || {
            let (view, crowding) = (node.view(), node.0.health.borrow().0.crowding);
            let admit = |transaction| node.0.ingress.admit_from_client(&view.state, transaction, crowding);
            batch.iter().map(admit).collect::<Vec<_>>()
        };
        let admitted = self.0.workers.for_clients.run(admitting).await;

        let verified = admitted.iter().flatten().cloned().collect();
        let mut pooled = ticket.submit(Input::Transactions(verified)).await.ok_or(Unavailable::Busy)?.into_iter();
        let outcome = |admitted: Result<_, _>| admitted.and_then(|_| pooled.next().expect("one for each"));
        let mut results: Vec<_> = admitted.into_iter().map(outcome).collect();

        let is_used = |result: &Result<(), AdmissionError>| {
            matches!(
                result,
                Err(AdmissionError::Transaction(TransactionError::NonceUsed { .. } | TransactionError::Expired { .. }))
            )
        };
        if results.iter().any(is_used) {
            // The nonce may have been used by this very transaction.
            let ids: Vec<_> = transactions.iter().map(Transaction::id).collect();
            let ((), view) = self.ask(Request::Height).await?;
            let lookup = move |history: &History, _: &View| ids.iter().map(|id| history.has_transaction(*id)).collect();
            let included: Vec<bool> = self.read(&view, lookup).await?;
            results.iter_mut().zip(included).filter(|(_, included)| *included).for_each(|(result, _)| *result = Ok(()));
        }
        Ok(results)
    }

    pub async fn decode_delivery(&self, bytes: Vec<u8>) -> Result<Delivery, Refusal> {
        let (size, limit) = (bytes.len(), self.view().state.network().limits().delivery_bytes);
        if size > limit {
            return Err(DeliveryError::TooLarge { size, limit }.into());
        }
        let decoded = self.0.workers.for_deliveries.run(move || decode(&bytes)).await;
        decoded
            .map_err(|cause| Refusal::new(RefusalCode::InvalidDelivery, format!("the delivery is malformed: {cause}")))
    }

    /// `Ok` if the mempool now holds the delivery or a stronger one.
    pub async fn deliver(&self, delivery: Delivery, bytes: usize) -> Result<(), Refusal> {
        // Junk ends here, and costs the consensus thread nothing.
        let (ingress, view) = (self.0.ingress.clone(), self.view());
        let admitting = move || ingress.admit_delivery(&view.state, &Hashed::new(delivery));
        let verified = self.0.workers.for_deliveries.run(admitting).await?;
        let ticket = self.0.inbox.try_ticket(Priority::Urgent, bytes).ok_or(Unavailable::Busy)?;
        let outcomes = ticket.submit(Input::Delivery(verified)).await.ok_or(Unavailable::Busy)?;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }
}
