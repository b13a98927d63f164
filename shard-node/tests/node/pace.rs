//! When a node proposes, and when it gives up on a proposer or a round.

use std::time::Duration;

use neurochain_node::replica::Settings;
use neurochain_testkit::fixture::double_sign;

use crate::rig::*;

/// Round 0 of height 1 is this validator's.
const FIRST: usize = 0;

#[track_caller]
fn assert_signs_after(node: &mut Node, wait: Duration, place: (u64, u32, Step)) {
    node.wait(wait - ms(1));
    assert!(!node.signed().contains(&place), "too early");
    node.wait(ms(1));
    assert!(node.signed().contains(&place), "too late");
}

#[test]
fn an_empty_block_waits_longer_than_one_with_work() {
    let shard = Shard::new(4);
    assert_signs_after(&mut Node::join(&shard, FIRST), EMPTY_WAIT, (1, 0, Step::Propose));

    let mut node = Node::join(&shard, FIRST);
    node.submit(&[shard.payment(0)]);
    assert_signs_after(&mut node, BLOCK_WAIT, (1, 0, Step::Propose));
    assert_eq!(node.last_proposal().unwrap().compact.transactions.len(), 1);
}

#[test]
fn work_ends_the_longer_wait_and_evidence_is_work() {
    let shard = Shard::new(4);
    let evidence = double_sign(shard.state.network(), shard.member(3), 1);
    let transactions = Message::Transactions { height: 1, transactions: vec![shard.payment(0)] };
    for work in [vec![transactions], vec![Message::Vote(evidence.first), Message::Vote(evidence.second)]] {
        let mut node = Node::join(&shard, FIRST);
        node.wait(secs(1));
        work.into_iter().for_each(|message| node.hear(1, message));
        assert!(node.last_proposal().is_some());
    }
}

#[test]
fn a_transaction_behind_a_gap_and_an_open_lock_are_not_work() {
    let shard = Shard::new(1);
    let (mut node, alice) = (Node::join(&shard, 0), shard.fixture.user(0, 0));
    let abroad = alice.pay(&shard.state, shard.fixture.user(1, 0).address, Amount(5));
    let mut gapped = alice.intent(&shard.state, abroad.action.clone());
    gapped.nonce = 2;
    assert_eq!(node.submit(&[abroad, alice.sign(shard.state.network(), gapped)]), [Ok(()), Ok(())]);
    node.wait(BLOCK_WAIT);
    assert_eq!(node.replica.state().account(&alice.address).locked, Amount(5));
    assert_signs_after(&mut node, EMPTY_WAIT, (2, 0, Step::Propose));
}

#[test]
fn only_round_0_waits() {
    let shard = Shard::new(4);
    let mut node = Node::join(&shard, shard.proposer(1));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, None));
    assert_eq!(node.last_proposal().unwrap().header.round, 1);
}

#[test]
fn the_propose_timer_starts_when_the_nodes_own_wait_ends() {
    let shard = Shard::new(4);
    let settings = Settings { empty_block_wait: secs(60), ..settings(&shard, US) };
    let mut node = Node::new(&shard, settings).among(&shard, &OTHERS);
    assert_signs_after(&mut node, secs(60) + PROPOSE_TIMEOUT, (1, 0, Step::Prevote));
}

#[test]
fn any_two_waits_leave_the_chain_live() {
    let shard = Shard::new(1);
    for (block_wait, empty_block_wait) in [(ms(0), ms(1)), (secs(9), ms(1)), (secs(90), secs(600))] {
        let mut node = Node::new(&shard, Settings { block_wait, empty_block_wait, ..settings(&shard, 0) });
        node.submit(&[shard.payment(0)]);
        node.wait(block_wait + empty_block_wait * 2);
        assert_eq!(node.height(), 3);
    }
}

/// Takes the node to height 5, whose first proposer, validator 3, last voted at `last_vote`.
fn with_a_quiet_proposer(last_vote: u64) -> (Shard, Node) {
    let (mut shard, mut node) = four();
    for height in 1..=4 {
        let signers: &[_] = if height <= last_vote { &OTHERS } else { &[0, 1] };
        let round = (0..).find(|round| shard.proposer(*round) < US).unwrap();
        let block = shard.block(round);
        node.hear_round(&shard, &block, signers);
        shard.decide(&block, &[0, 1, US]);
    }
    assert_eq!((node.height(), shard.proposer(0)), (4, 3));
    (shard, node)
}

#[test]
fn a_proposer_with_no_vote_at_this_height_or_the_two_before_gets_100_ms() {
    assert_signs_after(&mut with_a_quiet_proposer(2).1, EMPTY_WAIT + ms(100), (5, 0, Step::Prevote));
    assert_signs_after(&mut with_a_quiet_proposer(3).1, EMPTY_WAIT + PROPOSE_TIMEOUT, (5, 0, Step::Prevote));

    let (shard, mut node) = with_a_quiet_proposer(2);
    node.hear_votes([shard.vote(3, Prevote, 0, None)]);
    assert_signs_after(&mut node, EMPTY_WAIT + PROPOSE_TIMEOUT, (5, 0, Step::Prevote));
}

