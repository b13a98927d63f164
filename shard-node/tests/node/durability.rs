//! On disk before on the wire, and what the store may drop.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use neurochain_node::consensus::{Input, JournalEntry, Record};
use neurochain_node::replica::{Effects, Settings};
use neurochain_node::store::{DataDir, Store, StoreError, verify};
use tempfile::TempDir;

use crate::rig::*;

#[test]
fn whichever_write_or_sync_fails_all_that_was_sent_survives_a_power_cut() {
    let shard = Shard::new(4);
    let (block, rival) = (shard.block(0), shard.block(1));
    for steps in 0.. {
        let home = Home::new();
        let mut node = Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS);
        home.fail_after(Some(steps));
        node.hear_round(&shard, &block, &[0, 1]);
        let sent = [Step::Prevote, Step::Precommit].map(|step| node.has_cast(1, 0, step, Some(&block)));
        let announced = node.messages().any(|message| matches!(message, Message::Status(status) if status.height == 1));
        let Some(failure) = &node.failure else {
            assert!(sent == [true; 2] && announced && steps > 10);
            break;
        };
        assert!(failure.to_string().contains("free some room"), "{failure}");

        let mut node = node.reopen(&home, &shard, Home::cut_power).among(&shard, &OTHERS);
        if node.height() == 1 {
            continue;
        }
        assert!(!announced, "step {steps}: it lost a block that it had announced");
        node.hear(0, Message::GetProposal { height: 1, round: 0, block: block.header.hash(), held: vec![] });
        assert!(!sent[0] || node.last_proposal().is_some(), "step {steps}: it lost a body that it voted for");
        // A node that had forgotten its votes would now cast nil ones.
        node.hear_votes([shard.vote(3, Prevote, 0, None)]);
        node.wait(secs(7));
        node.hear_votes(shard.votes(&[0, 1], Prevote, 1, None));
        node.hear_proposal(shard.proposal(&rival));
        assert!(!sent[1] || node.has_cast(1, 1, Step::Prevote, None), "step {steps}: it lost its lock");
    }
}

#[test]
fn a_node_killed_at_any_write_does_not_take_its_own_votes_for_a_twins() {
    let shard = Shard::new(1);
    for steps in 0.. {
        let home = Home::new();
        let mut node = Node::open(&home, &shard, settings(&shard, 0));
        home.fail_after(Some(steps));
        node.wait(EMPTY_WAIT);
        if node.failure.is_none() {
            break;
        }
        let mut node = node.reopen(&home, &shard, |_| {});
        let height = node.height();
        node.wait(EMPTY_WAIT + PROPOSE_TIMEOUT);
        assert!(node.height() > height && !log::mentions("another process"), "step {steps}");
    }
}

#[test]
fn what_a_restart_finds_after_a_failed_sync_survives_a_power_cut() {
    let shard = Shard::new(1);
    for steps in 0.. {
        let home = Home::new();
        let mut node = Node::open(&home, &shard, settings(&shard, 0));
        home.fail_after(Some(steps));
        node.wait(EMPTY_WAIT);
        if node.failure.is_none() {
            break;
        }
        let mut node = node.reopen(&home, &shard, |_| {});
        node.wait(EMPTY_WAIT + PROPOSE_TIMEOUT);
        let height = node.height();
        assert_eq!(node.reopen(&home, &shard, Home::cut_power).height(), height, "step {steps}");
    }
}

/// Its precommit comes last, so the record of it and the decision that holds it are written in one go.
#[test]
fn a_node_killed_as_its_precommit_completes_a_quorum_signs_on_after_the_restart() {
    let shard = Shard::of(Fixture::builder().simulated().build(), 0);
    let block = shard.block(0);
    let mut decided = shard.clone();
    decided.decide(&block, &[0, 1, US]);
    for steps in 0.. {
        let home = Home::new();
        let mut node = Node::open(&home, &shard, settings(&shard, US)).among(&shard, &OTHERS);
        node.hear_proposal(shard.proposal(&block));
        node.hear_votes(shard.votes(&[0, 1], Precommit, 0, Some(&block)));
        home.fail_after(Some(steps));
        node.hear_votes(shard.votes(&[0, 1], Prevote, 0, Some(&block)));
        let was_killed = node.failure.is_some();

        let mut node = node.reopen(&home, &shard, |_| {}).among(&shard, &OTHERS);
        node.hear_round(&shard, &block, &[0, 1]);
        node.hear_proposal(decided.proposal(&decided.block(0)));
        assert!(node.has_cast(2, 0, Step::Prevote, Some(&decided.block(0))), "step {steps}");
        if !was_killed {
            assert!(steps > 2 && !log::mentions("another process"));
            break;
        }
    }
}

