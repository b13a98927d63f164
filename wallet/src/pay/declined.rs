//! Why the wallet signs nothing, although a node might take it.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use neurochain_shared::{Amount, Hash};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    #[error("this list was paid on {}", date(at))]
    ListPaid { at: SystemTime },
    /// So long ago that this run may mean a new payment.
    #[error("a run on {} signed the same (transaction {id}), and this may be a retry or a new payment", date(at))]
    OldRun { id: Hash, at: SystemTime },
    /// Proven. `payments` are positions in the list, from 0.
    #[error("{} of these payments are also in a list of {} (transaction {id})", payments.len(), date(at))]
    PaidInOtherList { id: Hash, at: SystemTime, payments: Vec<usize> },
    #[error("{payments} of these payments are in another list, whose transaction {id} may have paid or may yet")]
    UnsettledInOtherList { id: Hash, payments: usize },
    #[error("transaction {id} made an equal payment, and this journal does not know it, so it may have been this one")]
    PaidElsewhere { id: Hash },
    #[error("the account has sent {count} transactions that this journal does not know and cannot read back ({cause})")]
    UnknownPast { count: u64, cause: String, are_waiting: bool },
    #[error("another journal of this account has signed this already: {}", root.display())]
    OtherJournal { root: PathBuf },
    #[error("transaction {id} is not pending in this journal")]
    NotPending { id: Hash },
    #[error("another command is sending transaction {id} now")]
    BeingSent { id: Hash },
    #[error("a fee of {fee} is too low: it must be at least {least}")]
    FeeTooLow { fee: Amount, least: Amount },
    #[error("a fee of {fee} is far above the usual {usual}")]
    FeeTooHigh { fee: Amount, usual: Amount },
    #[error("the nodes ask for a fee of {fee}, far above the {usual} that the genesis asks for, and none proves it")]
    NodesAskTooMuch { fee: Amount, usual: Amount },
    #[error("it can be in no block up to height {valid_until}, as the shard is past it")]
    PastValidity { valid_until: u64 },
}

/// A file's time can be anything.
fn date(time: &SystemTime) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_seconds((*time).min(SystemTime::now()).max(UNIX_EPOCH))
}
