//! No change of set takes the quorum from the keys that are running.

use neurochain_ledger::{BlockError, LIVE_BLOCKS, NoteError, Standing, Wait};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Amount, Event, Governed, Hash, ProtocolVersion, PublicKey, ReadyNote};
use neurochain_testkit::fixture::{self, Chain, Fixture, FixtureBuilder, Signer};

use crate::support::*;

const EPOCH: u64 = 20;
const ABSENCE: u64 = 30;

fn shard() -> FixtureBuilder {
    let builder = Fixture::builder().simulated().absence_blocks(ABSENCE).reward_pool(nro(1_000_000));
    let builder =
        ["carol", "dave"].iter().fold(builder, |builder, name| builder.fund(newcomer(name).address, nro(900_000)));
    builder.parameters(|rules| (rules.epoch_blocks, rules.unbonding_blocks, rules.jail_blocks) = (EPOCH, 12, 50))
}

fn key_of(chain: &Chain, validator: &Signer) -> PublicKey {
    chain.state().validator(&validator.address).unwrap().key.clone()
}

fn stop(chain: &mut Chain, validator: &Signer) {
    chain.stop(&key_of(chain, validator));
}

fn start(chain: &mut Chain, validator: &Signer) {
    chain.run(&key_of(chain, validator), ProtocolVersion::V2);
}

fn register(chain: &mut Chain, validator: &Signer, stake: u32) {
    let action = registration(chain, validator, nro(stake));
    act(chain, validator, action);
}

#[test]
fn a_key_that_never_runs_gets_no_seat_and_joins_once_it_does() {
    let (mut chain, carol) = (shard().build().chain(0), newcomer("carol"));
    register(&mut chain, &carol, 40_000);
    stop(&mut chain, &carol);
    assert_eq!(chain.state().standing(&carol.address), Standing::JoiningUnheard { first_height: EPOCH + 1 });
    advance_to(&mut chain, 3 * EPOCH + 5);
    assert_eq!(chain.state().standing(&carol.address), Standing::AwaitingNode);
    assert_eq!((power(&chain, &carol), chain.state().set().id().number), (Amount::ZERO, 0));
    start(&mut chain, &carol);
    idle(&mut chain);
    assert_eq!(power(&chain, &carol), nro(40_000));
}

#[test]
fn a_key_that_ran_and_stopped_before_the_epochs_end_gets_no_seat() {
    let (mut chain, carol) = (shard().build().chain(0), newcomer("carol"));
    register(&mut chain, &carol, 40_000);
    advance_to(&mut chain, EPOCH - LIVE_BLOCKS);
    assert!(chain.state().announcement(&carol.address, &key_of(&chain, &carol).hash()).is_some());
    stop(&mut chain, &carol);
    advance_to(&mut chain, 2 * EPOCH + 1);
    assert_eq!(power(&chain, &carol), Amount::ZERO);
}

#[test]
fn the_old_key_keeps_the_seat_until_the_new_one_runs() {
    let fixture = shard().validators(1).build();
    let (mut chain, only) = (fixture.chain(0), owner(&fixture, 0));
    let old = key_of(&chain, &only);
    let action = replacement(&chain, &only, "second");
    act(&mut chain, &only, action);
    stop(&mut chain, &only);
    advance_to(&mut chain, 2 * EPOCH + 3);
    assert_eq!(member(&chain, &only).key, old);
    assert_eq!(chain.state().waits(&only.address), [Wait::NewKey]);
    start(&mut chain, &only);
    idle(&mut chain);
    assert_eq!(&member(&chain, &only).key, fixture::key("second").public_key());
}

#[test]
fn a_dead_validator_leaves_with_one_that_unbonds() {
    let fixture = shard().build();
    let (mut chain, dead, leaver) = (fixture.chain(0), owner(&fixture, 0), owner(&fixture, 1));
    stop(&mut chain, &dead);
    act(&mut chain, &leaver, Action::Unbond(nro(20_000)));
    advance_to(&mut chain, EPOCH);
    assert_eq!((power(&chain, &dead), power(&chain, &leaver)), (Amount::ZERO, Amount::ZERO));
    stop(&mut chain, &leaver);
    assert!(chain.has_quorum());
    assert_eq!(chain.state().validator(&dead.address).unwrap().stake, nro(20_000));
}

#[test]
fn a_change_waits_for_a_validator_that_has_just_gone_and_the_stake_stays_bonded_meanwhile() {
    let fixture = shard().build();
    let (mut chain, dead, leaver) = (fixture.chain(0), owner(&fixture, 0), owner(&fixture, 1));
    act(&mut chain, &leaver, Action::Unbond(nro(20_000)));
    advance_to(&mut chain, EPOCH - 2);
    stop(&mut chain, &dead);
    advance_to(&mut chain, EPOCH + 2);
    assert_eq!(chain.state().standing(&leaver.address), Standing::Held);
    assert_eq!(chain.state().waits(&leaver.address), [Wait::SetChange, Wait::Unbonding(nro(20_000))]);
    assert_eq!(power(&chain, &leaver), nro(20_000));
    assert!(chain.state().validator(&leaver.address).unwrap().releases.is_empty());

    let mut returned = chain.clone();
    start(&mut returned, &dead);
    returned.advance(2);
    assert_eq!((power(&returned, &dead), power(&returned, &leaver)), (nro(20_000), Amount::ZERO));
    assert_eq!(returned.state().validator(&leaver.address).unwrap().releases, [(EPOCH + 4 + 12, nro(20_000))]);

    advance_to(&mut chain, EPOCH - 1 + LIVE_BLOCKS);
    assert_eq!(chain.state().set().members().len(), 2);
    assert!(!chain.state().set_change_waits());
}

