//! A channel's limit and its stop, as users and operators meet them.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Network, Plan, Ran, copy_folder, wait_until};

const NODES: [&str; 2] = ["shard-0-node-0", "shard-1-node-0"];

async fn send(network: &Network, from: u32, amount: &str, flags: &[&str]) -> Ran {
    let (key, to) = (network.key_file(from, 0), network.stranger("payee", 1 - from).to_string());
    network.run(&[&["wallet", "send", "--key", key, "--to", &to, "--amount", amount, "--json"], flags].concat()).await
}

async fn vote(network: &Network, shard: usize, words: &[&str]) -> Ran {
    let (key, peer) = (network.node(NODES[shard]).owner_key.to_str().unwrap(), (1 - shard).to_string());
    network.run(&[&["validator"], words, &["--key", key, "--peer", &peer]].concat()).await
}

async fn end(network: &Network, shard: usize) -> Value {
    network.get(NODES[shard], "/api/v1/channels").await["channels"][0].clone()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in: {text}");
}

#[tokio::test]
async fn a_channel_is_limited_paused_resumed_rolled_back_and_realigned() {
    let plan = Plan::new(2, 1).pace(20, 100).parameters(|rules| rules.relay_timeout_blocks = 100);
    let network = Network::launch(plan).await;
    above_the_limit(&network).await;
    paused_and_resumed(&network).await;
    rolled_back_and_realigned(&network).await;
}

async fn above_the_limit(network: &Network) {
    let limit = json!(network.genesis().network().supply.basis_points(500));
    let channel = end(network, 0).await;
    assert_eq!([&channel["state"], &channel["limit"], &channel["available"]], [&json!("open"), &limit, &limit]);

    send(network, 0, "900000", &[]).await.refused("never fit in one piece");
    send(network, 0, "300000", &[]).await.refused("A fee of 300 NRO opens the limit's last quarter");
    send(network, 0, "9000000", &[]).await.refused("insufficient balance");
    let row = format!("{},150000\n", network.stranger("payee", 1));
    fs::write(network.dir().join("list.csv"), format!("address,amount\n{row}{row}")).unwrap();
    let list = network.run(&["wallet", "pay", "--key", network.key_file(0, 0), "list.csv", "--dry-run"]).await;
    assert_says(&list.ok().stderr, "300000 NRO is above");
    assert_eq!(network.account(network.user(0, 0).address).await.nonce, 0);

    let bounced = send(network, 0, "900000", &["--yes"]).await.exited(3).json();
    assert_eq!([&bounced["outputs"][0]["reason"], &bounced["verified"]], [&json!("limit"), &json!(true)]);
}

async fn paused_and_resumed(network: &Network) {
    assert_says(&vote(network, 0, &["pause"]).await.ok().stderr, "is paused");
    assert_says(&vote(network, 0, &["pause"]).await.ok().stdout, "needs no more votes");
    let overview = network.run(&["status", "--json"]).await.exited(1).json();
    assert_eq!([&overview["channels"][1]["state"], &end(network, 0).await["state"]], ["paused"; 2]);
    assert_says(overview["problems"][0]["cause"].as_str().unwrap(), "shard 0's validators have paused it");
    assert_says(&send(network, 1, "1", &["--no-wait"]).await.ok().stderr, "shard 0 has paused it");

    // With an owner key that is offline.
    let terms = ["validator", "channel", "--shard", "0", "--peer", "1", "--trust-current-set", "--terms-to", "terms"];
    let set = network.genesis().validator_set(1).unwrap().id().hash;
    assert_says(&network.run(&terms).await.ok().stderr, &format!("trust its set {set}"));
    let offline = ["resume", "--terms", "terms", "--nonce", "1", "--sign-to", "vote.json"];
    vote(network, 1, &offline).await.refused("it is for shard 0's vote");
    vote(network, 0, &offline).await.ok();
    network.run(&["wallet", "submit", "vote.json"]).await.ok();
    assert_eq!(end(network, 0).await["state"], "open");
    assert_says(&vote(network, 0, &["resume"]).await.ok().stdout, "needs no more votes");
    network.assert_settled().await;
}

/// Shard 0 only receives between the copy and the rollback, so no relayer could show it a lie.
async fn rolled_back_and_realigned(network: &Network) {
    let (home, copy) = (&network.node(NODES[0]).home, network.dir().join("copy"));
    network.stop(NODES[0]).await;
    copy_folder(home, &copy);
    network.start(NODES[0]).await;
    send(network, 1, "5", &[]).await.ok();
    network.stop("relayer").await;
    network.stop(NODES[0]).await;
    fs::remove_dir_all(home).unwrap();
    fs::rename(&copy, home).unwrap();
    network.start(NODES[0]).await;
    network.wait_for_status(NODES[0], "ok").await;

    let (status, plain) = tokio::join!(network.run(&["status"]), vote(network, 0, &["resume"]));
    assert_says(&status.exited(1).stdout, "shard 0 was rolled back");
    assert_says(&status.stdout, "validator resume --peer 1 --realign");
    assert!(!status.stdout.contains("relayer"), "{}", status.stdout);
    plain.refused("must vote with --realign");

    network.start("relayer").await;
    assert_says(&vote(network, 0, &["resume", "--realign"]).await.ok().stderr, "has begun generation 1");
    assert_says(&network.run(&["status"]).await.exited(1).stdout, "waits for shard 1");
    assert_says(&vote(network, 0, &["resume", "--realign"]).await.ok().stdout, "needs no more votes");
    vote(network, 1, &["resume", "--realign"]).await.ok();
    for shard in [0, 1] {
        wait_until("a grant of the new generation", async || end(network, shard).await["available"] != "0").await;
        send(network, shard as u32, "7", &[]).await.ok();
    }
    assert_says(&vote(network, 1, &["resume", "--realign"]).await.ok().stdout, "needs no more votes");
    assert_eq!(network.run(&["status", "--json"]).await.ok().json()["problems"], json!([]));
    assert_eq!([&end(network, 0).await["generation"], &end(network, 1).await["generation"]], [1; 2]);
}
