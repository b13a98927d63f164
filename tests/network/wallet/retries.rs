//! Whatever is lost on the way, and however often a command is run, a payment is made once.

use std::collections::BTreeSet;

use futures::future::join_all;
use neurochain_shared::Amount;
use rustix::process::Signal;

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, send, spawn};
use crate::harness::{Network, run, wait_for, wait_until};

/// Kills a `send` once its transaction has left it and been lost.
async fn crash(network: &Network, proxy: &Proxy, label: &str) -> neurochain_shared::Transaction {
    proxy.set(Conduct::Swallows(None));
    let sending = spawn(&mut send(network, network.stranger(label, 0), 1, &["--network", &proxy.alone]));
    let lost = wait_for("the transaction to be sent", async || proxy.submitted().pop()).await;
    sending.end_with(Signal::KILL).await;
    lost
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_an_eviction_or_a_crash_never_pays_twice() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let (alone, payer) = (["--network", &proxy.alone], network.user(0, 0));
    let to = |label| network.stranger(label, 0);

    proxy.set(Conduct::LosesReplies);
    run(&mut send(&network, to("lost reply"), 1, &alone)).await.ok();

    proxy.set(Conduct::Swallows(None));
    let sending = spawn(&mut send(&network, to("evicted"), 1, &alone));
    wait_until("the transaction to be sent again", async || proxy.submitted().len() > 1).await;
    let copies = proxy.submitted();
    proxy.set(Conduct::Honest);
    assert!(sending.exit().await.success());
    assert!(copies.iter().chain(&proxy.submitted()).all(|copy| *copy == copies[0]));

    // Another payment comes between the crash and the second run, and takes the lost one along.
    let lost = crash(&network, &proxy, "crashed").await;
    let pending = ["wallet", "pending", "--key", network.key_file(0, 0), "--json"];
    assert_eq!(network.run(&pending).await.ok().json()["pending"][0]["id"], lost.id().to_string());
    run(&mut send(&network, to("between"), 1, &[])).await.ok();
    let again = run(&mut send(&network, to("crashed"), 1, &[])).await.ok().json();
    assert!(again["resumed"] == true && again["id"] == lost.id().to_string(), "{again}");

    // A node refuses it, and then has it included after all.
    proxy.set(Conduct::Refuses("fee_too_low"));
    run(&mut send(&network, to("refused"), 1, &alone)).await.refused("fee_too_low");
    network.submit(&proxy.submitted()[..1]).await;
    network.ended(&proxy.submitted()[0]).await;
    run(&mut send(&network, to("refused"), 1, &[])).await.ok();

    assert_eq!(network.run(&pending).await.ok().json()["pending"], serde_json::json!([]));
    for label in ["lost reply", "evicted", "crashed", "between", "refused"] {
        assert_balance(&network, to(label), 1).await;
    }
    assert_eq!(network.account(payer.address).await.nonce, 5);

    // What is forgotten is not sent along, and the same command is a new payment.
    let lost = crash(&network, &proxy, "forgotten").await.id().to_string();
    network.run(&[&pending[..], &["--forget", &lost]].concat()).await.ok();
    assert_ne!(run(&mut send(&network, to("forgotten"), 1, &[])).await.ok().json()["id"], lost);
    assert_balance(&network, to("forgotten"), 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_payment_gets_a_new_nonce_only_on_proof_that_the_first_cannot_pay() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let (ann, alone) = (network.stranger("ann", 0), ["--network", &proxy.alone]);
    let lost = crash(&network, &proxy, "ann").await;

    proxy.set(Conduct::Refuses("nonce_used"));
    run(&mut send(&network, ann, 1, &alone)).await.refused("none proves by which");
    assert!(proxy.submitted().iter().all(|copy| *copy == lost));

    let rival = network.send(&network.user(0, 0), network.stranger("bo", 0), Amount(1)).await;
    network.ended(&rival).await;
    assert_eq!(rival.nonce, lost.nonce);
    let paid = run(&mut send(&network, ann, 1, &[])).await.ok().json();
    assert!(paid["state"] == "credited" && paid["id"] != lost.id().to_string(), "{paid}");
    assert_balance(&network, ann, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sends_at_once_all_pay_and_a_reference_pays_once() {
    let network = Network::launch(plan(2)).await;
    let proxy = Proxy::start(&network).await;
    let (ann, bo) = (network.stranger("ann", 1), network.stranger("bo", 0));
    let ends = join_all((0..8).map(async |_| run(&mut send(&network, ann, 1, &[])).await)).await;
    let ids: BTreeSet<_> = ends.iter().map(|end| end.ok().json()["id"].to_string()).collect();
    assert_eq!(ids.len(), 8);
    assert_balance(&network, ann, 8).await;

    // Two equal payments meet at one nonce, since the first was refused.
    proxy.set(Conduct::Refuses("fee_too_low"));
    run(&mut send(&network, bo, 2, &["--reference", "a", "--network", &proxy.alone])).await.exited(1);
    for reference in ["b", "a", "b", "a"] {
        run(&mut send(&network, bo, 2, &["--reference", reference])).await.ok();
    }
    run(&mut send(&network, bo, 3, &["--reference", "a"])).await.refused("a different payment");
    assert_balance(&network, bo, 4).await;

    for _ in 0..2 {
        assert_eq!(run(&mut send(&network, bo, 2, &["--no-wait"])).await.ok().json()["state"], "pending");
    }
    run(&mut send(&network, bo, 2, &[])).await.ok();
    assert_balance(&network, bo, 10).await;
}
