//! Validators behind sentries, and the peers that a node remembers and lists.

use serde_json::Value;

use crate::harness::{Network, Plan, wait_for, wait_until};

const SENTRIES: [&str; 2] = ["shard-0-observer-0", "shard-0-observer-1"];
const HIDDEN: [&str; 2] = ["shard-0-node-0", "shard-0-node-1"];
const DIRECT: &str = "shard-0-node-2";

/// Waits until the node lists peers in just these roles.
async fn peers_of(network: &Network, name: &str, roles: &[&str]) -> Vec<Value> {
    let listed = async || {
        let ran = network.run(&["peers", "--home", network.home(name), "--json"]).await;
        let peers = serde_json::from_str::<Value>(&ran.stdout).ok()?["peers"].as_array()?.clone();
        peers.iter().map(|peer| &peer["role"]).eq(roles).then_some(peers)
    };
    wait_for(&format!("{name} to list {roles:?}"), listed).await
}

/// Every block needs all three validators.
#[tokio::test]
async fn hidden_validators_sign_through_either_sentry_and_a_restarted_node_finds_the_peers_that_it_knew() {
    let network = Network::prepare(Plan { observers: 2, ..Plan::new(1, 3).pace(20, 100) }).await;
    let address = |name: &str| network.node(name).quic.to_string();
    for name in HIDDEN {
        network.edit_config(name, |settings| settings.sentries = Some(SENTRIES.map(address).into()));
    }
    for name in SENTRIES {
        network.edit_config(name, |settings| settings.peers = Some(vec![address(DIRECT)]));
    }
    network.edit_config(DIRECT, |settings| settings.peers = Some(Vec::new()));
    network.start("shard-0").await;
    network.wait_until_voting(HIDDEN[0]).await;

    let at_sentry = peers_of(&network, SENTRIES[0], &["hidden", "hidden", "validator", "sentry"]).await;
    assert!(at_sentry[0]["address"].is_null() && at_sentry[0]["direction"] == "inbound");
    assert_eq!(at_sentry[2]["validator"], network.node(DIRECT).address.to_string());
    assert!(at_sentry[2]["round_trip_ms"].as_f64() > Some(0.0) && at_sentry[2]["version"] == env!("CARGO_PKG_VERSION"));
    assert_eq!(peers_of(&network, HIDDEN[0], &["sentry"; 2]).await[0]["direction"], "outbound");
    peers_of(&network, DIRECT, &["sentry"; 2]).await;

    // On another port and with no peer in its settings, nobody can find it, and it must find them.
    let file = |name, file| std::fs::read_to_string(network.node(name).home.join(file)).unwrap_or_default();
    wait_until("the sentry to be noted", async || file(DIRECT, "addresses.json").contains(&address(SENTRIES[1]))).await;
    network.kill(SENTRIES[0]).await;
    network.kill(DIRECT).await;
    network.edit_config(DIRECT, |settings| settings.quic_listen = Some(([127, 0, 0, 1], 0).into()));
    network.start(DIRECT).await;
    network.wait_for_blocks(DIRECT, 3).await;

    network.stop(HIDDEN[1]).await;
    let list = async || network.run(&["peers", "--home", network.home(HIDDEN[1])]).await;
    wait_until("the list to end with its node", async || list().await.stderr.contains("running")).await;
    network.start(HIDDEN[1]).await;
    network.wait_for_blocks(HIDDEN[1], 3).await;
    network.assert_no_double_signing(0).await;

    for name in SENTRIES.into_iter().chain([DIRECT]) {
        let written = network.log(name) + &file(name, "addresses.json") + &file(name, "data/peers.json");
        assert!(HIDDEN.iter().all(|hidden| !written.contains(&address(hidden))), "{name} gives an address away");
    }
}
