//! Validators' machines that are lost, for long or for good.
//!
//! The protocol promises nothing once the lost and the Byzantine have a third of a set, so a run keeps them below it,
//! unless it means to restart the shard.

use neurochain_shared::{Address, Member, ProtocolVersion, ShardId, ValidatorSet};

use super::agenda::Event;
use super::node::NodeId;
use super::world::World;

impl World {
    /// Only from version 2: under version 1, the next change of set could halt the shard.
    pub fn lose_a_node(&mut self) {
        self.agenda.after(self.dice.millis(0..=self.plan.heal_at.as_millis() as u64 / 3), Event::Loss);
        let id = self.dice.index(self.nodes.len());
        let (node, state) = (&self.nodes[id], self.judge.state(self.nodes[id].shard));
        let Some(address) = node.address().filter(|_| node.is_honest() && !node.is_lost) else { return };
        // It may be the only one with the newest block, which the others must then decide without it.
        let is_spare = [state.previous_set(), state.set()].iter().all(|set| self.tolerates(set, Some(address)));
        if !is_spare || state.version() == ProtocolVersion::V1 {
            return;
        }
        let outage = self.dice.chance(40).then(|| self.dice.millis(10_000..=40_000));
        tracing::info!("node {id} is lost for {}", outage.map_or("good".into(), |outage| format!("{outage:?}")));
        self.lose(id);
        if let Some(outage) = outage {
            self.agenda.at((self.agenda.now + outage).min(self.plan.heal_at), Event::Repair(id));
        }
    }

    pub fn lose(&mut self, id: NodeId) {
        self.stop(id);
        self.nodes[id].disk.crash(&mut self.dice);
        self.nodes[id].is_lost = true;
    }

    pub fn repair(&mut self, id: NodeId) {
        tracing::info!("node {id} is repaired");
        self.nodes[id].is_lost = false;
        self.agenda.after(self.dice.millis(0..=400), Event::Start(id));
    }

    /// Runs when a block is decided, before anyone hears of it. The chain takes a cheat for live, and a node that it
    /// has just heard from, so a change of set can raise their share through nobody's fault.
    pub fn keep_faults_under_a_third(&mut self, shard: ShardId) {
        let state = self.judge.state(shard).clone();
        if state.version() == ProtocolVersion::V1 || self.tolerates(state.set(), None) || self.awaits_restart(shard) {
            return;
        }
        self.reform_cheats(shard);
        for id in self.nodes_of(shard).filter(|id| self.nodes[*id].is_honest()).collect::<Vec<_>>() {
            let is_member = self.nodes[id].address().is_some_and(|address| state.set().member(&address).is_some());
            if is_member && self.nodes[id].is_lost && !self.tolerates(state.set(), None) {
                self.repair(id);
            }
        }
    }

    /// Whether the members that can be relied on have a quorum, even without `spared`.
    pub fn tolerates(&self, set: &ValidatorSet, spared: Option<Address>) -> bool {
        let is_reliable = |member: &Member| Some(member.address) != spared && self.is_reliable(&member.address);
        set.power_of(is_reliable) >= set.quorum_power()
    }

    /// Whether the validator has a node that follows the rules, and that is back after any crash.
    pub fn is_reliable(&self, validator: &Address) -> bool {
        self.nodes.iter().any(|node| node.address() == Some(*validator) && !node.is_lost && !node.cheats())
    }
}
