//! `neurochain simulate`, as a script sees it.

use neurochain_testkit::sim;

use crate::harness::{neurochain, run};

#[tokio::test]
async fn the_command_reports_the_digest_that_another_process_gets_for_the_same_seeds() {
    let ran = run(&mut neurochain(&["simulate", "--seed", "11", "--runs", "3", "--json"])).await;
    let report = ran.ok().json();
    assert_eq!((&report["runs"], &report["failures"]), (&3.into(), &0.into()));
    assert_eq!(report["digest"], sim::run_all(11..=13).digest.to_string());
    assert_eq!(ran.stderr, "");
}

#[tokio::test]
async fn a_watched_seed_logs_its_faults_and_keeps_its_digest() {
    let ran = run(neurochain(&["simulate", "--seed", "7"]).env("RUST_LOG", "neurochain=info")).await;
    assert!(ran.ok().stdout.contains(&sim::run_all([7]).digest.to_string()), "{ran:?}");
    assert!(ran.stderr.contains("the faults end"), "{ran:?}");
}

#[tokio::test]
async fn no_runs_or_runs_past_the_last_seed_are_refused() {
    run(&mut neurochain(&["simulate", "--runs", "0"])).await.exited(2).refused("--runs");
    let last = u64::MAX.to_string();
    run(&mut neurochain(&["simulate", "--seed", &last, "--runs", "2"])).await.exited(2).refused("the last seed");
}
