//! Following a transaction to its end.

use std::time::Duration;

use neurochain_shared::{Transaction, TransactionStatus, TransferState};
use tokio::time::{sleep, timeout};

use crate::client::claimed_status;
use crate::{Client, Error, Outcome};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A step on the way, on a node's word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub status: TransactionStatus,
    /// While an output is locked: the source blocks until its refund.
    pub blocks_left: Option<u64>,
}

impl Client {
    /// Waits until a submitted transaction has ended, and tells `progress` of each step.
    pub async fn wait(
        &self,
        transaction: &Transaction,
        patience: Duration,
        mut progress: impl FnMut(&Progress),
    ) -> Result<Outcome, Error> {
        let (id, shard) = (transaction.id(), self.shard_of(transaction.sender));
        let endpoints = self.endpoints(shard)?;
        let mut last =
            Progress { status: TransactionStatus::unincluded(transaction, TransferState::Pending), blocks_left: None };
        let follow = async {
            while !last.status.state.is_final() {
                sleep(POLL_INTERVAL).await;
                let Ok(Some(status)) = endpoints.ask(|node| claimed_status(node, id)).await else { continue };
                let Ok(report) = self.shard_report(shard).await else { continue };
                let locked = status.outputs.iter().find(|output| output.state == TransferState::Locked);
                let blocks_left = locked.and_then(|output| output.deadline_height?.checked_sub(report.height));
                let step = Progress { status, blocks_left };
                if step != last {
                    progress(&step);
                    last = step;
                }
            }
        };
        match timeout(patience, follow).await {
            Ok(()) => Ok(Outcome { status: last.status, verified: false }),
            Err(_) => Err(Error::Unfinished { id, last: last.status.state.to_string() }),
        }
    }
}
