//! The largest of everything fits the limit above it.

use neurochain_ledger::{BlockBuilder, BlockError, TransactionError};
use neurochain_shared::limits::{
    MAX_CERTIFIED_HEADER_BYTES, MAX_NOTES_PER_BLOCK, MAX_SET_CHANGE_BYTES, TRANSACTION_ROOM_BYTES,
};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Action, Address, Amount, CertifiedBlock, Delivery, DeliveryError, Intent, Output, ProtocolVersion, decode, encode,
    encoded_len,
};
use neurochain_testkit::fixture::{Chain, Fixture, Signer, double_sign};

use crate::support::*;

/// Adds the action until the block has no room, and returns how often.
fn fill(block: &mut BlockBuilder, sender: &Signer, action: Action) -> usize {
    let first = sender.act(block.state(), action);
    let fits = |nonce: &u64| {
        let intent = Intent { nonce: *nonce, ..(*first).clone() };
        let next = sender.sign(block.state().network(), intent);
        block.add_transaction(&next).inspect_err(|cause| assert_eq!(*cause, TransactionError::NoRoom)).is_ok()
    };
    (first.nonce..).take_while(fits).count()
}

fn largest_payment(to: Address) -> Action {
    Action::Pay(vec![Output { memo: "m".repeat(128), ..Output::new(to, Amount(1)) }; 256])
}

fn send_full_packet(chain: &mut Chain, sender: &Signer, to: Address) {
    let mut block = chain.begin();
    assert!(fill(&mut block, sender, largest_payment(to)) > 0);
    fill(&mut block, sender, Action::Pay(vec![Output::new(to, Amount(1))]));
    chain.commit(block);
}

#[test]
fn the_largest_sets_and_two_full_packets_from_every_peer_fit_one_message() {
    let fixture = Fixture::builder().shards(3).validators(128).parameters(|rules| rules.epoch_blocks = 1).build();
    let (network, limits, bob) = (fixture.network(), fixture.network().limits(), fixture.user(0, 0));
    let mut destination = fixture.chain(0);
    destination.advance(1);
    for founder in fixture.validators(0) {
        destination.run(founder.consensus_key.public_key(), ProtocolVersion::NEWEST.next());
    }
    let mut block = destination.begin();
    for peer in [1, 2] {
        let mut source = fixture.chain(peer);
        if peer == 1 {
            idle(&mut source);
            act(&mut source, &fixture.validators(peer)[0].owner, Action::Stake(nro(1)));
            assert!(encoded_len(&source.set_changes()[0]) <= MAX_SET_CHANGE_BYTES);
        }
        for _ in 0..2 {
            send_full_packet(&mut source, &fixture.user(peer, 0), bob.address);
        }
        assert!(encoded_len(source.tip().unwrap()) <= MAX_CERTIFIED_HEADER_BYTES);
        let delivery = source.delivery_for(destination.state()).unwrap();
        assert_eq!(delivery.packets().filter(|packet| packet.size() > limits.lock_bytes - 200).count(), 2);
        block.add_delivery(Hashed::new(delivery.clone())).unwrap();
        if peer == 2 {
            assert_eq!(block.add_delivery(Hashed::new(delivery)), Err(BlockError::TooLarge("deliveries")));
        }
    }
    let members = destination.state().set().members().iter();
    let mut outcomes = members.map(|member| block.add_evidence(Hashed::new(double_sign(&network, member, 1))));
    assert_eq!(outcomes.position(|outcome| outcome == Err(BlockError::TooLarge("evidence"))), Some(16));
    let payment = Action::Pay(vec![Output::new(bob.address, Amount(1))]);
    let size = bob.act(block.state(), payment.clone()).size();
    assert_eq!(fill(&mut block, &bob, payment), TRANSACTION_ROOM_BYTES / size);

    let block = destination.commit(block).block;
    assert_eq!(block.body.notes.len(), MAX_NOTES_PER_BLOCK);
    let bytes = encode(&CertifiedBlock { block, certificate: destination.tip().unwrap().certificate.clone() });
    assert!((limits.message_bytes * 99 / 100..=limits.message_bytes).contains(&bytes.len()), "{}", bytes.len());
    assert!(decode::<CertifiedBlock>(&bytes).is_ok());
}

#[test]
fn a_full_packet_to_one_peer_leaves_room_for_the_others() {
    let fixture = Fixture::builder().shards(64).validators(1).users(0).simulated();
    let alice = Signer::user("alice", 0, 64);
    let fixture = fixture.fund(alice.address, nro(1_000)).build();
    let mut block = fixture.chain(0).begin();
    for peer in [1, 2] {
        assert_eq!(fill(&mut block, &alice, largest_payment(fixture.validators(peer)[0].owner.address)), 1);
    }
}

#[test]
fn more_set_changes_than_fit_one_delivery_arrive_over_several() {
    let builder = Fixture::builder().validators(1).stakes_on(0, [nro(10_000); 128]).simulated();
    let fixture = builder.parameters(|rules| (rules.epoch_blocks, rules.relay_timeout_blocks) = (1, 20)).build();
    let ([mut source, mut destination], bob) = (two_chains(&fixture), fixture.user(1, 0));
    for _ in 0..25 {
        act(&mut source, &owner(&fixture, 0), Action::Stake(nro(1)));
    }
    pay(&mut source, &fixture.user(0, 0), bob.address, nro(1));
    let all_at_once = Delivery { source: 0, destination: 1, set_changes: source.set_changes().into(), outbox: None };
    assert!(matches!(destination.state().check_delivery(&all_at_once), Err(DeliveryError::TooLarge { .. })));
    assert_eq!(source.delivery_for(destination.state()).unwrap().outbox, None);
    quiesce(&mut source, &mut destination);
    assert_eq!(balance(&destination, bob.address), nro(1_000_001));
}
