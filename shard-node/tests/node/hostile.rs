//! Malformed and greedy messages from peers.

use neurochain_node::peer::PeerId;
use neurochain_shared::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Action, Output, decode, encode, encoded_len};
use neurochain_testkit::fixture::double_sign;

use crate::rig::*;

#[test]
fn no_altered_message_panics_or_keeps_the_node_from_the_true_block() {
    let (shard, mut node) = four();
    let (block, mut source) = (shard.block_with(0, &[shard.payment(0)]), shard.fixture.chain(1));
    source.include(&[shard.fixture.user(1, 0).pay(source.state(), shard.member(0).address, Amount(1))]).unwrap();
    let (hash, transactions) = (block.header.hash(), block.body.transactions.clone());
    let messages = [
        Message::Status(shard.status()),
        Message::Vote(shard.vote(0, Prevote, 0, Some(&block))),
        shard.proof(ProofKind::RoundReached, shard.votes(&[0, 1], Prevote, 0, Some(&block))),
        Message::GetProposal { height: 1, round: 0, block: hash, held: vec![] },
        Message::GetTransactions { height: 1, block: hash, wanted: vec![hash] },
        Message::Proposal(Box::new(shard.proposal(&block))),
        Message::BlockTransactions(transactions.clone()),
        Message::Transactions { height: 1, transactions: transactions.clone() },
        Message::Delivery { height: 1, delivery: Hashed::new(source.delivery_for(&shard.state).unwrap()) },
        Message::Evidence { height: 1, evidence: Hashed::new(double_sign(shard.state.network(), shard.member(3), 1)) },
        Message::GetBlock(1),
        Message::Block(Box::new(shard.certify(&block, &[0, 1]))),
        Message::NoBlock(1),
        Message::GetLastVotes(vec![shard.member(0).key.hash()]),
        Message::LastVotes(vec![shard.vote(0, Prevote, 0, None)]),
        Message::SameKey { running_ms: 1 },
        Message::Clock { unix_ms: START_MS },
        Message::Checked { source: 1, headers: vec![hash] },
        Message::GetVotesOf { height: 1, validator: shard.member(0).address },
        Message::VotesOf { height: 1, votes: vec![shard.vote(0, Prevote, 0, None)] },
    ];
    for bytes in messages.iter().map(encode) {
        // Numbers lie near the start, or between signatures and keys.
        for at in (0..bytes.len()).filter(|at| *at < 120 || at.is_multiple_of(101)) {
            for (fill, width) in [(0, 1), (0xff, 8)] {
                let mut altered = bytes.clone();
                altered[at..].iter_mut().take(width).for_each(|byte| *byte = fill);
                decode(&altered).into_iter().for_each(|message| node.hear(3, message));
            }
        }
    }
    node.hear(0, Message::Transactions { height: 1, transactions });
    node.hear_round(&shard, &block, &[0, 1]);
    assert_eq!(node.decided[0].committed.block, block);
}

fn bytes_sent_to(node: &Node, peer: usize) -> usize {
    let to_peer = node.sent.iter().filter(|(peers, _)| *peers == [PeerId(peer as u64)]);
    to_peer.map(|(_, message)| encoded_len(message)).sum()
}

#[test]
fn small_requests_cannot_make_a_node_send_without_limit() {
    let (mut shard, mut node) = four();
    let output = Output { memo: "m".repeat(MAX_MEMO_BYTES), ..Output::new(shard.member(0).address, Amount(1)) };
    let largest = |user| shard.fixture.user(0, user).act(&shard.state, Action::Pay(vec![output.clone(); MAX_OUTPUTS]));
    let block = shard.block_with(0, &[0, 1, 2, 3].map(largest));
    node.hear(0, shard.decide(&block, &OTHERS));
    let (hash, wanted) = (block.header.hash(), block.body.transactions.iter().map(Leaf::leaf_hash).collect());
    let requests = [
        Message::GetTransactions { height: 1, block: hash, wanted },
        Message::GetProposal { height: 1, round: 0, block: hash, held: vec![] },
    ];

    // Strangers share one allowance, since anyone can make keys.
    let strangers = STRANGER..STRANGER + 10;
    for peer in strangers.clone() {
        node.connect(&shard, peer);
        requests.iter().cycle().take(100).for_each(|request| node.hear(peer, request.clone()));
    }
    assert!((60 << 20..66 << 20).contains(&strangers.map(|peer| bytes_sent_to(&node, peer)).sum::<usize>()));
    node.sent.clear();
    node.hear(1, requests[0].clone());
    assert!(bytes_sent_to(&node, 1) > 0, "a validator has an allowance of its own");
    node.wait(secs(1));
    node.hear(STRANGER, requests[0].clone());
    assert!(bytes_sent_to(&node, STRANGER) > 100_000, "an allowance refills");
}
