//! The height driver: takes one height from its first round to a decision, voting if this node may.

mod blocks;
mod locks;
mod voter;

use std::time::Duration;

use neurochain_ledger::{BlockError, Executed};
use neurochain_shared::{Certificate, Hash, SignedProposal};

use self::voter::Voter;
use super::Settings;
use super::context::Context;
use crate::consensus::{Input, Pace, ProposalBook, VoteBook};
use crate::message::Message;

/// While catching up, the next block usually comes within this time, and a vote would be wasted.
const SYNC_PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct HeightDriver {
    pace: Pace,
    /// `None` while we only follow.
    voter: Option<Voter>,
    /// What the journal held for this height.
    logged: Vec<Input>,
    decision: Option<Decision>,
    /// The last block came whole from a peer, so this height may be long decided too.
    follows_sync: bool,
    proposed_at: Option<Duration>,
    deadline: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Decision {
    pub block: Hash,
    pub certificate: Certificate,
    /// The block and its certificate came whole from a peer.
    pub is_synced: bool,
}

impl HeightDriver {
    pub fn new(settings: &Settings, logged: Vec<Input>, follows_sync: bool, now: Duration) -> Self {
        let pace = Pace::new(now, settings.block_wait, settings.empty_block_wait);
        Self { pace, voter: None, logged, decision: None, follows_sync, proposed_at: None, deadline: Some(now) }
    }

    pub fn started(&self) -> Duration {
        self.pace.started
    }

    pub fn follows_sync(&self) -> bool {
        self.follows_sync
    }

    pub fn is_voting(&self) -> bool {
        self.voter.is_some()
    }

    /// Whether the present round is ours.
    pub fn is_proposer(&self, votes: &VoteBook) -> bool {
        self.voter.as_ref().is_some_and(|voter| voter.is_proposer(votes))
    }

    /// When a round of this height first had a proposal.
    pub fn proposed_at(&self) -> Option<Duration> {
        self.proposed_at
    }

    pub fn round(&self, votes: &VoteBook) -> u32 {
        self.voter.as_ref().map_or(votes.reached_round(), Voter::round)
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    /// When [`Self::advance`] must run again, as of its last run.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    pub fn stop_voting(&mut self) {
        self.voter = None;
    }

    /// Any certificate commits, whichever round or peer it came from.
    pub fn decide(&mut self, decision: Decision) {
        self.decision = Some(decision);
    }

    /// Gives Malachite a verified input for this height, if we are voting.
    pub fn feed(&mut self, cx: &mut Context, input: Input) {
        if let Some(voter) = &mut self.voter {
            voter.feed(cx, input);
        }
    }

    pub fn take_own_proposal(&mut self, cx: &mut Context, signed: SignedProposal) {
        if let Some(voter) = &mut self.voter {
            voter.take_own_proposal(cx, signed);
        }
    }

    /// Does all that is due. `is_behind` says that a peer offers this height's block.
    pub fn advance(&mut self, cx: &mut Context, is_behind: bool) {
        let patience = Some(self.pace.started + SYNC_PATIENCE)
            .filter(|end| self.follows_sync && is_behind && cx.now.elapsed < *end);
        if self.voter.is_none() && patience.is_none() {
            self.voter = Voter::start(cx, &self.logged);
        }
        // Each step can enable another, and each ends by raising the round or using something up.
        while self.decision.is_none() && self.take_step(cx) {}
        if !cx.proposals.of_round(self.round(cx.votes.current())).is_empty() {
            self.proposed_at.get_or_insert(cx.now.elapsed);
        }
        if self.decision.is_none() {
            // Malachite's own decision, or else a quorum of precommits in a round that it has left behind.
            let decided =
                self.voter.as_ref().and_then(Voter::decision).cloned().or_else(|| cx.votes.current().commit());
            self.decision = decided.map(|(block, certificate)| Decision { block, certificate, is_synced: false });
        }
        self.deadline = match &self.voter {
            None => patience,
            Some(voter) => voter.deadline(cx, &self.pace).filter(|_| self.decision.is_none()),
        };
    }

    fn take_step(&mut self, cx: &mut Context) -> bool {
        self.pace.advance(cx.now.elapsed, self.round(cx.votes.current()), cx.work());
        self.voter.as_mut().is_some_and(|voter| voter.decision().is_none() && voter.take_step(cx, &self.pace))
    }

    /// Runs the decided block and has its body logged. `None` until there is a decision and its whole block.
    pub fn run_decided(&self, cx: &mut Context) -> Option<Result<(Executed, Decision), BlockError>> {
        let decision = self.decision.as_ref()?;
        Some(blocks::run_decided(cx, &decision.block)?.map(|executed| (executed, decision.clone())))
    }

    /// What a peer needs from us to join this round.
    pub fn round_messages(&self, votes: &VoteBook, proposals: &ProposalBook) -> Vec<Message> {
        self.voter.as_ref().map_or_else(Vec::new, |voter| voter.round_messages(votes, proposals))
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::VoteKind;

    use super::*;
    use crate::replica::testing::{Parts, US, ms};

    #[test]
    fn it_votes_only_once_the_guard_agrees_and_prevotes_nil_when_no_proposal_comes() {
        let mut parts = Parts::new();
        let mut driver = HeightDriver::new(&parts.settings, Vec::new(), false, ms(0));
        driver.advance(&mut parts.at(ms(0)), false);
        assert_eq!((driver.is_voting(), driver.deadline()), (false, None));

        parts.answer(&[0, 1], &[]);
        for (now, next) in [(0, 2_000), (2_000, 5_000)] {
            driver.advance(&mut parts.at(ms(now)), false);
            assert_eq!((parts.sent(), driver.deadline()), (vec![], Some(ms(next))));
        }
        driver.advance(&mut parts.at(ms(5_000)), false);
        let nil = parts.vote(US, VoteKind::Prevote, 0, None);
        assert!(
            matches!(&parts.sent()[0].1, Message::Vote(sent) if (sent.vote, sent.signer) == (nil.vote, nil.signer))
        );
    }

    #[test]
    fn a_follower_decides_on_the_precommits_of_any_round_and_waits_for_the_block() {
        let (mut parts, block) = (Parts::new(), Hash::of(b"a"));
        let mut driver = HeightDriver::new(&parts.settings, Vec::new(), false, ms(0));
        for place in [0, 1, 3] {
            assert!(driver.decision().is_none());
            parts.add(&parts.vote(place, VoteKind::Precommit, 4, Some(block)));
            driver.advance(&mut parts.at(ms(0)), false);
        }
        assert_eq!(driver.decision().map(|decision| (decision.block, decision.certificate.round)), Some((block, 4)));
        assert!(driver.run_decided(&mut parts.at(ms(0))).is_none());
    }
}
