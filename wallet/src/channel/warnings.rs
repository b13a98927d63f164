//! Whether a transfer to another shard is likely to come back, which would cost its fee.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use neurochain_shared::limits::MAX_BACKLOG_PACKETS;
use neurochain_shared::{Address, NodeStatus, Output, ShardId};
use tokio::time::{Instant, sleep, timeout};

use crate::{Client, printable};

/// A working channel acknowledges a packet well within this.
pub(super) const WATCH_TIME: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the channel from shard {from} to shard {to} is not moving: {symptom}")]
pub struct ChannelWarning {
    pub from: ShardId,
    pub to: ShardId,
    pub symptom: String,
}

impl Client {
    /// On the nodes' word. A channel with nothing outstanding shows no sign of a missing relayer.
    pub async fn channel_warnings(&self, sender: Address, outputs: &[Output]) -> Vec<ChannelWarning> {
        let from = self.shard_of(sender);
        let destinations: BTreeSet<_> = outputs.iter().map(|output| self.shard_of(output.to)).collect();
        let check = |to| async move {
            let (down, unaccepted, stopped_here, stopped_there, stuck) = tokio::join!(
                self.destination_symptom(to),
                self.restart_symptom(from, to),
                self.stop_symptom(from, to),
                self.stop_symptom(to, from),
                self.backlog_symptom(from, to)
            );
            Some(ChannelWarning {
                from,
                to,
                symptom: stopped_here.or(stopped_there).or(down).or(unaccepted).or(stuck)?,
            })
        };
        join_all(destinations.into_iter().filter(|to| *to != from).map(check)).await.into_iter().flatten().collect()
    }

    async fn destination_symptom(&self, to: ShardId) -> Option<String> {
        let question =
            |node: crate::endpoints::Node| async move { Ok(NodeStatus::from(node.status().await?.status.as_str())) };
        match timeout(WATCH_TIME, self.endpoints(to).ok()?.ask_all(question, |status| *status == NodeStatus::Ok)).await
        {
            Ok(Ok(states)) if states.contains(&NodeStatus::Ok) => None,
            Ok(Ok(states)) => Some(format!("shard {to} is {:.20}", printable(states[0].as_str()))),
            _ => Some(format!("no node of shard {to} answers")),
        }
    }

    async fn restart_symptom(&self, from: ShardId, to: ShardId) -> Option<String> {
        for (restarted, counterparty) in [(from, to), (to, from)] {
            if timeout(WATCH_TIME, self.awaits_vote(restarted, counterparty)).await == Ok(true) {
                return Some(format!("shard {counterparty} has not yet accepted the restart of shard {restarted}"));
            }
        }
        None
    }

    async fn stop_symptom(&self, shard: ShardId, peer: ShardId) -> Option<String> {
        let end = timeout(WATCH_TIME, self.channel_ends(shard)).await.ok()?.ok()?.remove(&peer)?;
        let stop = end.is_stopped().then(|| format!("shard {shard} has {} it", end.state));
        stop.or_else(|| end.awaits_restatement().then(|| "it is being realigned".into()))
    }

    async fn backlog_symptom(&self, from: ShardId, to: ShardId) -> Option<String> {
        let deadline = Instant::now() + WATCH_TIME;
        let mut before = self.shard_report(from).await.ok()?.channel(to);
        while before.outstanding_packets > 0 {
            if before.outstanding_packets >= MAX_BACKLOG_PACKETS {
                return Some("its backlog is full, so new transfers are refunded at once".into());
            }
            if self.is_stepped() {
                break;
            }
            if Instant::now() > deadline {
                return Some("earlier transfers are still unanswered, so the relayer may be down".into());
            }
            sleep(POLL_INTERVAL).await;
            let now = self.shard_report(from).await.ok()?.channel(to);
            if now.outstanding_packets < before.outstanding_packets || now.committed_total > before.committed_total {
                break;
            }
            before = now;
        }
        None
    }
}
