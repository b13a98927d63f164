//! Taking in a delivery: check all of it, then let both sides of the channel act on it.

use std::sync::Arc;

use neurochain_shared::{ChannelPosition, Delivery, DeliveryError, LightClient, VerifiedCertificate};

use crate::draft::Draft;
use crate::{Key, State, Value, VerifiedDelivery};

impl State {
    /// Where the channel would stand after the delivery. Costs no signature and hashes nothing.
    pub fn delivery_advance(&self, delivery: &Delivery) -> Result<ChannelPosition, DeliveryError> {
        if delivery.destination != self.shard() {
            return Err(DeliveryError::WrongDestination { meant: delivery.destination, here: self.shard() });
        }
        let unknown = DeliveryError::UnknownSource(delivery.source);
        let (channel, position) = self.channel(delivery.source).zip(self.position(delivery.source)).ok_or(unknown)?;
        let reached = delivery.advance(position)?;
        if reached.acknowledged > channel.sent {
            return Err(DeliveryError::NeverSent { acknowledged: reached.acknowledged, sent: channel.sent });
        }
        Ok(reached)
    }

    /// Checks everything about a delivery, and returns the trust in its source that it leads to.
    pub fn check_delivery(&self, delivery: &Delivery) -> Result<LightClient, DeliveryError> {
        self.check_delivery_knowing(delivery, &[])
    }

    /// The same, at no cost in signatures.
    pub fn check_verified_delivery(&self, verified: &VerifiedDelivery) -> Result<LightClient, DeliveryError> {
        self.check_delivery_knowing(verified.delivery(), verified.certificates())
    }

    fn check_delivery_knowing(
        &self,
        delivery: &Delivery,
        known: &[VerifiedCertificate],
    ) -> Result<LightClient, DeliveryError> {
        self.delivery_advance(delivery)?;
        let counterparty = delivery.source;
        let (channel, trust) = self
            .channel(counterparty)
            .zip(self.trust(counterparty))
            .ok_or(DeliveryError::UnknownSource(counterparty))?;
        let (trust, _) = delivery.verify_new(self.network(), trust, known)?;
        self.check_packets(counterparty, delivery.packets().filter(|packet| packet.sequence > channel.received))?;
        Ok(trust)
    }
}

impl Draft {
    pub(crate) fn deliver(&mut self, delivery: &Delivery, known: &[VerifiedCertificate]) -> Result<(), DeliveryError> {
        let trust = self.state.check_delivery_knowing(delivery, known)?;
        let counterparty = delivery.source;
        if self.state.trust(counterparty).map(|old| old.set().id()) != Some(trust.set().id()) {
            self.put(Key::Trust(counterparty), Value::Trust(Arc::new(trust)));
        }
        if let Some(outbox) = &delivery.outbox {
            self.acknowledge(counterparty, outbox.cursor.leaf.received);
        }
        let received = self.channel(counterparty).received;
        for packet in delivery.packets().filter(|packet| packet.sequence > received) {
            self.receive(packet);
        }
        Ok(())
    }
}
