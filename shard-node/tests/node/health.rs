//! What a node says of itself after a restart and under a wrong clock, and that clocks halt nothing.

use neurochain_shared::Block;

use crate::rig::*;

const TWO_MINUTES_MS: u64 = 120_000;

fn at_time(mut block: Block, time_ms: u64) -> Block {
    block.header.time_ms = time_ms;
    block
}

#[test]
fn a_node_that_starts_on_a_halted_shard_is_stalled_at_once() {
    let (mut shard, home) = (Shard::new(4), Home::new());
    let mut node = Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS);
    node.hear(0, shard.decide(&shard.block(0), &OTHERS));
    node.wait(secs(60));
    let mut restarted = node.reopen(&home, &shard, |_| {}).among(&shard, &[0]);
    assert!(restarted.replica.health().condition.reason().unwrap().contains("no block for 60 s after height 1"));

    let mut newcomer = Node::new(&shard, settings(&shard, 1));
    newcomer.wait(secs(60));
    newcomer.greet(&shard, 0, Vec::new());
    newcomer.catch_up(&shard);
    assert_eq!((newcomer.height(), newcomer.replica.health().condition.status()), (1, "stalled".into()));

    restarted.hear(0, shard.decide(&shard.block(0), &OTHERS));
    assert_eq!(restarted.replica.health().condition, Condition::Ok);
}

#[test]
fn a_validator_names_its_clock_when_half_the_stake_reads_another_time() {
    for (theirs, fault) in [(START_MS + TWO_MINUTES_MS, "120 s behind"), (START_MS - TWO_MINUTES_MS, "120 s ahead of")]
    {
        let (shard, mut node) = four();
        node.greet(&shard, STRANGER, Vec::new());
        for peer in [STRANGER, 0, 1] {
            assert_eq!(node.replica.health().condition, Condition::Ok);
            node.hear(peer, Message::Clock { unix_ms: theirs });
        }
        assert!(matches!(node.replica.health().condition, Condition::WrongClock(reason) if reason.contains(fault)));
        node.hear(1, Message::Clock { unix_ms: START_MS + 3_000 });
        assert_eq!(node.replica.health().condition, Condition::Ok);
    }
}

#[test]
fn the_clocks_offset_is_from_the_median_of_the_validators_that_are_heard() {
    let (shard, mut node) = four();
    node.greet(&shard, STRANGER, Vec::new());
    for (peer, theirs, offset) in [
        (STRANGER, START_MS + 7, None),
        (0, u64::MAX, Some(i128::from(START_MS) - i128::from(u64::MAX))),
        (1, START_MS - 40, Some(40)),
        (3, START_MS + 900, Some(-900)),
    ] {
        node.hear(peer, Message::Clock { unix_ms: theirs });
        assert_eq!(node.replica.health().clock_offset_ms, offset);
    }
}

#[test]
fn the_shard_goes_on_after_fast_clocks_are_corrected() {
    let (mut shard, mut node) = four();
    node.hear(0, shard.decide(&at_time(shard.block(0), START_MS + TWO_MINUTES_MS), &OTHERS));
    node.hear_round(&shard, &shard.block(0), &[0, 1]);
    let health = node.replica.health();
    assert_eq!((health.height, health.condition), (2, Condition::Ok));
    assert!(health.clock.unwrap().contains("120 s ahead of its clock"));
}

#[test]
fn a_block_from_the_future_cannot_push_the_time_further_unless_a_quorum_may_be_locked_on_it() {
    let (mut shard, mut node) = four();
    node.hear(0, shard.decide(&at_time(shard.block(0), START_MS + TWO_MINUTES_MS), &OTHERS));
    let block = at_time(shard.block(0), START_MS + TWO_MINUTES_MS + 2);
    node.hear_proposal(shard.proposal(&block));
    assert_eq!(node.signed(), []);
    node.hear_votes(shard.votes(&OTHERS, Prevote, 0, Some(&block)));
    let round = (1..).find(|round| shard.proposer(*round) != US).unwrap();
    node.hear(0, shard.proof(ProofKind::RoundReached, shard.votes(&[0, 1], Prevote, round, Some(&block))));
    node.hear_proposal(shard.proposal_in(round, Some(0), &block));
    assert!(node.has_cast(2, round, Step::Prevote, Some(&block)));
}

#[test]
fn a_validator_is_signing_only_once_it_has_signed_a_decided_height_since_its_start() {
    let (mut shard, home) = (Shard::new(4), Home::new());
    let mut node = Node::open(&home, &shard, settings(&shard, US));
    for _ in 0..2 {
        node = node.reopen(&home, &shard, |_| {}).among(&shard, &OTHERS);
        let (health, block) = (node.replica.health(), shard.block(0));
        assert_eq!((health.condition, health.not_signing, health.is_signing), (Condition::Ok, None, false));
        node.hear_round(&shard, &block, &[0, 1]);
        shard.decide(&block, &[0, 1, US]);
        assert!(node.replica.health().is_signing);
    }
    (0..8).for_each(|_| node.hear(0, shard.decide(&shard.block(0), &OTHERS)));
    assert!(!node.replica.health().is_signing);
}
