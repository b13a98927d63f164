//! A node can withhold an answer, but cannot make the wallet believe a false one.

use std::fs;
use std::sync::Arc;

use neurochain_shared::{Action, Amount, Output, TransferState};

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, send};
use crate::harness::{Network, run, wait_until};

#[tokio::test(flavor = "multi_thread")]
async fn a_lying_node_is_caught_and_a_stale_one_is_passed_over() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let through = async |file: &str, arguments: &[&str]| network.run(&[arguments, &["--network", file]].concat()).await;
    let (payer, ann) = (network.user(0, 1), network.stranger("ann", 0));
    let outputs = [ann, network.stranger("bo", 0)].map(|to| Output::new(to, Amount::from_nro(5)));
    let paid = network.act(&payer, Action::Pay(outputs.into())).await;
    network.ended(&paid).await;
    let (id, ann_text, payer_text) = (paid.id().to_string(), ann.to_string(), payer.address.to_string());
    let (balance, status) = (["wallet", "balance", &ann_text, "--json"], ["wallet", "status", &id, "--json"]);
    let history = ["wallet", "history", &ann_text, "--json"];

    let absent =
        network.run(&["wallet", "balance", &network.stranger("nobody", 0).to_string(), "--json"]).await.ok().json();
    assert!(absent["balance"] == "0" && absent["verified"] == true && absent["stale"] == false, "{absent}");
    assert_eq!(network.run(&balance).await.ok().json()["balance"], "5000000");

    proxy.set(Conduct::Inflates);
    through(&proxy.alone, &balance).await.refused("not the one in the certified state");
    through(&proxy.alone, &status).await.refused("does not lead to the certified root");
    assert_eq!(through(&proxy.alone, &["audit", "--json"]).await.exited(1).json()["ok"], false);
    assert_eq!(through(&proxy.first, &balance).await.ok().json()["balance"], "5000000");

    proxy.set(Conduct::Denies);
    through(&proxy.alone, &["wallet", "balance", &payer_text]).await.refused("not the one in the certified state");
    through(&proxy.alone, &history).await.refused("do not add up");
    let deposits = through(&proxy.first, &history).await.ok().json();
    let deposit = &deposits["entries"][0];
    assert!(deposit["change"] == "5000000" && deposit["counterparty"] == payer_text, "{deposits}");

    // The node judges also a cursor past its newest block.
    network.run(&["wallet", "history", &ann_text, "--after", "1000000-9999999999"]).await.refused("a cursor is");
    proxy.set(Conduct::SendsEmptyPages(&["0-19999", "0-39999", "0-100000", "0"]));
    assert_eq!(through(&proxy.alone, &history).await.ok().json()["entries"], deposits["entries"]);
    proxy.set(Conduct::SendsEmptyPages(&["0-19999", "0-19999"]));
    through(&proxy.alone, &history).await.refused("does not advance");

    proxy.set(Conduct::Forges(payer.key.clone(), Arc::new(|_| {})));
    through(&proxy.alone, &balance).await.refused("is not its precommit");

    for conduct in [Conduct::Omits, Conduct::Forgets] {
        proxy.set(conduct);
        assert!(through(&proxy.alone, &status[..3]).await.exited(1).stdout.contains("NOT VERIFIED"));
        through(&proxy.alone, &["wallet", "status", &id, "--receipt", "none.json"]).await.refused("no node proves");
        let truth = through(&proxy.first, &status).await.ok().json();
        assert!(truth["verified"] == true && truth["outputs"][1]["amount"] == "5000000", "{truth}");
    }

    for state in [TransferState::Credited, TransferState::Refunded] {
        proxy.set(Conduct::Swallows(Some(state)));
        run(&mut send(&network, ann, 1, &["--network", &proxy.alone, "--timeout", "2"])).await.refused("may still pay");
        let swallowed = proxy.submitted()[0].id().to_string();
        let asked =
            async |file: &str| through(file, &["wallet", "status", &swallowed, "--json"]).await.exited(1).json();
        let (alone, among_others) = tokio::join!(asked(&proxy.alone), asked(&proxy.first));
        assert!(alone["state"] == state.to_string() && alone["verified"] == false, "{alone}");
        assert_eq!(among_others["state"], "unknown");
    }
    let end = run(&mut send(&network, ann, 1, &["--network", &proxy.first])).await.ok().json();
    assert!(end["state"] == "credited" && end["verified"] == true, "{end}");
    assert_balance(&network, ann, 6).await;

    network.run(&balance).await.ok();
    proxy.set(Conduct::Lags);
    through(&proxy.alone, &balance).await.ok();
    run(&mut send(&network, ann, 1, &["--network", &proxy.first])).await.ok();
    assert_eq!(network.run(&balance).await.ok().json()["balance"], "7000000");
    assert_eq!(through(&proxy.alone, &balance).await.ok().json()["balance"], "6000000");
    assert_eq!(through(&proxy.first, &balance).await.ok().json()["balance"], "7000000");

    proxy.set(Conduct::Forges(network.consensus_key("shard-0-node-0"), Arc::new(|header| header.time_ms -= 3_600_000)));
    let old = through(&proxy.alone, &balance).await;
    assert!(old.ok().json()["stale"] == true && old.stderr.contains("out of date"), "{old:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transfer_signed_offline_leaves_a_receipt_that_holds_offline() {
    let network = Network::prepare(plan(2).parameters(|rules| rules.relay_timeout_blocks = 1_000)).await;
    let ann = network.stranger("ann", 1);
    let signed =
        run(&mut send(&network, ann, 3, &["--sign-to", "tx.json", "--nonce", "0", "--memo", "a\u{1b}[2J"])).await;
    let id = signed.ok().json()["id"].as_str().unwrap().to_owned();

    network.start("shard-0").await;
    network.run(&["wallet", "submit", "tx.json", "--no-wait"]).await.ok();
    let is_locked =
        async || network.run(&["wallet", "status", &id]).await.exited(1).stdout.contains("locked (verified)");
    wait_until("a proven lock, which is no payment yet", is_locked).await;

    network.start("all").await;
    for _ in 0..2 {
        let sent = network.run(&["wallet", "submit", "tx.json"]).await;
        assert!(sent.ok().stdout.contains("credited (verified)") && !sent.stdout.contains('\u{1b}'), "{sent:?}");
    }
    assert_balance(&network, ann, 3).await;
    network.run(&["wallet", "status", &id, "--receipt", "receipt.json"]).await.ok();
    network.stop("all").await;

    let proven = network.run(&["wallet", "verify", "receipt.json", "--json"]).await.ok().json();
    assert!(proven["id"] == id && proven["state"] == "credited" && proven["outputs"][0]["amount"] == "3000000");
    let receipt = fs::read_to_string(network.dir().join("receipt.json")).unwrap();
    let [true_amount, false_amount] = [3_000_000u64, 9_000_000].map(|unro| hex::encode(unro.to_le_bytes()));
    fs::write(network.dir().join("forged.json"), receipt.replace(&true_amount, &false_amount)).unwrap();
    network.run(&["wallet", "verify", "forged.json"]).await.refused("does not hold");
    plan(2).lay_out(&network.dir().join("other")).unwrap();
    network
        .run(&["wallet", "verify", "receipt.json", "--network", "other/network.toml"])
        .await
        .refused("another network");
}
