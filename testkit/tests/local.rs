//! The controls of the in-process network.

use neurochain_shared::{DeliveryError, Hash, Intent, Total};
use neurochain_testkit::fixture::{Fixture, STARTING_BALANCE};
use neurochain_testkit::{Action, Amount, Audit, LocalNetwork, Output, RefundReason, TransactionError, TransferState};

type Control = fn(&mut LocalNetwork, u32, u32);

fn nro(amount: u32) -> Amount {
    Amount::from_nro(amount)
}

/// A transfer from shard 0 to shard 1, of which `steps` steps of the relay have been taken in.
fn after_steps(steps: u32) -> (LocalNetwork, Hash) {
    let mut network = LocalNetwork::from(Fixture::new(2, 1));
    let id = network.send(&network.user(0, 0), network.user(1, 0).address, nro(5)).unwrap();
    (0..=steps).for_each(|step| network.advance(step % 2, 1));
    (network, id)
}

/// What the recipient has gained, and what is incoming.
fn received(network: &LocalNetwork) -> (Amount, Total) {
    let account = network.account(network.user(1, 0).address);
    (account.balance - STARTING_BALANCE, account.incoming)
}

#[test]
fn each_step_does_what_the_table_says() {
    use TransferState::{Committed, Credited, Locked};
    let table = [(Locked, 0, 0), (Locked, 0, 5), (Committed, 0, 5), (Committed, 5, 0), (Credited, 5, 0)];
    for (steps, (state, gained, incoming)) in (0..).zip(table) {
        let (network, id) = after_steps(steps);
        assert_eq!((network.status(id).state, received(&network)), (state, (nro(gained), nro(incoming).into())));
    }
}

#[test]
fn a_held_or_dropped_step_refunds_before_the_commit_and_only_delays_after_it() {
    use TransferState::{Committed, Credited, Refunded};
    let outcomes =
        [(Refunded, Refunded, 0), (Refunded, Refunded, 0), (Committed, Credited, 5), (Committed, Credited, 5)];
    for upset in [LocalNetwork::hold as Control, LocalNetwork::drop] {
        for (step, (meanwhile, in_the_end, gained)) in (0..).zip(outcomes) {
            let ((mut network, id), from, to) = (after_steps(step), step % 2, 1 - step % 2);
            upset(&mut network, from, to);
            network.settle();
            assert_eq!(network.status(id).state, meanwhile, "step {step}");
            network.release(from, to);
            network.settle();
            assert_eq!((network.status(id).state, received(&network)), (in_the_end, (nro(gained), Total(0))));
            assert!(network.audit().ok);
        }
    }
}

#[test]
fn what_is_held_arrives_late_and_what_is_dropped_never_does() {
    for (upset, stale) in [(LocalNetwork::hold as Control, 2), (LocalNetwork::drop, 0)] {
        let (mut network, id) = after_steps(0);
        upset(&mut network, 0, 1);
        network.advance(0, 3);
        network.release(0, 1);
        network.settle();
        assert_eq!(network.refused_deliveries(0, 1), vec![DeliveryError::NothingNew; stale]);
        assert_eq!(network.status(id).state, TransferState::Credited);
    }
}

#[test]
fn a_repeated_step_pays_once() {
    for step in 0..4 {
        let ((mut network, id), from, to) = (after_steps(step), step % 2, 1 - step % 2);
        network.repeat(from, to);
        network.settle();
        let refused = network.refused_deliveries(from, to).len();
        network.advance(to, 2);
        assert!(refused > 0);
        assert_eq!(network.refused_deliveries(from, to), vec![DeliveryError::NothingNew; refused + 2]);
        assert_eq!((network.status(id).state, received(&network)), (TransferState::Credited, (nro(5), Total(0))));
    }
}

