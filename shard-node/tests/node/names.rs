//! Proposals that name their deliveries and the previous block's precommits.

use std::time::Instant;

use neurochain_ledger::BlockBuilder;
use neurochain_node::ingress::Origin;
use neurochain_node::message::ProposalMessage;
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Block, Delivery, VoteKind, decode, encode, encoded_len};
use neurochain_testkit::fixture::Chain;

use crate::rig::*;

/// Shard 0 after block 1, whose precommits are worth naming, and a chain for each other shard.
struct Scene {
    shard: Shard,
    first: Shard,
    sources: Vec<Chain>,
    signers: Vec<usize>,
    /// Neither proposes block 2.
    places: [usize; 2],
}

impl Scene {
    fn of(fixture: Fixture) -> Self {
        let sources = (1..fixture.network().shards).map(|source| fixture.chain(source)).collect();
        let first = Shard::of(fixture, 0);
        let (mut shard, size) = (first.clone(), first.state.set().members().len());
        let proposers = [1, 2].map(|height| first.state.set().proposer(height, 0).address);
        let mut others = (1..size).rev().filter(|place| !proposers.contains(&first.member(*place).address));
        let places = [(); 2].map(|()| others.next().unwrap());
        let signers: Vec<_> = (0..size).filter(|place| !places.contains(place)).collect();
        shard.decide(&first.block(0), &signers);
        Self { shard, first, sources, signers, places }
    }

    fn small() -> Self {
        Self::of(Fixture::builder().shards(3).validators(10).simulated().build())
    }

    /// A node that has decided block 1 by these precommits.
    fn node(&self, which: usize, signers: &[usize]) -> Node {
        let mut node = Node::join(&self.first, self.places[which]);
        node.hear(0, Message::Block(Box::new(self.first.certify(&self.first.block(0), signers))));
        node
    }

    /// One more transfer from each other shard, signed by the least quorum.
    fn deliveries(&mut self) -> Vec<Delivery> {
        let Shard { fixture, state, .. } = &self.shard;
        let deliver = |source: &mut Chain| {
            let (mut block, set) = (source.begin(), source.state().set().clone());
            let payer = fixture.user(source.state().shard(), 0);
            block.add_transaction(&payer.pay(source.state(), fixture.user(0, 0).address, Amount(1))).unwrap();
            let quorum = &set.members()[..set.members().len() * 2 / 3 + 1];
            source.commit_signed_by(block, |member| quorum.contains(member));
            source.delivery_for(state).unwrap()
        };
        self.sources.iter_mut().map(deliver).collect()
    }

    fn block(&self, deliveries: &[Delivery]) -> Block {
        let last_commit = Hashed::new(self.shard.decided[0].certificate.clone());
        let mut builder = BlockBuilder::new(&self.shard.state, 0, Some(last_commit)).unwrap();
        deliveries.iter().for_each(|delivery| builder.add_delivery(Hashed::new(delivery.clone())).unwrap());
        builder.finish(START_MS).block().clone()
    }

    fn named(&self, block: &Block) -> ProposalMessage {
        let mut message = self.shard.proposal(block);
        message.names = neurochain_node::message::Names::take_if_large(&mut message.compact);
        message
    }
}

fn last_request(node: &Node) -> Option<Message> {
    node.messages().rfind(|message| matches!(message, Message::GetProposal { .. })).cloned()
}

#[test]
fn a_node_that_has_the_parts_votes_without_asking_also_if_stronger_deliveries_have_displaced_them() {
    let mut scene = Scene::small();
    let (older, newer) = (scene.deliveries(), scene.deliveries());
    let (mut node, block) = (scene.node(0, &scene.signers), scene.block(&older));
    older.iter().chain(&newer).for_each(|delivery| node.deliver(delivery).unwrap());
    let proposal = scene.named(&block);
    assert_eq!((&proposal.compact.last_commit, proposal.compact.deliveries.len()), (&None, 0));
    node.hear_proposal(proposal);
    assert!(node.has_cast(2, 0, Step::Prevote, Some(&block)) && last_request(&node).is_none());
}

