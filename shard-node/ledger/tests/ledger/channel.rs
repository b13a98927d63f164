//! Transfers between honest shards, with a relayer that may be late, absent or lying.

use neurochain_shared::{
    Account, Action, Amount, Delivery, DeliveryError, Event, Output, Total, TrustError, decode, encode,
};
use neurochain_testkit::Audit;
use neurochain_testkit::fixture::{Chain, Fixture, STARTING_BALANCE, Signer};

use crate::support::*;

const AMOUNT: Amount = Amount::from_nro(5);
const UNTOUCHED: Account = Account { balance: STARTING_BALANCE, nonce: 0, locked: Amount::ZERO, incoming: Total(0) };

/// Alice, on the source, has locked [`AMOUNT`] for Bob in block 1.
fn locked(fixture: &Fixture) -> ([Chain; 2], Signer, Signer) {
    let ([mut source, destination], alice, bob) = (two_chains(fixture), fixture.user(0, 0), fixture.user(1, 0));
    pay(&mut source, &alice, bob.address, AMOUNT);
    ([source, destination], alice, bob)
}

#[track_caller]
fn assert_audit(source: &Chain, destination: &Chain, in_flight: Amount) {
    let audit = Audit::of(&[source.state(), destination.state()]);
    assert!(audit.ok && audit.in_flight == in_flight.into(), "{audit:?}");
}

#[test]
fn a_transfer_is_locked_prepared_committed_and_credited() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 4));
    let debited = Account { balance: STARTING_BALANCE - AMOUNT - FEE, nonce: 1, ..UNTOUCHED };
    assert_eq!(source.state().account(&alice.address), Account { locked: AMOUNT, ..debited });

    assert_eq!(relay(&source, &mut destination).events, [Event::Prepared { counterparty: 0, sequence: 1 }]);
    assert_eq!(destination.state().account(&bob.address), Account { incoming: AMOUNT.into(), ..UNTOUCHED });
    assert_audit(&source, &destination, Amount::ZERO);

    assert_eq!(relay(&destination, &mut source).events, [Event::Committed { counterparty: 1, sequence: 1 }]);
    assert_eq!(source.state().account(&alice.address), debited);
    assert_audit(&source, &destination, AMOUNT);

    let events = relay(&source, &mut destination).events;
    assert!(matches!(&events[..], [Event::Credited { transfer, counterparty: 0 }] if transfer.from == alice.address));
    assert_eq!(destination.state().account(&bob.address), Account { balance: STARTING_BALANCE + AMOUNT, ..UNTOUCHED });

    assert_eq!(relay(&destination, &mut source).events, [Event::Delivered { counterparty: 1, sequence: 1 }]);
    assert_eq!((source.delivery_for(destination.state()), destination.delivery_for(source.state())), (None, None));
    assert_audit(&source, &destination, Amount::ZERO);
}

#[test]
fn the_refund_comes_in_exactly_the_tenth_block_and_keeps_the_fee() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
    advance_to(&mut source, 10);
    assert_eq!(source.state().account(&alice.address).locked, AMOUNT);
    assert!(matches!(idle(&mut source).events[..], [Event::Refunded { counterparty: 1, sequence: 1, .. }]));
    let refunded = Account { balance: STARTING_BALANCE - FEE, nonce: 1, ..UNTOUCHED };
    assert_eq!(source.state().account(&alice.address), refunded);

    let events = relay(&source, &mut destination).events;
    assert_eq!(
        events,
        [Event::Prepared { counterparty: 0, sequence: 1 }, Event::Dropped { counterparty: 0, sequence: 1 }]
    );
    assert_eq!(relay(&destination, &mut source).events, []);
    assert_eq!(destination.state().account(&bob.address), UNTOUCHED);
    assert_eq!(source.state().channel(1).unwrap().refunded_total, AMOUNT.into());
    assert_audit(&source, &destination, Amount::ZERO);
}

#[test]
fn a_proof_in_the_tenth_block_commits_and_one_in_the_eleventh_does_not() {
    for (blocks_after_lock, moved) in [(10, AMOUNT), (11, Amount::ZERO)] {
        let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
        relay(&source, &mut destination);
        source.advance(blocks_after_lock - 1);
        relay(&destination, &mut source);
        quiesce(&mut source, &mut destination);
        assert_eq!(balance(&source, alice.address), STARTING_BALANCE - FEE - moved);
        let expected = Account { balance: STARTING_BALANCE + moved, ..UNTOUCHED };
        assert_eq!(destination.state().account(&bob.address), expected);
        assert_audit(&source, &destination, Amount::ZERO);
    }
}

