//! Endpoints that are dead, behind or lying.

use std::collections::BTreeSet;
use std::time::Duration;

use neurochain_relayer::{Action, Route, STALLED_AFTER};
use neurochain_shared::LightClient;

use crate::node::Conduct::{self, *};
use crate::world::World;

/// Shard 0's first endpoint turns bad amid traffic both ways. Returns the first fault found, and the refunds.
fn survive(conduct: Conduct) -> (&'static str, usize) {
    let mut world = World::new(2, 3);
    world.pay(0, 1, 40);
    world.pay(1, 0, 40);
    world.run(10);
    world.conduct[0][0] = conduct;
    world.run(50);
    let (credited, refunded) = world.endings();
    assert_eq!(credited + refunded, 80, "{conduct:?}");

    world.pay(0, 1, 5);
    world.pay(1, 0, 5);
    world.run(12);
    assert_eq!(world.endings(), (credited + 10, refunded), "{conduct:?}");
    assert!(world.is_quiet() && world.unwell().is_empty(), "{conduct:?}");
    let genesis = |shard| LightClient::from_genesis(&world.fixture.genesis, shard).unwrap();
    let network = world.fixture.network();
    assert!(world.submitted().all(|delivery| delivery.verify(&network, &genesis(delivery.source)).is_ok()));
    let left = world.left();
    assert!(left.iter().all(|&(shard, endpoint, _)| (shard, endpoint) == (0, 0)), "{conduct:?}: {left:?}");
    (left.first().map_or("none", |left| left.2), refunded)
}

#[test]
fn an_endpoint_that_fails_openly_is_left_before_any_refund() {
    for (conduct, kind) in [
        (Dead, "dead"),
        (Silent, "silent"),
        (StuckAt(10), "behind"),
        (ForgesPackets, "lying"),
        (ForgesHeights, "lying"),
        (OverstatesReceived, "lying"),
        (UnderstatesAcknowledged, "lying"),
        (ClaimsPause, "lying"),
        (OverstatesGrant, "lying"),
        (SwallowsDeliveries, "unmoving"),
    ] {
        assert_eq!(survive(conduct), (kind, 0), "{conduct:?}");
    }
}

#[test]
fn the_deliveries_for_one_shard_are_spread_over_its_endpoints() {
    let mut world = World::new(4, 3);
    [0, 2, 3].into_iter().for_each(|source| world.pay(source, 1, 1));
    world.run(8);
    let submitted = world.actions.iter().filter_map(|action| match action {
        Action::Submit { call, delivery } if call.shard == 1 => Some((delivery.source, call.endpoint)),
        _ => None,
    });
    assert_eq!(submitted.collect::<BTreeSet<_>>(), [(0, 0), (2, 1), (3, 2)].into());
}

#[test]
fn an_endpoint_that_refuses_deliveries_is_passed_over() {
    assert_eq!(survive(RefusesDeliveries), ("none", 0));
}

#[test]
fn an_endpoint_that_leaves_things_out_is_shown_up_by_another() {
    for (conduct, kind) in
        [(WithholdsPackets, "lying"), (WithholdsGrant, "lying"), (OverstatesAcknowledged, "lying"), (Lags(8), "behind")]
    {
        assert_eq!(survive(conduct).0, kind, "{conduct:?}");
    }
}

#[test]
fn a_lag_or_forged_heights_are_found_out_on_an_idle_channel() {
    for (conduct, kind) in [(ForgesHeights, "lying"), (Lags(4), "behind")] {
        let mut world = World::new(2, 2);
        world.run(1);
        world.conduct[0][0] = conduct;
        world.run_for(Duration::from_secs(6));
        assert_eq!(world.left(), [(0, 0, kind)]);
    }
}

#[test]
fn a_slow_shards_endpoint_that_stands_still_is_doubted_as_soon_as_a_delivery_is_late() {
    let mut world = World::new(2, 2);
    // One block in 4 s, after which a pause of 5 s would not be odd.
    world.halted = Some(1);
    world.run(20);
    world.halted = None;
    world.run(1);
    world.conduct[1][0] = StuckAt(1);
    world.pay(0, 1, 1);
    world.run(14);
    assert_eq!((world.endings(), world.left()), ((1, 0), vec![(1, 0, "behind")]));
}

