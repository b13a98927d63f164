//! A validator that has lost its journal, on a shard that cannot go on without it.

use neurochain_node::replica::Settings;
use neurochain_shared::{Block, SignedVote};

use crate::rig::*;

/// With us they have 75% of the stake. The fourth validator is gone.
const ONLINE: [usize; 2] = [0, 1];
/// The wait for an empty block, and the margin.
const WATCH_SECONDS: u64 = 12;

/// Connects the peers, which know of `cast` as our key's votes at the height that they wait at.
fn meet(shard: &Shard, node: &mut Node, cast: &[SignedVote]) {
    ONLINE.iter().for_each(|peer| node.greet(shard, *peer, cast.last().into_iter().cloned().collect()));
}

/// These peers answer its questions for so many seconds.
fn answer_for(seconds: u64, shard: &Shard, node: &mut Node, peers: &[usize], cast: &[SignedVote]) {
    for _ in 0..seconds {
        peers.iter().for_each(|peer| node.hear(*peer, Message::VotesOf { height: shard.height(), votes: cast.into() }));
        node.wait(secs(1));
    }
}

fn reclaiming(shard: &Shard, mut node: Node, cast: &[SignedVote]) -> Node {
    meet(shard, &mut node, cast);
    answer_for(WATCH_SECONDS - 1, shard, &mut node, &ONLINE, cast);
    assert_eq!(node.signed(), []);
    answer_for(2, shard, &mut node, &ONLINE, cast);
    assert_eq!(node.replica.health().not_signing, None);
    node
}

/// Brings the node to `round`, and proposes a new block there.
fn propose_in(round: u32, shard: &Shard, node: &mut Node) -> Block {
    let block = shard.block(round);
    node.hear(0, shard.proof(ProofKind::RoundReached, shard.votes(&ONLINE, Prevote, round, Some(&block))));
    node.hear_proposal(shard.proposal(&block));
    block
}

#[test]
fn after_its_watch_it_takes_its_votes_back_and_the_shard_goes_on() {
    let shard = Shard::new(4);
    let block = shard.block(0);
    let mut node =
        reclaiming(&shard, Node::new(&shard, settings(&shard, US)), &[shard.vote(US, Prevote, 0, Some(&block))]);
    assert!(
        node.messages()
            .any(|message| *message == Message::GetVotesOf { height: 1, validator: shard.member(US).address })
    );
    node.hear_round(&shard, &block, &ONLINE);
    assert_eq!(node.height(), 1);
}

#[test]
fn it_repeats_a_vote_that_it_would_now_cast_otherwise() {
    let shard = Shard::new(4);
    let mut node = reclaiming(&shard, Node::new(&shard, settings(&shard, US)), &[shard.vote(US, Prevote, 0, None)]);
    node.hear_proposal(shard.proposal(&shard.block(0)));
    node.hear_votes(shard.votes(&ONLINE, Prevote, 0, Some(&shard.block(0))));
    node.wait(secs(2));
    assert!(node.has_cast(1, 0, Step::Prevote, None) && node.has_cast(1, 0, Step::Precommit, None));
}

#[test]
fn its_lock_holds_also_after_a_restart_until_a_quorum_prevotes_another_block() {
    let (shard, home) = (Shard::new(4), Home::new());
    let cast = [shard.vote(US, Precommit, 0, Some(&shard.block(0))), shard.vote(US, Prevote, 2, None)];
    let node = reclaiming(&shard, Node::open(&home, &shard, settings(&shard, US)), &cast);
    let mut node = node.reopen(&home, &shard, Home::cut_power);
    meet(&shard, &mut node, &cast);
    node.wait(secs(10));
    assert!(node.signed().iter().all(|place| [(1, 0, Step::Precommit), (1, 2, Step::Prevote)].contains(place)));

    let other = propose_in(3, &shard, &mut node);
    assert!(node.has_cast(1, 3, Step::Prevote, None));
    node.hear_votes([shard.vote(3, Prevote, 3, Some(&other))]);
    node.hear(0, shard.proof(ProofKind::RoundReached, shard.votes(&ONLINE, Prevote, 4, None)));
    node.hear_proposal(shard.proposal_in(4, Some(3), &other));
    assert!(node.has_cast(1, 4, Step::Prevote, Some(&other)));
}

