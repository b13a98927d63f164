//! Proofs and receipts of transfers whose blocks are pruned.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, send, spawn};
use crate::harness::{Network, run, wait_until};

const NODE: &str = "shard-0-node-0";

#[tokio::test(flavor = "multi_thread")]
async fn a_pruned_transfer_is_still_proven_and_a_list_pays_its_refunded_rows() {
    let mut plan = plan(2).pace(0, 30);
    plan.settings.sync_history_blocks = Some(4);
    let network = Network::launch(plan).await;
    let proxy = Proxy::start(&network).await;
    let (near, far) = (network.stranger("near", 0), network.stranger("far", 1));
    let paid = run(&mut send(&network, far, 3, &[])).await.ok().json();
    let id = paid["id"].as_str().unwrap();
    network.assert_settled().await;
    network.stop("relayer").await;
    fs::write(network.dir().join("list.csv"), format!("address,amount\n{near},1\n{far},1\n")).unwrap();
    let pay = ["wallet", "pay", "--key", network.key_file(0, 0), "list.csv", "--yes"];
    let paying = spawn(&mut network.command(&pay));
    wait_until("the list to be in a block", async || network.account(near).await.balance.0 > 0).await;
    paying.end_with(Signal::KILL).await;
    network.wait_for_blocks(NODE, 90).await;

    let request = neurochain_proto::GetTransactionRequest { id: hex::decode(id).unwrap(), prove: true };
    let response = network.shard_rpc(NODE).get_transaction(request).await.unwrap().into_inner();
    assert!(response.proofs.is_empty() && !response.linked_proofs.is_empty(), "its blocks are pruned");
    let status = ["wallet", "status", id, "--json"];
    let proven = network.run(&[&status[..], &["--receipt", "receipt.json"]].concat()).await.ok().json();
    assert!(proven["state"] == "credited" && proven["verified"] == true, "{proven}");

    let through = async |file: &str| network.run(&[&status[..], &["--network", file]].concat()).await;
    proxy.set(Conduct::Inflates);
    through(&proxy.alone).await.refused("the headers do not lead");
    proxy.set(Conduct::Forgets);
    assert_eq!(through(&proxy.alone).await.exited(1).json()["verified"], false);
    assert_eq!(through(&proxy.first).await.ok().json()["outputs"], proven["outputs"]);

    network.start("relayer").await;
    network.assert_settled().await;
    // The first run learns of the refund, and may stop to report it.
    if network.run(&pay).await.code == Some(3) {
        network.run(&pay).await.ok();
    }
    assert_balance(&network, near, 1).await;
    network.assert_settled().await;
    assert_balance(&network, far, 4).await;

    network.stop("all").await;
    let offline = network.run(&["wallet", "verify", "receipt.json", "--json"]).await.ok().json();
    assert_eq!((&offline["id"], &offline["outputs"]), (&proven["id"], &proven["outputs"]));
    let receipt: Value = serde_json::from_slice(&fs::read(network.dir().join("receipt.json")).unwrap()).unwrap();
    assert_eq!(receipt["format"], 2);
}
