//! An append-only log of checksummed records, in numbered files.
//!
//! A torn tail is cut. Any other fault is reported, never skipped.

pub(super) mod segment;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, decode};

use self::segment::{START_BYTES, Segment};
use super::disk::{NewFile, numbered_files};
use super::{Disk, Stamp, StoreError, WrongStamp};

const MAGIC: [u8; 8] = *b"NRO-LOG\n";
const EXTENSION: &str = ".log";

/// What can be known of a record without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Label {
    pub kind: u8,
    pub height: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Position {
    pub segment: u64,
    pub offset: u64,
}

/// The reading side. Any thread may use it while the log grows.
#[derive(Clone)]
pub struct LogFiles {
    disk: Arc<dyn Disk>,
    folder: &'static str,
    domain: Domain,
}

/// How a log's last file ends.
pub struct Tail {
    /// After the last good record.
    end: Position,
    /// How much of the file its records say was synced.
    synced: u64,
}

pub struct Record<'a> {
    pub label: Label,
    pub position: Position,
    files: &'a LogFiles,
    segment: &'a Segment,
}

impl Record<'_> {
    pub fn decode<T: BorshDeserialize>(&self) -> Result<T, StoreError> {
        self.files.decode_at(self.segment, self.position)
    }
}

impl LogFiles {
    pub fn new(disk: Arc<dyn Disk>, folder: &'static str, domain: Domain) -> Self {
        Self { disk, folder, domain }
    }

    fn path(&self, segment: u64) -> String {
        format!("{}/{segment:08}{EXTENSION}", self.folder)
    }

    fn failed(&self, segment: u64) -> impl Fn(std::io::Error) -> StoreError {
        move |cause| StoreError::io(&*self.disk, &self.path(segment))(cause)
    }

    pub fn damaged(&self, segment: u64, fault: impl ToString) -> StoreError {
        StoreError::damaged(&*self.disk, &self.path(segment), fault)
    }

    fn bad_record(&self, position: Position) -> StoreError {
        self.damaged(position.segment, format!("the record at byte {} fails its checksum", position.offset))
    }

    fn numbers(&self) -> Result<Vec<u64>, StoreError> {
        let numbers = numbered_files(&*self.disk, self.folder, EXTENSION);
        let numbers = numbers.map_err(StoreError::io(&*self.disk, self.folder))?;
        match numbers.windows(2).find(|pair| pair[1] - pair[0] != 1) {
            Some(pair) => Err(self.damaged(pair[0].saturating_add(1), "it is missing")),
            None => Ok(numbers),
        }
    }

    fn open(&self, number: u64) -> Result<Segment, StoreError> {
        let stamp = Stamp::new(MAGIC, self.domain);
        let opened = self.disk.open(&self.path(number)).and_then(|file| Segment::open(file, &stamp));
        let path = || self.disk.locate(&self.path(number));
        match opened.map_err(self.failed(number))? {
            Ok(segment) => Ok(segment),
            Err(WrongStamp::Unknown) => Err(self.damaged(number, "its start is not that of a log")),
            Err(WrongStamp::Newer(version)) => Err(StoreError::NewerFormat { path: path(), version }),
            Err(WrongStamp::OtherChain(found)) => {
                Err(StoreError::OtherChain { path: path(), found, ours: self.domain })
            }
        }
    }

    /// Fails only if a newer release has written here.
    pub fn require_known_format(&self) -> Result<(), StoreError> {
        let newest = numbered_files(&*self.disk, self.folder, EXTENSION).unwrap_or_default().pop();
        match newest.map(|number| self.open(number)) {
            Some(Err(newer @ StoreError::NewerFormat { .. })) => Err(newer),
            _ => Ok(()),
        }
    }

    fn create(&self, number: u64) -> Result<Segment, StoreError> {
        let written = NewFile::in_folder(&*self.disk, self.folder).and_then(|mut file| {
            file.append(&Segment::start(Stamp::new(MAGIC, self.domain).bytes())?)?;
            file.publish(&self.path(number))
        });
        written.map_err(self.failed(number))?;
        self.open(number)
    }

    pub fn read<T: BorshDeserialize>(&self, position: Position) -> Result<T, StoreError> {
        self.decode_at(&self.open(position.segment)?, position)
    }

