//! Restarting a shard, by the very commands of docs/restarting.md.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use neurochain_node::config::Settings;
use neurochain_shared::{Amount, Transaction, TransferState, encode};
use neurochain_wallet::Client;
use serde_json::{Value, json};

use crate::harness::{NEVER_MS, Network, Plan, Ran, STARTING_BALANCE, neurochain, run, wait_for, wait_until};

const RUNBOOK: &str = include_str!("../../docs/restarting.md");

/// The folder of one node's operator, with the files that the runbook names.
struct Desk(PathBuf);

/// The `neurochain` commands under a heading.
fn commands(heading: &str) -> Vec<String> {
    let (_, rest) = RUNBOOK.split_once(&format!("# {heading}\n")).expect("the runbook has this heading");
    let section = rest.split("\n##").next().unwrap().replace("\\\n", " ");
    section.lines().filter_map(|line| line.strip_prefix("neurochain ")).map(Into::into).collect()
}

impl Desk {
    fn of(network: &Network, name: &str) -> Self {
        let (dir, node) = (network.dir().join(format!("desk-of-{name}")), network.node(name));
        fs::create_dir(&dir).unwrap();
        for file in ["network.toml", "genesis.json"] {
            fs::copy(network.dir().join(file), dir.join(file)).unwrap();
        }
        symlink(&node.home, dir.join("node")).unwrap();
        symlink(&node.owner_key, dir.join("owner.key")).unwrap();
        Self(dir)
    }

    fn send(&self, file: &str, to: &Self) {
        fs::copy(self.0.join(file), to.0.join(file)).unwrap();
    }

    async fn run(&self, line: &str) -> Ran {
        run(neurochain(&line.split_whitespace().collect::<Vec<_>>()).current_dir(&self.0)).await
    }

    /// Runs all commands under a heading, with `values` for their placeholders. All but the last must succeed.
    async fn follow(&self, heading: &str, values: &[(&str, &str)]) -> Ran {
        let mut last = None::<Ran>;
        for command in commands(heading) {
            last.iter().for_each(|ran| _ = ran.ok());
            last = Some(self.run(&values.iter().fold(command, |line, (name, value)| line.replace(name, value))).await);
        }
        last.expect("the section has a command")
    }

    async fn restart(&self) -> Value {
        self.run("restart show restart.json --json").await.ok().json()
    }
}

/// Empties a node's home, and returns its settings, which have its ports.
fn lose_home(network: &Network, name: &str) -> Settings {
    let home = &network.node(name).home;
    let settings = Settings::read(home).unwrap();
    fs::remove_dir_all(home).and_then(|()| fs::create_dir(home)).unwrap();
    settings
}

fn staked(shards: u32, thousands: &[u32]) -> Plan {
    let stakes = thousands.iter().map(|stake| Amount::from_nro(stake * 1_000)).collect();
    Plan { stakes, ..Plan::new(shards, thousands.len()) }
}

#[track_caller]
fn assert_says(ran: &Ran, text: &str) {
    assert!(ran.stdout.contains(text) || ran.stderr.contains(text), "expected {text:?}: {ran:?}");
}

async fn reached(network: &Network, transaction: &Transaction, state: TransferState) {
    wait_until(&format!("a transfer to be {state}"), async || network.included(transaction).await.state >= state).await;
}

