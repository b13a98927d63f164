//! Networks of different shapes, each with payments on every route.

use neurochain_node::config::Settings;

use crate::harness::{Network, Plan, Tally, Traffic};

async fn carries_traffic(network: &Network, rounds: u64) -> Tally {
    let mut traffic = Traffic::new(network);
    traffic.send(rounds).await;
    traffic.settle().await
}

#[tokio::test]
async fn one_process_per_shard_is_a_network() {
    let network = Network::launch(Plan::new(2, 1)).await;
    carries_traffic(&network, 10).await.assert_healthy();
}

#[tokio::test]
async fn a_chain_with_no_shard_id_takes_every_address() {
    let network = Network::launch(Plan::new(1, 4)).await;
    assert_eq!(Settings::read(&network.node("shard-0-node-0").home).unwrap().shard_id, None);
    carries_traffic(&network, 5).await.assert_healthy();
    assert_eq!(network.get("shard-0-node-0", "/api/v1/channels").await["channels"], serde_json::json!([]));
}

#[tokio::test]
async fn two_shards_of_seven_go_on_with_two_of_each_down() {
    let network = Network::launch(Plan::new(2, 7)).await;
    let health = network.get("shard-1-node-3", "/health").await;
    assert_eq!([&health["shard"], &health["validator_count"], &health["bft_quorum"], &health["peers"]], [1, 7, 5, 6]);
    assert_eq!(health["bft_ready"], true);

    // The first of each shard are the ones that clients and the relayer start with.
    for name in ["shard-0-node-0", "shard-0-node-1", "shard-1-node-0", "shard-1-node-1"] {
        network.kill(name).await;
    }
    carries_traffic(&network, 10).await.assert_every_route_credits();
}

#[tokio::test]
async fn four_shards_of_four_carry_traffic_in_all_directions() {
    let network = Network::launch(Plan::new(4, 4)).await;
    let tally = carries_traffic(&network, 6).await;
    assert_eq!(tally.0.len(), 16);
    tally.assert_healthy();
}

#[tokio::test]
async fn shards_ten_times_apart_in_speed_end_every_transfer_once() {
    let network = Network::prepare(Plan::new(2, 1).pace(50, 50)).await;
    network.edit_config("shard-1-node-0", |slow| (slow.block_ms, slow.empty_block_ms) = (Some(500), Some(500)));
    network.start("all").await;

    // From the fast shard, answers race the deadline and either end is right. From the slow one they have time.
    let tally = carries_traffic(&network, 8).await;
    assert_eq!(tally.0[&(1, 0)], (8, 0), "{tally:?}");
    assert!(network.height("shard-0-node-0").await > 3 * network.height("shard-1-node-0").await);
}
