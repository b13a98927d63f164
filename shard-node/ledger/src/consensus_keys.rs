//! Which consensus keys stand for a validator: the one in force, and one that waits for the next epoch.

use std::collections::BTreeSet;

use neurochain_shared::{Address, Hash, PublicKey};

use crate::State;

impl State {
    /// The key that the validator signs with, or would if it were in the set.
    pub fn key_in_force(&self, address: &Address) -> Option<&PublicKey> {
        let seated = self.set().member(address).map(|member| &member.key);
        seated.or_else(|| Some(&self.validator(address)?.epoch_key))
    }

    /// A key that is registered and not yet in force.
    pub fn next_key(&self, address: &Address) -> Option<&PublicKey> {
        Some(&self.validator(address)?.key).filter(|newest| Some(*newest) != self.key_in_force(address))
    }

    /// The validator that the key stands for. A retired key stands for nobody, since it may have leaked.
    pub fn key_holder(&self, key_hash: &Hash) -> Option<Address> {
        self.key_owner(key_hash).filter(|owner| self.keys_of(owner).any(|hash| hash == *key_hash))
    }

    /// The keys of the validators that are in the set, or will be by the next epoch.
    pub fn validator_keys(&self) -> BTreeSet<Hash> {
        let next_set = self.expected_set();
        self.set().members().iter().chain(&next_set).flat_map(|member| self.keys_of(&member.address)).collect()
    }

    fn keys_of(&self, address: &Address) -> impl Iterator<Item = Hash> {
        let registered =
            self.validator(address).into_iter().flat_map(|validator| [&validator.epoch_key, &validator.key]);
        registered.chain(self.key_in_force(address)).map(PublicKey::hash)
    }
}
