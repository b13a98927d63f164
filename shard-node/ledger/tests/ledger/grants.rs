//! The limit: what a destination grants, and how a source stays within it.

use std::time::Duration;

use neurochain_shared::{
    Action, Amount, ChannelState, DeliveryError, Event, Governed, Intent, Lie, Output, ProtocolVersion, Verdict,
    reserve_fee,
};
use neurochain_testkit::fixture::{Chain, Fixture, FixtureBuilder};

use crate::captor::*;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3_600);

fn network() -> FixtureBuilder {
    brisk().validators(1).users(1).simulated()
}

fn limit(fixture: &Fixture) -> Amount {
    fixture.network().supply.basis_points(500)
}

fn left(chain: &Chain) -> Amount {
    chain.state().outgoing_allowance(1 - chain.state().shard()).unwrap().available
}

/// What became of each output in its own block: locked, or bounced by the limit.
#[track_caller]
fn send(fixture: &Fixture, chain: &mut Chain, amounts: &[Amount], pays_reserve_fee: bool) -> Vec<bool> {
    let here = chain.state().shard();
    let (sender, to) = (fixture.user(here, 0), fixture.user(1 - here, 0).address);
    let intent = sender.intent(chain.state(), Action::Pay(amounts.iter().map(|it| Output::new(to, *it)).collect()));
    let reserve_fee = Amount(reserve_fee(intent.action.spends()).0 as u64);
    let fee = intent.fee.max(if pays_reserve_fee { reserve_fee } else { reserve_fee - Amount(1) });
    let events = chain.include(&[sender.sign(&fixture.network(), Intent { fee, ..intent })]).unwrap().events;
    let outcomes = events.iter().filter_map(|event| match event {
        Event::Locked { .. } => Some(true),
        Event::OverLimit { .. } => Some(false),
        _ => None,
    });
    outcomes.collect()
}

fn upgrade(fixture: &Fixture, chain: &mut Chain) {
    for member in fixture.genesis.validator_set(chain.state().shard()).unwrap().members() {
        chain.run(&member.key, ProtocolVersion::V2);
    }
    chain.advance(5);
    assert_eq!(chain.state().version(), ProtocolVersion::V2);
}

#[test]
fn an_output_above_the_grant_bounces_alone_and_costs_only_the_fee() {
    let fixture = network().build();
    let ([mut source, mut destination], limit) = (two_chains(&fixture), limit(&fixture));
    let before = balance(&source, fixture.user(0, 0).address);
    let amounts = [nro(1), limit, limit - nro(2), nro(2), nro(1)];
    assert_eq!(send(&fixture, &mut source, &amounts, true), [true, false, true, false, true]);
    let fee = Amount(reserve_fee(amounts.into_iter().sum()).0 as u64);
    assert_eq!((left(&source), balance(&source, fixture.user(0, 0).address)), (Amount::ZERO, before - limit - fee));
    quiesce(&mut source, &mut destination);
    assert_eq!(destination.state().channel(0).unwrap().credited_total, limit.into());
    assert_eq!(destination.state().incoming_allowance(0).unwrap().available, Amount::ZERO);
}

#[test]
fn the_last_quarter_is_for_those_who_pay_ten_basis_points() {
    let fixture = network().build();
    let (mut source, quarter) = (fixture.chain(0), Amount(limit(&fixture).0 / 4));
    assert_eq!(send(&fixture, &mut source, &[limit(&fixture) - quarter, Amount(1)], false), [true, false]);
    assert_eq!(send(&fixture, &mut source, &[quarter], false), [false]);
    assert_eq!(send(&fixture, &mut source, &[quarter], true), [true]);
}

#[test]
fn a_limit_refills_by_time_by_refunds_and_by_what_commits_the_other_way() {
    let fixture = network().build();
    let ([mut source, mut destination], limit) = (two_chains(&fixture), limit(&fixture));
    send(&fixture, &mut source, &[limit], true);
    source.advance(10);
    assert_eq!(left(&source), limit, "refunded");
    assert_eq!(send(&fixture, &mut source, &[limit], true), [true]);
    quiesce(&mut source, &mut destination);
    assert_eq!(left(&source), Amount::ZERO);

    destination.pass_time(Duration::from_secs(58));
    assert!(destination.delivery_for(source.state()).is_none(), "so small a rise is worth no delivery");
    destination.pass_time(6 * HOUR - Duration::from_secs(58));
    relay(&destination, &mut source);
    let quarter = left(&source);
    assert!(quarter.0.abs_diff(limit.0 / 4) < limit.0 / 1_000_000, "{quarter}");

    send(&fixture, &mut destination, &[Amount(limit.0 / 2)], true);
    quiesce(&mut source, &mut destination);
    assert!(left(&source).0.abs_diff(limit.0 / 4 * 3) < limit.0 / 1_000_000);
    destination.pass_time(1_000 * HOUR);
    quiesce(&mut source, &mut destination);
    assert_eq!(left(&source), limit);
}

