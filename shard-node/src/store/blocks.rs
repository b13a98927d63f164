//! The block log: each body before we vote for it, and each decision before anyone is told.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurochain_shared::{Block, CertifiedBlock, CertifiedHeader, Domain, Hash};

use super::log::{Label, Log, LogFiles, Position, Record};
use super::{Disk, StoreError};

const BODY: u8 = 0;
const DECISION: u8 = 1;
/// The header of a snapshot's state, which stands in for all that came before.
const ANCHOR: u8 = 2;
const SEGMENT_BYTES: u64 = 64 << 20;
/// A start checks this many of the newest files whole. Older records are checked when they are read.
const CHECKED_SEGMENTS: u64 = 4;

pub fn files(disk: &Arc<dyn Disk>, domain: Domain) -> LogFiles {
    LogFiles::new(disk.clone(), "blocks", domain)
}

/// A decision or an anchor: the header, and where the body is.
type Decision = (CertifiedHeader, Option<Position>);

/// The decided blocks, for any thread to read. Their heights are consecutive.
#[derive(Clone)]
pub struct Blocks {
    files: LogFiles,
    /// Each decision's place, and whether it has a body.
    decided: Arc<Mutex<BTreeMap<u64, (Position, bool)>>>,
}

pub struct BlockLog {
    log: Log,
    pub blocks: Blocks,
    /// The bodies of the height being decided.
    bodies: BTreeMap<Hash, Position>,
    unsynced: Vec<(u64, (Position, bool))>,
    decisions_in_segment: u64,
}

impl Blocks {
    fn new(disk: &Arc<dyn Disk>, domain: Domain) -> Self {
        Self { files: files(disk, domain), decided: Arc::default() }
    }

    /// Checks the newest `checked_segments` files whole, and changes nothing.
    pub fn inspect(disk: &Arc<dyn Disk>, domain: Domain, checked_segments: u64) -> Result<Self, StoreError> {
        let blocks = Self::new(disk, domain);
        blocks.files.walk(Position::default(), checked_segments, |record| blocks.note(&record))?;
        Ok(blocks)
    }

    fn decided(&self) -> MutexGuard<'_, BTreeMap<u64, (Position, bool)>> {
        self.decided.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, record: &Record) -> Result<(), StoreError> {
        let (Label { kind, height }, last) = (record.label, self.last_height());
        match kind {
            BODY => return Ok(()),
            ANCHOR => self.decided().clear(),
            _ if last > 0 && height != last + 1 => {
                return Err(self
                    .files
                    .damaged(record.position.segment, format!("block {height} follows block {last}")));
            }
            _ => {}
        }
        self.decided().insert(height, (record.position, kind == DECISION));
        Ok(())
    }

    /// 0 if there is none.
    pub fn last_height(&self) -> u64 {
        self.decided().last_key_value().map_or(0, |(height, _)| *height)
    }

    /// The first height with a body, or else the next to come.
    pub fn first_block(&self) -> u64 {
        self.decided().first_key_value().map_or(1, |(height, (_, has_body))| height + u64::from(!has_body))
    }

    /// Whether replaying can start from the state after `height`.
    pub fn continues(&self, height: u64) -> bool {
        self.decided().contains_key(&height) || (height == 0 && self.first_block() == 1)
    }

    /// `None` also if the height is pruned while it is being read.
    fn read<T>(
        &self,
        height: u64,
        finish: impl FnOnce(Decision) -> Result<Option<T>, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let Some((position, _)) = self.decided().get(&height).copied() else { return Ok(None) };
        match self.files.read(position).and_then(finish) {
            Err(_) if !self.decided().contains_key(&height) => Ok(None),
            read => read,
        }
    }

    pub fn header(&self, height: u64) -> Result<Option<CertifiedHeader>, StoreError> {
        self.read(height, |(certified, _)| Ok(Some(certified)))
    }

    pub fn oldest_header(&self) -> Result<Option<CertifiedHeader>, StoreError> {
        let oldest = self.decided().first_key_value().map_or(0, |(height, _)| *height);
        self.header(oldest)
    }

    pub fn block(&self, height: u64) -> Result<Option<CertifiedBlock>, StoreError> {
        self.read(height, |(CertifiedHeader { certificate, .. }, body)| {
            body.map(|body| Ok(CertifiedBlock { block: self.files.read(body)?, certificate })).transpose()
        })
    }
}

