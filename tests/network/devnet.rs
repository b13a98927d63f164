//! The `devnet` commands, used as a script in any language would.

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use neurochain_node::config::{Check, Settings};
use neurochain_testkit::devnet::Layout;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;
use tokio::process::Command;

use crate::harness::{Background, Family, Ran, http_get, neurochain, run, scratch, turn, wait_until};

fn devnet(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = neurochain(&["devnet"]);
    command.args(arguments).arg("--dir").arg(dir);
    command
}

async fn up(dir: &Path, shape: &[&str]) -> (Background, Family) {
    let mut command = devnet(dir, &["up", "--stop-with-stdin"]);
    command.args(shape).env("NEUROCHAIN_BLOCK_MS", "50").env("NEUROCHAIN_EMPTY_BLOCK_MS", "300");
    let (mut up, family) = Background::spawn_followed(command.stdin(Stdio::piped()).stderr(Stdio::null()));
    assert!(up.line_with("ready").await.starts_with("ready"));
    (up, family)
}

fn description(dir: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(dir.join("devnet.json")).unwrap()).unwrap()
}

/// From alice on shard 0 to bob on shard 1.
async fn send(dir: &Path) -> Ran {
    let description = description(dir);
    let text = |pointer| description.pointer(pointer).unwrap().as_str().unwrap();
    let (network, key, to) = (text("/network"), text("/accounts/0/key"), text("/accounts/1/address"));
    run(&mut neurochain(&["wallet", "send", "--network", network, "--key", key, "--to", to, "--amount", "1"])).await
}

async fn pids(dir: &Path) -> Vec<Pid> {
    let status = run(&mut devnet(dir, &["status", "--json"])).await.ok().json();
    status["processes"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|process| Pid::from_raw(process["pid"].as_u64()? as i32))
        .collect()
}

#[tokio::test]
async fn a_checked_devnet_pairs_each_validator_with_one_of_every_other_shard() {
    let (checked, plain) = (scratch(), scratch());
    let shape = ["init", "--shards", "3", "--validators", "2", "--observers", "1", "--checked"];
    run(&mut devnet(checked.path(), &shape)).await.ok();
    let layout = Layout::read(checked.path()).unwrap();
    let checks = |name| Settings::read(&layout.node(name).unwrap().home).unwrap().check;
    let check = |shard| Check {
        shard,
        grpc: layout.node(&format!("shard-{shard}-node-1")).unwrap().grpc.clone(),
        trust_votes_until: None,
    };
    assert_eq!((checks("shard-1-node-1"), checks("shard-1-observer-0")), (Some(vec![check(0), check(2)]), None));

    run(&mut devnet(plain.path(), &["init"])).await.ok();
    let refused = run(&mut devnet(plain.path(), &["up", "--checked"])).await;
    assert!(refused.stderr.contains("made without --checked"), "{}", refused.stderr);
}

#[tokio::test]
async fn init_describes_what_it_made_and_takes_the_rules_from_the_environment() {
    let dir = scratch();
    let mut init = devnet("new net".as_ref(), &["init", "--validators", "2", "--observers", "1", "--json"]);
    init.envs([("NEUROCHAIN_SHARDS", "3"), ("RELAY_TIMEOUT_BLOCKS", "4"), ("NEUROCHAIN_JAIL_BLOCKS", "50")]);
    let printed = run(init.current_dir(dir.path())).await.ok().json();
    let dir = dir.path().canonicalize().unwrap().join("new net");
    assert_eq!(printed, description(&dir));

    let nodes = printed["nodes"].as_array().unwrap();
    assert_eq!(nodes.len(), 9);
    assert_eq!([&nodes[3]["name"], &nodes[3]["role"], &nodes[5]["role"]], ["shard-1-node-0", "validator", "observer"]);
    assert_eq!(nodes[3]["home"], dir.join("shard-1-node-0").to_str().unwrap());
    assert_eq!(printed["accounts"][0]["key"], dir.join("accounts/alice.key").to_str().unwrap());

    let layout = Layout::read(&dir).unwrap();
    let genesis = layout.network_file().unwrap().genesis;
    let rules = genesis.spec().parameters;
    assert_eq!(
        (genesis.spec().shards, rules.relay_timeout_blocks, rules.jail_blocks, rules.epoch_blocks),
        (3, 4, 50, 100)
    );
    for account in &layout.accounts {
        assert_eq!(account.signer().unwrap().key.address(), account.address);
        assert!(genesis.accounts_of(account.shard).any(|funded| funded.address == account.address));
    }
    assert!((0..3).all(|shard| layout.accounts_of(shard).count() == 2));
    for node in &layout.nodes {
        let config = run(neurochain(&["config", "--json", "--home"]).arg(&node.home)).await.ok().json();
        assert_eq!(config["shard"], node.shard);
    }
}

