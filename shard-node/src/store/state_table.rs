//! The state's rows in the table: its pages, a record of each, and the public keys.
//!
//! A changed page gets a new row, and the old one stays while any version of the state in memory has it. So a
//! reader or a snapshot keeps its version for as long as it likes, at the cost of disk and not of memory.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};

use neurochain_ledger::{PageRecord, State, StatePiece, Storage};
use neurochain_shared::state_tree::{Page, PageId, PageSource, PageStub};
use neurochain_shared::{Genesis, Hash, PublicKey, ShardId, decode, encode};

use super::StoreError;
use super::index::{Index, Lookup, ROWS_PER_BATCH, Rows};

/// A start reads a state of up to this many pages whole, which takes at most about a tenth of a second.
const PAGES_CHECKED_AT_START: usize = 200;
/// For each new list of leftovers, this many are looked at. So a block's work does not grow with what readers hold.
const TURNS_PER_LIST: usize = 8;

pub(super) struct StateTable {
    pub index: Index,
    state: State,
    /// They are looked at in turns.
    leftovers: VecDeque<Leftovers>,
    last_number: u64,
}

/// Pages that the table's state no longer has. A row lists them, for the start after a crash.
struct Leftovers {
    number: u64,
    pages: Vec<(PageId, Weak<Page>)>,
}

/// Writes a state into a table that has none.
pub(super) struct Import<'a> {
    index: &'a Index,
    rows: Rows,
    resident_entries: u64,
}

/// Runs work that reads a stored state. A read that fails cannot give an answer, so it unwinds to here.
pub fn catching<T, E: From<StoreError>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| match cause.downcast::<StoreError>() {
        Ok(error) => Err((*error).into()),
        Err(panic) => resume_unwind(panic),
    })
}

/// Whether this key of the table is one of the state's.
pub fn is_state_row(key: &[u8]) -> bool {
    matches!(decode(key), Ok(Lookup::State | Lookup::PageRecord(_) | Lookup::Page(_) | Lookup::PublicKey(_)))
}

impl Index {
    fn state_row(&self, key: &Lookup) -> Option<Vec<u8>> {
        self.bytes(&encode(key)).unwrap_or_else(|error| self.give_up(error))
    }

    fn give_up(&self, error: StoreError) -> ! {
        if let StoreError::Table(fault) = &error {
            self.state_fault.send_replace(Some(fault.clone()));
        }
        resume_unwind(Box::new(error))
    }
}

impl PageSource for Index {
    fn page(&self, id: PageId) -> Option<Vec<u8>> {
        self.state_row(&Lookup::Page(id))
    }

    fn fail(&self, fault: String) -> ! {
        self.give_up(self.damaged(fault))
    }
}

impl Storage for Index {
    fn public_key(&self, hash: &Hash) -> Option<Vec<u8>> {
        self.state_row(&Lookup::PublicKey(*hash))
    }
}

/// The table's state, if it has this root. It writes nothing.
pub(super) fn load(index: &Index, genesis: &Genesis, shard: ShardId, root: Hash) -> Result<State, StoreError> {
    let pages: Vec<PageRecord> = index.from(&Lookup::PageRecord(Hash::default())).collect::<Result<_, _>>()?;
    let opened = State::open(genesis, shard, &pages, root, Arc::new(index.clone()), index.cache_bytes);
    let state = opened.map_err(|cause| index.damaged(cause))?;
    // No hash covers which pages have resident entries.
    if index.get(&Lookup::State)? != Some((root, state.resident_entries() as u64)) {
        return Err(index.damaged("some of the state's entries are not found"));
    }
    if pages.len() <= PAGES_CHECKED_AT_START {
        state.check_whole().map_err(|cause| index.damaged(cause))?;
    }
    Ok(state)
}

fn leftovers_key(number: u64) -> Lookup {
    Lookup::Leftovers(number.to_be_bytes())
}

