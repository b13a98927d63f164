//! The stop: pausing, freezing, resuming, and realigning ends that disagree.

use neurochain_ledger::{ChannelVoteError, TransactionError};
use neurochain_shared::{
    Action, Amount, ChannelState, Delivery, DeliveryError, Event, Grant, Lie, Restatement, Resumption, ShardId, Total,
    TrustError,
};
use neurochain_testkit::fixture::{Chain, Fixture, certify};

use crate::captor::*;
use crate::support::*;

fn network() -> Fixture {
    brisk().validators(4).simulated().build()
}

fn other(chain: &Chain) -> ShardId {
    1 - chain.state().shard()
}

fn state(chain: &Chain) -> ChannelState {
    chain.state().channel_state(other(chain))
}

fn plain(chain: &Chain) -> Resumption {
    Resumption { counterparty: other(chain), forgiven_height: 0, trusted_set: None, generation: None }
}

/// One block with the same vote from each of these validators. Returns the channel's state after it.
fn vote(fixture: &Fixture, chain: &mut Chain, voters: &[usize], action: Action) -> ChannelState {
    let owners = fixture.validators(chain.state().shard());
    let votes: Vec<_> = voters.iter().map(|&voter| owners[voter].owner.act(chain.state(), action.clone())).collect();
    chain.include(&votes).unwrap();
    state(chain)
}

fn resume(fixture: &Fixture, chain: &mut Chain, voters: &[usize], resumption: Resumption) -> ChannelState {
    vote(fixture, chain, voters, Action::Resume(Box::new(resumption)))
}

fn realign(fixture: &Fixture, chain: &mut Chain, generation: u64) {
    let resumption = Resumption { generation: Some(generation), ..plain(chain) };
    assert_eq!(resume(fixture, chain, &[0, 1, 2], resumption), ChannelState::Open);
}

fn send(fixture: &Fixture, chain: &mut Chain, amount: u32) {
    let (here, there) = (chain.state().shard(), other(chain));
    pay(chain, &fixture.user(here, 0), fixture.user(there, 0).address, nro(amount));
}

/// Ever committed from `from`, and ever credited at `to`.
fn crossed(from: &Chain, to: &Chain) -> [Total; 2] {
    let (sent, got) = (from.state().channel(other(from)).unwrap(), to.state().channel(other(to)).unwrap());
    assert_eq!((sent.outstanding_packets(), got.held()), (0, Amount::ZERO), "something is still on its way");
    [sent.committed_total, got.credited_total]
}

/// Proof that `source` has forked after its last block.
fn fork(fixture: &Fixture, source: &Chain, destination: &Chain) -> Delivery {
    let [mut one, mut another] = [source.clone(), source.clone()];
    send(fixture, &mut one, 1);
    send(fixture, &mut another, 2);
    let mut proof = one.delivery_for(destination.state()).unwrap();
    proof.outbox.as_mut().unwrap().rival = another.tip().cloned().map(Box::new);
    proof
}

#[test]
fn over_a_third_pauses_and_over_two_thirds_resume_and_transfers_end_as_in_an_outage() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    send(&fixture, &mut there, 5);
    relay(&there, &mut here);
    relay(&here, &mut there);
    send(&fixture, &mut there, 7);
    let waiting = there.delivery_for(here.state()).unwrap();

    assert_eq!(vote(&fixture, &mut here, &[0], Action::Pause(1)), ChannelState::Open);
    let withdrawal = plain(&here);
    resume(&fixture, &mut here, &[0], withdrawal.clone());
    assert_eq!(vote(&fixture, &mut here, &[1], Action::Pause(1)), ChannelState::Open);
    assert_eq!(vote(&fixture, &mut here, &[2], Action::Pause(1)), ChannelState::Paused);
    assert_eq!(refused_delivery(&here, &waiting), DeliveryError::Stopped(ChannelState::Paused));
    there.advance(10);

    assert_eq!(resume(&fixture, &mut here, &[1, 2], withdrawal.clone()), ChannelState::Paused);
    let other_terms = Resumption { generation: Some(1), ..withdrawal.clone() };
    assert_eq!(resume(&fixture, &mut here, &[3], other_terms), ChannelState::Paused);
    assert_eq!(resume(&fixture, &mut here, &[3], withdrawal), ChannelState::Open);
    quiesce(&mut here, &mut there);
    assert_eq!(crossed(&there, &here), [nro(5).into(); 2]);
    assert_eq!(vote(&fixture, &mut here, &[3], Action::Pause(1)), ChannelState::Open, "the old votes are gone");
}

