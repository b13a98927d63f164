//! One shard's end of a channel, as one node reports it.

use std::collections::BTreeMap;

use neurochain_proto as pb;
use neurochain_proto::relay_client::RelayClient;
use neurochain_shared::{Allowance, Amount, ChannelState, DecodeError, Hash, NodeStatus, SetId, ShardId, Total, wire};
use serde::Serialize;

use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::{Client, Error, printable};

#[derive(Clone, Debug, Default)]
pub(crate) struct ChannelEnd {
    pub shard: ShardId,
    pub height: u64,
    pub time_ms: u64,
    pub is_ok: bool,
    pub state: ChannelState,
    pub stopped_height: Option<u64>,
    pub freeze_cause: Option<String>,
    pub may_be_rollback: bool,
    pub peer_forked: bool,
    pub votes: ChannelVotes,
    pub outgoing: Option<Allowance>,
    /// `None` under protocol version 1.
    pub incoming: Option<Allowance>,
    pub outstanding_packets: u64,
    /// By sequence. Empty unless the node was asked for them.
    pub outstanding_hashes: BTreeMap<u64, Hash>,
    pub locked: Amount,
    pub committed_total: Total,
    pub credited_total: Total,
    /// `None` from a node of release 0.1.0.
    pub progress: Option<Progress>,
}

/// The power behind the votes that stand, and the least that carries each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ChannelVotes {
    pub pause: Amount,
    pub pause_needed: Amount,
    /// For the terms that have the most.
    pub resume: Amount,
    pub resume_needed: Amount,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    pub sent: u64,
    pub received: u64,
    pub received_hash: Option<Hash>,
    pub withheld: u64,
    pub generation: u64,
    pub awaits_restatement: bool,
    pub grant: Total,
    pub granted: Total,
    pub own_set: SetId,
    pub trusted_set: SetId,
}

impl ChannelEnd {
    /// By peer.
    pub fn all_of(status: &pb::GetStatusResponse) -> Result<BTreeMap<ShardId, Self>, DecodeError> {
        status.channels.iter().map(|channel| Ok((channel.peer, Self::read(status, channel)?))).collect()
    }

    fn read(status: &pb::GetStatusResponse, channel: &pb::ChannelSummary) -> Result<Self, DecodeError> {
        let allowance = |limit: Option<u64>, available: Option<u64>| {
            Some(Allowance { limit: Amount(limit?), available: Amount(available?) })
        };
        let (votes, cause) = (channel.votes.unwrap_or_default(), &channel.freeze_cause);
        Ok(Self {
            shard: status.shard,
            height: status.height,
            time_ms: status.block_time_ms,
            is_ok: status.status == NodeStatus::Ok.as_str(),
            state: channel.state().into(),
            stopped_height: channel.stopped_height,
            freeze_cause: (!cause.is_empty()).then(|| printable(&format!("{cause:.300}"))),
            may_be_rollback: channel.may_be_rollback,
            peer_forked: channel.peer_forked,
            votes: ChannelVotes {
                pause: Amount(votes.pause),
                pause_needed: Amount(votes.pause_needed),
                resume: Amount(votes.resume),
                resume_needed: Amount(votes.resume_needed),
            },
            outgoing: allowance(channel.limit, channel.available),
            incoming: allowance(channel.incoming_limit, channel.incoming_available),
            outstanding_packets: channel.outstanding_packets,
            outstanding_hashes: BTreeMap::new(),
            locked: Amount(channel.locked),
            committed_total: wire::total("committed_total", &channel.committed_total)?,
            credited_total: wire::total("credited_total", &channel.credited_total)?,
            progress: channel.progress.as_ref().map(Progress::read).transpose()?,
        })
    }

    pub fn is_stopped(&self) -> bool {
        self.state != ChannelState::Open
    }

    pub fn is_at_version_1(&self) -> bool {
        self.incoming.is_none()
    }

    pub fn generation(&self) -> u64 {
        self.progress.map_or(0, |progress| progress.generation)
    }

    pub fn awaits_restatement(&self) -> bool {
        self.progress.is_some_and(|progress| progress.awaits_restatement)
    }

    /// It has begun a generation and has no grant in it yet, so it locks nothing.
    pub fn is_realigning(&self) -> bool {
        self.progress.is_some_and(|progress| progress.generation > 0 && progress.granted == Total(0))
    }
}

impl Progress {
    fn read(progress: &pb::ChannelProgress) -> Result<Self, DecodeError> {
        let set = |field, set: Option<&pb::SetId>| {
            let set = wire::required(field, set)?;
            Ok::<_, DecodeError>(SetId { number: set.number, hash: set.hash.as_slice().try_into()? })
        };
        Ok(Self {
            sent: progress.sent,
            received: progress.received,
            received_hash: progress.received_hash.as_slice().try_into().ok(),
            withheld: progress.withheld,
            generation: progress.generation,
            awaits_restatement: progress.awaits_restatement,
            grant: wire::total("grant", &progress.grant)?,
            granted: wire::total("granted", &progress.granted)?,
            own_set: set("own_set", progress.own_set.as_ref())?,
            trusted_set: set("trusted_set", progress.trusted_set.as_ref())?,
        })
    }
}

pub(crate) fn outstanding_hashes(channel: &pb::GetChannelResponse) -> BTreeMap<u64, Hash> {
    let acknowledged = channel.position.as_ref().map_or(0, |position| position.acknowledged);
    let hashes = (acknowledged..=u64::MAX).skip(1).zip(&channel.outstanding_hashes);
    hashes.filter_map(|(sequence, hash)| Some((sequence, hash.as_slice().try_into().ok()?))).collect()
}

impl Client {
    /// By peer, from a healthy node if there is one, and of those the highest.
    pub(super) async fn channel_ends(&self, shard: ShardId) -> Result<BTreeMap<ShardId, ChannelEnd>, Error> {
        let question = |node: Node| async move { Ok(ChannelEnd::all_of(&node.status().await?)?) };
        let rank = |ends: &BTreeMap<_, ChannelEnd>| ends.values().next().map(|end| (end.is_ok, end.height));
        let answers = self.endpoints(shard)?.ask_all(question, |_| true).await?;
        Ok(answers.into_iter().max_by_key(rank).expect("there is an answer"))
    }

    /// One end, with its hashes and its voters.
    pub(super) async fn whole_channel_end(
        &self,
        shard: ShardId,
        peer: ShardId,
    ) -> Result<(ChannelEnd, Vec<pb::ChannelVoter>), Error> {
        self.endpoints(peer)?;
        let question = |node: Node| async move {
            let end = ChannelEnd::all_of(&node.status().await?)?.remove(&peer);
            let mut end = end.ok_or_else(|| DecodeError(format!("it has no channel with shard {peer}")))?;
            let channel =
                answer(RelayClient::new(node.connection()).get_channel(pb::GetChannelRequest { peer })).await?;
            end.outstanding_hashes = outstanding_hashes(&channel);
            Ok::<_, Fault>((end, channel.voters))
        };
        let answers = self.endpoints(shard)?.ask_all(question, |(end, _)| end.is_ok).await?;
        Ok(answers.into_iter().max_by_key(|(end, _)| (end.is_ok, end.height)).expect("there is an answer"))
    }
}
