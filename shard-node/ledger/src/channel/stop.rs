//! The stop: over a third of the power pauses a channel, a lie freezes it, and over two thirds open it again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, ChannelState, Event, Hash, Lie, LightClient, Resumption, ShardId};

use crate::draft::Draft;
use crate::entry::ordered_map;
use crate::{ChannelVoteError, Key, State, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Stop {
    /// The block that stopped the channel. `None` while it is open.
    pub since: Option<u64>,
    /// What froze it.
    pub lie: Option<Lie>,
    /// No lie in a header up to this height freezes it.
    forgiven_height: u64,
    /// Each member's latest vote since the channel last stopped or opened.
    #[borsh(deserialize_with = "ordered_map")]
    ballots: BTreeMap<Address, Ballot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Ballot {
    Pause,
    Resume { terms: Hash, forgiven_height: u64 },
}

/// The power behind the votes that stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChannelVotes {
    pub pause: u64,
    /// For the terms that have the most.
    pub resume: u64,
}

impl State {
    pub fn channel_state(&self, counterparty: ShardId) -> ChannelState {
        match self.stop(counterparty) {
            Some(Stop { lie: Some(_), .. }) => ChannelState::Frozen,
            Some(Stop { since: Some(_), .. }) => ChannelState::Paused,
            _ => ChannelState::Open,
        }
    }

    pub fn channel_votes(&self, counterparty: ShardId) -> ChannelVotes {
        let (mut pause, mut by_terms) = (0, BTreeMap::new());
        for (ballot, power) in self.ballots(counterparty) {
            match ballot {
                Ballot::Pause => pause += power,
                Ballot::Resume { terms, .. } => *by_terms.entry(terms).or_insert(0) += power,
            }
        }
        ChannelVotes { pause, resume: by_terms.into_values().max().unwrap_or(0) }
    }

    pub fn ballot(&self, counterparty: ShardId, voter: &Address) -> Option<Ballot> {
        self.stop(counterparty)?.ballots.get(voter).copied()
    }

    fn ballots(&self, counterparty: ShardId) -> impl Iterator<Item = (Ballot, u64)> {
        let ballots = self.stop(counterparty).into_iter().flat_map(|stop| &stop.ballots);
        ballots.filter_map(|(voter, ballot)| Some((*ballot, self.set().member(voter)?.power)))
    }

    /// Whether a lie in a header of this height stops the channel.
    pub(super) fn freezes_at(&self, counterparty: ShardId, height: u64) -> bool {
        let forgiven = self.stop(counterparty).map(|stop| stop.forgiven_height).filter(|height| *height > 0);
        self.flow(counterparty).is_some() && forgiven.is_none_or(|forgiven| height > forgiven)
    }

    pub(crate) fn check_channel_vote(
        &self,
        voter: Address,
        counterparty: ShardId,
        generation: Option<u64>,
    ) -> Result<(), ChannelVoteError> {
        let position = self.position(counterparty).ok_or(ChannelVoteError::NoChannel(counterparty))?;
        self.set().member(&voter).ok_or(ChannelVoteError::NoSeat(voter))?;
        match generation {
            Some(voted) if voted <= position.generation() || position.flow.is_none() => {
                Err(ChannelVoteError::OldGeneration { voted, current: position.generation() })
            }
            _ => Ok(()),
        }
    }
}

impl Draft {
    pub(crate) fn vote_to_pause(&mut self, voter: Address, counterparty: ShardId) {
        self.cast(voter, counterparty, Ballot::Pause);
        let is_carried = self.state.channel_votes(counterparty).pause >= self.state.set().honest_power();
        if is_carried && self.state.channel_state(counterparty) == ChannelState::Open {
            self.stop_channel(counterparty, None);
        }
    }

    /// On an open channel, this also takes back the voter's vote to pause it.
    pub(crate) fn vote_to_resume(&mut self, voter: Address, resumption: &Resumption) {
        let &Resumption { counterparty, forgiven_height, ref trusted_set, generation } = resumption;
        let ours = resumption.terms();
        self.cast(voter, counterparty, Ballot::Resume { terms: ours, forgiven_height });
        let agreeing = self.state.ballots(counterparty).filter_map(|(ballot, power)| match ballot {
            Ballot::Resume { terms, forgiven_height } if terms == ours => Some((forgiven_height, power)),
            _ => None,
        });
        let mut heights: Vec<(u64, u64)> = agreeing.collect();
        if heights.iter().map(|(_, power)| power).sum::<u64>() < self.state.set().quorum_power() {
            return;
        }
        // The highest that over a third vouch for, so that a minority can neither raise it nor lower it.
        heights.sort_by_key(|&(height, _)| Reverse(height));
        let (mut vouching, needed) = (0, self.state.set().honest_power());
        let vouched = heights.into_iter().find(|(_, power)| {
            vouching += power;
            vouching >= needed
        });
        let vouched = vouched.expect("a quorum is over a third").0;

        self.update_stop(counterparty, |stop| {
            let earlier = if trusted_set.is_some() { 0 } else { stop.forgiven_height };
            *stop = Stop { forgiven_height: vouched.max(earlier), ..Stop::default() };
        });
        if let Some(set) = trusted_set {
            self.trust_by_vote(counterparty, LightClient::trusting(counterparty, set.clone()));
        }
        if let Some(generation) = generation {
            self.begin_generation(counterparty, generation);
        }
        self.events.push(Event::ChannelResumed { counterparty });
    }

    pub(crate) fn trust_by_vote(&mut self, counterparty: ShardId, trust: LightClient) {
        if self.state.trust(counterparty).map(|old| old.set().id()) != Some(trust.set().id()) {
            self.put(Key::TrustVote, Value::Number(self.height));
        }
        self.put(Key::Trust(counterparty), Value::Trust(Arc::new(trust)));
    }

    pub(super) fn stop_channel(&mut self, counterparty: ShardId, lie: Option<Lie>) {
        let since = Some(self.height);
        self.update_stop(counterparty, |stop| (stop.since, stop.lie, stop.ballots) = (since, lie, BTreeMap::new()));
        self.events.push(Event::ChannelStopped { counterparty, lie });
    }

    fn cast(&mut self, voter: Address, counterparty: ShardId, ballot: Ballot) {
        let set = self.state.set().clone();
        self.update_stop(counterparty, |stop| {
            stop.ballots.retain(|voter, _| set.member(voter).is_some());
            stop.ballots.insert(voter, ballot);
        });
    }

    fn update_stop(&mut self, counterparty: ShardId, change: impl FnOnce(&mut Stop)) {
        let mut stop = self.state.stop(counterparty).cloned().unwrap_or_default();
        change(&mut stop);
        self.put(Key::Stop(counterparty), Value::Stop(Arc::new(stop)));
    }
}
