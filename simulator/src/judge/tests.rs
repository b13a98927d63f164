//! Each check can fire: one fault, planted in a network that passes without it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use neurochain_keyring::{self as keyring, double_sign};
use neurochain_ledger::{Committed, Key, Value};
use neurochain_node::message::Message;
use neurochain_node::peer::Lane;
use neurochain_node::replica::Decided;
use neurochain_node::store::Store;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Action, Amount, Cursor, Delivery, Event, Hash, ProtocolVersion, SignedVote, ValidatorSet, Vote, VoteKind,
};

use crate::byzantine::Conduct::{self, Honest, Twin};
use crate::captor::{Capture, Front, Style};
use crate::dice::Dice;
use crate::forger::{blank_header, sign_outbox};
use crate::links::Partition;
use crate::node::{Input, NodeId};
use crate::plan::{Plan, ShardPlan, Theme};
use crate::world::World;
use crate::{Check, SimDisk};

const SEED: u64 = 1;
const FOR_GOOD: Duration = Duration::from_secs(3_600);

const SOLE: &[&[Conduct]] = &[&[Honest]];
const PAIR: &[&[Conduct]] = &[&[Honest; 2]];
const TWO_SHARDS: &[&[Conduct]] = &[&[Honest], &[Honest]];
const FOUR_AND_ONE: &[&[Conduct]] = &[&[Honest; 4], &[Honest]];

/// Payments for ten seconds, and no fault of the simulator's own.
fn calm(shards: &[&[Conduct]]) -> World {
    calm_at(ProtocolVersion::NEWEST, shards)
}

fn calm_at(version: ProtocolVersion, shards: &[&[Conduct]]) -> World {
    let shard = |conducts: &&[Conduct]| ShardPlan {
        founders: conducts.iter().map(|conduct| (Amount::from_nro(20_000), *conduct)).collect(),
        has_candidate: false,
        has_observer: false,
        hiding: None,
        upgrades_ms: None,
    };
    let mut dice = Dice::new(SEED);
    let mut plan = Plan {
        theme: Theme::Mixed,
        protocol: (version > ProtocolVersion::V1).then(Default::default),
        shards: shards.iter().map(shard).collect(),
        ordered_links: false,
        faults: Vec::new(),
        heal_at: Duration::from_secs(10),
        payment_gap_ms: 1_000,
        restakes: false,
        loses_nodes: false,
        loses_a_third: false,
        has_forger: false,
        capture: None,
        ..Plan::draw(SEED, &mut dice)
    };
    (plan.settings.sync_history_blocks, plan.settings.newest_version) = (1_000, version);
    (plan.settings.block_wait, plan.settings.empty_block_wait) = (Duration::from_millis(200), Duration::from_secs(1));
    World::of(SEED, plan, dice)
}

/// `fault` is called before each event, until it says that it is planted.
#[track_caller]
fn assert_fires(check: Check, detail: &str, world: World, mut fault: impl FnMut(&mut World) -> bool) {
    let mut is_planted = false;
    let run = world.run(|world| is_planted = is_planted || fault(world));
    let violation = run.violation.expect("the fault goes unnoticed");
    assert!(violation.check == check && violation.detail.contains(detail), "{violation:?}");
}

fn height(world: &World) -> u64 {
    world.judge.state(0).height()
}

fn cut(world: &mut World, lane: Option<Lane>, is_cut: impl Fn(NodeId, NodeId) -> bool) {
    for (from, to) in world.nodes_of(0).flat_map(|from| (0..4).map(move |to| (from, to))) {
        world.links.partitions.extend(is_cut(from, to).then_some(Partition { from, to, lane, until: FOR_GOOD }));
    }
}

/// Two validators each run twice, in two halves that never meet and whose clocks differ.
fn split_brain() -> World {
    let mut world = calm(&[&[Twin; 2]]);
    cut(&mut world, None, |from, to| from % 2 != to % 2);
    for (id, node) in world.nodes.iter_mut().enumerate() {
        (node.adversary, node.clock.offset_ms) = (None, id as i64 % 2 * 900);
    }
    world
}

/// Changes a decision on its way to the judge, as a wrong ledger would have made it. Says whether one suited.
fn falsify(world: &mut World, change: impl Fn(&mut Decided) -> bool) -> bool {
    world.judge.unsynced.values_mut().flatten().any(|decided| {
        let mut wrong = Decided { committed: copy(&decided.committed), certificate: decided.certificate.clone() };
        change(&mut wrong).then(|| *decided = Arc::new(wrong)).is_some()
    })
}