#[test]
fn a_status_tells_each_outputs_end() {
    let mut network = LocalNetwork::from(Fixture::new(3, 1));
    network.drop(0, 2);
    let outputs = [0, 1, 2].map(|shard| Output::new(network.user(shard, 1).address, nro(1)));
    let id = network.act(&network.user(0, 0), Action::Pay(outputs.into())).unwrap();
    assert_eq!(network.status(id).state, TransferState::Pending);
    network.settle();
    let status = network.status(id);
    let ends: Vec<_> = status.outputs.iter().map(|it| (it.deadline_height, it.settled_height, it.reason)).collect();
    assert_eq!((status.state, status.height), (TransferState::Mixed, Some(1)));
    assert_eq!(
        ends,
        [(None, Some(1), None), (Some(11), Some(2), None), (Some(11), Some(11), Some(RefundReason::Timeout))]
    );
}

#[test]
fn a_full_channel_is_the_reason_for_its_refunds() {
    let mut network = LocalNetwork::from(Fixture::builder().validators(1).simulated().build());
    let mut reason_after_a_block = || {
        let id = network.send(&network.user(0, 0), network.user(1, 0).address, nro(1)).unwrap();
        network.advance(0, 1);
        network.status(id).outputs[0].reason
    };
    assert_eq!((1..100).find(|_| reason_after_a_block() == Some(RefundReason::Backlog)), Some(65));
}

#[test]
fn only_the_advanced_shard_moves_and_a_clone_takes_its_own_course() {
    let (mut network, id) = after_steps(0);
    let mut clone = network.clone();
    network.advance(0, 10);
    clone.settle();
    assert_eq!([0, 1].map(|shard| network.height(shard)), [11, 0]);
    assert_eq!([network, clone].map(|it| it.status(id).state), [TransferState::Refunded, TransferState::Credited]);
}

#[test]
fn transactions_wait_in_any_order_and_count_once() {
    let mut network = LocalNetwork::from(Fixture::new(2, 1));
    let (alice, bob) = (network.user(0, 0), network.user(1, 0));
    let intent = alice.intent(network.state(0), Action::Pay(vec![Output::new(bob.address, nro(1))]));
    let signed = [2, 0].map(|nonce| alice.sign(&network.fixture().network(), Intent { nonce, ..intent.clone() }));
    for _ in 0..2 {
        for transaction in signed.iter().chain(&signed) {
            assert_eq!(network.submit(transaction.clone()), Ok(transaction.id()));
        }
        network.settle();
    }
    assert_eq!(received(&network).0, nro(1));
    network.send(&alice, bob.address, nro(10)).unwrap();
    network.settle();
    assert_eq!(received(&network).0, nro(12), "the next payment takes the nonce that was missing");
}

#[test]
fn a_transaction_that_cannot_pay_is_refused_at_once_or_says_why_later() {
    let mut network = LocalNetwork::from(Fixture::new(2, 1));
    let (alice, bob) = (network.user(0, 0), network.user(1, 0));
    network.send(&alice, bob.address, nro(600_000)).unwrap();
    assert!(matches!(
        network.send(&alice, bob.address, nro(600_000)),
        Err(TransactionError::InsufficientBalance { .. })
    ));
    assert_eq!(network.act(&bob, Action::Stake(nro(1))), Err(TransactionError::NotRegistered(bob.address)));

    let intent = bob.intent(network.state(1), Action::Pay(vec![Output::new(alice.address, nro(1))]));
    let stuck = bob.sign(&network.fixture().network(), Intent { nonce: 1, last_valid_height: Some(1), ..intent });
    let id = network.submit(stuck).unwrap();
    network.advance(1, 2);
    assert_eq!(network.status(id).state, TransferState::Expired);
    assert_eq!(network.rejection(id), Some(&TransactionError::Expired { last_valid_height: 1, height: 2 }));
}

#[test]
fn the_audit_notices_a_transfer_that_is_both_refunded_and_credited() {
    let [(mut refunded, _), (credited, _)] = [0, 3].map(after_steps);
    refunded.advance(0, 10);
    assert!(!Audit::of(&[refunded.state(0), credited.state(1)]).ok);
}
