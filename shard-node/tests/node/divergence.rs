//! What a node does and reports when its state differs from the shard's, or the height stops.

use neurochain_ledger::{Key, Value};
use neurochain_node::message::Status;
use neurochain_node::replica::Settings;
use neurochain_shared::Hash;

use crate::rig::*;

/// It has burned one uNRO that the others have not.
fn with_other_state(shard: &Shard) -> Node {
    let address = shard.fixture.user(0, 0).address;
    let (mut account, mut treasury) = (shard.state.account(&address), shard.state.treasury());
    account.balance -= Amount(1);
    treasury.burned += Amount(1);
    let changes = [(Key::Account(address), Value::Account(account)), (Key::Treasury, Value::Treasury(treasury))];
    let mut node = Node::on_state(shard.state.altered(changes), settings(shard, US));
    for peer in OTHERS {
        node.connect(shard, peer);
        node.hear(peer, Message::Status(Status { state_root: node.replica.state().root(), ..shard.status() }));
        node.hear(peer, Message::LastVotes(Vec::new()));
    }
    node
}

fn reason(node: &Node) -> String {
    node.replica.health().condition.reason().unwrap_or_default().into()
}

#[test]
fn a_node_with_other_state_prevotes_nil_and_is_diverged_only_on_the_certificate() {
    let shard = Shard::new(4);
    let (mut node, block) = (with_other_state(&shard), shard.block(0));
    assert!(!log::mentions("STATE DIVERGENCE"));
    node.hear_proposal(shard.proposal(&block));
    assert!(log::mentions("STATE DIVERGENCE") && node.has_cast(1, 0, Step::Prevote, None));
    node.hear_votes(shard.votes(&OTHERS, Prevote, 0, Some(&block)));
    node.hear_votes(shard.votes(&[0, 1], Precommit, 0, Some(&block)));
    assert_eq!(node.replica.health().condition, Condition::Ok);

    node.hear_votes([shard.vote(3, Precommit, 0, Some(&block))]);
    assert_eq!(node.replica.health().condition.status(), "diverged");
    assert!(reason(&node).contains("neurochain snapshot fetch"));
    let signed = node.signed();
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, None));
    node.wait(secs(30));
    assert_eq!((node.height(), node.signed()), (0, signed));
}

#[test]
fn a_proposer_with_other_state_gets_a_nil_prevote_and_the_shard_goes_on() {
    let (shard, mut node) = four();
    let mut block = shard.block(0);
    block.header.prev_state_root = Hash::of(b"another state");
    node.hear_proposal(shard.proposal(&block));
    assert!(log::mentions("STATE DIVERGENCE") && node.has_cast(1, 0, Step::Prevote, None));
    node.hear_round(&shard, &shard.block(1), &[1, 3]);
    assert_eq!((node.height(), node.replica.health().condition), (1, Condition::Ok));
}

#[test]
fn a_peers_other_state_root_is_logged_and_stops_nothing() {
    let (shard, mut node) = four();
    node.hear(1, Message::Status(Status { state_root: Hash::of(b"another state"), ..shard.status() }));
    assert!(log::mentions(&format!("STATE DIVERGENCE: {}", shard.member(1).address)));
    assert_eq!(node.replica.health().condition, Condition::Ok);
}

/// The validators that a stalled node names.
fn blamed(shard: &Shard, node: &Node) -> Vec<usize> {
    assert_eq!(node.replica.health().condition.status(), "stalled");
    (0..4).filter(|index| reason(node).contains(&shard.member(*index).address.to_string())).collect()
}

#[test]
fn stalled_names_who_has_not_voted_and_ends_with_the_next_block() {
    let (shard, mut node) = four();
    let block = shard.block(0);
    node.hear_round(&shard, &block, &[0]);
    node.wait(secs(11));
    assert_eq!(node.replica.health().condition, Condition::Ok);
    node.wait(secs(2));
    assert_eq!(blamed(&shard, &node), [1, 3]);
    node.hear_round(&shard, &block, &[1]);
    assert_eq!((node.height(), node.replica.health().condition), (1, Condition::Ok));
}

#[test]
fn stalled_names_who_prevoted_and_then_fell_silent() {
    let (shard, mut node) = four();
    let block = shard.block(0);
    node.hear_round(&shard, &block, &[0]);
    node.hear_votes(shard.votes(&[1, 3], Prevote, 0, Some(&block)));
    node.wait(secs(13));
    assert_eq!(blamed(&shard, &node), [1, 3]);
}

#[test]
fn a_node_decides_nothing_past_its_halt_height() {
    let shard = Shard::new(1);
    let mut node = Node::new(&shard, Settings { halt_height: Some(2), ..settings(&shard, 0) });
    node.wait(secs(30));
    assert_eq!(node.height(), 2);
    assert!(reason(&node).contains("halt_height"));
}