impl StateTable {
    /// No state of an earlier opening may still be in use.
    pub fn open(index: Index, genesis: &Genesis, shard: ShardId, root: Hash) -> Result<Self, StoreError> {
        let state = load(&index, genesis, shard, root)?;
        for listed in index.from::<(u64, Vec<PageId>)>(&leftovers_key(0)) {
            let ((number, pages), mut rows) = (listed?, Rows::default());
            pages.into_iter().for_each(|id| rows.remove(Lookup::Page(id)));
            rows.remove(leftovers_key(number));
            index.apply(&mut rows)?;
        }
        Ok(Self { index, state, leftovers: VecDeque::new(), last_number: 0 })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Moves on to a later version of the state, which has these keys more. `last` goes into the batch that does so.
    pub fn advance(&mut self, state: &State, keys: &[PublicKey], mut last: Rows) -> Result<(), StoreError> {
        let (tree, mut ahead) = (state.tree(), Rows::default());
        let difference = tree.difference_from(self.state.tree());
        for key in keys {
            ahead.put(Lookup::PublicKey(key.hash()), key);
            self.index.apply_if_full(&mut ahead)?;
        }
        self.index.apply(&mut ahead)?;
        // Most records are replaced, which costs sled less than a removal and a new row.
        let is_replaced = |path| difference.new.binary_search_by_key(&path, |new| new.stub.id.first_path).is_ok();
        let gone = difference.gone.iter().map(|page| page.stub.id.first_path);
        gone.filter(|path| !is_replaced(*path)).for_each(|path| last.remove(Lookup::PageRecord(path)));
        for pages in difference.new.chunks(ROWS_PER_BATCH) {
            // A full batch goes ahead, and counts as left over until the last one.
            let goes_ahead = pages.len() == ROWS_PER_BATCH;
            for page in pages {
                let (contents, id) = (tree.contents(page), page.stub.id);
                last.put(Lookup::PageRecord(id.first_path), &PageRecord::new(page.stub, &contents));
                if goes_ahead { &mut ahead } else { &mut last }.put_bytes(Lookup::Page(id), contents.to_bytes());
            }
            if goes_ahead {
                last.remove(leftovers_key(self.list(pages, &mut ahead)));
                self.index.apply(&mut ahead)?;
            }
        }
        for pages in difference.gone.chunks(ROWS_PER_BATCH) {
            let number = self.list(pages, &mut last);
            let pages = pages.iter().map(|page| (page.stub.id, Arc::downgrade(page))).collect();
            self.leftovers.push_back(Leftovers { number, pages });
        }
        last.put(Lookup::State, &(state.root(), state.resident_entries() as u64));
        self.index.apply(&mut last)?;
        state.note_stored(&difference, keys);
        self.state = state.clone();
        let turns = TURNS_PER_LIST * (1 + difference.gone.len().div_ceil(ROWS_PER_BATCH));
        drop(difference);
        self.remove_unused(turns)
    }

    /// Gives the number of the row that lists them as left over.
    fn list(&mut self, pages: &[Arc<Page>], rows: &mut Rows) -> u64 {
        self.last_number += 1;
        let ids: Vec<_> = pages.iter().map(|page| page.stub.id).collect();
        rows.put(leftovers_key(self.last_number), &(self.last_number, ids));
        self.last_number
    }

    fn remove_unused(&mut self, turns: usize) -> Result<(), StoreError> {
        let (mut rows, turns) = (Rows::default(), turns.min(self.leftovers.len()));
        for Leftovers { number, mut pages } in self.leftovers.drain(..turns).collect::<Vec<_>>() {
            let unused = pages.extract_if(.., |(_, page)| page.strong_count() == 0);
            unused.for_each(|(id, _)| rows.remove(Lookup::Page(id)));
            if pages.is_empty() {
                rows.remove(leftovers_key(number));
            } else {
                pages.shrink_to_fit();
                self.leftovers.push_back(Leftovers { number, pages });
            }
            self.index.apply_if_full(&mut rows)?;
        }
        self.index.apply(&mut rows)
    }
}

impl<'a> Import<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, rows: Rows::default(), resident_entries: 0 }
    }

    pub fn add(&mut self, StatePiece { tree, keys }: &StatePiece) -> Result<(), StoreError> {
        let record = PageRecord::new(PageStub::of(&tree.page, 0), &tree.page);
        self.resident_entries += u64::from(record.resident_entries);
        self.rows.put(Lookup::PageRecord(record.stub.id.first_path), &record);
        self.rows.put_bytes(Lookup::Page(record.stub.id), tree.page.to_bytes());
        keys.iter().for_each(|key| self.rows.put(Lookup::PublicKey(key.hash()), key));
        self.index.apply_if_full(&mut self.rows)
    }

    /// Gives the last batch.
    pub fn finish(mut self, root: Hash) -> Rows {
        self.rows.put(Lookup::State, &(root, self.resident_entries));
        self.rows
    }
}
