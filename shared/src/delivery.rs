//! A delivery: what a relayer carries. It is unsigned and proves itself.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::merkle::{Hashed, Leaf, LeafKind, ProofError, Proven};
use crate::{
    CertifiedHeader, Cursor, LightClient, Network, Packet, SetChange, ShardId, TrustError, VerifiedCertificate,
    encoded_len,
};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Delivery {
    pub source: ShardId,
    pub destination: ShardId,
    /// Oldest first, each signed by the set that the one before brought in.
    pub set_changes: Vec<SetChange>,
    pub outbox: Option<OutboxProof>,
}

impl Leaf for Delivery {
    const KIND: LeafKind = LeafKind::Delivery;
}

/// The source's cursor and consecutive packets under one header's `outbox_root`. Each leaf has
/// its own proof, so anyone can leave out the packets that have already arrived.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct OutboxProof {
    pub certified: CertifiedHeader,
    pub cursor: Proven<Cursor>,
    pub packets: Vec<Proven<Hashed<Packet>>>,
}

/// How far a shard has followed one counterparty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ChannelPosition {
    /// The last of the counterparty's packets that has arrived.
    pub received: u64,
    /// The last of our packets that the counterparty is known to have.
    pub acknowledged: u64,
    /// The number of the counterparty's validator set that is trusted.
    pub trusted_set: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeliveryError {
    #[error("the delivery is meant for shard {meant}, and this is shard {here}")]
    WrongDestination { meant: ShardId, here: ShardId },
    #[error("there is no channel from shard {0} to this shard")]
    UnknownSource(ShardId),
    #[error("the delivery has {size} bytes, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("the delivery advances nothing: all it proves has already arrived")]
    NothingNew,
    #[error("the delivery has a gap: packet {expected} is next, not packet {found}")]
    Gap { expected: u64, found: u64 },
    #[error("the delivery's validator set changes do not follow one another")]
    SetChangesOutOfOrder,
    #[error("a leaf in the delivery belongs to another channel")]
    WrongChannel,
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error("the delivery acknowledges packet {acknowledged}, but only {sent} were sent")]
    NeverSent { acknowledged: u64, sent: u64 },
    #[error("the delivery gives a verdict on packet {0}, for which nothing is held")]
    NoSuchHold(u64),
    #[error("the delivery holds more than an honest source could have open")]
    TooMuchHeld,
    #[error("packet {0} has a lock that no honest source could send here")]
    InvalidLock(u64),
    #[error("the delivery would lift this shard's holdings above the network's supply")]
    AboveSupply,
}

impl Delivery {
    pub fn packets(&self) -> impl DoubleEndedIterator<Item = &Hashed<Packet>> {
        self.outbox.iter().flat_map(|outbox| &outbox.packets).map(|proven| &proven.leaf)
    }

    /// Where a destination at `from` would be after this delivery, if it is true. Costs no signature.
    pub fn advance(&self, from: ChannelPosition) -> Result<ChannelPosition, DeliveryError> {
        let mut to = from;
        for packet in self.packets().skip_while(|packet| packet.sequence <= from.received) {
            to.received += 1;
            if packet.sequence != to.received {
                return Err(DeliveryError::Gap { expected: to.received, found: packet.sequence });
            }
        }
        if let Some(outbox) = &self.outbox {
            to.acknowledged = to.acknowledged.max(outbox.cursor.leaf.received);
        }
        if let Some(change) = self.set_changes.last() {
            to.trusted_set = to.trusted_set.max(change.retiring_set().saturating_add(1));
        }
        if to == from { Err(DeliveryError::NothingNew) } else { Ok(to) }
    }

    /// The same delivery without the set changes and packets that a destination at `position` has.
    pub fn trimmed(&self, position: ChannelPosition) -> Self {
        let mut trimmed = self.clone();
        trimmed.set_changes.retain(|change| change.retiring_set() >= position.trusted_set);
        if let Some(outbox) = &mut trimmed.outbox {
            outbox.packets.retain(|packet| packet.leaf.sequence > position.received);
        }
        trimmed
    }

    /// Checks every proof and certificate, and returns the trust that results from the set changes.
    pub fn verify(&self, network: &Network, trust: &LightClient) -> Result<LightClient, DeliveryError> {
        Ok(self.verify_new(network, trust, &[])?.0)
    }

    /// As [`Self::verify`], but the `known` certificates cost no signature check. Also returns the
    /// certificates that the result rests on.
    pub fn verify_new(
        &self,
        network: &Network,
        trust: &LightClient,
        known: &[VerifiedCertificate],
    ) -> Result<(LightClient, Vec<VerifiedCertificate>), DeliveryError> {
        let (size, limit) = (encoded_len(self), network.limits().delivery_bytes);
        if size > limit {
            return Err(DeliveryError::TooLarge { size, limit });
        }
        // A change that is skipped is not checked, so repeats would let anyone pad a delivery with junk.
        let follows = |old: &SetChange, new: &SetChange| old.retiring_set().checked_add(1) == Some(new.retiring_set());
        if !self.set_changes.is_sorted_by(follows) {
            return Err(DeliveryError::SetChangesOutOfOrder);
        }
        // Hashes before signatures: they are cheaper.
        if let Some(outbox) = &self.outbox {
            outbox.verify_leaves((self.source, self.destination))?;
        }
        let (mut trust, mut certificates) = (trust.clone(), Vec::new());
        for change in &self.set_changes {
            certificates.extend(trust.follow_new(network, change, known)?);
        }
        if let Some(outbox) = &self.outbox {
            certificates.extend(trust.verify_new(network, &outbox.certified, known)?);
        }
        Ok((trust, certificates))
    }
}

impl OutboxProof {
    fn verify_leaves(&self, channel: (ShardId, ShardId)) -> Result<(), DeliveryError> {
        let root = &self.certified.header.outbox_root;
        if (self.cursor.leaf.source, self.cursor.leaf.destination) != channel {
            return Err(DeliveryError::WrongChannel);
        }
        self.cursor.verify(root)?;
        let mut next = None;
        for packet in &self.packets {
            let found = packet.leaf.sequence;
            if (packet.leaf.source, packet.leaf.destination) != channel {
                return Err(DeliveryError::WrongChannel);
            }
            if let Some(expected) = next.filter(|expected| *expected != found) {
                return Err(DeliveryError::Gap { expected, found });
            }
            next = Some(found.saturating_add(1));
            packet.verify(root)?;
        }
        Ok(())
    }
}
