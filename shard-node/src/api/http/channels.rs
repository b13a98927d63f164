//! This shard's end of each channel.

use axum::Json;
use axum::extract::State;
use neurochain_shared::{Amount, ChannelState, Total};
use serde::Serialize;
use utoipa::ToSchema;

use super::answer::{NoQuery, Node};

#[derive(Serialize, ToSchema)]
pub struct Channels {
    channels: Vec<Channel>,
}

#[derive(Serialize, ToSchema)]
struct Channel {
    peer: u32,
    /// Sent, and not yet acknowledged.
    outstanding_packets: u64,
    /// The sequence of the last packet to the peer.
    sent: u64,
    /// The sequence of the last packet from the peer.
    received: u64,
    /// How many of the last packets received are not acknowledged, because they are above the limit.
    withheld: u64,
    #[schema(value_type = String)]
    locked: Amount,
    oldest_lock_height: Option<u64>,
    /// Ever committed from this shard to the peer.
    #[schema(value_type = String)]
    committed_total: Total,
    /// Ever credited here from the peer.
    #[schema(value_type = String)]
    credited_total: Total,
    /// Ever refunded here on the way to the peer.
    #[schema(value_type = String)]
    refunded_total: Total,
    /// Of this shard's end: `open`, `paused` or `frozen`.
    #[schema(value_type = String)]
    state: ChannelState,
    /// On what this shard sends to the peer. Null while it knows of none.
    #[schema(value_type = Option<String>)]
    limit: Option<Amount>,
    /// What is left of `limit`.
    #[schema(value_type = Option<String>)]
    available: Option<Amount>,
    /// On what the peer sends here. Null under protocol version 1.
    #[schema(value_type = Option<String>)]
    incoming_limit: Option<Amount>,
    #[schema(value_type = Option<String>)]
    incoming_available: Option<Amount>,
    /// The lifetime total that the peer may lock for this shard.
    #[schema(value_type = String)]
    grant: Total,
    /// The peer's highest grant that has arrived.
    #[schema(value_type = String)]
    granted: Total,
    /// The block that paused or froze it.
    stopped_height: Option<u64>,
    /// The peer's lie, if it is frozen.
    freeze_cause: Option<String>,
    /// It rises each time that this end realigns.
    generation: u64,
    /// This end has realigned, and the peer has yet to say where its packets go on.
    awaits_restatement: bool,
    votes: ChannelVotes,
}

/// The power behind the votes that stand, and the least that carries each.
#[derive(Serialize, ToSchema)]
struct ChannelVotes {
    #[schema(value_type = String)]
    pause: Amount,
    #[schema(value_type = String)]
    pause_needed: Amount,
    /// For the terms that have the most.
    #[schema(value_type = String)]
    resume: Amount,
    #[schema(value_type = String)]
    resume_needed: Amount,
}

/// The channel to each other shard
#[utoipa::path(get, path = "/api/v1/channels", tag = "chain", responses((status = 200, description = "By peer", body = Channels)))]
pub async fn channels(State(backend): Node, _: NoQuery) -> Json<Channels> {
    let state = &backend.view().state;
    let channels = state.channel_summaries().map(|channel| {
        let peer = channel.counterparty;
        let (outgoing, incoming) = (state.outgoing_allowance(peer), state.incoming_allowance(peer));
        let (stop, votes) = (state.stop(peer), state.channel_votes(peer));
        let position = state.position(peer).unwrap_or_default();
        let flow = position.flow.unwrap_or_default();
        Channel {
            peer,
            outstanding_packets: channel.outstanding_packets,
            sent: position.acknowledged + channel.outstanding_packets,
            received: position.received,
            withheld: if flow.awaits_restatement { 0 } else { flow.withheld },
            locked: channel.locked,
            oldest_lock_height: channel.oldest_lock_height,
            committed_total: channel.committed_total,
            credited_total: channel.credited_total,
            refunded_total: channel.refunded_total,
            state: state.channel_state(peer),
            limit: outgoing.map(|allowance| allowance.limit),
            available: outgoing.map(|allowance| allowance.available),
            incoming_limit: incoming.map(|allowance| allowance.limit),
            incoming_available: incoming.map(|allowance| allowance.available),
            grant: state.grant_for(peer).map_or(Total(0), |grant| grant.total),
            granted: flow.granted,
            stopped_height: stop.and_then(|stop| stop.since),
            freeze_cause: stop.and_then(|stop| stop.lie).map(|lie| lie.to_string()),
            generation: flow.generation,
            awaits_restatement: flow.awaits_restatement,
            votes: ChannelVotes {
                pause: Amount(votes.pause),
                pause_needed: Amount(state.set().honest_power()),
                resume: Amount(votes.resume),
                resume_needed: Amount(state.set().quorum_power()),
            },
        }
    });
    Json(Channels { channels: channels.collect() })
}
