//! `init` and `genesis`, as operators and a coordinator run them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use neurochain_files::NetworkFile;
use neurochain_shared::{Amount, SecretKey};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Ran, neurochain, run, scratch};

/// One folder in which every party works.
struct Desk(TempDir);

impl Desk {
    /// Operator `a` has entered for shard 0 and `b` for shard 1.
    async fn with_two_entries() -> Self {
        let desk = Self(scratch());
        desk.enter("a", "--shard 0 --stake 10000 --grpc http://a.example.org:26701").await.ok();
        desk.enter("b", "--shard 1 --stake 12500.5 --grpc http://b.example.org:26701").await.ok();
        desk
    }

    async fn run_with(&self, variables: &[(&str, &str)], line: &str) -> Ran {
        let arguments: Vec<_> = line.split_whitespace().collect();
        run(neurochain(&arguments).envs(variables.iter().copied()).current_dir(self.0.path())).await
    }

    async fn run(&self, line: &str) -> Ran {
        self.run_with(&[], line).await
    }

    async fn enter(&self, operator: &str, flags: &str) -> Ran {
        let own = format!("--home {operator} --owner-key {operator}.key --advertise {operator}.example.org:26700");
        self.run(&format!("init --name pilot --shards 2 --no-passphrase --json {own} {flags}")).await
    }

