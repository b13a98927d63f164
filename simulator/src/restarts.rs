//! A shard that loses a third of its power for good, and the restart by which its survivors bring it back.

use neurochain_ledger::{State, Survivor, execute};
use neurochain_node::replica::Recovered;
use neurochain_node::store::Store;
use neurochain_shared::{Action, Certificate, CertifiedBlock, Member, Restart, ShardId, ValidatorSet};

use super::agenda::Event;
use super::node::NodeId;
use super::report::{Check, Checked};
use super::world::World;

impl World {
    /// Over a third survives, so one survivor has precommitted each decided block. No restart could keep any other.
    pub fn lose_a_third(&mut self) {
        let shard = self.any_shard();
        let (state, mut victims) = (self.judge.state(shard).clone(), Vec::new());
        let may_be_lost = |id: &NodeId| !self.nodes[*id].is_lost && !self.nodes[*id].cover.is_sentry;
        let mut spared: Vec<_> = self.nodes_of(shard).filter(may_be_lost).collect();
        let power = |world: &Self, set: &ValidatorSet, ids: &[NodeId]| set.power_of(|member| world.runs(ids, member));
        while power(self, state.set(), &spared) >= state.set().quorum_power() {
            victims.push(spared.swap_remove(self.dice.index(spared.len())));
        }
        let sets = [state.previous_set(), state.set()];
        let has_witness = sets.iter().all(|set| power(self, set, &spared) >= set.honest_power());
        if has_witness && self.nodes_of(shard).all(|id| self.nodes[id].is_honest()) {
            tracing::info!("nodes {victims:?} are lost for good, and shard {shard} with them");
            victims.into_iter().for_each(|id| self.lose(id));
            self.stricken = Some(shard);
        }
    }

    /// Whether a restart is the cure for this shard's losses, and has yet to run.
    pub fn awaits_restart(&self, shard: ShardId) -> bool {
        self.stricken == Some(shard) && self.judge.state(shard).last_restart(shard).is_none()
    }

    /// What the operators do when a node of the stricken shard says that it is stalled.
    pub fn restart_if_needed(&mut self, shard: ShardId) -> Checked {
        let state = self.judge.state(shard);
        let is_halted = !self.tolerates(state.previous_set(), None) || !self.tolerates(state.set(), None);
        if !is_halted || self.healed.is_none() || !self.genesis.restarts_of(shard).is_empty() {
            return Ok(());
        }
        let survivors: Vec<_> = self.nodes_of(shard).filter(|id| !self.nodes[*id].is_lost).collect();
        let mut homes = Vec::new();
        for &id in &survivors {
            self.stop(id);
            self.agenda.after(self.dice.millis(0..=3_000), Event::Start(id));
            let history = self.plan.settings.sync_history_blocks;
            let (_, recovered) = Store::open(&self.nodes[id].disk.shared(), &self.genesis, shard, history)
                .map_err(|error| Check::Durability.broken(format!("node {id} does not open: {error}")))?;
            homes.push((id, recovered));
        }
        let Some(restart) = self.make_restart(&survivors, &homes)? else { return Ok(()) };
        tracing::info!("nodes {survivors:?} adopt a restart at height {}", restart.height());
        self.judge.adopted(&restart);
        self.genesis
            .adopt(restart)
            .map_err(|error| Check::Liveness.broken(format!("a restart is refused: {error}")))?;
        // Version 1 can neither run a restart nor accept one.
        (0..self.nodes.len()).for_each(|id| self.upgrade(id));
        for index in 0..self.plan.relayers {
            self.stop_relayer(index);
            self.start_relayer(index);
        }
        Ok(())
    }

    /// `None` if the survivors can still decide their next block, or none of them has a seat.
    fn make_restart(&mut self, ids: &[NodeId], homes: &[(NodeId, Recovered)]) -> Checked<Option<Restart>> {
        let states = homes.iter().map(|(_, home)| &home.state);
        let halted = states.max_by_key(|state| state.height()).expect("a survivor said that it is stalled");
        if self.tolerates(halted.set(), None) {
            return Ok(None);
        }
        let refused = |error| Check::Liveness.broken(format!("no restart can be made: {error}"));
        let kept = self.block_to_keep(halted, homes);
        let state = match &kept {
            Some(kept) => execute(halted, &kept.block).map_err(refused)?.commit().state,
            None => halted.clone(),
        };
        let members = state.set().members().iter().filter(|member| self.runs(ids, member));
        let survivors: Vec<_> =
            members.map(|member| Survivor { address: member.address, key: member.key.clone() }).collect();
        if survivors.is_empty() {
            self.nodes_of(state.shard()).for_each(|id| self.repair(id));
            return Ok(None);
        }
        state.restart(kept, &survivors).map(Some).map_err(refused)
    }

    /// The block that a survivor precommitted in the latest round. The lost may have seen it decided.
    fn block_to_keep(&self, halted: &State, homes: &[(NodeId, Recovered)]) -> Option<CertifiedBlock> {
        let precommits = homes.iter().filter_map(|(id, home)| {
            let (round, hash) = self.judge.last_precommit(self.nodes[*id].address()?, halted.height() + 1)?;
            Some((round, home.undecided.iter().find(|block| block.header.hash() == hash)?))
        });
        let (round, block) = precommits.max_by_key(|(round, _)| *round)?;
        Some(CertifiedBlock { block: block.clone(), certificate: Certificate::new(round, []) })
    }

    /// The other shards' members vote for the restart until their shard has accepted it.
    pub fn vote_for_restart(&mut self) {
        let Some(restart) = self.stricken.and_then(|shard| self.genesis.restarts_of(shard).pop()) else { return };
        for id in 0..self.nodes.len() {
            let (node, stricken) = (&self.nodes[id], restart.domain.shard);
            let state = self.judge.state(node.shard);
            let (Some(owner), Some(proof)) = (node.owner.clone(), restart.proof_for(node.shard)) else { continue };
            let action = Action::AcceptRestart(Box::new(proof));
            let is_due = state.version() >= action.since()
                && state.last_restart(stricken).is_none()
                && state.set().member(&owner.address).is_some()
                && self.wallets.waiting().all(|waiting| waiting.sender != owner.address);
            if is_due {
                self.submit(&owner, action, Some(6));
            }
        }
    }

    fn runs(&self, ids: &[NodeId], member: &Member) -> bool {
        ids.iter().any(|id| self.nodes[*id].address() == Some(member.address))
    }
}
