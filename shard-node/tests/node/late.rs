//! Learning late: a node in a later round accepts a commit from an earlier one, under the same checks.

use neurochain_node::consensus::{Input, Record};
use neurochain_node::message::ProposalMessage;
use neurochain_shared::{Block, Hash, SignedVote, Vote};
use neurochain_testkit::fixture;

use crate::rig::*;

const LATER_ROUND: u32 = 3;

fn move_on(shard: &Shard, node: &mut Node) {
    node.hear_votes(shard.votes(&[0, 1], Prevote, LATER_ROUND, None));
    assert_eq!(node.replica.round(), LATER_ROUND);
}

fn in_a_later_round() -> (Shard, Node) {
    let (shard, mut node) = four();
    move_on(&shard, &mut node);
    (shard, node)
}

fn precommits(shard: &Shard, block: &Block) -> Vec<SignedVote> {
    shard.votes(&OTHERS, Precommit, block.header.round, Some(block))
}

/// The node has committed just this block, with no signature for an earlier round, and votes for the next.
#[track_caller]
fn assert_recovered(mut shard: Shard, node: &mut Node, block: &Block, first_signed_round: u32) {
    assert_eq!(node.decided.iter().map(|decided| &decided.committed.block).collect::<Vec<_>>(), [block]);
    assert!(node.signed().iter().all(|&(_, round, _)| round >= first_signed_round), "{:?}", node.signed());
    shard.decide(block, &OTHERS);
    assert_eq!(node.replica.state().root(), shard.state.root());
    let next = shard.block(0);
    node.hear_proposal(shard.proposal(&next));
    assert!(node.has_cast(2, 0, Step::Prevote, Some(&next)));
}

#[test]
fn a_commit_from_an_earlier_round_is_accepted_once() {
    let (shard, mut node) = in_a_later_round();
    let block = shard.block_with(0, &[shard.payment(0)]);
    for _ in 0..2 {
        node.hear_proposal(shard.proposal(&block));
        node.hear(0, Message::BlockTransactions(block.body.transactions.clone()));
        for vote in precommits(&shard, &block) {
            assert!(node.height() == 1 || node.replica.round() == LATER_ROUND, "it went back");
            node.hear_votes([vote]);
        }
    }
    node.hear(0, Message::Block(Box::new(shard.certify(&block, &OTHERS))));
    assert_eq!(node.decided[0].certificate.round, 0);
    assert_recovered(shard, &mut node, &block, LATER_ROUND);
}

#[test]
fn it_is_accepted_across_a_close_and_reopen_of_the_store() {
    let (shard, home) = (Shard::new(4), Home::new());
    let (mut node, block) = (Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS), shard.block(0));
    move_on(&shard, &mut node);
    node.hear_votes(precommits(&shard, &block).into_iter().take(2));
    node.wait(secs(5));
    assert!(node.has_cast(1, LATER_ROUND, Step::Prevote, None));

    let mut node = node.reopen(&home, &shard, Home::cut_power).among(&shard, &OTHERS);
    assert_eq!(node.replica.round(), LATER_ROUND);
    node.hear_proposal(shard.proposal(&block));
    node.hear_votes(precommits(&shard, &block).pop());
    assert_eq!(node.height(), 1);
    assert!(node.signed().iter().all(|&(_, round, _)| round == LATER_ROUND));

    let (mut after, mut node) = (shard.clone(), node.reopen(&home, &shard, Home::cut_power));
    after.decide(&block, &OTHERS);
    node = node.among(&after, &OTHERS);
    node.hear_round(&shard, &block, &OTHERS);
    assert!(node.decided.is_empty() && node.signed().is_empty(), "deciding it again is harmless");
    let next = after.block(0);
    node.hear_round(&after, &next, &[0, 1]);
    assert!(node.has_cast(2, 0, Step::Precommit, Some(&next)));
    assert_eq!(node.height(), 2);
}

#[test]
fn it_is_accepted_after_the_node_has_locked_in_the_later_round() {
    let (shard, mut node) = four();
    let block = shard.block(0);
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&OTHERS, Prevote, 0, Some(&block))));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, Some(&block)));
    node.hear_proposal(shard.proposal_in(1, Some(0), &block));
    assert!(node.has_cast(1, 1, Step::Precommit, Some(&block)));
    node.hear_votes(precommits(&shard, &block));
    assert_recovered(shard, &mut node, &block, 1);
}

