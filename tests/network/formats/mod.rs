//! Files that a release wrote, which every later one must open. Never change those in a numbered folder.
//!
//! `1/` is shard 0 of a throwaway network after 24 blocks, with one change of its validator set. alice has
//! one transfer credited, one refunded and one locked. Its keys are public, and guard nothing.
//! `receipts-1/` has the receipts of the first two. `files-1/` has a snapshot exported at height 23, and alice's next
//! payment, signed offline.

mod boundary;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use neurochain_files::{NetworkFile, ShardEndpoints};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{Background, copy_folder, http_get, neurochain, run, scratch, turn, wait_for};

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/formats");
const STATE_ROOT: &str = "b6376386729c2af3da3286b83ba8b8bb62eaa267e62142e9913a14da482b871f";
const BOB: &str = "nro1z6xls3frhfr7mgdgpmk3sz7t5d8q9jdd7nq030s3ez247s5salksfhc7g6";
const CREDITED: &str = "495ae35c3d6c8af97993d268aa2ff00ffafcff12ccb0b8b99678555fe250af5b";
const REFUNDED: &str = "459fa189662dfbff17be580126bdf30076d2f7e7ef4f1962b69c9dbae7c46a0e";
const LOCKED: &str = "c03cf0e5159240576d46a08dc44070d526dbc15d2782e2eb90755c94de3ddb11";

fn copy_of_format_1() -> TempDir {
    let dir = scratch();
    copy_folder(&Path::new(FORMATS).join("1/."), dir.path());
    // Git does not keep these.
    for key in ["home/keys/consensus.key", "alice.key", "encrypted.key"] {
        fs::set_permissions(dir.path().join(key), Permissions::from_mode(0o600)).unwrap();
    }
    dir
}

fn command(dir: &TempDir, line: &str) -> Command {
    let mut command = neurochain(&line.split(' ').collect::<Vec<_>>());
    command.current_dir(dir.path());
    command
}

struct Node {
    process: Background,
    quic: String,
    grpc: String,
    http: String,
}

impl Node {
    fn write_network_file(&self, dir: &TempDir) {
        let shards =
            (0..2).map(|id| ShardEndpoints { id, grpc: vec![self.grpc.clone()], http: Vec::new(), peers: Vec::new() });
        NetworkFile::write(&dir.path().join("network.toml"), "home/genesis.json".as_ref(), shards.collect()).unwrap();
    }

    async fn stop(self) {
        assert!(self.process.end_with(Signal::TERM).await.success());
    }
}

/// Also writes `network.toml`, and returns the HTTP address.
async fn start_node(dir: &TempDir) -> (Background, String) {
    let node = start_home(dir, "home").await;
    node.write_network_file(dir);
    (node.process, node.http)
}

async fn start_home(dir: &TempDir, home: &str) -> Node {
    let (log, free) = (dir.path().join(format!("{home}.log")), "127.0.0.1:0");
    let listen = format!("--quic-listen {free} --grpc-listen {free} --http-listen {free}");
    let mut node = command(dir, &format!("node --home {home} --empty-block-ms 20 --log-format json {listen}"));
    let process = Background::spawn(node.stderr(File::create(&log).unwrap()));
    let started = async || {
        let text = fs::read_to_string(&log).unwrap();
        let mut lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["fields"]["http"].is_string())
    };
    let line = wait_for("the node to start", started).await;
    let [grpc, http] = ["grpc", "http"].map(|api| format!("http://{}", line["fields"][api].as_str().unwrap()));
    Node { process, quic: line["fields"]["quic"].as_str().unwrap().into(), grpc, http }
}

