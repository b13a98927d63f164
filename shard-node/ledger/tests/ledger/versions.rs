//! A new protocol version begins by itself, and never takes the quorum with it.

use neurochain_ledger::{TransactionError, execute};
use neurochain_shared::{Action, Amount, Block, Governed, ProtocolVersion, decode, encode};
use neurochain_testkit::fixture::{Chain, Fixture, FixtureBuilder};

use crate::support::*;

const EPOCH: u64 = 20;
const V1: ProtocolVersion = ProtocolVersion::V1;
const V2: ProtocolVersion = ProtocolVersion::V2;

fn old_network() -> FixtureBuilder {
    Fixture::builder().simulated().version_1().parameters(|rules| rules.epoch_blocks = EPOCH)
}

fn upgrade(chain: &mut Chain, fixture: &Fixture, indices: impl IntoIterator<Item = usize>) {
    for index in indices {
        chain.run(fixture.validators(chain.state().shard())[index].consensus_key.public_key(), V2);
    }
}

#[test]
fn five_sixths_of_the_power_begin_a_version_at_once() {
    let fixture = old_network().validators(6).build();
    let mut chain = fixture.chain(0);
    chain.advance(3);
    assert_eq!(chain.state().upgrade(), None);
    upgrade(&mut chain, &fixture, 0..4);
    chain.advance(2 * EPOCH);
    let waiting = chain.state().upgrade().unwrap();
    assert_eq!((chain.state().version(), waiting.not_ready.len(), waiting.first_height), (V1, 2, None));

    upgrade(&mut chain, &fixture, [4]);
    let begun = idle(&mut chain);
    assert_eq!(chain.state().version(), V2);
    let block: Block = decode(&encode(&begun.block)).unwrap();
    assert_eq!(execute(&begun.parent, &block).unwrap().commit().state.root(), chain.state().root());
}

#[test]
fn a_bare_quorum_begins_it_after_an_epoch_if_it_is_still_running() {
    let fixture = old_network().build();
    let mut chain = fixture.chain(0);
    upgrade(&mut chain, &fixture, 0..3);
    idle(&mut chain);
    assert_eq!(chain.state().upgrade().unwrap().first_height, Some(EPOCH + 2));
    advance_to(&mut chain, EPOCH - 2);

    let mut one_died = chain.clone();
    one_died.stop(fixture.validators(0)[0].consensus_key.public_key());
    one_died.advance(EPOCH);
    assert_eq!(one_died.state().version(), V1);

    advance_to(&mut chain, EPOCH);
    assert_eq!(chain.state().version(), V1);
    idle(&mut chain);
    assert_eq!(chain.state().version(), V2);
    chain.advance(chain.state().absence_blocks() + 1);
    assert_eq!(power(&chain, &owner(&fixture, 3)), Amount::ZERO);
}

#[test]
fn a_node_that_stops_at_the_new_version_does_not_count_as_live() {
    let fixture = old_network().validators(6).build();
    let mut chain = fixture.chain(0);
    for index in 0..3 {
        act(&mut chain, &owner(&fixture, index), Action::Unbond(nro(20_000)));
    }
    advance_to(&mut chain, EPOCH - 2);
    upgrade(&mut chain, &fixture, 0..5);
    chain.advance(2);
    assert!(chain.state().set_change_waits() && chain.has_quorum());
    chain.advance(EPOCH);
    assert_eq!(chain.state().set().members().len(), 2);
}

#[test]
fn transfers_in_flight_end_once_while_one_shard_upgrades() {
    let fixture = old_network().build();
    let [mut new, mut old] = two_chains(&fixture);
    let (alice, bob) = (fixture.user(0, 0), fixture.user(1, 0));
    let before = balance(&old, bob.address);
    pay(&mut new, &alice, bob.address, nro(5));
    pay(&mut old, &bob, alice.address, nro(2));
    upgrade(&mut new, &fixture, 0..4);
    quiesce(&mut new, &mut old);
    assert_eq!((new.state().version(), old.state().version()), (V2, V1));
    assert_eq!(balance(&old, bob.address), before + nro(3) - FEE);
    assert_eq!(balance(&new, alice.address), before - nro(3) - FEE);
}

#[test]
fn version_2_governs_the_fees() {
    let fixture = old_network().build();
    let (mut chain, alice) = (fixture.chain(0), fixture.user(0, 0));
    let vote = |parameter, value| Action::Vote { parameter, value };
    let early = refused_action(&chain, &owner(&fixture, 0), vote(Governed::FeeBase, 5_000));
    assert_eq!(early, TransactionError::TooEarly { needed: V2, in_force: V1 });

    upgrade(&mut chain, &fixture, 0..4);
    idle(&mut chain);
    let out_of_reach = refused_action(&chain, &owner(&fixture, 0), vote(Governed::FeePerByte, nro(1).0));
    assert!(matches!(out_of_reach, TransactionError::Parameter(_)));
    let below_genesis = refused_action(&chain, &owner(&fixture, 0), vote(Governed::FeePerOutput, 99));
    assert_eq!(below_genesis.to_string(), "fee_per_output must be from 100 to 10000000, not 99");
    for (parameter, value) in [(Governed::FeeBase, 5_000), (Governed::FeePerOutput, 700), (Governed::FeePerByte, 3)] {
        (0..3).for_each(|index| drop(act(&mut chain, &owner(&fixture, index), vote(parameter, value))));
    }
    let cheap = alice.pay(chain.state(), alice.address, nro(1));
    advance_to(&mut chain, EPOCH);
    assert_eq!(refused(&chain, &cheap), TransactionError::FeeTooLow { fee: FEE, minimum: Amount(5_700) });
    assert_eq!(chain.state().parameters().fee_per_byte, Amount(3));
}
