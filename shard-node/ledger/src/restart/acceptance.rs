//! A counterparty's restart counts here once members with over two thirds of the power have voted for it.

use std::sync::Arc;

use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Address, Event, Hash, LightClient, RestartError, RestartProof, ShardId};

use crate::draft::Draft;
use crate::{Key, State, Tip, Value};

impl State {
    /// Checks that the restart keeps all that this shard has acted on. If it lacked any of that, the counterparty
    /// could number other packets the same, or refund what this shard has credited.
    pub fn check_restart(&self, proof: &RestartProof) -> Result<(), RestartError> {
        let (shard, position) = (proof.header.shard, proof.verify()?);
        let (channel, trust) = self.channel(shard).zip(self.trust(shard)).ok_or(RestartError::WrongShard(shard))?;
        let (accepted, trusted) = (self.last_restart(shard).map(|restart| restart.hash), trust.set().id());
        // A restart that keeps another block than the decided one may have another packet under the same number.
        let held = self.packet(Key::Hold(shard, channel.received)).map(Leaf::leaf_hash);
        let packets = position.last_packet.zip(self.last_received(shard).or(held));
        if position.counterparty != self.shard() {
            Err(RestartError::Inconsistent)
        } else if accepted == Some(proof.header.hash()) {
            Err(RestartError::AlreadyAccepted)
        } else if accepted != position.previous {
            Err(RestartError::OutOfOrder)
        } else if position.sent < channel.received {
            Err(RestartError::LacksPacket { sent: position.sent, received: channel.received })
        } else if position.sent == channel.received && packets.is_some_and(|(theirs, ours)| theirs != ours) {
            Err(RestartError::OtherPacket(position.sent))
        } else if position.received < channel.acknowledged {
            Err(RestartError::LacksAcknowledgement { received: position.received, acknowledged: channel.acknowledged })
        } else if trusted.number >= proof.header.set.number && trusted != proof.header.set {
            Err(RestartError::LacksSetChange(trusted.number))
        } else {
            Ok(())
        }
    }

    /// The restart of `counterparty` that a validator votes to accept.
    pub fn restart_vote(&self, validator: &Address, counterparty: ShardId) -> Option<Hash> {
        self.candidacy(validator)?.restart_votes.get(&counterparty).copied()
    }
}

impl Draft {
    /// Only a vote that has just passed [`State::check_restart`] can tip the count.
    pub(crate) fn vote_for_restart(&mut self, validator: Address, proof: &RestartProof) {
        let (counterparty, restart) = (proof.header.shard, proof.header.hash());
        self.update_candidacy(validator, |candidacy| _ = candidacy.restart_votes.insert(counterparty, restart));
        let (state, set) = (&self.state, self.state.set());
        let power = set.power_of(|member| state.restart_vote(&member.address, counterparty) == Some(restart));
        if power >= set.quorum_power() {
            let block = Tip { height: proof.header.height, hash: restart, time_ms: proof.header.time_ms };
            self.put(Key::Restart(counterparty), Value::Tip(Arc::new(block)));
            self.trust_by_vote(counterparty, LightClient::after(&proof.set_change()));
            self.release_from_grants(counterparty);
            self.events.push(Event::RestartAccepted { counterparty, restart });
        }
    }
}
