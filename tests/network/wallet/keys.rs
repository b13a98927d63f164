//! Key files, as the commands make and use them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use super::plan;
use crate::harness::{Network, run};

#[tokio::test]
async fn a_key_is_encrypted_by_default_and_comes_back_from_its_phrase() {
    let network = Network::prepare(plan(2)).await;
    let with = async |passphrase: &str, arguments: &[&str]| {
        run(network.command(arguments).env("NEUROCHAIN_PASSPHRASE", passphrase)).await
    };
    let new = ["wallet", "new", "--out", "a.key", "--shard", "1", "--json"];
    let made = with("sesame", &new).await.ok().json();
    let path = network.dir().join("a.key");
    assert_eq!(made["shard"], 1);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(fs::read_to_string(&path).unwrap().contains("BEGIN AGE ENCRYPTED FILE"));
    with("sesame", &new).await.refused("never overwritten");

    fs::write(network.dir().join("words"), made["recovery_phrase"].as_str().unwrap()).unwrap();
    let mut recover = network.command(&["wallet", "recover", "--out", "b.key", "--no-passphrase", "--json"]);
    let recovered = run(recover.stdin(File::open(network.dir().join("words")).unwrap())).await.ok().json();
    assert_eq!(recovered["address"], made["address"]);

    let to = format!(" {} ", network.stranger("ann", 0).to_string().to_uppercase());
    let sign =
        |key, out| ["wallet", "send", "--key", key, "--to", &to, "--amount", "1", "--nonce", "0", "--sign-to", out];
    with("barley", &sign("a.key", "a.json")).await.refused("the passphrase is wrong");
    with("sesame", &sign("a.key", "a.json")).await.ok();
    network.run(&sign("b.key", "b.json")).await.ok();
    let [first, second] = ["a.json", "b.json"].map(|name| fs::read(network.dir().join(name)).unwrap());
    assert_eq!(first, second);
}
