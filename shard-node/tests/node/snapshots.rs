//! Snapshots: what they carry, what is refused, and what a restore keeps.

use std::io::{self, Read};

use neurochain_node::replica::Settings;
use neurochain_node::store::{SnapshotError, Store, StoreError, Taken, newest_snapshot};
use neurochain_shared::{Action, SetChange, encode};
use neurochain_testkit::sim::SimDisk;

use crate::rig::*;

/// Its set changes in blocks 1 and 3, and block 4 holds a payment.
fn with_set_changes(validators: usize) -> Shard {
    let fixture = Fixture::builder().validators(validators).parameters(|rules| rules.epoch_blocks = 1).build();
    let (mut shard, signers) = (Shard::of(fixture, 0), if validators == 1 { &[0] } else { &OTHERS[..] });
    let owner = shard.fixture.validators(0)[0].owner.clone();
    for _ in 0..2 {
        shard.decide(&shard.block_with(0, &[owner.act(&shard.state, Action::Stake(Amount(1)))]), signers);
        shard.decide(&shard.block_with(0, &[shard.payment(0)]), signers);
    }
    shard.decide_empty(1, signers);
    shard
}

fn observing(shard: &Shard, home: &Home) -> Node {
    let mut node = Node::open(home, shard, Settings { keys: Vec::new(), ..settings(shard, 0) }).among(shard, &[0]);
    node.catch_up(shard);
    node
}

fn bytes_of(node: &Node) -> Vec<u8> {
    node.snapshot().into_bytes().unwrap()
}

fn restore(shard: &Shard, home: &Home, bytes: &[u8]) -> Result<Taken, StoreError> {
    Store::restore(&home.disk(), &shard.fixture.genesis, 0, bytes)
}

/// A refused snapshot must leave no file.
fn read_as(shard: &Shard, id: u32, source: impl Read) -> Result<Taken, SnapshotError> {
    let disk = SimDisk::default().shared();
    Store::restore(&disk, &shard.fixture.genesis, id, source).map_err(|error| match error {
        StoreError::Snapshot(refusal) if disk.list("snapshots").unwrap().is_empty() => *refusal,
        error => panic!("{error}"),
    })
}

fn read(shard: &Shard, bytes: &[u8]) -> Result<Taken, SnapshotError> {
    read_as(shard, 0, bytes)
}

/// Every byte of the start and the end, and every 37th between.
fn sample(length: usize) -> impl Iterator<Item = usize> {
    (0..length).filter(move |at| *at < 128 || length - at <= 128 || at.is_multiple_of(37))
}

#[test]
fn a_snapshot_that_is_cut_or_extended_is_refused() {
    let shard = with_set_changes(1);
    let bytes = bytes_of(&observing(&shard, &Home::new()));
    assert_eq!(read(&shard, &bytes).unwrap().height, 4);
    for length in sample(bytes.len()) {
        assert!(matches!(read(&shard, &bytes[..length]), Err(SnapshotError::Unreadable(_))), "{length} bytes");
    }
    assert!(read(&shard, &[bytes, vec![0]].concat()).is_err());
}

#[test]
fn a_snapshot_with_an_altered_byte_is_refused() {
    let shard = with_set_changes(1);
    let bytes = bytes_of(&observing(&shard, &Home::new()));
    for at in sample(bytes.len()) {
        let mut altered = bytes.clone();
        altered[at] ^= 1 << (at % 8);
        assert!(read(&shard, &altered).is_err(), "byte {at} of {}", bytes.len());
    }
    assert!(matches!(read_as(&shard, 1, &*bytes), Err(SnapshotError::OtherChain(_))));
}

#[test]
fn a_snapshot_that_never_ends_is_refused_after_a_few_bytes() {
    let shard = with_set_changes(1);
    let snapshot = observing(&shard, &Home::new()).snapshot();
    let piece_bytes: usize = snapshot.state.pieces(None).map(|piece| 1 + encode(&piece).len()).sum();
    let bytes = snapshot.into_bytes().unwrap();
    let (start, pieces) = bytes[..bytes.len() - 1].split_at(bytes.len() - 1 - piece_bytes);
    let mut source = io::Cursor::new([start, &pieces.repeat(100)].concat());
    assert!(read_as(&shard, 0, &mut source).is_err());
    assert!(source.position() < 2 * bytes.len() as u64, "it read {} bytes", source.position());
}

