//! Upgrades a running network that the first release made, by the steps of that release's manual.
//!
//! `.ci/upgrade` runs this, and names that release's binary in `NEUROCHAIN_FIRST_RELEASE`.

#[path = "../network/harness/mod.rs"]
pub mod harness;

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use neurochain_shared::{Action, Amount, ShardId};
use neurochain_testkit::devnet::{ALL, Program, RELAYER};
use serde_json::{Value, json};
use tokio::process::Command;

use harness::{Network, Ran, Traffic, run, scratch, wait_until};

const THIS_RELEASE: &str = env!("CARGO_BIN_EXE_neurochain");
/// Time enough to restart a shard's nodes one by one.
const BLOCKS_TO_HALT: u64 = 50;
const REFUNDED: i32 = 3;

fn command(binary: &Path, dir: &Path, line: &str) -> Command {
    let mut command = Command::from(Program::new(binary).command());
    command.args(line.split(' ')).current_dir(dir).env("XDG_STATE_HOME", dir.join("state"));
    command.stdin(std::process::Stdio::null()).kill_on_drop(true);
    command
}

struct Operators {
    network: Network,
    first_release: PathBuf,
    /// A link to the binary that processes start from.
    installed: PathBuf,
    payments: Cell<u32>,
}

impl Operators {
    fn install(&self, binary: impl AsRef<Path>) {
        let _ = fs::remove_file(&self.installed);
        std::os::unix::fs::symlink(binary, &self.installed).unwrap();
    }

    async fn run(&self, binary: impl AsRef<Path>, line: &str) -> Ran {
        run(&mut command(binary.as_ref(), self.network.dir(), &format!("{line} --network network.toml --json"))).await
    }

    fn nodes(&self, shard: ShardId) -> impl Iterator<Item = &str> {
        self.network.layout().nodes_of(shard).map(|node| node.name.as_str())
    }

    async fn upgrade(&self, shard: ShardId) {
        let (network, all) = (&self.network, format!("shard-{shard}"));
        let halt = network.height(self.nodes(shard).next().unwrap()).await + BLOCKS_TO_HALT;
        let config = |name| network.node(name).home.join("config.toml");
        let line = format!("halt_height = {halt}\n");
        self.install(&self.first_release);
        for name in self.nodes(shard) {
            fs::write(config(name), line.clone() + &fs::read_to_string(config(name)).unwrap()).unwrap();
            network.restart(name).await;
            let is_back =
                |health: Value| health["status"] == "ok" && health["not_signing"].is_null() || health["height"] == halt;
            wait_until(&format!("{name} to sign again"), async || is_back(network.health(name).await)).await;
        }
        for name in self.nodes(shard) {
            network.wait_for_height(name, halt).await;
            assert_eq!(network.wait_for_status(name, "stalled").await["height"], halt);
        }
        let packets =
            async |from| network.client.shard_report(from).await.unwrap().channel(1 - from).outstanding_packets;
        wait_until("transfers to be in flight", async || packets(0).await + packets(1).await > 0).await;
        println!(
            "shard {shard} halted at {halt}, with {} packets out and {} in",
            packets(shard).await,
            packets(1 - shard).await
        );

        network.stop(&all).await;
        self.install(THIS_RELEASE);
        for name in self.nodes(shard) {
            fs::write(config(name), fs::read_to_string(config(name)).unwrap().replace(&line, "")).unwrap();
        }
        network.start(&all).await;
        for name in self.nodes(shard) {
            let has_begun = async || network.health(name).await["protocol_version"] == 2;
            wait_until(&format!("version 2 to begin on {name}"), has_begun).await;
            network.wait_for_status(name, "ok").await;
        }
    }

    /// Each release's wallet pays each way, and each checks the other's receipt.
    async fn trade(&self) {
        let (old, new) = (self.first_release.as_path(), Path::new(THIS_RELEASE));
        for (payer, checker, journal) in [(old, new, "old.journal"), (new, old, "new.journal")] {
            for from in 0..2 {
                let id = self.pay(payer, from, journal).await;
                self.run(payer, &format!("wallet status {id} --receipt {id}.json")).await.ok();
                assert_eq!(
                    self.run(checker, &format!("wallet verify {id}.json")).await.ok().json()["state"],
                    "credited"
                );
            }
        }
    }

