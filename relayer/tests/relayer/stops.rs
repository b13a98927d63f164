//! Shards that fork or go back, and channels that are stopped.

use std::time::Duration;

use neurochain_relayer::STALLED_AFTER;
use neurochain_shared::{Action, Lie, Resumption, ShardId};

use crate::node::Conduct;
use crate::world::World;

fn lie_found_by(world: &World, shard: ShardId) -> Option<Lie> {
    world.shards[shard as usize].chain().state().stop(1 - shard)?.lie
}

fn vote(world: &mut World, shard: ShardId, action: Action) {
    let owner = &world.fixture.validators(shard)[0].owner;
    let shard = &mut world.shards[shard as usize];
    shard.decide(Some(owner.act(shard.chain().state(), action)));
}

fn resume(world: &mut World, shard: ShardId, generation: Option<u64>) {
    let resumption = Resumption { counterparty: 1 - shard, forgiven_height: 0, trusted_set: None, generation };
    vote(world, shard, Action::Resume(Box::new(resumption)));
}

#[test]
fn two_headers_at_one_height_freeze_the_channel_within_two_blocks() {
    let mut world = World::new(2, 2);
    world.run(3);
    world.conduct[1][1] = Conduct::Forks;
    while !world.submitted().any(|delivery| delivery.fork_height().is_some()) {
        assert!(world.now < Duration::from_secs(7), "no second opinion has shown the fork");
        world.run(1);
    }
    world.run(1);
    assert!(matches!(lie_found_by(&world, 0), Some(Lie::TwoHeaders(_))));
    let reasons: Vec<_> = world.unwell().into_values().collect();
    assert_eq!((reasons, world.left()), (vec!["shard 0 has frozen its channel with shard 1".into()], vec![]));
}

#[test]
fn a_paused_channel_gets_no_delivery_and_moves_again_once_it_is_resumed() {
    let mut world = World::new(2, 2);
    vote(&mut world, 1, Action::Pause(0));
    world.pay(0, 1, 3);
    world.run(20);
    assert_eq!((world.endings(), world.submitted().count(), world.left()), ((0, 3), 0, vec![]));
    resume(&mut world, 1, None);
    world.pay(0, 1, 3);
    world.run(10);
    assert_eq!(world.endings(), (3, 3));
    assert!(world.is_quiet() && world.unwell().is_empty());
}

#[test]
fn a_shard_that_was_rolled_back_is_shown_so_and_the_same_relayer_carries_on_after_the_realignment() {
    let mut world = World::new(2, 1);
    world.pay(0, 1, 8);
    world.pay(1, 0, 8);
    world.run(7);
    world.shards[0].roll_back(1);
    world.shards[0].pool.clear();
    world.run(4);
    assert!(lie_found_by(&world, 0).is_some_and(Lie::may_be_rollback));

    resume(&mut world, 0, Some(1));
    world.run(2);
    assert!(world.unwell().values().any(|reason| reason == "shard 1 has yet to realign the channel"));
    resume(&mut world, 1, Some(1));
    world.run(15);
    let (credited, refunded) = world.endings();
    world.pay(0, 1, 1);
    world.pay(1, 0, 1);
    world.run_for(STALLED_AFTER + Duration::from_secs(1));
    assert_eq!(world.endings(), (credited + 2, refunded));
    assert!(world.is_quiet() && world.unwell().is_empty());
}
