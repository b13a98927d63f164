//! An account, and how it is proven against a state root.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::state_tree::StateProof;
use crate::{Address, Amount, Hash, Total, encode};

/// Accounts are the first kind of state entry: their keys and values both start with this byte.
const STATE_TAG: u8 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize)]
pub struct Account {
    /// Spendable.
    pub balance: Amount,
    /// How many transactions it has sent.
    pub nonce: u64,
    /// On its way to other shards, and may still come back.
    pub locked: Amount,
    /// Prepared for it by other shards, and may still be refunded there.
    pub incoming: Total,
}

impl Account {
    pub fn state_path(address: &Address) -> Hash {
        Hash::of(&encode(&(STATE_TAG, address)))
    }

    /// Whether `proof` shows this to be the account at `address`. An empty account is not in the
    /// tree, so it is shown by a proof of absence.
    pub fn is_proven(&self, address: &Address, proof: &StateProof, state_root: &Hash) -> bool {
        let value = (*self != Self::default()).then(|| Hash::of(&encode(&(STATE_TAG, self))));
        proof.proves(state_root, &Self::state_path(address), value)
    }
}
