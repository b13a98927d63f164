//! Restarts: the block by which survivors take over their own shard, and the vote by which another accepts it.

mod acceptance;

use std::collections::BTreeSet;

use neurochain_shared::merkle::{Leaf, Tree};
use neurochain_shared::{
    Address, Amount, Certificate, CertifiedBlock, Event, Hash, Header, Member, ProtocolVersion, PublicKey, Restart,
    RestartPosition, TrustError, ValidatorSet,
};

use crate::draft::Draft;
use crate::{Attendance, BlockBuilder, BlockError, Executed, Key, Protocol, State, SurvivorError, Value};

/// A validator of a restart's set.
#[derive(Clone, Debug)]
pub struct Survivor {
    pub address: Address,
    /// The consensus key that it goes on with, which may be a new one.
    pub key: PublicKey,
}

impl State {
    /// The restart that hands this shard to `survivors`. This state must be the one after `precommitted`, if given.
    pub fn restart(&self, precommitted: Option<CertifiedBlock>, survivors: &[Survivor]) -> Result<Restart, BlockError> {
        let Executed { block, draft, .. } = BlockBuilder::restart(self, survivors)?;
        let tree = Tree::of(&draft.events);
        let events = draft.events.into_iter().enumerate();
        let positions = events.filter(|(_, event)| matches!(event, Event::Restarted(_)));
        let positions = positions.map(|(index, event)| tree.prove(index, event)).collect();
        Ok(Restart { domain: self.domain(), precommitted, block, positions })
    }

    /// The next block, if an adopted restart has it. No validator may sign at that height.
    pub fn adopted_block(&self) -> Option<CertifiedBlock> {
        let next = self.height() + 1;
        let near = self.adopted.iter().filter(|restart| (next..=next + 1).contains(&restart.height()));
        near.flat_map(|restart| restart.blocks()).find(|certified| certified.block.header.height == next)
    }

    /// Whether the next block must carry precommits for the last one.
    pub fn tip_has_certificate(&self) -> bool {
        self.height() > 0 && self.last_restart(self.shard()) != Some(self.tip())
    }

    /// Checks that `set` decided the header, or that an adopted restart vouches for it.
    pub fn check_decided(
        &self,
        header: &Header,
        certificate: &Certificate,
        set: &ValidatorSet,
    ) -> Result<(), TrustError> {
        let (hash, height) = (header.hash(), header.height);
        if !certificate.signatures.is_empty() {
            return Ok(certificate.verify(self.domain(), height, hash, set, self.network().scheme)?);
        }
        let is_vouched_for = self.adopted.iter().any(|restart| restart.vouches_for(hash));
        is_vouched_for.then_some(()).ok_or(TrustError::UnadoptedRestart { shard: self.shard(), height })
    }

    pub(crate) fn run_restart(&self, header: &Header, set: &ValidatorSet) -> Result<Executed, BlockError> {
        // Or a proposer could hand the shard to itself.
        if !self.adopted.iter().any(|restart| restart.vouches_for(header.hash())) {
            return Err(BlockError::UnadoptedRestart(header.hash()));
        }
        let survivor = |member: &Member| Survivor { address: member.address, key: member.key.clone() };
        BlockBuilder::restart(self, &set.members().iter().map(survivor).collect::<Vec<_>>())
    }

    /// A member keeps its power, and any other validator gets that of its stake.
    fn survivors_set(&self, survivors: &[Survivor]) -> Result<ValidatorSet, SurvivorError> {
        let mut keys = BTreeSet::<Hash>::new();
        let members = survivors.iter().map(|&Survivor { address, ref key }| {
            let validator = self.validator(&address).ok_or(SurvivorError::NotRegistered(address))?;
            if self.key_owner(&key.hash()).is_some_and(|owner| owner != address) || !keys.insert(key.hash()) {
                return Err(SurvivorError::KeyTaken(address));
            }
            match self.set().member(&address).map_or(validator.stake.0, |member| member.power) {
                0 => Err(SurvivorError::NoStake(address)),
                power => Ok(Member { address, key: key.clone(), power }),
            }
        });
        Ok(ValidatorSet::new(self.set().id().number + 1, false, members.collect::<Result<_, _>>()?)?)
    }
}

impl Draft {
    pub(crate) fn begin_restart(&mut self, survivors: &[Survivor]) -> Result<ValidatorSet, SurvivorError> {
        let state = self.state.clone();
        let set = state.survivors_set(survivors)?;
        // Version 1 would give the lost validators their seats back at the epoch's end.
        if state.version() == ProtocolVersion::V1 {
            self.put(Key::Protocol, Value::Protocol(Protocol::beginning(ProtocolVersion::V2, self.height)));
        }
        let previous = state.last_restart(state.shard()).map(|restart| restart.hash);
        self.events.extend(state.channels().map(|(counterparty, channel)| {
            let (sent, received) = (channel.sent, channel.received);
            let last_packet = state.packet(Key::Packet(counterparty, sent)).map(Leaf::leaf_hash);
            Event::Restarted(RestartPosition { counterparty, sent, last_packet, received, previous })
        }));
        Ok(set)
    }

    pub(crate) fn seat_survivors(&mut self, set: &ValidatorSet) {
        let (signing, height) = (self.state.set().clone(), self.height);
        for Member { address, key, power } in set.members() {
            let is_new_key = self.state.key_owner(&key.hash()).is_none();
            self.put(Key::KeyOwner(key.hash()), Value::KeyOwner(*address));
            self.update_validator(*address, |validator| {
                validator.epoch_key = key.clone();
                if is_new_key {
                    validator.key = key.clone();
                }
                if signing.member(address).is_none() {
                    validator.epoch_stake = Amount(*power);
                }
            });
        }
        for lost in signing.members().iter().filter(|member| set.member(&member.address).is_none()) {
            // If it went silent on purpose, it cannot do so again before the next epoch.
            self.update_validator(lost.address, |validator| validator.epoch_stake = Amount::ZERO);
            self.update_candidacy(lost.address, |candidacy| candidacy.unseated_at = Some(height));
        }
        self.hand_over(set.clone());
        self.update_attendance(|attendance| *attendance = Attendance::of(set));
    }
}
