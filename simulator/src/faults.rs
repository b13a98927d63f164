//! What goes wrong, and its end.

use std::time::Duration;

use neurochain_node::peer::Lane;

use super::agenda::Event;
use super::links::{Partition, Weather};
use super::node::{Clock, NodeId};
use super::plan::Theme;
use super::world::World;

const MAX_SKEW_MS: u64 = 3_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    /// The moment at which a forgotten signature does harm.
    CrashAfterVote,
    DiskFailure,
    /// Every node of a shard crashes.
    Blackout,
    Partition,
    /// One node hears nothing on one lane, so it gets votes without blocks or blocks without votes.
    BlockedLane,
    Weather,
    Pause,
    ClockSkew,
    RelayerCrash,
}

impl Fault {
    pub const ALL: [Self; 10] = [
        Self::Crash,
        Self::CrashAfterVote,
        Self::DiskFailure,
        Self::Blackout,
        Self::Partition,
        Self::BlockedLane,
        Self::Weather,
        Self::Pause,
        Self::ClockSkew,
        Self::RelayerCrash,
    ];
}

impl World {
    pub fn strike(&mut self) {
        self.agenda.after(self.dice.millis(0..=self.plan.fault_gap_ms), Event::Fault);
        let (fault, id) = (self.dice.pick(&self.plan.faults), self.dice.index(self.nodes.len()));
        let (shard, now) = (self.nodes[id].shard, self.agenda.now);
        let until = (now + self.dice.spell()).min(self.plan.heal_at);
        tracing::info!("{fault:?} at node {id}, until {until:?} if it lasts");
        self.links.partitions.retain(|partition| partition.until > now);
        match fault {
            Fault::Crash => self.crash(id),
            Fault::CrashAfterVote => self.nodes[id].process.iter_mut().for_each(|process| process.is_doomed = true),
            Fault::DiskFailure => self.nodes[id].disk.fail_soon(&mut self.dice),
            // Seldom, since each leaves little time for anything else.
            Fault::Blackout if self.dice.chance(60) => {}
            Fault::Blackout => self.nodes_of(shard).for_each(|id| self.crash(id)),
            Fault::Partition => self.split(id, until),
            Fault::BlockedLane => {
                let lane = Some(self.dice.pick(&[Lane::Votes, Lane::Proposals, Lane::Transactions, Lane::Sync]));
                self.links.partitions.extend(self.nodes_of(shard).map(|from| Partition { from, to: id, lane, until }));
            }
            Fault::Weather => self.links.weather[shard as usize] = Weather::draw(&mut self.dice),
            Fault::Pause => self.nodes[id].paused_until = until.max(self.nodes[id].paused_until),
            Fault::ClockSkew => {
                let offset_ms = self.dice.within(0..=2 * MAX_SKEW_MS).cast_signed() - MAX_SKEW_MS.cast_signed();
                self.nodes[id].clock = Clock { offset_ms, haste_percent: self.dice.pick(&[0, 1, 10]) };
            }
            Fault::RelayerCrash if self.plan.theme == Theme::FullChannels => {}
            Fault::RelayerCrash => {
                let index = self.dice.index(self.plan.relayers);
                self.stop_relayer(index);
                self.agenda.at(until, Event::StartRelayer(index));
            }
        }
    }

    /// Cuts the node and some others off from the rest: outward, inward or both.
    fn split(&mut self, id: NodeId, until: Duration) {
        let nodes = self.nodes_of(self.nodes[id].shard);
        let (inside, outside): (Vec<_>, Vec<_>) = nodes.partition(|other| *other == id || self.dice.chance(25));
        let (outward, inward) = self.dice.pick(&[(true, false), (false, true), (true, true)]);
        for (&near, &far) in inside.iter().flat_map(|near| outside.iter().map(move |far| (near, far))) {
            let directions = [outward.then_some((near, far)), inward.then_some((far, near))].into_iter().flatten();
            self.links.partitions.extend(directions.map(|(from, to)| Partition { from, to, lane: None, until }));
        }
    }

    /// Sometimes the disk fails again while the node recovers.
    pub fn endanger_recovery(&mut self, id: NodeId) {
        if self.healed.is_none() && self.plan.faults.contains(&Fault::DiskFailure) && self.dice.chance(25) {
            self.nodes[id].disk.fail_soon(&mut self.dice);
        }
    }

    /// Byzantine validators and the forger carry on.
    pub fn heal(&mut self) {
        tracing::info!("the faults end");
        self.links.partitions.clear();
        self.links.weather.fill(Weather::FAIR);
        for (id, node) in self.nodes.iter_mut().enumerate() {
            node.clock = Clock::default();
            node.disk.defuse();
            node.process.iter_mut().for_each(|process| process.is_doomed = false);
            self.agenda.after(self.dice.millis(0..=400), Event::Start(id));
        }
        (0..self.plan.relayers).for_each(|index| self.start_relayer(index));
        self.begin_settling();
    }
}