#[tokio::test]
async fn survivors_bring_a_shard_back_and_the_transfers_that_waited_end_once() {
    let plan = staked(2, &[30, 30, 40]).pace(20, 250).parameters(|rules| rules.relay_timeout_blocks = 1_000);
    let mut network = Network::prepare(Plan { observers: 2, ..plan }).await;
    let [a, b, lost, observer, newcomer] =
        ["node-0", "node-1", "node-2", "observer-0", "observer-1"].map(|name| format!("shard-0-{name}"));
    let voters = [0, 1, 2].map(|index| format!("shard-1-node-{index}"));
    let nodes: Vec<_> = [&a, &b, &lost, &observer].into_iter().chain(&voters).collect();
    nodes.iter().for_each(|name| network.devnet.spawn(name).unwrap());
    for name in nodes {
        network.wait_for_height(name, 2).await;
    }
    let [desk_a, desk_b, desk_observer, desk_newcomer] =
        [&a, &b, &observer, &newcomer].map(|it| Desk::of(&network, it));
    let voter_desks = voters.each_ref().map(|name| Desk::of(&network, name));
    let payees = [0, 1].map(|shard| network.stranger("payee", shard));
    let pay = format!("wallet send --json --network network.toml --key {} --amount 1", network.key_file(0, 1));
    let pay = format!("{pay} --to {}", network.stranger("shop", 0));
    let receipt = async |sent: Ran, file: &str| {
        let id = sent.ok().json()["id"].as_str().unwrap().to_owned();
        desk_a.run(&format!("wallet status {id} --receipt {file} --network network.toml")).await.ok();
        id
    };
    let old_id = receipt(desk_a.run(&pay).await, "old.json").await;

    // One transfer is committed toward shard 0, and one from it is locked. Each is held at its destination.
    let outgoing = network.send(&network.user(0, 0), payees[1], Amount::from_nro(5)).await;
    let incoming = network.send(&network.user(1, 0), payees[0], Amount::from_nro(7)).await;
    for (transfer, from, to, shard) in [(&incoming, &voters[0], &a, 0), (&outgoing, &a, &voters[0], 1)] {
        network.wait_for_height(from, network.included(transfer).await.height.unwrap()).await;
        network.deliver(to, encode(&network.outbox(from, shard).await)).await.unwrap();
        let is_held = async || network.account(payees[shard as usize]).await.incoming.0 > 0;
        wait_until("the hold", is_held).await;
        network.assert_agreement(shard).await;
    }
    reached(&network, &incoming, TransferState::Committed).await;

    // The lost validator's last act is a decision, so that the survivors have precommitted nothing after it.
    network.stop(&lost).await;
    let last = network.height(&a).await + 3;
    network.edit_config(&lost, |settings| settings.halt_height = Some(last));
    network.devnet.spawn(&lost).unwrap();
    for name in [&a, &b, &observer] {
        network.wait_for_height(name, last).await;
    }
    network.kill(&lost).await;
    let waiting = network.send(&network.user(1, 0), payees[0], Amount::from_nro(11)).await;
    let addresses = [&a, &b].map(|name| network.node(name).address.to_string());
    let survivors = [("ADDRESS_A", addresses[0].as_str()), ("ADDRESS_B", &addresses[1])];
    desk_a.follow("2. Make the restart", &survivors).await.refused("stop the node first");
    for name in [&a, &b] {
        network.stop(name).await;
    }

    // A home that lacks the blocks on which the others have acted makes no restart.
    let early = format!("restart make --home node --out early.json --survivor {}", addresses[0]);
    desk_newcomer.run(&early).await.refused("pass --network");
    let early = format!("{early} --network network.toml --unchecked");
    desk_newcomer.run(&early).await.refused(&format!("has decided block {last}"));
    network.stop(&observer).await;
    desk_newcomer.run(&early).await.refused("shard 1 would refuse it, since the restart lacks a packet");
    assert!(!desk_newcomer.0.join("early.json").exists());

    assert_says(desk_a.follow("1. Be sure, and stop", &[]).await.exited(1), "shard 0 at");
    for desk in [&desk_a, &desk_b] {
        assert_says(desk.follow("2. Make the restart", &survivors).await.ok(), "Shard 1 has nothing against it");
    }
    let restart = desk_a.restart().await;
    assert_eq!((&restart, &restart["height"]), (&desk_b.restart().await, &json!(last + 1)));
    let hash = [("HASH", restart["hash"].as_str().unwrap()), ("NONCE", "0")];
    voter_desks.iter().chain([&desk_observer, &desk_newcomer]).for_each(|desk| desk_a.send("restart.json", desk));
    desk_a.follow("3. Adopt it", &[("HASH", &"0".repeat(64))]).await.refused("ask the survivors for the file");
    for (desk, address) in [&desk_a, &desk_b].into_iter().zip(&addresses) {
        assert_says(desk.follow("3. Adopt it", &hash).await.ok(), &format!("as validator {address}"));
    }
    let accept = commands("5. Accept it")[0].replace("HASH", hash[0].1);
    voter_desks[0].run(&accept).await.refused("vote once it does");
    [&a, &b, &observer].iter().for_each(|name| network.devnet.spawn(name).unwrap());
    network.wait_for_height(&a, last + 3).await;

    // Whoever has not taken the restart stays behind, and is told why.
    let names_it = async || {
        let health = network.health(&observer).await;
        health["reason"].as_str().is_some_and(|reason| reason.contains("restart adopt")).then_some(health)
    };
    let health = wait_for("the observer to name the restart", names_it).await;
    assert_eq!((&health["status"], &health["height"]), (&json!("stalled"), &json!(last)));
    network.stop(&observer).await;
    assert_says(desk_observer.follow("3. Adopt it", &hash).await.ok(), "with no seat");
    desk_a.run(&pay).await.refused("neurochain restart add");
    network.devnet.spawn(&observer).unwrap();
    network.devnet.spawn("relayer").unwrap();
    network.wait_for_log("relayer", "neurochain restart add").await;
    network.stop("relayer").await;
    let status = desk_a.run("status --network network.toml").await;
    for text in ["waits for shard 1 to accept", "neurochain restart accept", "neurochain restart add"] {
        assert_says(status.exited(1), text);
    }
    assert!(!status.stdout.contains("no relayer"), "{status:?}");

    desk_a.follow("4. Add it to the network file", &hash).await.ok();
    let add = format!("restart add {} --hash {}", desk_a.0.join("restart.json").display(), hash[0].1);
    network.run(&add.split(' ').collect::<Vec<_>>()).await.ok();
    network.client = Client::new(&network.layout().network_file().unwrap()).unwrap();
    network.devnet.spawn("relayer").unwrap();
    let warnings = network.client.channel_warnings(payees[0], outgoing.action.outputs()).await;
    assert_eq!(warnings[0].symptom, "shard 1 has not yet accepted the restart of shard 0");

    desk_a.run(&accept).await.refused("is on the restarted shard");
    assert_says(voter_desks[0].run(&accept).await.ok(), "from 30000 NRO of 100000 NRO");
    assert_eq!(network.account(payees[1]).await.balance, Amount::ZERO);
    voter_desks[2].follow("With an owner key that is offline", &hash).await.ok();
    network.assert_agreement(1).await;
    assert_says(voter_desks[1].follow("5. Accept it", &hash).await.ok(), "Shard 1 has accepted the restart");
    assert_says(voter_desks[1].follow("With an owner key that is offline", &hash).await.ok(), "needs no more votes");
    assert_eq!(network.account(network.node(&voters[1]).address).await.nonce, 0);

    for transfer in [&outgoing, &incoming, &waiting] {
        assert_eq!(network.ended(transfer).await.state, TransferState::Credited);
    }
    network.assert_settled().await;
    for (shard, received, sent) in
        [(0, 18, Amount::from_nro(5) + outgoing.fee), (1, 5, Amount::from_nro(18) + incoming.fee + waiting.fee)]
    {
        assert_eq!(network.account(payees[shard as usize]).await.balance, Amount::from_nro(received));
        assert_eq!(network.account(network.user(shard, 0).address).await.balance, STARTING_BALANCE - sent);
    }
    desk_a.follow("6. Check", &[]).await.ok();

    // The wallet's journal and its proofs hold on both sides.
    receipt(desk_a.run(&pay).await, "new.json").await;
    assert_eq!(network.account(network.stranger("shop", 0)).await.balance, Amount::from_nro(2));
    desk_a.run(&format!("wallet status {old_id} --network network.toml")).await.ok();
    for file in ["old.json", "new.json"] {
        desk_a.run(&format!("wallet verify {file} --network network.toml")).await.ok();
        desk_a.send(file, &desk_b);
    }
    desk_b.run("wallet verify old.json --network network.toml").await.ok();
    desk_b.run("wallet verify new.json --network network.toml").await.refused("neurochain restart add");

    let settings = lose_home(&network, &newcomer);
    desk_newcomer.run(&commands("A new node")[0]).await.ok();
    let fetch = format!("snapshot fetch --home node --peers {}", network.node(&a).quic);
    desk_newcomer.run(&fetch).await.refused("neurochain restart adopt");
    lose_home(&network, &newcomer);
    desk_newcomer.follow("4. Add it to the network file", &hash).await.ok();
    desk_newcomer.follow("A new node", &[]).await.ok();
    settings.write(&network.node(&newcomer).home).unwrap();
    network.start(&newcomer).await;
    network.assert_agreement(0).await;
    network.wait_until_whole(&newcomer).await;
    assert_eq!(network.get(&newcomer, &format!("/api/v1/transactions/{old_id}")).await["state"], "credited");
    network.assert_no_double_signing(0).await;
    network.stop(&a).await;
    desk_a.run("verify --home node").await.ok();
}