    async fn genesis(&self, flags: &str) -> Ran {
        self.run(&format!("genesis a/entry.json b/entry.json --json {flags}")).await
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    async fn setting(&self, home: &str, name: &str) -> Value {
        let printed = self.run(&format!("config --home {home} --json")).await.ok().json();
        printed["settings"].as_array().unwrap().iter().find(|setting| setting["name"] == name).unwrap()["value"].clone()
    }
}

fn address(seed: u8) -> String {
    SecretKey::from_seed(&[seed; 32]).address().to_string()
}

#[tokio::test]
async fn entries_and_balances_in_any_order_and_spelling_give_the_same_files() {
    let (desk, x, y) = (Desk::with_two_entries().await, address(1), address(2));
    desk.enter("c", "--shard 0 --stake 10000").await.ok();
    desk.write("clean.csv", &format!("address,amount\n{x},1000000\n{y},0.5\n"));
    desk.write("excel.csv", &format!("\u{feff}Amount;Address\r\n0,5;{}\r\n\r\n1.000.000;{x}\r\n", y.to_uppercase()));
    desk.write("mailed.json", &format!("\u{feff}{}", desk.read("a/entry.json").replace('\n', "\r\n")));

    let made = desk.genesis("c/entry.json --balances clean.csv --reward-pool 7 --out one").await.ok().json();
    let again = "genesis c/entry.json b/entry.json mailed.json --balances excel.csv --reward-pool 7 --out two --json";
    assert_eq!(desk.run(again).await.ok().json()["genesis_hash"], made["genesis_hash"]);
    for file in ["genesis.json", "network.toml"] {
        assert_eq!(desk.read(&format!("one/{file}")), desk.read(&format!("two/{file}")));
    }
    assert_eq!([&made["supply"], &made["shards"][1]["stake"]], ["1032515000000", "12500500000"]);
    let network = NetworkFile::read(&desk.0.path().join("one/network.toml")).unwrap();
    assert_eq!(network.genesis.hash().to_string(), made["genesis_hash"]);
    assert_eq!(network.shards[0].peers, ["a.example.org:26700", "c.example.org:26700"]);
    assert_eq!(network.shards[0].grpc, ["http://a.example.org:26701"]);
    desk.genesis("--out one").await.refused("one/genesis.json: it already exists");
}

#[tokio::test]
async fn a_refused_genesis_names_what_is_wrong_and_writes_nothing() {
    let (desk, x) = (Desk::with_two_entries().await, address(1));
    desk.run("genesis a/entry.json --out new").await.refused("shard 1 has no validators");

    desk.enter("poor", "--shard 0 --stake 9999").await.ok();
    desk.genesis("poor/entry.json --out new").await.refused("poor/entry.json: too little stake");
    desk.enter("whale", "--shard 0 --stake 7000000000000").await.ok();
    desk.genesis("whale/entry.json --out new").await.refused("the supply of 7000000022500.5 NRO is above the limit");

    fs::create_dir_all(desk.0.path().join("clone/keys")).unwrap();
    fs::copy(desk.0.path().join("a/keys/consensus.key"), desk.0.path().join("clone/keys/consensus.key")).unwrap();
    desk.enter("clone", "--shard 1 --stake 10000").await.ok();
    desk.genesis("clone/entry.json --out new").await.refused("is used twice: in a/entry.json and in clone/entry.json");

    let stray = "init --home stray --name pilot --stake 10000 --owner-key a.key --advertise s.example.org:1";
    desk.run(stray).await.ok();
    desk.genesis("stray/entry.json --out new")
        .await
        .refused("stray/entry.json is for network \"pilot\" with shards = 1");

    desk.write("raised.json", &desk.read("a/entry.json").replace("\"10000000000\"", "\"90000000000\""));
    desk.run("genesis raised.json b/entry.json --out new").await.refused("raised.json: the owner key's signature");
    desk.genesis("a.key --out new").await.refused("a.key: it cannot be read as a genesis entry");

    desk.write("twice.csv", &format!("address,amount\n{x},1\n\n{x},2\n"));
    desk.genesis("--balances twice.csv --out new").await.refused("in twice.csv row 2 and in twice.csv row 4");
    desk.write("typos.csv", &format!("address,amount\n{x}q,1\n{x},lots\n"));
    let typos = desk.genesis("--balances typos.csv --out new").await;
    typos.refused("typos.csv: row 2:");
    typos.refused("typos.csv: row 3:");

    desk.genesis("--set min_stak=1 --out new").await.refused("no such parameter");
    desk.genesis("--set relay_timeout_blocks=0 --out new").await.refused("relay_timeout_blocks must be from 1");
    desk.genesis("--grpc 1=http://a.example.org:26701 --out new").await.refused("both shard 0 and shard 1");
    assert!(!desk.has("new"));
}

#[tokio::test]
async fn the_coordinator_sets_parameters_and_adds_endpoints() {
    let desk = Desk::with_two_entries().await;
    desk.enter("b", "--stake 50").await.ok();
    desk.genesis("--set min_stake=50 --out new").await.refused("shard 1 has no gRPC endpoint");

    let rules = [("RELAY_TIMEOUT_BLOCKS", "20"), ("NEUROCHAIN_JAIL_BLOCKS", "30")];
    let flags = "--set min_stake=49.5 --set jail_blocks=40 --grpc 1=https://api.example.org/";
    desk.run_with(&rules, &format!("genesis a/entry.json b/entry.json --out new {flags}")).await.ok();
    let network = NetworkFile::read(&desk.0.path().join("new/network.toml")).unwrap();
    let set = network.genesis.spec().parameters;
    assert_eq!((set.min_stake, set.jail_blocks, set.relay_timeout_blocks), (Amount(49_500_000), 40, 20));
    assert_eq!(network.shards[1].grpc, ["https://api.example.org:443"]);
}

#[tokio::test]
async fn an_operator_adopts_only_a_genesis_that_holds_their_entry() {
    let desk = Desk::with_two_entries().await;
    desk.enter("c", "--shard 0 --stake 10000").await.ok();
    desk.genesis("--out without").await.ok();
    desk.run("init --home c --network without/network.toml").await.refused("leaves this validator out");

    let hash = desk.genesis("c/entry.json --out all").await.ok().json()["genesis_hash"].clone();
    desk.genesis("c/entry.json --out cut").await.ok();
    desk.write("cut/genesis.json", &desk.read("all/genesis.json").replace("12500500000", "12000000000"));
    desk.run("init --home b --network cut/network.toml").await.refused("has a stake of 12000 NRO");
    assert!(!desk.has("b/genesis.json"));

    let edited = desk.read("a/config.toml") + "# slow links\nblock_ms = 400\n";
    desk.write("a/config.toml", &edited);
    let key = desk.read("a/keys/consensus.key");
    for _ in 0..2 {
        let joined = desk.run("init --home a --network all/network.toml --json").await.ok().json();
        assert_eq!((&joined["genesis_hash"], joined["validator"].is_string()), (&hash, true));
    }
    assert!(desk.read("a/config.toml").ends_with(&edited) && desk.read("a/keys/consensus.key") == key);
    assert_eq!(desk.setting("a", "peers").await, json!(["c.example.org:26700"]));
    assert_eq!(desk.setting("a", "grpc_listen").await, "0.0.0.0:26701");
    desk.run("init --home a --network without/network.toml").await.refused("it is of another network");
    desk.enter("a", "--stake 20000").await.refused("already joined a network");
}

#[tokio::test]
async fn a_newcomer_joins_with_one_command_and_opens_no_api_unasked() {
    let desk = Desk::with_two_entries().await;
    desk.genesis("--out pilot").await.ok();
    desk.run("init --home new").await.exited(2).refused("--network FILE");
    let join = "init --home new --network pilot/network.toml";
    desk.run(join).await.refused("the network has 2 shards: choose one with --shard");
    desk.run(&format!("{join} --shard 2")).await.refused("there is no shard 2");
    desk.run(&format!("{join} --shard 1 --grpc https://n.example.org")).await.refused("needs --tls-certificate");
    assert!(!desk.has("new"));

    desk.run(&format!("{join} --shard 1")).await.ok();
    assert_eq!(desk.setting("new", "peers").await, json!(["b.example.org:26700"]));
    assert_eq!(desk.setting("new", "grpc_listen").await, "127.0.0.1:26701");
    assert_eq!(desk.0.path().join("new").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    desk.run(&format!("{join} --shard 0")).await.refused("it has shard_id = 1, not 0");
}

#[tokio::test]
async fn the_owner_key_is_encrypted_and_kept_from_the_node() {
    let desk = Desk(scratch());
    let enter = "init --home a --name pilot --shards 2 --stake 10000 --advertise a.example.org:26700 --json";
    let with = async |passphrase, flags: &str| {
        desk.run_with(&[("NEUROCHAIN_PASSPHRASE", passphrase)], &format!("{enter} {flags}")).await
    };
    with("sesame", "--shard 1 --owner-key a/keys/owner.key").await.refused("keep the owner key elsewhere");
    desk.run(&format!("{enter} --shard 1 --owner-key owner.key")).await.refused("NEUROCHAIN_PASSPHRASE");
    assert!(!desk.has("a") && !desk.has("owner.key"));

    assert_eq!(with("sesame", "--shard 1 --owner-key owner.key").await.ok().json()["shard"], 1);
    assert!(desk.read("owner.key").contains("encrypted_seed"));
    with("sesame", "--shard 0 --owner-key owner.key").await.refused("belongs to shard 1, not 0");
}

#[tokio::test]
async fn an_owner_key_enters_a_consensus_key_by_its_public_file_alone() {
    let desk = Desk::with_two_entries().await;
    let owner = desk.run("wallet new --out c.key --validator --shard 0 --shards 2 --no-passphrase --json").await;
    let validator = owner.ok().json()["address"].as_str().unwrap().to_owned();
    desk.run(&format!("init --home host --validator {validator}")).await.ok();
    let (flags, proof) = ("--stake 10000 --consensus-key", desk.read("host/consensus.proof.json"));
    desk.enter("a", &format!("{flags} host/consensus.proof.json")).await.refused("a proof for validator");
    desk.write("changed.json", &proof.replace("\"proof\": \"", "\"proof\": \"00"));
    desk.enter("c", &format!("{flags} changed.json")).await.refused("changed or damaged");
    desk.write("mailed.json", &format!("\u{feff}{}", proof.replace('\n', "\r\n")));
    desk.enter("c", &format!("{flags} mailed.json")).await.ok();
    assert!(!desk.has("c/keys"));

    desk.genesis("c/entry.json --out pilot").await.ok();
    desk.run("init --home c --network pilot/network.toml").await.refused("this home has no key for it");
    for file in ["entry.json", "config.toml"] {
        desk.write(&format!("host/{file}"), &desk.read(&format!("c/{file}")));
    }
    let joined = desk.run("init --home host --network pilot/network.toml --json").await.ok().json();
    assert_eq!(joined["validator"], *validator);

    // On a chain, only a proof for its genesis counts.
    let register = "validator register --network pilot/network.toml --key c.key --stake 10000 --nonce 0 \
                    --sign-to signed.json --consensus-key host/consensus.proof.json";
    desk.run(register).await.refused("a proof for a ceremony");
    desk.run(&format!("init --home host --validator {validator}")).await.ok();
    desk.run(register).await.ok();
}
