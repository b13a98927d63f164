//! Seeded runs of three shards under random actions and a hostile relayer. Every block is checked
//! against an account of the run that is kept from the events alone.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::{BlockBuilder, Change, Committed, Key, State, Value, execute};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Action, Address, Amount, Delivery, Event, Evidence, Governed, Hash, Output, ShardId, Transfer, decode, encode,
};
use neurochain_testkit::Audit;
use neurochain_testkit::fixture::{Chain, Fixture, Signer, double_sign};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

const SHARDS: ShardId = 3;
const TIMEOUT: u64 = 4;

struct Run {
    fixture: Fixture,
    rng: ChaCha8Rng,
    chains: Vec<Chain>,
    /// Every delivery that was ever true.
    deliveries: Vec<Delivery>,
    /// Each shard's entries as a store would have them, from the changes alone.
    stored: Vec<BTreeMap<Key, Value>>,
    balances: BTreeMap<Address, i64>,
    /// Outputs that are locked and have not ended, with their deadlines.
    open: BTreeMap<(Hash, u16), u64>,
    /// The kinds of event that occurred.
    seen: BTreeSet<u8>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let builder = brisk().shards(SHARDS).validators(3).users(2).reward_pool(nro(777)).simulated();
        let fixture = builder.parameters(|rules| rules.relay_timeout_blocks = TIMEOUT).build();
        let chains: Vec<_> = (0..SHARDS).map(|shard| fixture.chain(shard)).collect();
        let entries = |chain: &Chain| chain.state().entries().collect();
        let funded = fixture.genesis.spec().accounts.iter();
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            stored: chains.iter().map(entries).collect(),
            balances: funded.map(|account| (account.address, account.balance.0.cast_signed())).collect(),
            deliveries: Vec::new(),
            open: BTreeMap::new(),
            seen: BTreeSet::new(),
            chains,
            fixture,
        }
    }

    fn anyone(&mut self, shard: ShardId) -> Signer {
        match self.rng.random_range(0..5) {
            index @ 0..3 => self.fixture.validators(shard)[index].owner.clone(),
            index => self.fixture.user(shard, index - 3),
        }
    }

    fn amount(&mut self) -> Amount {
        *[Amount(1), Amount(12_345_678), nro(10_000), nro(20_000), nro(400_000)].choose(&mut self.rng).unwrap()
    }

    fn offence(&mut self, state: &State) -> Evidence {
        let height = (state.height() + 1).saturating_sub(self.rng.random_range(0..15));
        double_sign(state.network(), state.set().members().choose(&mut self.rng).unwrap(), height)
    }

    fn action(&mut self, chain: &Chain, sender: &Signer) -> Action {
        match self.rng.random_range(0..20) {
            0 => Action::Stake(self.amount()),
            1..4 => Action::Unbond(self.amount()),
            4 => registration(chain, sender, self.amount()),
            5 => replacement(chain, sender, &format!("spare {}", self.rng.random_range(0..6))),
            6 => Action::Report(self.offence(chain.state()).into()),
            7 => Action::Vote { parameter: Governed::MinStake, value: self.amount().0 },
            8 => Action::Vote { parameter: Governed::JailBlocks, value: self.rng.random_range(0..3) },
            _ => {
                let shards: Vec<_> =
                    (0..self.rng.random_range(1..4)).map(|_| self.rng.random_range(0..SHARDS)).collect();
                Action::Pay(shards.into_iter().map(|to| Output::new(self.anyone(to).address, self.amount())).collect())
            }
        }
    }

    /// Offers a block whatever comes: most of it is refused, and that must leave no trace.
    fn hostile_block(&mut self, shard: ShardId) {
        let chain = self.chains[shard as usize].clone();
        let mut block = chain.begin();
        for _ in 0..self.rng.random_range(0..6) {
            let reach = *[6, 6, 1_000].choose(&mut self.rng).unwrap();
            let recent = &self.deliveries[self.deliveries.len().saturating_sub(reach)..];
            let Some(mut delivery) = recent.choose(&mut self.rng).cloned() else { break };
            match (self.rng.random_range(0..6), &mut delivery.outbox) {
                (0, Some(outbox)) => drop(outbox.packets.pop()),
                (1, Some(outbox)) => outbox.packets.retain(|_| self.rng.random()),
                (2, outbox) => *outbox = None,
                _ => {}
            }
            let _ = block.add_delivery(Hashed::new(delivery));
        }
        if self.rng.random_bool(0.05) {
            let _ = block.add_evidence(Hashed::new(self.offence(chain.state())));
        }
        for _ in 0..self.rng.random_range(0..4) {
            let sender = self.anyone(shard);
            let _ = block.add_transaction(&sender.act(block.state(), self.action(&chain, &sender)));
        }
        self.decide(shard, block);
    }

    /// Whether there was anything to carry.
    fn honest_block(&mut self, shard: ShardId) -> bool {
        let chain = &self.chains[shard as usize];
        let mut block = chain.begin();
        let owed: Vec<_> = self.chains.iter().filter_map(|peer| peer.delivery_for(chain.state())).collect();
        for delivery in &owed {
            block.add_delivery(Hashed::new(delivery.clone())).unwrap();
        }
        self.decide(shard, block);
        !owed.is_empty()
    }

    fn decide(&mut self, shard: ShardId, block: BlockBuilder) {
        let committed = self.chains[shard as usize].commit(block);
        let received = decode(&encode(&committed.block)).unwrap();
        let replica = execute(&committed.parent, &received).unwrap().commit();
        assert_eq!((replica.state.root(), &replica.events), (committed.state.root(), &committed.events));
        for (key, value) in decode::<Vec<Change>>(&encode(&committed.changes)).unwrap() {
            let stored = &mut self.stored[shard as usize];
            stored.remove(&key);
            stored.extend(value.map(|value| (key, value)));
        }
        self.follow_events(&committed);
        self.check(&committed.state);
        let source = &self.chains[shard as usize];
        self.deliveries.extend(self.chains.iter().filter_map(|peer| source.delivery_for(peer.state())));
    }

    fn follow_events(&mut self, committed: &Committed) {
        let (height, name) = (committed.state.height(), |transfer: &Transfer| (transfer.transaction, transfer.output));
        for event in &committed.events {
            self.seen.insert(encode(event)[0]);
            for change in event.balance_changes() {
                *self.balances.get_mut(&change.address).unwrap() += change.signed_amount();
            }
            match event {
                Event::Locked { transfer, deadline_height, .. } => {
                    assert_eq!(
                        (self.open.insert(name(transfer), *deadline_height), *deadline_height),
                        (None, height + TIMEOUT)
                    );
                }
                Event::Refunded { transfer, .. } => assert_eq!(self.open.remove(&name(transfer)), Some(height)),
                Event::Credited { transfer, .. } => assert!(self.open.remove(&name(transfer)).is_some(), "ended twice"),
                _ => {}
            }
        }
    }

    fn check(&self, state: &State) {
        assert_eq!(state.check_books(), Ok(()));
        assert!(Audit::of(&self.chains.iter().map(Chain::state).collect::<Vec<_>>()).ok);
        for (address, account) in state.accounts() {
            assert_eq!(self.balances[&address], account.balance.0.cast_signed(), "the events of {address}");
        }
        let mut oldest_locks = state.channel_summaries().filter_map(|channel| channel.oldest_lock_height);
        assert!(oldest_locks.all(|height| height + TIMEOUT > state.height()));
        for member in state.set().members().iter().filter(|_| !state.set().is_round_robin()) {
            let record = state.validator(&member.address).unwrap();
            assert!((state.parameters().min_stake..=record.stake + record.leaving).contains(&Amount(member.power)));
            assert_eq!(record.jailed_until, None);
        }
    }

    fn settle(&mut self) {
        let quiet = (0..20).any(|_| (0..SHARDS).filter(|shard| self.honest_block(*shard)).count() == 0);
        assert!(quiet && self.open.is_empty(), "transfers that never ended: {:?}", self.open);
        for (state, stored) in self.chains.iter().map(Chain::state).zip(&self.stored) {
            assert!(state.accounts().all(|(_, account)| (account.locked.0, account.incoming.0) == (0, 0)));
            assert!(!stored.keys().any(|key| matches!(key, Key::Packet(..) | Key::Hold(..))));
            let keys = state.public_keys();
            assert_eq!(
                State::restore(&self.fixture.genesis, state.shard(), stored.clone(), keys, state.root()).err(),
                None
            );
        }
    }

    fn of(seed: u64, blocks: usize) -> Self {
        println!("seed {seed}");
        let mut run = Self::new(seed);
        for _ in 0..blocks {
            let shard = run.rng.random_range(0..SHARDS);
            run.hostile_block(shard);
        }
        run
    }
}

