//! Nodes that are far behind, new, or wrong.

use std::fs;

use neurochain_files::{NetworkFile, ShardEndpoints};
use neurochain_node::store::{DataDir, Disk};
use neurochain_shared::{Address, Amount, GenesisAccount, Hash, TransferState};
use serde_json::json;

use crate::harness::{NEVER_MS, Network, Plan};

#[tokio::test]
async fn a_node_catches_up_within_the_history_and_past_it_fetches_a_snapshot_and_fills_its_gap() {
    let mut plan = Plan { observers: 1, ..Plan::new(1, 4).pace(0, 10) };
    plan.settings.sync_history_blocks = Some(30);
    let network = Network::launch(plan).await;
    let (steady, absent) = ("shard-0-node-0", ["shard-0-node-3", "shard-0-observer-0"]);
    let (alice, bob) = (network.user(0, 0), network.stranger("bob", 0));
    let early = network.send(&alice, bob, Amount(1)).await;
    network.ended(&early).await;
    network.assert_agreement(0).await;

    for name in absent {
        network.kill(name).await;
    }
    let skipped = network.send(&alice, bob, Amount(2)).await;
    network.wait_for_blocks(steady, 40).await;
    for name in absent {
        network.start(name).await;
        let stranded = network.wait_for_status(name, "stranded").await;
        assert!(stranded["reason"].as_str().unwrap().contains("neurochain snapshot fetch --home"), "{stranded}");
        network.stop(name).await;
    }
    // The chain waits, so that a slow machine cannot leave a fresh snapshot behind the history too.
    network.stop("shard-0-node-2").await;
    for name in absent {
        let fetched = network.run(&["snapshot", "fetch", "--home", network.home(name), "--json"]).await.ok().json();
        let block = network.get(steady, &format!("/api/v1/blocks/{}", fetched["height"])).await;
        assert_eq!(fetched["state_root"], block["state_root"]);
    }
    for name in absent.into_iter().rev() {
        network.edit_config(name, |settings| settings.fill_gaps = Some(false));
        network.start(name).await;
    }
    network.wait_until_voting(absent[0]).await;
    network.assert_agreement(0).await;

    for name in absent {
        assert_eq!(network.get(name, &format!("/api/v1/accounts/{bob}")).await["balance"], "3");
        assert_eq!(network.get(name, &format!("/api/v1/transactions/{}", early.id())).await["state"], "credited");
        let path = format!("/api/v1/transactions/{}", skipped.id());
        network.try_get(name, &path).await.unwrap().refused(404, "does not mean that it is unpaid");
        let before_gap = network.get(name, "/api/v1/events").await;
        let path = format!("/api/v1/events?after={}", before_gap["cursor"].as_str().unwrap());
        network.try_get(name, &path).await.unwrap().refused(410, "earliest cursor");
        assert_eq!(network.health(name).await["gaps"].as_array().unwrap().len(), 1);

        // A history stops at the gap, and says how to go on below it.
        let history = |before: &str| format!("/api/v1/accounts/{bob}/history?before={before}");
        let after_gap = network.get(name, &history("")).await;
        assert!(after_gap["more"] == true && after_gap["events"][0].is_null(), "{after_gap}");
        let gone = network.try_get(name, &history(after_gap["cursor"].as_str().unwrap())).await.unwrap();
        gone.refused(410, "before=");
        let (_, below) = gone.json["error"]["message"].as_str().unwrap().split_once("before=").unwrap();
        assert_eq!(network.get(name, &history(below)).await["events"][0]["transaction_id"], early.id().to_string());
        let nonce = format!("/api/v1/accounts/{}/nonces/{}", skipped.sender, skipped.nonce);
        network.try_get(name, &nonce).await.unwrap().refused(410, "is used");
    }

    // Each fills its gap, the first while the other still has the same one.
    network.start("shard-0-node-2").await;
    for name in absent {
        network.edit_config(name, |settings| settings.fill_gaps = None);
        network.restart(name).await;
        network.wait_until_whole(name).await;
        let (path, height) = (format!("/api/v1/transactions/{}", skipped.id()), network.height(name).await);
        network.wait_for_height(steady, height).await;
        for path in [path, format!("/api/v1/accounts/{bob}/history"), format!("/api/v1/accounts/{bob}?height=1")] {
            let [filled, whole] = [network.get(name, &path).await, network.get(steady, &path).await];
            for field in ["state", "time_ms", "events", "balance"] {
                assert_eq!(filled[field], whole[field], "{path}");
            }
        }
        let feed = format!("/api/v1/events?address={bob}");
        assert_eq!(network.get(name, &feed).await["events"], network.get(steady, &feed).await["events"]);

        let file = network.dir().join(format!("{name}.toml"));
        let grpc = vec![network.node(name).grpc.clone()];
        let endpoints = ShardEndpoints { id: 0, grpc, http: Vec::new(), peers: Vec::new() };
        NetworkFile::write(&file, "genesis.json".as_ref(), vec![endpoints]).unwrap();
        let (id, file) = (skipped.id().to_string(), file.to_str().unwrap());
        assert_eq!(
            network.run(&["wallet", "status", &id, "--network", file, "--json"]).await.ok().json()["verified"],
            true
        );
    }
    network.assert_no_double_signing(0).await;
}

