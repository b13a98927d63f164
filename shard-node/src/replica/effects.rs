//! What a replica asks its caller to write and to send.

use std::sync::Arc;

use neurochain_ledger::Committed;
use neurochain_shared::{Block, Certificate, CertifiedHeader};

use crate::check::Question;
use crate::consensus::JournalEntry;
use crate::message::Message;
use crate::peer::PeerId;
use crate::signer::Request;

/// A block that is final.
pub struct Decided {
    pub committed: Committed,
    pub certificate: Certificate,
}

impl Decided {
    pub fn certified_header(&self) -> CertifiedHeader {
        CertifiedHeader { header: self.committed.block.header.clone(), certificate: self.certificate.clone() }
    }
}

pub enum BlockWrite {
    Body(Box<Block>),
    /// Always after its body.
    Decision(Arc<Decided>),
}

/// What to do. For each height: sync its bodies, then its `journal` entries if they record a
/// signature, then its decision. Only after all that, send `messages` and `requests`.
#[derive(Default)]
pub struct Effects {
    pub blocks: Vec<BlockWrite>,
    pub journal: Vec<JournalEntry>,
    pub messages: Vec<(Vec<PeerId>, Message)>,
    /// For the remote signer.
    pub requests: Vec<Request>,
    /// For the checking nodes. They wait for no write.
    pub questions: Vec<Question>,
    /// Whatever the signing record had lost can no longer count.
    pub record_is_whole: bool,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
            && self.journal.is_empty()
            && self.messages.is_empty()
            && self.requests.is_empty()
            && self.questions.is_empty()
            && !self.record_is_whole
    }

    /// Adds later effects, so that one sync serves both.
    pub fn extend(&mut self, later: Self) {
        self.blocks.extend(later.blocks);
        self.journal.extend(later.journal);
        self.messages.extend(later.messages);
        self.requests.extend(later.requests);
        self.questions.extend(later.questions);
        self.record_is_whole |= later.record_is_whole;
    }

    pub(super) fn send(&mut self, peer: PeerId, message: Message) {
        self.send_to([peer], message);
    }

    pub(super) fn send_to(&mut self, peers: impl IntoIterator<Item = PeerId>, message: Message) {
        self.messages.push((peers.into_iter().collect(), message));
    }
}
