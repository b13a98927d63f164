//! Delegated stake votes, earns, unbonds and is slashed, whatever the set does meanwhile.

mod leaving;
mod random;
mod rewards;
mod seats;

use neurochain_ledger::{Audit, DelegationError, Key, TransactionError};
use neurochain_shared::{Action, Amount, DelegationAction, DelegationReport, Governed};
use neurochain_testkit::fixture::{Chain, Fixture, FixtureBuilder, STARTING_BALANCE, Signer};

use crate::support::*;

const EPOCH: u64 = 20;
const UNBONDING: u64 = 50;

/// One shard, whose slash is the whole `min_stake`.
fn shard() -> FixtureBuilder {
    Fixture::builder().simulated().shards(1).absence_blocks(30).parameters(|rules| {
        (rules.epoch_blocks, rules.unbonding_blocks, rules.jail_blocks) = (EPOCH, UNBONDING, 7);
        rules.slash_fraction_double_sign_bps = 10_000;
    })
}

fn delegate(validator: &Signer, amount: Amount) -> Action {
    Action::Delegation(DelegationAction::Delegate { validator: validator.address, amount })
}

fn undelegate(validator: &Signer, amount: Option<Amount>) -> Action {
    Action::Delegation(DelegationAction::Undelegate { validator: validator.address, amount })
}

fn redelegate(from: &Signer, to: &Signer, amount: Option<Amount>) -> Action {
    Action::Delegation(DelegationAction::Redelegate { from: from.address, to: to.address, amount })
}

fn claim(validator: &Signer) -> Action {
    Action::Delegation(DelegationAction::ClaimRewards(vec![validator.address]))
}

fn commission(bps: u16) -> Action {
    Action::Delegation(DelegationAction::Describe { name: None, commission_bps: Some(bps) })
}

#[track_caller]
fn held(chain: &Chain, holder: &Signer, validator: &Signer) -> DelegationReport {
    chain.state().delegation_report(holder.address, validator.address).expect("there is such a delegation")
}

#[track_caller]
fn refused_delegation(chain: &Chain, signer: &Signer, action: Action) -> DelegationError {
    match refused_action(chain, signer, action) {
        TransactionError::Delegation(cause) => cause,
        other => panic!("{other}"),
    }
}

/// The first four founders vote for it.
fn vote_min_stake(chain: &mut Chain, fixture: &Fixture, amount: Amount) {
    let vote = Action::Vote { parameter: Governed::MinStake, value: amount.0 };
    let votes = (0..4).map(|index| owner(fixture, index).act(chain.state(), vote.clone()));
    chain.include(&votes.collect::<Vec<_>>()).unwrap();
}

#[track_caller]
fn assert_no_delegation_is_left(chain: &Chain) {
    let is_of_delegation =
        |key: &Key| matches!(key, Key::Delegation(..) | Key::Cohort(..) | Key::Exit(..) | Key::Release(..));
    assert_eq!(chain.state().entries().map(|entry| entry.0).find(is_of_delegation), None);
    assert!(chain.state().pools().all(|(_, pool)| pool.rewards + pool.stake() + pool.unbonding() == Amount::ZERO));
    assert!(Audit::of(&[chain.state()]).ok);
}

#[test]
fn what_cannot_be_done_is_refused_with_its_cause_and_costs_nothing() {
    let fixture = shard().shards(2).build();
    let (mut chain, alice, [first, second]) =
        (fixture.chain(0), fixture.user(0, 0), [0, 1].map(|at| owner(&fixture, at)));
    let (foreign, stranger) = (&fixture.validators(1)[0].owner, newcomer("carol"));
    act(&mut chain, &alice, delegate(&first, nro(5)));
    act(&mut chain, &second, Action::Unbond(nro(10_001)));
    for (action, cause) in [
        (delegate(foreign, nro(1)), "is on shard 1"),
        (delegate(&stranger, nro(1)), "not a registered validator"),
        (delegate(&second, nro(1)), "less than min_stake"),
        (delegate(&first, STARTING_BALANCE), "insufficient balance"),
        (delegate(&first, Amount(u64::MAX)), "insufficient balance"),
        (undelegate(&first, Some(Amount(5_000_001))), "more than the 5 NRO"),
        (undelegate(&second, None), "no stake delegated"),
        (redelegate(&first, foreign, None), "is on shard 1"),
        (redelegate(&first, &second, None), "less than min_stake"),
        (claim(&first), "no rewards"),
        (claim(&second), "no stake delegated"),
        (commission(5), "not a registered validator"),
    ] {
        let refusal = refused_action(&chain, &alice, action).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let old = shard().version_1().build();
    let early = refused_action(&old.chain(0), &old.user(0, 0), delegate(&owner(&old, 0), nro(1)));
    assert!(matches!(early, TransactionError::TooEarly { .. }));
}

#[test]
fn a_malformed_action_makes_no_transaction() {
    let validator = newcomer("carol").address;
    let describe = |name: &str| DelegationAction::Describe { name: Some(name.into()), commission_bps: None };
    assert_eq!(describe(&"é".repeat(32)).check(), Ok(()));
    for (action, cause) in [
        (DelegationAction::Delegate { validator, amount: Amount::ZERO }, "above zero"),
        (DelegationAction::Undelegate { validator, amount: Some(Amount::ZERO) }, "above zero"),
        (DelegationAction::Redelegate { from: validator, to: validator, amount: None }, "already"),
        (DelegationAction::ClaimRewards(vec![]), "1 to 64"),
        (DelegationAction::ClaimRewards(vec![validator; 65]), "1 to 64"),
        (DelegationAction::Describe { name: None, commission_bps: Some(10_001) }, "at most 100%"),
        (DelegationAction::Describe { name: None, commission_bps: None }, "a name or a commission"),
        (describe(&"é".repeat(33)), "at most 64 bytes"),
        (describe("a\u{1b}[2J"), "control characters"),
    ] {
        let (fixture, action) = (shard().build(), Action::Delegation(action));
        let alice = fixture.user(0, 0);
        let signed = alice.intent(fixture.chain(0).state(), action).sign(&alice.key, fixture.network().scheme);
        assert!(signed.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
