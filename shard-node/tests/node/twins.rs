//! The guard against signing with a key that another process has used.

use neurochain_node::message::Status;

use crate::rig::*;

/// A connection from a process with our own key.
const TWIN: usize = 50;
const WITH_US: [usize; 3] = [0, 1, US];

fn objection(node: &Node) -> String {
    node.replica.health().not_signing.unwrap_or_default()
}

/// Shows the node one more height, and says whether it voted there.
fn votes_at_next_height(shard: &mut Shard, node: &mut Node, signers: &[usize]) -> bool {
    let (height, round) = (shard.height(), (0..).find(|round| shard.proposer(*round) != US).unwrap());
    let block = shard.block(round);
    node.hear_round(shard, &block, signers);
    shard.decide(&block, signers);
    assert_eq!(node.height(), height);
    node.signed().iter().any(|signed| signed.0 == height)
}

#[test]
fn nothing_is_signed_until_a_quorum_of_validators_has_answered() {
    let shard = Shard::new(4);
    let mut node = Node::new(&shard, settings(&shard, US)).among(&shard, &[0, STRANGER, STRANGER + 1]);
    node.connect(&shard, 1);
    node.hear_proposal(shard.proposal(&shard.block(0)));
    node.wait(secs(60));
    assert_eq!(node.signed(), []);
    assert!(objection(&node).contains("waits for a quorum"));
    assert!(node.messages().any(|message| *message == Message::GetLastVotes(vec![shard.member(US).key.hash()])));

    node.greet(&shard, 1, Vec::new());
    assert_eq!(node.signed(), [(1, 0, Step::Prevote)]);
}

#[test]
fn a_node_reports_a_keys_newest_vote() {
    let (shard, mut node) = four();
    let newest = shard.vote(3, Prevote, 1, None);
    node.hear_votes([newest.clone(), shard.vote(3, Precommit, 0, None)]);
    node.hear(1, Message::GetLastVotes(vec![shard.member(3).key.hash()]));
    assert_eq!(node.messages().next_back(), Some(&Message::LastVotes(vec![newest])));
}

#[test]
fn a_restored_backup_sits_out_the_height_that_its_key_voted_at_and_then_returns() {
    let mut shard = Shard::new(4);
    shard.decide_empty(5, &WITH_US);
    let (mut node, last) = (Node::new(&shard, settings(&shard, US)), shard.vote(US, Prevote, 0, None));
    OTHERS.iter().for_each(|peer| node.greet(&shard, *peer, vec![last.clone()]));
    node.catch_up(&shard);
    node.hear_proposal(shard.proposal(&shard.block(0)));
    node.wait(secs(60));
    assert_eq!((node.height(), node.signed()), (5, vec![]));
    assert!(objection(&node).contains("another process voted"));

    // However long that height took, a twin can show itself only at the next ones.
    let voted = [(); 5].map(|()| votes_at_next_height(&mut shard, &mut node, &OTHERS));
    assert_eq!(voted, [false, false, false, false, true]);
}

#[test]
fn the_watch_ends_on_a_chain_that_waits_for_us() {
    let mut shard = Shard::new(4);
    let last = shard.vote(US, Precommit, 0, Some(&shard.block(0)));
    shard.decide_empty(1, &WITH_US);
    let mut node = Node::new(&shard, settings(&shard, US));
    [0, 1].iter().for_each(|peer| node.greet(&shard, *peer, vec![last.clone()]));
    node.catch_up(&shard);
    node.hear_round(&shard, &shard.block(0), &[0, 1]);
    node.wait(secs(11));
    assert_eq!(node.signed(), []);
    node.wait(secs(2));
    assert_eq!(node.height(), 2);
}

#[test]
fn a_restored_backup_signs_nothing_at_old_heights_even_if_its_peers_have_forgotten_its_votes() {
    let mut shard = Shard::new(4);
    shard.decide_empty(5, &WITH_US);
    shard.decide_empty(5, &OTHERS);
    let mut node = Node::new(&shard, settings(&shard, US));
    for peer in OTHERS {
        node.connect(&shard, peer);
        node.hear(peer, Message::Status(Status { earliest: 8, ..shard.status() }));
        node.hear(peer, Message::LastVotes(Vec::new()));
    }
    node.wait(secs(60));
    assert_eq!(node.signed(), []);

    node.greet(&shard, STRANGER, Vec::new());
    node.catch_up(&shard);
    assert!(votes_at_next_height(&mut shard, &mut node, &OTHERS), "{}", objection(&node));
}

