//! A state whose accounts and public keys are kept by someone else, and read when they are needed.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::state_tree::{Contents, Difference, PageSource, PageStub, StateTree};
use neurochain_shared::{Genesis, Hash, PublicKey, ShardId, decode};

use crate::entry::decode_entry;
use crate::public_keys::PublicKeys;
use crate::{Key, State, StateError};

/// Where a state's pages and public keys are. All that it gives is checked.
pub trait Storage: PageSource {
    fn public_key(&self, hash: &Hash) -> Option<Vec<u8>>;
}

/// What [`State::open`] needs to know of each page.
#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct PageRecord {
    pub stub: PageStub,
    /// How many of its entries stay in memory.
    pub resident_entries: u32,
}

impl PageRecord {
    pub fn new(stub: PageStub, contents: &Contents) -> Self {
        let resident = contents.entries().filter(|entry| decode(entry.key()).is_ok_and(|key: Key| key.is_resident()));
        Self { stub, resident_entries: resident.count() as u32 }
    }
}

impl State {
    /// Reads only the pages that have resident entries. `pages` come in order, and must hash to `root`.
    pub fn open(
        genesis: &Genesis,
        shard: ShardId,
        pages: &[PageRecord],
        root: Hash,
        storage: Arc<dyn Storage>,
        cache_bytes: usize,
    ) -> Result<Self, StateError> {
        let (stubs, key_bytes) = (Vec::from_iter(pages.iter().map(|page| page.stub)), cache_bytes / 4);
        let mut state = Self::from_entries(genesis, shard, []);
        state.tree = StateTree::open(&stubs, storage.clone(), cache_bytes - key_bytes);
        state.keys = Arc::new(PublicKeys::open(storage, key_bytes));
        if state.root() != root {
            return Err(StateError::WrongRoot { found: state.root(), expected: root });
        }
        for page in pages.iter().filter(|page| page.resident_entries > 0) {
            for entry in state.tree.page_at(&page.stub.id.first_path).iter().flat_map(|page| page.entries()) {
                let (key, value) = decode_entry(entry)?;
                state.entries.extend(key.is_resident().then_some((key, value)));
            }
        }
        Ok(state)
    }

    pub fn resident_entries(&self) -> usize {
        self.entries.len()
    }

    pub fn tree(&self) -> &StateTree {
        &self.tree
    }

    /// Lets go of these pages and keys, which the storage has from now on.
    pub fn note_stored(&self, pages: &Difference, keys: &[PublicKey]) {
        self.tree.note_stored(pages);
        keys.iter().for_each(|key| self.keys.note_stored(key));
    }

    /// A copy that needs no storage.
    pub fn in_memory(&self) -> Self {
        let (mut copy, keys) = (self.clone(), PublicKeys::default());
        copy.tree = self.tree.in_memory();
        copy.public_keys().for_each(|key| keys.add(key));
        copy.keys = Arc::new(keys);
        copy
    }
}
