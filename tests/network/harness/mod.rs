//! A network of real processes for one test. Whatever goes wrong here fails the test.
//!
//! A `name` is `shard-0-node-1`, `shard-0-observer-0` or `relayer`; for starting and stopping, also
//! `shard-0` or `all`. A failed test prints the end of every log and keeps the folder.

mod api;
mod command;
mod nodes;
mod payments;
mod traffic;
mod wait;

use std::path::Path;
use std::process::ExitStatus;

use neurochain_node::config::Settings;
use neurochain_shared::{Genesis, SecretKey, ShardId};
use neurochain_testkit::devnet::{ALL, Devnet, Layout, NodeEntry, Program};
use neurochain_testkit::fixture::Signer;
use neurochain_wallet::Client;
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

pub use api::{Reply, http_get};
pub use command::{Background, Family, Ran, neurochain, program, run, terminal};
pub use neurochain_testkit::devnet::{Plan, STARTING_BALANCE};
pub use nodes::{NEVER_MS, copy_folder};
pub use traffic::{Tally, Traffic};
pub use wait::{PATIENCE, wait_for, wait_for_within, wait_until};

const TAIL_LINES: usize = 25;

/// Networks that share the cores would make each other's transfers late, so only one test has its turn.
pub async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}

/// An empty folder under `target/`.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub struct Network {
    /// For what has no method here, such as `add`, `add_relayer`, `spawn` and `set_variable`.
    pub devnet: Devnet,
    /// The wallet library on all endpoints.
    pub client: Client,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Network {
    /// Waits for its turn, then starts every node and the relayer.
    pub async fn launch(plan: Plan) -> Self {
        let network = Self::prepare(plan).await;
        network.start(ALL).await;
        network
    }

    /// Waits for its turn and writes the folder, but starts nothing.
    pub async fn prepare(plan: Plan) -> Self {
        let (turn, dir) = (turn().await, scratch());
        let devnet = Devnet::create(dir.path(), &plan, program()).unwrap();
        let client = Client::new(&devnet.layout().network_file().unwrap()).unwrap();
        Self { devnet, client, dir, _turn: turn }
    }

    /// Waits for its turn and takes charge of a folder that `devnet init` wrote, but starts nothing.
    pub async fn open(dir: TempDir, program: Program) -> Self {
        let turn = turn().await;
        let devnet = Devnet::open(Layout::read(dir.path()).unwrap(), program).await.unwrap();
        let client = Client::new(&devnet.layout().network_file().unwrap()).unwrap();
        Self { devnet, client, dir, _turn: turn }
    }

    pub fn dir(&self) -> &Path {
        self.layout().dir()
    }

    pub fn layout(&self) -> &Layout {
        self.devnet.layout()
    }

    pub fn genesis(&self) -> &Genesis {
        self.client.genesis()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &NodeEntry {
        self.layout().node(name).expect("the network has this node")
    }

    pub fn running(&self, shard: ShardId) -> Vec<&NodeEntry> {
        self.layout().nodes_of(shard).filter(|node| self.pid(&node.name).is_some()).collect()
    }

    /// A funded account. Each shard has `Plan::accounts` of them.
    pub fn user(&self, shard: ShardId, index: usize) -> Signer {
        self.layout().accounts_of(shard).nth(index).unwrap().signer().unwrap()
    }

    pub fn key_file(&self, shard: ShardId, index: usize) -> &str {
        self.layout().accounts_of(shard).nth(index).unwrap().key.to_str().unwrap()
    }

    pub fn consensus_key(&self, name: &str) -> SecretKey {
        neurochain_files::read_key(&self.node(name).home.join("keys/consensus.key")).unwrap()
    }

    /// Returns once the nodes have met the running validators and are not `syncing`.
    pub async fn start(&self, name: &str) {
        self.devnet.start(name).await.unwrap_or_else(|cause| panic!("{cause}"));
    }

    /// SIGTERM.
    pub async fn stop(&self, name: &str) {
        self.devnet.stop(name).await.unwrap();
    }

    /// SIGKILL.
    pub async fn kill(&self, name: &str) {
        self.devnet.kill(name).await.unwrap();
    }

    pub async fn restart(&self, name: &str) {
        self.stop(name).await;
        self.start(name).await;
    }

    /// SIGSTOP.
    pub fn pause(&self, name: &str) {
        self.devnet.set_paused(name, true).unwrap();
    }

    pub fn resume(&self, name: &str) {
        self.devnet.set_paused(name, false).unwrap();
    }

    pub fn pid(&self, name: &str) -> Option<u32> {
        self.devnet.states(name).unwrap()[0].pid
    }

    /// Waits until a process ends by itself.
    pub async fn exit_of(&self, name: &str) -> ExitStatus {
        wait_for(&format!("{name} to end"), async || self.devnet.exit_status(name).unwrap()).await
    }

    /// Changes a node's `config.toml`, which it reads at its next start.
    pub fn edit_config(&self, name: &str, change: impl FnOnce(&mut Settings)) {
        let home = &self.node(name).home;
        let mut settings = Settings::read(home).unwrap();
        change(&mut settings);
        settings.write(home).unwrap();
    }

    /// All that a process has written, over all its runs.
    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir().join(format!("logs/{name}.log"))).unwrap()).into()
    }

    pub async fn wait_for_log(&self, name: &str, text: &str) {
        wait_until(&format!("{name} to log {text:?}"), async || self.log(name).contains(text)).await;
    }

    /// Replaces the `faults.json` of a running node, and waits until it is in force.
    pub async fn set_faults(&self, name: &str, faults: serde_json::Value) {
        let line = format!("faults in force: {faults}");
        let before = self.log(name).matches(&line).count();
        std::fs::write(self.node(name).home.join("faults.json"), faults.to_string()).unwrap();
        wait_until(&format!("{name} to log {line:?}"), async || self.log(name).matches(&line).count() > before).await;
    }

    /// The binary, in the network's folder and with its network file, for [`run`] or [`Background`].
    pub fn command(&self, arguments: &[&str]) -> tokio::process::Command {
        let mut command = neurochain(arguments);
        command.env("NEUROCHAIN_NETWORK", &self.layout().network).current_dir(self.dir());
        command.env("XDG_STATE_HOME", self.dir().join("state"));
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments)).await
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            let tails = self.devnet.log_tails(ALL, TAIL_LINES).unwrap_or_default();
            eprintln!("{tails}The network's folder is kept: {}", self.dir().display());
        }
    }
}
