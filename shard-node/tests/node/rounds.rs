//! Locks, restarts within a height, and double votes.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::{Block, Event, encode};

use crate::rig::*;

fn lock_on(shard: &Shard, node: &mut Node, block: &Block) {
    node.hear(0, Message::Transactions { height: 1, transactions: block.body.transactions.clone() });
    node.hear_proposal(shard.proposal(block));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 0, Some(block)));
    assert!(node.has_cast(1, 0, Step::Precommit, Some(block)));
}

#[test]
fn a_locked_block_is_proposed_again_unchanged_also_after_a_power_cut() {
    let (shard, home) = (Shard::repeatable(4), Home::new());
    let mut node = Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS);
    let block = shard.block_with(0, &[shard.payment(0)]);
    lock_on(&shard, &mut node, &block);

    let mut node = node.reopen(&home, &shard, Home::cut_power).among(&shard, &OTHERS);
    node.submit(&[shard.payment(1)]);
    node.hear_votes(shard.votes(&[0, 1], Prevote, 5, None));
    assert_eq!(node.last_proposal(), Some(shard.proposal_in(5, Some(0), &block)));
    let is_polka = |message: &Message| matches!(message, Message::Proof(proof) if proof.kind == ProofKind::Polka);
    assert!(node.messages().any(is_polka), "the proposal comes with the prevotes that justify it");
    node.hear_votes(shard.votes(&OTHERS, Precommit, 5, Some(&block)));
    assert_eq!((&node.decided[0].committed.block, node.decided[0].certificate.round), (&block, 5));
}

/// The peers that the node has shown a quorum of prevotes.
fn shown_a_polka(node: &Node) -> Vec<u64> {
    let is_polka = |message: &Message| matches!(message, Message::Proof(proof) if proof.kind == ProofKind::Polka);
    node.sent.iter().filter(|sent| is_polka(&sent.1)).flat_map(|sent| &sent.0).map(|peer| peer.0).collect()
}

#[test]
fn a_lock_is_shown_to_those_who_vote_against_it_before_each_round_ends() {
    let (shard, mut node) = four();
    let (locked, rival) = (shard.block(0), shard.block(1));
    lock_on(&shard, &mut node, &locked);
    node.hear_votes([shard.vote(0, Precommit, 0, Some(&locked)), shard.vote(3, Precommit, 0, None)]);
    assert_eq!(shown_a_polka(&node), [0; 0], "the round may still decide");
    node.wait(ms(500));
    assert_eq!((shown_a_polka(&node), node.replica.round()), (vec![3], 0));

    node.sent.clear();
    node.hear_votes([shard.vote(0, Prevote, 1, None), shard.vote(1, Prevote, 1, Some(&rival))]);
    node.hear_votes(shard.votes(&OTHERS, Precommit, 1, None));
    node.wait(ms(500));
    assert_eq!((shown_a_polka(&node), node.last_proposal()), (vec![1], Some(shard.proposal(&locked))));
}

#[test]
fn a_proposer_that_learns_late_of_a_quorum_of_prevotes_proposes_their_block() {
    let shard = Shard::repeatable(4);
    let mut node = Node::join(&shard, US);
    let block = shard.block(0);
    node.hear_votes(shard.votes(&[0, 1], Prevote, 2, None));
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&OTHERS, Prevote, 0, Some(&block))));
    node.hear_proposal(shard.proposal(&block));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 5, None));
    assert_eq!(node.last_proposal(), Some(shard.proposal_in(5, Some(0), &block)));
    assert!(node.has_cast(1, 5, Step::Prevote, Some(&block)));
}

#[test]
fn a_lock_yields_only_to_a_proven_later_quorum() {
    let (shard, mut node) = four();
    let (locked, rival) = (shard.block(0), shard.block(1));
    lock_on(&shard, &mut node, &locked);
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, Some(&rival)));
    node.hear_proposal(shard.proposal(&rival));
    assert!(node.has_cast(1, 1, Step::Prevote, None));

    node.hear_votes(shard.votes(&[0, 1], Prevote, 2, None));
    node.hear_proposal(shard.proposal_in(2, Some(1), &rival));
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&[0, 1], Prevote, 1, Some(&rival))));
    assert!(!node.signed().contains(&(1, 2, Step::Prevote)), "the proposer's word is not enough");
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&OTHERS, Prevote, 1, Some(&rival))));
    assert!(node.has_cast(1, 2, Step::Prevote, Some(&rival)));
}

