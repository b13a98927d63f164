//! A holder's way through delegation, by the commands of the manual.

use neurochain_shared::Amount;
use serde_json::Value;

use crate::harness::{Network, Plan, wait_for};

const NODE: &str = "shard-0-node-0";

fn unro(amount: &Value) -> i64 {
    amount.as_str().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_delegates_takes_rewards_moves_and_leaves() {
    let plan = Plan::new(2, 2).pace(20, 40).parameters(|rules| (rules.epoch_blocks, rules.unbonding_blocks) = (5, 40));
    let network = Network::launch(plan).await;
    let [first, second, foreign] =
        [NODE, "shard-0-node-1", "shard-1-node-0"].map(|name| network.node(name).owner().unwrap().address.to_string());
    let holder = network.user(0, 0).address;
    let wallet = async |arguments: &[&str]| {
        network.run(&[&["wallet"], arguments, &["--key", network.key_file(0, 0)]].concat()).await
    };
    let held_when = async |what, holds: &dyn Fn(&Value) -> bool| {
        let path = format!("/api/v1/accounts/{holder}/delegations");
        wait_for(what, async || Some(network.get(NODE, &path).await["delegations"].take()).filter(holds)).await
    };
    let start = network.account(holder).await.balance;

    let describe = ["validator", "describe", "--key", network.node(NODE).owner_key.to_str().unwrap()];
    network.run(&[&describe[..], &["--name", "North\u{202e}", "--commission", "2.5"]].concat()).await.ok();
    let list = network.run(&["validator", "list"]).await;
    let line = list.ok().stdout.split("\n\n").find(|entry| entry.contains(&first)).unwrap();
    assert!(line.contains("North\\u{202e}") && line.contains("2.5%"), "{list:?}");

    wallet(&["delegate", "--to", &foreign, "--amount", "5"]).await.refused("wallet new --out stake.key --shard 1");
    wallet(&["undelegate", "--to", &first, "--amount", "5"]).await.refused("no stake delegated");
    wallet(&["claim"]).await.refused("no delegation");
    assert_eq!(network.account(holder).await.balance, start);
    let delegated = wallet(&["delegate", "--to", &first, "--amount", "500"]).await;
    assert!(delegated.ok().stderr.contains("no tolerance") && delegated.stderr.contains("500 NRO"), "{delegated:?}");
    held_when("rewards", &|held| unro(&held[0]["rewards"]) > 1_000_000).await;
    let audit = network.run(&["audit", "--json"]).await.ok().json();
    assert_eq!(unro(&audit["shards"][0]["delegated"]), 500_000_000);
    assert!(unro(&audit["shards"][0]["unclaimed_rewards"]) > 1_000_000);
    let claimed = wallet(&["claim"]).await;
    assert!(claimed.ok().stderr.contains("went to the balance") && !claimed.stderr.contains("of 0 NRO"), "{claimed:?}");

    wallet(&["redelegate", "--from", &first, "--to", &second, "--all"]).await.ok();
    wallet(&["undelegate", "--to", &second, "--amount", "501"]).await.refused("more than the 500 NRO");
    wallet(&["undelegate", "--to", &second, "--amount", "500"]).await.ok();
    network.run(&["audit"]).await.ok();
    held_when("the release", &|held| held[0].is_null()).await;
    assert!(wallet(&["delegations"]).await.ok().stdout.contains("has no delegation"));

    let history = wait_for("the release in the history", async || {
        let history = wallet(&["history", "--json"]).await.ok().json();
        let released = history["entries"].as_array().unwrap().iter().find(|entry| entry["kind"] == "unbonded")?.clone();
        Some((released, history["sum_verified"].clone()))
    });
    let (released, adds_up) = history.await;
    assert_eq!(
        (unro(&released["change"]), &released["counterparty"], adds_up),
        (500_000_000, &second.as_str().into(), true.into())
    );
    assert!(network.account(holder).await.balance > start + Amount(900_000));
    wallet(&["delegate", "--to", &second, "--amount", "7"]).await.ok();
    let swept = wallet(&["sweep", "--to", &network.user(0, 1).address.to_string(), "--json"]).await;
    assert!(unro(&swept.ok().json()["left"][0]["delegated"]) >= 7_000_000 && swept.stderr.contains("undelegate"));
    network.run(&["audit"]).await.ok();
}
