//! The first release's chain goes on under version 2.

use std::fs;

use neurochain_files::write_key;
use neurochain_shared::SecretKey;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{FORMATS, command, copy_of_format_1, start_home};
use crate::harness::{http_get, run, turn, wait_for};

const SNAPSHOT_ROOT: &str = "b17616aea5ca9a2e0e0e43ebb6485a0928df52a70c1cd64e8fd9a904cfa21ef1";

async fn get_when(url: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(url, async || http_get(url).await.map(|reply| reply.json).filter(&holds)).await
}

fn new_observer(dir: &TempDir, home: &str, peer: &str) {
    let home = dir.path().join(home);
    fs::create_dir_all(home.join("keys")).unwrap();
    write_key(&home.join("keys/node.key"), &SecretKey::generate()).unwrap();
    fs::copy(dir.path().join("home/genesis.json"), home.join("genesis.json")).unwrap();
    fs::write(home.join("config.toml"), format!("shard_id = 0\nobserver = true\npeers = [{peer:?}]\n")).unwrap();
}

#[tokio::test]
async fn a_home_of_format_1_begins_version_2_and_new_nodes_sync_across_the_boundary() {
    let (_turn, dir) = (turn().await, copy_of_format_1());
    let json = async |line: &str| run(&mut command(&dir, &format!("{line} --json"))).await.ok().json();
    let node = start_home(&dir, "home").await;
    get_when(&format!("{}/health", node.http), |health| health["protocol_version"] == 2).await;

    fs::copy(format!("{FORMATS}/files-1/payment.json"), dir.path().join("payment.json")).unwrap();
    fs::copy(format!("{FORMATS}/files-1/shard-0.snapshot"), dir.path().join("old.snapshot")).unwrap();
    node.write_network_file(&dir);
    let paid = json("wallet submit payment.json --network network.toml").await;
    assert!(paid["state"] == "credited" && paid["verified"] == true, "{paid}");
    let height = paid["height"].as_u64().unwrap();
    let block =
        async |http: &str| get_when(&format!("{http}/api/v1/blocks/{height}"), |block| block["height"] == height).await;

    for home in ["from-genesis", "from-snapshot"] {
        new_observer(&dir, home, &node.quic);
    }
    assert_eq!(json("snapshot restore --home from-snapshot old.snapshot").await["state_root"], SNAPSHOT_ROOT);
    for home in ["from-genesis", "from-snapshot"] {
        let observer = start_home(&dir, home).await;
        assert_eq!(block(&observer.http).await, block(&node.http).await);
        get_when(&format!("{}/health", observer.http), |health| health["gaps"] == json!([])).await;
        observer.stop().await;
    }
    node.stop().await;
    for home in ["home", "from-genesis", "from-snapshot"] {
        let verified = json(&format!("verify --home {home}")).await;
        assert!(
            verified["height"].as_u64() >= Some(height) && verified["receipts"] == verified["height"],
            "{verified}"
        );
    }
}
