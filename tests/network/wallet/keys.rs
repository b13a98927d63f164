//! Key files, as the commands make and use them.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use super::plan;
use crate::harness::{Network, neurochain, run, scratch, terminal};

#[tokio::test]
async fn a_key_is_encrypted_by_default_and_comes_back_from_its_phrase() {
    let network = Network::prepare(plan(2)).await;
    let with = async |passphrase: &str, arguments: &[&str]| {
        run(network.command(arguments).env("NEUROCHAIN_PASSPHRASE", passphrase)).await
    };
    let new = ["wallet", "new", "--out", "a.key", "--shard", "1", "--json", "--phrase"];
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

#[tokio::test]
async fn a_new_phrase_goes_unasked_only_to_a_terminal() {
    let dir = scratch();
    let command = |line: &str| {
        let mut command = neurochain(&line.split(' ').collect::<Vec<_>>());
        command.current_dir(dir.path());
        command
    };
    for (key, format, is_terminal, shows) in
        [("a", "", false, false), ("b", " --json", false, false), ("c", " --json", true, false), ("d", "", true, true)]
    {
        let mut new = command(&format!("wallet new --no-passphrase --out {key}{format}"));
        let mut said = String::new();
        if is_terminal {
            let (mut screen, terminal) = terminal();
            new.stdout(terminal);
            assert!(new.stderr(std::process::Stdio::null()).status().await.unwrap().success());
            drop(new);
            // A terminal whose other end is closed ends with an error.
            screen.read_to_string(&mut said).unwrap_err();
        } else {
            let ran = run(&mut new).await;
            assert!(ran.ok().stderr.contains("--phrase"), "{ran:?}");
            said = ran.stdout + &ran.stderr;
        }
        let shown = run(&mut command(&format!("wallet show --key {key} --phrase --json"))).await.ok().json();
        let has = |field: &str| said.contains(shown[field].as_str().unwrap());
        assert_eq!((has("address"), has("recovery_phrase")), (true, shows), "{said}");
    }
}
