//! Validators change the governed parameters.

use neurochain_shared::{Action, Amount, Event, Governed};
use neurochain_testkit::fixture::{Chain, Signer};

use crate::support::*;

fn vote(chain: &mut Chain, validator: &Signer, parameter: Governed, value: u64) {
    act(chain, validator, Action::Vote { parameter, value });
}

#[test]
fn a_value_needs_over_two_thirds_of_the_power_and_counts_from_the_next_epoch() {
    for (extra, outcome) in [(0, 7), (1, 99)] {
        let fixture = brisk().stakes([nro(20_000) + Amount(extra), nro(10_000)]).build();
        let mut chain = fixture.chain(0);
        vote(&mut chain, &owner(&fixture, 0), Governed::JailBlocks, 99);
        vote(&mut chain, &owner(&fixture, 1), Governed::JailBlocks, 98);
        advance_to(&mut chain, 4);
        assert_eq!(chain.state().parameters().jail_blocks, 7);
        let announced = Event::ParameterChanged { parameter: Governed::JailBlocks, value: 99 };
        assert_eq!(idle(&mut chain).events.contains(&announced), outcome == 99);
        assert_eq!(chain.state().parameters().jail_blocks, outcome);
    }
}

#[test]
fn votes_last_across_epochs_until_a_value_wins() {
    let fixture = brisk().build();
    let mut chain = fixture.chain(0);
    for at in 0..3 {
        assert_eq!(chain.state().parameters().slash_fraction_double_sign_bps, 500);
        vote(&mut chain, &owner(&fixture, at), Governed::SlashFraction, 9_000);
        vote(&mut chain, &owner(&fixture, at), Governed::SlashFraction, 1_000);
        chain.advance(3);
    }
    assert!(chain.state().validators().all(|(_, validator)| validator.votes.is_empty()));
    let (offender, evidence) = (owner(&fixture, 3), offence(&chain, &owner(&fixture, 3)));
    slash(&mut chain, &evidence);
    assert_eq!(chain.state().validator(&offender.address).unwrap().stake, nro(19_000));
}

#[test]
fn stake_that_has_no_power_yet_has_no_say() {
    let whale = newcomer("whale");
    let fixture = brisk().fund(whale.address, nro(900_001)).build();
    let mut chain = fixture.chain(0);
    let register = registration(&chain, &whale, nro(900_000));
    act(&mut chain, &whale, register);
    vote(&mut chain, &whale, Governed::JailBlocks, 99);
    advance_to(&mut chain, 9);
    assert_eq!(chain.state().parameters().jail_blocks, 7);
    chain.advance(1);
    assert_eq!(chain.state().parameters().jail_blocks, 99);
}

#[test]
fn a_value_out_of_bounds_is_refused() {
    let fixture = brisk().build();
    for (parameter, value) in [
        (Governed::MinStake, 999_999),
        (Governed::MinStake, u64::MAX),
        (Governed::SlashFraction, 0),
        (Governed::SlashFraction, 10_001),
        (Governed::SlashRewardFraction, 5_001),
        (Governed::JailBlocks, 0),
        (Governed::JailBlocks, u64::MAX),
    ] {
        let rejection = refused_action(&fixture.chain(0), &owner(&fixture, 0), Action::Vote { parameter, value });
        assert!(rejection.to_string().starts_with(&format!("{parameter} must be from")), "{rejection}");
    }
}

#[test]
fn under_version_1_a_min_stake_that_nobody_has_can_be_voted_down_again() {
    let fixture = brisk().version_1().stakes([90_000, 10_000].map(nro)).build();
    let mut chain = fixture.chain(0);
    for (min_stake, members, round_robin) in [(10_001, 1, false), (1_000_000, 1, true), (10_000, 2, false)] {
        vote(&mut chain, &owner(&fixture, 0), Governed::MinStake, nro(min_stake).0);
        chain.advance(4);
        assert_eq!((chain.state().set().members().len(), chain.state().set().is_round_robin()), (members, round_robin));
    }
}
