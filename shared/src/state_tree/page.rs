//! A page: a subtree that is stored, read and checked as one.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize, io};

use super::proof::{StateLeaf, branch_hash, first_difference, side};
use crate::{DecodeError, Hash, encode};

/// Each page is a largest subtree whose entries fit in this, or one entry that does not. Snapshots rest on the figure.
pub const PAGE_BYTES: usize = 3 << 10;
const LENGTH_BYTES: usize = size_of::<u32>();
/// What the allocator and a reference count add to a block of memory.
const ALLOCATION_BYTES: usize = 32;

/// A key and its value, each behind its length.
#[derive(Clone)]
pub struct Entry(Arc<[u8]>);

/// The new entry at a path, or `None` to remove it.
pub type TreeChange = (Hash, Option<Entry>);

/// A page's entries, in the order of their paths and with all their hashes. Never empty.
#[derive(Clone)]
pub struct Contents(Vec<Slot>);

#[derive(Clone)]
pub(super) struct Slot {
    path: Hash,
    entry: Entry,
    leaf_hash: Hash,
    /// The hash of the branch at which this entry parts from the next.
    branch_hash: Hash,
    /// The branches above it must be hashed again.
    is_stale: bool,
}

/// The bytes behind a length, and those that follow them.
fn split_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

impl Entry {
    pub fn new(key: &[u8], value: &[u8]) -> Self {
        Self(encode(&(key, value)).into())
    }

    pub fn key(&self) -> &[u8] {
        split_field(&self.0).expect("it was made whole").0
    }

    pub fn value(&self) -> &[u8] {
        &self.0[2 * LENGTH_BYTES + self.key().len()..]
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.0.len() + ALLOCATION_BYTES
    }

    fn leaf(&self, path: Hash) -> StateLeaf {
        StateLeaf { path, value: Hash::of(self.value()) }
    }
}

impl Slot {
    fn new(path: Hash, entry: Entry) -> Self {
        Self { path, leaf_hash: entry.leaf(path).hash(), entry, branch_hash: Hash::default(), is_stale: true }
    }
}

/// The bit of the top branch, and how many slots are on its left. `None` for a single slot.
pub(super) fn fork(slots: &[Slot]) -> Option<(u8, usize)> {
    let bit = first_difference(&slots.first()?.path, &slots.last()?.path)?;
    Some((bit, slots.partition_point(|slot| side(&slot.path, bit) == 0)))
}

pub(super) fn stored_bytes(slots: &[Slot]) -> usize {
    slots.iter().map(|slot| slot.entry.0.len()).sum()
}

fn subtree_hash(slots: &[Slot]) -> Hash {
    fork(slots).map_or(slots[0].leaf_hash, |(_, left)| slots[left - 1].branch_hash)
}

fn rehash(slots: &mut [Slot]) -> Hash {
    match fork(slots) {
        Some((bit, left)) if slots.iter().any(|slot| slot.is_stale) => {
            let children = [rehash(&mut slots[..left]), rehash(&mut slots[left..])];
            slots[left - 1].branch_hash = branch_hash(bit, children);
        }
        _ => slots[0].is_stale = false,
    }
    subtree_hash(slots)
}

/// `slots` with `changes` made. Both are in order.
pub(super) fn changed_slots(slots: &[Slot], changes: &[TreeChange]) -> Vec<Slot> {
    let (mut merged, mut rest) = (Vec::with_capacity(slots.len() + changes.len()), slots);
    let mut gaps = Vec::new();
    for (path, entry) in changes {
        let (before, from) = rest.split_at(rest.partition_point(|slot| slot.path < *path));
        merged.extend_from_slice(before);
        rest = &from[usize::from(from.first().is_some_and(|slot| slot.path == *path))..];
        match entry {
            Some(entry) => merged.push(Slot::new(*path, entry.clone())),
            None => gaps.push(merged.len()),
        }
    }
    merged.extend_from_slice(rest);
    // Every branch that was above a removed entry is above one of its neighbours.
    for gap in gaps {
        merged[gap.saturating_sub(1)..].iter_mut().take(2).for_each(|slot| slot.is_stale = true);
    }
    merged
}

impl Contents {
    pub(super) fn new(mut slots: Vec<Slot>) -> Self {
        rehash(&mut slots);
        Self(slots)
    }

    /// The entries of two pages that are the children of one branch.
    pub(super) fn joined(left: &Self, right: &Self) -> Self {
        let mut slots = [left.slots(), right.slots()].concat();
        slots[left.0.len()].is_stale = true;
        Self::new(slots)
    }

    /// `None` unless the bytes form a page. Whether it is the right one shows in its hash.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut slots, mut unread) = (Vec::<Slot>::new(), bytes);
        while !unread.is_empty() {
            let (key, rest) = split_field(unread)?;
            let (path, (_, rest)) = (Hash::of(key), split_field(rest)?);
            if slots.last().is_some_and(|last| last.path >= path || bytes.len() > PAGE_BYTES) {
                return None;
            }
            slots.push(Slot::new(path, Entry(unread[..unread.len() - rest.len()].into())));
            unread = rest;
        }
        slots.shrink_to_fit();
        (!slots.is_empty()).then(|| Self::new(slots))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|slot| &*slot.entry.0).collect::<Vec<_>>().concat()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map(|slot| &slot.entry)
    }

    pub fn hash(&self) -> Hash {
        subtree_hash(&self.0)
    }

    pub fn first_path(&self) -> Hash {
        self.0[0].path
    }

    pub(super) fn slots(&self) -> &[Slot] {
        &self.0
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Slot>() + self.entries().map(Entry::memory_bytes).sum::<usize>()
    }

    pub(super) fn get(&self, path: &Hash) -> Option<Entry> {
        self.0.binary_search_by(|slot| slot.path.cmp(path)).ok().map(|index| self.0[index].entry.clone())
    }

    /// Adds the steps toward `path`, and gives the leaf at which they end.
    pub(super) fn search(&self, path: &Hash, steps: &mut Vec<(u8, Hash)>) -> StateLeaf {
        let mut slots = self.slots();
        while let Some((bit, left)) = fork(slots) {
            let (children, taken) = ([&slots[..left], &slots[left..]], side(path, bit));
            steps.push((bit, subtree_hash(children[1 - taken])));
            slots = children[taken];
        }
        slots[0].entry.leaf(slots[0].path)
    }
}

impl BorshSerialize for Contents {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.to_bytes().serialize(writer)
    }
}

impl BorshDeserialize for Contents {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Self::parse(&Vec::deserialize_reader(reader)?).ok_or_else(|| DecodeError::new("a page is malformed").into())
    }
}
