use std::collections::BTreeSet;

use neurochain_node::store::Disk;

use super::dice::Dice;
use super::disk::SimDisk;
use super::*;

#[track_caller]
fn assert_passes(summary: &Summary) {
    assert_eq!(summary.failed.iter().map(ToString::to_string).collect::<Vec<_>>(), [""; 0]);
}

/// Any change to the product moves the rare events to other seeds, so the run goes on until it has met them all.
#[test]
fn the_quick_seeds_pass_and_meet_every_kind_of_event() {
    let unmet = |summary: &Summary| -> Vec<_> {
        let counts = summary.tally.counts().into_iter();
        counts.filter(|(name, count)| *count == 0 && *name != "real_signature_runs").map(|(name, _)| name).collect()
    };
    let mut summary = run_all(1..=60);
    while !unmet(&summary).is_empty() && summary.runs < 499 {
        summary.add(run(summary.runs + 1));
    }
    assert_passes(&summary);
    assert_eq!(unmet(&summary), [""; 0]);
}

#[test]
fn seeds_pass_with_real_signatures_too() {
    let summary = run_all([0, 500]);
    assert_passes(&summary);
    assert_eq!(summary.tally.real_signature_runs, 2);
}

#[test]
fn a_seed_always_gives_the_same_run_and_no_other_seed_does() {
    let runs = || (1_001..=1_010).map(run).collect::<Vec<_>>();
    let first = runs();
    assert_eq!(first, runs());
    assert_eq!(first.iter().map(|run| run.digest).collect::<BTreeSet<_>>().len(), first.len());
}

#[test]
fn a_summary_names_each_failed_seed_with_its_check() {
    let mut summary = run_all([1]);
    summary.add(Run { violation: Some(Check::RefundHeight.broken("too late")), elapsed: Default::default(), ..run(2) });
    assert_eq!((summary.runs, summary.failures), (2, 1));
    assert_eq!(summary.failed[0].to_string(), "seed 2 fails the refund_height check at 0 ms: too late");
}

#[test]
fn a_crash_keeps_synced_bytes_and_may_keep_lose_cut_or_garble_the_rest() {
    let after_crash = |seed| {
        let disk = SimDisk::default();
        let file = disk.create("log/1").unwrap();
        file.write_at(0, b"safe").and_then(|()| file.sync()).and_then(|()| file.write_at(4, b"no")).unwrap();
        disk.crash(&mut Dice::new(seed));
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        bytes.strip_prefix(b"safe").expect("it was synced").to_vec()
    };
    let tails = [vec![], vec![b'n'], vec![b'n', b'o'], vec![b'n', !b'o'], vec![!b'n', !b'o']];
    assert_eq!((0..500).map(after_crash).collect::<BTreeSet<_>>(), BTreeSet::from(tails));
}

#[test]
fn a_failed_disk_refuses_everything_until_the_restart() {
    let (disk, mut dice) = (SimDisk::default(), Dice::new(1));
    let file = disk.create("log/1").unwrap();
    disk.fail_soon(&mut dice);
    assert!((0..100).any(|_| disk.create("log/1").is_err()));
    assert!(file.sync().is_err() && disk.list("log").is_err());
    disk.crash(&mut dice);
    assert_eq!(disk.list("log").unwrap(), ["1"]);
}
