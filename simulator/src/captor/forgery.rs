//! One delivery of the captor's, made to fit where its victim stands.

use neurochain_keyring::{self as keyring, certify};
use neurochain_ledger::{Key, State};
use neurochain_shared::limits::MAX_SUPPLY;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Amount, ChannelState, Cursor, Delivery, Grant, Header, Member, Packet, Restatement, SetChange, ShardId, Total,
    Transfer, ValidatorSet, Verdict,
};

use super::{Capture, Style};
use crate::forger::{blank_header, sign_outbox};
use crate::world::World;

/// Version 1 has no limit. A captor that filled such a shard up to the supply would make honest transfers wait.
const LOOT_WITHOUT_A_LIMIT: u64 = Amount::from_nro(5_000).0;
const YEAR_MS: u64 = 365 * 86_400_000;

impl World {
    pub(super) fn forge_as_captor(&mut self, capture: &Capture, destination: ShardId) -> Delivery {
        let (source, network, victim) = (capture.shard, self.genesis.network(), self.judge.state(destination).clone());
        let mut set = victim.trust(source).expect("there is a channel").set().clone();
        let mut set_changes = Vec::new();
        while self.dice.chance(12) {
            let next = self.forge_set(&set);
            let header = Header { next_set: next.id(), ..self.forge_header(capture, &set) };
            set_changes.push(SetChange { certified: certify(&network, &header, set.members()), next: next.clone() });
            set = next;
        }
        // What it acknowledges commits, and so refills its bucket.
        let sent = victim.channel(source).expect("there is a channel").sent;
        let received = if self.lies(capture) { self.dice.pick(&[sent + 1, u64::MAX]) } else { sent };
        let cursor = Cursor { source, destination, received: self.dice.pick(&[0, received, received]) };
        let (grant, packets) = (self.forge_grant(capture, &victim), self.forge_packets(capture, &victim));
        let header = self.forge_header(capture, &set);
        let mut outbox = sign_outbox(&network, header.clone(), set.members(), cursor, packets, grant);
        outbox.rival = self.lies(capture).then(|| Box::new(certify(&network, &header, set.members())));
        let outbox = Some(outbox).filter(|_| set_changes.is_empty() || self.dice.chance(70));
        Delivery { source, destination, set_changes, outbox }
    }

    /// Whether to tell one of the lies that freeze a channel. Seldom, so that each has its turn.
    fn lies(&mut self, capture: &Capture) -> bool {
        capture.style == Style::Greedy && self.dice.chance(3)
    }

    fn forge_set(&mut self, retiring: &ValidatorSet) -> ValidatorSet {
        let count = self.dice.index(retiring.members().len()) + 1;
        let power = self.dice.pick(&[1, 1_000, MAX_SUPPLY / count as u64]);
        let usurp = |(index, member): (usize, &Member)| Member {
            key: keyring::key(&format!("captor's key {index}")).public_key().clone(),
            power,
            ..*member
        };
        let members = retiring.members().iter().take(count).enumerate().map(usurp).collect();
        ValidatorSet::new(retiring.id().number + 1, self.dice.chance(20), members).expect("the set is well formed")
    }

    fn forge_header(&mut self, capture: &Capture, set: &ValidatorSet) -> Header {
        let (tip, captor) = (self.judge.state(capture.shard).tip(), &mut self.captor);
        captor.raced_blocks += self.dice.pick(&[1, 1_000, 1_000_000_000]);
        captor.raced_ms += self.dice.pick(&[1, YEAR_MS / 365, YEAR_MS]);
        let (raced, raced_ms) = (tip.height + captor.raced_blocks, tip.time_ms + captor.raced_ms);
        // A header at a true height is a second history, to anyone who holds the first.
        let (height, time_ms) = match capture.style {
            Style::Greedy => (self.dice.pick(&[0, tip.height, tip.height + 1, raced, u64::MAX]), self.dice.bits()),
            _ => (raced, raced_ms),
        };
        Header { time_ms, ..blank_header(capture.shard, height, set) }
    }

