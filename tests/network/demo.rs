//! `neurochain demo`.

use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Background, neurochain, run, scratch, turn};

#[tokio::test]
async fn the_demo_shows_a_credit_a_refund_and_the_audit_and_cleans_up() {
    let (_turn, dir) = (turn().await, scratch());
    let mut demo = neurochain(&["demo", "--json"]);
    demo.current_dir(dir.path())
        .env("TMPDIR", dir.path())
        .envs([("NEUROCHAIN_SHARD_ID", "7"), ("RELAY_TIMEOUT_BLOCKS", "1")]);
    let ran = run(&mut demo).await;
    let summary = ran.ok().json();

    assert_eq!([&summary["credited"]["state"], &summary["refunded"]["state"]], ["credited", "refunded"]);
    assert_eq!(
        summary["refunded"]["outputs"][0]["settled_height"],
        summary["refunded"]["height"].as_u64().unwrap() + 10
    );
    assert_eq!(summary["audit"]["ok"], true);
    assert_eq!(summary["audit"]["accounted"], summary["audit"]["genesis_supply"]);
    for words in ["locked", "relayer is stopped", "10 blocks after its lock"] {
        assert!(ran.stderr.contains(words), "{words:?} is not in {}", ran.stderr);
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_interrupted_demo_leaves_no_file_and_no_process() {
    let (_turn, dir) = (turn().await, scratch());
    let (mut demo, family) =
        Background::spawn_followed(neurochain(&["demo"]).env("TMPDIR", dir.path()).stderr(Stdio::null()));
    demo.line_with("sends").await;
    assert_eq!((family.is_gone(), dir.path().read_dir().unwrap().count()), (false, 1));

    assert_eq!(demo.end_with(Signal::INT).await.code(), Some(1));
    family.wait_until_gone().await;
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
