//! Proving a block's events: by its own certificate, or once that is pruned by the nearest later one.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use neurochain_shared::merkle::Proven;
use neurochain_shared::{CertifiedHeader, Event, Header};

use super::index::Lookup;
use super::{History, StoreError, View};

/// Events by height, none above the certified header's. [`History::headers`] leads from it to the earlier ones.
pub struct EventProof {
    pub certified: CertifiedHeader,
    pub blocks: BTreeMap<u64, Vec<Proven<Event>>>,
}

impl History {
    /// Takes the indexes of events by height. Leaves out a block that no certificate follows.
    pub fn prove(&self, view: &View, events: BTreeMap<u64, Vec<usize>>) -> Result<Vec<EventProof>, StoreError> {
        let mut proofs: Vec<EventProof> = Vec::new();
        for (height, indexes) in events {
            let Some((certified, block)) = self.certificate_for(view, height)?.zip(self.events(height)?) else {
                continue;
            };
            let proven = indexes.into_iter().map(|index| block.prove(index)).collect();
            match proofs.last_mut() {
                Some(last) if last.certified.header == certified.header => drop(last.blocks.insert(height, proven)),
                _ => proofs.push(EventProof { certified, blocks: BTreeMap::from([(height, proven)]) }),
            }
        }
        Ok(proofs)
    }

    /// Newest first, until a block that has no receipts.
    pub fn headers(&self, view: &View, heights: RangeInclusive<u64>, limit: usize) -> Result<Vec<Header>, StoreError> {
        let summaries = heights.rev().take(limit).map_while(|height| self.summary(view, height).transpose());
        summaries.map(|summary| Ok(summary?.header)).collect()
    }

    /// The first certified header from `height` on. The block's own set has signed it, since a set's last
    /// certificate is kept with its change.
    pub(super) fn certificate_for(&self, view: &View, height: u64) -> Result<Option<CertifiedHeader>, StoreError> {
        if let Some(own) = self.certified_header(height)? {
            return Ok(Some(own));
        }
        let Some(set) = self.summary(view, height)?.map(|summary| summary.header.set.number) else { return Ok(None) };
        let handover = self.set_changes(set, view.state.set().id().number).next().transpose()?;
        let filled = self.index.from(&Lookup::Certificate(height.to_be_bytes()))?.next().transpose()?;
        let filled = filled.map(|position| self.receipts.read(position)).transpose()?;
        // The oldest block is read first: should it be pruned meanwhile, what is due has been kept.
        let candidates = [
            self.blocks.oldest_header()?,
            self.certificates.first_from(height)?,
            handover.map(|it| it.certified),
            filled,
        ];
        let later = candidates.into_iter().flatten().filter(|certified| certified.header.height >= height);
        Ok(later.min_by_key(|certified| certified.header.height))
    }
}
