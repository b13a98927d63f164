//! Looking things up in the past, from any thread. Each answer is as of a given [`View`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use neurochain_shared::merkle::{Proven, Tree};
use neurochain_shared::{
    CertifiedBlock, CertifiedHeader, Delivery, Event, Hash, IncludedTransaction, SetChange, ShardId, Slash,
    StatusReader, TransactionStatus,
};

use super::blocks::Blocks;
use super::certificates::Certificates;
use super::index::{BlockSummary, Lookup};
use super::log::{LogFiles, Position};
use super::tally::CheckedIndex;
use super::{Catalog, StoreError, View};
use crate::outline::{ActionOutline, Outline};

/// The newest blocks' events stay decoded, since every waiting wallet asks about them.
const CACHED_BLOCKS: usize = 16;

#[derive(Clone)]
pub struct History {
    pub(super) index: CheckedIndex,
    pub catalog: Catalog,
    pub(super) receipts: LogFiles,
    pub(super) blocks: Blocks,
    pub(super) certificates: Certificates,
    pub(super) history_blocks: u64,
    pub(super) cache: Arc<Mutex<VecDeque<Arc<BlockEvents>>>>,
}

pub struct BlockEvents {
    pub height: u64,
    pub events: Vec<Event>,
    tree: OnceLock<Tree>,
}

impl BlockEvents {
    pub fn prove(&self, index: usize) -> Proven<Event> {
        self.tree.get_or_init(|| Tree::of(&self.events)).prove(index, self.events[index].clone())
    }

    pub(super) fn from(&self, first: u32) -> impl Iterator<Item = (usize, &Event)> {
        self.events.iter().enumerate().skip(first as usize)
    }
}

/// A transaction in a block.
pub struct Located {
    pub status: TransactionStatus,
    pub outline: Outline,
    /// Of its block.
    pub time_ms: u64,
    /// The indexes of the events behind the status, by height.
    pub events: BTreeMap<u64, Vec<usize>>,
}

impl History {
    /// A block for a peer, if it is among those that we serve.
    pub fn served_block(&self, height: u64) -> Result<Option<CertifiedBlock>, StoreError> {
        let is_served = height.saturating_add(self.history_blocks) > self.blocks.last_height();
        if is_served { self.blocks.block(height) } else { Ok(None) }
    }

    /// `None` once the block is pruned.
    pub fn certified_header(&self, height: u64) -> Result<Option<CertifiedHeader>, StoreError> {
        self.blocks.header(height)
    }

    pub fn summary(&self, view: &View, height: u64) -> Result<Option<BlockSummary>, StoreError> {
        let position = self.index.get(&Lookup::Summary(height.to_be_bytes()))?.filter(|_| height <= view.height());
        position.map(|position| self.receipts.read(position)).transpose()
    }

    /// The first height above `height` that has receipts or will have. Those before a snapshot have none.
    pub fn next_with_receipts(&self, view: &View, height: u64) -> Result<u64, StoreError> {
        let next = self.index.from(&Lookup::Summary(height.saturating_add(1).to_be_bytes()))?.next().transpose()?;
        let summary = next.map(|position| self.receipts.read::<BlockSummary>(position)).transpose()?;
        Ok(summary.map_or(view.height() + 1, |summary| summary.header.height))
    }

