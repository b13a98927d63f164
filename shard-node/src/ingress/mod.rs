//! The one admission policy, for clients and peers alike. It does no I/O, and any thread may run it.
//!
//! Workers run it first, against the newest archived state. The replica asks again against its own
//! state, and finds the costly checks already made. Nothing else in the node makes a `Verified*` value.

mod error;
mod frame;
mod memory;
mod vote;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_ledger::{State, TransactionError, VerifiedDelivery, VerifiedSignature, VerifiedTransaction};
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Account, Delivery, DeliveryError, ShardId, Transaction, TrustError, VerifiedCertificate};

pub use self::error::{AdmissionError, Misconduct};
pub use self::frame::{Timing, decode_frame};
use self::memory::{Debtor, Memory};
pub use self::vote::VerifiedVote;
use crate::flow::destinations;
use crate::message::Message;

/// The nonces that one sender may have waiting.
pub const MAX_NONCES_AHEAD: u64 = 4_096;
pub const MAX_SENDER_BYTES: usize = 32 << 20;
/// Beyond those that its balance could pay for, a sender may have this many verified and not included.
const SPARE_VERIFICATIONS: u64 = 64;
/// One transaction of a shared account is verified under this many more sets of signatures at a time.
const SPARE_SIGNATURE_SETS: u64 = 4;

/// Clones share one memory of what has been verified.
#[derive(Clone, Default)]
pub struct Ingress(Arc<Mutex<Memory>>);

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A validator, or a peer that the settings name.
    Member,
    /// Anyone else. Nothing in its blocks is verified ahead of their certificate.
    Stranger,
}

/// For which transactions the mempool has more ready than the next few blocks can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crowding {
    None,
    /// Those that pay another shard.
    ForTransfers,
    ForAll,
}

impl Ingress {
    /// The signature comes last, so that nobody gets a verification for what cannot be included.
    pub fn admit_transaction(
        &self,
        state: &State,
        transaction: &Transaction,
    ) -> Result<VerifiedTransaction, AdmissionError> {
        self.admit_for(state, transaction, check_sender(state, transaction)?)
    }

    fn admit_for(
        &self,
        state: &State,
        transaction: &Transaction,
        account: Account,
    ) -> Result<VerifiedTransaction, AdmissionError> {
        if let known @ Some(_) = self.signature(transaction) {
            return Ok(state.verify_transaction(transaction, known)?);
        }
        let (debtor, height) = (self.memory().debtor(transaction), state.height());
        let affordable = account.balance.0 / state.parameters().fee_base.0;
        let allowed = match debtor {
            Debtor::Sender(_) => affordable.min(MAX_NONCES_AHEAD) + SPARE_VERIFICATIONS,
            Debtor::Transaction(_) => SPARE_SIGNATURE_SETS,
        };
        if self.memory().debt(&debtor, account.nonce, height) >= allowed {
            return Err(AdmissionError::SenderRests);
        }
        let verified = self.verify_transaction(state, transaction)?;
        self.memory().add_debt(transaction, account.nonce, height);
        Ok(verified)
    }

    /// Verifying what would only wait takes time from the blocks. So while the mempool is crowded, a
    /// client gets in only each sender's next transaction.
    pub fn admit_from_client(
        &self,
        state: &State,
        transaction: &Transaction,
        crowding: Crowding,
    ) -> Result<VerifiedTransaction, AdmissionError> {
        let is_crowded = match crowding {
            Crowding::None => false,
            Crowding::ForTransfers => destinations(state, transaction).next().is_some(),
            Crowding::ForAll => true,
        };
        let account = check_sender(state, transaction)?;
        // By its id first, so that a refusal hashes no signature.
        let has_id = || self.memory().has_id(&transaction.id());
        let is_known = || has_id() && self.signature(transaction).is_some();
        if is_crowded && transaction.nonce != account.nonce && !is_known() {
            return Err(AdmissionError::Full);
        }
        self.admit_for(state, transaction, account)
    }

    /// Judges again, against a newer state, what a worker admitted.
    pub fn readmit(
        &self,
        state: &State,
        verified: &VerifiedTransaction,
    ) -> Result<VerifiedTransaction, AdmissionError> {
        check_sender(state, verified)?;
        Ok(state.verify_transaction(verified, Some(verified.signature()))?)
    }