fn pulse(node: &mut Node, from: usize) {
    node.hear(from, Message::Clock { unix_ms: START_MS + node.elapsed.as_millis() as u64 });
}

/// At height 1 with a payment waiting, having just heard from the first proposer.
fn awaiting_a_proposal() -> (Shard, Node) {
    let (shard, mut node) = four();
    node.submit(&[shard.payment(0)]);
    pulse(&mut node, FIRST);
    (shard, node)
}

#[test]
fn only_the_proposer_sends_its_clock_five_times_a_second() {
    let shard = Shard::new(4);
    let pulses = [FIRST, US].map(|index| {
        let mut node = Node::join(&shard, index);
        node.sent.clear();
        node.wait(secs(3));
        node.messages().filter(|message| matches!(message, Message::Clock { .. })).count()
    });
    assert_eq!(pulses, [15, 3]);
}

#[test]
fn a_proposer_that_falls_silent_is_given_up_after_half_a_second_also_halfway_through_its_block() {
    assert_signs_after(&mut awaiting_a_proposal().1, ms(500), (1, 0, Step::Prevote));

    let (shard, mut node) = awaiting_a_proposal();
    node.wait(ms(300));
    node.hear_proposal(shard.proposal(&shard.block_with(0, &[shard.payment(1)])));
    assert_signs_after(&mut node, ms(500), (1, 0, Step::Prevote));
}

#[test]
fn a_proposer_that_is_alive_keeps_its_whole_timeout() {
    let (_, mut node) = awaiting_a_proposal();
    for _ in 0..7 {
        node.wait(ms(400));
        pulse(&mut node, FIRST);
    }
    assert_signs_after(&mut node, BLOCK_WAIT + PROPOSE_TIMEOUT - ms(2_800), (1, 0, Step::Prevote));
}

#[test]
fn a_silent_proposer_that_is_drawn_again_gets_100_ms_unless_it_has_voted() {
    let again = (1..).find(|round| Shard::new(4).proposer(*round) == FIRST).unwrap();
    for (has_voted, wait) in [(false, ms(100)), (true, ms(1_000))] {
        let (shard, mut node) = awaiting_a_proposal();
        node.wait(ms(500));
        if has_voted {
            node.hear(FIRST, Message::Vote(shard.vote(FIRST, Prevote, 0, None)));
        }
        [1, 3].into_iter().for_each(|by| node.hear(by, Message::Vote(shard.vote(by, Prevote, again, None))));
        assert_signs_after(&mut node, wait, (1, again, Step::Prevote));
    }
}

#[test]
fn a_shard_whose_blocks_take_long_allows_its_proposers_a_longer_silence() {
    let (mut shard, mut node) = four();
    let block = shard.block(0);
    node.hear_proposal(shard.proposal(&block));
    node.wait(ms(900));
    node.hear_round(&shard, &block, &OTHERS);
    shard.decide(&block, &OTHERS);
    node.submit(&[shard.payment(0)]);
    pulse(&mut node, shard.proposer(0));
    assert_signs_after(&mut node, ms(1_400), (2, 0, Step::Prevote));
}

#[test]
fn a_round_ends_at_once_when_a_quorum_has_prevoted_and_precommitted_nil() {
    let (shard, mut node) = four();
    node.hear_votes(shard.votes(&OTHERS, Prevote, 0, None));
    node.hear_votes(shard.votes(&[0, 1], Precommit, 0, None));
    assert_eq!(node.replica.round(), 0);
    node.hear_votes([shard.vote(3, Precommit, 0, None)]);
    assert_eq!(node.replica.round(), 1);
}

#[test]
fn nil_precommits_alone_do_not_end_a_round() {
    let (shard, mut node) = four();
    node.hear_votes(shard.votes(&[0, 1], Prevote, 0, None));
    node.hear_votes([shard.vote(3, Prevote, 0, Some(&shard.block(0)))]);
    node.hear_votes(shard.votes(&OTHERS, Precommit, 0, None));
    node.wait(ms(999));
    assert_eq!(node.replica.round(), 0);
    node.wait(ms(1));
    assert_eq!(node.replica.round(), 1);
}

#[test]
fn a_proposal_from_the_future_waits_for_our_clock() {
    let (shard, mut node) = four();
    let mut block = shard.block(0);
    block.header.time_ms = START_MS + 2_500;
    node.hear_proposal(shard.proposal(&block));
    // Half a second is allowed for clocks that differ.
    assert_signs_after(&mut node, secs(2), (1, 0, Step::Prevote));
    assert!(node.has_cast(1, 0, Step::Prevote, Some(&block)));
}

#[test]
fn a_proposal_from_the_future_is_committed_on_its_certificate() {
    let (shard, mut node) = four();
    let mut block = shard.block(0);
    block.header.time_ms = START_MS + 3_600_000;
    node.hear_round(&shard, &block, &OTHERS);
    assert_eq!((node.height(), node.signed()), (1, vec![]));
}
