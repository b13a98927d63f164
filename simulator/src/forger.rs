//! A hostile relayer. It replays, cuts, redirects and forges what it overhears, and frames honest shards.

use neurochain_keyring::certify;
use neurochain_shared::merkle::{Hashed, Leaf, Tree};
use neurochain_shared::{
    Amount, Cursor, Delivery, Grant, Hash, Header, Member, Network, OutboxProof, Packet, ShardId, Transfer,
    ValidatorSet, Verdict,
};

use super::agenda::Event;
use super::node::Input;
use super::world::World;

#[derive(Default)]
pub struct Forger {
    overheard: Vec<Delivery>,
}

impl Forger {
    pub fn overhear(&mut self, delivery: &Delivery) {
        self.overheard.push(delivery.clone());
    }
}

impl World {
    pub fn forge(&mut self) {
        self.agenda.after(self.dice.millis(0..=1_500), Event::Forge);
        let count = self.forger.overheard.len();
        if count == 0 {
            return;
        }
        let reach = self.dice.pick(&[count.min(3), count]);
        let mut delivery = self.forger.overheard[count - 1 - self.dice.index(reach)].clone();
        match self.dice.index(100) {
            0..65 => self.distort(&mut delivery),
            65..85 => self.frame(&mut delivery),
            _ => {}
        }
        self.judge.tally.hostile_deliveries += 1;
        let id = self.any_node_of(delivery.destination);
        self.hand_to(id, Input::Delivery(None, Box::new(delivery)));
    }

    /// Some of the results are still true, and only weaker than what an honest relayer brings.
    pub fn distort(&mut self, delivery: &mut Delivery) {
        let Some(outbox) = &mut delivery.outbox else { return };
        match self.dice.index(8) {
            0 => delivery.outbox = None,
            1 => delivery.set_changes.clear(),
            2 => outbox.packets.truncate(1),
            3 => drop(outbox.packets.drain(..outbox.packets.len().min(1))),
            4 => outbox.cursor.leaf.received += 1,
            5 => delivery.destination = self.any_shard(),
            6 => {
                for proven in &mut outbox.packets {
                    let mut packet = Packet::clone(&proven.leaf);
                    packet.locks.iter_mut().for_each(|lock| lock.amount += Amount(1));
                    packet.verdicts.iter_mut().for_each(|verdict| verdict.commit = !verdict.commit);
                    proven.leaf = Hashed::new(packet);
                }
            }
            _ => self.invent_payment(outbox),
        }
    }

    /// Tries to freeze the channel, with the keys of a retired set, of the Byzantine validators, or with none.
    fn frame(&mut self, delivery: &mut Delivery) {
        let (Delivery { source, destination, .. }, Some(outbox)) = (delivery.clone(), &mut delivery.outbox) else {
            return;
        };
        let Some(trust) = self.judge.state(destination).trust(source) else { return };
        let (network, header) = (self.genesis.network(), outbox.certified.header.clone());
        let set = self.judge.set_at(source, header.height);
        let is_retired = set.id().number < trust.set().id().number;
        let signers: Vec<_> = set.members().iter().filter(|by| is_retired || self.is_cheat(&by.address)).collect();
        if !is_retired && signers.iter().map(|by| by.power).sum::<u64>() >= set.quorum_power() {
            return;
        }
        let rival = match self.dice.index(4) {
            0 => Some(outbox.certified.clone()),
            1 => {
                let mut known = self.forger.overheard.iter().rev().filter_map(|heard| heard.outbox.as_ref());
                let is_other = |other: &Header| other.shard == source && other.height != header.height;
                known.find(|other| is_other(&other.certified.header)).map(|other| other.certified.clone())
            }
            2 => Some(certify(&network, &Header { time_ms: header.time_ms + 1, ..header }, signers)),
            _ => {
                let cursor = Cursor { received: u64::MAX, ..outbox.cursor.leaf };
                let grant = outbox.grant.take().map(|grant| grant.leaf);
                *outbox = sign_outbox(&network, header, signers, cursor, Vec::new(), grant);
                None
            }
        };
        outbox.rival = rival.map(Box::new);
    }

    /// A lock and its commit under a made-up header, which only the source's Byzantine validators sign.
    fn invent_payment(&mut self, outbox: &mut OutboxProof) {
        let Cursor { source, destination, .. } = outbox.cursor.leaf;
        let sequence = self.judge.state(destination).position(source).unwrap_or_default().received + 1;
        let [from, to] = [source, destination].map(|shard| self.wallets.first_user(shard));
        let lock = Transfer { transaction: self.dice.hash(), output: 0, from, to, amount: Amount(1), memo: "".into() };
        let verdicts = vec![Verdict { sequence, commit: true }];
        let packets = [
            Packet { source, destination, sequence, verdicts: Vec::new(), locks: vec![lock] },
            Packet { source, destination, sequence: sequence + 1, verdicts, locks: Vec::new() },
        ]
        .map(Hashed::new);
        let members = self.judge.state(source).set().members();
        let traitors: Vec<_> = members.iter().filter(|member| self.is_cheat(&member.address)).collect();
        let signers = traitors.iter().copied().cycle().take(self.dice.pick(&[traitors.len(), members.len()]));
        let OutboxProof { certified, cursor, grant, .. } = outbox.clone();
        let (network, grant) = (self.genesis.network(), grant.map(|grant| grant.leaf));
        *outbox = sign_outbox(&network, certified.header, signers, cursor.leaf, packets.into(), grant);
        if traitors.is_empty() {
            outbox.certified.certificate = certified.certificate;
        }
    }
}

/// Of no block.
pub fn blank_header(shard: ShardId, height: u64, set: &ValidatorSet) -> Header {
    let (proposer, set, parent) = (set.members()[0].address, set.id(), Hash::default());
    let (round, time_ms, tx_root, prev_state_root, outbox_root, events_root) = Default::default();
    Header {
        shard,
        height,
        round,
        proposer,
        time_ms,
        parent,
        tx_root,
        prev_state_root,
        outbox_root,
        events_root,
        set,
        next_set: set,
    }
}

/// These leaves, proven under `header` with its root changed to fit.
pub fn sign_outbox<'a>(
    network: &Network,
    header: Header,
    signers: impl IntoIterator<Item = &'a Member>,
    cursor: Cursor,
    packets: Vec<Hashed<Packet>>,
    grant: Option<Grant>,
) -> OutboxProof {
    let leaves = [cursor.leaf_hash()].into_iter().chain(packets.iter().map(Leaf::leaf_hash));
    let tree = Tree::new(leaves.chain(grant.iter().map(Leaf::leaf_hash)));
    OutboxProof {
        certified: certify(network, &Header { outbox_root: tree.root(), ..header }, signers),
        cursor: tree.prove(0, cursor),
        grant: grant.map(|grant| tree.prove(1 + packets.len(), grant)),
        packets: (1..).zip(packets).map(|(index, packet)| tree.prove(index, packet)).collect(),
        rival: None,
    }
}
