//! How far a transaction has come, as its source shard tells it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, Amount, Hash, Intent, RefundReason};

/// Ordered from least to most advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TransferState {
    /// In no block yet.
    Pending,
    Locked,
    /// Can no longer be refunded.
    Committed,
    Credited,
    Refunded,
    /// Its last valid height passed with its nonce unused.
    Expired,
    /// Only for a whole transaction: its outputs ended differently.
    Mixed,
}

impl TransferState {
    pub fn is_final(self) -> bool {
        self >= Self::Credited
    }
}

impl fmt::Display for TransferState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputStatus {
    pub to: Address,
    pub amount: Amount,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub memo: String,
    pub state: TransferState,
    /// The source height at which a lock is refunded unless it has committed.
    pub deadline_height: Option<u64>,
    /// The source height of its commit or refund.
    pub settled_height: Option<u64>,
    pub reason: Option<RefundReason>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransactionStatus {
    pub id: Hash,
    pub state: TransferState,
    pub height: Option<u64>,
    pub fee: Amount,
    pub outputs: Vec<OutputStatus>,
}

impl OutputStatus {
    pub(crate) fn new(to: Address, amount: Amount, memo: &str, state: TransferState) -> Self {
        Self { to, amount, memo: memo.into(), state, deadline_height: None, settled_height: None, reason: None }
    }
}

impl TransactionStatus {
    /// A transaction in no block: `state` is `Pending` or `Expired`.
    pub fn unincluded(intent: &Intent, state: TransferState) -> Self {
        let outputs = intent.action.outputs().iter();
        let outputs = outputs.map(|output| OutputStatus::new(output.to, output.amount, &output.memo, state)).collect();
        Self { id: intent.id(), state, height: None, fee: intent.fee, outputs }
    }
}
