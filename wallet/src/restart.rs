//! How a network's shards stand to a restart, on their nodes' word.

use std::collections::BTreeMap;

use neurochain_proto::restarts_client::RestartsClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{Address, DecodeError, Hash, Restart, RestartProof, ShardId, encode};
use serde::Serialize;

use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::{Client, Error, printable};

/// One shard's vote on another's restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Acceptance {
    pub shard: ShardId,
    pub height: u64,
    pub accepted: bool,
    /// Why the shard refuses every vote for it.
    pub objection: Option<String>,
    /// False while the shard's protocol version has no such vote.
    pub takes_votes: bool,
    pub voted_power: u64,
    pub total_power: u64,
    /// The members that have not voted for it.
    pub awaited: Vec<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RestartProgress {
    NotRunning,
    /// The new set has decided a block.
    Running,
    /// A node has reached this height without the restart.
    Undoes(u64),
}

/// A shard's own last restart, and the last that it has accepted of each counterparty.
pub(crate) type LastRestarts = BTreeMap<ShardId, LastRestart>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LastRestart {
    pub height: u64,
    pub hash: Hash,
}

impl Client {
    /// As the furthest node of `shard` sees it, since one that is behind may lack the reason to refuse.
    pub async fn acceptance(&self, shard: ShardId, proof: &RestartProof) -> Result<Acceptance, Error> {
        let question = |node: Node| async move {
            let request = pb::CheckRestartRequest { proof: encode(proof) };
            match answer(RestartsClient::new(node.connection()).check_restart(request)).await {
                Err(fault) if is_unimplemented(&fault) => Err(Fault::KnowsNoRestarts),
                response => Ok(Acceptance::read(shard, response?)?),
            }
        };
        let answers = self.endpoints(shard)?.ask_all(question, |answer| answer.accepted).await?;
        Ok(answers.into_iter().max_by_key(|answer| answer.height).expect("there is an answer"))
    }

    /// The most that any node of the restart's own shard says.
    pub async fn restart_progress(&self, restart: &Restart) -> Result<RestartProgress, Error> {
        let (shard, height) = (restart.domain.shard, restart.height());
        let question = |node: Node| async move {
            let decided = node.status().await?.height;
            let last = last_restarts(node.connection()).await?.remove(&shard);
            Ok(match last.is_some_and(|last| last.height > height || last.hash == restart.hash()) {
                true if decided > height => RestartProgress::Running,
                false if decided >= height => RestartProgress::Undoes(decided),
                _ => RestartProgress::NotRunning,
            })
        };
        let answers = self.endpoints(shard)?.ask_all(question, |_| false).await?;
        Ok(answers.into_iter().max().expect("there is an answer"))
    }

    /// Whether `restarted` has run a restart that `counterparty` has yet to accept.
    pub(crate) async fn awaits_vote(&self, restarted: ShardId, counterparty: ShardId) -> bool {
        let Some(ours) = self.genesis().restarts_of(restarted).pop() else { return false };
        let Ok(endpoints) = self.endpoints(counterparty) else { return false };
        let theirs = endpoints.ask(|node| last_restarts(node.connection())).await;
        theirs.is_ok_and(|theirs| theirs.get(&restarted).is_none_or(|accepted| accepted.height < ours.height()))
    }
}

pub(crate) async fn last_restarts(connection: Channel) -> Result<LastRestarts, Fault> {
    let restarts = match answer(RestartsClient::new(connection).get_restarts(pb::GetRestartsRequest {})).await {
        Err(fault) if is_unimplemented(&fault) => Vec::new(),
        response => response?.restarts,
    };
    let read = |pb::LastRestart { shard, height, hash }| {
        Ok((shard, LastRestart { height, hash: Hash::try_from(hash.as_slice())? }))
    };
    restarts.into_iter().map(read).collect()
}

/// As by a node of release 0.1.0, which has run and accepted none.
fn is_unimplemented(fault: &Fault) -> bool {
    matches!(fault, Fault::Rpc(status) if status.code() == tonic::Code::Unimplemented)
}

impl Acceptance {
    fn read(shard: ShardId, response: pb::CheckRestartResponse) -> Result<Self, DecodeError> {
        let pb::CheckRestartResponse { height, accepted, objection, takes_votes, voters } = response;
        let power = |all: bool| {
            let counted = voters.iter().filter(|voter| all || voter.has_voted);
            counted.fold(0, |sum: u64, voter| sum.saturating_add(voter.voting_power))
        };
        let awaited = voters.iter().filter(|voter| !voter.has_voted);
        Ok(Self {
            shard,
            height,
            accepted,
            objection: (!objection.is_empty()).then(|| printable(&format!("{objection:.300}"))),
            takes_votes,
            voted_power: power(false),
            total_power: power(true),
            awaited: awaited.map(|voter| voter.address.parse().map_err(DecodeError::new)).collect::<Result<_, _>>()?,
        })
    }
}
