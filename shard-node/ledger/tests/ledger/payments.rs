//! Payments within a shard: balances, nonces, keys, fees and the reward pool.

use neurochain_ledger::{TransactionError, Treasury};
use neurochain_shared::{Action, Amount, DomainError, Event, Intent, Output, RewardKind, Total, Transaction};
use neurochain_testkit::fixture::{self, Chain, Fixture, STARTING_BALANCE, Signer};

use crate::support::*;

fn start() -> (Chain, Signer, Signer) {
    let fixture = Fixture::new(2, 1);
    (fixture.chain(0), fixture.user(0, 0), fixture.user(0, 1))
}

/// A payment of 1 uNRO to the sender itself, changed before it is signed.
fn changed(chain: &Chain, sender: &Signer, change: impl FnOnce(&mut Intent)) -> Transaction {
    let mut intent = sender.intent(chain.state(), Action::Pay(vec![Output::new(sender.address, Amount(1))]));
    change(&mut intent);
    sender.sign(chain.state().network(), intent)
}

#[test]
fn one_signature_pays_many_outputs() {
    let (mut chain, alice, bob) = start();
    let carol = fixture::address("carol", 0, 2);
    let mut outputs = vec![Output::new(bob.address, nro(1)); 254];
    outputs.push(Output::new(alice.address, nro(9)));
    outputs.push(Output { memo: "rent".into(), ..Output::new(carol, Amount(7)) });
    let events = act(&mut chain, &alice, Action::Pay(outputs)).events;

    let fee = Amount(900 + 256 * 100 + 4);
    assert_eq!(balance(&chain, alice.address), STARTING_BALANCE - nro(254) - Amount(7) - fee);
    assert_eq!(balance(&chain, bob.address), STARTING_BALANCE + nro(254));
    assert_eq!(balance(&chain, carol), Amount(7));
    assert_eq!(chain.state().account(&alice.address).nonce, 1);
    assert!(matches!(&events[256], Event::Paid(last) if (last.output, last.to, &*last.memo) == (255, carol, "rent")));
    assert_eq!(chain.state().check_books(), Ok(()));
}

#[test]
fn a_balance_can_be_spent_to_the_last_unro_and_no_further() {
    let (mut chain, alice, bob) = start();
    let all = STARTING_BALANCE - FEE;
    let short = |needed| TransactionError::InsufficientBalance { needed, available: STARTING_BALANCE };
    let too_much = alice.pay(chain.state(), bob.address, all + Amount(1));
    assert_eq!(refused(&chain, &too_much), short(Total::from(STARTING_BALANCE) + Total(1)));
    let wrapping = Action::Pay(vec![Output::new(bob.address, Amount(1 << 63)); 2]);
    assert_eq!(refused_action(&chain, &alice, wrapping), short(Total((1 << 64) + 1_100)));
    assert_eq!(refused(&chain, &changed(&chain, &alice, |intent| intent.fee.0 = u64::MAX)), short(Total(1 << 64)));

    let first = alice.pay(chain.state(), bob.address, all);
    let second = changed(&chain, &alice, |intent| intent.nonce = 1);
    let spent = TransactionError::InsufficientBalance { needed: Total(1_001), available: Amount::ZERO };
    assert_eq!(chain.include(&[first.clone(), second]).err(), Some(spent));
    chain.include(std::slice::from_ref(&first)).unwrap();
    assert_eq!(balance(&chain, alice.address), Amount::ZERO);
    // An emptied account keeps its nonce, or funding it again would let the payment be replayed.
    assert_eq!(refused(&chain, &first), TransactionError::NonceUsed { nonce: 0, next: 1 });
}

#[test]
fn nonces_run_in_order_and_once_each() {
    let (mut chain, alice, _) = start();
    let [first, second, third] = [0, 1, 2].map(|nonce| changed(&chain, &alice, |intent| intent.nonce = nonce));
    assert_eq!(refused(&chain, &second), TransactionError::NonceAhead { nonce: 1, next: 0 });
    let signature = alice.key.sign_hedged(&first.signing_bytes(), &[1; 32]);
    let signed_again = Transaction::new((*first).clone(), first.public_key().cloned(), signature).unwrap();
    assert_eq!(
        chain.include(&[first.clone(), signed_again]).err(),
        Some(TransactionError::NonceUsed { nonce: 0, next: 1 })
    );
    chain.include(&[first, second.clone()]).unwrap();
    assert_eq!(refused(&chain, &second), TransactionError::NonceUsed { nonce: 1, next: 2 });
    chain.include(&[third]).unwrap();
}

#[test]
fn the_key_may_be_left_out_once_it_is_on_chain() {
    let (mut chain, alice, bob) = start();
    let first = alice.pay(chain.state(), bob.address, nro(1));
    assert_eq!(refused(&chain, &first.without_key()), TransactionError::KeyMissing(alice.address));
    chain.include(&[first]).unwrap();
    chain.include(&[alice.pay(chain.state(), bob.address, nro(1)).without_key()]).unwrap();
    pay(&mut chain, &alice, bob.address, nro(1));
    assert_eq!(balance(&chain, bob.address), STARTING_BALANCE + nro(3));
}

