//! `neurochain status` on a network that breaks and mends.

use neurochain_shared::Amount;
use serde_json::{Value, json};

use crate::harness::{Network, Plan};

fn statuses(overview: &Value, list: &str) -> Vec<Value> {
    overview[list].as_array().unwrap().iter().map(|item| item["status"].clone()).collect()
}

#[tokio::test]
async fn status_names_the_cause_and_the_next_step_of_whatever_is_stuck() {
    let network = Network::prepare(Plan { observers: 1, ..Plan::new(2, 1).pace(50, 200) }).await;
    for shard in ["shard-0", "shard-1"] {
        network.start(shard).await;
    }
    let overview = network.run(&["status", "--json"]).await.ok().json();
    assert_eq!(statuses(&overview, "shards"), ["ok", "ok"]);
    assert_eq!(statuses(&overview, "channels"), ["idle", "idle"]);
    assert_eq!([&overview["ok"], &overview["problems"]], [&json!(true), &json!([])]);

    let payment = network.send(&network.user(0, 0), network.stranger("payee", 1), Amount::from_nro(5)).await;
    network.ended(&payment).await;
    let printed = network.run(&["status"]).await.exited(1).stdout.clone();
    let row = printed.lines().find(|line| line.starts_with("  0 -> 1")).unwrap();
    assert!(row.contains("stuck") && row.ends_with("5 NRO"), "{printed}");
    assert!(printed.contains("no relayer brings shard 0's packets to shard 1"), "{printed}");
    assert!(printed.contains("Next:  start `neurochain relayer`"), "{printed}");

    network.stop("shard-1").await;
    let overview = network.run(&["status", "--json"]).await.exited(1).json();
    assert_eq!(statuses(&overview, "shards"), ["ok", "unreachable"]);
    assert_eq!(statuses(&overview, "channels"), ["stuck", "unknown"]);
    assert!(overview["problems"][1]["cause"].as_str().unwrap().starts_with("shard 1 is unreachable"), "{overview}");

    network.start("shard-1-node-0").await;
    network.run(&["relayer", "--once"]).await.ok();
    let overview = network.run(&["status", "--json"]).await.ok().json();
    assert_eq!(statuses(&overview, "channels"), ["idle", "idle"]);
    assert_eq!(statuses(&overview["shards"][1], "nodes"), ["ok", "unreachable"]);
}
