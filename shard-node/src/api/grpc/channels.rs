//! This shard's end of each channel, as messages.

use neurochain_ledger::{Ballot, ChannelSummary, State};
use neurochain_proto as pb;
use neurochain_proto::channel_voter::Vote;
use neurochain_shared::{Lie, SetId, ShardId, Total};

pub fn channel_messages(state: &State) -> Vec<pb::ChannelSummary> {
    state.channel_summaries().map(|channel| summary(state, channel)).collect()
}

pub fn voters(state: &State, peer: ShardId) -> Vec<pb::ChannelVoter> {
    let voters = state.set().members().iter().map(|member| pb::ChannelVoter {
        address: member.address.to_string(),
        voting_power: member.power,
        vote: state.ballot(peer, &member.address).map(|ballot| match ballot {
            Ballot::Pause => Vote::Pause(true),
            Ballot::Resume { terms, .. } => Vote::Resume(terms.0.into()),
        }),
    });
    voters.collect()
}

fn summary(state: &State, channel: ChannelSummary) -> pb::ChannelSummary {
    let peer = channel.counterparty;
    let (outgoing, incoming) = (state.outgoing_allowance(peer), state.incoming_allowance(peer));
    let (lie, votes) = (state.stop(peer).and_then(|stop| stop.lie), state.channel_votes(peer));
    pb::ChannelSummary {
        peer,
        outstanding_packets: channel.outstanding_packets,
        locked: channel.locked.0,
        oldest_lock_height: channel.oldest_lock_height,
        committed_total: channel.committed_total.0.to_string(),
        credited_total: channel.credited_total.0.to_string(),
        refunded_total: channel.refunded_total.0.to_string(),
        state: pb::ChannelState::from(state.channel_state(peer)).into(),
        limit: outgoing.map(|allowance| allowance.limit.0),
        available: outgoing.map(|allowance| allowance.available.0),
        incoming_limit: incoming.map(|allowance| allowance.limit.0),
        incoming_available: incoming.map(|allowance| allowance.available.0),
        stopped_height: state.stop(peer).and_then(|stop| stop.since),
        freeze_cause: lie.map(|lie| lie.to_string()).unwrap_or_default(),
        may_be_rollback: lie.is_some_and(Lie::may_be_rollback),
        peer_forked: matches!(lie, Some(Lie::TwoHeaders(_))),
        votes: Some(pb::ChannelVotes {
            pause: votes.pause,
            pause_needed: state.set().honest_power(),
            resume: votes.resume,
            resume_needed: state.set().quorum_power(),
        }),
        progress: progress(state, peer),
    }
}

fn progress(state: &State, peer: ShardId) -> Option<pb::ChannelProgress> {
    let (position, grant) = (state.position(peer)?, state.grant_for(peer));
    let flow = position.flow.unwrap_or_default();
    let set = |SetId { number, hash }| Some(pb::SetId { number, hash: hash.0.into() });
    let last_received = grant.as_ref().and_then(|grant| grant.last_received);
    Some(pb::ChannelProgress {
        sent: state.channel(peer)?.sent,
        received: position.received,
        received_hash: last_received.map(|(_, hash)| hash.0.into()).unwrap_or_default(),
        withheld: if flow.awaits_restatement { 0 } else { flow.withheld },
        generation: flow.generation,
        awaits_restatement: flow.awaits_restatement,
        grant: grant.map_or(Total(0), |grant| grant.total).0.to_string(),
        granted: flow.granted.0.to_string(),
        own_set: set(state.set().id()),
        trusted_set: set(state.trust(peer)?.set().id()),
    })
}
