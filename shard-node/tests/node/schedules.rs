//! A late commit under seeded orders of arrival, each run twice.

use neurochain_shared::Block;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rig::*;

const SEEDS: u64 = 24;

/// All that the peers may say, signed once for all seeds.
struct Script {
    shard: Shard,
    us: usize,
    block: Block,
    proposal: Message,
    /// Of just a quorum, so that each one is needed.
    precommits: Vec<Message>,
    /// For each round, nil prevotes of just over a third.
    lures: Vec<Vec<Message>>,
    next: Block,
    next_proposal: Message,
}

impl Script {
    fn new(validators: usize, round: u32) -> Self {
        let shard = Shard::repeatable(validators);
        let (block, mut after) = (shard.block(round), shard.clone());
        after.decide(&block, &shard.all_but(0));
        let proposers = [shard.proposer(round), after.proposer(0), 0];
        let us = (0..validators).find(|index| !proposers.contains(index)).unwrap();
        let (others, next) = (shard.all_but(us), after.block(0));
        let votes = |count, kind, round, block| {
            shard.votes(&others[..count], kind, round, block).into_iter().map(Message::Vote).collect()
        };
        Self {
            proposal: Message::Proposal(Box::new(shard.proposal(&block))),
            precommits: votes(validators * 2 / 3 + 1, Precommit, round, Some(&block)),
            lures: (0..round + 4).map(|round| votes(validators / 3 + 1, Prevote, round, None)).collect(),
            next_proposal: Message::Proposal(Box::new(after.proposal(&next))),
            shard,
            us,
            block,
            next,
        }
    }

    fn evidence(&self, seed: u64, random: &mut ChaCha8Rng) -> Vec<&Message> {
        let mut parts: Vec<_> = self.precommits.iter().collect();
        parts.shuffle(random);
        let proposal_at = [0, parts.len(), random.random_range(1..parts.len())][seed as usize % 3];
        parts.insert(proposal_at, &self.proposal);
        for _ in 0..random.random_range(0..4) {
            let at = random.random_range(1..parts.len());
            parts.insert(at, *parts[..at].choose(random).unwrap());
        }
        parts
    }

    fn lure(&self, node: &mut Node, round: u32) {
        self.lures[round as usize].iter().for_each(|vote| node.hear(0, vote.clone()));
        assert!(node.replica.round() >= round);
    }

    fn run(&self, seed: u64) -> Vec<u8> {
        let (mut random, round) = (ChaCha8Rng::seed_from_u64(seed), self.block.header.round);
        let (mut node, peers) = (Node::join(&self.shard, self.us), self.shard.all_but(self.us));
        let mut evidence = self.evidence(seed, &mut random);
        let last = evidence.pop().unwrap();
        let mut deliver = |node: &mut Node, part: &Message| {
            let before = node.replica.round();
            node.hear(*peers.choose(&mut random).unwrap(), part.clone());
            if random.random_bool(0.3) {
                node.wait(ms(random.random_range(0..8_000)));
            }
            assert!(node.decided.is_empty() && node.replica.round() >= before, "seed {seed}");
        };

        // In half the seeds some of the evidence comes while the node is still in its round.
        let (in_time, late) = evidence.split_at(if seed.is_multiple_of(2) { 0 } else { evidence.len() / 2 });
        if round > 0 {
            self.lure(&mut node, round);
        }
        in_time.iter().for_each(|part| deliver(&mut node, part));
        self.lure(&mut node, round + 1 + (seed / 6 % 3) as u32);
        let signed_before = node.signed().len();
        late.iter().for_each(|part| deliver(&mut node, part));
        if seed.is_multiple_of(4) {
            node.wait(secs(30));
        }
        [last].into_iter().chain(evidence).for_each(|part| node.hear(0, part.clone()));

        let decided: Vec<_> = node.decided.iter().map(|it| (&it.committed.block, it.certificate.round)).collect();
        assert_eq!(decided, [(&self.block, round)], "seed {seed}");
        assert!(node.signed()[signed_before..].iter().all(|signed| signed.1 > round), "seed {seed}");
        node.hear(0, self.next_proposal.clone());
        assert!(node.has_cast(2, 0, Step::Prevote, Some(&self.next)), "seed {seed}");
        node.trace()
    }
}

fn run_all_seeds(validators: usize) {
    for round in [0, 1] {
        let script = Script::new(validators, round);
        for seed in 0..SEEDS {
            assert!(script.run(seed) == script.run(seed), "the traces of seed {seed} in round {round} differ");
        }
    }
}

#[test]
fn four_validators() {
    run_all_seeds(4);
}

#[test]
fn seven_validators() {
    run_all_seeds(7);
}

#[test]
fn ten_validators() {
    run_all_seeds(10);
}
