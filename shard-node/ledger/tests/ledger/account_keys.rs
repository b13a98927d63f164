//! Shared accounts and changes of key.

use neurochain_ledger::{State, TransactionError, execute};
use neurochain_shared::{
    AccountKeys, Action, Amount, Intent, NewKeys, Output, SecretKey, SignerError, Transaction, encoded_len,
};
use neurochain_testkit::fixture::{self, Chain, Fixture, Signer, sign_together};

use crate::support::*;

fn keys<const N: usize>(labels: [&str; N]) -> [SecretKey; N] {
    labels.map(fixture::key)
}

fn hand_over(chain: &Chain, account: &Signer, threshold: u8, keys: &[SecretKey]) -> Action {
    account.set_keys(chain.state().network(), threshold, keys)
}

/// An account that any two of the three keys sign for.
fn shared(fixture: &Fixture, account: &Signer) -> (Chain, [SecretKey; 3]) {
    let (mut chain, officers) = (fixture.chain(0), keys(["a", "b", "c"]));
    let action = hand_over(&chain, account, 2, &officers);
    act(&mut chain, account, action);
    (chain, officers)
}

fn start() -> (Chain, Signer, [SecretKey; 3]) {
    let fixture = Fixture::new(2, 1);
    let (chain, officers) = shared(&fixture, &fixture.user(0, 0));
    (chain, fixture.user(0, 0), officers)
}

fn payment() -> Action {
    Action::Pay(vec![Output::new(fixture::address("shop", 0, 2), nro(1))])
}

fn together(chain: &Chain, account: &Signer, action: Action, keys: &[SecretKey]) -> Transaction {
    let fee = chain.state().parameters().min_fee_signed(&action, keys.len());
    sign_together(chain.state().network(), Intent { fee, ..account.intent(chain.state(), action) }, keys)
}

#[track_caller]
fn assert_foreign(error: TransactionError, key: &SecretKey) {
    let TransactionError::Signers(error) = error else { panic!("{error}") };
    assert!(matches!(*error, SignerError::Foreign { signer, .. } if signer == key.address()));
}

#[test]
fn any_two_of_three_keys_pay_and_no_other_choice_does() {
    let (chain, account, officers) = start();
    let everyone = [&officers[..], &[account.key.clone(), fixture::key("stranger")]].concat();
    for mask in 1..1_u32 << everyone.len() {
        let chosen = everyone.iter().enumerate().filter(|(index, _)| mask >> index & 1 == 1);
        let signed = together(&chain, &account, payment(), &chosen.map(|(_, key)| key.clone()).collect::<Vec<_>>());
        match (mask >= 8, mask.count_ones()) {
            (true, _) => assert_eq!(refused(&chain, &signed).code(), "wrong_signer"),
            (false, 1) => assert_eq!(refused(&chain, &signed).code(), "too_few_signatures"),
            _ => drop(chain.clone().include(&[signed]).unwrap()),
        }
    }
    let lacking = refused(&chain, &together(&chain, &account, payment(), &officers[..1])).to_string();
    let is_named = officers.map(|key| lacking.contains(&key.address().to_string()));
    assert!(lacking.contains("takes 2 signatures, and this has 1") && is_named == [false, true, true], "{lacking}");
}

#[test]
fn a_replaced_key_spends_nothing_from_the_next_transaction_on() {
    let fixture = Fixture::new(2, 1);
    let (mut chain, account, [new]) = (fixture.chain(0), fixture.user(0, 0), keys(["new"]));
    act(&mut chain, &account, payment());
    let (network, before) = (*chain.state().network(), chain.state().clone());
    let change = account.act(&before, hand_over(&chain, &account, 1, std::slice::from_ref(&new)));
    let next = Intent { nonce: 2, ..account.intent(&before, payment()) };
    let theft = account.sign(&network, next.clone());

    let mut block = chain.begin();
    block.add_transaction(&change).unwrap();
    for theft in [theft.without_key(), theft.clone()] {
        let remembered = before.verify_transaction(&theft, None).unwrap();
        assert_foreign(block.add_verified_transaction(&remembered).unwrap_err(), &account.key);
        assert_foreign(block.add_transaction(&theft).unwrap_err(), &account.key);
    }
    block.add_transaction(&next.sign(&new, network.scheme).unwrap()).unwrap();
    let mut forged = chain.commit(block).block;
    forged.body.transactions[1] = theft;
    forged.header.tx_root = forged.body.root();
    assert!(execute(&before, &forged).err().unwrap().to_string().contains("does not sign for"));
    assert_foreign(refused_action(&chain, &account, payment()), &account.key);
}

