//! The checks on a transaction that any thread can make, and the memory that makes each signature
//! cost one verification.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_ledger::{State, TransactionError, Verifications, VerifiedSignature, VerifiedTransaction};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Address, Hash, ShardId, Transaction, VerifiedCertificate};

use super::{MAX_NONCES_AHEAD, Refusal};

/// More than a full mempool holds.
const GENERATION_SIZE: usize = 50_000;
/// Beyond those that its balance could pay for, a sender may have this many verified and not included.
const SPARE_VERIFICATIONS: u64 = 64;
const VERIFICATIONS_FORGIVEN_PER_BLOCK: u64 = 4;

/// Remembers leaf hashes, not ids: another signature for the same id has to be checked again.
#[derive(Clone, Default)]
pub struct Screen(Arc<Mutex<[Generation; 2]>>);

#[derive(Default)]
struct Generation {
    verified: HashMap<Hash, VerifiedSignature>,
    debts: HashMap<Address, Debt>,
}

/// Verifications that no fee has paid for, as of a nonce and a height. Only a valid signature counts,
/// so nobody can run up another's debt.
#[derive(Clone, Copy, Default)]
struct Debt {
    verifications: u64,
    nonce: u64,
    height: u64,
}

impl Debt {
    /// Threads hold states of different ages, so it never goes back.
    fn as_of(self, nonce: u64, height: u64) -> Self {
        let (nonce, height) = (nonce.max(self.nonce), height.max(self.height));
        let settled = (nonce - self.nonce) + (height - self.height) * VERIFICATIONS_FORGIVEN_PER_BLOCK;
        Self { verifications: self.verifications.saturating_sub(settled), nonce, height }
    }
}

fn debt(generations: &[Generation; 2], sender: &Address) -> Debt {
    generations.iter().find_map(|generation| generation.debts.get(sender)).copied().unwrap_or_default()
}

impl Screen {
    /// The signature comes last, so that nobody gets a verification for what cannot be included.
    pub fn check(&self, state: &State, transaction: &Transaction) -> Result<VerifiedTransaction, Refusal> {
        state.check_admissible(transaction)?;
        let account = state.account(&transaction.sender);
        if transaction.nonce - account.nonce >= MAX_NONCES_AHEAD {
            return Err(Refusal::SenderLimit);
        }
        if transaction.cost() > account.balance.into() {
            return Err(TransactionError::InsufficientBalance {
                needed: transaction.cost(),
                available: account.balance,
            }
            .into());
        }
        if self.has_verified(transaction) {
            return Ok(self.check_signature(state, transaction)?);
        }
        let owed = |generations: &_| debt(generations, &transaction.sender).as_of(account.nonce, state.height());
        let affordable = account.balance.0 / state.parameters().fee_base.0;
        if owed(&self.generations()).verifications >= affordable.min(MAX_NONCES_AHEAD) + SPARE_VERIFICATIONS {
            return Err(Refusal::SenderRests);
        }
        let verified = self.check_signature(state, transaction)?;
        let mut generations = self.generations();
        let debt = owed(&generations);
        generations[0].debts.insert(transaction.sender, Debt { verifications: debt.verifications + 1, ..debt });
        Ok(verified)
    }

    /// Verifying what would only wait takes time from the blocks, so each sender gets in only its next transaction.
    pub fn check_when_crowded(&self, state: &State, transaction: &Transaction) -> Result<VerifiedTransaction, Refusal> {
        state.check_admissible(transaction)?;
        let is_next = transaction.nonce == state.account(&transaction.sender).nonce;
        if is_next || self.has_verified(transaction) { self.check(state, transaction) } else { Err(Refusal::Full) }
    }

    /// The newer first.
    fn generations(&self) -> MutexGuard<'_, [Generation; 2]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check_signature(
        &self,
        state: &State,
        transaction: &Transaction,
    ) -> Result<VerifiedTransaction, TransactionError> {
        let known = self.signature(transaction);
        let verified = state.verify_transaction(transaction, known)?;
        if known != Some(verified.signature()) {
            let [newer, older] = &mut *self.generations();
            if newer.verified.len() >= GENERATION_SIZE {
                *older = std::mem::take(newer);
            }
            newer.verified.insert(transaction.leaf_hash(), verified.signature());
        }
        Ok(verified)
    }

    fn has_verified(&self, transaction: &Transaction) -> bool {
        self.signature(transaction).is_some()
    }
}

impl Verifications for Screen {
    fn signature(&self, transaction: &Transaction) -> Option<VerifiedSignature> {
        self.generations().iter().find_map(|generation| generation.verified.get(&transaction.leaf_hash())).copied()
    }

    fn certificates(&self, _: ShardId) -> Vec<VerifiedCertificate> {
        Vec::new()
    }
}
