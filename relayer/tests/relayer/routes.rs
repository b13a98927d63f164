//! Honest endpoints: traffic, idleness, lost deliveries, outages and set changes.

use std::time::Duration;

use neurochain_relayer::{Action, Report, Route, STALLED_AFTER};
use neurochain_shared::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use neurochain_shared::{self as shared, Amount, Output, ProtocolVersion};
use neurochain_testkit::fixture::Fixture;

use crate::node::{Conduct, Shard};
use crate::world::World;

#[test]
fn each_step_of_a_transfer_takes_one_block() {
    let mut world = World::new(2, 2);
    world.run(1);
    world.pay(0, 1, 1);
    world.run(4);
    assert_eq!(world.endings(), (1, 0));
    world.run(1);
    assert!(world.is_quiet());
    assert_eq!(world.submitted().count(), 4);
    assert_eq!(world.reports().filter(|report| **report == Report::Delivered).count(), 4);
    assert!(world.reports().any(|report| *report == Report::Acknowledged { blocks_left: Some(8) }));
}

#[test]
fn every_route_carries_its_traffic_and_a_rerun_acts_the_same() {
    let run = || {
        let mut world = World::new(3, 2);
        for (from, to) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
            world.pay(from, to, 5);
        }
        world.run(16);
        assert_eq!((world.endings(), world.left()), ((30, 0), vec![]));
        assert!(world.is_quiet() && world.relayer.statuses().iter().all(|route| route.backlog == 0));
        world.actions
    };
    assert!(run() == run());
}

#[test]
fn an_idle_network_gets_no_delivery_and_few_calls() {
    let mut world = World::new(2, 4);
    world.run(5);
    world.actions.clear();
    world.run_for(Duration::from_secs(30));
    let opened = world.actions.iter().filter(|action| matches!(action, Action::Watch { .. })).count();
    assert_eq!((world.submitted().count(), world.reports().count()), (0, 0));
    assert_eq!((opened, world.open_streams()), (2 * 6, 2));
}

#[test]
fn a_delivery_that_was_accepted_and_lost_is_sent_again_in_time() {
    for endpoints in [1, 3] {
        let mut world = World::new(2, endpoints);
        world.pay(0, 1, 1);
        world.run(1);
        assert_eq!(world.shards[1].pool.drain(..).count(), 1);
        world.run(14);
        assert_eq!(world.endings(), (1, 0), "with {endpoints} endpoints");
    }
}

#[test]
fn a_dead_shard_holds_up_only_its_own_routes() {
    let mut world = World::new(3, 2);
    world.halted = Some(2);
    world.conduct[2].fill(Conduct::Dead);
    world.pay(0, 2, 1);
    world.pay(0, 1, 80);
    world.run(90);
    assert_eq!(world.endings(), (80, 1));
    let stalled: Vec<_> = world.unwell().into_keys().map(|route| (route.source, route.destination)).collect();
    assert_eq!(stalled, [(0, 2), (1, 2), (2, 0), (2, 1)]);

    world.halted = None;
    world.conduct[2][1] = Conduct::Honest;
    world.run(10);
    assert!(world.is_quiet() && world.unwell().is_empty());
    assert!(world.reports().any(|report| *report == Report::Recovered));
}

#[test]
fn a_halted_destination_stalls_the_route_and_the_backlog_is_not_fetched_over_and_over() {
    let mut world = World::new(2, 2);
    world.run(1);
    world.halted = Some(1);
    world.conduct[1][1] = Conduct::Dead;
    world.pay(0, 1, 20);
    world.run_for(STALLED_AFTER + Duration::from_secs(1));
    let status = &world.relayer.statuses()[0];
    assert_eq!(status.route, Route { source: 0, destination: 1 });
    assert_eq!(status.reason.as_deref(), Some("shard 1 puts the delivery in no block (its height is 1)"));
    assert_eq!(status.backlog, 30);
    assert!(world.actions.iter().any(|action| matches!(action, Action::Watch { after_sequence: 30, .. })));

    world.halted = None;
    world.shards[1].pool.clear();
    world.run(12);
    world.pay(0, 1, 1);
    world.run(5);
    assert_eq!(world.endings(), (1, 20));
    assert!(world.is_quiet() && world.unwell().is_empty());
    assert!(world.reports().any(|report| *report == Report::Acknowledged { blocks_left: None }));
}

