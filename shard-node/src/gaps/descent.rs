//! Checking a peer's receipts from the top of a gap down. Each header is named by its child, and names its events.

use neurochain_shared::merkle::Tree;
use neurochain_shared::{CertifiedHeader, Event, Hash, Header, encoded_len};

use crate::message::{Receipts, ReceiptsRequest};

/// Twice the largest event with a lawful memo. With the spare bytes, it bounds the pieces of one block.
const MAX_EVENT_BYTES: usize = 512;
/// For the memos of a captured shard, which may be longer.
const SPARE_BYTES: usize = 16 << 20;

/// What the node's own chain says of a block that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub height: u64,
    pub hash: Hash,
    /// The state after it.
    pub state_root: Hash,
}

impl Anchor {
    pub fn parent_of(child: &Header) -> Self {
        Self { height: child.height.saturating_sub(1), hash: child.parent, state_root: child.prev_state_root }
    }
}

/// A block of a gap, of which every part is proven. Only a [`Descent`] makes one.
#[derive(Debug)]
#[non_exhaustive]
pub struct FilledBlock {
    pub header: Header,
    pub state_root: Hash,
    pub events: Vec<Event>,
    pub certified: Option<CertifiedHeader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it lacks block {0} too")]
    Lacks(u64),
    #[error("its header {0} is not the one that the chain names")]
    Header(u64),
    #[error("its events of block {0} are not those of the header")]
    Events(u64),
    #[error("its certificate of block {0} does not hold")]
    Certificate(u64),
}

/// One exchange with one peer.
#[derive(Debug)]
pub struct Descent {
    first: u64,
    anchor: Anchor,
    /// The pieces so far of the anchor's events. Only all of them together can be checked.
    held: Vec<Event>,
    held_bytes: usize,
}

#[derive(Debug)]
pub enum Step {
    /// Ask the same peer for the next piece.
    Piece(Descent),
    /// Newest first, and at least one.
    Blocks(Vec<FilledBlock>),
}

impl Descent {
    /// From the anchor's block down to `first`.
    pub fn new(first: u64, anchor: Anchor) -> Self {
        Self { first, anchor, held: Vec::new(), held_bytes: 0 }
    }

    pub fn request(&self) -> ReceiptsRequest {
        ReceiptsRequest { first: self.first, last: self.anchor.height, held_events: self.held.len() as u32 }
    }

    /// `is_certified` checks a certificate. It is asked only about headers of the chain.
    pub fn accept(
        mut self,
        answer: Receipts,
        mut is_certified: impl FnMut(&CertifiedHeader) -> bool,
    ) -> Result<Step, Fault> {
        let Receipts { headers, events, certificates, .. } = answer;
        let (mut events, mut blocks) = (events.into_iter(), Vec::new());
        for header in headers {
            let Anchor { height, hash, state_root } = self.anchor;
            if height < self.first || header.hash() != hash {
                return Err(Fault::Header(height));
            }
            let leaves = header.events_root.leaves as usize;
            let piece: Vec<_> = events.by_ref().take(leaves - self.held.len()).collect();
            if self.held.len() + piece.len() < leaves {
                return if blocks.is_empty() { self.hold(piece, leaves) } else { Err(Fault::Events(height)) };
            }
            let mut own = std::mem::take(&mut self.held);
            own.extend(piece);
            if Tree::of(&own).root() != header.events_root {
                return Err(Fault::Events(height));
            }
            let certificate = certificates.iter().find(|(of, _)| *of == height).map(|(_, it)| it.clone());
            let certified = certificate.map(|certificate| CertifiedHeader { header: header.clone(), certificate });
            if certified.as_ref().is_some_and(|certified| !is_certified(certified)) {
                return Err(Fault::Certificate(height));
            }
            self.anchor = Anchor::parent_of(&header);
            blocks.push(FilledBlock { header, state_root, events: own, certified });
        }
        match blocks.last() {
            None => Err(Fault::Lacks(self.anchor.height)),
            Some(last) if events.next().is_some() => Err(Fault::Events(last.header.height)),
            Some(_) => Ok(Step::Blocks(blocks)),
        }
    }

    /// A piece must fill its answer, or a peer could draw a block out for hours.
    fn hold(mut self, piece: Vec<Event>, leaves: usize) -> Result<Step, Fault> {
        let bytes = piece.iter().map(encoded_len).sum();
        self.held_bytes += bytes;
        if !Receipts::is_full(piece.len(), bytes) || self.held_bytes > leaves * MAX_EVENT_BYTES + SPARE_BYTES {
            return Err(Fault::Events(self.anchor.height));
        }
        self.held.extend(piece);
        Ok(Step::Piece(self))
    }
}