#[test]
fn every_signature_is_verified_and_paid_for() {
    let (chain, account, officers) = start();
    let honest = together(&chain, &account, payment(), &officers[..2]);
    assert_eq!(honest.fee, FEE + Amount(900));
    let by_all = sign_together(chain.state().network(), (*honest).clone(), &officers);
    assert_eq!(by_all.id(), honest.id());
    assert_eq!(refused(&chain, &by_all), TransactionError::FeeTooLow { fee: honest.fee, minimum: FEE + Amount(1_800) });

    let scheme = chain.state().network().scheme;
    for forger in 0..2 {
        let sign = |index: usize| {
            let intent = Intent { fee: honest.fee + Amount(u64::from(index == forger)), ..(*honest).clone() };
            neurochain_shared::KeySignature::new(&officers[index], &intent.signing_bytes(), scheme)
        };
        let forged = Transaction::signed((*honest).clone(), vec![sign(0), sign(1)]).unwrap();
        assert_eq!(refused(&chain, &forged), TransactionError::BadSignature(officers[forger].address()));
        let other = chain.state().verify_transaction(&honest, None).unwrap().signature();
        assert!(chain.state().verify_transaction(&forged, Some(other)).is_err());
    }
    let change = hand_over(&chain, &account, 2, &officers);
    assert_eq!(chain.state().parameters().min_fee(&change).0, 4 * 900 + encoded_len(&change) as u64);
}

#[test]
fn a_new_key_must_be_proven_for_this_account_and_network() {
    let fixture = Fixture::new(2, 1);
    let (chain, account, new) = (fixture.chain(0), fixture.user(0, 0), keys(["a", "b"]));
    let elsewhere = Fixture::builder().name("other").build().network();
    let twin = Signer { address: account.address.validator(), ..account.clone() };
    let good = hand_over(&chain, &account, 1, &new).key_proofs()[0].clone();
    for other in [account.set_keys(&elsewhere, 1, &new), hand_over(&chain, &twin, 1, &new)] {
        let action =
            Action::SetKeys(NewKeys { threshold: 1, proofs: vec![good.clone(), other.key_proofs()[1].clone()] });
        assert_eq!(refused_action(&chain, &account, action), TransactionError::BadKeyProof(new[1].address()));
    }
}

#[test]
fn an_accounts_keys_are_proven_restored_and_can_be_the_first_again() {
    let fixture = Fixture::new(2, 1);
    let account = fixture.user(0, 0);
    let (mut chain, officers) = shared(&fixture, &account);
    let listed = |threshold| AccountKeys::new(threshold, officers.iter().map(SecretKey::address)).unwrap();
    let claims = [AccountKeys::first(account.address), listed(2), listed(1)];
    let proven = |state: &State| {
        let proof = state.prove_account_keys(&account.address);
        claims.each_ref().map(|keys| keys.is_proven(&account.address, &proof, &state.root()))
    };
    assert_eq!(proven(chain.state()), [false, true, false]);

    let (entries, first_keys) = (chain.state().entries(), chain.state().public_keys());
    let restored = State::restore(&fixture.genesis, 0, entries, first_keys, chain.state().root()).unwrap();
    assert_eq!(restored.account_keys(&account.address), listed(2));

    let back = hand_over(&chain, &account, 1, std::slice::from_ref(&account.key));
    chain.include(&[together(&chain, &account, back, &officers[1..])]).unwrap();
    assert_eq!(proven(chain.state()), [true, false, false]);
    chain.include(&[account.act(chain.state(), payment()).without_key()]).unwrap();
}

#[test]
fn a_validator_is_run_by_its_accounts_keys_and_the_plain_account_keeps_its_own() {
    let fixture = Fixture::new(2, 1);
    let validator = owner(&fixture, 0);
    let (mut chain, officers) = shared(&fixture, &validator);
    assert_foreign(refused_action(&chain, &validator, Action::Unbond(nro(1))), &validator.key);
    let stake = chain.state().validator(&validator.address).unwrap().stake;
    chain.include(&[together(&chain, &validator, Action::Stake(nro(1)), &officers[..2])]).unwrap();
    assert_eq!(chain.state().validator(&validator.address).unwrap().stake, stake + nro(1));
    assert_eq!(chain.state().account_keys(&validator.address.owner()), AccountKeys::first(validator.address));
}

#[test]
fn version_1_knows_only_the_first_key() {
    let fixture = Fixture::builder().version_1().build();
    let (chain, account, new) = (fixture.chain(0), fixture.user(0, 0), keys(["a"]));
    assert_eq!(refused_action(&chain, &account, hand_over(&chain, &account, 1, &new)).code(), "not_in_force");
    let both = [account.key.clone(), new[0].clone()];
    assert_foreign(refused(&chain, &together(&chain, &account, payment(), &both)), &new[0]);
}
