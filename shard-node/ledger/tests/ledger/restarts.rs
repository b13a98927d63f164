//! Survivors bring a shard back, and other shards take that only by a vote and only if it undoes nothing.

use neurochain_ledger::{BlockError, Survivor, SurvivorError, TransactionError, execute};
use neurochain_shared::{
    Action, Amount, Certificate, CertifiedBlock, DeliveryError, LightClient, ProtocolVersion, Restart, RestartError,
    TrustError, decode, encode,
};
use neurochain_testkit::fixture::{self, Chain, Fixture, FixtureBuilder};

use crate::support::*;

fn network() -> FixtureBuilder {
    brisk().simulated().validators(5)
}

/// The first three of five validators.
fn survivors(fixture: &Fixture) -> Vec<Survivor> {
    let founders = fixture.validators(0)[..3].iter();
    founders
        .map(|founder| Survivor { address: founder.owner.address, key: founder.consensus_key.public_key().clone() })
        .collect()
}

fn lose_two(chain: &mut Chain, fixture: &Fixture) {
    fixture.validators(0)[3..].iter().for_each(|founder| chain.stop(founder.consensus_key.public_key()));
    assert!(!chain.has_quorum());
}

fn vote(restart: &Restart) -> Action {
    Action::AcceptRestart(Box::new(restart.proof_for(1).unwrap()))
}

fn accept(chain: &mut Chain, fixture: &Fixture, restart: &Restart, voters: std::ops::Range<usize>) {
    fixture.validators(1)[voters].iter().for_each(|founder| drop(act(chain, &founder.owner, vote(restart))));
}

#[track_caller]
fn refused_restart(chain: &Chain, fixture: &Fixture, restart: &Restart) -> RestartError {
    match refused_action(chain, &fixture.validators(1)[0].owner, vote(restart)) {
        TransactionError::Restart(cause) => cause,
        other => panic!("{other}"),
    }
}

#[test]
fn transfers_that_waited_end_once_after_a_restart_under_either_version() {
    for fixture in [network().build(), network().version_1().build()] {
        let [mut halted, mut other] = two_chains(&fixture);
        let (alice, bob) = (fixture.user(0, 0), fixture.user(1, 0));
        let before = balance(&other, bob.address);
        pay(&mut halted, &alice, bob.address, nro(5));
        pay(&mut other, &bob, alice.address, nro(2));
        relay(&halted, &mut other);
        relay(&other, &mut halted);
        relay(&halted, &mut other);
        pay(&mut halted, &alice, bob.address, nro(100));
        lose_two(&mut halted, &fixture);
        for founder in fixture.validators(1).iter().chain(&fixture.validators(0)[..3]) {
            halted.run(founder.consensus_key.public_key(), ProtocolVersion::V2);
            other.run(founder.consensus_key.public_key(), ProtocolVersion::V2);
        }
        idle(&mut other);

        let restart = halted.state().restart(None, &survivors(&fixture)).unwrap();
        halted.adopt(&decode(&encode(&restart)).unwrap());
        assert!(halted.has_quorum());
        halted.advance(12);
        assert_eq!((halted.state().set().members().len(), halted.state().version()), (3, ProtocolVersion::V2));

        accept(&mut other, &fixture, &restart, 0..3);
        let refused = refused_delivery(&other, &halted.delivery_for(other.state()).unwrap());
        assert_eq!(refused, DeliveryError::Trust(TrustError::UnadoptedRestart { shard: 0, height: restart.height() }));
        assert_eq!(other.state().trust_vote_height(), 0);
        accept(&mut other, &fixture, &restart, 3..4);
        assert_eq!(other.state().trust_vote_height(), other.state().height());
        assert_eq!(refused_restart(&other, &fixture, &restart), RestartError::AlreadyAccepted);
        quiesce(&mut halted, &mut other);
        assert_eq!(balance(&other, bob.address), before + nro(3) - FEE);
        assert_eq!(balance(&halted, alice.address), before - nro(3) - FEE - FEE);
        assert_eq!(other.state().account(&bob.address).incoming.0, 0);
    }
}

