//! A run: a file of sorted entries that never changes.
//!
//! It is a B-tree whose pages are checksummed records. An entry of an upper page is the first key of a lower one,
//! with its place. The last record gives the place of the footer.

use std::io::{self, Write};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, Hash, decode, encode};

use super::entry::{Entry, KEY_BYTES, Key};
use super::{FOLDER, Heights};
use crate::store::log::segment::{HEAD_BYTES, Segment};
use crate::store::log::{Label, Position};
use crate::store::{Disk, Stamp, StoreError};

const MAGIC: [u8; 8] = *b"NRO-RUN\n";
const ENTRIES_PER_PAGE: usize = 64;
/// A long merge syncs as it goes, so that its last sync does not hold up a block.
const UNSYNCED_BYTES: u64 = 8 << 20;

/// The runs that are written from memory are numbered from 0. This says which of them a run holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub count: u64,
}

/// The receipts that a run covers.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Coverage {
    pub heights: Heights,
    /// The last summary among them.
    pub last: Position,
    /// Of its header. It tells these receipts from others that have taken their place.
    pub last_hash: Hash,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Footer {
    root: u64,
    depth: u8,
    coverage: Coverage,
}

type Page = Arc<[Entry]>;

pub struct Run {
    pub span: Span,
    pub coverage: Coverage,
    disk: Arc<dyn Disk>,
    /// It stays readable after a merge has removed the file.
    segment: Segment,
    root: Page,
    /// The levels below the root.
    depth: usize,
}

/// Keeps the pages of its last search, so a search nearby reads nothing.
pub struct Reader {
    run: Arc<Run>,
    path: Vec<(u64, Page)>,
}

pub struct RunWriter {
    disk: Arc<dyn Disk>,
    span: Span,
    segment: Segment,
    synced: u64,
    /// The page in the making at each level, from the lowest.
    pages: Vec<Vec<Entry>>,
}

impl Span {
    pub fn parse(name: &str) -> Option<Self> {
        let (first, count) = name.strip_suffix(".run")?.split_once('+')?;
        Some(Self { first: first.parse().ok()?, count: count.parse().ok().filter(|count| *count > 0)? })
    }

    pub fn path(self) -> String {
        format!("{FOLDER}/{:08}+{}.run", self.first, self.count)
    }

    fn draft(self) -> String {
        self.path() + ".unfinished"
    }
}

/// Each key leaves out the start that it shares with the one before.
fn encode_page(entries: &[Entry]) -> Vec<u8> {
    let (mut bytes, mut previous) = (Vec::with_capacity(size_of_val(entries)), [].as_slice());
    for (Key(key), value) in entries {
        let shared = key.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count();
        bytes.push(shared as u8);
        bytes.extend_from_slice(&key[shared..]);
        bytes.extend_from_slice(&value.to_le_bytes());
        previous = key;
    }
    bytes
}

fn decode_page(mut bytes: &[u8]) -> Option<Page> {
    let (mut entries, mut key) = (Vec::with_capacity(ENTRIES_PER_PAGE), [0; KEY_BYTES]);
    while let Some((&shared, rest)) = bytes.split_first() {
        let own = key.get_mut(shared.into()..)?;
        let (given, rest) = rest.split_at_checked(own.len())?;
        own.copy_from_slice(given);
        let (value, rest) = rest.split_first_chunk()?;
        entries.push((Key(key), u64::from_le_bytes(*value)));
        bytes = rest;
    }
    Some(entries.into())
}

