//! Payments that wait: listing, expiring and cancelling them, and their fees.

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
