//! One shard's validators change, and the other shard follows with nobody's help.

use neurochain_shared::{Action, Amount, Delivery, TransferState, encode};

use crate::harness::{Network, Plan, Traffic, wait_until};

const STAKE: Amount = Amount::from_nro(20_000);

async fn wait_until_active(network: &Network, name: &str, active: bool) {
    let is_so = async || network.validator_entry(name, name).await["active"] == active;
    wait_until(&format!("{name} to join or leave the set"), is_so).await;
}

#[tokio::test]
async fn a_whole_set_is_replaced_while_the_relayer_is_off_for_longer_than_the_history() {
    let mut plan = Plan { observers: 2, ..Plan::new(2, 1).pace(20, 40) }.parameters(|rules| {
        (rules.epoch_blocks, rules.relay_timeout_blocks) = (10, 1_000);
    });
    plan.settings.sync_history_blocks = Some(30);
    let network = Network::prepare(plan).await;
    let line = ["shard-0-node-0", "shard-0-observer-0", "shard-0-observer-1"];
    for name in line {
        network.edit_config(name, |settings| settings.observer = None);
        network.devnet.spawn(name).unwrap();
    }
    let other = "shard-1-node-0";
    network.start(other).await;
    network.start("shard-0").await;
    let mut traffic = Traffic::new(&network);
    traffic.send(1).await;
    network.assert_agreement(0).await;
    let of_the_founders = network.outbox(line[0], 1).await;

    for pair in line.windows(2) {
        let [leaving, joining] = [pair[0], pair[1]].map(|name| network.node(name).owner().unwrap());
        let key = joining.consensus_key(&network.genesis().network(), &network.consensus_key(pair[1]));
        network.act(&joining, Action::Register { key, stake: STAKE }).await;
        wait_until_active(&network, pair[1], true).await;
        network.act(&leaving, Action::Unbond(STAKE)).await;
        wait_until_active(&network, pair[0], false).await;
    }
    network.assert_agreement(0).await;
    network.stop(line[0]).await;
    network.stop(line[1]).await;
    network.wait_for_blocks(line[2], 31).await;

    let latest = network.outbox(line[2], 1).await;
    assert_eq!(latest.set_changes.len(), 4);
    network
        .deliver(other, encode(&Delivery { outbox: None, set_changes: latest.set_changes[..1].into(), ..latest }))
        .await
        .unwrap();
    let is_retired = async || {
        let channel = network.relay_rpc(other).get_channel(neurochain_proto::GetChannelRequest { peer: 0 }).await;
        channel.unwrap().into_inner().position.unwrap().trusted_set == 1
    };
    wait_until("the other shard to follow the first change", is_retired).await;
    let refusal = network.deliver(other, encode(&of_the_founders)).await.unwrap_err();
    assert!(refusal.message.contains("set 0, which set 1 has retired"), "{refusal:?}");

    network.start("relayer").await;
    traffic.send(2).await;
    let tally = traffic.settle().await;
    assert!(tally.0.values().all(|ends| *ends == (3, 0)), "{tally:?}");
}

#[tokio::test]
async fn transfers_keep_succeeding_while_both_sets_change_at_every_epoch() {
    let network = Network::launch(Plan::new(2, 2).pace(200, 2_000).parameters(|rules| rules.epoch_blocks = 1)).await;
    let mut traffic = Traffic::new(&network);
    // No set changes in block 1, which has no record of precommits.
    traffic.send(1).await;
    for _ in 0..8 {
        let mut stakes = Vec::new();
        for name in ["shard-0-node-0", "shard-1-node-0"] {
            stakes.push(network.act(&network.node(name).owner().unwrap(), Action::Stake(Amount(1))).await);
        }
        traffic.send(1).await;
        for stake in &stakes {
            assert_eq!(network.ended(stake).await.state, TransferState::Credited);
        }
    }
    traffic.settle().await.assert_healthy();
    for (name, peer) in [("shard-0-node-1", 1), ("shard-1-node-1", 0)] {
        assert_eq!(network.outbox(name, peer).await.set_changes.len(), 8);
    }
}