/// `None` if the record is damaged, or is not what `parse` takes.
fn read<T>(segment: &Segment, offset: u64, parse: impl FnOnce(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
    let Some(head) = segment.head(offset)? else { return Ok(None) };
    Ok(segment.payload(offset, &head)?.and_then(|payload| parse(&payload)))
}

impl Run {
    /// `None` if it is damaged, or of another chain or format.
    pub fn open(disk: &Arc<dyn Disk>, domain: Domain, span: Span) -> Result<Option<Self>, StoreError> {
        let path = span.path();
        let opening = || {
            let Ok(segment) = Segment::open(disk.open(&path)?, &Stamp::new(MAGIC, domain))? else { return Ok(None) };
            let last_record = segment.size.saturating_sub((HEAD_BYTES + size_of::<u64>()) as u64);
            let Some(footer) = read(&segment, last_record, |bytes| decode(bytes).ok())? else { return Ok(None) };
            let Some(Footer { root, depth, coverage }) = read(&segment, footer, |bytes| decode(bytes).ok())? else {
                return Ok(None);
            };
            let root = read(&segment, root, decode_page)?;
            Ok(root.map(|root| Self { span, coverage, disk: disk.clone(), segment, root, depth: depth.into() }))
        };
        opening().map_err(StoreError::io(&**disk, &path))
    }

    /// Removes the file, so that the next start makes it anew.
    pub fn damaged(&self) -> StoreError {
        // A merge may have removed it already. If it stays, the same fault will stop the next run and try again.
        let _ = self.disk.remove(&self.span.path());
        StoreError::Catalog(self.disk.locate(&self.span.path()))
    }

    fn page(&self, offset: u64) -> Result<Page, StoreError> {
        let page = read(&self.segment, offset, decode_page);
        page.map_err(|cause| StoreError::io(&*self.disk, &self.span.path())(cause))?.ok_or_else(|| self.damaged())
    }
}

impl Reader {
    pub fn new(run: &Arc<Run>) -> Self {
        Self { run: run.clone(), path: Vec::new() }
    }

    /// The lowest page in which `key` would stand, and the first key of the page after it.
    pub fn leaf(&mut self, key: &Key) -> Result<(Page, Option<Key>), StoreError> {
        let (mut page, mut next) = (self.run.root.clone(), None);
        for level in 0..self.run.depth {
            let at = page.partition_point(|entry| entry.0 <= *key).saturating_sub(1);
            let offset = page.get(at).ok_or_else(|| self.run.damaged())?.1;
            next = page.get(at + 1).map(|entry| entry.0).or(next);
            if self.path.get(level).is_none_or(|(held, _)| *held != offset) {
                self.path.truncate(level);
                self.path.push((offset, self.run.page(offset)?));
            }
            page = self.path[level].1.clone();
        }
        Ok((page, next))
    }
}

/// All of a run's entries in order, as they were given to its writer.
pub struct Scan {
    reader: Reader,
    page: Page,
    at: usize,
    next_page: Option<Key>,
    previous: Option<Entry>,
}

impl Scan {
    pub fn new(run: &Arc<Run>) -> Self {
        let (reader, next_page) = (Reader::new(run), Some(Key([0; KEY_BYTES])));
        Self { reader, page: Page::default(), at: 0, next_page, previous: None }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>, StoreError> {
        if let Some(first) = self.next_page.filter(|_| self.at == self.page.len()) {
            ((self.page, self.next_page), self.at) = (self.reader.leaf(&first)?, 0);
        }
        let Some(&(key, stored)) = self.page.get(self.at) else { return Ok(None) };
        self.at += 1;
        Ok(Some((key, stored.wrapping_sub(key.carried_from(self.previous.replace((key, stored)))))))
    }
}

impl RunWriter {
    pub fn new(disk: &Arc<dyn Disk>, domain: Domain, span: Span) -> Result<Self, StoreError> {
        let (stamp, draft) = (Stamp::new(MAGIC, domain), span.draft());
        let creating = || {
            disk.create(&draft)?.write_at(0, &Segment::start(stamp.bytes())?)?;
            Segment::open(disk.open(&draft)?, &stamp)?.map_err(|_| io::Error::other("it does not read back"))
        };
        let segment = creating().map_err(StoreError::io(&**disk, &draft))?;
        Ok(Self { disk: disk.clone(), span, segment, synced: 0, pages: vec![Vec::new()] })
    }

    /// In the order of their keys.
    pub fn add(&mut self, (key, value): Entry) -> Result<(), StoreError> {
        let stored = value.wrapping_add(key.carried_from(self.pages[0].last().copied()));
        self.push(0, (key, stored)).map_err(|cause| self.failed(cause))
    }

    pub fn finish(mut self, domain: Domain, coverage: Coverage) -> Result<Run, StoreError> {
        self.publish(coverage).map_err(|cause| self.failed(cause))?;
        let run = Run::open(&self.disk, domain, self.span)?;
        run.ok_or_else(|| self.failed(io::Error::other("it does not read back")))
    }

    fn failed(&self, cause: io::Error) -> StoreError {
        StoreError::io(&*self.disk, &self.span.draft())(cause)
    }

    fn push(&mut self, level: usize, entry: Entry) -> io::Result<()> {
        if level == self.pages.len() {
            self.pages.push(Vec::new());
        } else if self.pages[level].len() == ENTRIES_PER_PAGE {
            self.end_page(level)?;
        }
        self.pages[level].push(entry);
        Ok(())
    }

    fn end_page(&mut self, level: usize) -> io::Result<()> {
        let (first, offset) = (self.pages[level][0].0, self.append(&encode_page(&self.pages[level]))?);
        self.pages[level].clear();
        self.push(level + 1, (first, offset))
    }

    fn append(&mut self, payload: &[u8]) -> io::Result<u64> {
        let offset = self.segment.size;
        self.segment.append(Label::default(), 0, &mut Vec::new(), |record| record.write_all(payload))?;
        if offset >= self.synced + UNSYNCED_BYTES {
            self.synced = offset;
            self.segment.file.sync()?;
        }
        Ok(offset)
    }

    fn publish(&mut self, coverage: Coverage) -> io::Result<()> {
        let mut depth = 0;
        while depth + 1 < self.pages.len() {
            self.end_page(depth)?;
            depth += 1;
        }
        let root = self.append(&encode_page(&self.pages[depth]))?;
        let footer = self.append(&encode(&Footer { root, depth: depth as u8, coverage }))?;
        self.append(&encode(&footer))?;
        self.segment.file.sync()?;
        self.disk.rename(&self.span.draft(), &self.span.path())
    }
}