#[tokio::test]
async fn wrong_uses_name_their_cause_and_change_nothing() {
    let (_turn, dir) = (turn().await, scratch());
    let refused = async |arguments: &[&str], cause| run(&mut devnet(dir.path(), arguments)).await.refused(cause);
    refused(&["init", "--shards", "0"], "1 to 64 shards").await;
    refused(&["init", "--validators", "0"], "no validators").await;
    refused(&["init", "--validators", "1000"], "at most 256 nodes").await;
    refused(&["stop", "relayer"], "holds no devnet").await;
    run(devnet(dir.path(), &["init"]).env("RELAY_TIMEOUT_BLOCKS", "ten")).await.refused("RELAY_TIMEOUT_BLOCKS");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);

    run(&mut devnet(dir.path(), &["init", "--validators", "1"])).await.ok();
    let made = description(dir.path());
    refused(&["init"], "already exists").await;
    refused(&["up", "--validators", "4"], "made with --validators 1").await;
    refused(&["stop", "relayer"], "is not running").await;
    run(devnet(dir.path(), &["up"]).env("RELAY_TIMEOUT_BLOCKS", "3")).await.refused("relay_timeout_blocks = 10");
    run(devnet(dir.path(), &["up"]).env("NEUROCHAIN_BLOCK_MS", "soon")).await.refused("NEUROCHAIN_BLOCK_MS");
    let address = made["nodes"][1]["grpc"].as_str().unwrap().trim_start_matches("http://");
    let _squatter = TcpListener::bind(address).unwrap();
    refused(&["up"], address).await;
    assert_eq!(description(dir.path()), made);
}

#[tokio::test]
async fn two_devnets_run_at_once_and_each_obeys_its_own_orders() {
    let (_turn, first, second) = (turn().await, scratch(), scratch());
    let (first, second) = (first.path(), second.path());
    let shape = ["--validators", "1"];
    let ((first_up, _), (second_up, _)) = tokio::join!(up(first, &shape), up(second, &shape));
    let all = [pids(first).await, pids(second).await].concat();
    assert_eq!(all.len(), 6);
    run(&mut devnet(first, &["up"])).await.refused("already running");
    run(&mut devnet(first, &["stop", "shard-2"])).await.refused("shard-0 to shard-1");

    let health = format!("{}/health", description(first)["nodes"][1]["http"].as_str().unwrap());
    for part in ["relayer", "shard-1"] {
        run(&mut devnet(first, &["stop", part])).await.ok();
        assert_eq!(http_get(&health).await.is_some(), part == "relayer");
        let (here, there) = tokio::join!(send(first), send(second));
        here.exited(3);
        there.ok();
        run(&mut devnet(first, &["start", part])).await.ok();
        send(first).await.ok();
    }

    let all = [all, pids(first).await].concat();
    let ends = tokio::join!(first_up.end_with(Signal::INT), second_up.end_with(Signal::TERM));
    assert!(ends.0.success() && ends.1.success(), "{ends:?}");
    assert!(all.into_iter().all(|pid| test_kill_process(pid).is_err()));
}

#[tokio::test]
async fn a_killed_devnet_leaves_no_process_and_goes_on_from_another_folder() {
    let (_turn, parent) = (turn().await, scratch());
    let (dir, moved) = (parent.path().join("a".repeat(120)), parent.path().join("moved"));
    let (supervisor, family) = up(&dir, &["--validators", "1", "--observers", "1"]).await;
    send(&dir).await.ok();
    let children = pids(&dir).await;
    assert!(children.len() == 5 && !family.is_gone());
    children[1..].iter().for_each(|child| kill_process(*child, Signal::STOP).unwrap());

    supervisor.end_with(Signal::KILL).await;
    family.wait_until_gone().await;
    run(&mut devnet(&dir, &["start", "relayer"])).await.refused("is not running");

    std::fs::rename(&dir, &moved).unwrap();
    let (supervisor, _) = up(&moved, &[]).await;
    let description = description(&moved);
    let (observer, bob) = (description["nodes"][3]["http"].as_str().unwrap(), &description["accounts"][1]["address"]);
    send(&moved).await.ok();
    let url = format!("{observer}/api/v1/accounts/{}", bob.as_str().unwrap());
    let has_both = async || http_get(&url).await.unwrap().json["balance"] == "1000002000000";
    wait_until("the observer to show both payments", has_both).await;
    assert!(supervisor.end_with(Signal::TERM).await.success());
}
