//! What has been verified lately, so that each signature costs one verification, and who owes for it.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use neurochain_ledger::{VerifiedDelivery, VerifiedSignature, VerifiedTransaction};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Address, Hash, ShardId, Signatures, Transaction, VerifiedCertificate};

/// More than a full mempool holds.
const GENERATION_SIZE: usize = 50_000;
/// More than the blocks of one window of catching up carry.
const CERTIFICATES_PER_SOURCE: usize = 256;
const VERIFICATIONS_FORGIVEN_PER_BLOCK: u64 = 4;

#[derive(Default)]
pub(super) struct Memory {
    /// The newer first.
    generations: [Generation; 2],
    certificates: BTreeMap<ShardId, VecDeque<VerifiedCertificate>>,
}

#[derive(Default)]
struct Generation {
    /// By leaf hash, not by id: another signature for the same id has to be checked again.
    signatures: HashMap<Hash, VerifiedSignature>,
    ids: HashSet<Hash>,
    debts: HashMap<Debtor, Debt>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Debtor {
    Sender(Address),
    /// By its id, for its sets of signatures after the first. Anyone who has seen spare ones can make those.
    Transaction(Hash),
}

/// Verifications that no fee has paid for, as of a nonce and a height. Only a valid signature counts,
/// so nobody can run up another's debt.
#[derive(Clone, Copy, Default)]
struct Debt {
    verifications: u64,
    nonce: u64,
    height: u64,
}

impl Memory {
    pub fn signature(&self, leaf_hash: &Hash) -> Option<VerifiedSignature> {
        self.generations.iter().find_map(|generation| generation.signatures.get(leaf_hash)).copied()
    }

    /// Under any signature.
    pub fn has_id(&self, id: &Hash) -> bool {
        self.generations.iter().any(|generation| generation.ids.contains(id))
    }

    pub fn add_transaction(&mut self, verified: &VerifiedTransaction) {
        let [newer, older] = &mut self.generations;
        if newer.signatures.len() >= GENERATION_SIZE {
            *older = std::mem::take(newer);
        }
        newer.signatures.insert(verified.leaf_hash(), verified.signature());
        newer.ids.insert(verified.id());
    }

    pub fn certificates(&self, source: ShardId) -> Vec<VerifiedCertificate> {
        self.certificates.get(&source).into_iter().flatten().copied().collect()
    }

    pub fn add_delivery(&mut self, verified: &VerifiedDelivery) {
        let known = self.certificates.entry(verified.delivery().source).or_default();
        for certificate in verified.certificates() {
            if !known.contains(certificate) {
                known.truncate(CERTIFICATES_PER_SOURCE - 1);
                known.push_front(*certificate);
            }
        }
    }

    pub fn debtor(&self, transaction: &Transaction) -> Debtor {
        let own = Debtor::Transaction(transaction.id());
        let is_known = || self.generations.iter().any(|generation| generation.debts.contains_key(&own));
        if is_listed(transaction) && is_known() { own } else { Debtor::Sender(transaction.sender) }
    }

    pub fn debt(&self, debtor: &Debtor, nonce: u64, height: u64) -> u64 {
        self.debt_as_of(debtor, nonce, height).verifications
    }

    pub fn add_debt(&mut self, transaction: &Transaction, nonce: u64, height: u64) {
        let debtor = self.debtor(transaction);
        let (debt, debts) = (self.debt_as_of(&debtor, nonce, height), &mut self.generations[0].debts);
        debts.insert(debtor, Debt { verifications: debt.verifications + 1, ..debt });
        if is_listed(transaction) {
            debts.entry(Debtor::Transaction(transaction.id())).or_default();
        }
    }

    /// Threads hold states of different ages, so it never goes back.
    fn debt_as_of(&self, debtor: &Debtor, nonce: u64, height: u64) -> Debt {
        let last =
            self.generations.iter().find_map(|generation| generation.debts.get(debtor)).copied().unwrap_or_default();
        let (nonce, height) = (nonce.max(last.nonce), height.max(last.height));
        let settled = (nonce - last.nonce) + (height - last.height) * VERIFICATIONS_FORGIVEN_PER_BLOCK;
        Debt { verifications: last.verifications.saturating_sub(settled), nonce, height }
    }
}

fn is_listed(transaction: &Transaction) -> bool {
    matches!(transaction.signatures(), Signatures::Listed(_))
}