#[test]
fn it_takes_nothing_back_without_a_quorum_or_while_its_twin_still_votes() {
    let shard = Shard::new(4);
    let (mut node, first) = (Node::new(&shard, settings(&shard, US)), [shard.vote(US, Prevote, 0, None)]);
    meet(&shard, &mut node, &first);
    answer_for(3 * WATCH_SECONDS, &shard, &mut node, &[0], &first);
    for round in 1..4 {
        answer_for(WATCH_SECONDS - 2, &shard, &mut node, &ONLINE, &[shard.vote(US, Prevote, round, None)]);
    }
    assert_eq!(node.signed(), []);
}

#[test]
fn a_peer_tells_a_validators_last_two_rounds_and_its_lock() {
    let (shard, mut node) = four();
    let lock = shard.vote(3, Precommit, 0, Some(&shard.block(0)));
    let prevotes: Vec<_> = (0..4).map(|round| shard.vote(3, Prevote, round, None)).collect();
    node.hear_votes([prevotes.clone(), vec![lock.clone()]].concat());
    node.hear(1, Message::GetVotesOf { height: 1, validator: shard.member(3).address });
    let votes = [&[lock], &prevotes[2..]].concat();
    assert_eq!(node.messages().next_back(), Some(&Message::VotesOf { height: 1, votes }));
}

fn having_signed_at(height: u64, shard: &Shard, place: usize) -> Node {
    Node::new(shard, Settings { lost_record: Some(height), ..settings(shard, place) })
}

#[test]
fn a_validator_that_decides_alone_signs_nothing_with_a_lost_record_however_far_it_catches_up() {
    let mut shard = Shard::new(1);
    shard.decide_empty(5, &[0]);
    let mut node = having_signed_at(2, &shard, 0);
    node.wait(secs(1));
    assert!(matches!(node.replica.health().condition, Condition::Stalled(reason) if reason.contains("resume-signing")));
    node.greet(&shard, STRANGER, Vec::new());
    node.catch_up(&shard);
    node.wait(secs(60));
    assert_eq!((node.height(), node.signed()), (5, vec![]));
}

#[test]
fn a_second_launch_from_a_rehearsed_genesis_signs_nothing_at_the_rehearsals_heights() {
    let mut shard = Shard::new(4);
    let mut node = having_signed_at(1, &shard, US).among(&shard, &OTHERS);
    node.hear_proposal(shard.proposal(&shard.block(0)));
    node.wait(secs(60));
    assert_eq!(node.signed(), []);
    assert!(node.replica.health().not_signing.unwrap().contains("launch from a new genesis"));

    node.hear(0, shard.decide(&shard.block(0), &OTHERS));
    assert_eq!(node.replica.health().not_signing, None);
}

#[test]
fn a_lost_record_needs_no_command_where_the_peers_remember_it() {
    let shard = Shard::new(4);
    let block = shard.block(0);
    let mut node = reclaiming(&shard, having_signed_at(1, &shard, US), &[shard.vote(US, Prevote, 0, Some(&block))]);
    node.hear_round(&shard, &block, &ONLINE);
    assert_eq!(node.height(), 1);
}

#[test]
fn a_peer_that_would_not_vote_does_not_say_that_it_waits() {
    let shard = Shard::new(4);
    let mut node = Node::new(&shard, Settings { halt_height: Some(0), ..settings(&shard, US) });
    meet(&shard, &mut node, &[]);
    node.hear(1, Message::GetVotesOf { height: 1, validator: shard.member(3).address });
    assert!(!node.messages().any(|message| matches!(message, Message::VotesOf { .. })));
}

#[test]
fn a_lock_that_shows_only_after_the_votes_were_taken_back_holds() {
    let shard = Shard::new(4);
    let mut node = reclaiming(&shard, Node::new(&shard, settings(&shard, US)), &[shard.vote(US, Prevote, 2, None)]);
    node.hear_votes([shard.vote(US, Precommit, 0, Some(&shard.block(0)))]);
    propose_in(3, &shard, &mut node);
    assert!(node.has_cast(1, 3, Step::Prevote, None));
}
