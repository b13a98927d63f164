//! Who may act for an account. This is asked of the state each time, and never remembered with a signature.

use std::sync::Arc;

use neurochain_shared::{AccountKeys, Address, NewKeys, Signatures, SignerError, Transaction};

use crate::draft::Draft;
use crate::{Key, State, Value};

impl State {
    pub fn account_keys(&self, account: &Address) -> AccountKeys {
        self.listed_keys(account).map_or_else(|| AccountKeys::first(*account), Arc::unwrap_or_clone)
    }

    /// Whether the keys that it names are enough for its sender now. It verifies no signature.
    pub fn check_signers(&self, transaction: &Transaction) -> Result<(), Box<SignerError>> {
        let sender = transaction.sender;
        match (self.listed_keys(&sender), transaction.signatures()) {
            (None, Signatures::First { .. }) => Ok(()),
            _ => self.account_keys(&sender).check(sender, &transaction.signers()),
        }
    }
}

impl Draft {
    pub(crate) fn set_keys(&mut self, account: Address, new: &NewKeys) {
        let keys = new.keys().expect("a transaction is well formed");
        if keys == AccountKeys::first(account) {
            self.remove(Key::AccountKeys(account));
        } else {
            self.put(Key::AccountKeys(account), Value::AccountKeys(Arc::new(keys)));
        }
    }
}
