//! The upgrade after this release, which needs no halt. A file `trial-version` in a home stands in for installing it.

use std::fs;

use neurochain_shared::Amount;
use serde_json::{Value, json};

use crate::harness::{Network, Plan, Traffic, wait_for};

const NODES: [&str; 4] = ["shard-0-node-0", "shard-0-node-1", "shard-0-node-2", "shard-0-node-3"];
const FIRST: &str = NODES[0];
const LAST: &str = NODES[3];

/// The shard must take a payment while the node is down.
async fn upgrade(network: &Network, traffic: &mut Traffic<'_>, name: &str) {
    network.stop(name).await;
    traffic.send(1).await;
    fs::write(network.node(name).home.join("trial-version"), "").unwrap();
    network.start(name).await;
    network.wait_until_voting(name).await;
}

async fn health_when(network: &Network, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, async || Some(network.health(FIRST).await).filter(&holds)).await
}

/// What the validators gain from one payment. The trial version gives a proposer nothing.
async fn proposers_part(network: &Network, traffic: &mut Traffic<'_>) -> u64 {
    let balances = async || {
        let mut sum = Amount::ZERO;
        for name in NODES {
            let account = network.get(FIRST, &format!("/api/v1/accounts/{}", network.node(name).address)).await;
            sum += serde_json::from_value(account["balance"].clone()).unwrap();
        }
        sum.0
    };
    let before = balances().await;
    traffic.send(1).await;
    network.wait_for_blocks(FIRST, 1).await;
    balances().await - before
}

#[tokio::test]
async fn the_next_version_begins_node_by_node_and_a_node_left_behind_goes_on_once_upgraded() {
    let plan = Plan::new(1, 4).pace(20, 40).parameters(|rules| (rules.epoch_blocks, rules.epoch_reward_bps) = (10, 0));
    let network = Network::launch(plan).await;
    let (mut traffic, laggard) = (Traffic::new(&network).resending(), network.node(LAST).address.to_string());
    let health = network.health(FIRST).await;
    assert_eq!(health["genesis_hash"], network.genesis().hash().to_string());
    assert_eq!([&health["protocol_version"], &health["newest_protocol_version"]], [2, 2]);
    assert_eq!(proposers_part(&network, &mut traffic).await, 400);

    for name in &NODES[..2] {
        upgrade(&network, &mut traffic, name).await;
    }
    let is_half_ready = |health: &Value| health["upgrade"]["not_ready"].as_array().is_some_and(|list| list.len() == 2);
    let health = health_when(&network, "two ready notes", is_half_ready).await;
    assert_eq!([&health["protocol_version"], &health["newest_protocol_version"]], [2, 3]);
    assert_eq!(health["upgrade"]["first_height"], Value::Null);
    for (name, not_ready) in [(FIRST, 0), (LAST, 1)] {
        assert_eq!(network.validator_metric(FIRST, "neurochain_not_ready", name).await, Some(not_ready));
    }
    let status = network.run(&["status"]).await.ok().stdout.clone();
    for words in ["2, 3", "50% of the power is ready", &laggard, &network.node(LAST).grpc] {
        assert!(status.contains(words), "expected {words:?}: {status}");
    }

    upgrade(&network, &mut traffic, NODES[2]).await;
    let health = health_when(&network, "version 3", |health| health["protocol_version"] == 3).await;
    assert_eq!(health["left_behind"], json!([laggard]));
    assert_eq!(network.validator_metric(FIRST, "neurochain_not_ready", LAST).await, Some(1));
    let outdated = network.wait_for_status(LAST, "outdated").await;
    assert!(outdated["reason"].as_str().unwrap().contains("version 3"), "{outdated}");
    let status = network.run(&["status", "--json"]).await.ok().json();
    let shard = &status["shards"][0];
    assert_eq!([&shard["protocol_version"], &shard["left_behind"]], [&json!(3), &json!([laggard])]);
    assert_eq!(shard["nodes"][3]["status"], "outdated");

    // Starting the same release again harms nothing.
    network.restart(LAST).await;
    assert_eq!(network.wait_for_status(LAST, "outdated").await["height"], outdated["height"]);
    upgrade(&network, &mut traffic, LAST).await;
    health_when(&network, "the last ready note", |health| health["left_behind"] == json!([])).await;
    assert_eq!(proposers_part(&network, &mut traffic).await, 0);
    assert!(!network.log(LAST).contains("diverged"));
    traffic.settle().await.assert_healthy();
    network.assert_no_double_signing(0).await;
}
