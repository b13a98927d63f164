//! What clients must not use up on the host: open files, and room for logs.

use std::fs::{self, File};
use std::process::Stdio;

use neurochain_shared::Amount;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::{DESTINATION, SOURCE};
use crate::harness::{Background, Network, Plan, run, wait_until};

/// The binary, under a limit on open files that it cannot raise.
fn with_files(limit: usize, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -n {limit} && exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_neurochain")]);
    command.args(arguments).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn connect(url: &str) -> TcpStream {
    TcpStream::connect(url.trim_start_matches("http://")).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_take_neither_the_files_nor_the_log_of_a_node_or_a_relayer() {
    let network = Network::prepare(Plan::new(2, 1).pace(100, 100).parameters(|it| it.relay_timeout_blocks = 500)).await;
    // It then writes a snapshot and starts new log files every 16 blocks.
    network.edit_config(SOURCE, |settings| settings.sync_history_blocks = Some(16));
    let (node, relayer_url) = (network.node(SOURCE), &network.layout().relayer.http);
    let as_node = ["node", "--home", network.home(SOURCE)];
    let (network_file, listen) =
        (network.layout().network.to_str().unwrap(), relayer_url.trim_start_matches("http://"));
    let as_relayer = ["relayer", "--network", network_file, "--http-listen", listen];
    run(&mut with_files(32, &as_node)).await.refused("raise `ulimit -n`");

    // A node keeps more files for itself the more cores it has.
    let limit = 104 + 5 * std::thread::available_parallelism().unwrap().get().min(64);
    let log = network.dir().join("limited.log");
    let log_file = File::create(&log).unwrap();
    let _running = [(limit, &as_node[..]), (48, &as_relayer[..])].map(|(limit, arguments)| {
        Background::spawn(with_files(limit, arguments).stderr(log_file.try_clone().unwrap()))
    });
    network.wait_for_status(SOURCE, "ok").await;
    wait_until("the relayer", async || network.try_get("relayer", "/health").await.is_some()).await;
    let mut idle = Vec::new();
    for url in [&node.grpc, &node.http, relayer_url] {
        for _ in 0..limit {
            idle.push(connect(url).await);
        }
    }

    // Answers to pings that were never sent, and then a frame that ends the connection.
    let mut noisy = connect(&node.grpc).await;
    let pong = [&[0, 0, 8, 6, 1, 0, 0, 0, 0][..], b"unwanted"].concat();
    let frames = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"[..], &pong.repeat(1_000), &[0; 9]];
    noisy.write_all(&frames.concat()).await.unwrap();
    let _ = noisy.read_to_end(&mut Vec::new()).await;

    // The relayer needs a new connection to reach this node.
    network.start(DESTINATION).await;
    let payment = network.send(&network.user(0, 0), network.stranger("recipient", 1), Amount(7)).await;
    let path = format!("/api/v1/transactions/{}", payment.id());
    wait_until("the credit", async || network.get(SOURCE, &path).await["state"] == "credited").await;
    network.wait_for_blocks(SOURCE, 17).await;
    let log = fs::read_to_string(log).unwrap();
    assert!(log.lines().count() < 100 && !log.contains("Too many open files"), "{log}");
    assert_eq!(log.matches("raise `ulimit -n`").count(), 2, "{log}");
}