#[test]
fn a_node_that_starts_while_its_twin_runs_never_signs() {
    let mut shard = Shard::new(4);
    let (mut node, last) = (Node::new(&shard, settings(&shard, US)), shard.vote(US, Prevote, 0, Some(&shard.block(0))));
    OTHERS.iter().for_each(|peer| node.greet(&shard, *peer, vec![last.clone()]));
    assert!((0..6).all(|_| !votes_at_next_height(&mut shard, &mut node, &WITH_US)));
    assert!((0..6).all(|_| !votes_at_next_height(&mut shard, &mut node, &OTHERS)), "it stays stopped");
    assert!(objection(&node).contains("stop one of the two") && log::mentions("stopped signing"));
}

#[test]
fn a_running_node_stops_at_the_first_vote_that_it_did_not_cast() {
    let (mut shard, mut node) = four();
    assert!(votes_at_next_height(&mut shard, &mut node, &OTHERS));
    node.hear_votes([shard.vote(US, Prevote, 0, None)]);
    assert!(!votes_at_next_height(&mut shard, &mut node, &OTHERS));
    assert!(objection(&node).contains("at height 2"));
}

#[test]
fn a_peer_cannot_stop_a_node_with_its_own_or_forged_votes() {
    let (mut shard, mut node) = four();
    let block = shard.block(0);
    node.hear_proposal(shard.proposal(&block));
    let mut forged = shard.vote(3, Prevote, 1, None);
    forged.signer = shard.member(US).address;
    let mut elsewhere = forged.vote;
    elsewhere.domain.shard = 1;
    let votes = vec![shard.vote(US, Prevote, 0, Some(&block)), forged, shard.sign(US, elsewhere)];
    node.greet(&shard, STRANGER, votes.clone());
    node.hear_votes(votes);
    node.hear(STRANGER, Message::SameKey { running_ms: u64::MAX });
    assert!((0..2).all(|_| votes_at_next_height(&mut shard, &mut node, &OTHERS)));
}

/// Whether a node that has run for a second stops for a twin whose greeting takes 100 ms to come.
fn stops_for_twin_aged(running_ms: u64) -> bool {
    let (shard, mut node) = four();
    node.wait(secs(1));
    node.connect_as(TWIN, shard.member(US).key.hash());
    assert!(node.messages().any(|message| *message == Message::SameKey { running_ms: 1_000 }));
    node.wait(ms(100));
    node.hear(TWIN, Message::SameKey { running_ms });
    objection(&node).contains("an older process")
}

#[test]
fn of_two_twins_that_meet_the_younger_stops_however_close_they_are() {
    assert_eq!([0, 990, 1_010, 60_000].map(stops_for_twin_aged), [false, false, true, true]);
}

#[test]
fn a_sole_validator_waits_for_no_one() {
    let (shard, home) = (Shard::new(1), Home::new());
    let mut node = Node::open(&home, &shard, settings(&shard, 0));
    node.wait(EMPTY_WAIT);
    let mut node = node.reopen(&home, &shard, Home::cut_power);
    node.wait(EMPTY_WAIT);
    assert_eq!(node.height(), 2);
}

/// Connects real nodes to each other, and passes their messages on for 20 s.
fn run_together(shard: &Shard, nodes: &mut [Node]) {
    for (index, node) in nodes.iter_mut().enumerate() {
        shard.all_but(index).into_iter().for_each(|peer| node.connect(shard, peer));
    }
    for _ in 0..40 {
        for from in 0..nodes.len() {
            for (peers, message) in std::mem::take(&mut nodes[from].sent) {
                peers.into_iter().for_each(|peer| nodes[peer.0 as usize].hear(from, message.clone()));
            }
        }
        nodes.iter_mut().for_each(|node| node.wait(ms(500)));
    }
}

#[test]
fn a_whole_shard_restarts() {
    let (shard, homes) = (Shard::new(4), [(); 4].map(|()| Home::new()));
    let mut nodes: Vec<_> = (0..4).map(|index| Node::open(&homes[index], &shard, settings(&shard, index))).collect();
    for _ in 0..2 {
        let before = nodes.iter().map(Node::height).max().unwrap();
        run_together(&shard, &mut nodes);
        assert!(nodes.iter().all(|node| node.height() >= before + 3 && objection(node).is_empty()));
        nodes = nodes.into_iter().zip(&homes).map(|(node, home)| node.reopen(home, &shard, Home::cut_power)).collect();
    }
    assert!(!log::mentions("another process"));
}