#[test]
fn every_transfer_ends_once_and_each_accounts_events_sum_to_its_balance() {
    let mut seen = BTreeSet::new();
    for seed in 0..8 {
        let mut run = Run::of(seed, 150);
        run.settle();
        seen.extend(run.seen);
    }
    assert_eq!(
        seen.len(),
        15,
        "every kind of event that payments and stakes cause but a full backlog must occur: {seen:?}"
    );
}

#[test]
fn the_same_seed_gives_the_same_roots() {
    let roots = || Run::of(99, 40).chains.iter().map(|chain| chain.state().root()).collect::<Vec<_>>();
    assert_eq!(roots(), roots());
}

#[test]
fn a_damaged_entry_never_panics_and_has_no_second_encoding() {
    let mut run = Run::of(100, 60);
    let (state, entries) = (run.chains[0].state(), run.stored[0].clone());
    for entry in &entries {
        let bytes = encode(&entry);
        // Keys are noise in which every change decodes, so the changes go where zeros show structure.
        for at in (0..bytes.len()).filter(|&at| at < 2 || bytes[at..].iter().take(2).any(|byte| *byte == 0)) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << run.rng.random_range(0..8);
            assert!(decode::<(Key, Value)>(&bytes[..at]).is_err());
            let Ok(decoded) = decode::<(Key, Value)>(&damaged) else { continue };
            assert!(encode(&decoded) == damaged, "{:?} has two encodings", entry.0);
            if run.rng.random_bool(0.05) {
                let entries = entries.clone().into_iter().chain([decoded]);
                assert!(State::restore(&run.fixture.genesis, 0, entries, state.public_keys(), state.root()).is_err());
            }
        }
    }
}