impl BlockLog {
    /// Also gives the bodies that were logged after the last decision.
    pub fn open(disk: &Arc<dyn Disk>, domain: Domain) -> Result<(Self, Vec<Block>), StoreError> {
        let (blocks, mut undecided) = (Blocks::new(disk, domain), Vec::new());
        let log = Log::open(blocks.files.clone(), Position::default(), CHECKED_SEGMENTS, |record| {
            if record.label.kind == BODY {
                undecided.push(record.position);
            } else {
                undecided.clear();
            }
            blocks.note(&record)
        })?;
        let read = undecided.iter().map(|position| blocks.files.read(*position));
        let undecided_blocks: Vec<Block> = read.collect::<Result<_, _>>()?;
        let bodies = undecided_blocks.iter().map(|block| block.header.hash()).zip(undecided).collect();
        let in_segment = blocks.decided().values().filter(|(at, _)| at.segment == log.end().segment).count();
        let log = Self { log, blocks, bodies, unsynced: Vec::new(), decisions_in_segment: in_segment as u64 };
        Ok((log, undecided_blocks))
    }

    pub fn add_body(&mut self, block: &Block) -> Result<(), StoreError> {
        let position = self.log.append(Label { kind: BODY, height: block.header.height }, block)?;
        self.bodies.insert(block.header.hash(), position);
        Ok(())
    }

    /// A file ends only after a decision, so that it holds its blocks whole and can be pruned alone.
    pub fn add_decision(&mut self, certified: CertifiedHeader, decisions_per_segment: u64) -> Result<(), StoreError> {
        let height = certified.header.height;
        let body = std::mem::take(&mut self.bodies).remove(&certified.header.hash());
        let decision: Decision = (certified, Some(body.expect("a body is logged before its decision")));
        let position = self.log.append(Label { kind: DECISION, height }, &decision)?;
        self.unsynced.push((height, (position, true)));
        self.decisions_in_segment += 1;
        if self.decisions_in_segment >= decisions_per_segment || self.log.end().offset >= SEGMENT_BYTES {
            self.decisions_in_segment = 0;
            self.log.rotate()?;
        }
        Ok(())
    }

    /// Readers see a decision only from here on.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.log.sync()?;
        self.blocks.decided().extend(self.unsynced.drain(..));
        Ok(())
    }

    /// Forgets every block, and goes on after this header.
    pub fn restart_after(&mut self, tip: &CertifiedHeader) -> Result<(), StoreError> {
        self.log.rotate()?;
        let (height, anchor): (_, Decision) = (tip.header.height, (tip.clone(), None));
        let position = self.log.append(Label { kind: ANCHOR, height }, &anchor)?;
        self.log.sync()?;
        *self.blocks.decided() = BTreeMap::from([(height, (position, false))]);
        self.bodies.clear();
        self.log.files.remove_before(position.segment)
    }

    /// Removes the files that hold only heights below `keep_from`.
    pub fn prune(&mut self, keep_from: u64) -> Result<(), StoreError> {
        let mut decided = self.blocks.decided();
        let Some(first_kept) = decided.get(&keep_from).map(|(position, _)| position.segment) else { return Ok(()) };
        if decided.values().next().is_none_or(|(oldest, _)| oldest.segment == first_kept) {
            return Ok(());
        }
        decided.retain(|_, (position, _)| position.segment >= first_kept);
        drop(decided);
        self.log.files.remove_before(first_kept)
    }
}
