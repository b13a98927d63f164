//! With default settings and a source that makes a block every 200 ms, no single fault of a validator may refund.
//! And the loss of one of two sentries may cost no round.

use std::time::Duration;

use neurochain_shared::{Action, Amount, Output, Parameters};

use super::byzantine::Conduct;
use super::dice::Dice;
use super::node::NodeId;
use super::plan::{Plan, ShardPlan, Theme};
use super::sentries::Hiding;
use super::world::World;

const FAULT_LASTS: Duration = Duration::from_secs(5);

/// Two shards of four honest validators, with transfers both ways and no other fault.
fn calm_world(seed: u64, payment_gap_ms: u64, heal_at: Duration, hiding: Option<Hiding>) -> Option<World> {
    let mut dice = Dice::new(seed);
    let shard = || ShardPlan {
        founders: vec![(Amount::from_nro(20_000), Conduct::Honest); 4],
        has_candidate: false,
        has_observer: false,
        hiding,
        upgrades_ms: None,
    };
    let mut plan = Plan {
        theme: Theme::Mixed,
        shards: vec![shard(), shard()],
        ordered_links: true,
        relayers: 1,
        faults: Vec::new(),
        heal_at,
        payment_gap_ms,
        restakes: false,
        loses_nodes: false,
        loses_a_third: false,
        has_forger: false,
        capture: None,
        ..Plan::draw(seed, &mut dice)
    };
    (plan.settings.block_wait, plan.settings.empty_block_wait) = (Duration::from_millis(200), Duration::from_secs(2));
    plan.settings.sync_history_blocks = 1_000;
    let world = World::of(seed, plan, dice);
    let has_default_timeout =
        world.genesis.spec().parameters.relay_timeout_blocks == Parameters::default().relay_timeout_blocks;
    has_default_timeout.then_some(world)
}

/// Strikes each validator of shard 1 in turn, at several moments of busy and of quiet channels.
#[track_caller]
fn assert_nothing_is_refunded(strike: fn(&mut World, NodeId)) {
    let (mut seeds, mut refunds) = (1.., Vec::new());
    for trial in 0..8 {
        let (victim, payment_gap_ms) = (4 + trial % 4, [200, 1_500][trial / 4 % 2]);
        let strike_at = Duration::from_millis(2_500 + 107 * trial as u64);
        let world = seeds.find_map(|seed| calm_world(seed, payment_gap_ms, strike_at + FAULT_LASTS, None)).unwrap();
        let (mut has_struck, mut pay_at) = (false, Duration::from_secs(1));
        let run = world.run(|world| {
            if world.agenda.now >= pay_at && world.healed.is_none() {
                pay_at += Duration::from_millis(100);
                let payer = world.plan.outsider(0);
                world.submit(&payer, Action::Pay(vec![Output::new(payer.address, Amount(1))]), None);
            }
            if world.agenda.now >= strike_at && !std::mem::replace(&mut has_struck, true) {
                strike(world, victim);
            }
        });
        assert_eq!(run.violation, None);
        assert!(run.tally.transfers_credited > 0);
        refunds.extend((run.tally.transfers_refunded > 0).then_some((run.seed, victim, run.tally.transfers_refunded)));
    }
    assert_eq!(refunds, []);
}

#[test]
fn a_killed_validator_of_the_destination_refunds_nothing() {
    assert_nothing_is_refunded(World::stop);
}

#[test]
fn a_frozen_validator_of_the_destination_refunds_nothing() {
    assert_nothing_is_refunded(|world, id| world.nodes[id].paused_until = world.agenda.now + FAULT_LASTS);
}

#[test]
fn losing_one_of_two_sentries_costs_no_round_also_when_every_validator_is_hidden() {
    let mut seeds = 1..;
    for (trial, (sentries, hidden_percent)) in [(2, 100), (4, 100), (2, 50)].into_iter().enumerate() {
        let hiding = Hiding { hidden_percent, sentries, sentries_each: 2, has_rogue: false };
        let strike_at = Duration::from_millis(3_000 + 107 * trial as u64);
        let world = seeds.find_map(|seed| calm_world(seed, 200, strike_at + FAULT_LASTS, Some(hiding))).unwrap();
        let (mut before, mut after) = (None, None);
        let run = world.run(|world| {
            if world.agenda.now >= strike_at && before.is_none() {
                before = Some(world.judge.tally);
                // A frozen one is not even known to be gone.
                world.nodes[4].paused_until = strike_at + FAULT_LASTS;
                world.stop(world.nodes.len() - 1);
            }
            after = after.or(world.healed.as_ref().map(|_| world.judge.tally));
        });
        let (before, after) = (before.unwrap(), after.unwrap());
        assert_eq!(run.violation, None);
        assert!(run.tally.hidden_validators > 0 && after.blocks >= before.blocks + 15, "{before:?} {after:?}");
        assert_eq!((after.late_blocks, after.transfers_refunded), (before.late_blocks, before.transfers_refunded));
    }
}
