//! A validator of shard 0 that checks shard 1, and one among peers that do.

use neurochain_ledger::{BlockBuilder, Reception};
use neurochain_node::check::{Answer, CheckState, Fault, HeaderId};
use neurochain_node::replica::Settings;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Block, CertifiedHeader, Delivery, Hash, Header, Lie, NodeStatus, OutboxProof, SetChange, ValidatorSet,
};
use neurochain_testkit::fixture::{Chain, certify};

use crate::rig::*;

/// Round 0 of height 1 is this validator's.
const FIRST: usize = 0;

/// A history of another shard, with its headers.
#[derive(Clone)]
struct Source {
    fixture: Fixture,
    chain: Chain,
    headers: Vec<CertifiedHeader>,
}

impl Source {
    fn new(shard: &Shard, id: u32) -> Self {
        Self { fixture: shard.fixture.clone(), chain: shard.fixture.chain(id), headers: Vec::new() }
    }

    /// Decides a block that sends `amount` to `shard`, and gives the delivery.
    fn send(&mut self, shard: &Shard, amount: u64) -> Delivery {
        let (state, to) = (self.chain.state(), self.fixture.user(0, 0).address);
        self.chain.include(&[self.fixture.user(state.shard(), 0).pay(state, to, Amount(amount))]).unwrap();
        self.headers.extend(self.chain.tip().cloned());
        self.chain.delivery_for(&shard.state).unwrap()
    }

    fn answer(&self, node: &mut Node) {
        let executed = |height| self.headers.iter().find(|certified| certified.header.height == height).cloned();
        node.answer(|question| Ok(question.answer(self.headers.len() as u64, executed)));
    }
}

fn checker(shard: &Shard, place: usize) -> Node {
    Node::new(shard, Settings { checked: vec![1], ..settings(shard, place) }).among(shard, &shard.all_but(place))
}

fn block_with(shard: &Shard, round: u32, deliveries: &[&Delivery]) -> Block {
    let mut builder = BlockBuilder::new(&shard.state, round, None).unwrap();
    deliveries.iter().for_each(|delivery| builder.add_delivery(Hashed::new((*delivery).clone())).unwrap());
    builder.finish(START_MS).block().clone()
}

fn proposed(node: &mut Node) -> Vec<Delivery> {
    node.wait(EMPTY_WAIT);
    node.last_proposal().unwrap().compact.deliveries.iter().map(|delivery| (**delivery).clone()).collect()
}

fn header_of(delivery: &Delivery) -> &Header {
    &delivery.outbox.as_ref().unwrap().certified.header
}

fn voucher(deliveries: &[&Delivery]) -> Message {
    Message::Checked { source: 1, headers: deliveries.iter().map(|delivery| header_of(delivery).hash()).collect() }
}

fn state_of(node: &Node) -> CheckState {
    node.replica.health().checks[0].state
}

/// The lies that the deliveries which it has passed on prove.
fn proofs_sent(node: &Node, shard: &Shard) -> Vec<Lie> {
    let lie = |message: &Message| match message {
        Message::Delivery { delivery, .. } => match shard.state.check_delivery(delivery) {
            Ok(Reception::Freezes(lie)) => Some(lie),
            _ => None,
        },
        _ => None,
    };
    node.messages().filter_map(lie).collect()
}

fn down(node: &mut Node) {
    node.answer(|_| Err(Fault::Unreachable("refused".into())));
}

#[test]
fn a_checker_prevotes_once_its_own_node_has_executed_the_header_and_waits_half_a_second_for_that() {
    let shard = Shard::new(4);
    let (behind, mut source) = (Source::new(&shard, 1), Source::new(&shard, 1));
    let delivery = source.send(&shard, 1);
    let block = block_with(&shard, 0, &[&delivery]);
    for catches_up in [true, false] {
        let mut node = checker(&shard, US);
        node.hear_proposal(shard.proposal(&block));
        behind.answer(&mut node);
        node.wait(ms(499));
        assert_eq!(node.signed(), []);
        if catches_up {
            source.answer(&mut node);
            assert!(node.messages().any(|message| *message == voucher(&[&delivery])));
        }
        node.wait(ms(1));
        assert!(node.has_cast(1, 0, Step::Prevote, catches_up.then_some(&block)));
    }
}

