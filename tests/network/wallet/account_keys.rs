//! Shared accounts and changes of key, by the commands of the manual.

use std::fs;

use serde_json::json;

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan};
use crate::harness::Network;

#[tokio::test(flavor = "multi_thread")]
async fn officers_share_an_account_and_a_leaked_key_is_replaced() {
    let network = Network::launch(plan(1)).await;
    let run = async |line: &str| network.run(&line.split(' ').collect::<Vec<_>>()).await;
    let copy = |from: &str, to: &str| fs::copy(network.dir().join(from), network.dir().join(to)).unwrap();
    let mut keys = Vec::new();
    for name in ["ann", "ben", "cleo", "dan"] {
        let made = run(&format!("wallet new --out {name}.key --no-passphrase --json")).await.ok().json();
        keys.push(made["address"].as_str().unwrap().to_string());
    }
    let ([vault, ben, cleo, dan], shop) = (<[String; 4]>::try_from(keys).unwrap(), network.stranger("shop", 0));
    run(&format!("wallet send --key accounts/alice.key --to {vault} --amount 1000")).await.ok();

    for (name, account) in [("ben", &vault), ("cleo", &vault), ("dan", &dan)] {
        run(&format!("wallet signer --key {name}.key --account {account} --out {name}.signer")).await.ok();
    }
    let set_keys = "wallet set-keys --key ann.key --threshold 2 --signer ann.key ben.signer";
    run(&format!("{set_keys} dan.signer")).await.refused(&format!("dan.signer: it is for {dan}"));
    run(&format!("{set_keys} ben.key")).await.refused(&format!("key {ben} is listed twice"));
    run(&format!("{set_keys} cleo.signer")).await.ok();
    let proven = run(&format!("wallet balance {vault} --json")).await.ok().json();
    assert_eq!((&proven["threshold"], proven["keys"].as_array().unwrap().len()), (&json!(2), 3));
    assert_eq!(network.get("shard-0-node-0", &format!("/api/v1/accounts/{vault}")).await["keys"], proven["keys"]);

    let pay = format!("wallet send --account {vault} --to {shop} --amount 5 --key");
    run(&format!("{pay} ann.key")).await.refused("--sign-to");
    run(&format!("{pay} ben.key --nonce 1 --signatures 2 --sign-to pay.json")).await.ok();
    run(&format!("{pay} ben.key --nonce 1 --fee 900 --allow-high-fee --sign-to dear.json")).await.ok();
    assert!(run("wallet inspect dear.json").await.ok().stderr.contains("900 NRO is far above"));
    run(&format!("wallet sweep --key ben.key --account {vault} --to {shop}")).await.refused("takes 2 signatures");
    let shown = run("wallet inspect pay.json --json").await.ok().json();
    assert_eq!(shown["transactions"][0]["action"]["outputs"], json!([{ "to": shop, "amount": "5000000", "memo": "" }]));
    assert_eq!((&shown["fees"], &shown["signed_by"]), (&json!("1900"), &json!([ben])));
    run("wallet submit pay.json").await.refused("takes 2 signatures, and this has 1");
    run("wallet sign --key ben.key --yes pay.json").await.refused("has signed it already");
    run("wallet sign --key cleo.key pay.json").await.refused("pass --yes");
    for name in ["ann", "cleo", "dan"] {
        copy("pay.json", name);
        run(&format!("wallet sign --key {name}.key --yes {name}")).await.ok();
    }
    run("wallet submit dan").await.refused(&format!("key {dan} does not sign for {vault}"));
    // Whichever signatures carry it, it is one payment.
    for files in ["ann cleo dan", "cleo", "ann"] {
        assert_eq!(
            run(&format!("wallet submit {files} --json")).await.ok().json()["id"],
            shown["transactions"][0]["id"]
        );
    }
    assert_balance(&network, shop, 5).await;

    let rows: String = (0..300).map(|row| format!("{shop},1,row {row}\n")).collect();
    fs::write(network.dir().join("list.csv"), format!("address,amount,memo\n{rows}")).unwrap();
    for (nonce, file) in [(1, "stale.json"), (2, "list.json")] {
        let offline = format!("--nonce {nonce} --sign-to {file}");
        run(&format!("wallet pay --key cleo.key --account {vault} list.csv --yes {offline}")).await.ok();
        run(&format!("wallet sign --key ann.key --yes {file}")).await.ok();
    }
    run("wallet submit stale.json").await.refused("nonce 1 is already used");
    run("wallet submit list.json ann").await.refused("no copy of the same transactions");
    run("wallet submit list.json").await.ok();
    assert_balance(&network, shop, 305).await;

    let validator = run("wallet show --key accounts/shard-0-node-0.key --validator --json").await.ok().json();
    let validator = validator["address"].as_str().unwrap();
    let offline = format!("--account {vault} --nonce 4 --sign-to stake.json");
    run(&format!("wallet delegate --key ann.key --to {validator} --amount 7 {offline}")).await.ok();
    assert!(run("wallet sign --key ben.key --yes stake.json").await.ok().stderr.contains("delegate 7 NRO to"));
    run("wallet submit stake.json").await.ok();

    let offline = format!("--account {vault} --nonce 5 --sign-to keys.json");
    run(&format!("wallet set-keys --key ben.key --threshold 1 --signer cleo.signer {offline}")).await.ok();
    assert!(run("wallet sign --key ann.key --yes keys.json").await.ok().stderr.contains(&format!("{cleo} alone")));
    for _ in 0..2 {
        run("wallet submit keys.json").await.ok();
    }
    run(&format!("{pay} ann.key")).await.refused("it was replaced");
    for _ in 0..2 {
        run(&format!("{pay} cleo.key --memo rent --reference rent")).await.ok();
    }
    assert_balance(&network, shop, 310).await;

    run(&format!("wallet sweep --key cleo.key --account {vault} --to {shop}")).await.ok();
    assert_balance(&network, vault.parse().unwrap(), 0).await;

    let account = format!("--account {validator}");
    let old = "--key accounts/shard-0-node-0.key";
    run(&format!("wallet set-keys {old} {account} --threshold 1 --signer dan.key")).await.ok();
    run(&format!("validator unbond {old} --amount 1")).await.refused("it was replaced");
    run(&format!("validator stake --key dan.key {account} --amount 1")).await.ok();
    run(&format!("validator withdraw --key dan.key {account}")).await.refused("pass --to");
    network.assert_settled().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_key_finishes_what_the_old_one_signed_under_the_same_id() {
    let network = Network::launch(plan(1)).await;
    let run = async |line: &str| network.run(&line.split(' ').collect::<Vec<_>>()).await;
    let (account, shop, proxy) =
        (network.user(0, 0).address, network.stranger("shop", 0), Proxy::start(&network).await);
    run("wallet new --out new.key --no-passphrase").await.ok();
    let (old, new) = ("--key accounts/alice.key", format!("--key new.key --account {account}"));
    let pay =
        |reference| format!("wallet send --journal journal --to {shop} --amount 1 --reference {reference} --json");

    proxy.set(Conduct::Swallows(None));
    let lost = format!("--no-wait --network {}", proxy.alone);
    run(&format!("{} {old} {lost}", pay("first"))).await.ok();
    let second = run(&format!("{} {old} {lost}", pay("second"))).await.ok().json();
    run(&format!("wallet set-keys {old} --threshold 1 --signer new.key --nonce 0 --sign-to keys.json")).await.ok();
    run("wallet submit keys.json").await.ok();

    assert_eq!(run(&format!("{} {new}", pay("second"))).await.ok().json()["id"], second["id"]);
    run(&format!("{} {new}", pay("first"))).await.ok();
    assert_balance(&network, shop, 2).await;
}