#[tokio::test]
async fn with_a_large_state_a_cut_fetch_goes_on_and_a_lost_page_stops_the_node_until_a_start_mends_it() {
    let holder = |number: u32| Address::from_key_hash(Hash::of(&number.to_le_bytes()));
    let funded = (0..15_000).map(|number| GenesisAccount { address: holder(number), balance: Amount(7) }).collect();
    let network = Network::prepare(Plan { observers: 1, funded, ..Plan::new(1, 1).pace(0, 50) }).await;
    let (validator, observer) = ("shard-0-node-0", "shard-0-observer-0");
    network.start(validator).await;
    network.wait_for_height(validator, 3).await;

    let (fetch, data) =
        (["snapshot", "fetch", "--home", network.home(observer), "--json"], network.node(observer).home.join("data"));
    let first = network.run(&fetch).await.ok().json();
    let file = data.join(format!("snapshots/{:012}.snapshot", first["height"].as_u64().unwrap()));
    let whole = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();
    let cut = || fs::write(data.join("snapshots/partial"), &whole[..whole.len() / 3]).unwrap();
    cut();
    network.ended(&network.send(&network.user(0, 0), holder(1), Amount(1)).await).await;
    network.wait_for_blocks(validator, 4).await;
    let second = network.run(&fetch).await;
    assert!(second.ok().json() == first && fs::read(&file).unwrap() == whole, "{}", second.stderr);
    assert!(!second.stderr.contains("fetching a snapshot"), "{}", second.stderr);

    // A peer that has restarted no longer has that state, so the fetch begins anew.
    cut();
    network.restart(validator).await;
    assert!(network.run(&fetch).await.ok().json()["height"].as_u64() > first["height"].as_u64());
    network.start(observer).await;
    network.assert_agreement(0).await;
    network.stop(observer).await;

    // These are the pages that hold only accounts which have been left alone. A start reads none of them.
    let table = DataDir::lock(&data).unwrap().open_table().unwrap();
    let records = table.range(vec![12], vec![13]).map(Result::unwrap).filter(|(_, record)| record.ends_with(&[0; 4]));
    let pages: Vec<_> = records.map(|(_, record)| [&[13], &record[..40]].concat()).collect();
    let lost = pages.into_iter().find(|key| key.ends_with(&[0; 8])).unwrap();
    let page = table.get(&lost).unwrap().unwrap();
    let victim = (2..15_000).map(holder).find(|it| page[5..37] == it.key_hash().0);
    let path = format!("/api/v1/accounts/{}", victim.unwrap());
    table.apply(vec![(lost, None)]).unwrap();
    drop(table);
    network.start(observer).await;
    assert!(network.try_get(observer, &path).await.is_none_or(|reply| reply.status == 503));
    assert_eq!(network.exit_of(observer).await.code(), Some(1));
    let log = network.log(observer);
    assert!(log.contains("is lost; see that its disk has room and start the node") && !log.contains("panic"), "{log}");
    network.start(observer).await;
    assert_eq!(network.get(observer, &path).await["balance"], "7");
}

#[tokio::test]
async fn a_new_observer_catches_up_from_the_genesis_and_shows_its_progress() {
    let network = Network::prepare(Plan { observers: 1, ..Plan::new(1, 4).pace(0, 0) }).await;
    let (validator, observer) = ("shard-0-node-0", "shard-0-observer-0");
    (0..4).for_each(|index| network.devnet.spawn(&format!("shard-0-node-{index}")).unwrap());
    network.wait_for_height(validator, 50).await;
    network.start(observer).await;
    network.assert_agreement(0).await;
    assert!(network.log(observer).contains("syncing: at height"));
    assert_eq!(network.health(observer).await["validator"], json!(null));
    assert_eq!(network.get(observer, "/api/v1/blocks/1").await, network.get(validator, "/api/v1/blocks/1").await);
}

