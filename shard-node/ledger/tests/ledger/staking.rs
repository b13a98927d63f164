//! Joining the set, leaving it, and what the operator is told meanwhile.

use neurochain_ledger::{Standing, TransactionError};
use neurochain_shared::{Action, Amount, ConsensusKey, Event, Governed};
use neurochain_testkit::fixture::{self, Chain, STARTING_BALANCE, Signer};

use crate::support::*;

fn standing(chain: &Chain, validator: &Signer) -> Standing {
    chain.state().standing(&validator.address)
}

#[test]
fn a_registration_and_more_stake_count_from_the_next_epoch() {
    let new = newcomer("new");
    let fixture = brisk().validators(1).fund(new.address, nro(30_000)).build();
    let mut chain = fixture.chain(0);
    assert_eq!(standing(&chain, &new), Standing::NotRegistered);
    let register = registration(&chain, &new, nro(10_000));
    act(&mut chain, &new, register);
    assert_eq!(standing(&chain, &new), Standing::JoiningUnheard { first_height: 6 });
    idle(&mut chain);
    assert_eq!(standing(&chain, &new), Standing::Joining { first_height: 6 });
    advance_to(&mut chain, 4);
    assert_eq!(power(&chain, &new), Amount::ZERO);
    assert!(idle(&mut chain).block.header.changes_set());
    assert_eq!((power(&chain, &new), standing(&chain, &new)), (nro(10_000), Standing::Active));

    let events = act(&mut chain, &new, Action::Stake(nro(5_000))).events;
    assert_eq!(events[1], Event::Staked { validator: new.address, amount: nro(5_000) });
    advance_to(&mut chain, 9);
    assert_eq!(power(&chain, &new), nro(10_000));
    advance_to(&mut chain, 20);
    assert_eq!(power(&chain, &new), nro(15_000));
    assert_eq!(chain.set_changes().len(), 2, "an epoch in which nothing changed keeps its set");
}

#[test]
fn a_faulty_staking_action_is_refused() {
    let (new, key) = (newcomer("new"), fixture::key("fresh"));
    let fixture = brisk().fund(new.address, nro(30_000)).build();
    let (chain, network, old, user) = (fixture.chain(0), fixture.network(), owner(&fixture, 0), fixture.user(0, 0));
    let (min_stake, short) = (nro(10_000), nro(10_000) - Amount(1));
    let with = |key| Action::Register { key, stake: min_stake };
    let taken = &fixture.validators(0)[0].consensus_key;
    let other_shards = ConsensusKey::prove(&key, network.domain(1), new.address, network.scheme);
    let vote = Action::Vote { parameter: Governed::JailBlocks, value: 5 };
    let too_much = nro(20_000) + Amount(1);
    for (signer, action, expected) in [
        (&user, registration(&chain, &user, min_stake), TransactionError::NotAValidatorAddress),
        (&old, registration(&chain, &old, min_stake), TransactionError::AlreadyRegistered(old.address)),
        (&new, registration(&chain, &new, short), TransactionError::StakeTooLow { stake: short, min_stake }),
        (&new, with(new.consensus_key(&network, taken)), TransactionError::KeyTaken(old.address)),
        (&new, with(old.consensus_key(&network, &key)), TransactionError::BadPossessionProof),
        (&new, with(other_shards), TransactionError::BadPossessionProof),
        (&old, replacement(&chain, &new, "fresh"), TransactionError::BadPossessionProof),
        (&new, replacement(&chain, &new, "fresh"), TransactionError::NotRegistered(new.address)),
        (&new, Action::Stake(min_stake), TransactionError::NotRegistered(new.address)),
        (&new, Action::Unbond(min_stake), TransactionError::NotRegistered(new.address)),
        (&new, vote, TransactionError::NotRegistered(new.address)),
        (&old, Action::Unbond(too_much), TransactionError::InsufficientStake { amount: too_much, stake: nro(20_000) }),
    ] {
        assert_eq!(refused_action(&chain, signer, action), expected);
    }
    for (signer, action) in [(&new, registration(&chain, &new, nro(30_000))), (&old, Action::Stake(STARTING_BALANCE))] {
        assert_eq!(refused_action(&chain, signer, action).code(), "insufficient_balance");
    }
}

#[test]
fn unbonded_stake_votes_until_the_epochs_end_and_returns_unbonding_blocks_later() {
    let fixture = brisk().build();
    let (mut chain, leaver) = (fixture.chain(0), owner(&fixture, 0));
    act(&mut chain, &leaver, Action::Unbond(nro(10_000)));
    advance_to(&mut chain, 4);
    assert_eq!(power(&chain, &leaver), nro(20_000));
    advance_to(&mut chain, 5);
    assert_eq!(power(&chain, &leaver), nro(10_000));

    act(&mut chain, &leaver, Action::Unbond(Amount(1)));
    assert_eq!(standing(&chain, &leaver), Standing::Leaving { last_height: 10 });
    advance_to(&mut chain, 10);
    let too_little = Standing::TooLittleStake { stake: nro(10_000) - Amount(1), min_stake: nro(10_000) };
    assert_eq!((power(&chain, &leaver), standing(&chain, &leaver)), (Amount::ZERO, too_little));

    for (height, amount) in [(5 + 12, nro(10_000)), (10 + 12, Amount(1))] {
        advance_to(&mut chain, height - 1);
        let before = balance(&chain, leaver.address);
        assert_eq!(idle(&mut chain).events, [Event::Unbonded { validator: leaver.address, amount }]);
        assert_eq!(balance(&chain, leaver.address), before + amount);
    }
}

