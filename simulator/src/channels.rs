//! What honest people do to a channel: use up its limit, wait for the refill, and vote on it.

use std::collections::BTreeMap;

use neurochain_shared::{
    Action, Amount, ChannelState, Governed, Output, ProtocolVersion, Resumption, ShardId, Transaction,
};

use super::agenda::Event;
use super::report::{Checked, require};
use super::world::World;

const VALID_BLOCKS: Option<u64> = Some(6);
/// What a large payment leaves for the sender's small ones.
const KEPT: Amount = Amount::from_nro(200_000);
const HOUR_MS: u64 = 3_600_000;
/// Small payments meet the first two.
pub const LIMITS_BPS: [u64; 5] = [1, 3, 100, 500, 500];

impl World {
    pub fn use_a_channel(&mut self) {
        self.agenda.after(self.dice.millis(0..=2_000), Event::Channel);
        let shard = self.any_shard();
        let counterparty = self.any_other_shard(shard);
        match self.dice.index(100) {
            0..30 => self.pay_near_the_limit(shard, counterparty),
            30..50 => self.let_hours_pass(),
            _ if !self.can_vote(shard) => {}
            50..60 => {
                let turnout = self.dice.pick(&[30, 100]);
                self.vote_as_members(shard, Action::Pause(counterparty), turnout);
            }
            60..70 if self.can_vote(counterparty) => {
                let generation = self.generation(shard, counterparty).max(self.generation(counterparty, shard));
                self.resume(shard, counterparty, generation + 1);
            }
            70..76 => {
                let vote = Action::Vote { parameter: Governed::ChannelLimit, value: self.dice.pick(&LIMITS_BPS) };
                self.vote_as_members(shard, vote, 100);
            }
            _ => self.judge.state(shard).counterparties().for_each(|other| self.resume_if_shut(shard, other)),
        }
    }

    pub fn any_other_shard(&mut self, shard: ShardId) -> ShardId {
        self.dice.pick(&self.judge.state(shard).counterparties().collect::<Vec<_>>())
    }

    fn pay_near_the_limit(&mut self, source: ShardId, destination: ShardId) {
        let (sender, to) = (self.any_user(source), self.any_user(destination).address);
        let (state, pays_reserve_fee) = (self.judge.state(source), self.dice.chance(50));
        // A source that knows no grant sends what it likes.
        let allowance = state.outgoing_allowance(destination);
        let allowance = allowance.or(self.judge.state(destination).incoming_allowance(source));
        let room = allowance.map_or(KEPT, |allowance| allowance.room(pays_reserve_fee)).0;
        let amount = Amount(self.dice.pick(&[room / 2, room - room / 50, room, room + 1]).max(1));
        let is_idle = self.wallets.waiting().all(|waiting| waiting.sender != sender.address);
        if is_idle && amount + KEPT <= state.account(&sender.address).balance {
            let tip = Amount(if pays_reserve_fee { amount.0.div_ceil(1_000) } else { 0 });
            self.submit_with_tip(&sender, Action::Pay(vec![Output::new(to, amount)]), VALID_BLOCKS, tip);
        }
    }

    /// Every clock leaps at once, since a bucket takes a day to refill and a run takes a minute.
    fn let_hours_pass(&mut self) {
        let leap_ms = self.dice.pick(&[HOUR_MS / 50, HOUR_MS, 8 * HOUR_MS, 30 * HOUR_MS]);
        tracing::info!("all clocks leap by {leap_ms} ms");
        self.nodes.iter_mut().for_each(|node| node.leapt_ms += leap_ms);
    }

    /// Once the faults have ended, owners open whatever is paused or half realigned.
    pub fn reopen_channels(&mut self) {
        for shard in self.shards().filter(|_| self.healed.is_some()).collect::<Vec<_>>() {
            for counterparty in self.judge.state(shard).counterparties() {
                if !self.is_captured(shard) && !self.is_captured(counterparty) && self.can_vote(shard) {
                    self.resume_if_shut(shard, counterparty);
                }
            }
        }
        self.reopen_after_capture();
    }

    pub fn is_open(&self, shard: ShardId, counterparty: ShardId) -> Checked {
        let state = self.judge.state(shard);
        let position = state.position(counterparty).unwrap_or_default();
        let is_open = position.state == ChannelState::Open && !position.awaits_restatement();
        require!(Liveness, is_open, "shard {shard} stays at {position:?} with shard {counterparty}");
        let held = state.channel(counterparty).map_or(Amount::ZERO, |channel| channel.held());
        require!(Liveness, held == Amount::ZERO, "shard {shard} still holds {held} for shard {counterparty}");
        Ok(())
    }

    pub fn can_vote(&self, shard: ShardId) -> bool {
        let is_owners = |waiting: &Transaction| waiting.domain.shard == shard && waiting.sender.is_validator();
        self.judge.state(shard).version() >= ProtocolVersion::V2 && !self.wallets.waiting().any(is_owners)
    }

    pub fn generation(&self, shard: ShardId, counterparty: ShardId) -> u64 {
        self.judge.state(shard).position(counterparty).unwrap_or_default().generation()
    }

    fn resume_if_shut(&mut self, shard: ShardId, counterparty: ShardId) {
        let theirs = self.generation(counterparty, shard);
        let is_stopped = self.judge.state(shard).channel_state(counterparty) != ChannelState::Open;
        if is_stopped || self.generation(shard, counterparty) < theirs {
            self.resume(shard, counterparty, theirs);
        }
    }

    /// It realigns the channel, unless that has reached `generation`.
    pub fn resume(&mut self, shard: ShardId, counterparty: ShardId, generation: u64) {
        let theirs = self.judge.state(counterparty);
        let resumption = Resumption {
            counterparty,
            forgiven_height: theirs.height(),
            trusted_set: self.is_captured(counterparty).then(|| theirs.set().clone()),
            generation: (generation > self.generation(shard, counterparty)).then_some(generation),
        };
        self.vote_as_members(shard, Action::Resume(Box::new(resumption)), 100);
    }

    fn vote_as_members(&mut self, shard: ShardId, vote: Action, turnout_percent: u64) {
        tracing::info!("shard {shard} votes for {vote:?}");
        let owners = self.nodes[self.nodes_of(shard)].iter().filter_map(|node| node.owner.clone());
        for (address, owner) in owners.map(|owner| (owner.address, owner)).collect::<BTreeMap<_, _>>() {
            if self.judge.state(shard).set().member(&address).is_some() && self.dice.chance(turnout_percent) {
                self.submit(&owner, vote.clone(), VALID_BLOCKS);
            }
        }
    }
}
