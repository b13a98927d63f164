//! What remote signers add to a block: empty blocks with no wait again, once every validator has moved to a signer.

use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, Stdio};

use neurochain_devnet::{ALL, DevnetError, NodeEntry, Program};

use super::BenchError;
use super::trials::Bench;

/// A signer's process, which ends when this drops, or with the benchmark.
pub struct Signer(Child);

impl Drop for Signer {
    fn drop(&mut self) {
        // Both fail only if it has ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Bench<'_> {
    /// The blocks a second, and the signers, without which the network stops.
    pub async fn with_signers(&mut self, program: &Program) -> Result<(f64, Vec<Signer>), BenchError> {
        (self.progress)("moving each validator to a signer");
        self.devnet.stop(ALL).await?;
        let layout = self.devnet.layout();
        let signers = layout.nodes.iter().map(|node| move_to_signer(program, &layout.network, node));
        let signers = tokio::task::block_in_place(|| signers.collect::<Result<_, _>>())?;
        Ok((self.empty_blocks().await?, signers))
    }
}

fn move_to_signer(program: &Program, network: &Path, node: &NodeEntry) -> Result<Signer, BenchError> {
    let (home, key) = (node.home.with_extension("signer"), node.home.join("keys/consensus.key"));
    let run = |home: &Path, words: &str, paths: &[&Path]| {
        let ran = program.command().args(words.split(' ')).args(paths).args(["--json", "--home"]).arg(home).output();
        let ran = ran.map_err(DevnetError::from)?;
        let failed = |_| BenchError::Signer(String::from_utf8_lossy(&ran.stderr).trim().into());
        serde_json::from_slice::<serde_json::Value>(&ran.stdout).map_err(failed)
    };
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let listen = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).map_err(DevnetError::from)?;

    let made = run(&home, &format!("signer init --listen {listen} --no-passphrase --import"), &[&key])?;
    std::fs::remove_file(&key).map_err(DevnetError::from)?;
    let joined = run(&node.home, &format!("init --signer {listen} --signer-key {}", text(&made["key"])), &[])?;
    run(
        &home,
        &format!("signer init --shard {} --nodes {} --network", node.shard, text(&joined["node_key"])),
        &[network],
    )?;
    // The node's journal has all that the key has signed.
    run(&home, "signer sign-from --height 1", &[])?;

    let mut command = program.command();
    command.args(["signer", "--stop-with-stdin", "--home"]).arg(&home).stdin(Stdio::piped()).stderr(Stdio::null());
    Ok(Signer(command.spawn().map_err(DevnetError::from)?))
}
