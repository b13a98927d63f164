//! For tests only: gives a replica a state that its shard does not have.

use neurochain_ledger::{Key, Value};
use neurochain_shared::Amount;

use super::Replica;

impl Replica {
    /// Burns one uNRO of the first funded account, which keeps the books balanced.
    pub fn corrupt_state(&mut self) {
        let funded = self.state.accounts().find(|(_, account)| account.balance > Amount::ZERO);
        let ((address, mut account), mut treasury) = (funded.expect("an account is funded"), self.state.treasury());
        account.balance -= Amount(1);
        treasury.burned += Amount(1);
        let changes = [(Key::Account(address), Value::Account(account)), (Key::Treasury, Value::Treasury(treasury))];
        self.state = self.state.altered(changes);
        self.recent_roots[0] = self.state.root();
    }
}
