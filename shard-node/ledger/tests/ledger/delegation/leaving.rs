//! Stake that leaves or moves waits, and answers for its validator for as long as evidence counts.

use neurochain_ledger::{MAX_WAITING_CHANGES, RELEASES_PER_BLOCK};
use neurochain_shared::{Event, Evidence};

use super::*;

/// Four large founders, and a fifth with only `min_stake`.
fn uneven() -> Fixture {
    shard().stakes([100_000, 100_000, 100_000, 100_000, 10_000].map(nro)).build()
}

fn slashed(chain: &mut Chain, evidence: &Evidence) -> Amount {
    let events = slash(chain, evidence).events;
    events.iter().find_map(|event| if let Event::Slashed(slash) = event { Some(slash.amount) } else { None }).unwrap()
}

/// Three users delegate 10,000 NRO each to the fifth founder, which double signs in the last block of the second
/// epoch. By then they have done what `then` says, and a slash has grown to `penalty`.
fn offend(fixture: &Fixture, penalty: Amount, then: &[(usize, Action)]) -> (Chain, Evidence) {
    let (mut chain, offender) = (fixture.chain(0), owner(fixture, 4));
    (0..3).for_each(|user| drop(act(&mut chain, &fixture.user(0, user), delegate(&offender, nro(10_000)))));
    advance_to(&mut chain, EPOCH);
    then.iter().for_each(|(user, action)| drop(act(&mut chain, &fixture.user(0, *user), action.clone())));
    vote_min_stake(&mut chain, fixture, penalty);
    advance_to(&mut chain, 2 * EPOCH - 1);
    let evidence = offence(&chain, &offender);
    idle(&mut chain);
    (chain, evidence)
}

#[test]
fn undelegated_stake_votes_until_the_epoch_ends_and_returns_after_unbonding() {
    let fixture = shard().build();
    let (mut chain, validator, alice) = (fixture.chain(0), owner(&fixture, 0), fixture.user(0, 0));
    act(&mut chain, &alice, delegate(&validator, nro(900)));
    advance_to(&mut chain, EPOCH);
    act(&mut chain, &alice, undelegate(&validator, Some(nro(100))));
    act(&mut chain, &alice, undelegate(&validator, Some(nro(200))));
    let [departure] = held(&chain, &alice, &validator).departures[..] else { panic!("one epoch makes one departure") };
    assert_eq!((departure.amount, departure.release_height), (nro(300), 2 * EPOCH + UNBONDING));
    assert_eq!(power(&chain, &validator), nro(20_900));
    advance_to(&mut chain, 2 * EPOCH + UNBONDING - 1);
    let before = balance(&chain, alice.address);
    idle(&mut chain);
    assert_eq!((balance(&chain, alice.address) - before, power(&chain, &validator)), (nro(300), nro(20_600)));
}

#[test]
fn a_slash_that_the_validators_own_stake_covers_costs_its_delegators_nothing() {
    let fixture = uneven();
    let (mut chain, evidence) = offend(&fixture, nro(10_000), &[]);
    assert_eq!(slashed(&mut chain, &evidence), nro(10_000));
    assert_eq!(chain.state().delegated(&evidence.validator()), nro(30_000));
    chain.advance(2 * EPOCH);
    assert_eq!(power(&chain, &owner(&fixture, 4)), Amount::ZERO, "min_stake is met by its own stake");
}

#[test]
fn those_who_stay_leave_or_move_pay_the_same_part_of_the_last_slash_that_evidence_allows() {
    let fixture = uneven();
    let ([stayer, leaver, mover], [haven, offender]) =
        ([0, 1, 2].map(|at| fixture.user(0, at)), [0, 4].map(|at| owner(&fixture, at)));
    for mover_leaves in [false, true] {
        let mut then = vec![(1, undelegate(&offender, None)), (2, redelegate(&offender, &haven, None))];
        then.extend(mover_leaves.then(|| (2, undelegate(&haven, None))));
        let (mut chain, evidence) = offend(&fixture, nro(16_000), &then);
        advance_to(&mut chain, 2 * EPOCH + UNBONDING - 1);
        let burned = chain.state().treasury().burned;
        assert_eq!(slashed(&mut chain, &evidence), nro(14_000));
        chain.advance(EPOCH + UNBONDING);

        assert_eq!(held(&chain, &stayer, &offender).stake, nro(8_000));
        for holder in [&leaver, &mover] {
            let stake: Amount = chain.state().delegations_of(holder.address, None).map(|held| held.stake).sum();
            let lost = STARTING_BALANCE - balance(&chain, holder.address) - stake;
            assert!(lost.0.abs_diff(nro(2_000).0) < 5_000, "{lost} with fees");
        }
        assert_eq!(chain.state().treasury().burned - burned, nro(16_000 - 140), "all but the reporter's part");
        assert!(Audit::of(&[chain.state()]).ok);
    }
}

