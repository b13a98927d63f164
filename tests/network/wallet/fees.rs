//! Fees that the validators have voted, and fees that a node only claims.

use std::fs;

use super::proxy::{Conduct, Proxy};
use crate::harness::{Network, Plan, wait_until};

const NODE: &str = "shard-0-node-0";

#[tokio::test(flavor = "multi_thread")]
async fn every_command_pays_the_voted_fees_and_none_pays_more_on_a_nodes_word() {
    let network = Network::launch(Plan::new(1, 1).pace(20, 40).parameters(|rules| rules.epoch_blocks = 5)).await;
    let run = async |line: &str| network.run(&line.split(' ').collect::<Vec<_>>()).await;
    let (key, to) = ("--key accounts/alice.key", network.stranger("payee", 0));
    let owner = "--key accounts/shard-0-node-0.key";

    run(&format!("validator vote {owner} fee_per_byte 2")).await.refused("from 0 NRO to 0.01 NRO, not 2 NRO");
    // One at a time, since a transaction that is signed just before a rise is refused.
    for (part, nro, unro) in [("per_byte", "0.000002", "2"), ("per_output", "0.5", "500000"), ("base", "2", "2000000")]
    {
        run(&format!("validator vote {owner} fee_{part} {nro}")).await.ok();
        wait_until("the vote to apply", async || network.get(NODE, "/api/v1/fees").await[part] == unro).await;
    }

    let send = format!("wallet send {key} --to {to} --amount 1 --json");
    assert_eq!(run(&format!("{send} --memo rent")).await.ok().json()["fee"], "2500008");
    assert!(run("validator list").await.ok().stdout.contains("fee_per_output = 0.5 NRO"));
    fs::write(network.dir().join("list.csv"), format!("address,amount\n{to},2\n{to},3\n")).unwrap();
    for how in ["--dry-run", "--yes"] {
        assert_eq!(run(&format!("wallet pay {key} list.csv {how} --json")).await.ok().json()["fees"], "3000000");
    }
    // What is left must pay for an unbonding.
    run(&format!("validator withdraw {owner}")).await.ok();
    run(&format!("validator unbond {owner} --amount 1")).await.ok();

    let proxy = Proxy::start(&network).await;
    proxy.set(Conduct::RaisesFees);
    assert_eq!(run(&format!("{send} --network {}", proxy.first)).await.ok().json()["fee"], "2500000");
    proxy.set(Conduct::RaisesFees);
    run(&format!("{send} --network {}", proxy.alone)).await.refused("none proves it");
    assert!(proxy.submitted().is_empty());
    network.assert_settled().await;
}