    fn forge_grant(&mut self, capture: &Capture, victim: &State) -> Option<Grant> {
        let position = victim.position(capture.shard)?;
        let flow = position.flow.filter(|_| capture.style != Style::Poser || position.generation() > 0)?;
        let restatement = (flow.awaits_restatement || self.dice.chance(10)).then(|| Restatement {
            sent: self.dice.pick(&[0, position.received, position.received / 2 + 1_000, u64::MAX / 2, u64::MAX]),
            commits: holds(victim, capture.shard).into_iter().chain([0, u64::MAX]).collect(),
        });
        let obeys_from = match capture.style {
            Style::Poser => None,
            _ => self.dice.pick(&[None, Some(0), Some(1), Some(u64::MAX)]),
        };
        let raised = flow.granted.0.saturating_add(self.dice.within(1..=LOOT_WITHOUT_A_LIMIT).into());
        let last_received = self.lies(capture).then(|| (position.acknowledged + 1, self.dice.hash()));
        Some(Grant {
            source: capture.shard,
            destination: victim.shard(),
            generation: if self.lies(capture) { u64::MAX } else { flow.generation },
            total: Total(self.dice.pick(&[0, flow.granted.0, raised, raised, raised, u128::MAX])),
            limit: Amount(self.dice.pick(&[0, 1, LOOT_WITHOUT_A_LIMIT, u64::MAX])),
            obeys_from,
            last_received,
            state: ChannelState::Open,
            seen: Total(self.dice.pick(&[0, u128::MAX])),
            restatement,
        })
    }

    fn forge_packets(&mut self, capture: &Capture, victim: &State) -> Vec<Hashed<Packet>> {
        let (source, destination) = (capture.shard, victim.shard());
        let received = victim.position(source).unwrap_or_default().received;
        let allowance = victim.incoming_allowance(source);
        let mut room = allowance.map_or(LOOT_WITHOUT_A_LIMIT, |allowance| allowance.available.0);
        let (mut held, mut packets) = (holds(victim, source), Vec::new());
        for sequence in (1..=self.dice.within(0..=3)).filter_map(|ahead| received.checked_add(ahead)) {
            let is_full = held.len() as u64 >= victim.parameters().relay_timeout_blocks && !self.lies(capture);
            let decides = is_full || self.dice.chance(if capture.hoards { 8 } else { 70 });
            let mut decided = if decides { std::mem::take(&mut held) } else { Vec::new() };
            decided.extend(self.lies(capture).then_some(sequence));
            let verdicts = decided.into_iter().map(|sequence| Verdict { sequence, commit: self.dice.chance(90) });
            let verdicts = verdicts.collect();
            let overreaches = allowance.is_some() && capture.style != Style::Patient && self.dice.chance(20);
            let amount = match overreaches {
                true => self.dice.pick(&[room + 1, room + 1, 2 * room + 1, victim.network().supply.0 / 2, u64::MAX]),
                false => self.dice.pick(&[0, room.min(1), room / 3, room, room]),
            };
            room = room.saturating_sub(amount);
            held.extend((amount > 0).then_some(sequence));
            let locks = self.forge_locks(capture, destination, amount);
            packets.push(Hashed::new(Packet { source, destination, sequence, verdicts, locks }));
        }
        packets
    }

    /// Some bear the id of a true transaction, to confuse what nodes say about that one.
    fn forge_locks(&mut self, capture: &Capture, destination: ShardId, total: u64) -> Vec<Transfer> {
        let part = self.dice.pick(&[0, total / 2]);
        let amounts = [part, total - part].into_iter().filter(|amount| *amount > 0);
        let lock = |amount| {
            let home = if self.lies(capture) { capture.shard } else { destination };
            let (from, to) = (self.wallets.first_user(capture.shard), self.any_user(home).address);
            let transaction = self.any_sent().filter(|_| self.dice.chance(50)).map_or(self.dice.hash(), |sent| sent.1);
            Transfer { transaction, output: 0, from, to, amount: Amount(amount), memo: String::new() }
        };
        amounts.map(lock).collect()
    }
}

/// The sequences of the source's packets that wait for a verdict, oldest first.
fn holds(victim: &State, source: ShardId) -> Vec<u64> {
    let held = victim.entries().filter_map(|(key, _)| match key {
        Key::Hold(counterparty, sequence) if counterparty == source => Some(sequence),
        _ => None,
    });
    let mut held: Vec<_> = held.collect();
    held.sort_unstable();
    held
}