#[test]
fn a_node_that_lacks_a_part_asks_at_once_and_gets_no_delivery_that_it_has() {
    let mut scene = Scene::small();
    let deliveries = scene.deliveries();
    let block = scene.block(&deliveries);
    let mut holder = scene.node(0, &scene.signers);
    holder.hear_proposal(scene.shard.proposal(&block));
    for (held, signers) in [(1, &scene.signers[..]), (2, &scene.signers[1..])] {
        let mut node = scene.node(1, signers);
        deliveries.iter().rev().take(held).for_each(|delivery| node.deliver(delivery).unwrap());
        node.hear_proposal(scene.named(&block));
        holder.hear(0, last_request(&node).unwrap());
        let answer = holder.last_proposal().unwrap();
        let enclosed = answer.compact.deliveries.iter().map(Leaf::leaf_hash);
        assert!(enclosed.eq(deliveries[..2 - held].iter().map(Leaf::leaf_hash)));
        node.hear_proposal(answer);
        assert!(node.has_cast(2, 0, Step::Prevote, Some(&block)));
    }
}

#[test]
fn false_names_from_one_peer_do_not_spoil_the_proposal() {
    let mut scene = Scene::small();
    let deliveries = scene.deliveries();
    let (mut node, block) = (scene.node(0, &scene.signers), scene.block(&deliveries));
    deliveries.iter().for_each(|delivery| node.deliver(delivery).unwrap());
    let (honest, names) = (scene.named(&block), encode(&scene.named(&block).names));
    for at in 0..names.len() {
        let mut bytes = names.clone();
        bytes[at] ^= 1;
        decode(&bytes).into_iter().for_each(|names| node.hear_proposal(ProposalMessage { names, ..honest.clone() }));
    }
    assert!(node.signed().iter().all(|(height, ..)| *height < 2));
    node.hear_proposal(honest);
    assert!(node.has_cast(2, 0, Step::Prevote, Some(&block)));
}

/// docs/performance.md has the figures.
#[test]
#[ignore = "a measurement"]
fn one_node_takes_in_a_block_of_64_shards_with_100_validators() {
    let mut scene = Scene::of(Fixture::builder().shards(64).validators(100).users(1).build());
    let deliveries = scene.deliveries();
    let (mut node, block) = (scene.node(0, &scene.signers), scene.block(&deliveries));
    let proposal = Message::Proposal(Box::new(scene.named(&block)));
    println!(
        "proposal: {} bytes, and {} without names",
        encoded_len(&proposal),
        encoded_len(&scene.shard.proposal(&block))
    );
    let votes =
        |kind| scene.shard.votes(&scene.signers, kind, 0, Some(&block)).into_iter().map(Message::Vote).collect();
    let gossip =
        deliveries.into_iter().map(|delivery| Message::Delivery { height: 2, delivery: Hashed::new(delivery) });
    let steps: [(_, Vec<_>); 4] = [
        ("deliveries", gossip.collect()),
        ("proposal", vec![proposal]),
        ("prevotes", votes(VoteKind::Prevote)),
        ("precommits", votes(VoteKind::Precommit)),
    ];
    for (step, messages) in steps {
        let (frames, began): (Vec<_>, _) = (messages.iter().map(encode).collect(), Instant::now());
        let admit =
            |frame: &Vec<u8>| node.ingress.admit_message(node.replica.state(), Origin::Member, decode(frame).unwrap());
        let admitted: Vec<_> = frames.iter().flat_map(|frame| admit(frame).unwrap()).collect();
        let on_workers = began.elapsed();
        admitted.into_iter().for_each(|message| node.hear(0, message));
        let bytes: usize = frames.iter().map(Vec::len).sum();
        println!(
            "{step}: {bytes} bytes, {on_workers:.0?} on workers, {:.0?} on the replica",
            began.elapsed() - on_workers
        );
    }
    assert_eq!(node.height(), 2);
}
