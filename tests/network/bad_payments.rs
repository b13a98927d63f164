//! A bad payment or setting gets an error that names the cause, and changes nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use neurochain_proto as pb;
use neurochain_shared::{Account, Address, Amount, Domain, Hash, Intent, Transaction, TransferState};
use prost::Message;
use serde_json::{Value, json};

use crate::harness::{Network, Plan, STARTING_BALANCE, run};

const NODE: &str = "shard-0-node-0";
const TRANSACTIONS: &str = "/api/v1/transactions";

fn mistyped(address: Address) -> String {
    let mut text = address.to_string();
    let wrong = if text.as_bytes()[20] == b'q' { "p" } else { "q" };
    text.replace_range(20..21, wrong);
    text
}

fn posted(transaction: impl Into<pb::Transaction>) -> Value {
    json!({ "transaction": BASE64_STANDARD.encode(transaction.into().encode_to_vec()) })
}

/// Two more blocks would have taken whatever was accepted.
async fn account_after_two_blocks(network: &Network, address: Address) -> Account {
    network.wait_for_height(NODE, network.height(NODE).await + 2).await;
    network.account(address).await
}

#[tokio::test]
async fn the_wallet_refuses_a_bad_payment() {
    let network = Network::launch(Plan::new(2, 1).pace(20, 100)).await;
    let (alice, bob) = (network.user(0, 0).address, network.user(1, 0).address);
    let (typo, bob) = (mistyped(bob), bob.to_string());
    let cases = [
        (typo.as_str(), "1", "mistyped"),
        (&bob[..61], "1", "characters"),
        (&bob, "1.0000001", "six decimals"),
        (&bob, "1,000", "comma"),
        (&bob, "0", "above zero"),
        (&bob, "1000000", "insufficient balance"),
    ];
    for (to, amount, cause) in cases {
        let send = ["wallet", "send", "--key", network.key_file(0, 0), "--to", to, "--amount", amount];
        network.run(&send).await.refused(cause);
    }
    network.run(&["wallet", "balance", &typo]).await.refused("mistyped");

    let untouched = Account { balance: STARTING_BALANCE, ..Account::default() };
    assert_eq!(account_after_two_blocks(&network, alice).await, untouched);
}

#[tokio::test]
async fn both_apis_refuse_a_bad_transaction() {
    let network = Network::launch(Plan::new(2, 1).pace(20, 100)).await;
    let (alice, bob, to) = (network.user(0, 0), network.user(1, 0), network.stranger("recipient", 0));
    let first = network.payment(&alice, 0, to, Amount(5));
    let accepted = network.post(NODE, TRANSACTIONS, posted(&first)).await;
    assert_eq!(accepted.json["id"], first.id().to_string(), "{accepted:?}");
    assert_eq!(network.ended(&first).await.state, TransferState::Credited);
    let before = network.account(alice.address).await;

    let good = network.payment(&alice, 1, to, Amount(6));
    let (intent, domain) = (|| (*good).clone(), good.domain);
    let signed = |intent| alice.sign(&network.genesis().network(), intent);
    let elsewhere = Domain { genesis_hash: Hash::of(b"another genesis"), ..domain };
    let forged = Transaction::new(intent(), good.public_key().cloned(), first.signature().clone()).unwrap();
    let cases = [
        (network.payment(&alice, 0, to, Amount(6)), "nonce_used", "nonce 0 is already used"),
        (network.payment(&alice, 1, to, before.balance), "insufficient_balance", "insufficient balance"),
        (network.payment(&bob, 0, to, Amount(6)), "wrong_shard", "send it to shard 1"),
        (signed(Intent { domain: Domain { shard: 1, ..domain }, ..intent() }), "wrong_shard", "signed for shard 1"),
        (signed(Intent { domain: elsewhere, ..intent() }), "wrong_network", "another network"),
        (signed(Intent { fee: Amount(1), ..intent() }), "fee_too_low", "below the minimum"),
        (signed(Intent { last_valid_height: Some(1), ..intent() }), "expired", "valid until height 1"),
        (forged, "bad_signature", "not signed by"),
    ];
    for (transaction, code, cause) in &cases {
        let refusal = network.submit_to(NODE, transaction).await.unwrap_err();
        assert!(refusal.code == *code && refusal.message.contains(cause), "expected {code}: {refusal:?}");
        let reply = network.post(NODE, TRANSACTIONS, posted(transaction)).await;
        assert!(
            (400..500).contains(&reply.status) && reply.json["error"]["code"] == *code,
            "expected {code}: {reply:?}"
        );
    }

    let typo = pb::Transaction { sender: mistyped(alice.address), ..(&good).into() };
    network.post(NODE, TRANSACTIONS, posted(typo)).await.refused(400, "mistyped");
    network.post(NODE, TRANSACTIONS, json!({ "transaction": "not base64!" })).await.refused(400, "base64");
    network.post(NODE, TRANSACTIONS, json!({})).await.refused(400, "transaction");
    let get = async |path: String| network.try_get(NODE, &path).await.unwrap();
    get(format!("/api/v1/accounts/{}", mistyped(to))).await.refused(400, "mistyped");
    assert!(get(format!("/api/v1/accounts/{}", bob.address)).await.text.contains("shard 1"));
    assert_eq!(get(format!("{TRANSACTIONS}/{}", good.id())).await.status, 404);

    network.submit_to(NODE, &first).await.expect("sending a transaction again is harmless");
    assert_eq!(account_after_two_blocks(&network, alice.address).await, before);
    network.submit_to(NODE, &good).await.expect("no refusal has used up its nonce");
    assert_eq!(network.ended(&good).await.state, TransferState::Credited);
    assert_eq!(network.account(to).await.balance, Amount(11));
}

#[tokio::test]
async fn a_node_refuses_settings_that_contradict_its_genesis() {
    let network = Network::prepare(Plan::new(2, 1)).await;
    let node = || network.command(&["node", "--home", NODE]);
    let cases = [
        ("RELAY_TIMEOUT_BLOCKS", "11", "is 11, but the genesis has relay_timeout_blocks = 10"),
        ("NEUROCHAIN_SHARDS", "3", "is 3, but the genesis has shards = 2"),
        ("NEUROCHAIN_JAIL_BLOCKS", "5", "is 5, but the genesis has jail_blocks = 10000"),
        ("NEUROCHAIN_SHARD_ID", "2", "shards 0 to 1"),
    ];
    for (variable, value, cause) in cases {
        run(node().env(variable, value)).await.refused(cause);
    }
    network.edit_config(NODE, |settings| settings.shard_id = None);
    run(&mut node()).await.refused("no shard id");
    assert!(!network.node(NODE).home.join("data").exists());
}