#[test]
fn only_a_member_votes_and_only_on_a_channel_and_a_later_generation() {
    let fixture = network();
    let (here, member) = (fixture.chain(0), owner(&fixture, 0));
    for shard in [0, 2] {
        assert_eq!(refused_action(&here, &member, Action::Pause(shard)), ChannelVoteError::NoChannel(shard).into());
    }
    let stale = Action::Resume(Box::new(Resumption { generation: Some(0), ..plain(&here) }));
    assert_eq!(refused_action(&here, &member, stale), ChannelVoteError::OldGeneration { voted: 0, current: 0 }.into());
    let user = fixture.user(0, 0);
    assert_eq!(refused_action(&here, &user, Action::Pause(1)), TransactionError::NotRegistered(user.address));
    let old = Fixture::builder().simulated().version_1().build();
    let early = refused_action(&old.chain(0), &owner(&old, 0), Action::Pause(1));
    assert!(matches!(early, TransactionError::TooEarly { .. }));
}

#[test]
fn proof_of_a_lie_freezes_the_channel_and_pays_nothing() {
    let fixture = network();
    let [victim, source] = two_chains(&fixture);
    let huge = fixture.network().supply.basis_points(4_500);
    for (proof, lie) in [
        (theft(&victim, huge), Lie::AboveGrant(1)),
        (forge(&victim, 1, []), Lie::NeverSent { acknowledged: 1, sent: 0 }),
        (fork(&fixture, &source, &victim), Lie::TwoHeaders(1)),
    ] {
        let mut victim = victim.clone();
        let events = deliver(&mut victim, &proof).events;
        assert_eq!(events, [Event::ChannelStopped { counterparty: 1, lie: Some(lie) }]);
        assert_eq!(refused_delivery(&victim, &theft(&victim, Amount(1))), DeliveryError::Stopped(ChannelState::Frozen));
        assert_eq!(vote(&fixture, &mut victim, &[0, 1], Action::Pause(1)), ChannelState::Frozen);
    }
}

#[test]
fn no_relayer_minority_or_retired_set_can_freeze_an_honest_channel() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    there.advance(1);
    let (earlier, proof) = (there.tip().cloned(), fork(&fixture, &there, &here));
    let with_rival = |rival| {
        let mut delivery = proof.clone();
        delivery.outbox.as_mut().unwrap().rival = Some(Box::new(rival));
        delivery
    };
    let outbox = proof.outbox.as_ref().unwrap();
    for harmless in [earlier.unwrap(), outbox.certified.clone()] {
        assert_eq!(refused_delivery(&here, &with_rival(harmless)), DeliveryError::NoRival);
    }
    let half = &there.state().set().members()[..2];
    let by_half = certify(&fixture.network(), &outbox.rival.as_ref().unwrap().header, half);
    assert!(matches!(refused_delivery(&here, &with_rival(by_half)), DeliveryError::Trust(TrustError::Certificate(_))));

    let lies = [proof.clone(), theft(&here, fixture.network().supply), forge(&here, 9, [])];
    act(&mut there, &fixture.validators(1)[0].owner, Action::Stake(nro(1)));
    there.advance(5);
    relay(&there, &mut here);
    for lie in lies {
        assert!(matches!(refused_delivery(&here, &lie), DeliveryError::Trust(TrustError::RetiredSet { .. })));
    }
}

#[test]
fn a_resumed_channel_forgives_old_lies_up_to_a_height_that_no_minority_picks() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    let old = fork(&fixture, &there, &here);
    deliver(&mut here, &old);
    there.advance(3);
    for (voter, forgiven_height) in [(0, u64::MAX), (1, 0), (2, 3)] {
        let resumption = Resumption { forgiven_height, ..plain(&here) };
        resume(&fixture, &mut here, &[voter], resumption);
    }
    assert_eq!(refused_delivery(&here, &old), Lie::TwoHeaders(1).into());
    assert_eq!(lie_in(&here, &fork(&fixture, &there, &here)), Lie::TwoHeaders(4));
}

#[test]
fn the_state_says_when_a_vote_last_replaced_a_trusted_set() {
    let fixture = network();
    let [mut here, there] = two_chains(&fixture);
    let (ours, theirs) = (here.state().set().clone(), there.state().set().clone());
    for (set, is_replaced) in [(None, false), (Some(&theirs), false), (Some(&ours), true), (Some(&theirs), true)] {
        let (before, terms) = (here.state().height(), Resumption { trusted_set: set.cloned(), ..plain(&here) });
        resume(&fixture, &mut here, &[0, 1, 2], terms);
        assert_eq!(here.state().trust_vote_height() > before, is_replaced);
    }
}