#[test]
fn a_checker_whose_node_is_down_prevotes_nil_at_once_and_follows_any_quorum() {
    let shard = Shard::new(4);
    let block = block_with(&shard, 0, &[&Source::new(&shard, 1).send(&shard, 1)]);
    let start = || {
        let mut node = checker(&shard, US);
        down(&mut node);
        node.hear_proposal(shard.proposal(&block));
        assert!(node.has_cast(1, 0, Step::Prevote, None));
        node
    };
    let mut node = start();
    node.hear_votes(shard.votes(&OTHERS, Prevote, 0, Some(&block)));
    assert!(node.has_cast(1, 0, Step::Precommit, Some(&block)));

    let mut node = start();
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, None));
    node.hear(0, shard.proof(ProofKind::Polka, shard.votes(&OTHERS, Prevote, 0, Some(&block))));
    node.hear_proposal(shard.proposal_in(1, Some(0), &block));
    assert!(node.has_cast(1, 1, Step::Prevote, Some(&block)));

    let mut node = start();
    node.hear_votes(shard.votes(&OTHERS, Precommit, 0, Some(&block)));
    assert_eq!(node.height(), 1);
}

#[test]
fn a_checker_proposes_other_channels_and_what_is_checked_however_many_forgeries_go_further() {
    let shard = Shard::of(Fixture::new(3, 4), 0);
    let (mut node, mut source) = (checker(&shard, shard.proposer(0)), Source::new(&shard, 1));
    let (honest, unchecked_channel) = (source.send(&shard, 1), Source::new(&shard, 2).send(&shard, 1));
    let mut captor = source.clone();
    node.deliver(&honest).unwrap();
    node.deliver(&unchecked_channel).unwrap();
    let mut forge = |node: &mut Node| (0..10).for_each(|_| node.deliver(&captor.send(&shard, 7)).unwrap());
    forge(&mut node);
    source.answer(&mut node);
    forge(&mut node);
    assert_eq!(node.replica.mempool().deliveries.uncleared().count(), 8);
    assert_eq!(proposed(&mut node), [honest, unchecked_channel]);
    assert!(node.questions.iter().all(|question| question.headers.len() <= 8));
}

#[test]
fn a_proposer_leaves_out_what_its_checking_peers_would_leave_without_a_quorum() {
    let shard = Shard::new(4);
    let mut source = Source::new(&shard, 1);
    let (honest, forged) = (source.send(&shard, 1), source.send(&shard, 7));
    let proposal = |stances: &[(usize, &[&Delivery])]| {
        let mut node = Node::join(&shard, FIRST);
        node.connect(&shard, STRANGER);
        node.deliver(&forged).unwrap();
        stances.iter().for_each(|(peer, vouched)| node.hear(*peer, voucher(vouched)));
        node.deliver(&honest).unwrap();
        let has_work = node.replica.mempool().has_work();
        let deliveries = proposed(&mut node);
        assert_eq!(has_work, !deliveries.is_empty());
        deliveries
    };
    assert_eq!(proposal(&[(1, &[]), (2, &[])]), []);
    assert_eq!(proposal(&[(1, &[]), (2, &[]), (2, &[&honest])]), std::slice::from_ref(&honest));
    assert_eq!(proposal(&[(1, &[]), (STRANGER, &[])]), std::slice::from_ref(&forged));
}

