//! What filling a gap reads: the receipts for a peer, and what this node's own chain says of the blocks that it lacks.

use neurochain_shared::{CertifiedHeader, Genesis, LightClient, encoded_len};

use super::certificates::INTERVAL;
use super::{History, StoreError, View};
use crate::gaps::{Anchor, Gap};
use crate::message::{MAX_CERTIFICATES, MAX_HEADERS, Receipts, ReceiptsRequest};

const _: () = assert!(MAX_HEADERS.div_ceil(INTERVAL as usize) <= MAX_CERTIFICATES);

impl History {
    /// Oldest first.
    pub fn gaps(&self, view: &View) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.catalog.heights().gaps(view.height()).map(Gap).collect();
        gaps.reverse();
        gaps
    }

    /// It stops at a gap of our own.
    pub fn receipts_for_peer(&self, view: &View, request: ReceiptsRequest) -> Result<Receipts, StoreError> {
        let (mut answer, mut bytes, mut held) = (Receipts::none(request), 0, request.held_events as usize);
        for height in (request.first..=request.last).rev().take(MAX_HEADERS) {
            let Some(summary) = self.summary(view, height)? else { break };
            let Some(block) = self.events(height)? else { break };
            let (wanted, before) =
                (block.events.get(std::mem::take(&mut held)..).unwrap_or_default(), answer.events.len());
            for event in wanted {
                if Receipts::is_full(answer.events.len(), bytes) {
                    break;
                }
                bytes += encoded_len(event);
                answer.events.push(event.clone());
            }
            if answer.events.len() < before + wanted.len() {
                // Only the first block goes in pieces.
                if answer.headers.is_empty() {
                    answer.headers.push(summary.header);
                } else {
                    answer.events.truncate(before);
                }
                break;
            }
            answer.headers.push(summary.header);
            if height % INTERVAL == 0 {
                let own = self.certificate_for(view, height)?.filter(|certified| certified.header.height == height);
                answer.certificates.extend(own.map(|certified| (height, certified.certificate)));
            }
        }
        Ok(answer)
    }

    /// For the last block of a gap, which is the view's own or the parent of one with receipts.
    pub fn anchor(&self, view: &View, height: u64) -> Result<Option<Anchor>, StoreError> {
        if height == view.height() {
            return Ok(Some(Anchor { height, hash: view.state.tip().hash, state_root: view.state.root() }));
        }
        Ok(self.summary(view, height.saturating_add(1))?.map(|child| Anchor::parent_of(&child.header)))
    }

    /// The header must be of this chain. Every change of set is here, since a snapshot brings them all.
    pub fn is_certified(&self, genesis: &Genesis, certified: &CertifiedHeader) -> Result<bool, StoreError> {
        let (shard, set) = (certified.header.shard, certified.header.set.number);
        let trust = match self.set_changes(set.saturating_sub(1), set).next().transpose()? {
            Some(change) => Some(LightClient::trusting(shard, change.next).adopting(genesis)),
            None => LightClient::from_genesis(genesis, shard),
        };
        Ok(trust.is_some_and(|trust| trust.verify(&genesis.network(), certified).is_ok()))
    }
}