#[test]
fn a_dead_validator_cannot_stake_or_be_jailed_into_a_third_of_the_power() {
    let fixture = shard().build();
    let (mut chain, dead) = (fixture.chain(0), owner(&fixture, 0));
    stop(&mut chain, &dead);
    let mut jailing = chain.clone();
    act(&mut chain, &dead, Action::Stake(nro(500_000)));
    advance_to(&mut chain, 3 * EPOCH);
    assert_eq!(power(&chain, &dead), Amount::ZERO);

    jailing.advance(2);
    let evidence = offence(&jailing, &owner(&fixture, 1));
    slash(&mut jailing, &evidence);
    assert_eq!(jailing.state().set().members().len(), 4);
    jailing.advance(LIVE_BLOCKS);
    assert_eq!(jailing.state().set().members().len(), 2);
    assert!(jailing.has_quorum());
}

#[test]
fn an_absent_validator_loses_its_seat_and_rewards_but_no_stake_and_returns_by_itself() {
    let fixture = shard().build();
    let (mut chain, absent) = (fixture.chain(0), owner(&fixture, 0));
    let before = balance(&chain, absent.address);
    stop(&mut chain, &absent);
    advance_to(&mut chain, ABSENCE);
    let missing = Standing::Missing { missed: ABSENCE - 1, absence_blocks: ABSENCE };
    assert_eq!(chain.state().standing(&absent.address), missing);
    idle(&mut chain);
    assert_eq!(chain.state().standing(&absent.address), Standing::Absent);
    assert_eq!(power(&chain, &absent), Amount::ZERO);
    assert_eq!(chain.state().validator(&absent.address).unwrap().stake, nro(20_000));

    start(&mut chain, &absent);
    idle(&mut chain);
    assert_eq!(power(&chain, &absent), nro(20_000));
    advance_to(&mut chain, 3 * EPOCH - 1);
    assert_eq!(balance(&chain, absent.address), before, "nothing before it ran, or for the epoch that it was out");
    idle(&mut chain);
    assert!(balance(&chain, absent.address) > before);
}

#[test]
fn less_than_a_third_of_the_power_loses_its_seat_in_one_epoch() {
    let fixture = shard().validators(9).absence_blocks(10).parameters(|rules| rules.epoch_blocks = 60).build();
    let mut chain = fixture.chain(0);
    for (index, members) in [8, 7, 7].into_iter().enumerate() {
        stop(&mut chain, &owner(&fixture, index));
        chain.advance(12);
        assert_eq!(chain.state().set().members().len(), members);
    }
    advance_to(&mut chain, 60);
    assert_eq!(chain.state().set().members().len(), 7);
    idle(&mut chain);
    assert_eq!(chain.state().set().members().len(), 6);
}

#[test]
fn a_higher_min_stake_waits_until_a_quorum_has_staked_it() {
    let fixture = shard().build();
    let (mut chain, outsider) = (fixture.chain(0), newcomer("carol"));
    register(&mut chain, &outsider, 25_000);
    for index in 0..4 {
        act(&mut chain, &owner(&fixture, index), Action::Vote { parameter: Governed::MinStake, value: nro(21_000).0 });
    }
    advance_to(&mut chain, 2 * EPOCH);
    assert_eq!((chain.state().parameters().min_stake, chain.state().set().members().len()), (nro(10_000), 5));
    assert_eq!(chain.state().waits(&outsider.address), [Wait::MinStake(nro(21_000))]);

    // With the outsider's 25,000 of 105,000, two more are not enough, and three are.
    for index in 0..2 {
        act(&mut chain, &owner(&fixture, index), Action::Stake(nro(1_000)));
    }
    advance_to(&mut chain, 3 * EPOCH);
    assert_eq!(chain.state().parameters().min_stake, nro(10_000));
    act(&mut chain, &owner(&fixture, 2), Action::Stake(nro(1_000)));
    advance_to(&mut chain, 4 * EPOCH - 1);
    let changed = Event::ParameterChanged { parameter: Governed::MinStake, value: nro(21_000).0 };
    assert!(idle(&mut chain).events.contains(&changed));
    assert_eq!(chain.state().set().members().len(), 4);
}