#[test]
fn the_same_inputs_give_the_same_restart_and_nothing_takes_it_unasked() {
    let fixture = network().build();
    let mut chain = fixture.chain(0);
    chain.advance(3);
    let mut listed = survivors(&fixture);
    let restart = chain.state().restart(None, &listed).unwrap();
    listed.reverse();
    assert_eq!(chain.state().restart(None, &listed).unwrap(), restart);
    let unasked = execute(chain.state(), &restart.block).err();
    assert_eq!(unasked, Some(BlockError::UnadoptedRestart(restart.hash())));

    let mut old_set = chain.clone();
    old_set.advance(2);
    chain.adopt(&restart);
    let (network, change) = (fixture.network(), &chain.set_changes()[0]);
    let mut wallet = LightClient::from_genesis(&fixture.genesis, 0).unwrap();
    assert_eq!(wallet.follow(&network, change), Err(TrustError::UnadoptedRestart { shard: 0, height: 4 }));
    let mut genesis = fixture.genesis.clone();
    genesis.adopt(restart.clone()).unwrap();
    let mut wallet = wallet.adopting(&genesis);
    assert_eq!(wallet.verify(&network, old_set.tip().unwrap()), Err(TrustError::Superseded(4)));
    assert_eq!(wallet.follow(&network, change), Ok(()));

    let rival = old_set.state().restart(None, &listed).unwrap();
    assert_eq!(genesis.adopt(rival.clone()), Err(RestartError::Rival { ours: restart.hash(), theirs: rival.hash() }));
    let mut altered = restart;
    altered.block.body.restart = Some(old_set.state().set().clone());
    assert_eq!(fixture.genesis.clone().adopt(altered), Err(RestartError::Inconsistent));
}

#[test]
fn a_shard_refuses_a_restart_that_lacks_what_it_has_acted_on() {
    let fixture = network().build();
    let [early, other] = two_chains(&fixture);
    let (alice, bob) = (fixture.user(0, 0), fixture.user(1, 0));
    let restart = early.state().restart(None, &survivors(&fixture)).unwrap();

    let (mut source, mut destination) = (early.clone(), other.clone());
    pay(&mut source, &alice, bob.address, nro(5));
    relay(&source, &mut destination);
    assert_eq!(refused_restart(&destination, &fixture, &restart), RestartError::LacksPacket { sent: 0, received: 1 });

    // Nor does a second restart get the first one in, once its shard has numbered other packets the same.
    let mut forked = early.clone();
    forked.adopt(&restart);
    pay(&mut forked, &alice, bob.address, nro(1));
    let second = forked.state().restart(None, &survivors(&fixture)).unwrap();
    assert_eq!(refused_restart(&destination, &fixture, &second), RestartError::OutOfOrder);

    let (mut destination, mut source) = (early.clone(), other.clone());
    accept(&mut source, &fixture, &restart, 1..4);
    pay(&mut source, &bob, alice.address, nro(5));
    relay(&source, &mut destination);
    relay(&destination, &mut source);
    let lacking = RestartError::LacksAcknowledgement { received: 0, acknowledged: 1 };
    assert_eq!(refused_restart(&source, &fixture, &restart), lacking);

    let (mut changed, mut follower) = (early, other);
    act(&mut changed, &owner(&fixture, 0), Action::Stake(nro(1)));
    advance_to(&mut changed, 5);
    relay(&changed, &mut follower);
    assert_eq!(refused_restart(&follower, &fixture, &restart), RestartError::LacksSetChange(1));
}

#[test]
fn a_restart_keeps_a_block_that_only_the_lost_saw_decided() {
    let fixture = network().build();
    let [mut survivor, mut other] = two_chains(&fixture);
    let (alice, bob) = (fixture.user(0, 0), fixture.user(1, 0));
    act(&mut survivor, &owner(&fixture, 0), Action::Stake(nro(1)));
    advance_to(&mut survivor, 4);
    let (mut lost, before) = (survivor.clone(), balance(&other, bob.address));
    let hidden = pay(&mut lost, &alice, bob.address, nro(5));
    assert!(hidden.block.header.changes_set());
    relay(&lost, &mut other);

    let precommitted = CertifiedBlock { block: hidden.block, certificate: Certificate::new(0, []) };
    let restart = hidden.state.restart(Some(precommitted), &survivors(&fixture)).unwrap();
    lose_two(&mut survivor, &fixture);
    for chain in [&mut survivor, &mut lost] {
        chain.adopt(&restart);
        assert_eq!(chain.state().tip().hash, restart.hash());
    }
    accept(&mut other, &fixture, &restart, 0..4);
    quiesce(&mut survivor, &mut other);
    assert_eq!(balance(&other, bob.address), before + nro(5));
}