/// Shard 0's decisions that are on their way to the judge, as a wrong ledger with this next set would have made them.
fn decisions_with(world: &World, set: &ValidatorSet) -> Vec<Committed> {
    let decisions = world.judge.unsynced.values().flatten().map(|decided| &decided.committed);
    let with_set = |committed: &Committed| Committed {
        state: committed.state.altered([(Key::Set, Value::Set(set.clone()))]),
        ..copy(committed)
    };
    decisions.filter(|committed| committed.state.shard() == 0).map(with_set).collect()
}

fn copy(Committed { block, parent, state, events, .. }: &Committed) -> Committed {
    let (block, parent, state, events) = (block.clone(), parent.clone(), state.clone(), events.clone());
    Committed { block, parent, state, events, changes: Vec::new(), new_keys: Vec::new() }
}

fn drop_events(decided: &mut Decided, is_dropped: fn(&Event) -> bool) -> bool {
    decided.committed.events.extract_if(.., |event| is_dropped(event)).count() > 0
}

/// Node 0's vote at the height being decided.
fn vote(world: &World, round: u32, kind: VoteKind, block: &[u8]) -> SignedVote {
    let (network, node) = (world.genesis.network(), &world.nodes[0]);
    let vote = Vote { domain: network.domain(0), height: height(world) + 1, round, kind, block: Some(Hash::of(block)) };
    vote.sign(node.address().unwrap(), &node.keys[0], network.scheme)
}

#[test]
fn without_a_fault_each_network_passes() {
    for shards in [SOLE, PAIR, TWO_SHARDS, FOUR_AND_ONE] {
        assert_eq!(calm(shards).run(|_| {}).violation, None, "{shards:?}");
    }
}

#[test]
fn agreement_fires_when_cheats_with_all_the_power_fork_a_shard() {
    assert_fires(Check::Agreement, "at height 1 of shard 0", split_brain(), |_| true);
}

#[test]
fn double_signing_fires_when_those_validators_count_as_honest() {
    let mut world = split_brain();
    world.judge.byzantine.clear();
    assert_fires(Check::DoubleSigning, "signs both", world, |_| true);
}

#[test]
fn quorum_fires_on_a_precommit_that_counts_a_strangers_prevote() {
    let mut world = calm(PAIR);
    world.nodes[1].owner = None;
    assert_fires(Check::Quorum, "without a quorum of prevotes", world, |_| true);
}

#[test]
fn quorum_fires_on_a_decision_with_half_of_the_power() {
    assert_fires(Check::Quorum, "decides block", calm(PAIR), |world| {
        falsify(world, |decided| decided.certificate.signatures.pop().is_some())
    });
}

/// The chain cannot tell that no node made the notes, and gives the key half of the power.
#[test]
fn live_quorum_fires_when_a_key_that_never_ran_is_seated_on_notes_signed_by_hand() {
    let (mut world, key) = (calm(PAIR), keyring::key("on paper"));
    let (owner, network, mut signed_at) = (world.plan.outsider(0), world.genesis.network(), 0);
    let register = Action::Register { key: owner.consensus_key(&network, &key), stake: Amount::from_nro(40_000) };
    world.submit(&owner, register, None);
    world.plan.heal_at = Duration::from_secs(30);
    assert_fires(Check::LiveQuorum, "a power of 40000000000 out of 80000000000", world, |world| {
        let note = world.judge.state(0).note_for(key.public_key().hash(), ProtocolVersion::V2);
        let (note, link) = (note.filter(|note| note.height > signed_at), world.links.connections_of(0).next());
        if let Some((note, (peer, _))) = note.zip(link) {
            signed_at = note.height;
            let message = Message::Note(Hashed::new(note.sign(&key, network.scheme)));
            (0..2).for_each(|id| world.send(id, peer, &message));
        }
        false
    });
}

/// One of four is lost, and a wrong ledger drops another. That is nobody's fault only just after the loss.
#[test]
fn live_quorum_fires_when_a_member_leaves_beside_one_long_lost() {
    let mut world = calm(FOUR_AND_ONE);
    world.plan.heal_at = Duration::from_secs(20);
    let mut staying = world.judge.state(0).set().members().to_vec();
    staying.retain(|member| Some(member.address) != world.nodes[1].address());
    let (set, mut lost_at, mut verdicts) = (ValidatorSet::new(9, false, staying).unwrap(), None, BTreeSet::new());
    world.run(|world| {
        let reached = world.nodes[0].process.as_ref().map_or(0, |process| process.replica.state().height());
        if reached >= 2 {
            lost_at = Some(reached);
            world.lose(0);
        }
        let Some(lost_at) = lost_at else { return };
        for wrong in decisions_with(world, &set) {
            let broken = world.judge.check_live_quorum(&wrong).err().map(|violation| violation.check);
            verdicts.insert((wrong.state.height() > lost_at + 2, broken == Some(Check::LiveQuorum)));
        }
    });
    assert_eq!(verdicts, BTreeSet::from([(false, false), (true, true)]));
}