#[tokio::test]
async fn transfers_in_flight_settle_through_nodes_that_started_from_snapshot_files() {
    let plan = Plan::new(2, 1).pace(20, 100).parameters(|rules| rules.relay_timeout_blocks = 1_000);
    let network = Network::prepare(Plan { observers: 1, ..plan }).await;
    for name in ["shard-0-node-0", "shard-1-node-0"] {
        network.start(name).await;
    }
    let bob = network.stranger("bob", 1);
    let payment = network.send(&network.user(0, 0), bob, Amount(5)).await;
    assert_eq!(network.included(&payment).await.state, TransferState::Locked);

    for shard in 0..2 {
        let [validator, observer] = ["node", "observer"].map(|role| format!("shard-{shard}-{role}-0"));
        let file = format!("{shard}.snapshot");
        network.wait_for_blocks(&validator, 2).await;
        // One is exported while it runs, and one while it is stopped.
        if shard == 1 {
            network.stop(&validator).await;
        }
        let export = ["snapshot", "export", "--home", network.home(&validator), "--out", &file];
        network.run(&export).await.ok();
        network.run(&export).await.refused("exists");
        network.start(&validator).await;

        let restore =
            async |file: &str| network.run(&["snapshot", "restore", "--home", network.home(&observer), file]).await;
        let whole = fs::read(network.dir().join(&file)).unwrap();
        let mut altered = whole.clone();
        altered[whole.len() / 2] ^= 1;
        for bad in [&whole[..whole.len() - 1], &altered] {
            fs::write(network.dir().join("bad"), bad).unwrap();
            restore("bad").await.refused("is refused");
        }
        if shard == 1 {
            restore("0.snapshot").await.refused("it is of shard 0");
        }
        restore(&file).await.ok();
        network.start(&observer).await;
        network.wait_until_whole(&observer).await;
    }

    let observers = (0..2).map(|id| ShardEndpoints {
        id,
        grpc: vec![network.node(&format!("shard-{id}-observer-0")).grpc.clone()],
        http: Vec::new(),
        peers: Vec::new(),
    });
    let file = network.dir().join("observers.toml");
    NetworkFile::write(&file, "genesis.json".as_ref(), observers.collect()).unwrap();
    network.run(&["relayer", "--once", "--network", file.to_str().unwrap()]).await.ok();
    assert_eq!(network.ended(&payment).await.state, TransferState::Credited);
    network.assert_settled().await;
    assert_eq!(network.account(bob).await.balance, Amount(5));
}

#[tokio::test]
async fn a_node_with_a_different_state_reports_it_while_the_rest_go_on_also_when_it_proposes() {
    let network = Network::launch(Plan::new(1, 4).pace(0, NEVER_MS)).await;
    let (alice, bob) = (network.user(0, 0), network.stranger("bob", 0));
    network.ended(&network.send(&alice, bob, Amount(1)).await).await;
    network.assert_agreement(0).await;
    let nodes = network.proposer_first(0, 2);
    let (wrong, rest) = (nodes[0], &nodes[1..]);

    network.set_faults(wrong, json!({"corrupt_state": true})).await;
    let second = network.payment(&alice, 1, bob, Amount(1));
    network.submit_to(rest[0], &second).await.unwrap();
    let diverged = network.wait_for_status(wrong, "diverged").await;
    assert_eq!(diverged["height"], 1);
    assert!(network.log(wrong).contains("STATE DIVERGENCE"));
    for name in rest {
        network.wait_for_height(name, 2).await;
        network.wait_for_status(name, "ok").await;
        network.wait_for_log(name, "STATE DIVERGENCE").await;
        assert_ne!(network.get(name, "/api/v1/blocks/2").await["proposer"], json!(network.node(wrong).address));
    }

    network.stop(wrong).await;
    fs::remove_file(network.node(wrong).home.join("faults.json")).unwrap();
    network.run(&["snapshot", "fetch", "--home", network.home(wrong)]).await.ok();
    network.start(wrong).await;
    network.assert_agreement(0).await;
    network.wait_for_status(wrong, "ok").await;
}

#[tokio::test]
async fn a_shard_without_a_quorum_is_stalled_and_names_who_has_not_voted() {
    let network = Network::launch(Plan::new(1, 4).pace(20, 50)).await;
    let name = |index| format!("shard-0-node-{index}");
    network.stop(&name(3)).await;
    network.wait_for_blocks(&name(0), 5).await;
    let overview = network.run(&["status", "--json"]).await.ok().json();
    let margin = json!({"can_lose": 0, "voting": 3, "not_voting": [network.node(&name(3)).address]});
    assert_eq!(overview["shards"][0]["margin"], margin);
    assert_eq!(overview["problems"][1]["subject"], "shard 0 cannot lose one more validator");
    network.stop(&name(2)).await;
    let stalled = network.wait_for_status(&name(0), "stalled").await;
    let is_named =
        |index| stalled["reason"].as_str().unwrap().contains(&network.node(&name(index)).address.to_string());
    // The last that stopped may have voted in this round first.
    assert!(!is_named(0) && !is_named(1) && is_named(3), "{stalled}");
    network.start(&name(2)).await;
    network.wait_for_status(&name(0), "ok").await;
}