#[test]
fn it_is_accepted_when_a_signers_other_vote_came_first() {
    let (shard, mut node) = in_a_later_round();
    let block = shard.block(0);
    node.hear_votes([shard.vote(3, Precommit, 0, None)]);
    node.hear_proposal(shard.proposal(&block));
    node.hear_votes(precommits(&shard, &block));
    assert_recovered(shard, &mut node, &block, LATER_ROUND);
}

#[test]
fn the_third_precommit_must_be_a_members_own_for_this_chain_round_and_block() {
    let shard = Shard::new(4);
    let (block, scheme) = (shard.block(0), shard.state.network().scheme);
    let right = shard.vote(3, Precommit, 0, Some(&block));
    let changed = |change: &dyn Fn(&mut Vote)| {
        let mut vote = right.vote;
        change(&mut vote);
        shard.sign(3, vote)
    };
    let outsider = &shard.fixture.validators(1)[0];
    let mut hedged = shard.vote(1, Precommit, 0, Some(&block));
    hedged.signature = shard.key(1).sign_hedged(&hedged.vote.signing_bytes(), &[7; 32]);
    let wrong = [
        ("no member", right.vote.sign(outsider.owner.address, &outsider.consensus_key, scheme)),
        ("another's key", right.vote.sign(right.signer, &shard.key(1), scheme)),
        ("a signer twice", hedged),
        ("another shard", changed(&|vote| vote.domain.shard = 1)),
        ("another network", changed(&|vote| vote.domain.genesis_hash = Hash::of(b"elsewhere"))),
        ("another height", changed(&|vote| vote.height = 2)),
        ("another round", changed(&|vote| vote.round = 1)),
        ("another block", changed(&|vote| vote.block = Some(Hash::of(b"another")))),
        ("a prevote", changed(&|vote| vote.kind = Prevote)),
    ];
    for (fault, vote) in wrong {
        let (_, mut node) = in_a_later_round();
        node.hear_proposal(shard.proposal(&block));
        let mut votes = shard.votes(&[0, 1], Precommit, 0, Some(&block));
        votes.push(vote);
        node.hear_votes(votes.clone());
        node.hear(0, shard.proof(ProofKind::RoundEnded, votes));
        assert_eq!(node.height(), 0, "{fault}");
        node.hear_votes([right.clone()]);
        assert_eq!(node.height(), 1, "{fault}");
    }
}

#[test]
fn the_proposal_must_be_the_rounds_proposers_and_true_to_its_header() {
    let shard = Shard::new(4);
    let (block, scheme) = (shard.block(1), shard.state.network().scheme);
    let signed_by = |key, shard_id| {
        let mut message = shard.proposal(&block);
        message.signed.proposal.domain.shard = shard_id;
        ProposalMessage { signed: message.signed.proposal.sign(&key, scheme), ..message }
    };
    let wrong = [
        ("another member", signed_by(shard.key(shard.proposer(0)), 0)),
        ("no member", signed_by(fixture::key("an outsider"), 0)),
        ("another shard", signed_by(shard.key(shard.proposer(1)), 1)),
        ("a pol_round that is not earlier", shard.proposal_in(1, Some(1), &block)),
        ("a pol_round before the block was built", shard.proposal_in(2, Some(0), &block)),
        ("an old block with no pol_round", shard.proposal_in(2, None, &block)),
        ("a round before the header's", shard.proposal_in(0, None, &block)),
        ("another header", ProposalMessage { header: block.header.clone(), ..shard.proposal(&shard.block(0)) }),
    ];
    for (fault, proposal) in wrong {
        let (_, mut node) = in_a_later_round();
        node.hear_votes(precommits(&shard, &block));
        node.hear_proposal(proposal);
        assert_eq!(node.height(), 0, "{fault}");
        node.hear_proposal(shard.proposal(&block));
        assert_eq!(node.height(), 1, "{fault}");
    }
}

#[test]
fn the_body_must_execute() {
    let (shard, mut node) = in_a_later_round();
    let mut block = shard.block_with(0, &[shard.payment(0)]);
    block.body.transactions.push(shard.payment(0));
    block.header.tx_root = block.body.root();
    node.submit(&[shard.payment(0)]);
    node.hear_proposal(shard.proposal(&block));
    node.hear_votes(precommits(&shard, &block));
    assert_eq!(node.height(), 0);
    assert!(node.replica.health().condition.reason().unwrap().contains("nonce 0 is already used"));
}

