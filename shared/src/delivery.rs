//! A delivery: what a relayer carries. It is unsigned and proves itself.

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::merkle::{Hashed, Leaf, LeafKind, ProofError, Proven};
use crate::{
    CertifiedHeader, ChannelPosition, ChannelState, Cursor, DecodeError, Grant, Lie, LightClient, Network, Packet,
    SetChange, ShardId, TrustError, VerifiedCertificate, encoded_len,
};

/// Starts an outbox proof with a grant or a rival. No proof is 0 and a plain one is 1, as in the first release.
const EXTENDED_OUTBOX: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Delivery {
    pub source: ShardId,
    pub destination: ShardId,
    /// Oldest first, each signed by the set that the one before brought in.
    pub set_changes: Vec<SetChange>,
    #[borsh(serialize_with = "write_outbox", deserialize_with = "read_outbox")]
    pub outbox: Option<OutboxProof>,
}

impl Leaf for Delivery {
    const KIND: LeafKind = LeafKind::Delivery;
}

/// The source's cursor, grant and consecutive packets under one header's `outbox_root`. Each leaf has
/// its own proof, so anyone can leave out the packets that have already arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutboxProof {
    pub certified: CertifiedHeader,
    pub cursor: Proven<Cursor>,
    pub packets: Vec<Proven<Hashed<Packet>>>,
    pub grant: Option<Proven<Grant>>,
    /// Another header of the same height and set, which proves that the source has forked.
    pub rival: Option<Box<CertifiedHeader>>,
}

fn write_outbox(outbox: &Option<OutboxProof>, writer: &mut impl io::Write) -> io::Result<()> {
    match outbox {
        None => 0u8.serialize(writer),
        Some(it) if it.is_plain() => (1u8, &it.certified, &it.cursor, &it.packets).serialize(writer),
        Some(it) => (EXTENDED_OUTBOX, &it.certified, &it.cursor, &it.packets, &it.grant, &it.rival).serialize(writer),
    }
}

fn read_outbox(reader: &mut impl io::Read) -> io::Result<Option<OutboxProof>> {
    let is_extended = match u8::deserialize_reader(reader)? {
        0 => return Ok(None),
        1 => false,
        EXTENDED_OUTBOX => true,
        form => return Err(DecodeError(format!("a delivery's outbox has the unknown form {form}")).into()),
    };
    let (certified, cursor, packets) = BorshDeserialize::deserialize_reader(reader)?;
    let (grant, rival) = if is_extended { BorshDeserialize::deserialize_reader(reader)? } else { (None, None) };
    let outbox = OutboxProof { certified, cursor, packets, grant, rival };
    if is_extended && outbox.is_plain() {
        return Err(DecodeError::new("an extended outbox has neither a grant nor a rival").into());
    }
    Ok(Some(outbox))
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
    /// Under version 1, or at a height that a vote has forgiven. Otherwise it would freeze the channel.
    #[error("the delivery's source has lied: {0}")]
    Lie(#[from] Lie),
    #[error("the channel is {0}, and takes no delivery until the validators resume it")]
    Stopped(ChannelState),
    #[error("the delivery has a grant or a rival header, which this shard takes only from protocol version 2 on")]
    TooEarly,
    #[error("the channel is in generation {ours} here, and the delivery is of generation {theirs}")]
    OtherGeneration { ours: u64, theirs: u64 },
    #[error("the delivery numbers its packets higher than any shard can have sent")]
    OutOfSequences,
    #[error("the rival is not another header of the same height")]
    NoRival,
    #[error("the delivery would lift this shard's holdings above the network's supply")]
    AboveSupply,
}

impl Delivery {
    pub fn packets(&self) -> impl DoubleEndedIterator<Item = &Hashed<Packet>> {
        self.outbox.iter().flat_map(|outbox| &outbox.packets).map(|proven| &proven.leaf)
    }

    pub fn grant(&self) -> Option<&Grant> {
        Some(&self.outbox.as_ref()?.grant.as_ref()?.leaf)
    }

    /// The height at which it shows two headers.
    pub fn fork_height(&self) -> Option<u64> {
        Some(self.outbox.as_ref()?.rival.as_ref()?.header.height)
    }

    /// As the first release reads it.
    pub fn without_grant(mut self) -> Self {
        if let Some(outbox) = &mut self.outbox {
            outbox.grant = None;
        }
        self
    }

    /// The same delivery without what a destination at `position` has, or cannot read.
    pub fn trimmed(&self, position: ChannelPosition) -> Self {
        let mut trimmed = self.clone();
        trimmed.set_changes.retain(|change| change.retiring_set() >= position.trusted_set);
        if let Some(outbox) = &mut trimmed.outbox {
            outbox.packets.retain(|packet| position.lacks(packet.leaf.sequence));
            outbox.grant.take_if(|_| position.flow.is_none());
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
            for certified in std::iter::once(&outbox.certified).chain(outbox.rival.as_deref()) {
                certificates.extend(trust.verify_new(network, certified, known)?);
            }
        }
        Ok((trust, certificates))
    }
}

impl OutboxProof {
    pub(crate) fn is_plain(&self) -> bool {
        self.grant.is_none() && self.rival.is_none()
    }

    fn verify_leaves(&self, channel: (ShardId, ShardId)) -> Result<(), DeliveryError> {
        let root = &self.certified.header.outbox_root;
        if (self.cursor.leaf.source, self.cursor.leaf.destination) != channel {
            return Err(DeliveryError::WrongChannel);
        }
        // Two headers prove a fork by themselves, and whoever has them may have no leaf under either.
        if self.rival.is_none() {
            self.cursor.verify(root)?;
        }
        if let Some(grant) = &self.grant {
            if (grant.leaf.source, grant.leaf.destination) != channel {
                return Err(DeliveryError::WrongChannel);
            }
            grant.verify(root)?;
        }
        let header = &self.certified.header;
        if self.rival.as_ref().is_some_and(|rival| rival.header.height != header.height || rival.header == *header) {
            return Err(DeliveryError::NoRival);
        }
        let mut next = None;
        for packet in &self.packets {
            let found = packet.leaf.sequence;
            if (packet.leaf.source, packet.leaf.destination) != channel {
                return Err(DeliveryError::WrongChannel);
            }
            if let Some(expected) = next.filter(|expected| *expected != found) {
                return Err(DeliveryError::Gap { expected, found });
            }
            // Or the last number could follow itself, and two holds would share one entry.
            next = Some(found.checked_add(1).ok_or(DeliveryError::OutOfSequences)?);
            packet.verify(root)?;
        }
        Ok(())
    }
}
