//! Double signing: what it costs, and what is not an offence.

use neurochain_ledger::{BlockError, Committed, Standing};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Action, Amount, Domain, DomainError, Event, Evidence, EvidenceError, Governed, Hash, Member, SignedVote, Slash,
    Vote, VoteError, VoteKind,
};
use neurochain_testkit::fixture::{self, Chain, Fixture, STARTING_BALANCE, Signer, cast, double_sign};

use crate::support::*;

fn slash_in(committed: &Committed) -> Slash {
    let slash = committed.events.iter().find_map(|event| if let Event::Slashed(it) = event { Some(it) } else { None });
    slash.expect("the block slashed someone").clone()
}

/// Why it counts neither from a proposer nor in a transaction.
#[track_caller]
fn fault(chain: &Chain, evidence: &Evidence) -> EvidenceError {
    let BlockError::Evidence(cause) = refusal(chain, |block| block.add_evidence(Hashed::new(evidence.clone()))) else {
        panic!("it was refused for something else");
    };
    let report = Action::Report(evidence.clone().into());
    assert_eq!(refused_action(chain, &Signer::user("user 0", 0, 2), report), cause.clone().into());
    cause
}

fn stake(chain: &Chain, validator: &Signer) -> Amount {
    chain.state().validator(&validator.address).unwrap().stake
}

#[test]
fn by_default_it_costs_500_nro_and_10_000_blocks_without_power() {
    let fixture = Fixture::builder().shards(1).validators(2).simulated().build();
    let mut chain = fixture.chain(0);
    idle(&mut chain);
    let reporter = chain.state().set().proposer(2, 0).address;
    let offender = [0, 1].map(|at| owner(&fixture, at)).into_iter().find(|other| other.address != reporter).unwrap();
    let evidence = offence(&chain, &offender);
    let expected = Slash {
        validator: offender.address,
        height: 2,
        offence_height: 2,
        amount: nro(500),
        reporter,
        reward: nro(5),
        burned: nro(495),
        jailed_until: 10_002,
    };
    assert_eq!(slash_in(&slash(&mut chain, &evidence)), expected);
    assert_eq!(stake(&chain, &offender), nro(19_500));
    assert_eq!(balance(&chain, reporter), STARTING_BALANCE + nro(5));
    assert_eq!(chain.state().treasury().burned, nro(495));
    assert_eq!(chain.state().standing(&offender.address), Standing::Jailed { until: 10_002, shortfall: Amount::ZERO });
    for _ in 0..10_000 {
        assert_eq!(power(&chain, &offender), Amount::ZERO);
        chain.advance(1);
    }
    assert_eq!(power(&chain, &offender), nro(19_500));
}

#[test]
fn any_account_can_report_two_precommits_and_gets_the_reward() {
    let fixture = brisk().build();
    let (mut chain, offender, reporter) = (fixture.chain(0), owner(&fixture, 0), fixture.user(0, 0));
    idle(&mut chain);
    let (voter, domain) = (member(&chain, &offender), chain.state().domain());
    let vote = |block| Vote { domain, height: 1, round: 3, kind: VoteKind::Precommit, block: Some(Hash([block; 32])) };
    let [first, second] = [1, 2].map(|block| cast(&fixture.network(), &voter, vote(block)));
    let report = reporter.act(chain.state(), Action::Report(Evidence { key: voter.key, first, second }.into()));
    let fee = report.fee;
    assert_eq!(slash_in(&chain.include(&[report]).unwrap()).reporter, reporter.address);
    assert_eq!(balance(&chain, reporter.address), STARTING_BALANCE - fee + nro(5));
    assert_eq!(power(&chain, &offender), Amount::ZERO);
}

#[test]
fn one_left_below_min_stake_returns_only_after_topping_up() {
    let fixture = brisk().stakes([nro(10_000); 2]).build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    idle(&mut chain);
    let evidence = offence(&chain, &offender);
    slash(&mut chain, &evidence);
    assert_eq!(chain.state().standing(&offender.address), Standing::Jailed { until: 9, shortfall: nro(500) });
    advance_to(&mut chain, 10);
    assert_eq!(power(&chain, &offender), Amount::ZERO);
    act(&mut chain, &offender, Action::Stake(nro(500)));
    advance_to(&mut chain, 15);
    assert_eq!(power(&chain, &offender), nro(10_000));
}

#[test]
fn the_operator_is_told_the_height_of_the_return() {
    // Jail ends at 8. A top-up in block 5 counts by then, and one in block 6 only from height 11.
    for (topped_up_at, first_height) in [(5, 9), (6, 11)] {
        let fixture = brisk().stakes([nro(10_000); 2]).build();
        let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
        let evidence = offence(&chain, &offender);
        slash(&mut chain, &evidence);
        advance_to(&mut chain, topped_up_at - 1);
        act(&mut chain, &offender, Action::Stake(nro(500)));
        let told = match chain.state().standing(&offender.address) {
            Standing::Jailed { until, shortfall: Amount::ZERO } => until + 1,
            Standing::Joining { first_height } => first_height,
            other => panic!("{other}"),
        };
        while power(&chain, &offender) == Amount::ZERO {
            chain.advance(1);
        }
        assert_eq!([told, chain.state().height() + 1], [first_height; 2]);
    }
}