#[test]
fn incomplete_evidence_changes_nothing() {
    let shard = Shard::new(4);
    let block = shard.block_with(0, &[shard.payment(0)]);
    let parts = [Message::Proposal(Box::new(shard.proposal(&block)))]
        .into_iter()
        .chain([Message::Transactions { height: 1, transactions: block.body.transactions.clone() }])
        .chain(precommits(&shard, &block).into_iter().map(Message::Vote));
    let parts: Vec<_> = parts.collect();
    for missing in &parts {
        let (_, mut node) = in_a_later_round();
        parts.iter().filter(|part| *part != missing).for_each(|part| node.hear(0, part.clone()));
        node.wait(secs(1));
        assert_eq!((node.replica.state().root(), node.replica.round()), (shard.state.root(), LATER_ROUND));
        assert_eq!(node.signed(), []);
        node.hear(0, missing.clone());
        assert_recovered(shard.clone(), &mut node, &block, LATER_ROUND);
    }
}

#[test]
fn what_one_validator_can_make_the_node_keep_is_bounded() {
    let (shard, mut node) = in_a_later_round();
    let versions = (0..5).map(|version| {
        let mut block = shard.block(0);
        block.header.time_ms += version;
        block
    });
    let versions: Vec<_> = versions.collect();
    for block in &versions {
        node.hear_proposal(shard.proposal(block));
        (0..30).for_each(|round| node.hear_votes([shard.vote(0, Precommit, round, Some(block))]));
    }
    let far_round = (20..).find(|round| shard.proposer(*round) == 0).unwrap();
    let far = shard.block(far_round);
    node.hear_proposal(shard.proposal(&far));

    let is_kept = |block: &&Block| {
        let (round, block) = (block.header.round, block.header.hash());
        node.hear(1, Message::GetProposal { height: 1, round, block, held: vec![] });
        node.last_proposal().is_some_and(|answer| answer.header.hash() == block)
    };
    assert_eq!(versions.iter().chain([&far]).filter(is_kept).count(), 2);
    let is_kept_vote =
        |record: &Record| matches!(record, Record::Input(Input::Vote(vote)) if vote.vote.kind == Precommit);
    let kept_votes = node.journal.iter().filter(|entry| is_kept_vote(&entry.record)).count();
    assert_eq!(kept_votes as u32, LATER_ROUND + 11, "one for each round up to ten ahead");

    // Neither bound keeps out the block that the others decided.
    node.hear_votes(shard.votes(&[1, 3], Precommit, 0, Some(&versions[4])));
    node.hear(1, shard.proof(ProofKind::RoundEnded, precommits(&shard, &versions[4])));
    node.hear_proposal(shard.proposal(&versions[4]));
    assert_recovered(shard, &mut node, &versions[4], LATER_ROUND);
}

fn with_wrong_body(shard: &Shard, block: &Block) -> ProposalMessage {
    ProposalMessage { compact: shard.block_with(0, &[shard.payment(1)]).body.compact(), ..shard.proposal(block) }
}

/// `is_early` says whether the wrong body comes before the timeout.
fn a_wrong_body_does_not_block_the_right_one(is_early: bool) {
    let (shard, mut node) = four();
    let block = shard.block(0);
    if is_early {
        node.hear_proposal(with_wrong_body(&shard, &block));
        assert_eq!(node.signed(), [], "a wrong body gets no vote");
    }
    node.wait(EMPTY_WAIT + PROPOSE_TIMEOUT);
    assert!(node.has_cast(1, 0, Step::Prevote, None));
    if !is_early {
        node.hear_proposal(with_wrong_body(&shard, &block));
    }
    assert!(log::mentions("does not match tx_root"));
    node.hear_votes(precommits(&shard, &block));
    node.hear_proposal(with_wrong_body(&shard, &block));
    node.sent.clear();
    node.wait(secs(2));
    assert_eq!((node.height(), node.replica.health().condition), (0, Condition::Ok));
    let request = Message::GetProposal { height: 1, round: 0, block: block.header.hash(), held: vec![] };
    assert!(node.messages().any(|message| *message == request), "it fetches the body again");

    node.hear_proposal(shard.proposal(&block));
    assert_recovered(shard, &mut node, &block, 0);
}

#[test]
fn a_wrong_body_before_the_timeout_does_not_block_the_right_one() {
    a_wrong_body_does_not_block_the_right_one(true);
}

#[test]
fn a_wrong_body_after_the_timeout_does_not_block_the_right_one() {
    a_wrong_body_does_not_block_the_right_one(false);
}
