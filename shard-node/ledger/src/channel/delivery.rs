//! Taking in a delivery: check all of it, then let both sides of the channel act on it.
//!
//! A delivery that shows its source to have lied is its own proof. A block may hold it, and it freezes the channel.

use std::sync::Arc;

use neurochain_shared::merkle::Leaf;
use neurochain_shared::{
    ChannelPosition, ChannelState, Delivery, DeliveryError, Lie, LightClient, Restatement, VerifiedCertificate,
};

use crate::draft::Draft;
use crate::{Key, State, Value, VerifiedDelivery};

/// What a valid delivery does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reception {
    /// It is carried out, and leads to this trust in its source.
    Taken(LightClient),
    /// Nothing of it is carried out.
    Freezes(Lie),
}

impl State {
    /// Where the channel would stand after the delivery. Costs no signature and hashes nothing, and so it does not
    /// see a lie in the packets.
    pub fn delivery_advance(&self, delivery: &Delivery) -> Result<ChannelPosition, DeliveryError> {
        if delivery.destination != self.shard() {
            return Err(DeliveryError::WrongDestination { meant: delivery.destination, here: self.shard() });
        }
        let position = self.position(delivery.source).ok_or(DeliveryError::UnknownSource(delivery.source))?;
        position.admit(delivery)?;
        match self.evident_lie(delivery) {
            Some(lie) => {
                self.freezing(delivery, lie).map(|_| ChannelPosition { state: ChannelState::Frozen, ..position })
            }
            None => delivery.advance(position),
        }
    }

    /// Checks everything about a delivery.
    pub fn check_delivery(&self, delivery: &Delivery) -> Result<Reception, DeliveryError> {
        self.check_delivery_knowing(delivery, &[])
    }

    /// The same, at no cost in signatures.
    pub fn check_verified_delivery(&self, verified: &VerifiedDelivery) -> Result<Reception, DeliveryError> {
        self.check_delivery_knowing(verified.delivery(), verified.certificates())
    }

    fn check_delivery_knowing(
        &self,
        delivery: &Delivery,
        known: &[VerifiedCertificate],
    ) -> Result<Reception, DeliveryError> {
        self.delivery_advance(delivery)?;
        let counterparty = delivery.source;
        let unknown = DeliveryError::UnknownSource(counterparty);
        let (position, trust) = self.position(counterparty).zip(self.trust(counterparty)).ok_or(unknown)?;
        let (trust, _) = delivery.verify_new(self.network(), trust, known)?;
        let contents = match (self.evident_lie(delivery), awaited_restatement(delivery, position)) {
            (Some(lie), _) => Err(lie.into()),
            (None, Some(restatement)) => self.check_restatement(counterparty, restatement),
            (None, None) => {
                let packets = delivery.packets().filter(|packet| position.lacks(packet.sequence));
                self.check_packets(counterparty, packets)
            }
        };
        match contents {
            Err(DeliveryError::Lie(lie)) => self.freezing(delivery, lie),
            checked => checked.map(|()| Reception::Taken(trust)),
        }
    }

    /// A fork, or an answer to something that this shard has not sent.
    fn evident_lie(&self, delivery: &Delivery) -> Option<Lie> {
        let (outbox, sent) = (delivery.outbox.as_ref()?, self.channel(delivery.source)?.sent);
        let last_received = delivery.grant().and_then(|grant| grant.last_received);
        let acknowledged = outbox.cursor.leaf.received.max(last_received.map_or(0, |(sequence, _)| sequence));
        if let Some(height) = delivery.fork_height() {
            return Some(Lie::TwoHeaders(height));
        }
        if acknowledged > sent {
            return Some(Lie::NeverSent { acknowledged, sent });
        }
        let (sequence, theirs) = last_received?;
        let ours = self.packet(Key::Packet(delivery.source, sequence))?;
        (ours.leaf_hash() != theirs).then_some(Lie::OtherPacket(sequence))
    }

    fn freezing(&self, delivery: &Delivery, lie: Lie) -> Result<Reception, DeliveryError> {
        let height = delivery.outbox.as_ref().map_or(0, |outbox| outbox.certified.header.height);
        if self.freezes_at(delivery.source, height) { Ok(Reception::Freezes(lie)) } else { Err(lie.into()) }
    }
}

fn awaited_restatement(delivery: &Delivery, position: ChannelPosition) -> Option<&Restatement> {
    delivery.grant()?.restatement.as_ref().filter(|_| position.awaits_restatement())
}

impl Draft {
    pub(crate) fn deliver(&mut self, delivery: &Delivery, known: &[VerifiedCertificate]) -> Result<(), DeliveryError> {
        let counterparty = delivery.source;
        let trust = match self.state.check_delivery_knowing(delivery, known)? {
            Reception::Taken(trust) => trust,
            Reception::Freezes(lie) => {
                self.stop_channel(counterparty, Some(lie));
                return Ok(());
            }
        };
        let position = self.state.position(counterparty).expect("the channel was checked");
        if self.state.trust(counterparty).map(|old| old.set().id()) != Some(trust.set().id()) {
            self.put(Key::Trust(counterparty), Value::Trust(Arc::new(trust)));
        }
        if let Some(outbox) = &delivery.outbox {
            self.acknowledge(counterparty, outbox.cursor.leaf.received);
        }
        if let Some(restatement) = awaited_restatement(delivery, position) {
            self.take_restatement(counterparty, restatement);
        }
        for packet in delivery.packets().filter(|packet| position.lacks(packet.sequence)) {
            self.receive(packet);
        }
        if let Some(grant) = delivery.grant() {
            self.take_grant(grant);
        }
        Ok(())
    }
}
