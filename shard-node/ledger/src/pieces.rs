//! A state as a stream of pieces, each of which is checked by itself.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::state_tree::{Contents, Piece, PieceCheck};
use neurochain_shared::{Address, Amount, Hash, PublicKey, decode};

use crate::entry::{decode_entry, own};
use crate::{Key, State, StateError, Value};

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct StatePiece {
    pub tree: Piece,
    /// Those of the page's accounts that have sent, in its order.
    pub keys: Vec<PublicKey>,
}

/// Follows a stream of pieces, in little memory.
pub struct StateCheck {
    tree: PieceCheck,
    surplus: i128,
}

fn sender(key: Key, value: &Value) -> Option<Address> {
    match (key, value) {
        (Key::Account(address), Value::Account(account)) if account.nonce > 0 => Some(address),
        _ => None,
    }
}

impl State {
    /// All of them, or those after a [`StateCheck::position`].
    pub fn pieces(&self, after: Option<Hash>) -> impl Iterator<Item = StatePiece> + Send + use<> {
        let keys = self.keys.clone();
        let keys_of = move |page: &Contents| {
            let entries = page.entries().map(|entry| (own(decode(entry.key())), entry));
            let accounts = entries.filter(|(key, _)| matches!(key, Key::Account(_)));
            let senders = accounts.filter_map(|(key, entry)| sender(key, &own(decode(entry.value()))));
            senders.filter_map(|address| keys.peek(&address.key_hash())).collect()
        };
        self.tree.pieces(after).map(move |tree| StatePiece { keys: keys_of(&tree.page), tree })
    }

    /// Reads every entry and public key, and sums the books.
    pub fn check_whole(&self) -> Result<(), StateError> {
        let mut check = StateCheck::new(self.root(), self.genesis_supply());
        self.pieces(None).try_for_each(|piece| check.accept(&piece))?;
        check.finish()
    }
}

impl StateCheck {
    pub fn new(root: Hash, genesis_supply: Amount) -> Self {
        Self { tree: PieceCheck::new(root), surplus: -i128::from(genesis_supply.0) }
    }

    /// A piece that it refuses changes nothing.
    pub fn accept(&mut self, StatePiece { tree, keys }: &StatePiece) -> Result<(), StateError> {
        let mut rest = self.tree.clone();
        if !rest.accept(tree) {
            return Err(StateError::WrongPage);
        }
        let entries: Vec<_> = tree.page.entries().map(decode_entry).collect::<Result<_, _>>()?;
        let mut keys = keys.iter();
        for address in entries.iter().filter_map(|(key, value)| sender(*key, value)) {
            keys.next().filter(|key| address.belongs_to(key)).ok_or(StateError::KeyMissing(address))?;
        }
        if keys.next().is_some() {
            return Err(StateError::WrongPage);
        }
        self.tree = rest;
        self.surplus = entries.iter().map(|(_, value)| value.booked()).fold(self.surplus, i128::wrapping_add);
        Ok(())
    }

    /// The path at which the last page starts.
    pub fn position(&self) -> Option<Hash> {
        self.tree.position()
    }

    pub fn finish(&self) -> Result<(), StateError> {
        match self.surplus {
            _ if !self.tree.is_complete() => Err(StateError::Incomplete),
            0 => Ok(()),
            surplus => Err(StateError::Unbalanced(surplus)),
        }
    }
}
