//! The checks on a transaction that any thread can make, and the memory that makes each signature
//! cost one verification.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use neurochain_ledger::{Rejection, State};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Hash, Transaction};

use super::{MAX_NONCES_AHEAD, Refusal};

/// More than a full mempool holds.
const GENERATION_SIZE: usize = 50_000;

/// Remembers leaf hashes, not ids: another signature for the same id has to be checked again.
#[derive(Clone, Default)]
pub struct Screen(Arc<Mutex<[HashSet<Hash>; 2]>>);

impl Screen {
    /// The signature comes last, so that nobody gets a verification for what cannot be included.
    pub fn check(&self, state: &State, transaction: &Transaction) -> Result<(), Refusal> {
        state.check_admissible(transaction)?;
        let account = state.account(&transaction.sender);
        if transaction.nonce - account.nonce >= MAX_NONCES_AHEAD {
            return Err(Refusal::SenderLimit);
        }
        if transaction.cost() > account.balance.into() {
            return Err(
                Rejection::InsufficientBalance { needed: transaction.cost(), available: account.balance }.into()
            );
        }
        Ok(self.check_signature(state, transaction)?)
    }

    pub fn check_signature(&self, state: &State, transaction: &Transaction) -> Result<(), Rejection> {
        let known_good = self.has_verified(transaction);
        state.check_signature(transaction, known_good)?;
        if !known_good {
            let [newer, older] = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if newer.len() >= GENERATION_SIZE {
                *older = std::mem::take(newer);
            }
            newer.insert(transaction.leaf_hash());
        }
        Ok(())
    }

    pub fn has_verified(&self, transaction: &Transaction) -> bool {
        let generations = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        generations.iter().any(|hashes| hashes.contains(&transaction.leaf_hash()))
    }
}
