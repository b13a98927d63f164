//! Someone who holds all of one shard's consensus keys.
//!
//! That shard's nodes go on with its true history. Beside it the captor signs whatever it likes, hands that to the
//! other shards' nodes, and decides what its own nodes show to relayers.

mod forgery;
mod reopening;

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_keyring::certify;
use neurochain_relayer::Update;
use neurochain_shared::{ChannelPosition, Delivery, FlowPosition, Header, ShardId, Total};

use super::agenda::Event;
use super::dice::Dice;
use super::node::Input;
use super::world::World;

/// How long a careful captor waits for its last packets to arrive, before it numbers new ones.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Capture {
    pub shard: ShardId,
    pub begins: Duration,
    pub style: Style,
    pub front: Front,
    /// It commits nothing for long, and then all at once.
    pub hoards: bool,
    /// It loses the keys when the faults end, and the owners then reopen the channels. Otherwise it carries on.
    pub is_ousted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Takes more than it was granted, and tells every other lie.
    Greedy,
    /// Takes all that it was granted, and tells no lie that the ledger could prove.
    Patient,
    /// Shows no grant, as a shard at version 1 would, so that it has promised nothing.
    Poser,
}

/// What the captured shard's nodes show to relayers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Front {
    Truth,
    Nothing,
    TwoHistories,
    Forgeries,
}

#[derive(Default)]
pub struct Captor {
    /// By victim: the latest forgery, and when it was sent.
    sent: BTreeMap<ShardId, (Delivery, Duration)>,
    /// How far its headers are ahead of the true ones.
    raced_blocks: u64,
    raced_ms: u64,
    /// By victim: the generation in which the owners mean to reopen the channel.
    reopening: BTreeMap<ShardId, u64>,
}

impl Capture {
    pub fn draw(shard: ShardId, heal_at: Duration, dice: &mut Dice) -> Self {
        let style = dice.pick(&[Style::Greedy, Style::Greedy, Style::Patient, Style::Patient, Style::Poser]);
        let fronts: &[Front] = match style {
            Style::Greedy => &[Front::Truth, Front::Nothing, Front::TwoHistories, Front::Forgeries],
            _ => &[Front::Nothing, Front::Nothing, Front::Forgeries, Front::Truth],
        };
        let begins = dice.millis(0..=heal_at.as_millis() as u64 / 2);
        Self { shard, begins, style, front: dice.pick(fronts), hoards: dice.chance(35), is_ousted: dice.chance(50) }
    }
}

impl World {
    pub fn is_captured(&self, shard: ShardId) -> bool {
        self.plan.capture.as_ref().is_some_and(|capture| capture.shard == shard)
    }

    /// Nothing is expected of such a shard's channels.
    pub fn stays_captured(&self, shard: ShardId) -> bool {
        self.plan.capture.as_ref().is_some_and(|capture| capture.shard == shard && !capture.is_ousted)
    }

    fn capture_in_force(&self) -> Option<Capture> {
        let has_ended = |capture: &Capture| capture.is_ousted && self.healed.is_some();
        self.plan.capture.clone().filter(|capture| capture.begins <= self.agenda.now && !has_ended(capture))
    }

    pub fn plunder(&mut self) {
        self.agenda.after(self.dice.millis(0..=1_000), Event::Plunder);
        let Some(capture) = self.capture_in_force() else { return };
        let victim = self.any_other_shard(capture.shard);
        let received = self.judge.state(victim).position(capture.shard).unwrap_or_default().received;
        let is_on_its_way = self.captor.sent.get(&victim).is_some_and(|(delivery, at)| {
            delivery.packets().any(|packet| packet.sequence > received) && self.agenda.now < *at + PATIENCE
        });
        if is_on_its_way && capture.style != Style::Greedy {
            return;
        }
        let delivery = self.forge_as_captor(&capture, victim);
        tracing::debug!("the captor signs {delivery:?}");
        self.captor.sent.insert(victim, (delivery.clone(), self.agenda.now));
        let id = self.any_node_of(victim);
        self.hand_to(id, Input::Delivery(None, Box::new(delivery)));
    }

    /// What a node of `shard` tells a relayer in place of the truth.
    pub fn put_up_front(&mut self, shard: ShardId, victim: ShardId, mut update: Update) -> Option<Update> {
        let Some(capture) = self.capture_in_force().filter(|capture| capture.shard == shard) else {
            return Some(update);
        };
        match capture.front {
            Front::Truth => {}
            Front::Nothing => return None,
            Front::Forgeries => return self.captor.sent.get(&victim).and_then(|(delivery, _)| announce(delivery)),
            Front::TwoHistories => {
                let outbox = update.delivery.as_mut().and_then(|delivery| delivery.outbox.as_mut());
                if let Some(outbox) = outbox.filter(|_| self.dice.chance(30)) {
                    let twin = Header { events_root: Default::default(), round: 99, ..outbox.certified.header.clone() };
                    let signers = self.judge.set_at(shard, twin.height).members();
                    outbox.certified = certify(&self.genesis.network(), &twin, signers);
                }
            }
        }
        Some(update)
    }
}

/// The delivery, with the position that it bears out.
fn announce(delivery: &Delivery) -> Option<Update> {
    let (outbox, grant) = (delivery.outbox.as_ref()?, delivery.grant());
    let cursor = outbox.cursor.leaf.received;
    let received = grant.and_then(|grant| grant.last_received).map_or(cursor, |(sequence, _)| sequence);
    let position = ChannelPosition {
        received,
        acknowledged: delivery.packets().next().map_or(0, |packet| packet.sequence.saturating_sub(1)),
        flow: grant.map(|grant| FlowPosition {
            generation: grant.generation,
            awaits_restatement: grant.total == Total(0),
            granted: grant.seen,
            withheld: received.saturating_sub(cursor),
        }),
        ..ChannelPosition::default()
    };
    let height = outbox.certified.header.height;
    Some(Update { height, position, delivery: Some(delivery.clone()), truncated: false })
}
