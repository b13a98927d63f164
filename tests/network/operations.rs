//! An operator's chores: starting, stopping, upgrading and restoring, as docs/operating.md has them.

use std::cell::Cell;
use std::fs::{self, Permissions};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use neurochain_shared::Amount;
use serde_json::json;
use tokio::process::Command;

use crate::harness::{Network, Plan, Traffic, run, scratch, wait_until};

const NODE: &str = "shard-0-node-0";

/// The node must fail at once, with one line that has each of `parts` in it.
async fn assert_one_line(network: &Network, parts: &[&str]) {
    let ran = network.run(&["node", "--home", NODE]).await;
    let is_clear = ran.stderr.lines().count() == 1 && parts.iter().all(|part| ran.stderr.contains(part));
    assert!(ran.code == Some(1) && is_clear, "expected one line with {parts:?}: {ran:?}");
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

async fn tar(network: &Network, arguments: &[&str]) {
    run(Command::new("tar").args(arguments).current_dir(network.dir())).await.ok();
}

async fn wait_until_voting(network: &Network, name: &str) {
    let address = json!(network.node(name).address);
    let votes = async || {
        let listed = network.get(name, "/api/v1/validators").await;
        listed["validators"].as_array().unwrap().iter().find(|one| one["address"] == address).unwrap()["votes"].as_u64()
    };
    let before = votes().await;
    wait_until(&format!("{name} to vote"), async || votes().await > before.map(|votes| votes + 2)).await;
}

#[tokio::test]
async fn what_keeps_a_node_from_starting_is_one_clear_line() {
    let network = Network::prepare(Plan::new(1, 1).pace(50, 100)).await;
    let node = network.node(NODE);
    let (data, key) = (node.home.join("data"), node.home.join("keys/consensus.key"));

    // Root may write anywhere, but not below a file.
    fs::write(&data, "").unwrap();
    assert_one_line(&network, &["cannot use", "shard-0-node-0/data"]).await;
    fs::remove_file(&data).unwrap();
    if !rustix::process::geteuid().is_root() {
        chmod(&node.home, 0o500);
        assert_one_line(&network, &["shard-0-node-0/data", "Permission denied"]).await;
        chmod(&node.home, 0o700);
    }

    chmod(&key, 0o644);
    assert_one_line(&network, &["consensus.key", "others can read this key", "chmod 600"]).await;
    chmod(&key, 0o600);

    for (service, url) in [("gRPC", &node.grpc), ("HTTP", &node.http)] {
        let address = url.trim_start_matches("http://");
        let _taken = TcpListener::bind(address).unwrap();
        assert_one_line(&network, &[service, address, "in use"]).await;
    }
    let taken = UdpSocket::bind(node.quic).unwrap();
    assert_one_line(&network, &[&node.quic.to_string(), "in use"]).await;
    drop(taken);

    network.start(NODE).await;
    network.wait_for_height(NODE, 2).await;
    assert_one_line(&network, &["another process is using"]).await;
    network.stop(NODE).await;

    let elsewhere = scratch();
    Plan::new(1, 1).lay_out(elsewhere.path()).unwrap();
    fs::copy(elsewhere.path().join("genesis.json"), node.home.join("genesis.json")).unwrap();
    assert_one_line(&network, &[&format!("belongs to shard 0 of genesis {:.12}", network.genesis().hash())]).await;
}

#[tokio::test]
async fn sigterm_stops_cleanly_and_a_healthy_log_is_quiet() {
    let network = Network::prepare(Plan::new(2, 1).pace(50, 200)).await;
    network.devnet.set_variable("all", "NEUROCHAIN_LOG_FORMAT", "json").unwrap();
    network.start("all").await;
    network.ended(&network.send(&network.user(0, 0), network.stranger("payee", 1), Amount(5)).await).await;
    let height = network.height(NODE).await;
    for name in ["relayer", NODE] {
        network.stop(name).await;
        assert_eq!(network.exit_of(name).await.code(), Some(0), "{name}");
        let log = network.log(name);
        let levels: Vec<_> =
            log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].clone()).collect();
        assert!((1..=4).contains(&levels.len()) && levels.iter().all(|level| level == "INFO"), "{log}");
    }
    let verified = network.run(&["verify", "--home", NODE, "--json"]).await.ok().json();
    assert!(verified["height"].as_u64().unwrap() >= height, "{verified}");
}

