//! The connections between the nodes of a shard.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_node::message::Message;
use neurochain_node::peer::{Lane, PeerId};
use neurochain_shared::{Proposal, decode, encode};

use super::agenda::Event;
use super::dice::Dice;
use super::node::{Input, NodeId};
use super::plan::Theme;
use super::world::World;

/// An ordered link outlasts a partition of this length, and delivers late.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Links {
    open: BTreeMap<PeerId, Connection>,
    made: u64,
    /// By receiver, height and round.
    late_proposals: BTreeMap<(NodeId, u64, u32), bool>,
    pub partitions: Vec<Partition>,
    /// By shard.
    pub weather: Vec<Weather>,
}

struct Connection {
    ends: [NodeId; 2],
    /// When the last frame from each end arrives, by lane.
    last_arrival: [[Duration; 4]; 2],
}

/// Blocks one direction between two nodes.
pub struct Partition {
    pub from: NodeId,
    pub to: NodeId,
    /// `None` for all.
    pub lane: Option<Lane>,
    pub until: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub loss_percent: u64,
    pub duplicate_percent: u64,
    pub longest_delay_ms: u64,
    /// These take as long as a fault does.
    pub straggler_percent: u64,
}

impl Weather {
    pub const FAIR: Self = Self { loss_percent: 0, duplicate_percent: 0, longest_delay_ms: 5, straggler_percent: 0 };

    pub fn draw(dice: &mut Dice) -> Self {
        Self {
            loss_percent: dice.pick(&[0, 1, 3, 10, 30]),
            duplicate_percent: dice.pick(&[0, 5, 20]),
            longest_delay_ms: dice.pick(&[5, 50, 400, 1_500]),
            straggler_percent: dice.pick(&[0, 2, 10]),
        }
    }

    pub fn delay(&self, dice: &mut Dice) -> Duration {
        if dice.chance(self.straggler_percent) { dice.spell() } else { dice.millis(1..=self.longest_delay_ms) }
    }
}

impl Links {
    pub fn new(shards: usize) -> Self {
        let (open, made, late_proposals, partitions) = Default::default();
        Self { open, made, late_proposals, partitions, weather: vec![Weather::FAIR; shards] }
    }

    fn blocked_until(&self, from: NodeId, to: NodeId, lane: Option<Lane>) -> Duration {
        let blocks = |cut: &&Partition| (cut.from, cut.to) == (from, to) && (cut.lane.is_none() || cut.lane == lane);
        self.partitions.iter().filter(blocks).map(|cut| cut.until).max().unwrap_or_default()
    }

    /// When the last frame arrives that is now on an ordered link of this node.
    pub fn drained_at(&self, id: NodeId) -> Duration {
        let connections = self.open.values().filter(|connection| connection.ends.contains(&id));
        connections.flat_map(|connection| connection.last_arrival).flatten().max().unwrap_or_default()
    }

    pub fn connections_of(&self, id: NodeId) -> impl Iterator<Item = (PeerId, [NodeId; 2])> {
        self.open.iter().map(|(peer, connection)| (*peer, connection.ends)).filter(move |(_, ends)| ends.contains(&id))
    }
}

impl World {
    pub fn dial_all(&mut self, id: NodeId) {
        for other in self.nodes_of(self.nodes[id].shard) {
            if self.may_link(id, other) {
                self.agenda.after(self.dice.millis(1..=100), Event::Dial(id, other));
            }
        }
    }

    pub fn dial(&mut self, one: NodeId, other: NodeId) {
        let [near, far] = [&self.nodes[one], &self.nodes[other]];
        let is_connected = self.links.connections_of(one).any(|(_, ends)| ends.contains(&other));
        // Twins keep apart, or the younger would stop signing.
        let are_twins = near.address().is_some() && near.address() == far.address();
        if is_connected || near.process.is_none() || far.process.is_none() || near.identity == far.identity || are_twins
        {
            return;
        }
        let blocked = self.links.blocked_until(one, other, None).max(self.links.blocked_until(other, one, None));
        if self.agenda.now < blocked.max(near.paused_until).max(far.paused_until) {
            return self.agenda.after(self.dice.millis(200..=1_000), Event::Dial(one, other));
        }
        self.links.made += 1;
        let (peer, greetings) = (PeerId(self.links.made), [(one, far.identity), (other, near.identity)]);
        tracing::debug!("nodes {one} and {other} connect as {peer}");
        self.links.open.insert(peer, Connection { ends: [one, other], last_arrival: Default::default() });
        greetings.into_iter().for_each(|(id, identity)| self.hand_to(id, Input::Connected(peer, identity)));
        self.tie(peer, [one, other]);
    }

