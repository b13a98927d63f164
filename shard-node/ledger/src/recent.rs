//! The accounts that a thread has lately read.
//!
//! A payment reads its sender's entries a dozen times on its way through a node, and each read would cost a hash,
//! a walk down the tree and several locks. A root decides every entry, so what is remembered under it is never stale.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use neurochain_shared::Hash;

use crate::{Key, Value};

const SLOTS: usize = 4_096;

/// A state and its successors. Two nodes in one thread, as in the simulator, must each read their own disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lineage(u64);

impl Lineage {
    pub fn new() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone)]
struct Read {
    key: Key,
    path: Hash,
    root: (Lineage, Hash),
    value: Option<Value>,
}

thread_local! {
    static READS: RefCell<Vec<Option<Read>>> = RefCell::new(vec![None; SLOTS]);
}

/// The entry in the tree with this root. `read` finds it by its path.
pub(crate) fn entry(key: Key, root: (Lineage, Hash), read: impl FnOnce(&Hash) -> Option<Value>) -> Option<Value> {
    let (address, kind) = match key {
        Key::Account(address) => (address, 0),
        Key::AccountKeys(address) => (address, 1),
        _ => return read(&key.path()),
    };
    let [first, second, ..] = address.key_hash().0;
    READS.with_borrow_mut(|reads| {
        let slot = &mut reads[(usize::from(u16::from_le_bytes([first, second])) ^ kind) % SLOTS];
        let path = match slot {
            Some(last) if last.key == key && last.root == root => return last.value.clone(),
            Some(last) if last.key == key => last.path,
            _ => key.path(),
        };
        slot.insert(Read { key, path, root, value: read(&path) }).value.clone()
    })
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Address, encode};

    use super::*;

    #[test]
    fn a_read_is_spared_only_for_the_same_key_under_the_same_root() {
        let mut other = Hash([7; 32]);
        other.0[31] = 0;
        let [one, other] = [Hash([7; 32]), other].map(Address::from_key_hash);
        let keys = [one, other, one.validator()].map(|address| [Key::Account(address), Key::AccountKeys(address)]);
        let (ours, theirs) = (Lineage::new(), Lineage::new());
        let roots = [(ours, Hash([1; 32])), (ours, Hash([2; 32])), (theirs, Hash([2; 32]))];
        for (key, root) in keys.iter().flatten().flat_map(|key| roots.map(|root| (*key, root))) {
            let value = |path: &Hash| Some(Value::Hash(Hash::of(&encode(&(root.0.0, root.1, path)))));
            assert_eq!(entry(key, root, value), value(&key.path()));
            assert_eq!(entry(key, root, |_| unreachable!("it was just read")), value(&key.path()));
        }
    }
}