#[tokio::test]
async fn a_home_of_format_1_opens_whole_and_goes_on() {
    let _turn = turn().await;
    for keeps_state_database in [true, false] {
        let dir = copy_of_format_1();
        let verified = run(&mut command(&dir, "verify --home home --json")).await.ok().json();
        let expected = json!({"height": 24, "state_root": STATE_ROOT, "snapshot_height": 16, "receipts": 24, "journal_entries": 57});
        assert_eq!(verified, expected);
        if !keeps_state_database {
            fs::remove_dir_all(dir.path().join("home/data/state")).unwrap();
        }

        let (_node, http) = start_node(&dir).await;
        let get = async |path: &str| http_get(&format!("{http}/api/v1/{path}")).await.unwrap().json;
        assert_eq!(get("blocks/24").await["state_root"], STATE_ROOT);
        let log = fs::read_to_string(dir.path().join("home.log")).unwrap();
        assert_eq!([log.contains("converting"), !log.contains("rebuilding")], [keeps_state_database; 2], "{log}");
        assert_eq!(get(&format!("transactions/{REFUNDED}")).await["outputs"][0]["settled_height"], 15);
        let paid = get(&format!("transactions/{CREDITED}")).await;
        let (alice, height) = (paid["sender"].as_str().unwrap(), paid["height"].as_u64().unwrap());
        assert_eq!(json!([paid["kind"], paid["amount"], paid["nonce"]]), json!(["payment", "12500000", 0]));
        assert_eq!(get(&format!("accounts/{alice}/nonces/1")).await["transaction"], REFUNDED);
        let history = get(&format!("accounts/{alice}/history?before={}", height + 1)).await["events"].take();
        let changes = history.as_array().unwrap().iter().map(|event| event["change"].as_str().unwrap().parse::<i64>());
        let balance = changes.sum::<Result<i64, _>>().unwrap().to_string();
        assert_eq!([&history[0]["transaction_id"], &history[0]["time_ms"]], [&paid["id"], &paid["time_ms"]]);
        assert_eq!(get(&format!("accounts/{alice}?height={height}")).await["balance"], balance);
        // That release noted no kinds, so this one comes from the block's body.
        let events = get("events").await["events"].take();
        let staked = events.as_array().unwrap().windows(2).find(|pair| pair[1]["kind"] == "stake").unwrap();
        let stake = get(&format!("transactions/{}", staked[0]["transaction_id"].as_str().unwrap())).await;
        assert_eq!([&stake["kind"], &stake["amount"]], ["stake", &staked[1]["change"].as_str().unwrap()[1..]]);
        let refunded = async || (get(&format!("transactions/{LOCKED}")).await["state"] == "refunded").then_some(());
        wait_for("the open lock to be refunded", refunded).await;

        // The wallet's journal knows the reference, so this pays nothing.
        let again = format!("wallet send --key alice.key --to {BOB} --amount 12.5 --reference rent");
        let paid = run(&mut command(&dir, &format!("{again} --network network.toml --json"))).await.ok().json();
        assert_eq!([&paid["id"], &paid["state"]], [CREDITED, "credited"]);
    }
}

#[tokio::test]
async fn the_transfers_of_format_1_are_proven_once_their_blocks_are_pruned() {
    let (_turn, dir) = (turn().await, copy_of_format_1());
    let config = dir.path().join("home/config.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap() + "sync_history_blocks = 1\n").unwrap();
    let _node = start_node(&dir).await;
    let is_pruned = async || (!dir.path().join("home/data/blocks/00000002.log").exists()).then_some(());
    wait_for("the release's blocks to be pruned", is_pruned).await;
    for (id, code) in [(CREDITED, 0), (REFUNDED, 3)] {
        for line in [format!("wallet status {id} --receipt {id}.json"), format!("wallet verify {id}.json")] {
            run(&mut command(&dir, &format!("{line} --network network.toml"))).await.exited(code);
        }
    }
}

#[tokio::test]
async fn an_encrypted_key_of_format_1_opens() {
    let dir = copy_of_format_1();
    let mut show = command(&dir, "wallet show --key encrypted.key --phrase --json");
    let shown = run(show.env("NEUROCHAIN_PASSPHRASE", "fixture")).await.ok().json();
    assert_eq!(shown["address"], "nro1pzy0g65mcnjedllr49fzrywmk5mh7xvtc8yxg9lm2zz06lg878qsyatt8t");
    assert!(shown["recovery_phrase"].as_str().unwrap().starts_with("token copper find virus"));
}

#[tokio::test]
async fn receipts_of_format_1_hold() {
    let (dir, formats) = (scratch(), Path::new(FORMATS));
    let shards = (0..2).map(|id| ShardEndpoints {
        id,
        grpc: vec!["http://127.0.0.1:1".into()],
        http: Vec::new(),
        peers: Vec::new(),
    });
    NetworkFile::write(&dir.path().join("network.toml"), &formats.join("1/home/genesis.json"), shards.collect())
        .unwrap();
    for (state, id, exit) in [("credited", CREDITED, 0), ("refunded", REFUNDED, 3)] {
        let receipt = formats.join(format!("receipts-1/{state}.json"));
        let proven = run(command(&dir, "wallet verify --network network.toml --json").arg(receipt)).await;
        let proven = proven.exited(exit).json();
        assert_eq!([&proven["id"], &proven["state"]], [id, state]);
    }
}
