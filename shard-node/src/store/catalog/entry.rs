//! The catalog's entries, and those that a block gives.

use neurochain_shared::{Address, Event, Hash};

const SUBJECT_BYTES: usize = size_of::<Hash>() + 1;
pub const KEY_BYTES: usize = SUBJECT_BYTES + size_of::<u64>();

// An address's kinds come in pairs: for the plain account, and for the `.node` account.
const BALANCE: u8 = 0;
const NONCES: u8 = 2;
const INCLUSION: u8 = 4;
const CREDIT: u8 = 5;

/// What entries are about: a hash, and a kind. It has one entry for each block that concerns it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subject([u8; SUBJECT_BYTES]);

/// A subject, and a number in big-endian.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub [u8; KEY_BYTES]);

pub type Entry = (Key, u64);

impl Subject {
    fn new(hash: Hash, kind: u8) -> Self {
        let mut bytes = [kind; SUBJECT_BYTES];
        bytes[..hash.0.len()].copy_from_slice(&hash.0);
        Self(bytes)
    }

    /// By height: the block's change to the balance. Changes wrap around, so they add up in any order.
    pub fn balance(address: Address) -> Self {
        Self::new(address.key_hash(), BALANCE + u8::from(address.is_validator()))
    }

    /// By the first nonce that a block used: its height.
    pub fn nonces(address: Address) -> Self {
        Self::new(address.key_hash(), NONCES + u8::from(address.is_validator()))
    }

    /// By height: the index of the transaction's first event.
    pub fn inclusion(transaction: Hash) -> Self {
        Self::new(transaction, INCLUSION)
    }

    /// By height: the index of the first event that credits an output of another shard's transaction.
    pub fn credit(transaction: Hash) -> Self {
        Self::new(transaction, CREDIT)
    }

    pub fn at(self, number: u64) -> Key {
        let mut bytes = [0; KEY_BYTES];
        bytes[..SUBJECT_BYTES].copy_from_slice(&self.0);
        bytes[SUBJECT_BYTES..].copy_from_slice(&number.to_be_bytes());
        Key(bytes)
    }
}

impl Key {
    pub fn subject(&self) -> Subject {
        Subject(*self.0.first_chunk().expect("a key starts with its subject"))
    }

    pub fn number(&self) -> u64 {
        u64::from_be_bytes(*self.0.last_chunk().expect("a key ends with its number"))
    }

    fn is_balance(&self) -> bool {
        self.0[SUBJECT_BYTES - 1] < NONCES
    }

    /// A run stores a balance's changes as running sums, so that one entry gives all of them up to a height.
    /// This is the sum that `self` goes on from, given the stored entry before it.
    pub fn carried_from(&self, previous: Option<Entry>) -> u64 {
        previous.filter(|(key, _)| self.is_balance() && key.subject() == self.subject()).map_or(0, |(_, sum)| sum)
    }
}

/// In order.
pub fn entries_of(height: u64, events: &[Event]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (index, event) in (0..).zip(events) {
        for change in event.balance_changes() {
            entries.push((Subject::balance(change.address).at(height), change.signed_amount().cast_unsigned()));
        }
        match *event {
            Event::Included { transaction, sender, nonce, .. } => {
                entries.push((Subject::inclusion(transaction).at(height), index));
                entries.push((Subject::nonces(sender).at(nonce), height));
            }
            Event::Credited { ref transfer, .. } => {
                entries.push((Subject::credit(transfer.transaction).at(height), index));
            }
            _ => {}
        }
    }
    entries.sort_unstable();
    entries.dedup_by(|(key, value), (kept, kept_value)| {
        let is_same = key.subject() == kept.subject();
        if is_same && key.is_balance() {
            *kept_value = kept_value.wrapping_add(*value);
        }
        is_same
    });
    entries
}