#[test]
fn one_checker_is_too_many_to_do_without_while_another_validator_is_silent() {
    let mut shard = Shard::new(4);
    let (mut node, delivery) = (Node::join(&shard, US), Source::new(&shard, 1).send(&shard, 1));
    node.hear(1, voucher(&[]));
    node.deliver(&delivery).unwrap();
    assert!(node.replica.mempool().has_work());
    for _ in 0..4 {
        node.hear(0, shard.decide(&shard.block(0), &[0, 1, US]));
    }
    assert!(!node.replica.mempool().has_work());
    node.hear(1, voucher(&[&delivery]));
    assert!(node.replica.mempool().has_work());
}

/// Otherwise one checker and one validator that has just died would halt the shard.
#[test]
fn after_a_failed_round_a_proposer_leaves_out_what_any_checker_has_not_vouched_for() {
    let shard = Shard::new(4);
    let (delivery, us) = (Source::new(&shard, 1).send(&shard, 1), shard.proposer(1));
    let others = shard.all_but(us);
    for vouched in [&[][..], &[&delivery]] {
        let mut node = Node::join(&shard, us);
        node.hear(others[0], voucher(vouched));
        node.deliver(&delivery).unwrap();
        assert!(node.replica.mempool().has_work());
        node.hear_votes(shard.votes(&others[..2], Prevote, 1, None));
        node.wait(EMPTY_WAIT);
        let proposal = node.last_proposal().unwrap();
        assert_eq!((proposal.header.round, proposal.compact.deliveries.len()), (1, vouched.len()));
    }
}

#[test]
fn a_checker_that_has_another_header_submits_both_and_any_checker_votes_for_that_proof() {
    let shard = Shard::new(4);
    let (mut source, mut captor) = (Source::new(&shard, 1), Source::new(&shard, 1));
    let (honest, forged) = (source.send(&shard, 1), captor.send(&shard, 7));
    let set = source.chain.state().set();
    let next = ValidatorSet::new(1, false, set.members()[..1].to_vec()).unwrap();
    let handover = Header { next_set: next.id(), ..header_of(&honest).clone() };
    let change = SetChange { certified: certify(shard.state.network(), &handover, set.members()), next };
    let takeover = Delivery { set_changes: vec![change], outbox: None, ..honest.clone() };

    for (forgery, is_proposed) in [(&forged, false), (&forged, true), (&takeover, false), (&takeover, true)] {
        let mut node = checker(&shard, US);
        match is_proposed {
            true => node.hear_proposal(shard.proposal(&block_with(&shard, 0, &[forgery]))),
            false => node.deliver(forgery).unwrap(),
        }
        source.answer(&mut node);
        assert_eq!(node.has_cast(1, 0, Step::Prevote, None), is_proposed);
        assert_eq!(proofs_sent(&node, &shard), [Lie::TwoHeaders(1)]);
        assert_eq!((state_of(&node), node.replica.health().checks[0].disagreements), (CheckState::Disagrees, 1));
        assert!(log::mentions("FORGED HEADER: shard 1"));

        let (mut other, proof) = (checker(&shard, 3), node.replica.mempool().deliveries.iter().next().unwrap());
        let block = block_with(&shard, 0, &[proof]);
        down(&mut other);
        other.hear_proposal(shard.proposal(&block));
        assert!(other.has_cast(1, 0, Step::Prevote, Some(&block)));
    }
}

#[test]
fn proof_of_a_lie_excuses_no_delivery_before_it_in_its_block() {
    let shard = Shard::new(4);
    let (mut source, mut captor) = (Source::new(&shard, 1), Source::new(&shard, 1));
    let (honest, forged) = (source.send(&shard, 1), captor.send(&shard, 7));
    let mut proof = honest.clone();
    proof.outbox.as_mut().unwrap().rival = captor.chain.tip().cloned().map(Box::new);
    for (first, passes) in [(&honest, true), (&forged, false)] {
        let (mut node, block) = (checker(&shard, US), block_with(&shard, 0, &[first, &proof]));
        node.hear_proposal(shard.proposal(&block));
        source.answer(&mut node);
        assert!(node.has_cast(1, 0, Step::Prevote, passes.then_some(&block)));
    }
}