#[test]
fn a_captor_gets_the_bucket_and_its_refill_and_cannot_gather_refill_in_holds() {
    let fixture = network().build();
    let (mut victim, limit) = (fixture.chain(0), limit(&fixture));
    assert_eq!(lie_in(&victim, &theft(&victim, limit + Amount(1))), Lie::AboveGrant(1));
    let held = forge(&victim, 0, [locks(&[limit])]);
    deliver(&mut victim, &held);
    victim.pass_time(240 * HOUR);
    assert_eq!(lie_in(&victim, &forge(&victim, 0, [locks(&[Amount(1)])])), Lie::AboveGrant(2));
    let committed = forge(&victim, 0, [commits(&[1])]);
    deliver(&mut victim, &committed);
    victim.pass_time(12 * HOUR);
    assert!(is_taken(&victim, &theft(&victim, Amount(limit.0 / 2))));
    assert_eq!(lie_in(&victim, &theft(&victim, Amount(limit.0 / 2) + nro(1))), Lie::AboveGrant(3));
    assert_eq!(balance(&victim, accomplice()), limit);
}

#[test]
fn a_vote_widens_the_limit_at_once_and_narrows_it_without_taking_a_grant_back() {
    let fixture = network().build();
    let ([mut destination, mut source], limit) = (two_chains(&fixture), limit(&fixture));
    let mut vote = |value| {
        act(&mut destination, &owner(&fixture, 0), Action::Vote { parameter: Governed::ChannelLimit, value });
        destination.advance(5);
        quiesce(&mut source, &mut destination);
        destination.state().incoming_allowance(1).map(|it| (it.limit, it.available, left(&source))).unwrap()
    };
    let double = limit + limit;
    assert_eq!(vote(1_000), (double, double, double));
    assert_eq!(vote(500), (limit, double + Amount(1), double + Amount(1)));
    assert_eq!(source.state().outgoing_allowance(0).unwrap().limit, limit, "its last quarter has shrunk too");
}

#[test]
fn an_upgraded_destination_limits_a_source_that_knows_no_grant_and_does_not_freeze_it() {
    let fixture = network().version_1().build();
    let ([mut destination, mut source], limit) = (two_chains(&fixture), limit(&fixture));
    upgrade(&fixture, &mut destination);
    assert_eq!(lie_in(&destination, &theft(&destination, limit + Amount(1))), Lie::UnansweredCommit(1));
    let mut hoarding = destination.clone();
    deliver(&mut hoarding, &forge(&destination, 0, [locks(&[limit]), locks(&[limit])]));
    let dropped = (vec![Verdict { sequence: 1, commit: false }], vec![]);
    assert_eq!(lie_in(&hoarding, &forge(&hoarding, 0, [commits(&[2])])), Lie::UnansweredCommit(2));
    assert_eq!(lie_in(&hoarding, &forge(&hoarding, 0, [commits(&[1, 2])])), Lie::UnansweredCommit(2));
    assert!(is_taken(&hoarding, &forge(&hoarding, 0, [dropped, commits(&[2])])));

    for amount in [nro(1), limit] {
        assert_eq!(send(&fixture, &mut source, &[amount], false), [true]);
    }
    quiesce(&mut source, &mut destination);
    let position = destination.state().position(1).unwrap();
    assert_eq!((position.received, position.cursor(), position.state), (3, 1, ChannelState::Open));
    source.advance(10);
    send(&fixture, &mut source, &[nro(2)], false);
    quiesce(&mut source, &mut destination);
    let (sent, got) = (source.state().channel(0).unwrap(), destination.state().channel(1).unwrap());
    assert_eq!((sent.committed_total, sent.refunded_total), (nro(3).into(), limit.into()));
    assert_eq!((got.credited_total, got.held(), sent.outstanding_packets()), (nro(3).into(), Amount::ZERO, 0));
}

#[test]
fn a_source_obeys_from_the_first_grant_that_it_sees_and_what_it_sent_before_is_no_lie() {
    let fixture = network().version_1().build();
    let ([mut destination, mut source], limit) = (two_chains(&fixture), limit(&fixture));
    send(&fixture, &mut destination, &[nro(1)], false);
    upgrade(&fixture, &mut destination);
    let plain = destination.delivery_for(source.state()).unwrap();
    let granting = destination.delivery_for(network().build().chain(1).state()).unwrap();
    assert_eq!(granting.clone().without_grant(), plain);
    assert_eq!(refused_delivery(&source, &granting), DeliveryError::TooEarly);

    upgrade(&fixture, &mut source);
    assert_eq!(source.state().outgoing_allowance(0), None);
    assert_eq!(send(&fixture, &mut source, &[limit + limit], true), [true]);
    relay(&destination, &mut source);
    assert_eq!(send(&fixture, &mut source, &[Amount(1)], true), [false]);
    quiesce(&mut source, &mut destination);
    source.advance(10);
    quiesce(&mut source, &mut destination);
    assert_eq!((left(&source), destination.state().channel_state(1)), (limit, ChannelState::Open));
    let above = forge(&destination, 0, [locks(&[limit + nro(2)])]);
    assert!(matches!(lie_in(&destination, &above), Lie::AboveGrant(_)));
}
