//! Each `neurochain validator` command, as an operator runs it.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use neurochain_shared::{Amount, Evidence, Hash, Header, MlDsa65, Vote, VoteKind, encode};
use serde_json::Value;

use crate::harness::{Network, Plan, Ran, run, terminal, wait_for};
use crate::wallet::proxy::{Conduct, Proxy};

const FOUNDER: &str = "shard-0-node-0";
const NEWCOMER: &str = "shard-0-observer-0";

async fn status_when(network: &Network, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let status = ["validator", "status", "--key", "owner.key", "--json"];
    wait_for(what, async || Some(network.run(&status).await.ok().json()).filter(&holds)).await
}

/// Someone who has only the id that a command printed gets a proof of it, and a receipt.
async fn assert_provable(network: &Network, ran: &Ran) {
    let id = ran.ok().stdout.lines().find_map(|line| line.strip_prefix("id ")).unwrap().trim();
    let receipt = format!("{id}.json");
    network.run(&["wallet", "status", id, "--receipt", &receipt]).await.ok();
    assert!(network.run(&["wallet", "verify", &receipt]).await.ok().stdout.contains("done (verified)"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_validator_joins_votes_changes_its_key_is_reported_and_leaves() {
    // The founder has no quorum without the newcomer, so blocks come only while that signs with the right key.
    let plan = Plan { observers: 1, stakes: vec![Amount::from_nro(20_000)], ..Plan::new(1, 1) };
    let plan = plan.pace(20, 50).parameters(|rules| (rules.epoch_blocks, rules.unbonding_blocks) = (10, 120));
    let network = Network::prepare(plan).await;
    let keys = network.node(NEWCOMER).home.join("keys");
    let [first_key, second_key] = ["consensus.key", "second.key"].map(|name| keys.join(name).display().to_string());
    let made = network.run(&["wallet", "new", "--out", &second_key, "--no-passphrase", "--json"]).await.ok().json();
    network.edit_config(NEWCOMER, |settings| settings.observer = None);
    network.start("all").await;
    let owner =
        async |arguments: &[&str]| network.run(&[&["validator"], arguments, &["--key", "owner.key"]].concat()).await;
    let new = ["wallet", "new", "--out", "owner.key", "--validator", "--no-passphrase", "--json"];
    let address = network.run(&new).await.ok().json()["address"].as_str().unwrap().to_owned();
    let register = |stake| ["register", "--consensus-key", &first_key, "--stake", stake];

    assert!(owner(&["status"]).await.ok().stdout.contains("not registered"));
    owner(&register("10000")).await.refused("send the coins there first");
    network.run(&["wallet", "send", "--key", network.key_file(0, 0), "--to", &address, "--amount", "13000"]).await.ok();
    owner(&register("9999")).await.refused("below min_stake");
    let registered = owner(&register("10000")).await;
    assert!(registered.ok().stderr.contains("the set"));
    assert!(registered.stderr.contains("warning: this leaves shard 0 with no tolerance"), "{registered:?}");
    assert_provable(&network, &registered).await;
    owner(&["stake", "--amount", "2000"]).await.ok();
    status_when(&network, "the stake to count", |status| status["voting_power"] == "12000000000").await;

    owner(&["vote", "jail_blocks", "0"]).await.refused("from 1 to");
    owner(&["vote", "jail_blocks", "15"]).await.ok();
    assert!(
        network.run(&["validator", "list"]).await.ok().stdout.contains("37% of the stake votes for jail_blocks = 15")
    );
    let founder_key = network.node(FOUNDER).owner_key.to_str().unwrap();
    network.run(&["validator", "vote", "--key", founder_key, "jail_blocks", "15"]).await.ok();
    let replaced = owner(&["replace-key", "--consensus-key", &second_key]).await;
    assert_provable(&network, &replaced).await;
    let status = owner(&["status"]).await;
    assert!(status.ok().stdout.contains(made["address"].as_str().unwrap()), "{status:?}");
    let epoch_end = status_when(&network, "a status", |_| true).await["epoch_end"].as_u64().unwrap();
    network.wait_for_height(FOUNDER, epoch_end + 1).await;
    assert_eq!(network.run(&["validator", "list", "--json"]).await.ok().json()["parameters"]["jail_blocks"], 15);

    let (key, signer) = (neurochain_files::read_key(second_key.as_ref()).unwrap(), address.parse().unwrap());
    let (domain, height) = (network.genesis().network().domain(0), epoch_end + 1);
    let [first, second] = [Some(Hash::default()), None]
        .map(|block| Vote { domain, height, round: 0, kind: VoteKind::Prevote, block }.sign(signer, &key, &MlDsa65));
    let evidence = Evidence { key: key.public_key().clone(), first, second };
    fs::write(network.dir().join("evidence.hex"), hex::encode(encode(&evidence)) + "\r\n").unwrap();
    let report = ["validator", "report", "--key", network.key_file(0, 1), "evidence.hex"];
    let reported = network.run(&report).await;
    assert!(reported.ok().stderr.contains("has a stake of 11500 NRO"), "{reported:?}");
    network.run(&report).await.refused("bad_evidence");
    assert_provable(&network, &reported).await;
    let back = status_when(&network, "its return from jail", |status| status["active"] == true).await;
    status_when(&network, "votes under its new key", |status| status["votes"].as_u64() > back["votes"].as_u64()).await;

    owner(&["unbond", "--amount", "20000"]).await.refused("cannot be unbonded");
    let mut asked = network.command(&["validator", "unbond", "--all", "--key", "owner.key"]);
    let (mut keyboard, terminal) = terminal();
    keyboard.write_all(b"n\n").unwrap();
    let declined = run(asked.stdin(terminal)).await;
    declined.refused("nothing new was signed");
    assert!(declined.stderr.contains("no tolerance for a fault"), "{declined:?}");
    owner(&["unbond", "--all"]).await.ok();
    let out = status_when(&network, "it to leave", |status| status["active"] == false).await;
    assert!(out["standing"].as_str().unwrap().contains("below min_stake"), "{out}");
    let balance = |status: &Value| status["balance"].as_str().unwrap().parse::<u64>().unwrap();
    let freed = balance(&status_when(&network, "its stake", |status| balance(status) > 12_000_000_000).await);
    let withdrawn = owner(&["withdraw", "--json"]).await.ok().json();
    let paid = network.run(&["wallet", "balance", "--key", "owner.key", "--json"]).await.ok().json();
    assert_eq!(balance(&paid), freed - 1_000_000);
    assert_eq!(network.run(&["audit", "--json"]).await.ok().json()["ok"], true);

    // A receipt leads through all those changes of the set, and the retired first set is not believed.
    network.run(&["wallet", "status", withdrawn["id"].as_str().unwrap(), "--receipt", "receipt.json"]).await.ok();
    network.run(&["wallet", "verify", "receipt.json"]).await.ok();
    let proxy = Proxy::start(&network).await;
    let first_set = network.genesis().validator_set(0).unwrap().id();
    let far_ahead = move |header: &mut Header| (header.set, header.height) = (first_set, 1_000_000);
    proxy.set(Conduct::Forges(network.consensus_key(FOUNDER), Arc::new(far_ahead)));
    let height_seen = async |file: &str| {
        let balance = network.run(&["wallet", "balance", &address, "--json", "--network", file]).await;
        balance.ok().json()["height"].as_u64().unwrap()
    };
    assert_eq!(height_seen(&proxy.alone).await, 999_999, "alone, it can hide that its set has retired");
    assert!(height_seen(&proxy.first).await <= network.height(FOUNDER).await);

    let payer = network.user(0, 0);
    let payment = network.send(&payer, payer.address, neurochain_shared::Amount(1)).await;
    let true_height = network.ended(&payment).await.height;
    neurochain_wallet::signed::write(&network.dir().join("paid.json"), &payment).unwrap();
    let height_told = async |file: &str| {
        network.run(&["wallet", "submit", "paid.json", "--json", "--network", file]).await.ok().json()["height"]
            .as_u64()
    };
    assert_eq!(height_told(&proxy.alone).await, Some(1_000_000));
    assert_eq!(height_told(&proxy.first).await, true_height);
}