#[test]
fn a_restarted_proposer_sends_the_same_proposal_again_at_once() {
    let (shard, home) = (Shard::repeatable(4), Home::new());
    let mut node = Node::open(&home, &shard, settings(&shard, 0)).among(&shard, &[1, 2, 3]);
    node.wait(EMPTY_WAIT);
    let proposal = node.last_proposal().unwrap();
    node.wait(ms(10));

    let mut node = node.reopen(&home, &shard, Home::cut_power).among(&shard, &[1, 2]);
    assert_eq!(node.last_proposal(), Some(proposal.clone()));
    node.wait(secs(10));
    assert_eq!(node.last_proposal(), Some(proposal));
}

#[test]
fn a_node_that_starts_far_behind_in_rounds_joins_the_round_of_its_peers() {
    let shard = Shard::new(4);
    let mut node = Node::new(&shard, settings(&shard, US));
    node.connect(&shard, 0);
    node.hear(0, shard.proof(ProofKind::RoundReached, shard.votes(&[0, 1], Prevote, 40, None)));
    let mut node = node.among(&shard, &[0, 1]);
    node.wait(secs(24));
    assert_eq!(node.signed().last().map(|signed| signed.1), Some(40));
}

#[test]
fn messages_for_the_next_height_wait_and_a_peers_junk_crowds_out_only_its_own() {
    let (mut shard, mut node) = four();
    let first = shard.decide(&shard.block(0), &OTHERS);
    node.hear_round(&shard, &shard.block(0), &OTHERS);
    let mut junk = shard.vote(3, Prevote, 0, None);
    for round in 1..500 {
        junk.vote.round = round;
        node.hear(3, Message::Vote(junk.clone()));
    }
    assert_eq!(node.height(), 0);
    node.hear(0, first);
    assert_eq!(node.height(), 2);
}

#[test]
fn a_conflicting_vote_after_the_decision_is_passed_on_and_slashed() {
    let (mut shard, mut node) = four();
    let conflicting = shard.vote(3, Precommit, 0, None);
    for _ in 0..2 {
        let block = shard.block(0);
        node.hear_round(&shard, &block, &OTHERS);
        shard.decide(&block, &OTHERS);
    }
    node.hear_votes([conflicting.clone(), conflicting]);
    assert_eq!(node.messages().filter(|message| matches!(message, Message::Evidence { .. })).count(), 1);

    node.wait(BLOCK_WAIT);
    let proposal = node.last_proposal().unwrap();
    let block = Block { header: proposal.header, body: proposal.compact.with_transactions(Vec::new()) };
    node.hear_votes(shard.votes(&OTHERS, Precommit, 0, Some(&block)));
    let slashes = node.decided[2].committed.events.iter().filter_map(|event| match event {
        Event::Slashed(slash) => Some((slash.validator, slash.offence_height, slash.reporter)),
        _ => None,
    });
    assert_eq!(slashes.collect::<Vec<_>>(), [(shard.member(3).address, 1, shard.member(US).address)]);
    assert_eq!(node.replica.mempool().evidence().count(), 0);
}

#[test]
fn honest_pairs_of_votes_are_no_evidence() {
    let (shard, mut node) = four();
    let prevote = shard.vote(3, Prevote, 0, Some(&shard.block(0)));
    let mut again = prevote.clone();
    again.signature = shard.key(3).sign_hedged(&again.vote.signing_bytes(), &[7; 32]);
    node.hear_votes([prevote, again, shard.vote(3, Precommit, 0, None), shard.vote(3, Prevote, 1, None)]);
    assert_eq!(node.replica.mempool().evidence().count(), 0);
}

#[test]
fn a_block_carries_the_precommits_that_came_late() {
    let (mut shard, mut node) = four();
    for late in [vec![], vec![3]] {
        let block = shard.block(0);
        node.hear_round(&shard, &block, &[0, 1]);
        node.hear_votes(shard.votes(&late, Precommit, 0, Some(&block)));
        shard.decide(&block, &[0, 1, US]);
    }
    node.wait(EMPTY_WAIT);
    assert_eq!(node.last_proposal().unwrap().compact.last_commit.unwrap().signatures.len(), 4);
}