#[tokio::test]
async fn a_shard_that_halted_under_version_1_keeps_the_block_that_only_the_lost_saw_decided() {
    // The last validator never runs, so version 2 would take an epoch to begin.
    let mut network =
        Network::prepare(Plan { protocol: None, ..staked(1, &[30, 30, 22, 18]).pace(20, NEVER_MS) }).await;
    let [a, b, lost] = [0, 1, 2].map(|index| format!("shard-0-node-{index}"));
    let [desk_a, desk_b, desk_lost] = [&a, &b, &lost].map(|name| Desk::of(&network, name));
    [&a, &b, &lost].iter().for_each(|name| network.devnet.spawn(name).unwrap());
    for name in [&a, &b, &lost] {
        network.wait_for_status(name, "ok").await;
    }
    let (alice, payee) = (network.user(0, 0), network.stranger("payee", 0));
    let mut last = network.ended(&network.send(&alice, payee, Amount(5)).await).await.height.unwrap();
    // The survivors will miss the lost one's precommits, so they cannot leave a round that has no proposal.
    while network.proposer_first(0, last + 1)[0] == "shard-0-node-3" {
        last = network.ended(&network.send(&alice, alice.address, Amount(1)).await).await.height.unwrap();
    }
    network.assert_agreement(0).await;
    let rules = [json!({ "action": "drop", "kind": "precommit", "from": network.node(&lost).address })];
    let rules = [&rules[..], &["proof", "block"].map(|kind| json!({ "action": "drop", "kind": kind }))].concat();
    for name in [&a, &b] {
        network.set_faults(name, json!({ "rules": rules })).await;
    }
    let hidden = network.send(&alice, payee, Amount(7)).await;
    network.wait_for_height(&lost, last + 1).await;
    assert_eq!(network.health(&a).await["height"], last);
    network.kill("shard-0").await;
    fs::remove_file(network.node(&a).home.join("faults.json")).unwrap();

    let settings = lose_home(&network, &b);
    desk_b.follow("A survivor without its consensus key", &[]).await.ok();
    settings.write(&network.node(&b).home).unwrap();
    desk_b.send("new-key.json", &desk_a);
    let listed = [network.node(&a).address.to_string(), format!("{}=new-key.json", network.node(&b).address)];
    desk_a.follow("2. Make the restart", &[("ADDRESS_A", &listed[0]), ("ADDRESS_B", &listed[1])]).await.ok();
    let restart = desk_a.restart().await;
    assert!(restart["height"] == last + 2 && restart["precommitted_round"].is_u64(), "{restart}");
    let hash = [("HASH", restart["hash"].as_str().unwrap())];
    [&desk_b, &desk_lost].iter().for_each(|desk| desk_a.send("restart.json", desk));
    for (desk, name) in [(&desk_a, &a), (&desk_b, &b)] {
        assert_says(desk.follow("3. Adopt it", &hash).await.ok(), "as validator");
        network.edit_config(name, |settings| settings.empty_block_ms = Some(100));
        network.devnet.spawn(name).unwrap();
    }
    network.wait_for_height(&b, last + 4).await;
    network.wait_for_log(&b, &format!("protocol version 2 is in force after height {}", last + 2)).await;

    desk_a.follow("4. Add it to the network file", &hash).await.ok();
    network.client =
        Client::new(&neurochain_files::NetworkFile::read(&desk_a.0.join("network.toml")).unwrap()).unwrap();
    desk_a.run(&format!("wallet status {} --receipt kept.json --network network.toml", hidden.id())).await.ok();
    desk_a.run("wallet verify kept.json --network network.toml").await.ok();
    assert_eq!(network.client.balance(payee).await.unwrap().account.balance, Amount(12));

    // The lost node turns up after all. It takes a snapshot from after the restart only once it has adopted that.
    desk_a.run("snapshot export --home node --out state.snapshot").await.ok();
    desk_a.send("state.snapshot", &desk_lost);
    desk_lost.run("snapshot restore --home node state.snapshot").await.refused("neurochain restart adopt");
    desk_lost.follow("3. Adopt it", &hash).await.ok();
    desk_lost.run("snapshot restore --home node state.snapshot").await.ok();
    network.start(&lost).await;
    network.wait_until_whole(&lost).await;
    network.assert_settled().await;
    network.assert_no_double_signing(0).await;
    network.stop("shard-0").await;
    for desk in [&desk_a, &desk_b, &desk_lost] {
        desk.run("verify --home node").await.ok();
    }
    fs::remove_dir_all(network.node(&a).home.join("restarts")).unwrap();
    desk_a.run("node --home node").await.refused("its home no longer holds that");
    desk_a.follow("3. Adopt it", &hash).await.ok();
}
