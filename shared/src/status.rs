//! How far a transaction has come, as its source shard tells it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, Amount, Event, Hash, Intent, RefundReason, Transfer};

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
    fn new(to: Address, amount: Amount, memo: &str, state: TransferState) -> Self {
        Self { to, amount, memo: memo.into(), state, deadline_height: None, settled_height: None, reason: None }
    }

    /// An output as the block at `height` that included it left it. `None` for any other event.
    pub fn when_included(event: &Event, height: u64) -> Option<Self> {
        let of = |transfer: &Transfer, state| Self::new(transfer.to, transfer.amount, &transfer.memo, state);
        match event {
            Event::Paid(transfer) => {
                Some(Self { settled_height: Some(height), ..of(transfer, TransferState::Credited) })
            }
            Event::Locked { transfer, deadline_height, .. } => {
                Some(Self { deadline_height: Some(*deadline_height), ..of(transfer, TransferState::Locked) })
            }
            Event::Bounced { transfer, .. } => Some(Self {
                settled_height: Some(height),
                reason: Some(RefundReason::Backlog),
                ..of(transfer, TransferState::Refunded)
            }),
            _ => None,
        }
    }

    /// Records that a lock became `Committed`, `Credited` or `Refunded`; the verdict fell at `height`.
    pub fn settle(&mut self, state: TransferState, height: u64) {
        self.state = state;
        self.settled_height = Some(height);
        self.reason = (state == TransferState::Refunded).then_some(RefundReason::Timeout);
    }
}

impl TransactionStatus {
    /// A transaction in no block: `state` is `Pending` or `Expired`.
    pub fn unincluded(intent: &Intent, state: TransferState) -> Self {
        let outputs = intent.action.outputs().iter();
        let outputs = outputs.map(|output| OutputStatus::new(output.to, output.amount, &output.memo, state)).collect();
        Self { id: intent.id(), state, height: None, fee: intent.fee, outputs }
    }

    /// A transaction in a block. One without outputs, such as a registration, counts as credited.
    pub fn included(id: Hash, height: u64, fee: Amount, outputs: Vec<OutputStatus>) -> Self {
        let least = outputs.iter().map(|output| output.state).min().unwrap_or(TransferState::Credited);
        let mixed = least.is_final() && outputs.iter().any(|output| output.state != least);
        Self { id, state: if mixed { TransferState::Mixed } else { least }, height: Some(height), fee, outputs }
    }
}