#[test]
fn two_processes_cannot_share_a_home() {
    assert!(matches!(DataDir::lock(&Home::new().path("")), Err(StoreError::InUse(_))));
}

const HISTORY_BLOCKS: u64 = 4;

/// A sole validator that keeps a short history.
fn pruning(shard: &Shard, home: &Home) -> Node {
    Node::open(home, shard, Settings { sync_history_blocks: HISTORY_BLOCKS, ..settings(shard, 0) })
}

fn oldest_block(node: &Node) -> u64 {
    (1..).find(|height| node.store.as_ref().unwrap().history.certified_header(*height).unwrap().is_some()).unwrap()
}

#[test]
fn pruning_never_drops_what_a_rebuild_needs() {
    let (shard, home) = (Shard::new(1), Home::new());
    let (mut node, payment) = (pruning(&shard, &home), shard.payment(0));
    node.submit(std::slice::from_ref(&payment));
    // A file holds 16 blocks. The snapshots lie at a file's end, and at the start of one.
    for (height, snapshot, oldest) in [(33, true, 1), (50, true, 17), (75, false, 49)] {
        while node.height() < height {
            node.wait(EMPTY_WAIT);
        }
        assert_eq!(oldest_block(&node), oldest);
        if snapshot {
            node.store.as_ref().unwrap().snapshots.save(node.snapshot()).unwrap();
            node.wait(EMPTY_WAIT);
        }
        let root = node.replica.state().root();
        node = node.reopen(&home, &shard, |home| home.delete(&["state"]));
        assert_eq!(node.replica.state().root(), root);
    }
    let Store { history, archive, .. } = node.store.as_ref().unwrap();
    assert_eq!(history.transaction(&archive.view(), payment.id()).unwrap().unwrap().status.height, Some(1));
    assert!((1..=75).all(|height| history.served_block(height).unwrap().is_some() == (height > 75 - HISTORY_BLOCKS)));
    assert_eq!(verify(&home.disk(), &shard.fixture.genesis, 0).unwrap().receipts, 75);
}

#[test]
fn a_damaged_table_is_rebuilt() {
    let (shard, home) = (Shard::new(1), Home::new());
    let mut node = pruning(&shard, &home);
    node.wait(EMPTY_WAIT * 3);
    let root = node.replica.state().root();
    let mut node = node.reopen(&home, &shard, |home| {
        home.delete(&["state"]);
        fs::create_dir(home.path("state")).unwrap();
        ["conf", "db"].iter().for_each(|name| fs::write(home.path("state").join(name), [0x5a; 9_000]).unwrap());
    });
    assert_eq!(node.replica.state().root(), root);
    node.wait(EMPTY_WAIT);
    assert_eq!(node.height(), 4);
}

#[test]
fn a_rebuild_keeps_a_linked_folder_and_the_other_files_in_it() {
    let (shard, home, other_disk) = (Shard::new(1), Home::new(), TempDir::new().unwrap());
    symlink(other_disk.path(), home.path("state")).unwrap();
    fs::create_dir(other_disk.path().join("lost+found")).unwrap();
    let mut node = pruning(&shard, &home);
    node.wait(EMPTY_WAIT * 3);
    let node = node.reopen(&home, &shard, |home| fs::write(home.path("state/conf"), [0x5a; 100]).unwrap());
    assert!(node.height() == 3 && log::mentions("rebuilding the state database"));
    assert!(home.path("state").is_symlink());
    assert!(["db", "lost+found"].iter().all(|name| other_disk.path().join(name).exists()));
}

#[test]
fn a_link_to_a_missing_disk_is_not_taken_for_an_empty_folder() {
    for folder in ["journal", "blocks", "receipts", "certificates", "snapshots", "state"] {
        let data = TempDir::new().unwrap();
        symlink(data.path().join("unmounted"), data.path().join(folder)).unwrap();
        let refusal = DataDir::lock(data.path()).err().unwrap().to_string();
        assert!(refusal.contains(&format!("{folder} is a link to")) && refusal.contains("unmounted"), "{refusal}");
    }
}