    pub fn admit_delivery(
        &self,
        state: &State,
        delivery: &Hashed<Delivery>,
    ) -> Result<VerifiedDelivery, DeliveryError> {
        state.delivery_advance(delivery)?;
        let verified = self.verify_delivery(state, delivery)?;
        state.check_verified_delivery(&verified)?;
        Ok(verified)
    }

    /// Makes the costly checks of a peer's message. `None` if the replica has no use for it.
    ///
    /// `state` may be some blocks behind a member's, so a member's message is passed on unless it is forged.
    pub fn admit_message(
        &self,
        state: &State,
        origin: Origin,
        message: Message,
    ) -> Result<Option<Message>, Misconduct> {
        let is_of_use = match (&message, origin) {
            (Message::Transactions { transactions, .. }, _) => {
                transactions.iter().try_for_each(|transaction| match self.admit_transaction(state, transaction) {
                    Err(AdmissionError::Transaction(
                        TransactionError::BadSignature(key) | TransactionError::BadKeyProof(key),
                    )) => Err(Misconduct::Forgery(key)),
                    _ => Ok(()),
                })?;
                true
            }
            (Message::Delivery { delivery, .. }, Origin::Stranger) => self.admit_delivery(state, delivery).is_ok(),
            (Message::Delivery { delivery, .. }, Origin::Member) => {
                state.delivery_advance(delivery) != Err(DeliveryError::NothingNew) && !self.is_forged(state, delivery)
            }
            (_, Origin::Member) => {
                self.verify_block_parts(state, &message);
                true
            }
            (_, Origin::Stranger) => true,
        };
        Ok(is_of_use.then_some(message))
    }

    /// Stops at the first forgery. Judging the block is for the replica.
    fn verify_block_parts(&self, state: &State, message: &Message) {
        let (deliveries, transactions): (&[_], &[_]) = match message {
            Message::Proposal(proposal) if proposal.header.height > state.height() => {
                (&proposal.compact.deliveries, &[])
            }
            Message::BlockTransactions(transactions) => (&[], transactions),
            Message::Block(certified) if certified.block.header.height > state.height() => {
                (&certified.block.body.deliveries, &certified.block.body.transactions)
            }
            _ => return,
        };
        let is_forged = |transaction| {
            matches!(
                self.verify_transaction(state, transaction),
                Err(TransactionError::BadSignature(_) | TransactionError::BadKeyProof(_))
            )
        };
        let _ = deliveries.iter().any(|delivery| self.is_forged(state, delivery)) || transactions.iter().any(is_forged);
    }

    fn is_forged(&self, state: &State, delivery: &Hashed<Delivery>) -> bool {
        matches!(self.verify_delivery(state, delivery), Err(DeliveryError::Trust(TrustError::Certificate(_))))
    }

    fn verify_transaction(
        &self,
        state: &State,
        transaction: &Transaction,
    ) -> Result<VerifiedTransaction, TransactionError> {
        let known = self.signature(transaction);
        let verified = state.verify_transaction(transaction, known)?;
        if known != Some(verified.signature()) {
            self.memory().add_transaction(&verified);
        }
        Ok(verified)
    }

    fn verify_delivery(&self, state: &State, delivery: &Hashed<Delivery>) -> Result<VerifiedDelivery, DeliveryError> {
        let verified = state.verify_delivery(delivery, &self.certificates(delivery.source))?;
        self.memory().add_delivery(&verified);
        Ok(verified)
    }

    /// Never held while a signature is verified.
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn signature(&self, transaction: &Transaction) -> Option<VerifiedSignature> {
        // Hashing it may take a while, and needs no lock.
        let leaf_hash = transaction.leaf_hash();
        self.memory().signature(&leaf_hash)
    }

    pub fn certificates(&self, source: ShardId) -> Vec<VerifiedCertificate> {
        self.memory().certificates(source)
    }
}

fn check_sender(state: &State, transaction: &Transaction) -> Result<Account, AdmissionError> {
    let account = state.check_admissible(transaction)?;
    if transaction.nonce - account.nonce >= MAX_NONCES_AHEAD {
        return Err(AdmissionError::SenderLimit);
    }
    if transaction.cost() > account.balance.into() {
        return Err(
            TransactionError::InsufficientBalance { needed: transaction.cost(), available: account.balance }.into()
        );
    }
    Ok(account)
}
