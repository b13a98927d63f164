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

#[tokio::test]
async fn every_file_has_a_limit() {
    let network = Network::prepare(Plan::new(1, 1)).await;
    let (dir, node) = (network.dir(), network.node("shard-0-node-0"));
    let (home, key) = (node.home.to_str().unwrap(), network.key_file(0, 0));
    let huge = dir.join("huge");
    File::create(&huge).unwrap().set_len(2 << 30).unwrap();
    for name in ["receipt", "signed", "evidence", "list", "entry"] {
        File::create(dir.join(name)).unwrap();
    }
    let tls = TlsFiles { certificate: dir.join("certificate.pem"), key: dir.join("key.pem") };
    fs::write(&tls.certificate, include_bytes!("tls/certificate.pem")).unwrap();
    File::create(&tls.key).unwrap();
    network.edit_config(&node.name, |settings| settings.tls = Some(tls.clone()));

    let start_node = &["node", "--home", home][..];
    for (path, mebibytes, arguments) in [
        (dir.join("network.toml"), 4, &["status"][..]),
        (dir.join("genesis.json"), 1024, &["audit"]),
        (dir.join("devnet.json"), 64, &["devnet", "up", "--dir", "."]),
        (dir.join("entry"), 4, &["genesis", "--out", "new", "entry"]),
        (dir.join("receipt"), 1024, &["wallet", "verify", "receipt"]),
        (dir.join("signed"), 128, &["wallet", "submit", "signed"]),
        (dir.join("evidence"), 4, &["validator", "report", "--key", key, "evidence"]),
        (dir.join("list"), 64, &["wallet", "pay", "--key", key, "list"]),
        (key.into(), 4, &["wallet", "show", "--key", key]),
        (node.home.join("config.toml"), 4, start_node),
        (node.home.join("genesis.json"), 1024, start_node),
        (tls.certificate, 4, start_node),
        (tls.key, 4, start_node),
    ] {
        fs::rename(&path, dir.join("kept")).unwrap();
        let too_large = format!("it is larger than {mebibytes} MiB");
        for (target, cause) in [(huge.as_path(), too_large.as_str()), ("/dev/zero".as_ref(), "it is a device")] {
            symlink(target, &path).unwrap();
            network.run(arguments).await.refused(cause);
            fs::remove_file(&path).unwrap();
        }
        fs::rename(dir.join("kept"), &path).unwrap();
    }

    let over_tls = fs::read_to_string(dir.join("network.toml")).unwrap().replace("http://", "https://");
    fs::write(dir.join("network.toml"), over_tls).unwrap();
    run(network.command(&["audit"]).env("SSL_CERT_FILE", "/dev/zero")).await.refused("SSL_CERT_FILE must be");
}
