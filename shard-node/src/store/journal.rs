//! The journal: consensus inputs and the signing record, kept until their height's decision is synced.

use std::collections::BTreeMap;
use std::sync::Arc;

use neurochain_shared::Domain;

use super::log::{Label, Log, LogFiles, Position};
use super::{Disk, StoreError};
use crate::consensus::{JournalEntry, Record};

const SEGMENT_BYTES: u64 = 4 << 20;

pub struct Journal {
    log: Log,
    /// The greatest height in each file.
    highest: BTreeMap<u64, u64>,
    trimmed_at: u64,
}

pub fn files(disk: &Arc<dyn Disk>, domain: Domain) -> LogFiles {
    LogFiles::new(disk.clone(), "journal", domain)
}

impl Journal {
    pub fn open(disk: &Arc<dyn Disk>, domain: Domain) -> Result<(Self, Vec<JournalEntry>), StoreError> {
        let (mut entries, mut highest) = (Vec::new(), BTreeMap::new());
        let log = Log::open(files(disk, domain), Position::default(), u64::MAX, |record| {
            raise(&mut highest, record.position, record.label.height);
            entries.push(record.decode()?);
            Ok(())
        })?;
        Ok((Self { log, highest, trimmed_at: 0 }, entries))
    }

    /// Syncs if any entry records a signature.
    pub fn write(&mut self, entries: &[JournalEntry]) -> Result<(), StoreError> {
        entries.iter().try_for_each(|entry| self.append(entry))?;
        if entries.iter().any(JournalEntry::is_signature) { self.log.sync() } else { Ok(()) }
    }

    fn append(&mut self, entry: &JournalEntry) -> Result<(), StoreError> {
        let position = self.log.append(Label { kind: 0, height: entry.height }, entry)?;
        raise(&mut self.highest, position, entry.height);
        Ok(())
    }

    /// Drops old files, if they hold nothing above `decided`, whose decision must be synced.
    pub fn trim(&mut self, decided: u64, heights_per_segment: u64) -> Result<(), StoreError> {
        if self.log.end().offset < SEGMENT_BYTES && decided < self.trimmed_at + heights_per_segment {
            return Ok(());
        }
        self.trimmed_at = decided;
        self.log.rotate()?;
        let finished = self.highest.iter().take_while(|(_, height)| **height <= decided);
        let Some((&last_finished, _)) = finished.last() else { return Ok(()) };
        // Should the block log ever be set back, the node must still know where it may not sign.
        self.append(&JournalEntry { height: decided, record: Record::Forgotten })?;
        self.log.sync()?;
        self.highest = self.highest.split_off(&(last_finished + 1));
        self.log.files.remove_before(last_finished + 1)
    }
}

fn raise(highest: &mut BTreeMap<u64, u64>, position: Position, height: u64) {
    let greatest = highest.entry(position.segment).or_default();
    *greatest = height.max(*greatest);
}
