//! The keys of accounts that have sent, by hash. They are beside the tree: addresses commit to them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_shared::{Cache, Hash, PUBLIC_KEY_BYTES, PublicKey};

use crate::Storage;

/// All versions of a state share one. Which keys a version has, its accounts say.
#[derive(Default)]
pub(crate) struct PublicKeys {
    unstored: Mutex<HashMap<Hash, PublicKey>>,
    stored: Option<(Arc<dyn Storage>, Cache<PublicKey>)>,
}

impl PublicKeys {
    pub fn open(storage: Arc<dyn Storage>, cache_bytes: usize) -> Self {
        Self { unstored: Mutex::default(), stored: Some((storage, Cache::new(cache_bytes))) }
    }

    pub fn add(&self, key: PublicKey) {
        self.unstored().insert(key.hash(), key);
    }

    pub fn note_stored(&self, key: &PublicKey) {
        if let Some((_, cache)) = &self.stored {
            cache.insert(key.hash(), key.clone(), PUBLIC_KEY_BYTES);
            self.unstored().remove(&key.hash());
        }
    }

    /// For a key that the state has. `None` only in a state that was made without its keys.
    pub fn get(&self, hash: &Hash) -> Option<PublicKey> {
        let Some((_, cache)) = &self.stored else { return self.peek(hash) };
        cache.get(hash).or_else(|| self.peek(hash).inspect(|key| cache.insert(*hash, key.clone(), PUBLIC_KEY_BYTES)))
    }

    /// As [`Self::get`], for a pass over all keys, which must not push out those in use.
    pub fn peek(&self, hash: &Hash) -> Option<PublicKey> {
        let unstored = self.unstored().get(hash).cloned();
        unstored.or_else(|| {
            let (storage, cache) = self.stored.as_ref()?;
            let read = || PublicKey::try_from(storage.public_key(hash)?.as_slice()).ok();
            let key = cache.peek(hash).or_else(read).filter(|key| key.hash() == *hash);
            key.or_else(|| storage.fail(format!("the public key with the hash {hash:.12} is lost or altered")))
        })
    }

    fn unstored(&self) -> MutexGuard<'_, HashMap<Hash, PublicKey>> {
        self.unstored.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