#[test]
fn a_frozen_endpoint_is_left_within_two_blocks_even_while_its_shard_decides_nothing() {
    let mut world = World::new(2, 4);
    world.pay(0, 1, 20);
    world.run(10);
    (world.conduct[1][0], world.halted) = (Silent, Some(1));
    // The first of these blocks makes the delivery that it leaves unanswered.
    world.run(3);
    assert_eq!(world.left(), [(1, 0, "silent")]);
    world.run(2);
    world.halted = None;
    world.run(20);
    assert_eq!(world.endings(), (20, 0));
}

#[test]
fn endpoints_that_are_all_far_away_are_not_taken_for_frozen() {
    let mut world = World::new(2, 4);
    world.longest_delay = Duration::from_millis(400);
    world.pay(0, 1, 100);
    world.run(120);
    assert_eq!(world.endings(), (100, 0));
    assert!(world.left().iter().all(|(.., kind)| *kind != "silent"), "{:?}", world.left());
}

#[test]
fn a_shards_only_endpoint_is_given_a_lost_delivery_again_and_never_left_for_it() {
    let mut world = World::new(2, 1);
    world.conduct[1][0] = SwallowsDeliveries;
    world.pay(0, 1, 1);
    world.run(4);
    world.conduct[1][0] = Honest;
    world.run(12);
    assert_eq!((world.endings(), world.left()), ((1, 0), vec![]));
}

#[test]
fn the_one_honest_endpoint_is_found_among_many() {
    let mut world = World::new(2, 7);
    world.conduct[0] = vec![Silent, Dead, StuckAt(0), SwallowsDeliveries, ForgesPackets, WithholdsPackets, Honest];
    world.pay(0, 1, 50);
    world.pay(1, 0, 50);
    world.run(70);
    let (credited, refunded) = world.endings();
    world.pay(0, 1, 10);
    world.run(20);
    assert_eq!((credited + refunded, world.endings()), (100, (credited + 10, refunded)));
}

#[test]
fn a_liar_cannot_draw_the_relayer_from_an_honest_endpoint() {
    for liar in [ForgesHeights, ForgesPackets, OverstatesAcknowledged, UnderstatesAcknowledged, WithholdsPackets] {
        let mut world = World::new(2, 2);
        world.conduct[0][1] = liar;
        world.pay(0, 1, 30);
        world.run(36);
        assert_eq!((world.endings(), world.left()), ((30, 0), vec![]), "{liar:?}");
    }
}

#[test]
fn a_destination_that_overstates_its_trust_still_gets_the_set_change() {
    let mut world = World::with_short_epochs(1, 2);
    world.conduct[1][0] = OverstatesTrust;
    world.run(2);
    world.change_set(0);
    world.pay(0, 1, 1);
    world.run(25);
    assert_eq!(world.endings(), (1, 0));
    assert!(world.is_quiet());
}

#[test]
fn a_shard_with_only_a_bad_endpoint_stalls_its_route_with_the_cause() {
    for (conduct, cause) in [
        (Dead, "node-1-0: connection refused"),
        (Silent, "node-1-0: it does not answer"),
        (OverstatesReceived, "its position is not the one that it proves"),
        (RefusesDeliveries, "node-1-0: busy: try later"),
        (SwallowsDeliveries, "shard 1 puts the delivery in no block"),
    ] {
        let mut world = World::new(2, 1);
        world.conduct[1][0] = conduct;
        world.pay(0, 1, 1);
        world.run_for(STALLED_AFTER + Duration::from_secs(1));
        let reason = &world.unwell()[&Route { source: 0, destination: 1 }];
        assert!(reason.contains(cause), "{conduct:?}: {reason}");
        assert!(world.submitted().count() < 100, "{conduct:?}: retries have a pace");

        world.conduct[1][0] = Honest;
        world.run(10);
        assert!(world.is_quiet() && world.unwell().is_empty(), "{conduct:?}: {:?}", world.unwell());
    }
}