#[test]
fn the_logs_of_a_running_node_give_its_newest_snapshot_at_every_height() {
    let (shard, home) = (with_set_changes(1), Home::new());
    let mut node = Node::open(&home, &shard, Settings { keys: Vec::new(), ..settings(&shard, 0) }).among(&shard, &[0]);
    let from_logs = || newest_snapshot(&home.disk(), &shard.fixture.genesis, 0, &|_, _| ()).unwrap();
    node.wait(ms(100));
    for height in 1..=5 {
        node.hear(0, shard.served(height));
        let expected = (height > 1).then(|| bytes_of(&node));
        assert_eq!(from_logs().map(|snapshot| snapshot.into_bytes().unwrap()), expected, "{height}");
        if height == 2 {
            node.store.as_ref().unwrap().snapshots.save(node.snapshot()).unwrap();
        }
    }
}

fn set_changes(node: &Node) -> Vec<SetChange> {
    node.store.as_ref().unwrap().history.set_changes(0, 2).map(Result::unwrap).collect()
}

#[test]
fn set_changes_travel_with_a_snapshot_and_on_from_the_node_that_it_started() {
    let shard = with_set_changes(4);
    let mut node = observing(&shard, &Home::new());
    let original = set_changes(&node);
    for _ in 0..2 {
        let home = Home::new();
        restore(&shard, &home, &bytes_of(&node)).unwrap();
        node = observing(&shard, &home);
        assert_eq!((node.decided.len(), node.replica.state().root()), (1, shard.state.root()));
        node = node.reopen(&home, &shard, |home| home.delete(&["state", "receipts"]));
        assert_eq!(set_changes(&node), original);
    }
    let Store { history, archive, .. } = node.store.as_ref().unwrap();
    let (delivery, _) = history.delivery(&archive.view(), 1, 0, 0).unwrap().unwrap();
    let destination = shard.fixture.chain(1);
    let reception = destination.state().check_delivery(&delivery).unwrap();
    assert!(matches!(reception, neurochain_ledger::Reception::Taken(trust) if trust.set() == shard.state.set()));
}

#[test]
fn a_restore_keeps_the_signing_record_and_the_lock() {
    let (mut shard, home) = (Shard::new(4), Home::new());
    shard.decide_empty(3, &OTHERS);
    let mut node = Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS);
    node.catch_up(&shard);
    let (locked, mut ahead) = (shard.block(0), shard.clone());
    node.hear_proposal(shard.proposal(&locked));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 0, Some(&locked)));
    assert!(node.has_cast(4, 0, Step::Precommit, Some(&locked)));
    let too_old = bytes_of(&node);
    ahead.decide(&locked, &OTHERS);
    let level = bytes_of(&observing(&ahead, &Home::new()));

    let restore_both = |home: &Home| {
        let refusal = restore(&shard, home, &too_old);
        assert!(matches!(refusal, Err(StoreError::SnapshotTooOld { snapshot: 2, decided: 3 })));
        restore(&shard, home, &level).unwrap();
    };
    let mut node = node.reopen(&home, &shard, restore_both).among(&shard, &OTHERS);
    node.wait(secs(10));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 1, None));
    node.hear_proposal(shard.proposal(&shard.block(1)));
    assert!(node.has_cast(4, 1, Step::Prevote, None));
    node.hear_votes(shard.votes(&[0, 1], Precommit, 0, Some(&locked)));
    assert_eq!(node.replica.state().root(), ahead.state.root(), "it still has the body");
}

#[test]
fn a_restore_that_is_cut_off_at_any_write_leaves_a_home_that_starts() {
    let (mut shard, behind) = (Shard::new(1), {
        let mut behind = Shard::new(1);
        behind.decide_empty(2, &[0]);
        behind
    });
    shard.decide_empty(6, &[0]);
    let bytes = bytes_of(&observing(&shard, &Home::new()));
    for steps in 0.. {
        let (home, mut is_whole) = (Home::new(), false);
        let node = observing(&behind, &home).reopen(&home, &shard, |home| {
            home.fail_after(Some(steps));
            is_whole = restore(&shard, home, &bytes).is_ok();
            home.fail_after(None);
            home.cut_power();
        });
        assert!(node.height() == 5 || (node.height() == 2 && !is_whole), "step {steps}");
        let mut node = node.among(&shard, &[0]);
        node.catch_up(&shard);
        assert_eq!(node.reopen(&home, &shard, |_| {}).replica.state().root(), shard.state.root(), "step {steps}");
        if is_whole {
            break;
        }
    }
}
