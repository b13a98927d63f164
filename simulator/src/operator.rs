//! What an operator does: read each node's health, and follow its advice. Nothing else mends a node.

use neurochain_node::health::Condition;
use neurochain_node::store::{Snapshot, Store, StoreError};
use neurochain_shared::ProtocolVersion;

use super::agenda::Event;
use super::node::{Halt, NodeId};
use super::report::{Check, Checked, require};
use super::world::World;

impl World {
    pub fn tend_nodes(&mut self) -> Checked {
        for id in 0..self.nodes.len() {
            let Some(health) = self.nodes[id].process.as_ref().map(|process| process.replica.health()) else {
                continue;
            };
            if let Some(cause) = health.not_signing.as_ref().filter(|_| self.nodes[id].is_honest()) {
                require!(FalseAlarm, cause.contains("waits for a quorum"), "node {id} does not sign: {cause}");
            }
            let is_left_behind = health.height + 1 < self.judge.state(self.nodes[id].shard).height();
            match health.condition {
                Condition::Diverged(reason) => return Err(Check::Agreement.broken(format!("node {id}: {reason}"))),
                Condition::Outdated(reason) => self.tend_outdated(id, &reason)?,
                Condition::Stalled(reason) if is_left_behind && reason.contains("snapshot fetch") => {
                    self.fetch_snapshot(id)?
                }
                Condition::Stalled(_) if self.awaits_restart(self.nodes[id].shard) => {
                    self.restart_if_needed(self.nodes[id].shard)?
                }
                Condition::Stranded(_) => self.fetch_snapshot(id)?,
                // A cheat's own node notices the double votes, and stops signing until it is restarted.
                _ if !self.nodes[id].is_honest() && health.not_signing.is_some() && self.dice.chance(10) => {
                    self.stop(id);
                    self.start(id)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn tend_outdated(&mut self, id: NodeId, reason: &str) -> Checked {
        let needed = self.process(id).replica.state().version();
        require!(Liveness, self.nodes[id].version < needed, "node {id} runs version {needed}, and says: {reason}");
        if self.healed.is_some() || self.dice.chance(10) {
            self.judge.tally.outdated_nodes += 1;
            self.upgrade(id);
        }
        Ok(())
    }

    /// Installs the newest release.
    pub fn upgrade(&mut self, id: NodeId) {
        if std::mem::replace(&mut self.nodes[id].version, ProtocolVersion::NEWEST) == ProtocolVersion::NEWEST {
            return;
        }
        tracing::info!("node {id} is upgraded");
        if self.nodes[id].process.is_some() {
            self.stop(id);
            self.agenda.after(self.dice.millis(0..=400), Event::Start(id));
        }
    }

    fn fetch_snapshot(&mut self, id: NodeId) -> Checked {
        let donor = self.any_node_of(self.nodes[id].shard);
        let Some(process) = self.nodes[donor].process.as_ref().filter(|_| donor != id) else { return Ok(()) };
        let snapshot = Snapshot::of(&process.store.archive.view(), &process.store.history);
        let sent = snapshot.and_then(|found| found.map(|it| Ok((it.height(), it.into_bytes()?))).transpose());
        let (height, bytes) = match sent {
            Ok(Some(sent)) => sent,
            Ok(None) => return Ok(()),
            Err(error) => return self.survive(donor, Err(error.into())),
        };
        self.stop(id);
        self.agenda.after(self.dice.millis(0..=400), Event::Start(id));
        self.endanger_recovery(id);
        let outcome = self.restore(id, height, &bytes);
        self.survive(id, outcome)
    }

    fn restore(&mut self, id: NodeId, height: u64, bytes: &[u8]) -> Result<(), Halt> {
        tracing::info!("node {id} is stranded, and takes a snapshot of height {height}");
        self.judge.may_skip_to(id, height);
        match Store::restore(&self.nodes[id].disk.shared(), &self.genesis, self.nodes[id].shard, bytes) {
            Ok(_) => self.judge.tally.snapshot_starts += 1,
            Err(StoreError::Snapshot(fault)) => {
                return Err(Check::Durability.broken(format!("node {id} refuses a true snapshot: {fault}")).into());
            }
            Err(StoreError::SnapshotTooOld { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
