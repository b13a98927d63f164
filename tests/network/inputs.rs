//! What every command reads besides its arguments: variables and files.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use neurochain_node::config::TlsFiles;

use crate::harness::{Network, Plan, neurochain, run};

#[tokio::test]
async fn an_empty_variable_counts_as_unset() {
    let network = Network::prepare(Plan::new(1, 1)).await;
    let with_empty = async |arguments: &[&str]| {
        let names = ["NETWORK", "LOG_FORMAT", "SHARDS", "JOURNAL", "PASSPHRASE"];
        let empty = names.map(|name| (format!("NEUROCHAIN_{name}"), ""));
        run(neurochain(arguments).envs(empty).env("RUST_LOG", "").current_dir(network.dir())).await
    };
    with_empty(&["wallet", "new", "--out", "me.key", "--no-passphrase"]).await.ok();
    with_empty(&["wallet", "show", "--key", "me.key", "--network", "network.toml"]).await.ok();
    with_empty(&["audit"]).await.refused("no network is named");
}