/// No input makes a replica break its lock, so the votes go straight to the judge.
#[test]
fn locking_fires_on_a_prevote_against_the_lock() {
    let mut world = calm(PAIR);
    let [ours, theirs] = [0, 1].map(|id| world.nodes[id].address().unwrap());
    let prevote = vote(&world, 0, VoteKind::Prevote, b"locked");
    let votes = [
        SignedVote { signer: theirs, ..prevote.clone() },
        prevote,
        vote(&world, 0, VoteKind::Precommit, b"locked"),
        vote(&world, 1, VoteKind::Prevote, b"locked"),
        vote(&world, 2, VoteKind::Prevote, b"rival"),
    ];
    let broken = votes.map(|signed| {
        let (id, signer) = (usize::from(signed.signer != ours), signed.signer);
        world.judge.released(id, signer, [Message::Vote(signed)].iter()).err().map(|violation| violation.check)
    });
    assert_eq!(broken, [None, None, None, None, Some(Check::Locking)]);
}

#[test]
fn false_alarm_fires_when_an_honest_validator_stops_for_a_twin() {
    assert_fires(Check::FalseAlarm, "node 0 does not sign", calm(PAIR), |world| {
        let Some((peer, _)) = world.links.connections_of(1).next().filter(|_| height(world) == 2) else { return false };
        world.send(1, peer, &Message::Vote(vote(world, 1, VoteKind::Prevote, b"never cast")));
        true
    });
}

#[test]
fn durability_fires_when_a_disk_loses_what_was_synced() {
    assert_fires(Check::Durability, "had reported block 2", calm(SOLE), |world| {
        if height(world) == 2 {
            world.crash(0);
            world.nodes[0].disk = SimDisk::default();
        }
        height(world) == 2
    });
}

#[test]
fn books_fires_when_a_block_makes_a_coin() {
    assert_fires(Check::Books, "leaves the network with", calm(SOLE), |world| {
        falsify(world, |Decided { committed, .. }| {
            let mut treasury = committed.state.treasury();
            treasury.reward_pool += Amount(1);
            committed.state = committed.state.altered([(Key::Treasury, Value::Treasury(treasury))]);
            true
        })
    });
}

#[test]
fn books_fires_when_a_fee_is_taken_without_an_event() {
    assert_fires(Check::Books, "with no event", calm(SOLE), |world| {
        falsify(world, |decided| drop_events(decided, |event| matches!(event, Event::Included { .. })))
    });
}

#[test]
fn one_outcome_fires_when_a_captured_shard_invents_a_payment() {
    let mut world = calm(TWO_SHARDS);
    world.judge.byzantine.extend(world.nodes[0].address());
    assert_fires(Check::OneOutcome, "nobody sent", world, |world| {
        // Each call starts one more forger, and few of their tricks are this one.
        if height(world) >= 2 {
            (0..30).for_each(|_| world.forge());
        }
        height(world) >= 2
    });
}

/// A patient captor holds shard 0, and takes all that shard 1 grants.
fn captured(checkers: impl IntoIterator<Item = NodeId>) -> World {
    let mut world = calm(TWO_SHARDS);
    let (begins, style, front) = (Duration::ZERO, Style::Patient, Front::Nothing);
    world.plan.capture = Some(Capture { shard: 0, begins, style, front, hoards: false, is_ousted: false });
    world.judge.expect_capture(0, checkers.into_iter().filter_map(|id| world.nodes[id].address()).collect());
    world
}

#[test]
fn a_patient_captor_is_paid_unless_its_victim_checks() {
    let run = captured([]).run(|_| {});
    assert_eq!((run.violation, run.tally.forgeries_credited > 0), (None, true));
    let mut world = captured([1]);
    world.nodes[1].checked = vec![0];
    let run = world.run(|_| {});
    assert_eq!((run.violation, run.tally.forgeries_credited), (None, 0));
}

#[test]
fn invented_coins_fires_when_a_validator_only_says_that_it_checks() {
    assert_fires(Check::InventedCoins, "which its source does not owe", captured([1]), |_| true);
}