#[tokio::test]
async fn a_shard_stops_at_its_halt_height_and_goes_on_once_that_is_lifted() {
    const HALT: u64 = 6;
    let mut plan = Plan::new(1, 4).pace(50, 100);
    plan.settings.halt_height = Some(HALT);
    let network = Network::launch(plan).await;
    let names = || network.layout().nodes.iter().map(|node| node.name.as_str());
    for name in names() {
        network.wait_for_height(name, HALT).await;
        let is_halted =
            async || network.health(name).await["reason"].as_str().is_some_and(|why| why.contains("halt_height"));
        wait_until("the halt to be reported", is_halted).await;
    }
    assert!(network.run(&["status"]).await.exited(1).stdout.contains("it has reached its halt_height"));

    network.stop("shard-0").await;
    for name in names() {
        assert_eq!(network.run(&["verify", "--home", name, "--json"]).await.ok().json()["height"], HALT);
        network.edit_config(name, |settings| settings.halt_height = None);
    }
    network.start("shard-0").await;
    network.wait_for_height(NODE, HALT + 2).await;
    network.assert_agreement(0).await;
}

#[tokio::test]
async fn a_rolling_restart_of_every_process_under_load_loses_no_transfer() {
    let network = Network::launch(Plan::new(2, 4).pace(150, 300)).await;
    let (mut traffic, rolled) = (Traffic::new(&network).resending(), Cell::new(false));
    let load = async {
        while !rolled.get() {
            traffic.send(1).await;
        }
    };
    let roll = async |shard| {
        for node in network.layout().nodes_of(shard) {
            network.restart(&node.name).await;
            wait_until_voting(&network, &node.name).await;
        }
    };
    let restarts = async {
        tokio::join!(roll(0), roll(1));
        network.restart("relayer").await;
        rolled.set(true);
    };
    tokio::join!(load, restarts);
    traffic.settle().await.assert_every_route_credits();
    for node in [NODE, "shard-1-node-0"] {
        assert_eq!(network.get(node, "/api/v1/slashing/history").await["slashes"], json!([]));
    }
}

#[tokio::test]
async fn a_validator_that_lost_its_disk_comes_back_from_either_kind_of_backup() {
    let network = Network::launch(Plan::new(1, 4).pace(50, 100)).await;
    let (alice, payee) = (network.user(0, 0), network.stranger("payee", 0));
    let early = network.send(&alice, payee, Amount(1)).await;
    network.wait_for_height(NODE, network.ended(&early).await.height.unwrap() + 2).await;

    tar(&network, &["-czf", "home.tar.gz", "--exclude", "data", NODE]).await;
    network.run(&["snapshot", "export", "--home", NODE, "--out", "state.snapshot"]).await.ok();
    network.stop(NODE).await;
    tar(&network, &["-czf", "full.tar.gz", NODE]).await;
    network.start(NODE).await;

    for (paid, archive) in [(2, "home.tar.gz"), (3, "full.tar.gz")] {
        // The backup is out of date: the key has signed since.
        network.ended(&network.send(&alice, payee, Amount(1)).await).await;
        wait_until_voting(&network, NODE).await;
        network.kill(NODE).await;
        fs::remove_dir_all(&network.node(NODE).home).unwrap();

        tar(&network, &["-xzf", archive]).await;
        if archive == "home.tar.gz" {
            network.run(&["snapshot", "restore", "--home", NODE, "state.snapshot"]).await.ok();
        }
        network.run(&["verify", "--home", NODE]).await.ok();
        network.start(NODE).await;
        network.assert_agreement(0).await;
        assert_eq!(network.get(NODE, &format!("/api/v1/accounts/{payee}")).await["balance"], paid.to_string());
    }
    assert_eq!(network.get(NODE, &format!("/api/v1/transactions/{}", early.id())).await["state"], "credited");
    wait_until_voting(&network, NODE).await;
    assert_eq!(network.get(NODE, "/api/v1/slashing/history").await["slashes"], json!([]));
    network.assert_settled().await;
}
