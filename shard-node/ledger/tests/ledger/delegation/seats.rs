//! Delegations under the rules of seats: none halts a shard, and none is released while it votes.

use neurochain_ledger::Survivor;
use neurochain_shared::ProtocolVersion;

use super::*;

fn stop(chain: &mut Chain, fixture: &Fixture, founder: usize) {
    chain.stop(fixture.validators(0)[founder].consensus_key.public_key());
}

#[test]
fn a_delegation_to_a_member_that_has_just_died_does_not_halt_the_shard() {
    let fixture = shard().build();
    let (mut chain, dead) = (fixture.chain(0), owner(&fixture, 0));
    act(&mut chain, &fixture.user(0, 0), delegate(&dead, nro(500_000)));
    advance_to(&mut chain, EPOCH - 3);
    stop(&mut chain, &fixture, 0);
    advance_to(&mut chain, EPOCH);
    assert!(chain.state().set_change_waits());
    assert_eq!(held(&chain, &fixture.user(0, 0), &dead).joining, nro(500_000));
    while chain.state().height() < 3 * EPOCH {
        assert!(chain.has_quorum());
        idle(&mut chain);
    }
    assert_eq!(power(&chain, &dead), Amount::ZERO);
    chain.run(fixture.validators(0)[0].consensus_key.public_key(), ProtocolVersion::V2);
    chain.advance(2);
    assert_eq!(power(&chain, &dead), nro(520_000));
}

#[test]
fn the_largest_powers_get_the_seats() {
    let carol = Signer::validator("carol", 0, 1);
    let fixture = shard().fund(carol.address, nro(11_000)).parameters(|rules| rules.max_validators = 4).build();
    let mut chain = fixture.chain(0);
    let action = registration(&chain, &carol, nro(10_000));
    act(&mut chain, &carol, action);
    act(&mut chain, &fixture.user(0, 0), delegate(&carol, nro(10_001)));
    advance_to(&mut chain, EPOCH);
    assert_eq!((power(&chain, &carol), chain.state().set().members().len()), (nro(20_001), 4));
}

#[test]
fn a_validators_own_stake_unbonds_on_time_beside_delegated_stake() {
    let fixture = shard().build();
    let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
    act(&mut chain, &fixture.user(0, 0), delegate(&validator, nro(9_000)));
    act(&mut chain, &validator, Action::Unbond(nro(5_000)));
    advance_to(&mut chain, EPOCH);
    assert_eq!(chain.state().waits(&validator.address), []);
    advance_to(&mut chain, EPOCH + UNBONDING);
    assert_eq!(chain.state().validator(&validator.address).unwrap().unbonding(), Amount::ZERO);
}

#[test]
fn a_validator_that_has_left_keeps_its_record_until_its_last_delegator_has_too() {
    let fixture = shard().reward_pool(nro(1_000)).build();
    let (mut chain, validator, alice) = (fixture.chain(0), owner(&fixture, 0), fixture.user(0, 0));
    act(&mut chain, &alice, delegate(&validator, nro(9_000)));
    advance_to(&mut chain, EPOCH);
    act(&mut chain, &validator, Action::Unbond(nro(20_000)));
    chain.advance(3 * EPOCH + UNBONDING);
    act(&mut chain, &alice, undelegate(&validator, None));
    let due = balance(&chain, alice.address) + nro(9_000) + held(&chain, &alice, &validator).rewards;
    chain.advance(2 * EPOCH + UNBONDING);
    assert!(balance(&chain, alice.address) == due && due > STARTING_BALANCE);
    assert_eq!((chain.state().validator(&validator.address), chain.state().pool(&validator.address)), (None, None));
    assert_no_delegation_is_left(&chain);
}

#[test]
fn stake_in_a_set_that_carries_on_stays_bonded_until_the_set_changes() {
    let fixture = shard().validators(1).build();
    let (mut chain, only, alice) = (fixture.chain(0), owner(&fixture, 0), fixture.user(0, 0));
    act(&mut chain, &alice, delegate(&only, nro(900)));
    advance_to(&mut chain, EPOCH);
    act(&mut chain, &alice, undelegate(&only, None));
    act(&mut chain, &only, commission(10_000));
    act(&mut chain, &only, Action::Unbond(nro(20_000)));
    advance_to(&mut chain, 7 * EPOCH);
    let rate = chain.state().pool(&only.address).unwrap().commission.at(7 * EPOCH + 1);
    assert_eq!(rate, 1_000, "a rise waits for those who cannot leave");
    assert!(chain.state().set().is_round_robin());
    assert_eq!((power(&chain, &only), held(&chain, &alice, &only).departures[0].amount), (nro(20_900), nro(900)));
    act(&mut chain, &only, Action::Stake(nro(10_000)));
    advance_to(&mut chain, 8 * EPOCH + UNBONDING - 1);
    assert_eq!((power(&chain, &only), held(&chain, &alice, &only).departures.len()), (nro(10_000), 1));
    idle(&mut chain);
    assert_no_delegation_is_left(&chain);
}

#[test]
fn after_a_restart_survivors_keep_their_delegated_power_and_the_lost_ones_delegators_can_leave() {
    let fixture = shard().validators(5).build();
    let (mut chain, alice, [survivor, lost]) =
        (fixture.chain(0), fixture.user(0, 0), [0, 4].map(|at| owner(&fixture, at)));
    [&survivor, &lost].into_iter().for_each(|validator| drop(act(&mut chain, &alice, delegate(validator, nro(900)))));
    advance_to(&mut chain, EPOCH + 2);
    (3..5).for_each(|founder| stop(&mut chain, &fixture, founder));
    let survivors = fixture.validators(0)[..3]
        .iter()
        .map(|founder| Survivor { address: founder.owner.address, key: founder.consensus_key.public_key().clone() });
    let restart = chain.state().restart(None, &survivors.collect::<Vec<_>>()).unwrap();
    chain.adopt(&restart);
    assert_eq!([&survivor, &lost].map(|validator| power(&chain, validator)), [nro(20_900), Amount::ZERO]);
    [&survivor, &lost].into_iter().for_each(|validator| drop(act(&mut chain, &alice, undelegate(validator, None))));
    advance_to(&mut chain, 2 * EPOCH + UNBONDING);
    assert_no_delegation_is_left(&chain);
}
