//! The restart of a shard that has lost its quorum for good.
//!
//! A restart is a block that hands over to a new set and has no certificate. It counts only for those who have
//! chosen to adopt it, and they know it by its header's hash.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::merkle::{Leaf, LeafKind, ProofError, Proven};
use crate::{
    Block, Certificate, CertifiedBlock, CertifiedHeader, Domain, DomainError, Event, Hash, Header, SetChange, ShardId,
    ValidatorSet,
};

/// What the survivors hand to everyone else.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Restart {
    pub domain: Domain,
    /// The parent of `block`, if a survivor precommitted it and never saw it decided. The lost validators may
    /// have, so it is kept. Its certificate names the round of that precommit, and has no signatures.
    pub precommitted: Option<CertifiedBlock>,
    pub block: Block,
    /// The block's [`Event::Restarted`] for each counterparty.
    pub positions: Vec<Proven<Event>>,
}

/// What one counterparty needs to judge a restart.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct RestartProof {
    pub header: Header,
    pub set: ValidatorSet,
    pub position: Proven<Event>,
}

/// Where a restarted shard stood with one counterparty before its restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct RestartPosition {
    pub counterparty: ShardId,
    /// The sequence of its last packet to the counterparty.
    pub sent: u64,
    /// That packet's leaf hash, unless it was acknowledged.
    pub last_packet: Option<Hash>,
    /// The last of the counterparty's packets that it had received.
    pub received: u64,
    /// The shard's restart before this one.
    pub previous: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestartError {
    #[error("the restart is not for this chain: {0}")]
    Domain(#[from] DomainError),
    #[error("the restart is of shard {0}, which is not one that it can apply to here")]
    WrongShard(ShardId),
    #[error("the restart's parts do not match its header")]
    Inconsistent,
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error("restart {ours:.12} of this shard is adopted, and restart {theirs:.12} belongs to another history")]
    Rival { ours: Hash, theirs: Hash },
    #[error("this shard has already accepted the restart")]
    AlreadyAccepted,
    #[error("the restart does not follow the last one that this shard accepted: accept a shard's restarts in order")]
    OutOfOrder,
    #[error("the restart lacks a packet: it has sent {sent}, and this shard has received {received}")]
    LacksPacket { sent: u64, received: u64 },
    #[error("the restart lacks a packet: its packet {0} is not the one that this shard has received")]
    OtherPacket(u64),
    #[error("the restart lacks an acknowledgement: it has received {received}, and had acknowledged {acknowledged}")]
    LacksAcknowledgement { received: u64, acknowledged: u64 },
    #[error("the restart lacks the block that brought in validator set {0}, which this shard has followed")]
    LacksSetChange(u64),
}

impl Leaf for ValidatorSet {
    const KIND: LeafKind = LeafKind::RestartSet;
}

fn check_handover(header: &Header, set: &ValidatorSet) -> Result<(), RestartError> {
    let hands_over = header.next_set == set.id() && header.set.number.checked_add(1) == Some(set.id().number);
    hands_over.then_some(()).ok_or(RestartError::Inconsistent)
}

impl Restart {
    /// What people compare. It covers the new set and the whole chain up to it.
    pub fn hash(&self) -> Hash {
        self.block.header.hash()
    }

    pub fn height(&self) -> u64 {
        self.block.header.height
    }

    /// Checks that the hash covers every part. Only a node of the shard can check that the blocks run.
    pub fn check(&self) -> Result<(), RestartError> {
        let Block { header, body } = &self.block;
        check_handover(header, body.restart.as_ref().ok_or(RestartError::Inconsistent)?)?;
        let is_parent = |parent: &CertifiedBlock| {
            parent.block.header.hash() == header.parent && parent.certificate.signatures.is_empty()
        };
        let is_whole = self.blocks().all(|CertifiedBlock { block, .. }| block.body.root() == block.header.tx_root);
        if header.shard != self.domain.shard || !self.precommitted.iter().all(is_parent) || !is_whole {
            return Err(RestartError::Inconsistent);
        }
        Ok(self.positions.iter().try_for_each(|position| position.verify(&header.events_root))?)
    }

    /// The blocks that a node applies on the restart's word, oldest first.
    pub fn blocks(&self) -> impl Iterator<Item = CertifiedBlock> {
        let last = CertifiedBlock { block: self.block.clone(), certificate: Certificate::new(0, []) };
        self.precommitted.clone().into_iter().chain([last])
    }

    /// Whether adopting the restart makes the block with this hash final.
    pub fn vouches_for(&self, block: Hash) -> bool {
        block == self.block.header.parent || block == self.hash()
    }

    /// Whether the restart rules out this header of its shard: one that the sets before it signed in its place.
    pub fn supersedes(&self, header: &Header) -> bool {
        let ours = &self.block.header;
        let is_late = header.height >= ours.height.saturating_sub(1);
        is_late && header.set.number <= ours.set.number && !self.vouches_for(header.hash())
    }

    /// `None` if the shard has no such counterparty.
    pub fn proof_for(&self, counterparty: ShardId) -> Option<RestartProof> {
        let is_theirs = |event: &Event| matches!(event, Event::Restarted(at) if at.counterparty == counterparty);
        let position = self.positions.iter().find(|position| is_theirs(&position.leaf))?.clone();
        Some(RestartProof { header: self.block.header.clone(), set: self.block.body.restart.clone()?, position })
    }
}

impl RestartProof {
    /// Checks it against its own header, and gives the position that it proves.
    pub fn verify(&self) -> Result<RestartPosition, RestartError> {
        check_handover(&self.header, &self.set)?;
        self.position.verify(&self.header.events_root)?;
        match self.position.leaf {
            Event::Restarted(position) => Ok(position),
            _ => Err(RestartError::Inconsistent),
        }
    }

    pub fn set_change(&self) -> SetChange {
        let certified = CertifiedHeader { header: self.header.clone(), certificate: Certificate::new(0, []) };
        SetChange { certified, next: self.set.clone() }
    }
}
