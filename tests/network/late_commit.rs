//! A validator that has moved on to a later round learns that an earlier one decided.

use neurochain_shared::Amount;
use serde_json::json;

use crate::harness::{NEVER_MS, Network, Plan, wait_until};

#[tokio::test]
async fn a_node_in_a_later_round_commits_the_earlier_rounds_block_and_votes_again() {
    let network = Network::launch(Plan::new(1, 4).pace(0, NEVER_MS)).await;
    let (alice, bob) = (network.user(0, 0), network.stranger("bob", 0));
    let [proposer, _, third, late] = network.proposer_first(0, 1)[..] else { unreachable!() };

    // With no proposal and two of the others' three votes, the default timeouts carry it to round 1.
    let no_sync = [json!({"action": "drop", "kind": "block"}), json!({"action": "drop", "kind": "status"})];
    let held = [
        json!({"action": "hold", "kind": "proposal"}),
        json!({"action": "hold", "kind": "proof"}),
        json!({"action": "hold", "from": network.node(third).address, "round": 0}),
    ];
    let rules = [&no_sync[..], &held].concat();
    network.set_faults(late, json!({ "rules": rules })).await;
    network.submit_to(proposer, &network.payment(&alice, 0, bob, Amount(1))).await.unwrap();
    network.wait_for_height(proposer, 1).await;
    wait_until("the late node to leave round 0", async || network.health(late).await["round"] == 1).await;
    assert_eq!(network.height(late).await, 0);

    network.set_faults(late, json!({ "rules": no_sync })).await;
    network.wait_for_height(late, 1).await;
    let block = network.get(proposer, "/api/v1/blocks/1").await;
    let record =
        format!("height=1 commit_round=0 our_round=1 is_synced=false block={}", block["hash"].as_str().unwrap());
    assert_eq!(network.log(late).matches(&format!("committed the block of an earlier round {record}")).count(), 1);

    // Without another validator, no block is possible unless the recovered one votes.
    let paused = network.proposer_first(0, 2).into_iter().rfind(|name| *name != late).unwrap();
    network.pause(paused);
    let second = network.payment(&alice, 1, bob, Amount(2));
    network.submit_to(late, &second).await.unwrap();
    assert_eq!(network.included(&second).await.height, Some(2));
    network.resume(paused);
    network.assert_agreement(0).await;
    assert_eq!(network.running(0).len(), 4);
    network.assert_no_double_signing(0).await;
}
