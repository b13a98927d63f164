//! A map that forgets what was not used lately, to stay within a size.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Hash;

/// Any thread may use it.
pub struct Cache<T> {
    bytes: usize,
    halves: Mutex<Halves<T>>,
}

/// When the newer half is full, the older is dropped. Each value comes with its size.
struct Halves<T> {
    newer: HashMap<Hash, (T, usize)>,
    newer_bytes: usize,
    older: HashMap<Hash, (T, usize)>,
}

impl<T: Clone> Cache<T> {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, halves: Mutex::new(Halves { newer: HashMap::new(), newer_bytes: 0, older: HashMap::new() }) }
    }

    pub fn get(&self, key: &Hash) -> Option<T> {
        let mut halves = self.halves();
        if let Some((value, _)) = halves.newer.get(key) {
            return Some(value.clone());
        }
        let (value, bytes) = halves.older.remove(key)?;
        drop(halves);
        self.insert(*key, value.clone(), bytes);
        Some(value)
    }

    /// As [`Self::get`], but it does not count as a use.
    pub fn peek(&self, key: &Hash) -> Option<T> {
        let halves = self.halves();
        halves.newer.get(key).or_else(|| halves.older.get(key)).map(|(value, _)| value.clone())
    }

    /// `bytes` is the memory that the value holds outside itself.
    pub fn insert(&self, key: Hash, value: T, bytes: usize) {
        let mut halves = self.halves();
        halves.remove(&key);
        let is_full = halves.newer_bytes + Halves::<T>::cost(bytes) > self.bytes / 2;
        let dropped = is_full.then(|| {
            let full = std::mem::take(&mut halves.newer);
            halves.newer_bytes = 0;
            std::mem::replace(&mut halves.older, full)
        });
        halves.newer_bytes += Halves::<T>::cost(bytes);
        halves.newer.insert(key, (value, bytes));
        // Freeing takes long, and needs no lock.
        drop(halves);
        drop(dropped);
    }

    pub fn remove(&self, key: &Hash) {
        self.halves().remove(key);
    }

    fn halves(&self) -> MutexGuard<'_, Halves<T>> {
        self.halves.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Halves<T> {
    /// A map has up to twice the places that it uses.
    fn cost(bytes: usize) -> usize {
        bytes + 2 * size_of::<(Hash, T, usize)>()
    }

    fn remove(&mut self, key: &Hash) {
        self.newer_bytes -= self.newer.remove(key).map_or(0, |(_, bytes)| Self::cost(bytes));
        self.older.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_size_and_keeps_what_is_in_use() {
        let (cache, key) = (Cache::new(100_000), |number: u32| Hash::of(&number.to_le_bytes()));
        for number in 0..1_000 {
            cache.insert(key(number), number, 1_000);
            assert_eq!(cache.get(&key(0)), Some(0));
            let halves = cache.halves();
            assert!(halves.newer.len() + halves.older.len() <= 100);
        }
        assert_eq!([1, 970].map(|number| cache.get(&key(number))), [None, Some(970)]);
    }
}