#[test]
fn one_slash_covers_every_earlier_offence_in_any_form() {
    let fixture = brisk().build();
    let (mut chain, network, offender) = (fixture.chain(0), fixture.network(), owner(&fixture, 0));
    let voter = member(&chain, &offender);
    let evidence = double_sign(&network, &voter, 2);
    chain.advance(2);
    let mut block = chain.begin();
    block.add_evidence(Hashed::new(evidence.clone())).unwrap();
    let covered = EvidenceError::AlreadySlashed { slashed_at: 3 };
    assert_eq!(block.add_evidence(Hashed::new(double_sign(&network, &voter, 1))), Err(covered.clone().into()));
    chain.commit(block);

    let swapped = Evidence { first: evidence.second.clone(), second: evidence.first.clone(), ..evidence.clone() };
    let signed_again = Evidence { first: signed_again(&evidence.first, &voter), ..evidence.clone() };
    let others = [1, 3].map(|height| double_sign(&network, &voter, height));
    for height in [3, 12] {
        advance_to(&mut chain, height);
        for repeated in [&evidence, &swapped, &signed_again].into_iter().chain(&others) {
            assert_eq!(fault(&chain, repeated), covered);
        }
    }
    // What its key signed while it was jailed had no power.
    let not_voting = EvidenceError::NotVoting { validator: offender.address, height: 10 };
    assert_eq!(fault(&chain, &double_sign(&network, &voter, 10)), not_voting);
    assert_eq!(stake(&chain, &offender), nro(19_500));
    slash(&mut chain, &double_sign(&network, &voter, 11));
    assert_eq!(stake(&chain, &offender), nro(19_000));
}

fn signed_again(vote: &SignedVote, voter: &Member) -> SignedVote {
    let signature = fixture::secret_of(&voter.key).sign_hedged(&vote.vote.signing_bytes(), &[1; 32]);
    SignedVote { signature, ..vote.clone() }
}

#[test]
fn honest_votes_are_no_offence() {
    let fixture = brisk().build();
    let (mut chain, network) = (fixture.chain(0), fixture.network());
    chain.advance(2);
    let [voter, other] = [0, 1].map(|at| member(&chain, &owner(&fixture, at)));
    let evidence = double_sign(&network, &voter, 1);
    let nil = evidence.second.vote;
    for (second, expected) in [
        (signed_again(&evidence.first, &voter), EvidenceError::SameVote),
        (cast(&network, &voter, Vote { kind: VoteKind::Precommit, ..nil }), EvidenceError::DifferentKinds),
        (cast(&network, &voter, Vote { round: 1, ..nil }), EvidenceError::DifferentRounds),
        (cast(&network, &voter, Vote { height: 2, ..nil }), EvidenceError::DifferentRounds),
        (cast(&network, &other, nil), EvidenceError::DifferentSigners),
    ] {
        assert_eq!(fault(&chain, &Evidence { second, ..evidence.clone() }), expected);
    }
}

#[test]
fn votes_of_another_shard_or_network_are_no_offence_here() {
    let fixture = brisk().build();
    let (chain, network) = (fixture.chain(0), fixture.network());
    let (voter, here) = (member(&chain, &owner(&fixture, 0)), offence(&chain, &owner(&fixture, 0)));
    let other_network = Domain { genesis_hash: Hash::default(), shard: 0 };
    for (domain, cause) in [
        (network.domain(1), DomainError::Shard { signed: 1, expected: 0 }),
        (other_network, DomainError::Network { signed: Hash::default(), expected: network.genesis_hash }),
    ] {
        let [first, second] = [&here.first, &here.second].map(|it| cast(&network, &voter, Vote { domain, ..it.vote }));
        for (first, second) in [(&first, &second), (&here.first, &second), (&first, &here.second)] {
            let evidence = Evidence { key: voter.key.clone(), first: first.clone(), second: second.clone() };
            assert_eq!(fault(&chain, &evidence), VoteError::Domain(cause.clone()).into());
        }
    }
}

#[test]
fn nobody_can_be_framed() {
    let fixture = brisk().build();
    let (chain, network) = (fixture.chain(0), fixture.network());
    let [victim, framer] = [0, 1].map(|at| member(&chain, &owner(&fixture, at)));
    let real = double_sign(&network, &victim, 1);
    let fake = double_sign(&network, &Member { key: framer.key, ..victim.clone() }, 1);
    assert_eq!(fault(&chain, &fake), EvidenceError::NotVoting { validator: victim.address, height: 1 });
    for half_true in [Evidence { first: fake.first, ..real.clone() }, Evidence { second: fake.second, ..real }] {
        assert_eq!(fault(&chain, &half_true), VoteError::BadSignature(victim.address).into());
    }
    for height in [0, 2, u64::MAX] {
        let not_voting = EvidenceError::NotVoting { validator: victim.address, height };
        assert_eq!(fault(&chain, &double_sign(&network, &victim, height)), not_voting);
    }
}

