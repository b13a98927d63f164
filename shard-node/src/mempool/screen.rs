//! The checks on a transaction that any thread can make, and the memory that makes each signature
//! cost one verification.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_ledger::{Rejection, State};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Address, Hash, Transaction};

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
    verified: HashSet<Hash>,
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
        if self.has_verified(transaction) {
            return Ok(state.check_signature(transaction, true)?);
        }
        let owed = |generations: &_| debt(generations, &transaction.sender).as_of(account.nonce, state.height());
        let affordable = account.balance.0 / state.parameters().fee_base.0;
        if owed(&self.generations()).verifications >= affordable.min(MAX_NONCES_AHEAD) + SPARE_VERIFICATIONS {
            return Err(Refusal::SenderRests);
        }
        self.check_signature(state, transaction)?;
        let mut generations = self.generations();
        let debt = owed(&generations);
        generations[0].debts.insert(transaction.sender, Debt { verifications: debt.verifications + 1, ..debt });
        Ok(())
    }

    /// Verifying what would only wait takes time from the blocks, so each sender gets in only its next transaction.
    pub fn check_when_crowded(&self, state: &State, transaction: &Transaction) -> Result<(), Refusal> {
        state.check_admissible(transaction)?;
        let is_next = transaction.nonce == state.account(&transaction.sender).nonce;
        if is_next || self.has_verified(transaction) { self.check(state, transaction) } else { Err(Refusal::Full) }
    }

    /// The newer first.
    fn generations(&self) -> MutexGuard<'_, [Generation; 2]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check_signature(&self, state: &State, transaction: &Transaction) -> Result<(), Rejection> {
        let known_good = self.has_verified(transaction);
        state.check_signature(transaction, known_good)?;
        if !known_good {
            let [newer, older] = &mut *self.generations();
            if newer.verified.len() >= GENERATION_SIZE {
                *older = std::mem::take(newer);
            }
            newer.verified.insert(transaction.leaf_hash());
        }
        Ok(())
    }

    pub fn has_verified(&self, transaction: &Transaction) -> bool {
        self.generations().iter().any(|generation| generation.verified.contains(&transaction.leaf_hash()))
    }
}
