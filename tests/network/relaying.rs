//! The relayer command against real nodes.

use neurochain_shared::Amount;

use crate::harness::{Network, Plan};

#[tokio::test]
async fn a_single_run_of_the_relayer_credits_a_waiting_transfer_past_a_dead_and_a_frozen_node() {
    let plan = Plan::new(2, 4).pace(50, 300).parameters(|rules| rules.relay_timeout_blocks = 1_000);
    let network = Network::launch(plan).await;
    network.stop("relayer").await;
    let to = network.stranger("recipient", 1);
    let payment = network.send(&network.user(0, 0), to, Amount::from_nro(3)).await;
    network.included(&payment).await;
    network.kill("shard-0-node-0").await;
    network.pause("shard-1-node-0");

    assert_eq!(network.run(&["relayer", "--once", "--json"]).await.ok().json()["cleared"], true);
    network.resume("shard-1-node-0");
    network.assert_settled().await;
    assert_eq!(network.account(to).await.balance, Amount::from_nro(3));
}
