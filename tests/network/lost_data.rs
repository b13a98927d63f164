//! Validators whose data is emptied or replaced, where no peer can make up for it.

use std::fs;

use crate::harness::{Network, Plan, copy_folder, wait_for};

const NODE: &str = "shard-0-node-0";

async fn wait_until_held(network: &Network, name: &str, cause: &str) -> u64 {
    let held = async || {
        let health = network.try_get(name, "/health").await?.json;
        (health["status"] == "stalled" && health["not_signing"].as_str()?.contains(cause)).then_some(health)
    };
    wait_for(&format!("{name} to hold back its votes"), held).await["height"].as_u64().unwrap()
}

#[tokio::test]
async fn a_sole_validator_with_older_data_signs_only_after_the_explicit_command() {
    let network = Network::launch(Plan::new(1, 1).pace(20, 50)).await;
    let (data, backup) = (network.node(NODE).home.join("data"), network.dir().join("backup"));
    network.wait_for_blocks(NODE, 2).await;
    network.stop(NODE).await;
    network.run(&["snapshot", "export", "--home", NODE, "--out", "state.snapshot"]).await.ok();
    copy_folder(&data, &backup);

    for loss in ["old data", "snapshot", "no data"] {
        network.start(NODE).await;
        network.wait_for_blocks(NODE, 3).await;
        let reached = network.height(NODE).await;
        network.stop(NODE).await;
        fs::remove_dir_all(&data).unwrap();
        match loss {
            "old data" => copy_folder(&backup, &data),
            "snapshot" => {
                // As on a new host, which has only the keys and the settings.
                fs::remove_file(network.node(NODE).home.join("signed.json")).unwrap();
                network.run(&["snapshot", "restore", "--home", NODE, "state.snapshot"]).await.ok();
            }
            _ => {}
        }
        let unconfirmed = network.run(&["resume-signing", "--home", NODE]).await;
        assert!(unconfirmed.code == Some(1) && unconfirmed.stderr.contains("pay other shards twice"));
        network.start(NODE).await;
        assert!(wait_until_held(&network, NODE, "pay other shards twice").await < reached, "{loss}");
        assert_eq!(network.try_get(NODE, "/health/signing").await.unwrap().status, 503);
        network.stop(NODE).await;
        network.run(&["resume-signing", "--home", NODE, "--accept-double-signing"]).await.ok();
    }
    network.start(NODE).await;
    let signs = async || network.try_get(NODE, "/health/signing").await.filter(|reply| reply.status == 200);
    wait_for("the node to sign", signs).await;
}

#[tokio::test]
async fn a_rehearsed_genesis_is_not_launched_again() {
    let network = Network::launch(Plan::new(1, 2).pace(20, 50)).await;
    let names = [NODE, "shard-0-node-1"];
    network.wait_for_blocks(NODE, 2).await;
    for name in names {
        network.kill(name).await;
        fs::remove_dir_all(network.node(name).home.join("data")).unwrap();
    }
    for name in names {
        network.start(name).await;
    }
    for name in names {
        assert_eq!(wait_until_held(&network, name, "launch from a new genesis").await, 0);
    }
}
