//! Each signature costs a node one verification, and that falls on its workers.

use neurochain_ledger::BlockBuilder;
use neurochain_node::ingress::Origin;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Block, Delivery, DeliveryError, take_stand_in_verifications as verifications};
use neurochain_testkit::fixture::Chain;

use crate::rig::*;

/// The signatures in each certificate of the other shard.
const CERTIFICATE: usize = 4;

/// A node of shard 0, and shard 1 with two packets for it.
fn with_source() -> (Shard, Node, Chain) {
    let shard = Shard::of(Fixture::builder().shards(2).validators(4).simulated().build(), 0);
    let (node, mut source) = (Node::join(&shard, US), shard.fixture.chain(1));
    (0..2).for_each(|_| send(&shard, &mut source));
    (shard, node, source)
}

fn send(shard: &Shard, source: &mut Chain) {
    source.include(&[shard.fixture.user(1, 0).pay(source.state(), shard.member(0).address, Amount(1))]).unwrap();
}

fn block_with(shard: &Shard, delivery: &Delivery) -> Block {
    let last_commit = shard.decided.last().map(|last| Hashed::new(last.certificate.clone()));
    let mut builder = BlockBuilder::new(&shard.state, 0, last_commit).unwrap();
    builder.add_delivery(Hashed::new(delivery.clone())).unwrap();
    builder.finish(START_MS).block().clone()
}

/// The verifications that a message costs the workers, and then the consensus thread.
fn cost(node: &mut Node, message: Message) -> (usize, usize) {
    verifications();
    let admitted = node.ingress.admit_message(node.replica.state(), Origin::Member, message).unwrap();
    let on_workers = verifications();
    admitted.into_iter().for_each(|message| node.hear(0, message));
    (on_workers, verifications())
}

fn proposed(shard: &Shard, block: &Block) -> Message {
    Message::Proposal(Box::new(shard.proposal(block)))
}

#[test]
fn a_certificate_is_verified_once_from_the_relayer_to_the_block_also_when_it_is_trimmed() {
    let (mut shard, mut node, source) = with_source();
    let whole = source.delivery_for(&shard.state).unwrap();
    let mut first_packet = whole.clone();
    first_packet.outbox.as_mut().unwrap().packets.truncate(1);
    verifications();
    node.deliver(&whole).unwrap();
    assert_eq!(verifications(), CERTIFICATE);
    assert_eq!(cost(&mut node, Message::Delivery { height: 1, delivery: Hashed::new(whole.clone()) }), (0, 0));

    let decided = shard.decide(&block_with(&shard, &first_packet), &OTHERS);
    assert_eq!(cost(&mut node, decided), (0, OTHERS.len()), "only the block's own certificate");
    let trimmed = whole.trimmed(shard.state.position(1).unwrap());
    assert!(node.replica.mempool().deliveries.iter().map(|held| &**held).eq([&trimmed]));

    let block = block_with(&shard, &trimmed);
    assert_eq!(cost(&mut node, proposed(&shard, &block)), (0, 1), "only the proposal: its last commit is known");
    assert!(node.has_cast(2, 0, Step::Prevote, Some(&block)));
}

#[test]
fn a_certificate_that_first_comes_in_a_proposal_or_a_block_is_verified_on_the_workers() {
    let (shard, mut node, source) = with_source();
    let block = block_with(&shard, &source.delivery_for(&shard.state).unwrap());
    assert_eq!(cost(&mut node, proposed(&shard, &block)), (CERTIFICATE, 1));
    assert!(node.has_cast(1, 0, Step::Prevote, Some(&block)));

    let (mut behind, decided) = (Node::join(&shard, US), shard.clone().decide(&block, &OTHERS));
    assert_eq!((cost(&mut behind, decided), behind.height()), ((CERTIFICATE, OTHERS.len()), 1));
}

#[test]
fn a_proposer_verifies_nothing_in_its_own_block_again() {
    let shard = Shard::of(Fixture::builder().shards(2).validators(1).simulated().build(), 0);
    let (mut node, mut source) = (Node::join(&shard, 0), shard.fixture.chain(1));
    send(&shard, &mut source);
    node.deliver(&source.delivery_for(&shard.state).unwrap()).unwrap();
    node.submit(&[shard.payment(0)]);
    verifications();
    node.wait(BLOCK_WAIT);
    let body = &node.decided[0].committed.block.body;
    assert_eq!((body.deliveries.len(), body.transactions.len(), verifications()), (1, 1, 0));
}

#[test]
fn a_verified_certificate_vouches_for_no_other_signatures() {
    let (shard, mut node, source) = with_source();
    let honest = source.delivery_for(&shard.state).unwrap();
    let (mut forged, mut block) = (honest.clone(), block_with(&shard, &honest));
    let signatures = &mut forged.outbox.as_mut().unwrap().certified.certificate.signatures;
    signatures[0].signature = signatures[1].signature.clone();
    node.deliver(&honest).unwrap();
    assert!(matches!(node.deliver(&forged), Err(DeliveryError::Trust(_))));

    block.body.deliveries = vec![Hashed::new(forged)];
    block.header.tx_root = block.body.root();
    cost(&mut node, proposed(&shard, &block));
    assert!(node.has_cast(1, 0, Step::Prevote, None));
}

#[test]
fn a_verified_delivery_goes_stale_when_its_set_is_retired() {
    let (mut shard, node, mut source) = with_source();
    let old = Hashed::new(source.delivery_for(&shard.state).unwrap());
    let verified = node.ingress.admit_delivery(&shard.state, &old).unwrap();
    let owner = &shard.fixture.validators(1)[0].owner;
    source.include(&[owner.act(source.state(), Action::Stake(Amount(1)))]).unwrap();
    while source.set_changes().is_empty() {
        source.advance(1);
    }
    let change = Delivery { outbox: None, ..source.delivery_for(&shard.state).unwrap() };
    shard.decide(&block_with(&shard, &change), &OTHERS);
    assert!(matches!(shard.state.check_verified_delivery(&verified), Err(DeliveryError::Trust(_))));
}