#[test]
fn a_cursor_commits_only_the_packets_that_it_covers() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
    relay(&source, &mut destination);
    pay(&mut source, &alice, bob.address, nro(7));
    relay(&destination, &mut source);
    assert_eq!(source.state().account(&alice.address).locked, nro(7));
    source.advance(20);
    quiesce(&mut source, &mut destination);
    assert_eq!(balance(&destination, bob.address), STARTING_BALANCE + AMOUNT);
}

#[test]
fn a_hold_is_not_spendable_and_waits_for_its_verdict_however_long() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
    relay(&source, &mut destination);
    relay(&destination, &mut source);
    destination.advance(30);
    source.advance(30);
    let with_the_hold = bob.pay(destination.state(), alice.address, STARTING_BALANCE);
    assert_eq!(refused(&destination, &with_the_hold).code(), "insufficient_balance");
    relay(&source, &mut destination);
    destination.include(&[with_the_hold]).unwrap();
}

#[test]
fn a_backlog_of_64_packets_bounces_new_outputs_until_it_drains() {
    let fixture = Fixture::builder().validators(1).simulated().build();
    let ([mut source, mut destination], alice, bob) = locked(&fixture);
    for _ in 2..=64 {
        assert!(matches!(pay(&mut source, &alice, bob.address, AMOUNT).events[1], Event::Locked { .. }));
    }
    let neighbour = fixture.user(0, 1).address;
    let both = Action::Pay(vec![Output::new(bob.address, AMOUNT), Output::new(neighbour, AMOUNT)]);
    assert!(matches!(
        act(&mut source, &alice, both).events[1..3],
        [Event::Bounced { counterparty: 1, .. }, Event::Paid(_)]
    ));
    source.advance(20);
    assert_eq!(source.state().channel(1).unwrap().outstanding_packets(), 64 + 10);
    assert_eq!(source.state().channel(1).unwrap().refunded_total, nro(65 * 5).into());
    assert_eq!(balance(&source, alice.address), STARTING_BALANCE - AMOUNT - Amount(64 * 1_000 + 1_100));

    quiesce(&mut source, &mut destination);
    assert_eq!(destination.state().account(&bob.address), UNTOUCHED);
    pay(&mut source, &alice, bob.address, AMOUNT);
    quiesce(&mut source, &mut destination);
    assert_eq!(balance(&destination, bob.address), STARTING_BALANCE + AMOUNT);
    assert_audit(&source, &destination, Amount::ZERO);
}

#[test]
fn a_replay_is_refused_and_an_overlap_counts_once() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
    let lock = source.delivery_for(destination.state()).unwrap();
    pay(&mut source, &alice, bob.address, AMOUNT);
    let both_locks = source.delivery_for(destination.state()).unwrap();
    deliver(&mut destination, &lock);
    assert_eq!(refused_delivery(&destination, &lock), DeliveryError::NothingNew);
    assert_eq!(deliver(&mut destination, &both_locks).events, [Event::Prepared { counterparty: 0, sequence: 2 }]);
    relay(&destination, &mut source);
    let verdicts = source.delivery_for(destination.state()).unwrap();
    quiesce(&mut source, &mut destination);
    for old in [lock, both_locks, verdicts] {
        assert_eq!(refused_delivery(&destination, &old), DeliveryError::NothingNew);
    }
    assert_eq!(destination.state().account(&bob.address), Account { balance: nro(1_000_010), ..UNTOUCHED });
}

#[test]
fn a_gap_is_refused() {
    let ([mut source, destination], alice, bob) = locked(&Fixture::new(2, 1));
    pay(&mut source, &alice, bob.address, AMOUNT);
    pay(&mut source, &alice, bob.address, AMOUNT);
    let whole = source.delivery_for(destination.state()).unwrap();
    for (picks, expected, found) in [(&[1, 2][..], 1, 2), (&[0, 2], 2, 3), (&[0, 0], 2, 1), (&[1, 0], 1, 2)] {
        let mut gapped = whole.clone();
        let packets = &mut gapped.outbox.as_mut().unwrap().packets;
        *packets = picks.iter().map(|&at: &usize| packets[at].clone()).collect();
        assert_eq!(refused_delivery(&destination, &gapped), DeliveryError::Gap { expected, found });
    }
}

