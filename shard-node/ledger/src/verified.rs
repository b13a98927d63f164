//! Proof that a costly check was made, so that a node makes it once and off its consensus thread.
//!
//! Only a check that passed makes one of these values, and each names what it was checked against.
//! The ledger skips a signature only while that still holds, and checks everything else again.

use std::ops::Deref;

use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{
    ChannelPosition, Delivery, DeliveryError, Hash, SetId, ShardId, Signatures, SignedVote, Transaction,
    VerifiedCertificate, encoded_len,
};

use crate::{State, TransactionError};

/// These very bytes are signed by the keys that they name. Whether those may act for the sender is no part of it:
/// see [`State::check_signers`]. Small enough to remember after the transaction has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifiedSignature {
    leaf_hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedTransaction {
    transaction: Transaction,
    signature: VerifiedSignature,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedDelivery {
    delivery: Hashed<Delivery>,
    certificates: Vec<VerifiedCertificate>,
}

/// What a node remembers of its checks, for a block that arrives as plain bytes.
pub trait Verifications {
    fn signature(&self, transaction: &Transaction) -> Option<VerifiedSignature>;
    fn certificates(&self, source: ShardId) -> Vec<VerifiedCertificate>;
    /// Whether these very bytes have been verified against `set`.
    fn has_vote(&self, set: SetId, signed: &SignedVote) -> bool;
}

/// What is known of a transaction's signature as it runs.
#[derive(Clone, Copy)]
pub(crate) enum Signed {
    Unchecked,
    Verified(VerifiedSignature),
    /// It is in a block that this node ran before it stored it.
    Stored,
}

impl State {
    /// Verifies the signatures and the proofs of any new keys, unless `known` is for these bytes.
    pub fn verify_transaction(
        &self,
        transaction: &Transaction,
        known: Option<VerifiedSignature>,
    ) -> Result<VerifiedTransaction, TransactionError> {
        let signature = self.check_signature(transaction, known.map_or(Signed::Unchecked, Signed::Verified))?;
        Ok(VerifiedTransaction { transaction: transaction.clone(), signature })
    }

    pub(crate) fn check_signature(
        &self,
        transaction: &Transaction,
        signed: Signed,
    ) -> Result<VerifiedSignature, TransactionError> {
        let (sender, scheme) = (transaction.sender, self.network().scheme);
        let needed = VerifiedSignature { leaf_hash: transaction.leaf_hash() };
        let is_known = match signed {
            Signed::Verified(known) => known == needed,
            Signed::Stored => true,
            Signed::Unchecked => false,
        };
        let forger = match transaction.signatures() {
            // Even a known one needs its key, or a node that has not seen it could not run the block.
            Signatures::First { key, .. } if is_known && (key.is_some() || self.has_public_key(&sender)) => None,
            Signatures::First { key, .. } => {
                let key = key.clone().or_else(|| self.public_key(&sender));
                let key = key.ok_or(TransactionError::KeyMissing(sender))?;
                (!transaction.is_signed_by(&key, scheme)).then_some(sender)
            }
            Signatures::Listed(_) if is_known => None,
            Signatures::Listed(listed) => {
                let message = transaction.signing_bytes();
                listed.iter().find(|by| !by.signs(&message, scheme)).map(|by| by.key.address())
            }
        };
        if let Some(forger) = forger {
            return Err(TransactionError::BadSignature(forger));
        }
        let mut proofs = transaction.action.key_proofs().iter();
        match proofs.find(|proof| !is_known && !proof.proves_possession(transaction.domain, sender, scheme)) {
            Some(proof) => Err(TransactionError::BadKeyProof(proof.key.address())),
            None => Ok(needed),
        }
    }

    /// Verifies the proofs, and the certificates that are not `known`. Whether the channel can take
    /// the delivery is for [`Self::check_verified_delivery`] to say.
    pub fn verify_delivery(
        &self,
        delivery: &Hashed<Delivery>,
        known: &[VerifiedCertificate],
    ) -> Result<VerifiedDelivery, DeliveryError> {
        let trust = self.trust(delivery.source).ok_or(DeliveryError::UnknownSource(delivery.source))?;
        let (_, certificates) = delivery.verify_new(self.network(), trust, known)?;
        Ok(VerifiedDelivery { delivery: delivery.clone(), certificates })
    }
}

impl VerifiedTransaction {
    pub fn transaction(&self) -> &Transaction {
        &self.transaction
    }

    pub fn signature(&self) -> VerifiedSignature {
        self.signature
    }
}

impl Deref for VerifiedTransaction {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.transaction
    }
}

impl VerifiedDelivery {
    pub fn delivery(&self) -> &Hashed<Delivery> {
        &self.delivery
    }

    pub fn certificates(&self) -> &[VerifiedCertificate] {
        &self.certificates
    }

    /// Without what a destination at `position` has. The certificates that remain stay verified.
    pub fn trimmed(&self, position: ChannelPosition) -> Self {
        let trimmed = self.delivery.trimmed(position);
        // Counting bytes is far cheaper than hashing them again.
        let is_same = encoded_len(&trimmed) == self.delivery.size();
        Self {
            delivery: if is_same { self.delivery.clone() } else { Hashed::new(trimmed) },
            certificates: self.certificates.clone(),
        }
    }
}