#[test]
fn only_the_senders_signature_over_these_very_bytes_counts() {
    let (mut chain, alice, bob) = start();
    pay(&mut chain, &alice, bob.address, nro(1));
    let signed = alice.pay(chain.state(), bob.address, nro(1));
    let altered = (*alice.pay(chain.state(), bob.address, nro(2))).clone();
    let by_bob = bob.key.sign_hedged(&signed.signing_bytes(), &[0; 32]);
    for (intent, signature) in [(altered, signed.signature().clone()), ((*signed).clone(), by_bob)] {
        for key in [None, signed.public_key().cloned()] {
            let forged = Transaction::new(intent.clone(), key, signature.clone()).unwrap();
            assert_eq!(refused(&chain, &forged), TransactionError::BadSignature(alice.address));
        }
    }
}

#[test]
fn a_transaction_of_another_shard_or_network_is_refused() {
    let (chain, alice, _) = start();
    let stranger = Signer::user("user 0", 1, 2);
    let rejection = refused(&chain, &stranger.pay(chain.state(), alice.address, nro(1)));
    assert_eq!(rejection, TransactionError::WrongShard { sender: stranger.address, home: 1, here: 0 });
    assert!(rejection.to_string().contains("send it to shard 1"));
    let misaddressed = changed(&chain, &alice, |intent| intent.domain.shard = 1);
    assert_eq!(refused(&chain, &misaddressed), DomainError::Shard { signed: 1, expected: 0 }.into());
    let elsewhere = Fixture::builder().name("other").build().chain(0);
    assert_eq!(refused(&chain, &changed(&elsewhere, &alice, |_| ())).code(), "wrong_network");
}

#[test]
fn a_transaction_is_valid_through_its_last_height() {
    let (mut chain, alice, _) = start();
    let payment = changed(&chain, &alice, |intent| intent.last_valid_height = Some(3));
    advance_to(&mut chain, 2);
    assert!(chain.clone().include(std::slice::from_ref(&payment)).is_ok());
    advance_to(&mut chain, 3);
    assert_eq!(refused(&chain, &payment), TransactionError::Expired { last_valid_height: 3, height: 4 });
}

#[test]
fn a_fee_below_the_minimum_is_refused() {
    let (chain, alice, _) = start();
    let cheap = changed(&chain, &alice, |intent| intent.fee = Amount(999));
    assert_eq!(refused(&chain, &cheap), TransactionError::FeeTooLow { fee: Amount(999), minimum: FEE });
    assert_eq!(chain.state().parameters().min_fee(&Action::Stake(nro(1))), Amount(909));
}

#[test]
fn a_blocks_fees_are_split_to_the_last_unro() {
    let fixture = Fixture::builder().parameters(|rules| rules.fee_reward_pool_bps = 2_500).build();
    let mut chain = fixture.chain(0);
    let paying = |user, fee| changed(&chain, &fixture.user(0, user), |intent| intent.fee = Amount(fee));
    let committed = chain.include(&[paying(0, 1_002), paying(1, 2_001)]).unwrap();
    let proposer = committed.block.header.proposer;
    assert_eq!(balance(&chain, fixture.user(0, 1).address), STARTING_BALANCE - Amount(2_001));
    assert_eq!(balance(&chain, proposer), STARTING_BALANCE + Amount(1_201));
    assert_eq!(chain.state().treasury(), Treasury { reward_pool: Amount(750), burned: Amount(1_052) });
    let reward = Event::Rewarded { account: proposer, amount: Amount(1_201), kind: RewardKind::Fees };
    assert_eq!(committed.events.last(), Some(&reward));
}

#[test]
fn each_epoch_pays_the_set_by_stake_to_the_last_unro() {
    let fixture = brisk().stakes([10_000, 20_000, 40_000].map(nro)).reward_pool(Amount(100_000_099)).build();
    let mut chain = fixture.chain(0);
    let earned = |chain: &Chain| [0, 1, 2].map(|at| (balance(chain, owner(&fixture, at).address) - STARTING_BALANCE).0);
    advance_to(&mut chain, 4);
    assert_eq!(earned(&chain), [0; 3]);
    advance_to(&mut chain, 5);
    assert_eq!(earned(&chain), [142_857, 285_714, 571_428]);
    assert_eq!(chain.state().treasury().reward_pool, Amount(99_000_100));

    // One that is jailed in the epoch's last block loses its share to the pool.
    advance_to(&mut chain, 9);
    let evidence = offence(&chain, &owner(&fixture, 2));
    let rewards: Vec<_> = (slash(&mut chain, &evidence).events.iter())
        .filter_map(|event| if let Event::Rewarded { amount, .. } = event { Some(amount.0) } else { None })
        .collect();
    assert_eq!((rewards.len(), rewards.iter().sum()), (2, 141_428 + 282_857));
    assert_eq!(chain.state().treasury().reward_pool, Amount(99_000_100 - 141_428 - 282_857));
}

#[test]
fn rewards_are_withdrawn_by_a_payment_from_the_validators_account() {
    let fixture = brisk().validators(1).reward_pool(nro(1_000)).build();
    let (mut chain, validator, wallet) = (fixture.chain(0), owner(&fixture, 0), fixture::address("cold", 0, 2));
    advance_to(&mut chain, 5);
    let everything = STARTING_BALANCE + nro(10) - FEE;
    pay(&mut chain, &validator, wallet, everything);
    assert_eq!(balance(&chain, wallet), everything);
    assert_eq!(power(&chain, &validator), nro(20_000));
}
