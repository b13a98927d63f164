//! A key that is renamed, moved or used on two machines.

use std::fs;

use rustix::process::Signal;
use tokio::process::Command;

use super::proxy::{Conduct, Proxy};
use super::{assert_balance, plan, send, spawn};
use crate::harness::{Network, Ran, run, wait_for};

/// A wallet command with a copy of the first user's key, on a machine that has its own home folder.
fn on(network: &Network, machine: &str, key: &str, arguments: &[&str]) -> Command {
    let key = network.dir().join(key);
    fs::create_dir_all(key.parent().unwrap()).unwrap();
    fs::copy(network.key_file(0, 0), &key).unwrap();
    let mut command = network.command(&[&["wallet"], arguments, &["--json", "--key"]].concat());
    command.arg(key).env("XDG_STATE_HOME", network.dir().join(machine));
    command
}

fn id(ran: &Ran) -> String {
    ran.ok().json()["id"].as_str().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_name_or_place_of_a_key_repeats_a_reference_or_a_list() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    let [ann, bo] = ["ann", "bo"].map(|label| network.stranger(label, 0));
    fs::write(network.dir().join("list.csv"), format!("address,amount\n{bo},1\n")).unwrap();
    let (to, list) = (ann.to_string(), ["pay", "list.csv", "--yes", "--reference", "May"]);
    let rent = |nro, reference| ["send", "--to", &to, "--amount", nro, "--reference", reference];
    let paid = id(&run(&mut on(&network, "a", "a/pay.key", &rent("1", "rent"))).await);
    run(&mut on(&network, "a", "a/pay.key", &list)).await.ok();

    // The second has no link to the journal, as after an upgrade.
    for (machine, key) in [("a", "a/moved/pay.key"), ("upgraded", "a/renamed.key")] {
        assert_eq!(id(&run(&mut on(&network, machine, key, &rent("1", "rent"))).await), paid);
        run(&mut on(&network, machine, key, &list)).await.ok();
    }

    let recovered = async |arguments: &[&str]| run(&mut on(&network, "b", "b/pay.key", arguments)).await;
    proxy.set(Conduct::Forgets);
    recovered(&[&rent("2", "new")[..], &["--network", &proxy.alone]].concat()).await.refused("cannot read back");
    proxy.set(Conduct::HoldsAnother);
    recovered(&[&rent("2", "new")[..], &["--network", &proxy.alone]].concat()).await.refused("wait for a block");
    assert!(proxy.submitted().is_empty());
    recovered(&rent("1", "rent")).await.refused(&format!("{paid} made an equal payment"));
    recovered(&list).await.refused("--trust-journal");
    assert_eq!(id(&recovered(&[&rent("1", "rent")[..], &["--journal", "a/pay.key.journal"]].concat()).await), paid);
    assert_balance(&network, ann, 1).await;
    assert_balance(&network, bo, 1).await;

    recovered(&rent("2", "new")).await.ok();
    recovered(&[&rent("1", "next rent")[..], &["--trust-journal"]].concat()).await.ok();
    recovered(&rent("1", "rent")).await.refused("made an equal payment");
    // The first journal has missed these two.
    run(&mut on(&network, "a", "a/pay.key", &rent("2", "new"))).await.refused("made an equal payment");
    assert_balance(&network, ann, 4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_machines_that_sign_an_equal_payment_each_report_their_own() {
    let network = Network::launch(plan(1)).await;
    let proxy = Proxy::start(&network).await;
    for (label, more) in [("ann", &[][..]), ("bo", &["--reference", "rent"])] {
        let to = network.stranger(label, 0);
        proxy.set(Conduct::Swallows(None));
        let sending = spawn(send(&network, to, 1, more).args(["--network", &proxy.alone]));
        let lost = wait_for("the transaction to be sent", async || proxy.submitted().pop()).await;
        sending.end_with(Signal::KILL).await;

        // It takes the same nonce. The height is named, as a random one would be the first's once in a long while.
        let (address, height) = (to.to_string(), (lost.last_valid_height.unwrap() + 1).to_string());
        let equal = [&["send", "--to", &address, "--amount", "1", "--valid-until", &height], more].concat();
        let theirs = id(&run(&mut on(&network, "b", "b/pay.key", &equal)).await);
        let ours = run(&mut send(&network, to, 1, more)).await;
        if more.is_empty() {
            assert_ne!(id(&ours), theirs);
            assert_balance(&network, to, 2).await;
        } else {
            ours.refused(&format!("{theirs} made an equal payment"));
            assert_balance(&network, to, 1).await;
        }
    }
}