#[test]
fn after_a_forgery_got_through_both_ends_realign_and_the_stolen_keys_count_no_more() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    // Committed there, and held here, when the forger takes the next packets' numbers.
    send(&fixture, &mut there, 5);
    relay(&there, &mut here);
    relay(&here, &mut there);
    let forgery = forge(&here, 0, [locks(&[nro(100)]), commits(&[2]), locks(&[nro(200)])]);
    deliver(&mut here, &forgery);
    relay(&here, &mut there);
    assert_eq!(there.state().stop(0).unwrap().lie, Some(Lie::NeverSent { acknowledged: 4, sent: 2 }));
    vote(&fixture, &mut here, &[0, 1], Action::Pause(1));

    act(&mut there, &fixture.validators(1)[0].owner, Action::Stake(nro(1)));
    there.advance(5);
    send(&fixture, &mut there, 7);
    let stolen = theft(&here, nro(1));
    let terms = Resumption { trusted_set: Some(there.state().set().clone()), generation: Some(1), ..plain(&here) };
    resume(&fixture, &mut here, &[0, 1, 2], terms);
    assert_eq!(refused_delivery(&here, &stolen), DeliveryError::OtherGeneration { ours: 1, theirs: 0 });
    realign(&fixture, &mut there, 1);
    quiesce(&mut here, &mut there);
    there.advance(10);
    quiesce(&mut here, &mut there);
    assert_eq!(crossed(&there, &here), [nro(5).into(), nro(105).into()]);

    send(&fixture, &mut there, 11);
    send(&fixture, &mut here, 13);
    quiesce(&mut here, &mut there);
    assert_eq!(crossed(&there, &here), [nro(16).into(), nro(116).into()]);
    assert_eq!(crossed(&here, &there), [nro(13).into(); 2]);
    assert_eq!(here.state().incoming_allowance(1), there.state().outgoing_allowance(0));
    assert_eq!(here.state().account(&accomplice()).incoming, Total(0));
}

#[test]
fn a_shard_that_was_rolled_back_commits_nothing_on_an_old_answer_and_can_realign() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    let copy = here.clone();
    send(&fixture, &mut here, 5);
    send(&fixture, &mut there, 3);
    relay(&here, &mut there);

    // Its new packet 1 is not the one that the cursor covers.
    here = copy;
    send(&fixture, &mut here, 7);
    relay(&there, &mut here);
    assert_eq!(here.state().stop(1).unwrap().lie, Some(Lie::OtherPacket(1)));
    [&mut here, &mut there].into_iter().for_each(|chain| realign(&fixture, chain, 1));
    [&mut here, &mut there].into_iter().for_each(|chain| chain.advance(10));
    quiesce(&mut here, &mut there);
    send(&fixture, &mut here, 1);
    quiesce(&mut here, &mut there);
    assert_eq!([crossed(&here, &there), crossed(&there, &here)], [[nro(1).into(); 2], [Total(0); 2]]);
}

#[test]
fn realigning_at_any_moment_credits_each_transfer_once_or_refunds_it() {
    let fixture = brisk().validators(3).simulated().build();
    let carry = |from: &Chain, to: &mut Chain| from.delivery_for(to.state()).map(|next| deliver(to, &next));
    for (first, second) in (0..6).flat_map(|first| (0..6).map(move |second| (first, second))) {
        let [mut here, mut there] = two_chains(&fixture);
        for step in 0..8 {
            send(&fixture, &mut here, 1 << step);
            if step == first {
                realign(&fixture, &mut here, 1);
            }
            carry(&here, &mut there);
            send(&fixture, &mut there, 1 << step);
            if step == second {
                realign(&fixture, &mut there, 1);
            }
            carry(&there, &mut here);
        }
        [&mut here, &mut there].into_iter().for_each(|chain| chain.advance(10));
        quiesce(&mut here, &mut there);
        send(&fixture, &mut here, 1_000);
        quiesce(&mut here, &mut there);
        let ([out, arrived], [back, returned]) = (crossed(&here, &there), crossed(&there, &here));
        assert_eq!((out, back), (arrived, returned), "steps {first} and {second}");
        assert!(out >= nro(1_000).into() && [state(&here), state(&there)] == [ChannelState::Open; 2]);
    }
}

#[test]
fn a_captor_cannot_restate_its_packets_to_where_their_numbers_run_out() {
    let fixture = network();
    let [mut here, mut there] = two_chains(&fixture);
    [&mut here, &mut there].into_iter().for_each(|chain| realign(&fixture, chain, 1));
    let honest = there.delivery_for(here.state()).unwrap().grant().unwrap().clone();
    let restating = |sent| Some(Grant { restatement: Some(Restatement { sent, commits: vec![] }), ..honest.clone() });
    let too_far = forge_with(&here, 0, [], restating(u64::MAX - 1));
    assert_eq!(refused_delivery(&here, &too_far), DeliveryError::OutOfSequences);
    let far = forge_with(&here, 0, [], restating(u64::MAX / 2));
    deliver(&mut here, &far);
    let next = forge_with(&here, 0, [locks(&[nro(1)]), commits(&[u64::MAX / 2 + 1])], Some(honest));
    deliver(&mut here, &next);
    assert_eq!(balance(&here, accomplice()), nro(1));
}
