//! Transfers that arrive, also when clients and relayers misbehave.

use std::time::Duration;

use neurochain_shared::{Account, Amount, Transaction, TransferState};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::harness::{Network, Plan, STARTING_BALANCE, Traffic};

#[tokio::test]
async fn test_cross_shard_2pc_commit() {
    let network = Network::launch(Plan::new(2, 4)).await;
    let made = network.run(&["wallet", "new", "--out", "new.key", "--shard", "1", "--no-passphrase", "--json"]).await;
    let made = made.ok().json();
    assert_eq!(made["shard"], 1);
    let to = made["address"].as_str().unwrap();

    let key = network.key_file(0, 0);
    let sent =
        network.run(&["wallet", "send", "--key", key, "--to", to, "--amount", "12.5", "--json"]).await.ok().json();
    let (id, height, output) = (sent["id"].as_str().unwrap(), sent["height"].as_u64().unwrap(), &sent["outputs"][0]);
    assert_eq!([&sent["state"], &sent["fee"], &output["amount"]], ["credited", "1000", "12500000"]);
    assert_eq!(output["deadline_height"], height + 10);
    assert!((height + 1..=height + 10).contains(&output["settled_height"].as_u64().unwrap()), "{sent}");
    network.assert_settled().await;

    for node in network.layout().nodes_of(0) {
        assert_eq!(network.get(&node.name, &format!("/api/v1/transactions/{id}")).await["state"], "credited");
    }
    assert_eq!(network.run(&["wallet", "status", id, "--json"]).await.ok().json()["state"], "credited");
    let account = network.get("shard-1-node-2", &format!("/api/v1/accounts/{to}")).await;
    assert_eq!([&account["balance"], &account["incoming"]], ["12500000", "0"]);
    assert_eq!(network.run(&["wallet", "balance", to, "--json"]).await.ok().json()["balance"], "12500000");
    let left = STARTING_BALANCE - Amount(12_501_000);
    assert_eq!(
        network.account(network.user(0, 0).address).await,
        Account { balance: left, nonce: 1, ..Account::default() }
    );
    assert_eq!(network.get("shard-0-node-1", "/api/v1/channels").await["channels"][0]["committed_total"], "12500000");
    assert_eq!(network.get("shard-1-node-1", "/api/v1/channels").await["channels"][0]["credited_total"], "12500000");
    let audit = network.run(&["audit", "--json"]).await.ok().json();
    assert_eq!([&audit["ok"], &audit["in_flight"]], [&json!(true), &json!("0")]);
    assert_eq!(audit["accounted"], audit["genesis_supply"]);
}

#[tokio::test]
async fn a_transaction_sent_to_each_validator_under_another_signature_pays_once() {
    let network = Network::prepare(Plan::new(1, 4).pace(50, 300)).await;
    let (alice, to) = (network.user(0, 0), network.stranger("recipient", 0));
    let payment = network.payment(&alice, 0, to, Amount::from_nro(7));
    // Each runs alone at first, so that its own version is the first that it sees.
    for (randomness, node) in (1..).zip(&network.layout().nodes) {
        let signature = alice.key.sign_hedged(&payment.signing_bytes(), &[randomness; 32]);
        let version = Transaction::new((*payment).clone(), payment.public_key().cloned(), signature).unwrap();
        assert!(version != payment && version.id() == payment.id());
        network.start(&node.name).await;
        network.submit_to(&node.name, &version).await.unwrap();
        network.pause(&node.name);
    }
    network.resume("shard-0");

    assert_eq!(network.ended(&payment).await.state, TransferState::Credited);
    let next = network.payment(&alice, 1, to, Amount::from_nro(1));
    network.submit_to("shard-0-node-3", &next).await.unwrap();
    assert_eq!(network.ended(&next).await.state, TransferState::Credited);
    network.assert_settled().await;
    assert_eq!(network.account(to).await.balance, Amount::from_nro(8));
}

#[tokio::test]
async fn one_sender_can_pipeline_a_thousand_transactions_in_any_order() {
    let network = Network::launch(Plan::new(1, 4)).await;
    let (alice, to) = (network.user(0, 0), network.stranger("recipient", 0));
    let mut payments: Vec<_> = (0..1_000).map(|nonce| network.payment(&alice, nonce, to, Amount(1))).collect();
    let last = payments[999].clone();
    payments.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    for batch in payments.chunks(100) {
        network.submit(batch).await;
    }
    network.submit(&payments).await;

    network.ended(&last).await;
    network.assert_settled().await;
    assert_eq!(network.account(alice.address).await.nonce, 1_000);
    assert_eq!(network.account(to).await.balance, Amount(1_000));
}

#[tokio::test]
async fn three_relayers_killed_at_random_end_every_transfer_once() {
    const RELAYERS: [&str; 3] = ["relayer", "second-relayer", "third-relayer"];
    let network = Network::prepare(Plan::new(2, 4).pace(100, 500)).await;
    RELAYERS[1..].iter().for_each(|name| network.devnet.add_relayer(name));
    network.start("all").await;

    let seed = getrandom::u64().unwrap();
    println!("seed {seed}");
    let (mut random, mut kills) = (ChaCha8Rng::seed_from_u64(seed), 0);
    let havoc = async {
        loop {
            tokio::time::sleep(Duration::from_millis(random.random_range(0..200))).await;
            let victim = RELAYERS[random.random_range(0..RELAYERS.len())];
            assert!(network.pid(victim).is_some(), "{victim} ended by itself");
            network.kill(victim).await;
            network.devnet.spawn(victim).unwrap();
            kills += 1;
        }
    };
    let mut traffic = Traffic::new(&network);
    let tally = tokio::select! {
        () = havoc => unreachable!("the kills never end"),
        tally = async { traffic.send(15).await; traffic.settle().await } => tally,
    };
    assert!(kills >= 5, "only {kills} kills");
    tally.assert_every_route_credits();
}
