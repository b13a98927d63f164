//! Who earns what, and from when.

use neurochain_ledger::Rise;
use neurochain_shared::limits::MAX_SUPPLY;
use neurochain_shared::{ChangeKind, Event};

use super::*;

/// Fees go to nobody, and each epoch pays 1% of 100,000 NRO at first.
fn paying() -> FixtureBuilder {
    shard().reward_pool(nro(100_000)).parameters(|rules| (rules.fee_proposer_bps, rules.fee_reward_pool_bps) = (0, 0))
}

#[track_caller]
fn assert_rounded_down(found: Amount, exact: Amount) {
    assert!(found <= exact && exact.0 - found.0 <= 2, "{found} for {exact}");
}

#[test]
fn stake_earns_for_the_epochs_in_which_it_votes_and_no_others() {
    let fixture = paying().build();
    let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
    let (alice, late) = (fixture.user(0, 0), fixture.user(0, 1));
    act(&mut chain, &alice, delegate(&validator, nro(20_000)));
    assert_eq!((power(&chain, &validator), held(&chain, &alice, &validator).joining), (nro(20_000), nro(20_000)));
    advance_to(&mut chain, EPOCH);
    assert_eq!((power(&chain, &validator), held(&chain, &alice, &validator).rewards), (nro(40_000), Amount::ZERO));

    act(&mut chain, &alice, undelegate(&validator, None));
    advance_to(&mut chain, 2 * EPOCH - 1);
    let own = balance(&chain, validator.address);
    act(&mut chain, &late, delegate(&validator, nro(900_000)));
    // A fifth of 990 NRO, less a tenth.
    let earned = held(&chain, &alice, &validator).rewards;
    assert_rounded_down(earned, Amount(178_200_000));
    assert_eq!(balance(&chain, validator.address) - own, Amount(198_000_000 + 19_800_000));
    assert_eq!(held(&chain, &late, &validator).rewards, Amount::ZERO);

    advance_to(&mut chain, 3 * EPOCH);
    assert_eq!(held(&chain, &alice, &validator).rewards, earned);
    let events = act(&mut chain, &alice, claim(&validator)).events;
    let change = events.iter().flat_map(Event::balance_changes).find(|change| change.kind == ChangeKind::Reward);
    let change = change.map(|change| (change.address, change.amount, change.validator));
    assert_eq!(change, Some((alice.address, earned, Some(validator.address))));
    assert_eq!(refused_delegation(&chain, &alice, claim(&validator)), DelegationError::NoRewards);
}

#[test]
fn a_cut_holds_at_once_and_a_rise_only_after_two_whole_epochs() {
    let fixture = paying().build();
    let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
    let mut set = |height, bps| {
        advance_to(&mut chain, height - 1);
        act(&mut chain, &validator, commission(bps));
        let commission = chain.state().pool(&validator.address).unwrap().commission;
        (commission.at(height), commission.rise_after(height).map(|Rise { bps, first_height }| (bps, first_height)))
    };
    assert_eq!(set(1, 500), (500, None));
    assert_eq!(set(EPOCH, 2_000), (500, Some((2_000, 3 * EPOCH + 1))));
    assert_eq!(set(EPOCH + 1, 1_500), (500, Some((1_500, 3 * EPOCH + 1))));
    assert_eq!(set(3 * EPOCH, 1_501), (500, Some((1_501, 5 * EPOCH + 1))));
    assert_eq!(set(5 * EPOCH + 1, 10_000), (1_501, Some((10_000, 8 * EPOCH + 1))));
    assert_eq!(set(5 * EPOCH + 2, 1_501), (1_501, None));
}

#[test]
fn an_epochs_end_writes_as_much_for_many_delegators_as_for_one() {
    let written = |delegators| {
        let fixture = paying().users(delegators).build();
        let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
        let joining = (0..delegators).map(|at| fixture.user(0, at).act(chain.state(), delegate(&validator, nro(1))));
        chain.include(&joining.collect::<Vec<_>>()).unwrap();
        [1, 2].map(|epoch| {
            advance_to(&mut chain, epoch * EPOCH - 1);
            idle(&mut chain).changes.len()
        })
    };
    assert_eq!(written(1), written(50));
}

#[test]
fn the_largest_supply_overflows_nothing_as_stake_or_as_rewards() {
    let rest = Amount(MAX_SUPPLY) - nro(8_080_000);
    let whale = Signer::user("whale", 0, 1);
    for (stake, pool) in [(rest - nro(2_000), nro(1_000)), (Amount(1), rest - nro(2))] {
        let builder = paying().parameters(|rules| rules.epoch_reward_bps = 5_000);
        let fixture = builder.reward_pool(pool).fund(whale.address, rest - pool).build();
        let (mut chain, validator) = (fixture.chain(0), owner(&fixture, 0));
        act(&mut chain, &whale, delegate(&validator, stake));
        advance_to(&mut chain, 2 * EPOCH);
        let payout = (pool - pool.basis_points(5_000)).basis_points(5_000);
        let exact = payout.share(stake.0, chain.state().set().total_power()).basis_points(9_000);
        assert!(exact > Amount::ZERO && held(&chain, &whale, &validator).rewards.0.abs_diff(exact.0) <= 3);
        act(&mut chain, &whale, undelegate(&validator, None));
        advance_to(&mut chain, 3 * EPOCH + UNBONDING);
        assert_no_delegation_is_left(&chain);
    }
}
