//! The certificates that are kept for good. Each header names its parent, so one certificate proves the blocks
//! before it as well.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_shared::{CertifiedHeader, Domain};

use super::blocks::Blocks;
use super::log::{Label, Log, LogFiles, Position};
use super::{Disk, StoreError};

/// One block in this many keeps its certificate. That costs each block 13 bytes for each signer, and a proof
/// at most 79 KB of headers.
pub const INTERVAL: u64 = 256;
const SEGMENT_BYTES: u64 = 16 << 20;

pub fn files(disk: &Arc<dyn Disk>, domain: Domain) -> LogFiles {
    LogFiles::new(disk.clone(), "certificates", domain)
}

/// The reading side, for any thread.
#[derive(Clone)]
pub struct Certificates {
    files: LogFiles,
    by_height: Arc<Mutex<BTreeMap<u64, Position>>>,
}

pub struct CertificateLog {
    log: Log,
    pub certificates: Certificates,
}

impl Certificates {
    fn by_height(&self) -> MutexGuard<'_, BTreeMap<u64, Position>> {
        self.by_height.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn first_from(&self, height: u64) -> Result<Option<CertifiedHeader>, StoreError> {
        let position = self.by_height().range(height..).next().map(|(_, position)| *position);
        position.map(|position| self.files.read(position)).transpose()
    }
}

impl CertificateLog {
    pub fn open(disk: &Arc<dyn Disk>, domain: Domain) -> Result<Self, StoreError> {
        let certificates = Certificates { files: files(disk, domain), by_height: Arc::default() };
        let log = Log::open(certificates.files.clone(), Position::default(), 1, |record| {
            certificates.by_height().insert(record.label.height, record.position);
            Ok(())
        })?;
        Ok(Self { log, certificates })
    }

    /// Call it before blocks are dropped.
    pub fn keep_due(&mut self, blocks: &Blocks) -> Result<(), StoreError> {
        let last_kept = self.certificates.by_height().last_key_value().map_or(0, |(height, _)| *height);
        let first = (last_kept / INTERVAL + 1).max(blocks.first_block() / INTERVAL);
        (first..=blocks.last_height() / INTERVAL).try_for_each(|step| self.keep(blocks, step * INTERVAL))
    }

    /// Does nothing if the block log lacks the height.
    pub fn keep(&mut self, blocks: &Blocks, height: u64) -> Result<(), StoreError> {
        let is_new = !self.certificates.by_height().contains_key(&height);
        let Some(certified) = blocks.header(height)?.filter(|_| is_new) else { return Ok(()) };
        if self.log.end().offset >= SEGMENT_BYTES {
            self.log.rotate()?;
        }
        let position = self.log.append(Label { kind: 0, height }, &certified)?;
        self.log.sync()?;
        self.certificates.by_height().insert(height, position);
        Ok(())
    }
}
