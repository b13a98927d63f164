//! After the captor is ousted: both ends realign each channel, and the victims name the set to trust.

use neurochain_shared::{ChannelState, ShardId};

use crate::report::{Checked, require};
use crate::world::World;

impl World {
    pub fn reopen_after_capture(&mut self) {
        let ousted = self.plan.capture.as_ref().filter(|capture| capture.is_ousted && self.healed.is_some());
        let Some(captured) = ousted.map(|capture| capture.shard) else { return };
        if self.captor.reopening.is_empty() {
            // Version 1 cannot realign.
            (0..self.nodes.len()).for_each(|id| self.upgrade(id));
            // A relayer keeps the forged sets that it has followed.
            for index in 0..self.plan.relayers {
                self.stop_relayer(index);
                self.start_relayer(index);
            }
        }
        for victim in self.judge.state(captured).counterparties() {
            let ends = [(victim, captured), (captured, victim)];
            let [ours, theirs] = ends.map(|(shard, counterparty)| self.generation(shard, counterparty));
            // A forgery that was on its way may have come after the vote.
            let is_spoilt = !self.has_true_trust(victim, captured)
                || ends
                    .iter()
                    .any(|&(shard, other)| self.judge.state(shard).channel_state(other) != ChannelState::Open);
            let goal = self.captor.reopening.entry(victim).or_insert(ours.max(theirs) + 2);
            *goal += u64::from(is_spoilt && ours.min(theirs) >= *goal);
            let goal = *goal;
            for (shard, counterparty) in ends {
                if self.generation(shard, counterparty) < goal && self.can_vote(shard) {
                    self.resume(shard, counterparty, goal);
                }
            }
        }
    }

    pub fn has_reopened(&self, shard: ShardId, counterparty: ShardId) -> Checked {
        let goal = self.captor.reopening.get(&shard).filter(|_| self.is_captured(counterparty));
        let has_realigned = goal.is_none_or(|goal| self.generation(shard, counterparty) >= *goal);
        require!(Liveness, has_realigned, "shard {shard} does not realign its channel with shard {counterparty}");
        self.is_open(shard, counterparty)
    }

    fn has_true_trust(&self, victim: ShardId, captured: ShardId) -> bool {
        let trusted = self.judge.state(victim).trust(captured).expect("there is a channel").set().id();
        (1..=self.judge.state(captured).height() + 1).any(|height| self.judge.set_at(captured, height).id() == trusted)
    }
}