#[test]
fn unbonding_does_not_escape_until_the_evidence_is_too_old() {
    let fixture = brisk().build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    let evidence = [1, 5].map(|height| double_sign(&fixture.network(), &member(&chain, &offender), height));
    act(&mut chain, &offender, Action::Unbond(nro(20_000)));
    assert_eq!(slash_in(&slash(&mut chain.clone(), &evidence[0])).amount, nro(500));

    // Its last vote was at height 5. Block 17 is the last to take that evidence, and releases the stake.
    advance_to(&mut chain, 16);
    assert_eq!(fault(&chain, &evidence[0]), EvidenceError::TooOld { height: 1, max_age: 12 });
    let events = slash(&mut chain.clone(), &evidence[1]).events;
    assert_eq!(events.last(), Some(&Event::Unbonded { validator: offender.address, amount: nro(19_500) }));
    chain.advance(1);
    assert_eq!(fault(&chain, &evidence[1]), EvidenceError::TooOld { height: 5, max_age: 12 });
}

#[test]
fn changing_the_key_does_not_escape_and_a_retired_key_cannot_offend() {
    // The old key last votes at height 5, so block 16, just after an epoch's end, is the last chance.
    let fixture = brisk().parameters(|rules| rules.unbonding_blocks = 11).build();
    let (mut chain, network, offender) = (fixture.chain(0), fixture.network(), owner(&fixture, 0));
    let (old, replace) = (member(&chain, &offender), replacement(&chain, &offender, "second key"));
    act(&mut chain, &offender, replace);
    advance_to(&mut chain, 15);
    let not_voting = EvidenceError::NotVoting { validator: offender.address, height: 6 };
    assert_eq!(fault(&chain, &double_sign(&network, &old, 6)), not_voting);
    assert_eq!(slash_in(&slash(&mut chain, &double_sign(&network, &old, 5))).amount, nro(500));
    assert_eq!(power(&chain, &offender), Amount::ZERO);
}

#[test]
fn a_sole_validator_carries_on_in_jail_and_loses_no_more_than_its_stake() {
    let builder = brisk().stakes([nro(15_000)]).parameters(|rules| rules.slash_fraction_double_sign_bps = 10_000);
    let fixture = builder.build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    idle(&mut chain);
    for amount in [10_000, 5_000, 0] {
        let evidence = offence(&chain, &offender);
        assert_eq!(slash_in(&slash(&mut chain, &evidence)).amount, nro(amount));
        assert!(chain.state().set().is_round_robin());
    }
    advance_to(&mut chain, 30);
    assert_eq!((stake(&chain, &offender), power(&chain, &offender)), (Amount::ZERO, nro(15_000)));
}

#[test]
fn a_jailing_brings_no_other_change_forward() {
    let fixture = brisk().build();
    let (mut chain, grower) = (fixture.chain(0), owner(&fixture, 1));
    let before = member(&chain, &grower);
    let (replace, evidence) = (replacement(&chain, &grower, "second key"), offence(&chain, &owner(&fixture, 0)));
    act(&mut chain, &grower, replace);
    act(&mut chain, &grower, Action::Stake(nro(1)));
    slash(&mut chain, &evidence);
    assert_eq!((chain.state().set().members().len(), member(&chain, &grower)), (3, before));
}

#[test]
fn a_return_within_the_epoch_has_only_the_power_that_is_left() {
    let fixture = brisk().parameters(|rules| rules.jail_blocks = 1).build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    let evidence = offence(&chain, &offender);
    slash(&mut chain, &evidence);
    chain.advance(1);
    assert_eq!(power(&chain, &offender), nro(19_500));
}

#[test]
fn taking_out_the_stake_and_coming_back_does_not_shorten_the_jail() {
    let fixture = brisk().parameters(|rules| rules.jail_blocks = 30).build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    let evidence = offence(&chain, &offender);
    slash(&mut chain, &evidence);
    act(&mut chain, &offender, Action::Unbond(nro(19_500)));
    advance_to(&mut chain, 20);
    assert_eq!(chain.state().validator(&offender.address).unwrap().unbonding(), Amount::ZERO);
    act(&mut chain, &offender, Action::Stake(nro(10_000)));
    advance_to(&mut chain, 30);
    assert_eq!(power(&chain, &offender), Amount::ZERO);
    chain.advance(1);
    assert_eq!(power(&chain, &offender), nro(10_000));
}

#[test]
fn a_second_slash_never_shortens_the_jail() {
    let fixture = brisk().validators(1).parameters(|rules| rules.jail_blocks = 30).build();
    let (mut chain, offender) = (fixture.chain(0), owner(&fixture, 0));
    act(&mut chain, &offender, Action::Vote { parameter: Governed::JailBlocks, value: 1 });
    for height in [1, 6] {
        advance_to(&mut chain, height);
        let evidence = offence(&chain, &offender);
        assert_eq!(slash_in(&slash(&mut chain, &evidence)).jailed_until, 32);
    }
}