#[test]
fn bound_fires_when_a_block_credits_more_than_the_bucket() {
    let world = captured([]);
    let bucket = world.genesis.network().supply.basis_points(500);
    assert_fires(Check::Bound, "from shard 0, and the bound is", world, |world| {
        falsify(world, |decided| {
            decided.committed.events.iter_mut().any(|event| {
                let Event::Credited { transfer, counterparty: 0 } = event else { return false };
                transfer.amount = bucket + Amount(1);
                true
            })
        })
    });
}

#[test]
fn false_freeze_fires_when_a_shard_that_counts_as_honest_lies() {
    assert_fires(Check::FalseFreeze, "freezes the channel with honest shard 0", calm(TWO_SHARDS), |world| {
        let (network, victim) = (world.genesis.network(), world.judge.state(1));
        let (set, cursor) = (victim.trust(0).unwrap().set(), Cursor { source: 0, destination: 1, received: 99 });
        let outbox = sign_outbox(&network, blank_header(0, 1, set), set.members(), cursor, Vec::new(), None);
        let lie = Delivery { source: 0, destination: 1, set_changes: Vec::new(), outbox: Some(outbox) };
        world.hand_to(1, Input::Delivery(None, Box::new(lie)));
        world.nodes[1].process.is_some()
    });
}

#[test]
fn refund_height_fires_when_a_deadline_passes_without_its_refund() {
    let mut world = calm(TWO_SHARDS);
    world.plan.relayers = 0;
    assert_fires(Check::RefundHeight, "does not refund", world, |world| {
        falsify(world, |decided| drop_events(decided, |event| matches!(event, Event::Refunded { .. })))
    });
}

#[test]
fn slashing_fires_when_an_honest_validator_is_framed_with_its_key() {
    assert_fires(Check::Slashing, "an honest validator suffers", calm(PAIR), |world| {
        let state = world.judge.state(0);
        let evidence = double_sign(state.network(), &state.set().members()[0], 1);
        let reporter = world.any_user(0);
        world.submit(&reporter, Action::Report(evidence.into()), None);
        true
    });
}

#[test]
fn slashing_fires_in_either_version_when_an_offender_keeps_its_seat_for_no_reason() {
    for version in [ProtocolVersion::V1, ProtocolVersion::V2] {
        let mut world = calm_at(version, FOUR_AND_ONE);
        let (set, mut verdicts) = (world.judge.state(0).set().clone(), BTreeSet::new());
        let offender = &set.members()[0];
        world.judge.byzantine.insert(offender.address);
        let (reporter, evidence) = (world.any_user(0), double_sign(&world.genesis.network(), offender, 1));
        world.submit(&reporter, Action::Report(evidence.into()), None);
        world.run(|world| {
            for wrong in decisions_with(world, &set) {
                let jailed_until = wrong.state.validator(&offender.address).unwrap().jailed_until;
                if jailed_until.is_some_and(|until| wrong.state.height() < until) && !wrong.state.set_change_waits() {
                    let verdict = world.judge.check_slashing(&wrong);
                    verdicts.insert(verdict.is_err_and(|violation| violation.detail.contains("is jailed until")));
                }
            }
        });
        assert_eq!(verdicts, BTreeSet::from([true]), "version {version}");
    }
}

#[test]
fn status_fires_when_a_node_answers_from_an_empty_history() {
    assert_fires(Check::Status, "says None", calm(SOLE), |world| {
        let Some(process) = &mut world.nodes[0].process else { return false };
        process.store.history = Store::open(&SimDisk::default().shared(), &world.genesis, 0, 1_000).unwrap().0.history;
        true
    });
}

#[test]
fn liveness_fires_when_a_needed_validator_never_wakes() {
    assert_fires(Check::Liveness, "shard 0 is at height 2", calm(SOLE), |world| {
        if height(world) == 2 {
            world.nodes[0].paused_until = FOR_GOOD;
        }
        height(world) == 2
    });
}

#[test]
fn progress_fires_when_proposals_stop_arriving_after_the_faults() {
    let mut healed_at = None;
    assert_fires(Check::Progress, "takes 4 honest proposals", calm(FOUR_AND_ONE), |world| {
        let is_due = world.healed.is_some() && height(world) > *healed_at.get_or_insert(height(world));
        if is_due {
            cut(world, Some(Lane::Proposals), |_, _| true);
        }
        is_due
    });
}

#[test]
fn panic_fires_with_the_panics_message() {
    assert_fires(Check::Panic, "planted at height 1", calm(SOLE), |world| {
        assert!(height(world) == 0, "planted at height {}", height(world));
        false
    });
}
