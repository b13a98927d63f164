//! A validator moves to a remote signer, gets a hidden standby, and changes its key with the owner key elsewhere.

use std::fs::{self, File};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Background, Network, Plan, wait_until};

const NODE: &str = "shard-0-node-0";
const STANDBY: &str = "shard-0-observer-0";
const SENTRY: &str = "shard-0-observer-1";
const OTHER: &str = "shard-0-node-1";
const HALT: u64 = 3;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The shard needs both of its validators, so each new block shows that the signer signs.
#[tokio::test(flavor = "multi_thread")]
async fn a_validator_signs_through_a_signer_that_is_killed_with_a_standby_and_a_new_key() {
    let plan = Plan { observers: 2, ..Plan::new(1, 2) }.pace(20, 20).parameters(|rules| rules.epoch_blocks = 10);
    let network = Network::prepare(plan).await;
    network.edit_config(NODE, |settings| settings.halt_height = Some(HALT));
    network.start("shard-0").await;
    network.wait_for_height(NODE, HALT).await;
    tokio::join!(network.stop(NODE), network.stop(STANDBY));
    network.edit_config(NODE, |settings| settings.halt_height = None);
    let sentries = Some(vec![network.node(SENTRY).quic.to_string()]);
    network.edit_config(STANDBY, |settings| (settings.observer, settings.sentries) = (None, sentries));

    let run = async |line: &str| network.run(&line.split(' ').collect::<Vec<_>>()).await;
    let listen = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let key_of = |name| format!("{}/keys/consensus.key", network.home(name));
    let import =
        format!("signer init --home signer --listen {listen} --import {} --no-passphrase --json", key_of(NODE));
    let (signer_key, mut node_keys) = (run(&import).await.ok().json()["key"].clone(), Vec::new());
    for name in [NODE, STANDBY] {
        let home = network.home(name);
        let init =
            run(&format!("init --home {home} --signer {listen} --signer-key {} --json", text(&signer_key))).await;
        node_keys.push(text(&init.ok().json()["node_key"]).to_owned());
        run(&format!("node --home {home}")).await.refused("take this key off its host");
        fs::remove_file(key_of(name)).unwrap();
    }
    run(&format!("signer init --home signer --nodes {}", node_keys[0])).await.ok();
    run("signer --home signer").await.refused("a key was imported");
    run(&format!("signer sign-from --home signer --height {}", HALT + 1)).await.ok();

    let start_signer = || {
        let log = File::options().create(true).append(true).open(network.dir().join("logs/signer.log")).unwrap();
        Background::spawn(network.command(&["signer", "--home", "signer"]).stderr(log))
    };
    let says = async |name, cause: &str| {
        let reason = async || Some(network.try_get(name, "/health").await?.json["signer"]["reason"].to_string());
        wait_until(&format!("{name} to say {cause:?}"), async || reason().await.is_some_and(|it| it.contains(cause)))
            .await
    };
    let signer = start_signer();
    network.start(NODE).await;
    network.wait_for_blocks(OTHER, 3).await;
    run("signer --home signer").await.refused("a signer is running on it");
    network.start(STANDBY).await;
    says(STANDBY, "is not among its nodes").await;

    // The new key's proof is all that goes to the owner key.
    let validator = network.node(NODE).address;
    let new_key =
        run("wallet new --out signer/keys/second.key --no-passphrase --json").await.ok().json()["address"].clone();
    run(&format!("signer init --home signer --validator {validator}")).await.ok();
    fs::write(network.dir().join("signer/signer.toml"), format!("listen = \"{listen}\"\nnodes = {node_keys:?}"))
        .unwrap();
    signer.end_with(Signal::KILL).await;
    let signer = start_signer();
    let replace = |name| {
        let owner = network.node(name).owner_key.display();
        format!("validator replace-key --key {owner} --consensus-key signer/second.proof.json")
    };
    run(&replace(OTHER)).await.refused(&format!("a proof for validator {validator}"));
    run(&replace(NODE)).await.ok();
    wait_until("the new key to be in force", async || {
        network.validator_entry(OTHER, NODE).await["next_consensus_key_hash"].is_null()
    })
    .await;
    network.wait_for_log(STANDBY, &format!("meeting peers under the consensus key {}", text(&new_key))).await;

    network.kill(NODE).await;
    network.wait_for_blocks(OTHER, 5).await;
    // To start, the other validator needs the standby's word through the sentry, which the signer signs too.
    network.restart(OTHER).await;
    network.wait_for_blocks(OTHER, 3).await;
    let metrics = async || network.try_get(STANDBY, "/metrics").await.unwrap().text;
    assert!(metrics().await.contains("neurochain_signer_connected{shard=\"0\"} 1"));
    assert!(!metrics().await.contains("neurochain_signer_request_seconds_count{shard=\"0\"} 0"));
    assert!(!network.try_get(OTHER, "/metrics").await.unwrap().text.contains("neurochain_signer"));

    assert!(signer.end_with(Signal::TERM).await.success());
    says(STANDBY, "is not connected").await;
    assert!(metrics().await.contains("neurochain_signer_connected{shard=\"0\"} 0"));
    let record = network.dir().join("signer/record");
    let mut bytes = fs::read(&record).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&record, bytes).unwrap();
    run("signer --home signer").await.refused("it is damaged");
    fs::remove_file(&record).unwrap();
    run("signer init --home signer").await.ok();
    run("signer --home signer").await.refused("it is missing");
    network.assert_no_double_signing(0).await;
}