#[test]
fn set_changes_travel_on_an_idle_channel_and_amid_traffic() {
    let mut world = World::with_short_epochs(4, 2);
    world.run(1);
    world.change_set(0);
    world.run(2);
    assert_eq!(world.shards[1].chain().state().position(0).unwrap().trusted_set, 1);

    world.pay(0, 1, 12);
    world.pay(1, 0, 12);
    for turn in 0..20 {
        world.change_set(turn % 2);
        world.run(1);
    }
    world.run(3);
    assert_eq!((world.endings(), world.left()), ((24, 0), vec![]));
    assert!(world.is_quiet());
}

#[test]
fn more_set_changes_than_fit_a_delivery_are_caught_up_after_an_outage_and_after_a_restart() {
    let mut world = World::with_short_epochs(16, 2);
    // No set changes in block 1, which has no record of precommits.
    world.shards[0].decide([]);
    for _ in 0..130 {
        world.change_set(0);
    }
    world.run(5);
    assert!(world.truncated_updates >= 2);
    assert_eq!(world.shards[1].chain().state().position(0).unwrap().trusted_set, 130);

    world.restart_relayer();
    world.actions.clear();
    world.pay(0, 1, 1);
    world.run(5);
    assert_eq!((world.endings(), world.left()), ((1, 0), vec![]));
    assert!(world.submitted().all(|delivery| delivery.set_changes.is_empty()));
}

#[test]
fn more_packets_than_fit_a_delivery_are_carried_in_parts() {
    let mut world = World::new(2, 1);
    let (sender, to) = (world.fixture.user(0, 0), world.fixture.user(1, 0).address);
    let output = Output { to, amount: Amount(1), memo: "m".repeat(MAX_MEMO_BYTES) };
    let delivery_bytes = world.fixture.network().limits().delivery_bytes;
    let payments = delivery_bytes / (MAX_OUTPUTS * MAX_MEMO_BYTES);
    let action = shared::Action::Pay(vec![output; MAX_OUTPUTS]);
    for batch in (0..payments as u64).collect::<Vec<_>>().chunks(30) {
        let intent = sender.intent(world.shards[0].chain().state(), action.clone());
        let sign =
            |nonce: &u64| sender.sign(&world.fixture.network(), shared::Intent { nonce: *nonce, ..intent.clone() });
        world.shards[0].decide(batch.iter().map(sign));
    }
    world.run(10);
    assert!(world.truncated_updates > 0 && world.is_quiet());
    assert_eq!((world.endings(), world.left()), ((payments * MAX_OUTPUTS, 0), vec![]));
}

#[test]
fn transfers_cross_both_ways_between_an_upgraded_shard_and_one_at_version_1() {
    let mut world = World::of(Fixture::builder().validators(1).users(1).version_1().build(), 1);
    let mut upgraded = world.fixture.chain(0);
    upgraded.run(world.fixture.validators(0)[0].consensus_key.public_key(), ProtocolVersion::V2);
    world.shards[0] = Shard::new(upgraded);
    world.run(5);
    let versions = [0, 1].map(|shard| world.shards[shard].chain().state().version());
    assert_eq!(versions, [ProtocolVersion::V2, ProtocolVersion::V1]);
    world.pay(0, 1, 2);
    world.pay(1, 0, 2);
    world.run(10);
    assert_eq!(world.endings(), (4, 0));
    assert!(world.is_quiet() && world.unwell().is_empty());
}
