//! On disk before on the wire: makes a replica's effects durable, and only then releases their messages.

use std::sync::Arc;

use super::blocks::BlockLog;
use super::certificates::CertificateLog;
use super::journal::Journal;
use super::{Snapshots, StoreError};
use crate::consensus::JournalEntry;
use crate::message::Message;
use crate::peer::PeerId;
use crate::replica::{BlockWrite, Decided, Effects};

pub struct Writer {
    pub(super) journal: Journal,
    pub(super) blocks: BlockLog,
    pub(super) certificates: CertificateLog,
    pub(super) snapshots: Snapshots,
    pub(super) history_blocks: u64,
}

type Released = (Vec<(Vec<PeerId>, Message)>, Vec<Arc<Decided>>);

impl Writer {
    /// Returns the messages that may now be sent, and the blocks for the archive. After an error the
    /// node must stop.
    pub fn persist(&mut self, Effects { blocks, journal, messages, .. }: Effects) -> Result<Released, StoreError> {
        let (mut decisions, mut unwritten) = (Vec::new(), journal.as_slice());
        for write in blocks {
            match write {
                BlockWrite::Body(block) => self.blocks.add_body(&block)?,
                BlockWrite::Decision(decided) => {
                    // The certificate may hold our precommit, which a restart must not take for a twin's.
                    let height = decided.committed.state.height();
                    let (leading, later) =
                        unwritten.split_at(unwritten.partition_point(|entry| entry.height <= height));
                    if leading.iter().any(JournalEntry::is_signature) {
                        self.write_journal(leading)?;
                        unwritten = later;
                    }
                    self.blocks.add_decision(decided.certified_header(), self.snapshots.interval())?;
                    decisions.push(decided);
                }
            }
        }
        self.write_journal(unwritten)?;
        if let Some(height) = decisions.last().map(|decided| decided.committed.state.height()) {
            self.journal.trim(height, self.snapshots.interval())?;
            self.certificates.keep_due(&self.blocks.blocks)?;
            // A rebuild replays every block since the newest snapshot.
            self.blocks.prune(height.saturating_sub(self.history_blocks).min(self.snapshots.newest_height()))?;
        }
        Ok((messages, decisions))
    }

    /// The entries rest on the bodies and decisions before them, so those are synced first.
    fn write_journal(&mut self, entries: &[JournalEntry]) -> Result<(), StoreError> {
        self.blocks.sync()?;
        self.journal.write(entries)
    }
}