    /// `None` if this node has no receipts for the height.
    pub fn events(&self, height: u64) -> Result<Option<Arc<BlockEvents>>, StoreError> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = cache().iter().find(|block| block.height == height) {
            return Ok(Some(cached.clone()));
        }
        let block = |events| Arc::new(BlockEvents { height, events, tree: OnceLock::new() });
        // In this order, since the block may be indexed between the two lookups.
        if self.index.get::<Position>(&Lookup::Summary(height.to_be_bytes()))?.is_none() {
            return Ok(None);
        }
        let Some(position) = self.index.get(&Lookup::Events(height.to_be_bytes()))? else {
            return Ok(Some(block(Vec::new())));
        };
        let block = block(self.receipts.read(position)?);
        let mut cache = cache();
        cache.push_front(block.clone());
        cache.truncate(CACHED_BLOCKS);
        Ok(Some(block))
    }

    /// Of a block among the catalog's heights.
    pub fn catalogued_events(&self, height: u64) -> Result<Arc<BlockEvents>, StoreError> {
        self.events(height)?.ok_or_else(|| self.lacks(height))
    }

    /// Of a block that has receipts.
    pub fn time_of(&self, height: u64) -> Result<u64, StoreError> {
        Ok(self.known_summary(height)?.header.time_ms)
    }

    fn known_summary(&self, height: u64) -> Result<BlockSummary, StoreError> {
        self.receipts.read(self.index.get(&Lookup::Summary(height.to_be_bytes()))?.ok_or_else(|| self.lacks(height))?)
    }

    fn lacks(&self, height: u64) -> StoreError {
        self.index.damaged(format!("it lacks block {height}, which the receipts have"))
    }

    /// The block and the index of the event that a key leads to.
    fn find(&self, view: &View, key: &Lookup) -> Result<Option<(Arc<BlockEvents>, u32)>, StoreError> {
        match self.index.get::<(u64, u32)>(key)? {
            Some((height, index)) if height <= view.height() => Ok(self.events(height)?.map(|block| (block, index))),
            _ => Ok(None),
        }
    }

    pub fn has_transaction(&self, id: Hash) -> Result<bool, StoreError> {
        Ok(self.catalog.inclusion(id)?.is_some())
    }

    /// `None` also if the transaction ended among blocks that this node skipped with a snapshot.
    pub fn transaction(&self, view: &View, id: Hash) -> Result<Option<Located>, StoreError> {
        let Some((height, first)) = self.catalog.inclusion(id)?.filter(|(height, _)| *height <= view.height()) else {
            return Ok(None);
        };
        let block = self.catalogued_events(height)?;
        let (mut reader, mut indexes, mut packets) = (StatusReader::default(), Vec::new(), BTreeSet::new());
        for (index, event) in block.from(first).take_while(|(_, event)| event.records_inclusion_of(id)) {
            reader.read(block.height, event);
            indexes.push(index);
            if let Event::Locked { counterparty, sequence, .. } = *event {
                packets.insert((counterparty, sequence));
            }
        }
        // The next event shows a reader that no output is left out.
        indexes.extend(block.from(first).nth(indexes.len()).map(|(index, _)| index));
        let mut events = BTreeMap::from([(block.height, indexes)]);
        for packet in packets {
            if !self.follow_lock(view, id, packet, &mut reader, &mut events)? {
                return Ok(None);
            }
        }
        events.values_mut().for_each(|indexes| indexes.sort_unstable());
        let Some(IncludedTransaction { status, sender, nonce }) = reader.get(id) else {
            return Err(self.catalog.misleads(height));
        };
        let summary = self.known_summary(height)?;
        let outline = Outline { sender, nonce, action: self.action(&status, &summary)? };
        Ok(Some(Located { status, outline, time_ms: summary.header.time_ms, events }))
    }

    fn action(&self, status: &TransactionStatus, summary: &BlockSummary) -> Result<Option<ActionOutline>, StoreError> {
        if !status.outputs.is_empty() {
            return Ok(Some(ActionOutline::payment(status.outputs.iter().map(|output| output.amount).sum())));
        }
        if let Some((_, action)) = summary.actions.iter().find(|(id, _)| *id == status.id) {
            return Ok(Some(*action));
        }
        let body = self.blocks.block(summary.header.height)?.map(|certified| certified.block.body.transactions);
        Ok(body.iter().flatten().find(|it| it.id() == status.id).map(|it| ActionOutline::of(&it.action)))
    }

    /// Reads what became of a packet's locks, and adds the events that show it. False if their verdict was skipped.
    fn follow_lock(
        &self,
        view: &View,
        id: Hash,
        packet @ (counterparty, sequence): (ShardId, u64),
        reader: &mut StatusReader,
        events: &mut BTreeMap<u64, Vec<usize>>,
    ) -> Result<bool, StoreError> {
        let Some((block, first)) = self.find(view, &Lookup::Verdict(counterparty, sequence))? else {
            return Ok(view.state.channel(counterparty).is_some_and(|channel| channel.is_open(sequence)));
        };
        let nowhere = || self.index.damaged(format!("its entry for the verdict on packet {sequence} leads nowhere"));
        let verdict = block.events.get(first as usize).ok_or_else(nowhere)?;
        reader.read(block.height, verdict);
        let shown = events.entry(block.height).or_default();
        if !matches!(verdict, Event::Committed { .. }) {
            let refunds = block.from(first).map_while(|(index, event)| match event {
                Event::Refunded { transfer, counterparty, sequence } if (*counterparty, *sequence) == packet => {
                    Some((index, transfer))
                }
                _ => None,
            });
            shown.extend(refunds.filter(|(_, transfer)| transfer.transaction == id).map(|(index, _)| index));
            return Ok(true);
        }
        shown.push(first as usize);
        let delivered = self.index.get::<(u64, u32)>(&Lookup::Delivered(counterparty, sequence))?;
        if let Some((height, index)) = delivered.filter(|(height, _)| *height <= view.height()) {
            events.entry(height).or_default().push(index as usize);
        }
        // The state knows even if the event fell among skipped blocks.
        if !view.state.is_verdict_unacknowledged(counterparty, sequence) {
            reader.read(view.height(), &Event::Delivered { counterparty, sequence });
        }
        Ok(true)
    }

    /// Oldest first, from the one that retires `trusted_set` up to the one that brought in `until_set`.
    pub fn set_changes(
        &self,
        trusted_set: u64,
        until_set: u64,
    ) -> impl Iterator<Item = Result<SetChange, StoreError>> + use<> {
        let (index, receipts) = (self.index.clone(), self.receipts.clone());
        (trusted_set..until_set).map(move |number| {
            let position = index.get(&Lookup::SetChange(number.to_be_bytes()))?;
            receipts.read(position.ok_or_else(|| index.damaged(format!("it lacks set change {number}")))?)
        })
    }

    /// What a relayer should carry to `counterparty`, and whether some of it did not fit. `None` before the
    /// first block, or if there is no such counterparty.
    pub fn delivery(
        &self,
        view: &View,
        counterparty: ShardId,
        after_sequence: u64,
        trusted_set: u64,
    ) -> Result<Option<(Delivery, bool)>, StoreError> {
        let Some(tip) = &view.tip else { return Ok(None) };
        let mut failure = None;
        let changes = self.set_changes(trusted_set, view.state.set().id().number);
        let changes = changes.map_while(|change| change.map_err(|error| failure = Some(error)).ok());
        let delivery = view.outbox().delivery(counterparty, after_sequence, changes, tip);
        failure.map_or(Ok(delivery), Err)
    }

    /// Oldest first, from the block after `height` on.
    pub fn slashes_after(&self, view: &View, height: u64, limit: usize) -> Result<Vec<Slash>, StoreError> {
        let mut slashes: Vec<Slash> = Vec::new();
        for slash in self.index.from::<Slash>(&Lookup::Slash(height.saturating_add(1).to_be_bytes(), [0; 8]))? {
            let slash = slash?;
            // A page ends between blocks, so that the next can start after its last height.
            let is_full = slashes.len() >= limit && slashes.last().is_none_or(|last| last.height < slash.height);
            if is_full || slash.height > view.height() {
                break;
            }
            slashes.push(slash);
        }
        Ok(slashes)
    }
}
