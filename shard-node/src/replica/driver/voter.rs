//! Taking part in the rounds of one height: running Malachite, its timers, and our own proposals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use neurochain_shared::{Address, Certificate, Delivery, Hash, Proposal, SignedProposal, SignedVote};

use super::{blocks, locks};
use crate::consensus::{Core, Input, Key, Output, Pace, ProposalBook, Signer, Step, Timer, Timers, VoteBook};
use crate::ingress::VerifiedVote;
use crate::message::{Message, ProofKind, VoteProof};
use crate::replica::context::Context;
use crate::replica::remote;

/// A proposer with no vote at this height or the two before gets the short propose timeout.
const SILENT_HEIGHTS: u64 = 2;

/// How long a proposal waits for our checking nodes before we prevote nil.
const CHECK_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Voter {
    core: Core,
    address: Address,
    key: Key,
    timers: Timers,
    wants_block: Option<u32>,
    /// When to show the lock of a round that is about to time out.
    reveal: Option<(Duration, u32)>,
    /// The proposals on which Malachite has our judgement.
    judged: BTreeSet<(u32, Hash)>,
    /// The valid proposals that wait for the check: since when, and for which deliveries.
    unchecked: BTreeMap<(u32, Hash), (Duration, Vec<Delivery>)>,
    /// The last that we published of each, for peers that missed them.
    polka: Option<VoteProof>,
    round_proof: Option<VoteProof>,
    decision: Option<(Hash, Certificate)>,
}

impl Voter {
    /// Replays the `logged` inputs, then catches up with the books. `None` if we may not sign at this height.
    pub fn start(cx: &mut Context, logged: &[Input]) -> Option<Self> {
        let (state, height) = (cx.chain.state(), cx.chain.next_height());
        let (address, key) = cx.guard.seat(state).filter(|_| cx.guard.objection(height).is_none())?;
        let key = key.clone();
        let judged = logged.iter().filter_map(|input| match input {
            Input::Judged { round, block, .. } => Some((*round, *block)),
            _ => None,
        });
        let mut signer = cx.guard.signer(&key, state.network().scheme, &mut cx.effects.journal);
        let (core, outputs) = Core::start(state.domain(), height, state.set(), address, logged.to_vec(), &mut signer);
        let mut voter = Self {
            core,
            address,
            key,
            timers: Timers::default(),
            wants_block: None,
            reveal: None,
            judged: judged.collect(),
            unchecked: BTreeMap::new(),
            polka: None,
            round_proof: None,
            decision: None,
        };
        voter.carry_out(cx, outputs);
        for vote in cx.guard.reclaimed_at(height) {
            voter.drive(cx, |_, signer| match signer.sign_vote(vote) {
                Ok((vote, Some(signature))) => vec![Output::Vote(SignedVote { vote, signer: address, signature })],
                Ok((vote, None)) => vec![Output::UnsignedVote(vote)],
                Err(_) => Vec::new(),
            });
        }
        // A replay sends our votes again, and not our proposal.
        voter.resend_proposal(cx);
        // Malachite drops lone votes from far ahead.
        if cx.votes.current().reached_round() > voter.round() {
            voter.feed(cx, Input::Proof(cx.votes.current().proof_of_reached_round()));
        }
        for signed in cx.votes.current().first_votes().cloned().collect::<Vec<_>>() {
            voter.feed(cx, Input::Vote(signed));
        }
        // Malachite does not send again a logged vote that a reclaimed lock had turned into nil.
        if !logged.is_empty() && !cx.guard.reclaimed_at(height).is_empty() {
            let messages = voter.round_messages(cx.votes.current(), cx.proposals);
            messages.into_iter().for_each(|message| cx.broadcast(message));
        }
        Some(voter)
    }

    pub fn round(&self) -> u32 {
        self.core.round()
    }

    pub fn is_proposer(&self, votes: &VoteBook) -> bool {
        votes.proposer(self.round()) == self.address
    }

    pub fn decision(&self) -> Option<&(Hash, Certificate)> {
        self.decision.as_ref()
    }

    /// Does the most urgent thing that is due. False if nothing is.
    pub fn take_step(&mut self, cx: &mut Context, pace: &Pace) -> bool {
        let (now, round) = (cx.now.elapsed, self.round());
        if let Some((_, round)) = self.reveal.take_if(|(due, _)| *due <= now) {
            locks::reveal(cx, self.address, round);
        } else if pace.ended().is_some() && self.wants_block.take() == Some(round) {
            self.propose(cx, round);
        } else if let Some(signed) = self.proposal_to_judge(cx) {
            self.judge(cx, signed);
        } else if self.check_ends_at(cx).is_some_and(|end| end <= now) {
            self.fire(cx, Timer::Timeout { round, step: Step::Propose });
            return !self.core.awaits_proposal() || self.round() > round;
        } else if cx.votes.current().is_abandoned(round) && round < u32::MAX {
            self.feed(cx, Input::Timeout { round, step: Step::Precommit });
            return self.round() > round;
        } else if let Some((_, timer)) = self.next_timer(cx, pace).filter(|(due, _)| *due <= now) {
            self.fire(cx, timer);
        } else {
            return false;
        }
        true
    }

