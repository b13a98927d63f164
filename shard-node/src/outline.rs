//! What a client is told of a transaction apart from its outputs, and can still be told once the body is gone.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Action, Address, DelegationAction, Intent, Total, TransactionStatus, TransferState};
use serde::Serialize;

/// A transaction that is pending or expired.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unincluded {
    pub status: TransactionStatus,
    pub outline: Outline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub sender: Address,
    pub nonce: u64,
    /// `None` for what is no payment, if this node has neither run the block under this release nor holds its body.
    pub action: Option<ActionOutline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ActionOutline {
    pub kind: ActionKind,
    /// As the action names it. For a payment, the sum of its outputs.
    pub amount: Option<Total>,
}

/// The receipts hold these, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    Payment,
    Register,
    Stake,
    Unbond,
    ReplaceKey,
    Report,
    Vote,
    AcceptRestart,
    Pause,
    Resume,
    SetKeys,
    Delegate,
    Undelegate,
    Redelegate,
    ClaimRewards,
    Describe,
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Serialize::serialize(self, f)
    }
}

impl Unincluded {
    pub fn new(intent: &Intent, state: TransferState) -> Self {
        let action = Some(ActionOutline::of(&intent.action));
        let outline = Outline { sender: intent.sender, nonce: intent.nonce, action };
        Self { status: TransactionStatus::unincluded(intent, state), outline }
    }
}

impl ActionOutline {
    pub fn payment(total: Total) -> Self {
        Self { kind: ActionKind::Payment, amount: Some(total) }
    }

    pub fn of(action: &Action) -> Self {
        let (kind, amount) = match *action {
            Action::Pay(_) => return Self::payment(action.spends()),
            Action::Register { stake, .. } => (ActionKind::Register, Some(stake)),
            Action::Stake(amount) => (ActionKind::Stake, Some(amount)),
            Action::Unbond(amount) => (ActionKind::Unbond, Some(amount)),
            Action::ReplaceKey(_) => (ActionKind::ReplaceKey, None),
            Action::Report(_) => (ActionKind::Report, None),
            Action::Vote { .. } => (ActionKind::Vote, None),
            Action::AcceptRestart(_) => (ActionKind::AcceptRestart, None),
            Action::Pause(_) => (ActionKind::Pause, None),
            Action::Resume(_) => (ActionKind::Resume, None),
            Action::SetKeys(_) => (ActionKind::SetKeys, None),
            Action::Delegation(DelegationAction::Delegate { amount, .. }) => (ActionKind::Delegate, Some(amount)),
            Action::Delegation(DelegationAction::Undelegate { amount, .. }) => (ActionKind::Undelegate, amount),
            Action::Delegation(DelegationAction::Redelegate { amount, .. }) => (ActionKind::Redelegate, amount),
            Action::Delegation(DelegationAction::ClaimRewards(_)) => (ActionKind::ClaimRewards, None),
            Action::Delegation(DelegationAction::Describe { .. }) => (ActionKind::Describe, None),
        };
        Self { kind, amount: amount.map(Total::from) }
    }
}
