//! A hostile relayer. It replays, cuts, redirects and forges what it overhears.

use neurochain_keyring::certify;
use neurochain_shared::merkle::{Hashed, Leaf, Tree};
use neurochain_shared::{Amount, Cursor, Delivery, OutboxProof, Packet, Transfer, Verdict};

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
        if self.dice.chance(80) {
            self.distort(&mut delivery);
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
        let tree = Tree::new([outbox.cursor.leaf.leaf_hash(), packets[0].leaf_hash(), packets[1].leaf_hash()]);
        outbox.cursor = tree.prove(0, outbox.cursor.leaf);
        outbox.packets = (1..).zip(packets).map(|(index, packet)| tree.prove(index, packet)).collect();
        outbox.certified.header.outbox_root = tree.root();

        let members = self.judge.state(source).set().members();
        let traitors: Vec<_> = members.iter().filter(|member| self.is_cheat(&member.address)).collect();
        if !traitors.is_empty() {
            let signers = traitors.iter().copied().cycle().take(self.dice.pick(&[traitors.len(), members.len()]));
            outbox.certified = certify(&self.genesis.network(), &outbox.certified.header, signers);
        }
    }
}