    pub fn hang_up(&mut self, id: NodeId) {
        let connections: Vec<_> = self.links.connections_of(id).collect();
        connections.into_iter().for_each(|(peer, _)| self.close(peer));
    }

    /// An end may learn of it only after the next connection is made.
    fn close(&mut self, peer: PeerId) {
        let Some(Connection { ends, .. }) = self.links.open.remove(&peer) else { return };
        for id in ends {
            let longest = self.dice.pick(&[20, 20, 3_000]);
            self.agenda.after(self.dice.millis(0..=longest), Event::Input(id, Input::Disconnected(peer)));
        }
        self.agenda.after(self.dice.millis(20..=500), Event::Dial(ends[0], ends[1]));
    }

    pub fn send(&mut self, from: NodeId, peer: PeerId, message: &Message) {
        let Some(&Connection { ends, .. }) = self.links.open.get(&peer) else { return };
        let (side, to) = if ends[0] == from { (0, ends[1]) } else { (1, ends[0]) };
        if self.nodes[from].cover.is_rogue {
            return self.garble(message.clone()).into_iter().for_each(|message| self.carry(peer, side, message));
        }
        if self.nodes[from].is_honest() && self.nodes[to].is_honest() {
            return self.carry(peer, side, message.clone());
        }
        self.tamper(from, to, message).into_iter().for_each(|message| self.carry(peer, side, message));
    }

    fn carry(&mut self, peer: PeerId, side: usize, mut message: Message) {
        let Some(&Connection { ends, .. }) = self.links.open.get(&peer) else { return };
        let (from, to, lane, now) = (ends[side], ends[1 - side], message.lane(), self.agenda.now);
        if self.plan.is_real {
            message = decode(&encode(&message)).expect("a node can read what another wrote");
        }
        let weather = self.links.weather[self.nodes[from].shard as usize];
        let blocked_until = self.links.blocked_until(from, to, Some(lane));
        let is_lost = self.dice.chance(weather.loss_percent);
        let mut arrival = now.max(blocked_until) + weather.delay(&mut self.dice);
        if self.plan.theme == Theme::Quarrel && self.healed.is_none() {
            arrival += self.holdup(to, &message);
        }
        if self.plan.ordered_links {
            if is_lost || blocked_until > now + IDLE_TIMEOUT {
                return self.close(peer);
            }
            let connection = self.links.open.get_mut(&peer).expect("it was open above");
            let last = &mut connection.last_arrival[side][lane as usize];
            arrival = arrival.max(*last);
            *last = arrival;
        } else if is_lost || blocked_until > now {
            return;
        } else if self.dice.chance(weather.duplicate_percent) {
            let copy = Event::Input(to, Input::Message(peer, message.clone()));
            self.agenda.at(arrival + weather.delay(&mut self.dice), copy);
        }
        self.agenda.at(arrival, Event::Input(to, Input::Message(peer, message)));
    }

    /// A node gets some rounds' proposals too late, from whomever it asks, and any vote may miss its timeout.
    fn holdup(&mut self, to: NodeId, message: &Message) -> Duration {
        match message {
            Message::Proposal(message) => {
                let Proposal { height, round, .. } = message.signed.proposal;
                let is_late =
                    self.links.late_proposals.entry((to, height, round)).or_insert_with(|| self.dice.chance(30));
                if *is_late { self.dice.millis(3_000..=9_000) } else { Duration::ZERO }
            }
            Message::Vote(_) if self.dice.chance(70) => Duration::ZERO,
            Message::Vote(_) | Message::Proof(_) | Message::Block(_) => self.dice.millis(1_000..=7_000),
            _ => Duration::ZERO,
        }
    }
}
