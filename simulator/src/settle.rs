//! After the faults: everything must come to rest, and the network must carry new transfers.

use std::time::Duration;

use neurochain_node::health::Condition;
use neurochain_node::store::verify;
use neurochain_shared::{Action, Amount, Hash, Member, Output, ProtocolVersion, ShardId, TransferState};

use super::node::NodeId;
use super::report::{Check, Checked, require};
use super::world::World;

/// Byzantine proposers still cost rounds, and each round's timeouts are longer than the last's.
const TIME_TO_SETTLE: Duration = Duration::from_secs(240);

/// By shard.
pub struct Healed(Vec<Goal>);

struct Goal {
    /// When the faults ended.
    height: u64,
    set: u64,
    /// A frame that a fault delayed holds up all behind it on an ordered link. `None` once the last has arrived.
    drains_at: Option<Duration>,
    /// The height by then.
    drained_height: u64,
    /// A payment to the next shard, made since then.
    probe: Option<Hash>,
}

impl World {
    pub fn begin_settling(&mut self) {
        let goals = self.shards().map(|shard| {
            let (height, set) = (self.judge.state(shard).height(), self.judge.state(shard).set().id().number);
            let drains_at = self.nodes_of(shard).map(|id| self.links.drained_at(id)).filter(|at| *at > self.agenda.now);
            Goal { height, set, drains_at: drains_at.max(), drained_height: height, probe: None }
        });
        self.healed = Some(Healed(goals.collect()));
    }

    pub fn has_settled(&mut self) -> Checked<bool> {
        let Some(Healed(mut goals)) = self.healed.take() else { return Ok(false) };
        for (shard, goal) in (0..).zip(&mut goals) {
            if let Some(drains_at) = goal.drains_at {
                goal.drained_height = self.judge.state(shard).height();
                goal.drains_at = (drains_at > self.agenda.now).then_some(drains_at);
            }
            let mut calm_heights = goal.drained_height + 2..=self.judge.state(shard).height() + 1;
            calm_heights.try_for_each(|height| self.judge.makes_progress(shard, height))?;
            goal.probe = Some(goal.probe.filter(|probe| self.may_arrive(*probe)).unwrap_or_else(|| self.probe(shard)));
        }
        let unrest = (0..).zip(&goals).try_for_each(|(shard, goal)| self.is_at_rest(shard, goal));
        self.healed = Some(Healed(goals));
        match unrest {
            Ok(()) => self.verify_a_disk().map(|()| true),
            Err(_) if self.agenda.now < self.plan.heal_at + TIME_TO_SETTLE => Ok(false),
            Err(violation) => Err(violation),
        }
    }

    fn probe(&mut self, shard: ShardId) -> Hash {
        let mut ring = (1..=self.shards().end).map(|step| (shard + step) % self.shards().end);
        let next = ring.find(|next| self.must_recover(shard, *next)).unwrap_or(shard);
        let (sender, to) = (self.any_user(shard), self.wallets.first_user(next));
        self.submit(&sender, Action::Pay(vec![Output::new(to, Amount(1))]), None)
    }

    fn must_recover(&self, shard: ShardId, counterparty: ShardId) -> bool {
        !self.stays_captured(shard) && !self.stays_captured(counterparty)
    }

    fn may_arrive(&self, probe: Hash) -> bool {
        match self.judge.state_of(probe) {
            Some(state) => state != TransferState::Refunded,
            None => self.wallets.waiting().any(|waiting| waiting.id() == probe),
        }
    }

