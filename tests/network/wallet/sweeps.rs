//! An exchange's deposit addresses: derived, paid, swept, and found again from the phrase.

use std::fs::{self, File};

use neurochain_shared::{Address, Amount};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::proxy::{Conduct, Proxy};
use super::{plan, spawn};
use crate::harness::{Network, run, wait_for, wait_until};

/// The amount of each transaction of a sweep in uNRO, and whether it was resumed.
fn sent(report: &Value) -> Vec<(u64, bool)> {
    let accounts = report["accounts"].as_array().unwrap().iter();
    let transactions = accounts.flat_map(|account| account["transactions"].as_array().unwrap());
    transactions.map(|sent| (sent["amount"].as_str().unwrap().parse().unwrap(), sent["resumed"] == true)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn deposits_to_derived_addresses_are_swept_whole_whatever_comes_between() {
    let network = Network::launch(plan(2).parameters(|rules| rules.epoch_blocks = 5)).await;
    let proxy = Proxy::start(&network).await;
    let command = |line: &str| network.command(&line.split(' ').collect::<Vec<_>>());
    let wallet = async |line: &str| run(&mut command(&format!("wallet {line} --json"))).await;
    let (customer, cold, payee) = (network.user(0, 0), network.stranger("cold", 1), network.stranger("payee", 0));
    let deposit = async |to, unro| network.ended(&network.send(&customer, to, Amount(unro)).await).await;
    let balance = async |address| network.account(address).await.balance.0;

    let parent = wallet("new --out hot.key --shard 1 --no-passphrase --phrase").await.ok().json();
    let listed = wallet("derive --key hot.key --shard 0 --index 0-19").await.ok().json();
    let address = |index: usize| listed["addresses"][index]["address"].as_str().unwrap().parse::<Address>().unwrap();
    assert!((0..20).all(|index| address(index).shard(2) == 0));
    assert_eq!(wallet("derive --key hot.key --index 0").await.ok().json()["shard"], 1);
    for (flags, cause) in [
        ("--index 9-1", "lower end"),
        ("--index 0-1000000", "at most 1000000"),
        ("--index 1,2", "a whole number"),
        ("--index 1 --shard 2", "no shard 2"),
        ("--index 1-2 --out two.key", "one number"),
    ] {
        wallet(&format!("derive --key hot.key {flags}")).await.refused(cause);
    }
    wallet(&format!("sweep --key hot.key --to {cold} --shard 0")).await.refused("--index");
    wallet(&format!("sweep --key hot.key --to {} --shard 0 --index 3", address(3))).await.refused("would be swept");

    // Only the phrase is left. Index 5 holds no more than the fee.
    for (index, unro) in [(0, 5_000_000), (5, 1_000), (19, 1_001)] {
        deposit(address(index), unro).await;
    }
    fs::remove_file(network.dir().join("hot.key")).unwrap();
    fs::write(network.dir().join("words"), parent["recovery_phrase"].as_str().unwrap()).unwrap();
    let words = File::open(network.dir().join("words")).unwrap();
    run(command("wallet recover --out found.key --no-passphrase").stdin(words)).await.ok();
    let sweep = format!("sweep --key found.key --shard 0 --index 0-19 --to {cold}");
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(4_999_000, false), (1, false)]);
    assert_eq!([balance(address(0)).await, balance(address(5)).await, balance(cold).await], [0, 1_000, 4_999_001]);
    assert_eq!(wallet(&sweep).await.ok().json()["accounts"], json!([]));

    // A payment by the derived key's own file is lost on its way. The sweep sends it along, and leaves it enough.
    deposit(address(7), 3_000_000).await;
    wallet("derive --key found.key --shard 0 --index 7 --out 7.key --no-passphrase").await.ok();
    proxy.set(Conduct::Swallows(None));
    wallet(&format!("send --key 7.key --to {payee} --amount 1 --no-wait --network {}", proxy.alone)).await.ok();
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(1_998_000, false)]);
    assert_eq!([balance(address(7)).await, balance(payee).await], [0, 1_000_000]);

    let sweep = format!("sweep --key 7.key --to {cold}");
    let crash = async |flags: &str| {
        deposit(address(7), 1_000_000).await;
        proxy.set(Conduct::Swallows(None));
        let sweeping = spawn(&mut command(&format!("wallet {sweep} --network {}{flags}", proxy.alone)));
        let lost = wait_for("the sweep to be sent", async || proxy.submitted().pop()).await;
        sweeping.end_with(Signal::KILL).await;
        lost
    };
    // A deposit comes between a crash and the second run.
    crash("").await;
    deposit(address(7), 50_000).await;
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(999_000, true), (49_000, false)]);

    // The lost sweep pays after all.
    let lost = crash(" --fee 0.002").await;
    network.submit(std::slice::from_ref(&lost)).await;
    network.ended(&lost).await;
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(998_000, true)]);

    // Another machine takes its nonce, and some of the balance.
    crash("").await;
    let nonce = network.account(address(7)).await.nonce;
    wallet(&format!("send --key 7.key --to {payee} --amount 0.5 --nonce {nonce} --sign-to rival.json")).await.ok();
    wallet("submit rival.json").await.ok();
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(498_000, true)]);

    // The fees rise.
    crash("").await;
    run(&mut command("validator vote --key accounts/shard-0-node-0.key fee_base 0.005")).await.ok();
    let fees = async || network.get("shard-0-node-0", "/api/v1/fees").await;
    wait_until("the vote to apply", async || fees().await["base"] == "5000").await;
    let per_output: u64 = fees().await["per_output"].as_str().unwrap().parse().unwrap();
    assert_eq!(sent(&wallet(&sweep).await.ok().json()), [(995_000 - per_output, false)]);

    assert_eq!(balance(address(7)).await, 0);
    assert_eq!(wallet("pending --key 7.key").await.ok().json()["pending"], json!([]));
    network.assert_settled().await;
}
