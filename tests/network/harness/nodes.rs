//! Judging and handling one node.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Network, wait_for, wait_until};

/// A pace under which a shard makes a block only when it is given work, so that a test chooses its heights.
pub const NEVER_MS: u32 = 3_600_000;

pub fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

impl Network {
    pub fn home(&self, name: &str) -> &str {
        self.node(name).home.to_str().unwrap()
    }

    /// The validator of a shard's genesis set that proposes in round 0 of a height, and then the others.
    pub fn proposer_first(&self, shard: u32, height: u64) -> Vec<&str> {
        let set = self.genesis().validator_set(shard).unwrap();
        let mut nodes: Vec<_> =
            self.layout().nodes_of(shard).filter(|node| set.member(&node.address).is_some()).collect();
        nodes.sort_by_key(|node| node.address != set.proposer(height, 0).address);
        nodes.into_iter().map(|node| node.name.as_str()).collect()
    }

    /// Returns the body of `/health`, whose HTTP status must fit.
    pub async fn wait_for_status(&self, name: &str, status: &str) -> Value {
        let told = async || self.try_get(name, "/health").await.filter(|reply| reply.json["status"] == status);
        let reply = wait_for(&format!("{name} to be {status}"), told).await;
        assert_eq!(reply.status, if status == "ok" { 200 } else { 503 });
        reply.json
    }

    pub async fn wait_until_whole(&self, name: &str) {
        let is_whole = async || self.health(name).await["gaps"].as_array().is_some_and(Vec::is_empty);
        wait_until(&format!("{name} to fill its gaps"), is_whole).await;
    }

    pub async fn wait_for_blocks(&self, name: &str, blocks: u64) {
        self.wait_for_height(name, self.height(name).await + blocks).await;
    }

    /// The entry of `subject` in the validators that `name` lists.
    pub async fn validator_entry(&self, name: &str, subject: &str) -> Value {
        let (list, address) = (self.get(name, "/api/v1/validators").await, self.node(subject).address.to_string());
        let entry = list["validators"].as_array().unwrap().iter().find(|entry| entry["address"] == *address);
        entry.cloned().unwrap_or_default()
    }

    /// The sample for `subject` of a metric that `name` serves.
    pub async fn validator_metric(&self, name: &str, metric: &str, subject: &str) -> Option<u64> {
        let (text, address) = (self.try_get(name, "/metrics").await?.text, self.node(subject).address.to_string());
        let line = text.lines().find(|line| line.starts_with(&format!("{metric}{{")) && line.contains(&address))?;
        line.rsplit(' ').next()?.parse().ok()
    }

    /// Waits until the chain records precommits of the node that it must have cast after this call.
    pub async fn wait_until_voting(&self, name: &str) {
        let votes = async || self.validator_entry(name, name).await["votes"].as_u64().unwrap();
        self.wait_for_blocks(name, 2).await;
        let before = votes().await;
        wait_until(&format!("{name} to vote"), async || votes().await > before).await;
    }

    pub async fn assert_no_double_signing(&self, shard: u32) {
        for node in self.running(shard) {
            assert!(!self.log(&node.name).contains("conflicting votes"), "{} saw double signing", node.name);
            assert_eq!(self.get(&node.name, "/api/v1/slashing/history").await["slashes"], serde_json::json!([]));
        }
    }
}