    /// Returns the id of a credited payment to the other shard. Under this load, one may be refunded first.
    async fn pay(&self, wallet: &Path, from: ShardId, journal: &str) -> String {
        for _ in 0..5 {
            let number = self.payments.replace(self.payments.get() + 1);
            let to = self.network.stranger(&format!("payee {number}"), 1 - from);
            let key = self.network.layout().accounts_of(from).nth(1).unwrap().name.clone();
            let send = format!("wallet send --key accounts/{key}.key --journal {journal} --to {to} --amount 2 --yes");
            let sent = self.run(wallet, &send).await;
            if sent.code != Some(REFUNDED) {
                let sent = sent.ok().json();
                assert_eq!([&sent["state"], &sent["verified"]], [&json!("credited"), &json!(true)]);
                assert_eq!(self.run(wallet, &format!("wallet balance {to}")).await.ok().json()["balance"], "2000000");
                return sent["id"].as_str().unwrap().into();
            }
        }
        panic!("every payment of {} from shard {from} was refunded", wallet.display());
    }

    /// Waits until the other shard has followed a change of this one's set.
    async fn change_set(&self, shard: ShardId) {
        let (network, other) = (&self.network, self.nodes(1 - shard).next().unwrap());
        let owner = network.node(self.nodes(shard).next().unwrap()).owner().unwrap();
        let staked = network.included(&network.act(&owner, Action::Stake(Amount(1))).await).await.height.unwrap();
        for height in staked..=network.genesis().spec().parameters.epoch_end(staked) {
            network.wait_for_height(self.nodes(shard).next().unwrap(), height).await;
        }
        let has_followed = async || {
            let channel =
                network.relay_rpc(other).get_channel(neurochain_proto::GetChannelRequest { peer: shard }).await;
            channel.unwrap().into_inner().position.unwrap().trusted_set > 0
        };
        wait_until(&format!("{other} to follow the new set"), has_followed).await;
    }

    async fn assert_versions(&self, expected: [u32; 2]) {
        let status = self.run(THIS_RELEASE, "status").await.json();
        assert_eq!([0, 1].map(|shard| status["shards"][shard]["protocol_version"].clone()), expected, "{status}");
    }

    async fn upgrade_everything(&self) {
        self.assert_versions([1, 1]).await;
        self.trade().await;
        self.upgrade(0).await;
        self.assert_versions([2, 1]).await;
        tokio::join!(self.trade(), self.change_set(0));

        self.network.restart(RELAYER).await;
        self.trade().await;
        self.upgrade(1).await;
        self.assert_versions([2, 2]).await;
        self.trade().await;
    }
}

#[tokio::test]
async fn a_loaded_network_of_the_first_release_upgrades_one_shard_at_a_time() {
    let first_release = std::env::var_os("NEUROCHAIN_FIRST_RELEASE").expect("run this test with .ci/upgrade");
    let (first_release, dir) = (fs::canonicalize(first_release).unwrap(), scratch());
    run(&mut command(&first_release, dir.path(), "devnet init --dir . --shards 2 --validators 4")).await.ok();
    let installed = dir.path().join("neurochain");
    let network = Network::open(dir, Program::new(&installed)).await;
    let operators = Operators { network, first_release, installed, payments: Cell::new(0) };
    let network = &operators.network;
    operators.install(&operators.first_release);
    network.start(ALL).await;

    let (mut traffic, is_done) = (Traffic::new(network).resending(), Cell::new(false));
    let load = async {
        while !is_done.get() {
            traffic.send(1).await;
        }
    };
    tokio::join!(load, async {
        operators.upgrade_everything().await;
        is_done.set(true);
    });
    let tally = traffic.settle().await;
    println!("credited and refunded, by route: {:?}", tally.0);
    tally.assert_every_route_credits();
    for shard in 0..2 {
        network.assert_no_double_signing(shard).await;
    }
    for binary in [operators.first_release.as_path(), Path::new(THIS_RELEASE)] {
        assert_eq!(operators.run(binary, "audit").await.ok().json()["ok"], true);
    }
    network.stop(ALL).await;
    for node in &network.layout().nodes {
        operators.run(THIS_RELEASE, &format!("verify --home {}", node.name)).await.ok();
    }
}