#[test]
fn one_that_has_left_is_forgotten_and_can_register_again() {
    let fixture = brisk().build();
    let (mut chain, leaver) = (fixture.chain(0), owner(&fixture, 0));
    act(&mut chain, &leaver, Action::Unbond(nro(20_000)));
    advance_to(&mut chain, 20);
    assert_eq!(standing(&chain, &leaver), Standing::NotRegistered);
    assert!(!chain.state().participation().contains_key(&leaver.address));
    let key = leaver.consensus_key(&fixture.network(), &fixture.validators(0)[0].consensus_key);
    act(&mut chain, &leaver, Action::Register { key, stake: nro(10_000) });
    advance_to(&mut chain, 25);
    assert_eq!(power(&chain, &leaver), nro(10_000));
}

#[test]
fn a_new_key_votes_from_the_next_epoch_and_the_old_one_stays_taken() {
    let fixture = brisk().build();
    let (mut chain, mover, other) = (fixture.chain(0), owner(&fixture, 0), owner(&fixture, 1));
    let old_key = &fixture.validators(0)[0].consensus_key;
    let replace = replacement(&chain, &mover, "second key");
    act(&mut chain, &mover, replace);
    advance_to(&mut chain, 4);
    assert_eq!(&member(&chain, &mover).key, old_key.public_key());
    advance_to(&mut chain, 5);
    assert_eq!(&member(&chain, &mover).key, fixture::key("second key").public_key());
    for key in [old_key, &fixture::key("second key")] {
        let take = Action::ReplaceKey(other.consensus_key(&fixture.network(), key));
        assert_eq!(refused_action(&chain, &other, take), TransactionError::KeyTaken(mover.address));
    }
}

#[test]
fn only_the_largest_stakes_get_a_seat() {
    let new = newcomer("new");
    let builder = brisk().stakes([30_000, 20_000].map(nro)).parameters(|rules| rules.max_validators = 2);
    let fixture = builder.fund(new.address, nro(30_000)).build();
    let (mut chain, smallest) = (fixture.chain(0), owner(&fixture, 1));
    let register = registration(&chain, &new, nro(15_000));
    act(&mut chain, &new, register);
    advance_to(&mut chain, 5);
    assert_eq!(standing(&chain, &new), Standing::Outranked { smallest_stake: nro(20_000) });
    act(&mut chain, &new, Action::Stake(nro(5_001)));
    assert_eq!(standing(&chain, &smallest), Standing::Leaving { last_height: 10 });
    advance_to(&mut chain, 10);
    assert_eq!([&new, &smallest].map(|validator| power(&chain, validator)), [nro(20_001), Amount::ZERO]);
}

#[test]
fn twice_the_stake_builds_twice_as_many_blocks() {
    let fixture = brisk().validators(2).simulated().build();
    let mut chain = fixture.chain(0);
    act(&mut chain, &owner(&fixture, 0), Action::Stake(nro(20_000)));
    advance_to(&mut chain, 1_500);
    let [double, single] =
        [0, 1].map(|at| chain.state().participation_of(&owner(&fixture, at).address).blocks_proposed);
    assert!(double + single == 1_500 && double.abs_diff(1_000) < 55, "{double} against {single}");
}

#[test]
fn with_no_one_qualified_the_last_set_takes_turns_and_stays_bonded() {
    let new = newcomer("new");
    let fixture = brisk().stakes([10_000, 20_000, 90_000].map(nro)).fund(new.address, nro(30_000)).build();
    let (mut chain, founders) = (fixture.chain(0), fixture.validators(0));
    let last_set = chain.state().set().members().to_vec();
    for founder in founders {
        act(&mut chain, &founder.owner, Action::Unbond(founder.stake));
    }
    advance_to(&mut chain, 5);
    for height in 6..=30 {
        assert_eq!(chain.state().set().members(), last_set);
        assert_eq!(idle(&mut chain).block.header.proposer, last_set[height % 3].address);
    }
    let unbonding = |chain: &Chain| chain.state().validator(&founders[2].owner.address).unwrap().unbonding();
    assert_eq!((standing(&chain, &founders[2].owner), unbonding(&chain)), (Standing::CarryingOn, nro(90_000)));

    let register = registration(&chain, &new, nro(10_000));
    act(&mut chain, &new, register);
    advance_to(&mut chain, 35);
    assert_eq!(
        (chain.state().set().members(), chain.state().set().is_round_robin()),
        (&[member(&chain, &new)][..], false)
    );
    advance_to(&mut chain, 35 + 11);
    assert_eq!(unbonding(&chain), nro(90_000));
    chain.advance(1);
    assert_eq!(unbonding(&chain), Amount::ZERO);
}

#[test]
fn a_set_that_carries_on_holds_back_nobody_elses_stake() {
    let new = newcomer("new");
    let fixture = brisk().validators(1).fund(new.address, nro(30_000)).build();
    let mut chain = fixture.chain(0);
    let register = registration(&chain, &new, nro(10_000));
    act(&mut chain, &new, register);
    act(&mut chain, &new, Action::Unbond(nro(10_000)));
    act(&mut chain, &owner(&fixture, 0), Action::Unbond(nro(20_000)));
    advance_to(&mut chain, 5 + 11);
    assert!(chain.state().set().is_round_robin());
    assert_eq!(idle(&mut chain).events, [Event::Unbonded { validator: new.address, amount: nro(10_000) }]);
}
