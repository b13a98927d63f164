//! Realigning a channel whose ends disagree about what was sent, after a forgery or a rollback.
//!
//! Each end begins a new generation by a vote, and takes nothing of an older one. It has no grant then, so it locks
//! nothing, and its open locks run out. It then restates its side, and the other end goes on from there.

use neurochain_shared::{Amount, DeliveryError, Restatement, ShardId, Total, Verdict};

use super::limit::{Bucket, Granted};
use crate::draft::Draft;
use crate::{Key, State};

impl State {
    /// From when no lock is open, until the counterparty's first grant shows that it has taken the restatement.
    pub(super) fn restatement_for(&self, counterparty: ShardId) -> Option<Restatement> {
        let (flow, channel) = self.flow(counterparty).zip(self.channel(counterparty))?;
        let is_due = flow.generation > 0 && flow.granted?.total == Total(0) && channel.open.is_empty();
        is_due.then(|| {
            let commits = self.unacknowledged_verdicts(counterparty).filter(|verdict| verdict.commit);
            Restatement { sent: channel.sent, commits: commits.map(|verdict| verdict.sequence).collect() }
        })
    }

    /// What becomes of each hold. One above the grant was never acknowledged, so it cannot have committed.
    fn restated_verdicts(&self, counterparty: ShardId, restatement: &Restatement) -> Vec<(Verdict, Amount)> {
        let Some((flow, channel)) = self.flow(counterparty).zip(self.channel(counterparty)) else { return Vec::new() };
        let granted = super::granted_holds(&channel.held, flow.room_for_holds(channel));
        let verdict = |(index, &(sequence, amount)): (usize, &(u64, Amount))| {
            (Verdict { sequence, commit: index < granted && restatement.commits.contains(&sequence) }, amount)
        };
        channel.held.iter().enumerate().map(verdict).collect()
    }

    pub(super) fn check_restatement(
        &self,
        counterparty: ShardId,
        restatement: &Restatement,
    ) -> Result<(), DeliveryError> {
        // Far from where counting on would overflow.
        if restatement.sent > u64::MAX / 2 {
            return Err(DeliveryError::OutOfSequences);
        }
        let verdicts = self.restated_verdicts(counterparty, restatement).into_iter();
        let credited: Total = verdicts.filter(|(verdict, _)| verdict.commit).map(|(_, amount)| amount).sum();
        (self.holdings() + credited <= self.network().supply.into()).then_some(()).ok_or(DeliveryError::AboveSupply)
    }
}

impl Draft {
    pub(super) fn begin_generation(&mut self, counterparty: ShardId, generation: u64) {
        let channel = self.channel(counterparty);
        let (committed, obeys_from) = (channel.committed_total, channel.sent + 1);
        self.update_flow(counterparty, |flow| {
            (flow.generation, flow.awaits_restatement, flow.committed_before) = (generation, true, committed);
            let limit = flow.granted.map_or(Amount::ZERO, |granted| granted.limit);
            flow.granted = Some(Granted { total: Total(0), limit, obeys_from });
        });
    }

    /// The end of the block fills the new bucket.
    pub(super) fn take_restatement(&mut self, counterparty: ShardId, restatement: &Restatement) {
        for (verdict, _) in self.state.restated_verdicts(counterparty, restatement) {
            self.carry_out(counterparty, verdict);
        }
        self.update_channel(counterparty, |channel| channel.received = restatement.sent);
        self.remove(Key::LastReceived(counterparty));
        let credited = self.channel(counterparty).credited_total;
        self.update_flow(counterparty, |flow| {
            (flow.awaits_restatement, flow.credited_before, flow.bucket) = (false, credited, Bucket::default());
        });
    }
}