#[test]
fn a_survivor_may_bring_a_new_key_and_the_lost_return_no_sooner_than_the_next_epoch() {
    let fixture = network().parameters(|rules| rules.epoch_blocks = 20).build();
    let (mut chain, key) = (fixture.chain(0), fixture::key("spare").public_key().clone());
    chain.advance(2);
    let (address, taken) = (owner(&fixture, 0).address, survivors(&fixture).remove(1).key);
    let stolen = chain.state().restart(None, &[Survivor { address, key: taken }]);
    assert_eq!(stolen, Err(BlockError::Survivor(SurvivorError::KeyTaken(address))));

    chain.adopt(&chain.state().restart(None, &[Survivor { address, key: key.clone() }]).unwrap());
    advance_to(&mut chain, 19);
    assert_eq!(power(&chain, &owner(&fixture, 4)), Amount::ZERO);
    idle(&mut chain);
    assert_eq!((member(&chain, &owner(&fixture, 0)).key, chain.state().set().members().len()), (key, 5));
}

#[test]
fn a_shard_refuses_a_restart_that_keeps_another_block_than_the_one_whose_packet_it_has() {
    // Under version 1, it knows the packet by the locks that it holds.
    for fixture in [network().build(), network().version_1().build()] {
        let [mut decided, mut other] = two_chains(&fixture);
        let (mut survivor, alice, bob) = (decided.clone(), fixture.user(0, 0), fixture.user(1, 0));
        pay(&mut decided, &alice, bob.address, nro(1_000));
        relay(&decided, &mut other);
        fixture.validators(1).iter().for_each(|by| other.run(by.consensus_key.public_key(), ProtocolVersion::V2));
        idle(&mut other);
        let rival = pay(&mut survivor, &alice, bob.address, nro(1));
        let precommitted = CertifiedBlock { block: rival.block, certificate: Certificate::new(0, []) };
        let restart = rival.state.restart(Some(precommitted), &survivors(&fixture)).unwrap();
        assert_eq!(refused_restart(&other, &fixture, &restart), RestartError::OtherPacket(1));
    }
}

#[test]
fn a_shard_refuses_a_restart_that_refunds_what_it_has_credited() {
    let fixture = network().build();
    let [mut decided, mut other] = two_chains(&fixture);
    pay(&mut decided, &fixture.user(0, 0), fixture.user(1, 0).address, nro(5));
    relay(&decided, &mut other);
    advance_to(&mut decided, 10);
    let refund = idle(&mut decided.clone());
    relay(&other, &mut decided);
    relay(&decided, &mut other);
    let precommitted = CertifiedBlock { block: refund.block, certificate: Certificate::new(0, []) };
    let restart = refund.state.restart(Some(precommitted), &survivors(&fixture)).unwrap();
    assert_eq!(refused_restart(&other, &fixture, &restart), RestartError::OtherPacket(2));
}

#[test]
fn a_restart_vouches_for_no_signature_and_its_key_stays_seated() {
    let fixture = network().parameters(|rules| rules.epoch_blocks = 50).build();
    let (mut chain, mover) = (fixture.chain(0), owner(&fixture, 0));
    let action = replacement(&chain, &mover, "second");
    act(&mut chain, &mover, action);
    let (mut tip, mut listed) = (chain.tip().unwrap().clone(), survivors(&fixture));
    listed[0].key = fixture::key("second").public_key().clone();
    chain.adopt(&chain.state().restart(None, &listed).unwrap());
    let founders = fixture.genesis.validator_set(0).unwrap();
    assert_eq!(chain.state().check_decided(&tip.header, &Certificate::new(0, []), founders), Ok(()));
    tip.certificate.round += 1;
    assert!(chain.state().check_decided(&tip.header, &tip.certificate, founders).is_err());

    let leaked = fixture.validators(0)[0].consensus_key.public_key().hash();
    assert_eq!(chain.state().note_for(leaked, ProtocolVersion::V2), None);
}
