//! Pages that are not in memory: reading them, checking them against their hashes, and caching them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use borsh::{BorshDeserialize, BorshSerialize};

use super::page::{Contents, Entry, stored_bytes};
use crate::{Cache, Hash};

/// Where a tree's pages are stored. It is not trusted.
pub trait PageSource: Send + Sync {
    fn page(&self, id: PageId) -> Option<Vec<u8>>;

    /// Something that was stored is lost or wrong. No answer would be true, so the work that asked ends here.
    fn fail(&self, fault: String) -> !;
}

/// A page never changes. Its successor has another id, so older versions of the tree can still read theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct PageId {
    pub first_path: Hash,
    /// The version of the tree that made it.
    pub version: u64,
}

/// All that a tree keeps in memory of a stored page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct PageStub {
    pub id: PageId,
    pub(super) hash: Hash,
    pub(super) bytes: u32,
}

/// It lives for as long as some version of the tree has it.
pub struct Page {
    pub stub: PageStub,
    unstored: Mutex<Option<Arc<Contents>>>,
}

pub(super) struct Storage {
    source: Arc<dyn PageSource>,
    /// By their hashes.
    pages: Cache<Arc<Contents>>,
    /// By path: the hash of a page, and what it has there. A full mempool asks about more pages than fit.
    answers: Cache<(Hash, Option<Entry>)>,
}

impl PageStub {
    pub fn of(contents: &Contents, version: u64) -> Self {
        let id = PageId { first_path: contents.first_path(), version };
        Self { id, hash: contents.hash(), bytes: stored_bytes(contents.slots()) as u32 }
    }
}

impl Page {
    pub(super) fn new(stub: PageStub, unstored: Option<Arc<Contents>>) -> Self {
        Self { stub, unstored: Mutex::new(unstored) }
    }

    pub(super) fn unstored(&self) -> MutexGuard<'_, Option<Arc<Contents>>> {
        self.unstored.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Storage {
    pub fn new(source: Arc<dyn PageSource>, cache_bytes: usize) -> Self {
        let answer_bytes = cache_bytes / 5;
        Self { source, pages: Cache::new(cache_bytes - answer_bytes), answers: Cache::new(answer_bytes) }
    }

    fn read(&self, stub: &PageStub) -> Arc<Contents> {
        let fail = |how| format!("the page of the state at {:.12} is {how}", stub.id.first_path);
        let bytes = self.source.page(stub.id).unwrap_or_else(|| self.source.fail(fail("lost")));
        let contents = Contents::parse(&bytes).filter(|contents| PageStub::of(contents, stub.id.version) == *stub);
        Arc::new(contents.unwrap_or_else(|| self.source.fail(fail("altered"))))
    }

    /// For a pass over all pages, which must not push out those in use.
    pub fn peek(&self, stub: &PageStub) -> Arc<Contents> {
        self.pages.peek(&stub.hash).unwrap_or_else(|| self.read(stub))
    }

    pub fn load(&self, stub: &PageStub) -> Arc<Contents> {
        self.pages.get(&stub.hash).unwrap_or_else(|| {
            let contents = self.read(stub);
            self.keep(contents.clone());
            contents
        })
    }

    pub fn get(&self, stub: &PageStub, path: &Hash) -> Option<Entry> {
        if let Some((page, entry)) = self.answers.get(path)
            && page == stub.hash
        {
            return entry;
        }
        if let Some(contents) = self.pages.get(&stub.hash) {
            return contents.get(path);
        }
        let entry = self.load(stub).get(path);
        self.answers.insert(*path, (stub.hash, entry.clone()), entry.as_ref().map_or(0, Entry::memory_bytes));
        entry
    }

    pub fn keep(&self, contents: Arc<Contents>) {
        let bytes = contents.memory_bytes();
        self.pages.insert(contents.hash(), contents, bytes);
    }

    pub fn forget(&self, stub: &PageStub) {
        self.pages.remove(&stub.hash);
    }
}
