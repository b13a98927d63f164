//! Killed processes and failing disks.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use neurochain_shared::{Amount, TransferState};

use crate::harness::{Network, Plan, copy_folder, program, run, wait_until};

const NODE: &str = "shard-0-node-0";

fn files_under(folder: PathBuf) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path] }).collect();
    files.sort();
    files
}

#[tokio::test]
async fn killing_one_node_or_all_loses_nothing_that_was_reported_and_makes_no_double_signature() {
    // With no wait between blocks, a kill falls in the middle of some step.
    let plan = Plan::new(2, 4).pace(0, 20).parameters(|rules| rules.relay_timeout_blocks = 1_000);
    let network = Network::launch(plan).await;
    let (alice, bob) = (network.user(0, 0), network.stranger("bob", 1));
    let mut sent = Vec::new();
    for victims in ["shard-0-node-1", "shard-0", "shard-1", "shard-0-node-0", "all"] {
        let first = sent.len() as u64;
        let batch: Vec<_> = (first..first + 8).map(|nonce| network.payment(&alice, nonce, bob, Amount(10))).collect();
        network.submit(&batch).await;
        let reported = network.included(&batch[0]).await;
        let mut tips = Vec::new();
        for node in &network.layout().nodes {
            tips.push((&node.name, network.get(&node.name, "/api/v1/blocks?limit=1").await["blocks"][0].clone()));
        }
        network.kill(victims).await;
        network.start(victims).await;

        for (name, tip) in tips.into_iter().filter(|(_, tip)| !tip.is_null()) {
            let again = network.get(name, &format!("/api/v1/blocks/{}", tip["height"])).await;
            assert_eq!((&again["hash"], &again["state_root"]), (&tip["hash"], &tip["state_root"]));
        }
        assert_eq!(network.included(&batch[0]).await.height, reported.height);
        // What was only in a mempool may be gone, so a wallet sends it again.
        network.submit(&batch).await;
        sent.extend(batch);
    }
    let mut credited = 0;
    for transaction in &sent {
        credited += u64::from(network.ended(transaction).await.state == TransferState::Credited);
    }
    network.assert_settled().await;
    assert_eq!((credited, network.account(bob).await.balance), (40, Amount(400)));
    for shard in 0..2 {
        network.wait_until_voting(&format!("shard-{shard}-node-1")).await;
        network.assert_no_double_signing(shard).await;
    }
}

#[tokio::test]
async fn two_processes_cannot_share_a_home() {
    let network = Network::launch(Plan::new(1, 1).pace(20, 50)).await;
    let home = network.home(NODE);
    for command in [&["node"][..], &["verify"], &["snapshot", "fetch"]] {
        network.run(&[command, &["--home", home]].concat()).await.refused("another process is using");
    }
    network.wait_for_blocks(NODE, 2).await;
}

#[tokio::test]
async fn a_deleted_or_damaged_state_database_is_rebuilt_with_all_its_history() {
    let mut plan = Plan::new(1, 1).pace(0, 10);
    plan.settings.sync_history_blocks = Some(10);
    let network = Network::launch(plan).await;
    let payment = network.send(&network.user(0, 0), network.stranger("bob", 0), Amount(7)).await;
    let status = network.ended(&payment).await;
    let data = network.node(NODE).home.join("data");
    wait_until("the first blocks to be pruned", async || !data.join("blocks/00000001.log").exists()).await;

    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 0x55),
        |bytes| bytes.iter_mut().skip(4_096).step_by(1_009).for_each(|byte| *byte ^= 0x55),
    ];
    for damage in damages.map(Some).into_iter().chain([None]) {
        let height = network.height(NODE).await;
        network.stop(NODE).await;
        match damage {
            None => fs::remove_dir_all(data.join("state")).unwrap(),
            Some(damage) => files_under(data.join("state")).into_iter().for_each(|path| {
                let mut bytes = fs::read(&path).unwrap();
                damage(&mut bytes);
                fs::write(path, bytes).unwrap();
            }),
        }
        network.start(NODE).await;
        assert!(network.height(NODE).await >= height);
        assert_eq!(network.ended(&payment).await, status);
        network.wait_for_blocks(NODE, 3).await;
    }
    assert!(network.log(NODE).contains("rebuilding the state database"));
    network.assert_settled().await;
}

#[tokio::test]
async fn a_damaged_log_stops_the_node_and_its_advice_mends_it() {
    let network = Network::launch(Plan::new(1, 4).pace(20, 50)).await;
    let (data, home) = (network.node(NODE).home.join("data"), network.home(NODE));
    for log in ["blocks", "receipts", "journal"] {
        network.wait_until_voting(NODE).await;
        network.stop(NODE).await;
        let verified = network.run(&["verify", "--home", home, "--json"]).await.ok().json();
        let path = format!("/api/v1/blocks/{}", verified["height"]);
        network.wait_for_height("shard-0-node-1", verified["height"].as_u64().unwrap()).await;
        assert_eq!(network.get("shard-0-node-1", &path).await["state_root"], verified["state_root"]);

        let file = &files_under(data.join(log))[0];
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(file, bytes).unwrap();
        for command in ["verify", "node"] {
            let advice = format!("move the folder {} aside", data.join(log).display());
            network.run(&[command, "--home", home]).await.refused(&advice);
        }
        fs::rename(data.join(log), network.dir().join(log)).unwrap();
        network.start(NODE).await;
    }
    network.wait_until_voting(NODE).await;
    network.assert_agreement(0).await;
    network.assert_no_double_signing(0).await;
}

#[tokio::test]
async fn a_disk_that_refuses_writes_stops_the_node_and_it_votes_again_once_there_is_room() {
    let network = Network::launch(Plan::new(1, 4).pace(20, 50)).await;
    network.stop(NODE).await;
    // No file may grow past 1 MiB, or 2 MiB in some shells. With the signal ignored, the write fails as on a full disk.
    let mut limited = tokio::process::Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 2048; exec "$0" node --home "$1""#]);
    limited.arg(program().command().get_program()).arg(network.home(NODE)).stdin(Stdio::null()).kill_on_drop(true);
    run(&mut limited).await.exited(1).refused("File too large");

    network.start(NODE).await;
    network.wait_until_voting(NODE).await;
    network.assert_agreement(0).await;
    network.assert_no_double_signing(0).await;
}

#[tokio::test]
async fn a_node_restored_from_an_old_backup_catches_up_and_votes_again_without_double_signing() {
    let network = Network::launch(Plan::new(1, 4).pace(20, 50)).await;
    let (data, backup) = (network.node(NODE).home.join("data"), network.dir().join("backup"));
    network.stop(NODE).await;
    copy_folder(&data, &backup);
    network.start(NODE).await;
    network.wait_until_voting(NODE).await;

    network.kill(NODE).await;
    fs::remove_dir_all(&data).unwrap();
    fs::rename(backup, data).unwrap();
    network.start(NODE).await;
    network.wait_for_log(NODE, "another process voted with this key").await;
    network.wait_until_voting(NODE).await;
    network.assert_no_double_signing(0).await;
}
