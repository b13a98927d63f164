//! Two processes with one consensus key.

use std::fs;
use std::net::SocketAddr;

use neurochain_node::config::Settings;
use neurochain_shared::Amount;
use serde_json::{Value, json};

use crate::harness::{NEVER_MS, Network, Plan, Traffic, copy_folder, wait_for};

const TWIN: &str = "twin";

/// Starts a second process with the node's key, on an empty data folder and ports of its own.
fn spawn_twin(network: &Network, of: &str, faults: &Value) {
    let (original, home) = (&network.node(of).home, network.dir().join(TWIN));
    fs::create_dir(&home).unwrap();
    ["keys", "genesis.json"].iter().for_each(|name| copy_folder(&original.join(name), &home.join(name)));
    let free = Some(SocketAddr::from(([127, 0, 0, 1], 0)));
    let settings =
        Settings { quic_listen: free, grpc_listen: free, http_listen: free, ..Settings::read(original).unwrap() };
    settings.write(&home).unwrap();
    fs::write(home.join("faults.json"), faults.to_string()).unwrap();
    network.devnet.add(TWIN, ["node", "--home", home.to_str().unwrap()]);
    network.devnet.spawn(TWIN).unwrap();
}

#[tokio::test]
async fn a_twin_of_a_running_validator_stops_signing_and_nobody_is_slashed() {
    let network = Network::launch(Plan::new(1, 4).pace(20, 50)).await;
    let original = "shard-0-node-0";
    network.wait_until_voting(original).await;
    // It never meets the original, so it can learn of it only from its peers.
    spawn_twin(&network, original, &json!({"rules": [{"action": "drop", "from": network.node(original).address}]}));
    network.wait_for_log(TWIN, "stopped signing, because another process voted with this node's consensus key").await;
    network.wait_until_voting(original).await;
    network.assert_no_double_signing(0).await;
}

#[tokio::test]
async fn a_real_equivocation_is_slashed_jailed_and_returns_while_transfers_run() {
    let network = Network::launch(Plan::new(2, 4).pace(50, NEVER_MS).parameters(|rules| rules.jail_blocks = 12)).await;
    let [witness, _, resting, offender] = network.proposer_first(0, 1)[..] else { unreachable!() };
    let address = network.node(offender).address;

    // A twin that is cut off from all that would warn it sees no proposal, and prevotes nil in block 1.
    let kinds = ["proposal", "prevote", "precommit", "proof", "block", "same_key"];
    let rules = kinds.map(|kind| json!({"action": "drop", "kind": kind}));
    spawn_twin(&network, offender, &json!({ "rules": rules }));
    network.wait_for_log(TWIN, "ok at height 0").await;
    // The original's vote is needed for block 1, so it is certain to cast one.
    network.stop(resting).await;
    let first = network.payment(&network.user(0, 1), 0, network.stranger("bob", 0), Amount(1));
    network.submit_to(witness, &first).await.unwrap();
    network.included(&first).await;
    network.start(resting).await;

    let history = async || network.get(witness, "/api/v1/slashing/history").await["slashes"].clone();
    let slash = wait_for("the slash", async || history().await.get(0).cloned()).await;
    let height = slash["height"].as_u64().unwrap();
    let block = network.get(witness, &format!("/api/v1/blocks/{height}")).await;
    let expected = json!({
        "validator": address, "height": height, "offence_height": 1, "amount": "500000000",
        "reporter": block["proposer"], "reward": "5000000", "burned": "495000000", "jailed_until": height + 12,
    });
    assert_eq!(slash, expected);
    // It keeps its seat until a record shows that the other three are running.
    let mut traffic = Traffic::new(&network);
    while network.validator_entry(witness, offender).await["active"] == true {
        traffic.send(1).await;
    }
    let jailed = network.validator_entry(witness, offender).await;
    let left = network.health(witness).await["height"].as_u64().unwrap() + 1;
    assert_eq!([&jailed["active"], &jailed["stake"]], [&json!(false), &json!("19500000000")]);
    let health = network.health(witness).await;
    assert_eq!([&health["validator_count"], &health["bft_quorum"]], [3, 1]);
    assert_eq!(health["bft_ready"], false);
    network.wait_for_log(witness, "the shard has 3 validators, fewer than min_validators").await;
    network.kill(TWIN).await;
    network.restart(offender).await;

    while network.validator_entry(witness, offender).await["votes"].as_u64()
        < Some(jailed["votes"].as_u64().unwrap() + 2)
    {
        traffic.send(1).await;
    }
    traffic.settle().await.assert_healthy();
    for (height, validators) in [(height, 4), (left, 3), (height + 12, 3), (height + 13, 4)] {
        let block = network.get(witness, &format!("/api/v1/blocks/{height}")).await;
        assert_eq!(block["oracle_decisions"].as_array().unwrap().len(), validators, "at height {height}");
    }
    assert_eq!(history().await, json!([expected]));
    assert_eq!(network.health(witness).await["bft_ready"], true);
}
