//! Catching up from peers, some of which lie.

use std::collections::BTreeSet;

use neurochain_node::message::Status;
use neurochain_node::replica::Settings;
use neurochain_shared::CertifiedBlock;

use crate::rig::*;

const LIAR: usize = 0;
const HEIGHT: u64 = 20;

fn ahead() -> Shard {
    let mut shard = Shard::new(4);
    shard.decide(&shard.block_with(0, &[shard.payment(0)]), &OTHERS);
    shard.decide_empty(HEIGHT - 1, &OTHERS);
    shard
}

fn observer(shard: &Shard) -> Node {
    Node::new(shard, Settings { keys: Vec::new(), ..settings(shard, US) })
}

#[test]
fn blocks_come_from_several_peers_at_once_with_progress_shown() {
    let shard = ahead();
    let mut node = observer(&shard).among(&shard, &OTHERS);
    assert_eq!(node.replica.health().condition, Condition::Syncing("at height 0 of 20".into()));
    let requests = node.block_requests();
    assert_eq!(requests.iter().map(|request| request.0).collect::<BTreeSet<_>>(), OTHERS.into());
    requests.iter().rev().for_each(|&(peer, height)| node.hear(peer, shard.served(height)));
    node.catch_up(&shard);
    assert_eq!((node.replica.state().root(), node.replica.health().condition), (shard.state.root(), Condition::Ok));
    assert_eq!(node.signed(), []);
}

/// The liar is a validator, is asked first and claims the most. The honest peer is a stranger.
fn assert_catches_up_despite(shard: &Shard, fault: &str, answer: impl Fn(u64) -> Option<Message>) {
    let mut node = observer(shard);
    node.connect(shard, LIAR);
    node.hear(LIAR, Message::Status(Status { height: u64::MAX, earliest: 0, ..shard.status() }));
    node.greet(shard, STRANGER, Vec::new());
    for _ in 0..30 {
        for (peer, height) in node.block_requests() {
            let answer = if peer == LIAR { answer(height.min(HEIGHT)) } else { Some(shard.served(height)) };
            answer.into_iter().for_each(|answer| node.hear(peer, answer));
        }
        node.wait(ms(100));
    }
    assert_eq!(node.replica.state().root(), shard.state.root(), "{fault}");
    assert_eq!(node.replica.health().condition, Condition::Ok, "{fault}");
}

#[test]
fn a_peer_that_lies_about_its_height_cannot_stall_it() {
    let shard = ahead();
    assert_catches_up_despite(&shard, "silence", |_| None);
    assert_catches_up_despite(&shard, "refusals", |height| Some(Message::NoBlock(height)));
    assert_catches_up_despite(&shard, "other heights", |_| Some(shard.served(HEIGHT)));
}

#[test]
fn a_peer_that_serves_bad_blocks_cannot_stall_it() {
    let shard = ahead();
    let faults: [(_, fn(&mut CertifiedBlock)); 5] = [
        ("another body", |bad| (bad.block.body.last_commit, bad.block.body.transactions) = Default::default()),
        ("another header", |bad| bad.block.header.time_ms += 1),
        ("another round", |bad| bad.certificate.round += 1),
        ("too few signers", |bad| drop(bad.certificate.signatures.pop())),
        ("a signer twice", |bad| bad.certificate.signatures[2] = bad.certificate.signatures[0].clone()),
    ];
    for (fault, spoil) in faults {
        assert_catches_up_despite(&shard, fault, |height| {
            let mut bad = shard.decided[height as usize - 1].clone();
            spoil(&mut bad);
            Some(Message::Block(Box::new(bad)))
        });
    }
}

#[test]
fn a_strangers_claim_does_not_make_a_node_that_keeps_up_look_behind() {
    let (shard, mut node) = four();
    node.connect(&shard, STRANGER);
    node.hear(STRANGER, Message::Status(Status { height: 1_000, ..shard.status() }));
    assert_eq!(node.replica.health().condition, Condition::Ok);
}

#[test]
fn a_node_behind_its_peers_history_is_stranded_but_not_on_one_peers_word() {
    let (shard, mut node) = four();
    let pruned = Message::Status(Status { height: 900, earliest: 800, ..shard.status() });
    node.hear(0, pruned.clone());
    assert_eq!(node.replica.health().condition, Condition::Ok);
    node.hear(1, pruned);
    let condition = node.replica.health().condition;
    assert_eq!(condition.status(), "stranded");
    assert!(condition.reason().unwrap().contains("neurochain snapshot fetch"));
    assert_eq!((node.height(), node.block_requests()), (0, vec![]));
}

#[test]
fn nodes_that_are_left_behind_together_learn_the_cure_from_a_peer_whose_key_they_do_not_know() {
    let (shard, mut node) = four();
    node.connect(&shard, STRANGER);
    node.wait(ms(20_000));
    let names_the_cure = |node: &Node| node.replica.health().condition.reason().unwrap().contains("snapshot fetch");
    assert!(!names_the_cure(&node));
    node.hear(STRANGER, Message::Status(Status { height: 900, earliest: 800, ..shard.status() }));
    assert!(names_the_cure(&node));
    let condition = node.replica.health().condition;
    assert_eq!(condition.status(), "stalled", "anyone can make that claim");
    assert!(condition.reason().unwrap().contains("a peer claims height 900"));
}

#[test]
fn a_peer_that_leaves_is_replaced_at_once() {
    let shard = ahead();
    let mut node = observer(&shard).among(&shard, &[0, 1]);
    let unanswered = node.block_requests().into_iter().filter(|request| request.0 != 0);
    node.disconnect(0);
    unanswered.for_each(|(peer, height)| node.hear(peer, shard.served(height)));
    node.catch_up(&shard);
    assert_eq!(node.height(), HEIGHT);
}

#[test]
fn a_liar_cannot_stall_it_by_reconnecting_before_each_timeout() {
    let shard = ahead();
    let mut node = observer(&shard);
    node.connect(&shard, STRANGER);
    for connection in STRANGER + 1..STRANGER + 20 {
        node.connect_as(connection, shard.member(LIAR).key.hash());
        [connection, STRANGER].into_iter().for_each(|peer| node.hear(peer, Message::Status(shard.status())));
        if connection > STRANGER + 1 {
            node.disconnect(connection - 1);
        }
        for _ in 0..10 {
            node.wait(ms(100));
            let honest = node.block_requests().into_iter().filter(|request| request.0 == STRANGER);
            honest.for_each(|(peer, height)| node.hear(peer, shard.served(height)));
        }
    }
    assert_eq!(node.height(), HEIGHT);
}