#[test]
fn a_pool_that_is_slashed_to_nothing_takes_no_stake_until_its_delegators_have_left() {
    let fixture = uneven();
    let (offender, newcomer) = (owner(&fixture, 4), fixture.user(0, 3));
    let (mut chain, evidence) = offend(&fixture, nro(50_000), &[]);
    assert_eq!(slashed(&mut chain, &evidence), nro(40_000));
    act(&mut chain, &offender, Action::Stake(nro(50_000)));
    let depleted = DelegationError::Depleted(offender.address);
    assert_eq!(refused_delegation(&chain, &newcomer, delegate(&offender, nro(5))), depleted);
    let flight = redelegate(&offender, &owner(&fixture, 0), None);
    assert_eq!(refused_delegation(&chain, &fixture.user(0, 0), flight), depleted);
    (0..3).for_each(|user| drop(act(&mut chain, &fixture.user(0, user), undelegate(&offender, None))));
    chain.advance(EPOCH + UNBONDING);
    assert_no_delegation_is_left(&chain);
    act(&mut chain, &newcomer, delegate(&offender, nro(5)));
    assert_eq!(held(&chain, &newcomer, &offender).stake, nro(5));
}

#[test]
fn moved_stake_votes_once_in_every_set_and_moves_on_only_when_it_has_stopped_answering() {
    let fixture = shard().build();
    let (mut chain, alice, [first, second, third]) =
        (fixture.chain(0), fixture.user(0, 0), [0, 1, 2].map(|at| owner(&fixture, at)));
    act(&mut chain, &alice, delegate(&first, nro(900)));
    advance_to(&mut chain, EPOCH);
    act(&mut chain, &alice, redelegate(&first, &second, None));
    act(&mut chain, &alice, delegate(&second, Amount(7)));
    while chain.state().height() < 2 * EPOCH + UNBONDING {
        let has_moved = chain.state().height() >= 2 * EPOCH;
        let expected = if has_moved { [nro(20_000), nro(20_900) + Amount(7)] } else { [nro(20_900), nro(20_000)] };
        assert_eq!([&first, &second].map(|validator| power(&chain, validator)), expected);
        let hop = refused_delegation(&chain, &alice, redelegate(&second, &third, Some(Amount(8))));
        assert_eq!(hop, DelegationError::Pledged { movable: Amount(7) });
        idle(&mut chain);
    }
    act(&mut chain, &alice, redelegate(&second, &third, None));
}

#[test]
fn a_block_releases_a_bounded_number_and_the_rest_follow() {
    let crowd = RELEASES_PER_BLOCK + 10;
    let fixture = shard().users(crowd).build();
    let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
    for action in [delegate(&validator, nro(1)), undelegate(&validator, None)] {
        let all = (0..crowd).map(|at| fixture.user(0, at).act(chain.state(), action.clone()));
        chain.include(&all.collect::<Vec<_>>()).unwrap();
    }
    advance_to(&mut chain, EPOCH + UNBONDING - 1);
    assert_eq!([(); 3].map(|()| idle(&mut chain).events.len()), [RELEASES_PER_BLOCK, 10, 0]);
    assert_no_delegation_is_left(&chain);
}

#[test]
fn one_delegation_has_a_bounded_number_of_exits() {
    let fixture = shard().build();
    let (mut chain, alice, [from, to]) = (fixture.chain(0), fixture.user(0, 0), [0, 1].map(|at| owner(&fixture, at)));
    act(&mut chain, &alice, delegate(&from, nro(900)));
    (0..MAX_WAITING_CHANGES).for_each(|_| drop(act(&mut chain, &alice, redelegate(&from, &to, Some(nro(1))))));
    assert_eq!(
        refused_delegation(&chain, &alice, undelegate(&from, None)),
        DelegationError::TooManyChanges(from.address)
    );
    advance_to(&mut chain, EPOCH + UNBONDING);
    act(&mut chain, &alice, undelegate(&from, None));
}

#[test]
fn stake_that_moves_after_a_slash_owes_nothing_for_it() {
    let fixture = uneven();
    let (haven, offender, mover) = (owner(&fixture, 0), owner(&fixture, 4), fixture.user(0, 0));
    let (mut chain, evidence) = offend(&fixture, Amount(17_777_777_777), &[(2, redelegate(&offender, &haven, None))]);
    slashed(&mut chain, &evidence);
    (1..6).for_each(|part| drop(act(&mut chain, &mover, redelegate(&offender, &haven, Some(Amount(part * 1_001))))));
    let stake = held(&chain, &mover, &haven).stake;
    chain.advance(2 * (EPOCH + UNBONDING));
    assert_eq!(held(&chain, &mover, &haven).stake, stake);
}
