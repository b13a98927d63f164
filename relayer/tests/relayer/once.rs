//! When a single run ends.

use neurochain_relayer::{Clearing, Stuck};

use crate::node::Conduct;
use crate::world::World;

fn clear(world: &mut World) -> Result<(), Stuck> {
    let mut clearing = Clearing::default();
    let outcome = (0..100).find_map(|_| {
        world.run(1);
        clearing.outcome(&world.relayer)
    });
    outcome.expect("the run ends")
}

#[test]
fn a_single_run_sees_a_transfer_to_its_end_whatever_the_first_endpoint_says() {
    for conduct in [Conduct::Honest, Conduct::Dead, Conduct::StuckAt(0), Conduct::OverstatesAcknowledged] {
        let mut world = World::new(2, 3);
        world.conduct[0][0] = conduct;
        world.pay(0, 1, 1);
        world.decide();
        clear(&mut world).unwrap();
        assert_eq!((world.endings(), world.is_quiet()), ((1, 0), true), "{conduct:?}");
    }
}

#[test]
fn a_single_run_ends_although_traffic_goes_on() {
    let mut world = World::new(2, 1);
    world.pay(0, 1, 200);
    world.pay(1, 0, 200);
    world.decide();
    clear(&mut world).unwrap();
    assert!(world.endings().0 >= 2 && !world.is_quiet());
}

#[test]
fn a_single_run_clears_the_other_routes_and_names_the_one_that_cannot_move() {
    let mut world = World::new(3, 1);
    world.halted = Some(2);
    world.pay(0, 2, 1);
    world.pay(1, 0, 1);
    world.decide();
    assert_eq!(
        clear(&mut world).unwrap_err().to_string(),
        "the route from shard 0 to shard 2 cannot move: shard 2 puts the delivery in no block (its height is 0)"
    );
    assert_eq!(world.endings(), (1, 1));
}
