//! How far a shard has followed one counterparty, and where a delivery would take it.

use crate::{ChannelState, Delivery, DeliveryError, OutboxProof, Total};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChannelPosition {
    /// The last of the counterparty's packets that has arrived.
    pub received: u64,
    /// The last of our packets that the counterparty is known to have.
    pub acknowledged: u64,
    /// The number of the counterparty's validator set that is trusted.
    pub trusted_set: u64,
    pub state: ChannelState,
    /// `None` under version 1, which reads no grant.
    pub flow: Option<FlowPosition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowPosition {
    pub generation: u64,
    /// The generation has begun here, and the counterparty has yet to say where its packets go on.
    pub awaits_restatement: bool,
    /// The counterparty's highest grant that has arrived.
    pub granted: Total,
    /// How many of the last packets received the cursor leaves out.
    pub withheld: u64,
}

impl ChannelPosition {
    /// The last packet that the counterparty is told of.
    pub fn cursor(self) -> u64 {
        self.received.saturating_sub(self.flow.map_or(0, |flow| flow.withheld))
    }

    pub fn generation(self) -> u64 {
        self.flow.map_or(0, |flow| flow.generation)
    }

    pub fn awaits_restatement(self) -> bool {
        self.flow.is_some_and(|flow| flow.awaits_restatement)
    }

    /// Whether the packet is still to be received.
    pub fn lacks(self, sequence: u64) -> bool {
        sequence > self.received && !self.awaits_restatement()
    }

    /// All that a delivery can advance, within a generation.
    pub fn reach(self) -> [u128; 5] {
        // Packets are counted anew from a restatement.
        let received = if self.awaits_restatement() { 0 } else { u128::from(self.received) + 1 };
        let granted = self.flow.map_or(0, |flow| flow.granted.0);
        [self.state as u128, self.trusted_set.into(), received, self.acknowledged.into(), granted]
    }

    /// Whether a shard's outbox bears out what it says of its position, apart from `acknowledged` and `trusted_set`.
    pub fn is_shown_by(self, outbox: &OutboxProof) -> bool {
        let cursor = outbox.cursor.leaf.received;
        let Some((flow, grant)) = self.flow.zip(outbox.grant.as_ref().map(|proven| &proven.leaf)) else {
            let is_plain = self.flow.is_none() && outbox.grant.is_none();
            return is_plain && self.received == cursor && self.state == ChannelState::Open;
        };
        let received = grant.last_received.map_or(cursor, |(sequence, _)| sequence);
        (self.cursor(), self.state) == (cursor, grant.state)
            && (flow.generation, flow.granted) == (grant.generation, grant.seen)
            && flow.awaits_restatement == (grant.total == Total(0))
            && (flow.awaits_restatement || self.received == received)
    }

    /// Whether it has all that `goal` has.
    pub fn covers(self, goal: Self) -> bool {
        self.reach().into_iter().zip(goal.reach()).all(|(ours, theirs)| ours >= theirs)
    }

    /// Checks that the channel takes deliveries of this form and generation.
    pub fn admit(self, delivery: &Delivery) -> Result<(), DeliveryError> {
        if self.state != ChannelState::Open {
            return Err(DeliveryError::Stopped(self.state));
        }
        let Some(outbox) = &delivery.outbox else { return Ok(()) };
        let (ours, theirs) = (self.generation(), delivery.grant().map_or(0, |grant| grant.generation));
        if self.flow.is_none() && !outbox.is_plain() {
            Err(DeliveryError::TooEarly)
        } else if ours != theirs && outbox.rival.is_none() {
            Err(DeliveryError::OtherGeneration { ours, theirs })
        } else {
            Ok(())
        }
    }
}

impl Delivery {
    /// Where a destination at `from` would be after this delivery, if it is true. Costs no signature.
    pub fn advance(&self, from: ChannelPosition) -> Result<ChannelPosition, DeliveryError> {
        from.admit(self)?;
        if self.fork_height().is_some() {
            return Ok(ChannelPosition { state: ChannelState::Frozen, ..from });
        }
        let mut to = from;
        for packet in self.packets().skip_while(|packet| !from.lacks(packet.sequence)) {
            let expected = to.received.saturating_add(1);
            if packet.sequence != expected {
                return Err(DeliveryError::Gap { expected, found: packet.sequence });
            }
            to.received = expected;
        }
        if let Some(outbox) = &self.outbox {
            to.acknowledged = to.acknowledged.max(outbox.cursor.leaf.received);
        }
        if let Some((flow, grant)) = to.flow.as_mut().zip(self.grant()) {
            flow.granted = flow.granted.max(grant.total);
            if let Some(restatement) = grant.restatement.as_ref().filter(|_| flow.awaits_restatement) {
                (to.received, flow.awaits_restatement, flow.withheld) = (restatement.sent, false, 0);
            }
        }
        if let Some(change) = self.set_changes.last() {
            to.trusted_set = to.trusted_set.max(change.retiring_set().saturating_add(1));
        }
        if to == from { Err(DeliveryError::NothingNew) } else { Ok(to) }
    }
}