#[test]
fn a_set_that_carries_on_takes_new_keys_and_drops_the_jailed() {
    let fixture = shard().build();
    let mut chain = fixture.chain(0);
    for index in 0..4 {
        act(&mut chain, &owner(&fixture, index), Action::Unbond(nro(15_000)));
    }
    advance_to(&mut chain, EPOCH + 2);
    assert!(chain.state().set().is_round_robin());
    let (mover, offender) = (owner(&fixture, 0), owner(&fixture, 1));
    let evidence = offence(&chain, &offender);
    slash(&mut chain, &evidence);
    assert_eq!(power(&chain, &offender), Amount::ZERO);
    let action = replacement(&chain, &mover, "second");
    act(&mut chain, &mover, action);
    advance_to(&mut chain, 2 * EPOCH);
    assert_eq!(&member(&chain, &mover).key, fixture::key("second").public_key());
    assert!(chain.state().set().is_round_robin());
}

#[test]
fn a_block_takes_only_true_notes_that_say_something_new() {
    let fixture = shard().build();
    let (mut chain, carol, founder) = (fixture.chain(0), newcomer("carol"), &fixture.validators(0)[0]);
    register(&mut chain, &carol, 40_000);
    stop(&mut chain, &carol);
    let key = fixture::secret_of(&key_of(&chain, &carol));
    let note_now = |chain: &Chain| chain.state().note_for(key.public_key().hash(), ProtocolVersion::V2).unwrap();
    let old = note_now(&chain);
    chain.advance(LIVE_BLOCKS - 1);
    assert_eq!(chain.state().check_note(&old.sign(&key, fixture.network().scheme)), Ok(()));
    idle(&mut chain);

    let (note, victim) = (note_now(&chain), founder.owner.address);
    let members = ReadyNote { validator: victim, key_hash: founder.consensus_key.public_key().hash(), ..note };
    for (note, signer, error) in [
        (old, &key, NoteError::NotRecent),
        (ReadyNote { height: note.height + 1, ..note }, &key, NoteError::NotRecent),
        (ReadyNote { height: 0, ..note }, &key, NoteError::NotRecent),
        (ReadyNote { block: Hash::of(b"another"), ..note }, &key, NoteError::NotRecent),
        (ReadyNote { validator: victim, ..note }, &key, NoteError::ForeignKey(victim)),
        (ReadyNote { version: ProtocolVersion::V1, ..note }, &key, NoteError::OldVersion(ProtocolVersion::V1)),
        (note, &founder.consensus_key, NoteError::BadSignature(carol.address)),
        (members, &founder.consensus_key, NoteError::NothingNew),
    ] {
        let signed = Hashed::new(note.sign(signer, fixture.network().scheme));
        assert_eq!(refusal(&chain, |block| block.add_note(signed)), BlockError::Note(error));
    }
    let (mut block, signed) = (chain.begin(), Hashed::new(note.sign(&key, fixture.network().scheme)));
    block.add_note(signed.clone()).unwrap();
    assert_eq!(block.add_note(signed), Err(BlockError::Note(NoteError::NothingNew)));
}

#[test]
fn a_validator_with_no_seat_in_sight_sends_few_notes() {
    let fixture = shard().parameters(|rules| (rules.max_validators, rules.epoch_blocks) = (4, 100)).build();
    let mut chain = fixture.chain(0);
    register(&mut chain, &newcomer("carol"), 15_000);
    advance_to(&mut chain, 100);
    let notes: usize = (0..100).map(|_| idle(&mut chain).block.body.notes.len()).sum();
    assert!((1..=7).contains(&notes), "{notes}");
}

#[test]
fn free_notes_cannot_be_sent_in_every_block() {
    let fixture = shard().parameters(|rules| rules.epoch_blocks = 1_000).build();
    let (mut chain, carol, dave) = (fixture.chain(0), newcomer("carol"), newcomer("dave"));
    register(&mut chain, &carol, 10_000);
    register(&mut chain, &dave, 10_000);
    act(&mut chain, &dave, Action::Unbond(nro(9_999)));
    let senders = [owner(&fixture, 0), carol, dave];
    let mut notes = [0; 3];
    for version in [3, 2].repeat(ABSENCE as usize) {
        senders.iter().for_each(|sender| chain.run(&key_of(&chain, sender), ProtocolVersion(version)));
        for signed in idle(&mut chain).block.body.notes {
            notes[senders.iter().position(|sender| sender.address == signed.note.validator).unwrap()] += 1;
        }
    }
    assert_eq!(notes, [4, 2, 0]);
}

#[test]
fn a_validator_that_comes_and_goes_does_not_use_up_the_epochs_allowance() {
    let fixture = shard().validators(7).absence_blocks(10).parameters(|rules| rules.epoch_blocks = 1_000).build();
    let (mut chain, restless, dead) = (fixture.chain(0), owner(&fixture, 0), owner(&fixture, 1));
    for _ in 0..3 {
        stop(&mut chain, &restless);
        chain.advance(12);
        assert_eq!(power(&chain, &restless), Amount::ZERO);
        start(&mut chain, &restless);
        chain.advance(2);
    }
    stop(&mut chain, &dead);
    chain.advance(12);
    assert_eq!((power(&chain, &restless), power(&chain, &dead)), (nro(20_000), Amount::ZERO));
}