#[test]
fn sending_a_double_vote_again_does_not_grow_the_journal() {
    let (shard, mut node) = four();
    let (block, nil) = (shard.block(0), shard.vote(3, Prevote, 0, None));
    // Malachite ignores the first proof, so it and the vote book disagree on which vote came first.
    node.hear(0, shard.proof(ProofKind::RoundReached, vec![nil.clone(), shard.vote(0, Prevote, 0, Some(&block))]));
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&OTHERS, Prevote, 0, Some(&block))));
    let size = encode(&node.journal).len();
    node.hear_votes(vec![nil; 20]);
    assert_eq!(encode(&node.journal).len(), size);
}

#[test]
fn a_node_that_leaves_a_round_early_can_always_prove_that_it_ended() {
    let (shard, mut node) = four();
    node.hear_votes(shard.votes(&OTHERS, Prevote, 0, None));
    node.hear_votes(shard.votes(&[0, 1], Precommit, 0, None));
    // Validator 3 shows its precommit to us alone. Without our proof, the other two would wait for good.
    node.hear(3, shard.proof(ProofKind::RoundReached, shard.votes(&[0, 3], Precommit, 0, None)));
    assert_eq!(node.replica.round(), 1);
    let proof = shard.proof(ProofKind::RoundEnded, shard.votes(&OTHERS, Precommit, 0, None));
    assert!(node.messages().any(|message| *message == proof));
}

/// Three real nodes, and a proposer that has only ours lock on its block and then falls silent. `is_lost` picks,
/// by their time, the quorums of prevotes that ours shows in vain. Gives the round that decides, within 40 s.
fn round_that_decides_after_a_hidden_lock(is_lost: impl Fn(Duration) -> bool) -> Option<u32> {
    let shard = Shard::of(Fixture::builder().simulated().build(), 0);
    let (block, cheat) = (shard.block(0), shard.proposer(0));
    let mut nodes: BTreeMap<_, _> =
        shard.all_but(cheat).into_iter().map(|index| (index, Node::join(&shard, index))).collect();
    let helper = *nodes.keys().find(|index| **index != US).unwrap();
    for (index, node) in &mut nodes {
        if [US, helper].contains(index) {
            node.hear(cheat, Message::Proposal(shard.proposal(&block).into()));
        }
        // The third prevotes nil, and only ours sees a quorum for the block.
        node.wait(EMPTY_WAIT + PROPOSE_TIMEOUT);
    }
    nodes.get_mut(&US).unwrap().hear(cheat, Message::Vote(shard.vote(cheat, Prevote, 0, Some(&block))));

    for time in (0..400).map(|tick| ms(100) * tick) {
        for from in shard.all_but(cheat) {
            for (peers, message) in std::mem::take(&mut nodes.get_mut(&from).unwrap().sent) {
                let is_polka = matches!(&message, Message::Proof(proof) if proof.kind == ProofKind::Polka);
                let reached = nodes.iter_mut().filter(|(to, _)| peers.iter().any(|peer| peer.0 == **to as u64));
                reached.filter(|_| !(is_polka && is_lost(time))).for_each(|(_, to)| to.hear(from, message.clone()));
            }
        }
        if let Some(decided) = nodes[&US].decided.first() {
            assert!(nodes[&US].has_cast(1, 0, Step::Precommit, Some(&block)) && decided.committed.block == block);
            return Some(decided.certificate.round);
        }
        nodes.values_mut().for_each(|node| node.wait(ms(100)));
    }
    None
}

#[test]
fn a_lock_that_only_one_node_has_does_not_wait_for_that_nodes_turn() {
    assert_eq!(round_that_decides_after_a_hidden_lock(|_| true), None, "the lock stalls the shard while it is hidden");
    let at_once = round_that_decides_after_a_hidden_lock(|_| false).unwrap();
    let after_a_partition = round_that_decides_after_a_hidden_lock(|time| time < secs(3)).unwrap();
    assert!(at_once < after_a_partition && after_a_partition < 5, "rounds {at_once} and {after_a_partition}");
}