    pub fn deadline(&self, cx: &Context, pace: &Pace) -> Option<Duration> {
        let clock_catches_up = self.unjudged(cx).map(|(_, wait)| cx.now.elapsed.saturating_add(wait));
        let timer = self.next_timer(cx, pace).map(|(due, _)| due);
        let reveal = self.reveal.map(|(due, _)| due);
        clock_catches_up.chain(timer).chain(reveal).chain(self.check_ends_at(cx)).chain(pace.deadline(cx.work())).min()
    }

    fn next_timer(&self, cx: &Context, pace: &Pace) -> Option<(Duration, Timer)> {
        self.timers.next(pace, self.proposer_is_silent_at(cx))
    }

    /// `None` if the round's proposer gets its whole timeout.
    fn proposer_is_silent_at(&self, cx: &Context) -> Option<Duration> {
        let (book, height, round) = (cx.votes.current(), cx.chain.next_height(), self.round());
        let proposer = book.proposer(round);
        // A block that others have voted for can be fetched from them.
        if proposer == self.address || book.backed_blocks(round).next().is_some() {
            return None;
        }
        let is_absent = cx.votes.last_heard(&proposer).saturating_add(SILENT_HEIGHTS) < height;
        if is_absent && cx.proposals.of_round(round).is_empty() {
            return Some(Duration::ZERO);
        }
        let newest = cx.votes.newest_of(&proposer).filter(|signed| signed.vote.height == height);
        let rounds_voted = newest.map_or(0, |signed| round.min(signed.vote.round.saturating_add(1)));
        cx.pulses.silent_at(&book.key_hash_of(&proposer)?, cx.flow.longest_decision(), rounds_voted)
    }

    /// When to stop waiting for the check of this round's proposal, if our prevote is still to come.
    fn check_ends_at(&self, cx: &Context) -> Option<Duration> {
        let of_round = self.unchecked.iter().filter(|((round, _), _)| *round == self.round());
        let ends = of_round.map(|(_, (since, objections))| {
            if objections.iter().all(|delivery| cx.checks.may_pass(delivery)) {
                *since + CHECK_PATIENCE
            } else {
                *since
            }
        });
        ends.max().filter(|_| self.core.awaits_proposal())
    }

    fn fire(&mut self, cx: &mut Context, timer: Timer) {
        self.timers.cancel(timer);
        self.drive(cx, |core, signer| core.fire(timer, signer));
        // Malachite resends only votes.
        if matches!(timer, Timer::Rebroadcast { .. }) {
            self.resend_proposal(cx);
        }
    }

    /// This round's proposals whose blocks are here, each with how long it must still wait.
    fn unjudged<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = (&'a SignedProposal, Duration)> {
        let round = self.round();
        let new = cx
            .proposals
            .of_round(round)
            .iter()
            .filter(move |signed| !self.judged.contains(&(round, signed.proposal.block)));
        let awaits_check = move |block: Hash| {
            let unchecked = self.unchecked.get(&(round, block));
            unchecked.is_some_and(|(_, objections)| blocks::is_objected_to(cx, &block, objections))
        };
        let new = new.filter(move |signed| !awaits_check(signed.proposal.block));
        new.filter_map(move |signed| Some((signed, blocks::wait_for(cx, round, &signed.proposal.block)?)))
    }

    fn proposal_to_judge(&self, cx: &Context) -> Option<SignedProposal> {
        self.unjudged(cx).find(|(_, wait)| wait.is_zero()).map(|(signed, _)| signed.clone())
    }

    fn judge(&mut self, cx: &mut Context, signed: SignedProposal) {
        let Proposal { round, pol_round, block, .. } = signed.proposal;
        let valid = blocks::judge(cx, &block);
        let objections = blocks::objections(cx, &block);
        self.unchecked.retain(|&(of_round, other), _| of_round == round && other != block);
        if blocks::is_objected_to(cx, &block, &objections) {
            self.unchecked.insert((round, block), (cx.now.elapsed, objections));
            return;
        }
        self.judged.insert((round, block));
        self.feed(cx, Input::Proposal(signed));
        self.feed(cx, Input::Judged { round, pol_round, block, valid });
    }

    fn propose(&mut self, cx: &mut Context, round: u32) {
        let height = cx.chain.next_height();
        // After a replay, the proposal or our prevote may already be out.
        if !self.core.awaits_proposal() || !cx.guard.may_propose(height, round) {
            return;
        }
        if let Some((polka, block)) = locks::latest_polka(cx, round) {
            return self.propose_again(cx, round, polka, block);
        }
        match blocks::build(cx, round) {
            Ok(block) => {
                self.judged.insert((round, block));
                self.drive(cx, |core, signer| core.propose(block, signer));
            }
            Err(error) => tracing::error!("cannot propose at height {height}: {error}"),
        }
    }