#[test]
fn a_delivery_counts_only_on_its_own_channel_and_network() {
    let fixture = Fixture::new(3, 1);
    let ([source, destination], ..) = locked(&fixture);
    let (bystander, delivery) = (fixture.chain(2), source.delivery_for(destination.state()).unwrap());
    let relabelled = |source, destination| Delivery { source, destination, ..delivery.clone() };
    assert_eq!(refused_delivery(&bystander, &delivery), DeliveryError::WrongDestination { meant: 1, here: 2 });
    assert_eq!(refused_delivery(&bystander, &relabelled(0, 2)), DeliveryError::WrongChannel);
    assert_eq!(refused_delivery(&destination, &relabelled(2, 1)), DeliveryError::WrongChannel);
    for unknown in [1, 3] {
        assert_eq!(refused_delivery(&destination, &relabelled(unknown, 1)), DeliveryError::UnknownSource(unknown));
    }
    let twin = Fixture::builder().name("other").shards(3).validators(1).build().chain(1);
    assert!(matches!(refused_delivery(&twin, &delivery), DeliveryError::Trust(TrustError::Certificate(_))));
}

#[test]
fn another_channels_true_leaves_prove_nothing_here() {
    let fixture = Fixture::new(3, 1);
    let ([mut source, mut destination], alice, _) = locked(&fixture);
    let mut bystander = fixture.chain(2);
    pay(&mut source, &alice, fixture.user(2, 0).address, AMOUNT);
    let mut stolen_packet = source.delivery_for(bystander.state()).unwrap();
    stolen_packet.outbox.as_mut().unwrap().packets =
        source.delivery_for(destination.state()).unwrap().outbox.unwrap().packets;
    assert_eq!(refused_delivery(&bystander, &stolen_packet), DeliveryError::WrongChannel);

    // Shard 1 has shard 2's first packet, and not shard 0's.
    pay(&mut bystander, &fixture.user(2, 0), fixture.user(1, 0).address, AMOUNT);
    relay(&bystander, &mut destination);
    let stolen_cursor = Delivery { destination: 0, ..destination.delivery_for(bystander.state()).unwrap() };
    assert_eq!(refused_delivery(&source, &stolen_cursor), DeliveryError::WrongChannel);
}

#[test]
fn no_byte_of_a_delivery_can_be_changed() {
    let fixture = Fixture::builder().validators(1).parameters(|rules| rules.epoch_blocks = 1).build();
    let ([mut source, mut destination], alice, bob) = locked(&fixture);
    pay(&mut destination, &bob, alice.address, AMOUNT);
    relay(&source, &mut destination);
    relay(&destination, &mut source);
    act(&mut source, &owner(&fixture, 0), Action::Stake(nro(1)));
    act(&mut source, &alice, Action::Pay(vec![Output { memo: "rent".into(), ..Output::new(bob.address, AMOUNT) }]));
    let delivery = source.delivery_for(destination.state()).unwrap();
    assert_eq!((delivery.set_changes.len(), delivery.packets().count()), (1, 2));
    assert!(destination.state().check_delivery(&delivery).is_ok());

    let mut bytes = encode(&delivery);
    for at in 0..bytes.len() {
        let bit = 1 << (at % 8);
        bytes[at] ^= bit;
        let accepted = decode(&bytes).is_ok_and(|changed| destination.state().check_delivery(&changed).is_ok());
        assert!(!accepted, "byte {at} of {}", bytes.len());
        bytes[at] ^= bit;
    }
}

#[test]
fn a_delivery_needs_a_quorum_but_one_that_advances_nothing_costs_no_signature() {
    let ([source, mut destination], ..) = locked(&Fixture::new(2, 3));
    let delivery = source.delivery_for(destination.state()).unwrap();
    let mut thin = delivery.clone();
    thin.outbox.as_mut().unwrap().certified.certificate.signatures.pop();
    assert!(refused_delivery(&destination, &thin).to_string().contains("a quorum needs 40000000001"));
    deliver(&mut destination, &delivery);
    assert_eq!(refused_delivery(&destination, &thin), DeliveryError::NothingNew);
}

#[test]
fn a_late_proof_for_a_refunded_packet_commits_no_later_one() {
    let ([mut source, mut destination], alice, bob) = locked(&Fixture::new(2, 1));
    relay(&source, &mut destination);
    source.advance(10);
    pay(&mut source, &alice, bob.address, nro(7));
    assert_eq!(relay(&destination, &mut source).events, []);
    assert_eq!(source.state().account(&alice.address).locked, nro(7));
}
