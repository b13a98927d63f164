//! The wallet's commands, against honest nodes and against a proxy that misbehaves.

mod account_keys;
mod fees;
mod journals;
mod keys;
mod lies;
mod lists;
mod pending;
mod proofs;
pub mod proxy;
mod records;
mod retries;
mod sweeps;

use std::process::Stdio;

use neurochain_shared::{Address, Amount};
use tokio::process::Command;

use crate::harness::{Background, Network, Plan};

/// Brisk, with a window so long that only a test that stops the relayer sees a refund.
fn plan(shards: u32) -> Plan {
    Plan::new(shards, 1).pace(20, 100).parameters(|parameters| parameters.relay_timeout_blocks = 40)
}

/// `wallet send --json` from the first user of shard 0.
fn send(network: &Network, to: Address, nro: u32, more: &[&str]) -> Command {
    let (to, amount) = (to.to_string(), nro.to_string());
    let mut command = network.command(&["wallet", "send", "--key", network.key_file(0, 0), "--json"]);
    command.args(["--to", &to, "--amount", &amount]).args(more);
    command
}

fn spawn(command: &mut Command) -> Background {
    Background::spawn(command.stderr(Stdio::null()))
}

async fn assert_balance(network: &Network, address: Address, nro: u32) {
    assert_eq!(network.account(address).await.balance, Amount::from_nro(nro));
}