    fn decode_at<T: BorshDeserialize>(&self, segment: &Segment, position: Position) -> Result<T, StoreError> {
        let (failed, bad) = (self.failed(position.segment), || self.bad_record(position));
        let head = segment.head(position.offset).map_err(&failed)?.ok_or_else(bad)?;
        let payload = segment.payload(position.offset, &head).map_err(&failed)?.ok_or_else(bad)?;
        decode(&payload).map_err(|cause| self.damaged(position.segment, cause))
    }

    /// Visits each record from `from` on, and returns the tail, if there is a file.
    /// The newest `checked_segments` files, and always the last, are checked whole; of the rest only heads are.
    pub fn walk(
        &self,
        from: Position,
        checked_segments: u64,
        mut visit: impl FnMut(Record) -> Result<(), StoreError>,
    ) -> Result<Option<Tail>, StoreError> {
        let numbers = self.numbers()?;
        let Some(&last) = numbers.last() else { return Ok(None) };
        let (mut position, mut synced) = (Position::default(), 0);
        for number in numbers.into_iter().filter(|number| *number >= from.segment.min(last)) {
            let (segment, failed) = (self.open(number)?, self.failed(number));
            let is_checked = last - number < checked_segments.max(1);
            position = Position { segment: number, offset: START_BYTES as u64 };
            synced = position.offset;
            while let Some(head) = segment.head(position.offset).map_err(&failed)? {
                if is_checked && segment.payload(position.offset, &head).map_err(&failed)?.is_none() {
                    break;
                }
                if position >= from && !head.is_seal() {
                    visit(Record { label: head.label, position, files: self, segment: &segment })?;
                }
                (position.offset, synced) = (position.offset + head.record_bytes(), head.synced);
            }
            let is_cut_short = position.offset < segment.size;
            if is_cut_short && (number < last || segment.was_synced(position.offset).map_err(&failed)?) {
                return Err(self.bad_record(position));
            }
        }
        Ok(Some(Tail { end: position, synced }))
    }

    /// Oldest first, so that a crash leaves no hole.
    pub fn remove_before(&self, segment: u64) -> Result<(), StoreError> {
        let mut older = self.numbers()?.into_iter().filter(|number| *number < segment);
        older.try_for_each(|number| self.disk.remove(&self.path(number)).map_err(self.failed(number)))
    }
}

/// The writing side. After any error it must be dropped, and opened again from the disk.
pub struct Log {
    pub files: LogFiles,
    number: u64,
    segment: Segment,
    synced: u64,
    is_dirty: bool,
    /// Kept between records, since fresh memory for each block costs more than writing it.
    buffer: Vec<u8>,
}

impl Log {
    /// Walks the log as [`LogFiles::walk`] does, and cuts a torn tail.
    pub fn open(
        files: LogFiles,
        from: Position,
        checked_segments: u64,
        visit: impl FnMut(Record) -> Result<(), StoreError>,
    ) -> Result<Self, StoreError> {
        let (number, segment) = match files.walk(from, checked_segments, visit)? {
            None => (1, files.create(1)?),
            Some(Tail { end, synced }) => {
                let mut segment = files.open(end.segment)?;
                segment.settle(synced, end.offset).map_err(files.failed(end.segment))?;
                (end.segment, segment)
            }
        };
        Ok(Self { files, number, synced: segment.size, segment, is_dirty: false, buffer: Vec::new() })
    }

    pub fn end(&self) -> Position {
        Position { segment: self.number, offset: self.segment.size }
    }

    /// All before this position is on the disk.
    pub fn synced_end(&self) -> Position {
        Position { segment: self.number, offset: self.synced }
    }

    pub fn append(&mut self, label: Label, value: &impl BorshSerialize) -> Result<Position, StoreError> {
        let position = self.end();
        let appended = self.segment.append(label, self.synced, &mut self.buffer, |record| value.serialize(record));
        appended.map_err(self.files.failed(self.number))?;
        self.is_dirty = true;
        Ok(position)
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        if std::mem::take(&mut self.is_dirty) {
            self.segment.file.sync().map_err(self.files.failed(self.number))?;
            self.synced = self.segment.size;
            let seal = self.segment.append(Label::default(), self.synced, &mut self.buffer, |_| Ok(()));
            seal.map_err(self.files.failed(self.number))?;
        }
        Ok(())
    }

    /// Syncs this file and goes on in a new one.
    pub fn rotate(&mut self) -> Result<(), StoreError> {
        self.segment.file.sync().map_err(self.files.failed(self.number))?;
        self.segment = self.files.create(self.number + 1)?;
        (self.number, self.synced, self.is_dirty) = (self.number + 1, self.segment.size, false);
        Ok(())
    }
}