    /// Malachite does this only for a quorum that it saw within its round. It takes our proposal as it would a peer's.
    fn propose_again(&mut self, cx: &mut Context, round: u32, polka: VoteProof, block: Hash) {
        let (domain, height) = (cx.chain.state().domain(), cx.chain.next_height());
        let proposal = Proposal { domain, height, round, pol_round: Some(polka.round), block };
        self.feed(cx, Input::Proof(polka.clone()));
        self.drive(cx, |_, signer| match signer.sign(height, round, Step::Propose, &proposal.signing_bytes()) {
            Ok(Some(signature)) => vec![Output::Proof(polka), Output::Proposal(SignedProposal { proposal, signature })],
            Ok(None) => vec![Output::Proof(polka), Output::UnsignedProposal(proposal)],
            Err(_) => Vec::new(),
        });
        blocks::log_body(cx, &block);
    }

    /// Our proposal, as the remote signer has signed it.
    pub fn take_own_proposal(&mut self, cx: &mut Context, signed: SignedProposal) {
        let Proposal { round, block, .. } = signed.proposal;
        self.carry_out(cx, vec![Output::Proposal(signed.clone())]);
        // Otherwise it has yet to be judged, as a peer's would.
        if self.judged.contains(&(round, block)) {
            self.feed(cx, Input::Proposal(signed));
        }
    }

    pub fn feed(&mut self, cx: &mut Context, input: Input) {
        self.drive(cx, |core, signer| core.feed(input, signer));
    }

    fn drive(&mut self, cx: &mut Context, act: impl FnOnce(&mut Core, &mut Signer) -> Vec<Output>) {
        let mut signer = cx.guard.signer(&self.key, cx.chain.state().network().scheme, &mut cx.effects.journal);
        let outputs = act(&mut self.core, &mut signer);
        self.carry_out(cx, outputs);
    }

    fn carry_out(&mut self, cx: &mut Context, outputs: Vec<Output>) {
        for output in outputs {
            match output {
                Output::StartTimer(timer, length) => {
                    self.timers.start(timer, cx.now.elapsed, length);
                    if let Timer::Timeout { round, step: Step::Precommit } = timer {
                        // Most rounds decide before this, and the rest still have time to learn.
                        self.reveal = Some((cx.now.elapsed + length / 4, round));
                    }
                }
                Output::CancelTimer(timer) => self.timers.cancel(timer),
                Output::CancelAllTimers => self.timers.cancel_all(),
                Output::WantsBlock(round) => self.wants_block = Some(round),
                Output::Decided(block, certificate) => self.decision = Some((block, certificate)),
                Output::Vote(signed) => {
                    cx.votes.add(&VerifiedVote::from_own_records(cx.chain.state(), signed.clone()));
                    cx.broadcast(Message::Vote(signed));
                }
                Output::UnsignedVote(vote) => cx.effects.requests.push(remote::vote_request(cx.votes.current(), vote)),
                Output::UnsignedProposal(proposal) => {
                    cx.effects.requests.push(remote::proposal_request(cx.votes.current(), proposal))
                }
                Output::Resend(round, kind) => {
                    let cast = cx.votes.current().cast_by(self.address, round, kind).first().cloned();
                    cast.into_iter().for_each(|signed| cx.broadcast(Message::Vote(signed)));
                }
                Output::Proof(proof) => {
                    let kept = if proof.kind == ProofKind::Polka { &mut self.polka } else { &mut self.round_proof };
                    *kept = Some(proof.clone());
                    cx.broadcast(Message::Proof(proof));
                }
                Output::Proposal(signed) => {
                    let Proposal { round, block, .. } = signed.proposal;
                    cx.proposals.add_proposal(signed);
                    if let Some(message) = cx.proposals.message(round, &block) {
                        cx.broadcast(message);
                    }
                }
            }
        }
    }

    pub fn round_messages(&self, votes: &VoteBook, proposals: &ProposalBook) -> Vec<Message> {
        let ours = votes.first_votes().filter(|signed| signed.signer == self.address);
        let latest = ours.filter(|signed| signed.vote.round.saturating_add(1) >= self.round());
        let round_proof = self.round_proof.clone().map(Message::Proof);
        round_proof
            .into_iter()
            .chain(self.own_proposal(votes, proposals))
            .chain(latest.cloned().map(Message::Vote))
            .collect()
    }

    fn resend_proposal(&self, cx: &mut Context) {
        self.own_proposal(cx.votes.current(), cx.proposals).into_iter().for_each(|message| cx.broadcast(message));
    }

    fn own_proposal(&self, votes: &VoteBook, proposals: &ProposalBook) -> Vec<Message> {
        let round = self.round();
        if !self.is_proposer(votes) {
            return Vec::new();
        }
        let proposal =
            proposals.of_round(round).first().and_then(|signed| proposals.message(round, &signed.proposal.block));
        self.polka.clone().map(Message::Proof).into_iter().chain(proposal).collect()
    }
}
