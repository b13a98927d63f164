//! A shard follows its peer's validator set from the genesis, with nobody's help.

use neurochain_ledger::Outbox;
use neurochain_shared::{Action, Delivery, DeliveryError, Header, TrustError, ValidatorSet};
use neurochain_testkit::fixture::{Chain, Fixture, STARTING_BALANCE, certify};
use neurochain_testkit::{Audit, LocalNetwork, TransferState};

use crate::support::*;

/// The source has changed its set in blocks 2 to 4, and locked a transfer in block 4.
fn after_three_changes() -> ([Chain; 2], Delivery) {
    let fixture = Fixture::builder().parameters(|rules| rules.epoch_blocks = 1).build();
    let ([mut source, destination], validator) = (two_chains(&fixture), owner(&fixture, 0));
    idle(&mut source);
    act(&mut source, &validator, Action::Stake(nro(1)));
    act(&mut source, &validator, Action::Stake(nro(1)));
    let payment = fixture.user(0, 0).pay(source.state(), fixture.user(1, 0).address, nro(1));
    source.include(&[validator.act(source.state(), Action::Stake(nro(1))), payment]).unwrap();
    let delivery = source.delivery_for(destination.state()).unwrap();
    ([source, destination], delivery)
}

#[test]
fn what_was_outstanding_settles_after_the_whole_set_was_replaced() {
    let successors = ["a", "b", "c", "d"].map(newcomer);
    let fixture = successors.iter().fold(brisk(), |builder, new| builder.fund(new.address, nro(30_000))).build();
    let ([mut source, mut destination], alice, bob) = (two_chains(&fixture), fixture.user(0, 0), fixture.user(1, 0));
    pay(&mut source, &alice, bob.address, nro(1));
    relay(&source, &mut destination);
    relay(&destination, &mut source);
    pay(&mut source, &alice, bob.address, nro(10));
    for (founder, successor) in fixture.validators(0).iter().zip(&successors) {
        let register = registration(&source, successor, nro(10_000));
        act(&mut source, successor, register);
        act(&mut source, &founder.owner, Action::Unbond(founder.stake));
        source.advance(3);
    }
    source.advance(20);
    assert!(source.state().validators().all(|(address, _)| successors.iter().any(|new| new.address == address)));

    quiesce(&mut source, &mut destination);
    assert_eq!(destination.state().trust(0).unwrap().set(), source.state().set());
    assert_eq!(balance(&destination, bob.address), STARTING_BALANCE + nro(1));
    pay(&mut source, &alice, bob.address, nro(100));
    quiesce(&mut source, &mut destination);
    assert_eq!(balance(&destination, bob.address), STARTING_BALANCE + nro(101));
    assert!(Audit::of(&[source.state(), destination.state()]).ok);
}

#[test]
fn transfers_succeed_while_both_sets_change_in_every_block() {
    let mut network = LocalNetwork::from(Fixture::builder().parameters(|rules| rules.epoch_blocks = 1).build());
    let mut transfers = Vec::new();
    // Before the first record of precommits, no key is known to be live.
    [0, 1].into_iter().for_each(|shard| network.advance(shard, 1));
    for shard in [0, 1].repeat(12) {
        network.act(&network.fixture().validators(shard)[0].owner.clone(), Action::Stake(nro(1))).unwrap();
        transfers.push(network.send(&network.user(shard, 0), network.user(1 - shard, 1).address, nro(1)).unwrap());
        network.advance(shard, 1);
    }
    network.settle();
    assert_eq!(network.state(1).position(0).unwrap().trusted_set, 12);
    assert!(transfers.iter().all(|id| network.status(*id).state == TransferState::Credited));
}

#[test]
fn a_header_signed_by_a_retired_set_is_refused() {
    let ([source, mut destination], delivery) = after_three_changes();
    let retired = &source.set_changes()[1].next;
    deliver(&mut destination, &Delivery { outbox: None, ..delivery.clone() });
    let genuine = delivery.outbox.as_ref().unwrap().certified.header.clone();
    let header = Header { height: 4, next_set: retired.id(), ..genuine };
    let mut forged = Delivery { set_changes: vec![], ..delivery };
    forged.outbox.as_mut().unwrap().certified = certify(source.state().network(), &header, retired.members());
    assert_eq!(refused_delivery(&destination, &forged), TrustError::RetiredSet { signed: 2, trusted: 3 }.into());
}

#[test]
fn delivering_the_set_changes_bare_blocks_no_proof_against_the_last_of_them() {
    let ([_, mut destination], delivery) = after_three_changes();
    deliver(&mut destination, &Delivery { outbox: None, ..delivery.clone() });
    let trimmed = delivery.trimmed(destination.state().position(0).unwrap());
    assert_eq!(trimmed.set_changes, []);
    for proof in [delivery, trimmed] {
        assert_eq!(deliver(&mut destination.clone(), &proof).state.channel(0).unwrap().held(), nro(1));
    }
}

#[test]
fn set_changes_come_in_order_with_none_missing() {
    let ([mut source, destination], delivery) = after_three_changes();
    for (picks, expected) in [
        (&[][..], TrustError::MissingSetChange { signed: 2, trusted: 0 }.into()),
        (&[1, 2], TrustError::MissingSetChange { signed: 1, trusted: 0 }.into()),
        (&[0, 2], DeliveryError::SetChangesOutOfOrder),
        (&[0, 0, 1, 2], DeliveryError::SetChangesOutOfOrder),
    ] {
        let set_changes = picks.iter().map(|&at: &usize| delivery.set_changes[at].clone()).collect();
        assert_eq!(refused_delivery(&destination, &Delivery { set_changes, ..delivery.clone() }), expected);
    }
    source.advance(1);
    let all_but_the_last = source.set_changes()[..2].to_vec();
    let (behind, _) = Outbox::of(source.state()).delivery(1, 0, all_but_the_last, source.tip().unwrap()).unwrap();
    assert_eq!(refused_delivery(&destination, &behind), TrustError::MissingSetChange { signed: 3, trusted: 2 }.into());
}

#[test]
fn only_the_set_that_the_header_names_takes_over() {
    let ([_, destination], mut delivery) = after_three_changes();
    let usurpers = destination.state().set().members().to_vec();
    delivery.set_changes[2].next = ValidatorSet::new(3, false, usurpers).unwrap();
    assert_eq!(refused_delivery(&destination, &delivery), TrustError::WrongNextSet.into());
}

#[test]
fn not_even_a_quorum_can_skip_a_sets_number() {
    let ([source, destination], mut delivery) = after_three_changes();
    let signers = delivery.set_changes[1].next.members().to_vec();
    let last = &mut delivery.set_changes[2];
    last.next = ValidatorSet::new(u64::MAX, false, signers.clone()).unwrap();
    let header = Header { next_set: last.next.id(), ..last.certified.header.clone() };
    last.certified = certify(source.state().network(), &header, &signers);
    assert_eq!(refused_delivery(&destination, &Delivery { outbox: None, ..delivery }), TrustError::WrongNextSet.into());
}
