//! Delays and faults drawn from a seed.

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::node::Conduct::*;
use crate::world::World;

const SEEDS: u64 = 3;

fn world(seed: u64, longest_delay_ms: u64) -> World {
    let mut world = World::with_short_epochs(1, 3);
    world.random = ChaCha8Rng::seed_from_u64(seed);
    world.longest_delay = Duration::from_millis(longest_delay_ms);
    world
}

#[test]
fn uneven_delays_make_no_honest_endpoint_look_bad() {
    for seed in 0..SEEDS {
        let mut world = world(seed, 150);
        world.pay(0, 1, 30);
        world.pay(1, 0, 30);
        for turn in 0..5 {
            world.run(7);
            world.change_set(turn % 2);
        }
        world.run(6);
        assert_eq!((world.endings(), world.left()), ((60, 0), vec![]), "seed {seed}");
    }
}

#[test]
fn after_any_faults_one_honest_endpoint_per_shard_is_enough() {
    let conducts = [
        Honest,
        Dead,
        Silent,
        StuckAt(5),
        Lags(6),
        ForgesPackets,
        WithholdsPackets,
        ForgesHeights,
        OverstatesReceived,
        OverstatesAcknowledged,
        UnderstatesAcknowledged,
        OverstatesTrust,
        SwallowsDeliveries,
        RefusesDeliveries,
    ];
    for seed in 0..SEEDS {
        let mut world = world(seed, 400);
        for _ in 0..12 {
            let (shard, endpoint) = (world.random.random_range(0..2), world.random.random_range(0..3));
            world.conduct[shard as usize][endpoint] = *conducts.choose(&mut world.random).unwrap();
            world.pay(shard, 1 - shard, 3);
            match world.random.random_range(0..8) {
                0 => world.restart_relayer(),
                1 | 2 => world.change_set(shard),
                3 => world.halted = Some(shard).filter(|_| world.halted.is_none()),
                _ => world.shards[shard as usize].pool.clear(),
            }
            let blocks = world.random.random_range(1..15);
            world.run(blocks);
        }
        world.halted = None;
        for endpoints in &mut world.conduct {
            endpoints[world.random.random_range(0..3)] = Honest;
        }
        let settled = (0..600).any(|_| {
            world.run(1);
            let (credited, refunded) = world.endings();
            credited + refunded == 36 && world.is_quiet() && world.unwell().is_empty()
        });
        assert!(settled, "seed {seed}: {:?}, {:?}, {:?}", world.conduct, world.endings(), world.unwell());
    }
}
