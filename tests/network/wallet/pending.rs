//! Payments that wait: listing, expiring and cancelling them, and their fees.

use std::fs;

use neurochain_shared::{Address, Amount, Transaction};
use serde_json::{Value, json};

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, send};
use crate::harness::{Network, Ran, run};

const NODE: &str = "shard-0-node-0";

/// A `send --no-wait` that a node takes and loses.
async fn lose(network: &Network, proxy: &Proxy, to: Address, more: &[&str]) -> Transaction {
    proxy.set(Conduct::Swallows(None));
    run(send(network, to, 1, more).args(["--no-wait", "--network", &proxy.alone])).await.ok();
    proxy.submitted().pop().unwrap()
}

async fn wallet(network: &Network, arguments: &[&str]) -> Ran {
    network.run(&[&["wallet"], arguments, &["--key", network.key_file(0, 0), "--json"]].concat()).await
}

async fn pending(network: &Network) -> Value {
    let listed = wallet(network, &["pending"]).await.ok().json();
    listed["pending"].as_array().unwrap().iter().map(|part| json!([part["id"], part["state"]])).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_waits_is_listed_and_is_sent_along_or_cancelled() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let to = |label| network.stranger(label, 0);

    let lost = lose(&network, &proxy, to("along"), &[]).await;
    assert!((2_000..13_000).contains(&lost.last_valid_height.unwrap()));
    assert_eq!(pending(&network).await, json!([[lost.id(), "signed"]]));
    let next = run(&mut send(&network, to("next"), 1, &[])).await;
    assert!(next.ok().stderr.contains(&format!("Also sending {}", lost.id())), "{next:?}");
    assert_balance(&network, to("along"), 1).await;
    assert_eq!(pending(&network).await, json!([]));

    let lost = lose(&network, &proxy, to("cancelled"), &["--fee", "0.5"]).await;
    let cancel = ["cancel", &lost.id().to_string()];
    wallet(&network, &[&cancel[..], &["--fee", "0.5"]].concat()).await.refused("at least 0.55 NRO");
    assert_eq!(wallet(&network, &cancel).await.ok().json()["cancelled"], true);
    assert!(network.client.submit(&[lost]).await.unwrap()[0].is_err());
    assert_balance(&network, to("cancelled"), 0).await;

    let late = lose(&network, &proxy, to("late"), &[]).await;
    network.submit(std::slice::from_ref(&late)).await;
    network.ended(&late).await;
    assert_eq!(wallet(&network, &["cancel", &late.id().to_string()]).await.exited(1).json()["cancelled"], false);

    // A forgotten payment leaves a free nonce before the next.
    let first = lose(&network, &proxy, to("first"), &[]).await;
    let second = lose(&network, &proxy, to("second"), &["--reference", "second"]).await;
    wallet(&network, &["pending", "--forget", &first.id().to_string()]).await.ok();
    let resumed = run(&mut send(&network, to("second"), 1, &["--reference", "second"])).await.ok().json();
    assert_eq!(resumed["id"], second.id().to_string());
    assert_balance(&network, to("first"), 0).await;
    assert_eq!(pending(&network).await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_payment_is_signed_again_only_on_proof() {
    let network = Network::launch(plan(1).pace(20, 20)).await;
    let proxy = Proxy::start(&network).await;
    let to = |label| network.stranger(label, 0);
    let brief = async |label| {
        let last = network.client.shard_report(0).await.unwrap().height + 50;
        (lose(&network, &proxy, to(label), &["--reference", label, "--valid-until", &last.to_string()]).await, last)
    };

    let (paid, _) = brief("paid").await;
    network.submit(std::slice::from_ref(&paid)).await;
    network.ended(&paid).await;
    let (lost, last) = brief("lost").await;
    network.wait_for_height(NODE, last + 2).await;
    let again = run(&mut send(&network, to("paid"), 1, &["--reference", "paid"])).await.ok().json();
    assert_eq!(again["id"], paid.id().to_string());
    assert_eq!(pending(&network).await, json!([[lost.id(), "expired"]]));
    run(&mut send(&network, to("between"), 1, &[])).await.ok();
    assert_eq!(pending(&network).await, json!([[lost.id(), "expired"]]));
    let again = run(&mut send(&network, to("lost"), 1, &["--reference", "lost"])).await;
    assert!(again.ok().stderr.contains("can never pay"), "{again:?}");

    proxy.set(Conduct::Refuses("expired"));
    run(&mut send(&network, to("lied"), 1, &["--network", &proxy.alone])).await.refused("expired");
    let copies = proxy.submitted();
    assert!(copies.iter().all(|copy| *copy == copies[0]));
    assert_eq!(run(&mut send(&network, to("lied"), 1, &[])).await.ok().json()["id"], copies[0].id().to_string());
    for label in ["paid", "lost", "between", "lied"] {
        assert_balance(&network, to(label), 1).await;
    }

    run(&mut send(&network, to("fee"), 1, &["--valid-until", "1"])).await.refused("the shard is past it");
    run(&mut send(&network, to("fee"), 1, &["--fee", "0.0001"])).await.refused("at least 0.001 NRO");
    let offline = ["--sign-to", "tx.json", "--nonce", "0"];
    for more in [&[][..], &offline] {
        run(send(&network, to("fee"), 1, more).args(["--fee", "2"])).await.refused("--allow-high-fee");
        let dear = run(send(&network, to("fee"), 1, more).args(["--fee", "2", "--allow-high-fee"])).await.ok().json();
        assert_eq!(dear["fee"], json!(Amount::from_nro(2)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_did_not_pay_is_never_taken_for_paid() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let to = |label| network.stranger(label, 0);

    let lost = lose(&network, &proxy, to("beaten"), &[]).await;
    let rival = network.send(&network.user(0, 0), to("rival"), Amount(1)).await;
    network.ended(&rival).await;
    run(&mut send(&network, to("next"), 1, &[])).await.ok();
    assert_eq!(pending(&network).await, json!([[lost.id(), "replaced"]]));
    wallet(&network, &["pending", "--forget", &lost.id().to_string()]).await.ok();

    // The advice after a rise of the fees.
    proxy.set(Conduct::Refuses("fee_too_low"));
    let cheap = ["--reference", "cheap", "--fee", "0.001", "--network", &proxy.alone];
    run(&mut send(&network, to("cheap"), 1, &cheap)).await.refused("give it up with `wallet cancel`");
    wallet(&network, &["cancel", &proxy.submitted()[0].id().to_string()]).await.ok();
    let dear = run(&mut send(&network, to("cheap"), 1, &["--reference", "cheap", "--fee", "1"])).await.ok().json();
    assert_eq!(dear["fee"], json!(Amount::from_nro(1)));

    let list = format!("address,amount\n{},1\n", to("row"));
    fs::write(network.dir().join("edited.csv"), format!("{list}{},1\n", to("added"))).unwrap();
    fs::write(network.dir().join("list.csv"), list).unwrap();
    proxy.set(Conduct::Refuses("fee_too_low"));
    wallet(&network, &["pay", "list.csv", "--yes", "--network", &proxy.alone]).await.refused("fee_too_low");
    let refused = proxy.submitted()[0].id().to_string();
    wallet(&network, &["pending", "--forget", &refused]).await.ok();
    let dry = wallet(&network, &["pay", "list.csv", "--dry-run"]).await;
    assert!(dry.ok().stderr.contains("To pay: 1 NRO in 1 payment,"), "{dry:?}");
    let edited = ["pay", "edited.csv", "--yes"];
    wallet(&network, &edited).await.refused(&format!("{refused} may have paid or may yet"));
    wallet(&network, &["cancel", &refused]).await.ok();
    wallet(&network, &edited).await.ok();
    wallet(&network, &["pay", "list.csv", "--yes"]).await.refused("row 2: paid before");

    assert_eq!(pending(&network).await, json!([]));
    for (label, nro) in [("beaten", 0), ("cheap", 1), ("row", 1)] {
        assert_balance(&network, to(label), nro).await;
    }
}
