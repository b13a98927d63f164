//! Where in the state tree a key's entry lies.
//!
//! A payment reads its sender's entries some twenty times on its way through a node, and a path is a hash. So each
//! thread remembers the paths that it has lately worked out.

use std::cell::RefCell;

use neurochain_shared::{Hash, encode};

use crate::Key;

const SLOTS: usize = 8_192;

thread_local! {
    static RECENT: RefCell<Vec<Option<(Key, Hash)>>> = RefCell::new(vec![None; SLOTS]);
}

impl Key {
    pub(crate) fn path(&self) -> Hash {
        let work_out = || Hash::of(&encode(self));
        let (address, kind) = match self {
            Self::Account(address) => (address, 0),
            Self::AccountKeys(address) => (address, 1),
            _ => return work_out(),
        };
        let [first, second, ..] = address.key_hash().0;
        RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[(usize::from(u16::from_le_bytes([first, second])) ^ kind) % SLOTS];
            slot.take_if(|(key, _)| key != self);
            slot.get_or_insert_with(|| (*self, work_out())).1
        })
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::Address;

    use super::*;

    #[test]
    fn keys_that_share_a_slot_each_get_their_own_path() {
        let mut other = Hash([7; 32]);
        other.0[31] = 0;
        let [one, other] = [Hash([7; 32]), other].map(Address::from_key_hash);
        let keys = [one, other, one.validator(), one].map(|address| [Key::Account(address), Key::AccountKeys(address)]);
        keys.iter().flatten().for_each(|key| assert_eq!(key.path(), Hash::of(&encode(key))));
    }
}