#[test]
fn a_change_of_set_that_nobody_verifies_raises_no_alarm() {
    let shard = Shard::new(4);
    let mut source = Source::new(&shard, 1);
    let honest = source.send(&shard, 1);
    let set = source.chain.state().set();
    let next = ValidatorSet::new(1, false, set.members().to_vec()).unwrap();
    let change = |header: &Header| SetChange {
        certified: certify(shard.state.network(), header, set.members()),
        next: next.clone(),
    };
    let handover = change(&Header { height: 2, next_set: next.id(), ..header_of(&honest).clone() });
    source.headers.push(handover.certified.clone());
    let junk = change(&Header { time_ms: 77, ..handover.certified.header.clone() });
    let outbox = honest.outbox.clone().map(|it| OutboxProof { certified: handover.certified.clone(), ..it });
    let first = Delivery { set_changes: vec![handover], outbox: None, ..honest.clone() };
    let padded = Delivery { set_changes: vec![junk], outbox, ..honest };

    let (mut node, block) = (checker(&shard, US), block_with(&shard, 0, &[&first, &padded]));
    node.hear_proposal(shard.proposal(&block));
    source.answer(&mut node);
    assert!(node.has_cast(1, 0, Step::Prevote, Some(&block)));
    assert_eq!(node.replica.health().checks[0].disagreements, 0);
}

#[test]
fn health_says_what_is_wrong_with_the_checking_node() {
    let shard = Shard::new(4);
    let (mut node, behind, mut source) = (checker(&shard, US), Source::new(&shard, 1), Source::new(&shard, 1));
    assert_eq!(state_of(&node), CheckState::Starting);
    node.wait(secs(5));
    assert_eq!((state_of(&node), node.questions.len()), (CheckState::Unreachable, 2));
    let faults = [Fault::WrongShard(0), Fault::WrongNetwork(Hash::default())];
    for (fault, state) in faults.into_iter().zip([CheckState::WrongShard, CheckState::WrongNetwork]) {
        node.answer(|_| Err(fault.clone()));
        assert_eq!(state_of(&node), state);
        node.wait(secs(1));
    }
    let delivery = source.send(&shard, 1);
    node.deliver(&delivery).unwrap();
    for _ in 0..6 {
        behind.answer(&mut node);
        assert_eq!(state_of(&node), CheckState::Ok);
        node.wait(secs(1));
        assert_eq!(node.questions[0].headers, [HeaderId::of(header_of(&delivery))]);
    }
    assert_eq!(state_of(&node), CheckState::Behind);
    source.answer(&mut node);
    assert_eq!(state_of(&node), CheckState::Ok);
    for (status, state) in [(NodeStatus::Syncing, CheckState::Behind), (NodeStatus::Diverged, CheckState::Disagrees)] {
        node.wait(secs(1));
        node.answer(|_| Ok(Answer { height: 1, trouble: Some((status.clone(), "why".into())), findings: vec![] }));
        assert_eq!(state_of(&node), state);
    }
}

#[test]
fn a_checker_vouches_again_for_as_long_as_a_delivery_waits_for_others() {
    let shard = Shard::new(4);
    let (mut node, mut source) = (checker(&shard, US), Source::new(&shard, 1));
    let delivery = source.send(&shard, 1);
    let vouches_again = |node: &mut Node| {
        node.sent.clear();
        node.wait(ms(1_100));
        node.messages().any(|message| *message == voucher(&[&delivery]))
    };
    OTHERS.into_iter().for_each(|peer| node.hear(peer, voucher(&[])));
    node.deliver(&delivery).unwrap();
    source.answer(&mut node);
    assert!(vouches_again(&mut node));
    OTHERS.into_iter().for_each(|peer| node.hear(peer, voucher(&[&delivery])));
    assert!(!vouches_again(&mut node));
}
