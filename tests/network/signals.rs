//! What a service manager does to a node and a relayer: signals, and logs that nobody reads.

use std::io::{PipeReader, PipeWriter, Read, Write};

use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Background, Network, Plan, http_get, wait_until};

const NODE: &str = "shard-0-node-0";

fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The next write to it blocks.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    while writer.write(b"\n").is_ok() {}
    ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

async fn wait_for_blocks(network: &Network, blocks: u64) {
    let height = async || network.try_get(NODE, "/health").await.and_then(|reply| reply.json["height"].as_u64());
    let first = height().await.unwrap_or(0);
    wait_until("more blocks", async || height().await >= Some(first + blocks)).await;
}

#[tokio::test]
async fn a_node_and_a_relayer_outlive_a_hangup_and_the_user_signals() {
    let network = Network::launch(Plan::new(2, 1).pace(20, 50)).await;
    for name in ["relayer", NODE] {
        let pid = network.pid(name).unwrap();
        for (signal, line) in [(Signal::HUP, "SIGHUP"), (Signal::USR1, "SIGUSR1"), (Signal::USR2, "SIGUSR2")] {
            send(pid, signal);
            network.wait_for_log(name, line).await;
        }
        wait_for_blocks(&network, 2).await;
        send(pid, Signal::TERM);
        assert!(network.exit_of(name).await.success());
    }
}

#[tokio::test]
async fn with_logs_that_nobody_reads_a_node_and_a_relayer_work_fail_and_stop() {
    let network = Network::prepare(Plan::new(2, 1).pace(0, 0)).await;
    let (_reader, pipe) = full_pipe();
    let spawn = |arguments: &[&str]| {
        Background::spawn(network.command(arguments).env("RUST_LOG", "debug").stderr(pipe.try_clone().unwrap()))
    };
    let node = spawn(&["node", "--home", network.home(NODE)]);
    wait_for_blocks(&network, 3).await;

    // The port of a node that is not running.
    let free = &network.node("shard-1-node-0").http;
    let relayer = spawn(&["relayer", "--http-listen", free.trim_start_matches("http://")]);
    wait_until("the relayer to answer", async || http_get(&format!("{free}/health")).await.is_some()).await;
    assert_eq!(spawn(&["node", "--home", network.home(NODE)]).exit().await.code(), Some(1));
    for process in [node, relayer] {
        assert!(process.end_with(Signal::TERM).await.success());
    }
}

#[tokio::test]
async fn a_reader_that_comes_back_gets_the_lines_that_waited_and_the_last_one() {
    let network = Network::prepare(Plan::new(1, 1).pace(0, 10)).await;
    let (mut reader, pipe) = full_pipe();
    let node = Background::spawn(network.command(&["node", "--home", network.home(NODE)]).stderr(pipe));
    wait_for_blocks(&network, 2).await;
    let reading = std::thread::spawn(move || {
        let mut log = String::new();
        reader.read_to_string(&mut log).map(|_| log)
    });
    assert!(node.end_with(Signal::TERM).await.success());
    let log = reading.join().unwrap().unwrap();
    assert!(log.contains("running shard 0") && log.ends_with("stopped\n"), "{}", log.trim_start());
}