/// All but the table's files, which sled changes whenever it opens them.
fn contents(home: &Home) -> BTreeMap<PathBuf, Vec<u8>> {
    let folders = ["journal", "blocks", "receipts", "certificates", "snapshots"];
    let files = folders.iter().flat_map(|folder| fs::read_dir(home.path(folder)).unwrap());
    files.map(|file| file.unwrap().path()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn what_a_newer_release_wrote_is_named_so_and_left_alone() {
    const PROGRESS: &[u8] = &[0];
    let shard = Shard::new(1);
    for folder in ["journal", "blocks", "receipts", "certificates", "snapshots", "state"] {
        let (home, genesis) = (Home::new(), &shard.fixture.genesis);
        let mut node = pruning(&shard, &home);
        node.wait(EMPTY_WAIT * 3);
        node.store.as_ref().unwrap().snapshots.save(node.snapshot()).unwrap();
        node.wait(EMPTY_WAIT);
        let snapshot = node.snapshot().into_bytes().unwrap();
        drop(node);

        let newer = [&3_u32.to_le_bytes()[..], &[0x5a; 200]].concat();
        for (path, bytes) in contents(&home) {
            // Only the stamp keeps its layout. The other files get a torn tail, which a start would cut.
            let is_newer = path.starts_with(home.path(folder));
            let parts =
                if is_newer { [&bytes[..8], &newer[..4], &bytes[12..48], &newer] } else { [&*bytes, &[1], &[], &[]] };
            fs::write(path, parts.concat()).unwrap();
        }
        if folder == "state" {
            home.disk().open_table().unwrap().apply(vec![(PROGRESS.into(), Some(newer))]).unwrap();
        }
        let progress = || home.disk().open_table().unwrap().get(PROGRESS).unwrap();
        let before = (contents(&home), progress());
        let refusals = [
            Store::open(&home.disk(), genesis, 0, HISTORY_BLOCKS).map(drop),
            verify(&home.disk(), genesis, 0).map(drop),
            Store::restore(&home.disk(), genesis, 0, &*snapshot).map(drop),
        ];
        for refusal in refusals.map(|refusal| refusal.unwrap_err().to_string()) {
            assert!(refusal.contains(folder) && refusal.contains("written by a newer release"), "{refusal}");
        }
        assert!((contents(&home), progress()) == before, "{folder}");
    }
}

/// Fills a whole file of the journal with a vote of the shard's present height.
fn pad_journal(shard: &Shard, node: &mut Node) {
    let record = Record::Input(Input::Vote(shard.vote(0, Prevote, 0, None)));
    let journal = vec![JournalEntry { height: shard.height(), record }; 1_300];
    node.carry_out(Effects { journal, ..Effects::default() }).unwrap();
}

fn journal_bytes(home: &Home) -> u64 {
    fs::read_dir(home.path("journal")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn the_journal_drops_only_decided_heights_and_never_signs_at_them_again() {
    let (genesis, home) = (Shard::new(4), Home::new());
    let mut node = Node::open(&home, &genesis, settings(&genesis, US)).among(&genesis, &OTHERS);
    let (mut shard, first) = (genesis.clone(), genesis.block(0));
    shard.decide(&first, &OTHERS);
    pad_journal(&shard, &mut node);
    node.hear_round(&genesis, &first, &OTHERS);
    assert!(node.height() == 1 && journal_bytes(&home) > 4 << 20, "it holds entries of an open height");

    pad_journal(&shard, &mut node);
    node.hear(0, shard.decide(&shard.block(0), &OTHERS));
    assert!(node.height() == 2 && journal_bytes(&home) < 1 << 10);

    let set_back = |home: &Home| {
        home.cut_power();
        home.delete(&["blocks", "receipts", "state"]);
    };
    let mut node = node.reopen(&home, &genesis, set_back).among(&genesis, &OTHERS);
    node.wait(secs(30));
    assert_eq!((node.height(), node.signed()), (0, vec![]));
    assert!(node.replica.health().not_signing.unwrap().contains("already past this height"));
    (1..=2).for_each(|height| node.hear(0, shard.served(height)));
    node.wait(EMPTY_WAIT);
    assert_eq!(node.signed()[0], (3, 0, Step::Propose));
}
