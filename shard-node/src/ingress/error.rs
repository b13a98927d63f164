//! Why something that came from outside was not taken.

use neurochain_ledger::TransactionError;
use neurochain_shared::{Address, Amount, DecodeError, DeliveryError, Refusal, RefusalCode};

use super::{MAX_NONCES_AHEAD, MAX_SENDER_BYTES};
use crate::message::MAX_TRANSACTIONS_PER_MESSAGE;

/// Why a transaction or a delivery did not get into the mempool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdmissionError {
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error("another transaction waits under nonce {nonce}; replacing it takes a fee of {needed}")]
    NonceTaken { nonce: u64, needed: Amount },
    #[error("the sender has too much waiting: the limits are {MAX_NONCES_AHEAD} nonces and {} MiB", MAX_SENDER_BYTES >> 20)]
    SenderLimit,
    #[error("too many of the sender's transactions were never included; try again after the next block")]
    SenderRests,
    #[error("the mempool is full")]
    Full,
}

impl From<AdmissionError> for Refusal {
    fn from(error: AdmissionError) -> Self {
        let code = match error {
            AdmissionError::Delivery(error) => return error.into(),
            AdmissionError::Transaction(ref error) => error.code(),
            AdmissionError::NonceTaken { .. } => RefusalCode::NonceTaken,
            AdmissionError::SenderLimit | AdmissionError::SenderRests => RefusalCode::SenderLimit,
            AdmissionError::Full => RefusalCode::MempoolFull,
        };
        Self::new(code, error)
    }
}

/// What no honest peer sends. It ends the connection.
#[derive(Debug, thiserror::Error)]
pub enum Misconduct {
    #[error("a frame is malformed: {0}")]
    Malformed(DecodeError),
    #[error("a message has at most {MAX_TRANSACTIONS_PER_MESSAGE} transactions, not {0}")]
    TooManyTransactions(usize),
    #[error("a message came on the wrong stream")]
    WrongLane,
    #[error("it passed on a forged transaction: {}", TransactionError::BadSignature(*.0))]
    Forgery(Address),
}
