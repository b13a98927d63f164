//! Who has voted to pause or resume one end of a channel.

use neurochain_proto as pb;
use neurochain_proto::channel_voter::Vote;
use neurochain_shared::{Address, Amount, ChannelState, DecodeError, Hash, Resumption, ShardId, wire};
use serde::Serialize;

use super::{ChannelEnd, ChannelVotes, Objection};
use crate::{Client, Error};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChannelStanding {
    pub shard: ShardId,
    pub peer: ShardId,
    pub height: u64,
    pub state: ChannelState,
    pub freeze_cause: Option<String>,
    pub generation: u64,
    /// The generation has begun here, and the peer has yet to restate what it sent.
    pub awaits_restatement: bool,
    pub own_set_hash: Hash,
    /// Of the peer's set that this shard trusts.
    pub trusted_set_hash: Hash,
    pub votes: ChannelVotes,
    /// Each member of the set.
    pub voters: Vec<ChannelVoter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ChannelVoter {
    pub address: Address,
    pub voting_power: Amount,
    pub vote: Option<ChannelVote>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelVote {
    Pause,
    /// With [`Resumption::terms`].
    Resume(Hash),
}

impl Client {
    /// On the word of the furthest healthy node of `shard`.
    pub async fn channel_standing(&self, shard: ShardId, peer: ShardId) -> Result<ChannelStanding, Error> {
        let (end, voters) = self.votable_end(shard, peer).await?;
        let progress = wire::required("progress", end.progress)?;
        Ok(ChannelStanding {
            shard,
            peer,
            height: end.height,
            state: end.state,
            freeze_cause: end.freeze_cause,
            generation: progress.generation,
            awaits_restatement: progress.awaits_restatement,
            own_set_hash: progress.own_set.hash,
            trusted_set_hash: progress.trusted_set.hash,
            votes: end.votes,
            voters: voters.iter().map(ChannelVoter::read).collect::<Result<_, _>>()?,
        })
    }

    pub(super) async fn votable_end(
        &self,
        shard: ShardId,
        peer: ShardId,
    ) -> Result<(ChannelEnd, Vec<pb::ChannelVoter>), Error> {
        let (end, voters) = self.whole_channel_end(shard, peer).await?;
        if end.is_at_version_1() { Err(Objection::Version1(shard).into()) } else { Ok((end, voters)) }
    }
}

impl ChannelStanding {
    pub fn vote_of(&self, voter: Address) -> Option<ChannelVote> {
        self.voters.iter().find(|member| member.address == voter)?.vote
    }

    /// Whether all that the resumption asks for holds already.
    pub fn has_carried(&self, resumption: &Resumption) -> bool {
        self.state == ChannelState::Open
            && resumption.generation.is_none_or(|generation| generation <= self.generation)
            && resumption.trusted_set.as_ref().is_none_or(|set| set.id().hash == self.trusted_set_hash)
    }
}

impl ChannelVoter {
    fn read(voter: &pb::ChannelVoter) -> Result<Self, DecodeError> {
        let vote = match &voter.vote {
            None => None,
            Some(Vote::Pause(_)) => Some(ChannelVote::Pause),
            Some(Vote::Resume(terms)) => Some(ChannelVote::Resume(terms.as_slice().try_into()?)),
        };
        Ok(Self { address: wire::address("voter", &voter.address)?, voting_power: Amount(voter.voting_power), vote })
    }
}
