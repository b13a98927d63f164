//! `wallet pay`.

use std::fs;

use neurochain_shared::{Address, Amount};
use rustix::process::Signal;

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, spawn};
use crate::harness::{Network, wait_until};

fn save(network: &Network, name: &str, people: &[Address]) {
    let rows: String = people.iter().map(|address| format!("{address},1\n")).collect();
    fs::write(network.dir().join(name), format!("address,amount\n{rows}")).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_list_resumes_and_pays_each_row_once() {
    let network = Network::launch(plan(2)).await;
    let proxy = Proxy::start(&network).await;
    let mut people: Vec<_> = (0..600).map(|row| network.stranger(&format!("row {row}"), row % 2)).collect();
    save(&network, "list.csv", &people);
    save(&network, "edited.csv", &people[1..]);
    let (key, payer) = (network.key_file(0, 0), network.user(0, 0).address);
    let pay = |file| ["wallet", "pay", "--key", key, file, "--json", "--yes"];

    let unasked = network.run(&pay("list.csv")[..6]).await;
    assert!(unasked.exited(2).stderr.contains("600 NRO in 600 payments"), "{unasked:?}");
    fs::write(network.dir().join("bad.csv"), format!("address,amount\n{0},1\n{0},\"1,000\"\n", people[0])).unwrap();
    network.run(&pay("bad.csv")).await.refused("row 3");
    fs::write(network.dir().join("dear.csv"), format!("address,amount\n{0},1\n{0},1000000\n", people[0])).unwrap();
    network.run(&pay("dear.csv")).await.refused("insufficient balance");

    proxy.set(Conduct::Passes(1));
    let paying = spawn(network.command(&pay("list.csv")).args(["--network", &proxy.alone]));
    wait_until("the first part to be in a block", async || network.account(payer).await.nonce == 1).await;
    network.run(&pay("list.csv")).await.refused("another command");
    paying.end_with(Signal::KILL).await;
    network.run(&pay("edited.csv")).await.refused("599 of these payments are also in another list");

    people.reverse();
    save(&network, "sorted.csv", &people);
    for (file, more) in [("sorted.csv", &[][..]), ("list.csv", &["--resume"])] {
        let payments =
            network.run(&[&pay(file), more].concat()).await.ok().json()["payments"].as_array().unwrap().clone();
        assert_eq!(payments.iter().filter(|row| row["state"] == "credited" && row["verified"] == true).count(), 600);
    }
    let again = network.run(&pay("list.csv")).await;
    assert!(again.exited(1).stderr.contains("this list was paid on 2") && again.stdout.is_empty(), "{again:?}");
    network.run(&pay("edited.csv")).await.refused("row 600: paid before");
    for person in &people {
        assert_balance(&network, *person, 1).await;
    }
    network.run(&[&pay("list.csv")[..], &["--reference", "June"]].concat()).await.ok();
    assert_balance(&network, people[0], 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn refunded_rows_are_named_and_only_they_are_paid_again() {
    let network = Network::launch(plan(2)).await;
    let (near, far) = (network.stranger("near", 0), network.stranger("far", 1));
    save(&network, "list.csv", &[near, far, near]);
    let pay = ["wallet", "pay", "--key", network.key_file(0, 0), "list.csv", "--yes"];
    network.stop("relayer").await;

    let first = network.run(&pay).await;
    assert!(
        first.exited(3).stdout.starts_with("row 3 ") && first.stdout.contains("2 credited, 1 refunded"),
        "{first:?}"
    );
    let second = network.run(&pay).await;
    assert!(second.exited(3).stderr.contains("shard 0 to shard 1 is not moving"), "{second:?}");

    network.start("relayer").await;
    network.assert_settled().await;
    let third = network.run(&pay).await;
    assert!(third.ok().stderr.contains("1 NRO in 1 payment,") && !third.stderr.contains("not moving"), "{third:?}");
    assert_balance(&network, near, 2).await;
    assert_balance(&network, far, 1).await;

    let history = network.run(&["wallet", "history", "--key", network.key_file(0, 0), "--json"]).await.ok().json();
    let refunds = history["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == "refund");
    assert_eq!(refunds.map(|entry| &entry["change"]).collect::<Vec<_>>(), [&Amount::from_nro(1).0.to_string(); 2]);
    assert_eq!(history["sum_verified"], true);
}