    fn is_at_rest(&self, shard: ShardId, goal: &Goal) -> Checked {
        let mut honest = self.nodes_of(shard).filter(|id| self.nodes[*id].is_honest() && !self.nodes[*id].is_lost);
        honest.try_for_each(|id| self.takes_part(id, goal))?;
        self.has_nothing_due(shard)?;
        let state = self.judge.state(shard);
        let is_cheated = self.nodes_of(shard).any(|id| self.nodes[id].cheats());
        let last = goal.height + if is_cheated { self.plan.calm_blocks } else { 1 };
        require!(Liveness, state.height() >= last, "shard {shard} stops at height {}", state.height());
        let waiting = self.wallets.waiting().filter(|waiting| waiting.domain.shard == shard).count();
        require!(Liveness, waiting == 0, "shard {shard} leaves {waiting} transactions waiting");
        for summary in state.channel_summaries().filter(|summary| self.must_recover(shard, summary.counterparty)) {
            let (counterparty, outstanding) = (summary.counterparty, summary.outstanding_packets);
            let trusted = self.judge.state(counterparty).position(shard).unwrap_or_default().trusted_set;
            require!(
                Liveness,
                outstanding == 0,
                "shard {shard} still has {outstanding} packets for shard {counterparty}"
            );
            require!(Liveness, trusted >= goal.set, "shard {counterparty} still trusts set {trusted} of shard {shard}");
            self.has_reopened(shard, counterparty)?;
        }
        let probe = goal.probe.and_then(|probe| self.judge.state_of(probe));
        require!(Liveness, probe == Some(TransferState::Credited), "no new transfer from shard {shard} is credited");
        self.judge.has_no_open_transfer(shard)
    }

    /// No version and no seat is held back without a reason.
    fn has_nothing_due(&self, shard: ShardId) -> Checked {
        let (state, nodes) = (self.judge.state(shard), &self.nodes[self.nodes_of(shard)]);
        let (set, sound) = (state.set(), || nodes.iter().filter(|node| node.is_honest() && !node.is_lost));
        if state.version() == ProtocolVersion::V1 {
            let upgraded = || sound().filter(|node| node.version > ProtocolVersion::V1);
            let ready = set.power_of(|member| upgraded().any(|node| node.address() == Some(member.address)));
            require!(Liveness, ready < set.quorum_power(), "shard {shard} stays at version 1");
        } else if state.set_change_waits() {
            let is_sound = |member: &Member| sound().any(|node| node.address() == Some(member.address));
            require!(Liveness, !set.members().iter().all(is_sound), "shard {shard} holds back a change of set");
        } else {
            for node in sound() {
                let Some((address, record)) = node.address().and_then(|by| Some((by, state.validator(&by)?))) else {
                    continue;
                };
                let is_due = record.epoch_stake >= state.parameters().min_stake
                    && node.keys.iter().any(|key| *key.public_key() == record.epoch_key);
                let is_seated = set.member(&address).is_some_and(|member| member.key == record.epoch_key);
                require!(Liveness, is_seated || !is_due, "shard {shard} gives {address} no seat");
            }
        }
        Ok(())
    }

    fn takes_part(&self, id: NodeId, goal: &Goal) -> Checked {
        let node = &self.nodes[id];
        let replica =
            &node.process.as_ref().ok_or_else(|| Check::Liveness.broken(format!("node {id} is down")))?.replica;
        let (health, tip) = (replica.health(), self.judge.state(node.shard).height());
        let is_well = health.condition == Condition::Ok && health.not_signing.is_none();
        let keeps_up = health.height > goal.height && health.height + 1 >= tip;
        require!(
            Liveness,
            is_well && keeps_up,
            "shard {} is at height {tip}, and node {id} has {health:?}",
            node.shard
        );
        if let Some(address) = health.validator {
            require!(Liveness, self.judge.last_signed_height(address) > goal.height, "node {id} does not vote again");
            require!(
                Liveness,
                replica.mempool().evidence().count() == 0,
                "node {id} holds evidence that no block takes"
            );
        }
        Ok(())
    }

    /// As `neurochain verify` would.
    fn verify_a_disk(&mut self) -> Checked {
        let kept: Vec<_> = (0..self.nodes.len()).filter(|id| !self.nodes[*id].is_lost).collect();
        let id = self.dice.pick(&kept);
        let verified = verify(&self.nodes[id].disk.shared(), &self.genesis, self.nodes[id].shard);
        self.survive(id, verified.map(drop).map_err(Into::into))
    }
}
