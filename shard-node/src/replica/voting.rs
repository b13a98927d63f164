//! Taking part in the rounds: running Malachite, its timers, and our own proposals.

use std::collections::BTreeSet;
use std::time::Duration;

use neurochain_ledger::{BlockBuilder, BlockError, execute_with};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Certificate, Hash, Proposal, SecretKey, SignedProposal, VoteKind};

use super::{BlockWrite, Replica};
use crate::consensus::{Core, Input, Output, Record, Signer, Step, Timer, Timers, Verdict};
use crate::message::{Message, ProofKind, VoteProof};

/// A proposer with no vote at this height or the two before gets the short propose timeout.
const SILENT_HEIGHTS: u64 = 2;
/// How far a header's time may be ahead of our clock before its proposal has to wait.
const CLOCK_TOLERANCE_MS: u64 = 500;
/// While catching up, the next block usually comes within this time, and a vote would be wasted.
const SYNC_PATIENCE: Duration = Duration::from_millis(200);

/// Our part in one height.
pub(super) struct Voter {
    core: Core,
    address: Address,
    key: SecretKey,
    timers: Timers,
    wants_block: Option<u32>,
    /// When to show the lock of a round that is about to time out.
    reveal: Option<(Duration, u32)>,
    /// The proposals on which Malachite has our judgement.
    judged: BTreeSet<(u32, Hash)>,
    /// The last that we published of each, for peers that missed them.
    polka: Option<VoteProof>,
    round_proof: Option<VoteProof>,
}

impl Voter {
    pub fn round(&self) -> u32 {
        self.core.round()
    }
}

impl Replica {
    /// Our place in the set that decides this height.
    pub(super) fn seat(&self) -> Option<(Address, &SecretKey)> {
        self.settings.keys.iter().find_map(|key| {
            let member = self.state.set().member(&self.state.key_owner(&key.public_key().hash())?)?;
            (member.key == *key.public_key()).then_some((member.address, key))
        })
    }

    /// Puts what the disk held for this height back into the books.
    pub(super) fn restore_height(&mut self) {
        let height = self.height();
        self.unreplayed.0.retain(|entry| entry.height >= height);
        self.unreplayed.1.retain(|block| block.header.height >= height);
        for block in self.unreplayed.1.extract_if(.., |block| block.header.height == height) {
            self.current.proposals.add_block(block).is_logged = true;
        }
        for input in self.logged_inputs() {
            match input {
                Input::Vote(signed) => self.note_vote(signed),
                Input::Proof(proof) => proof.votes.into_iter().for_each(|signed| self.note_vote(signed)),
                Input::Proposal(signed) => self.current.proposals.add_proposal(signed),
                Input::Judged { .. } | Input::Timeout { .. } => {}
            }
        }
    }

    fn logged_inputs(&self) -> Vec<Input> {
        let entries = self.unreplayed.0.iter().filter(|entry| entry.height == self.height());
        let input = |record: &Record| if let Record::Input(input) = record { Some(input.clone()) } else { None };
        entries.filter_map(|entry| input(&entry.record)).collect()
    }

    pub(super) fn vote(&mut self) {
        self.advance_guard();
        if self.current.voter.is_none() && self.sync_patience_ends().is_none() {
            self.start_voter();
        }
        // Each step can enable another, and each ends by raising the round or using something up.
        while self.current.decision.is_none() && self.take_step() {}
    }

    fn sync_patience_ends(&self) -> Option<Duration> {
        let is_catching_up = self.current.follows_sync && self.sync.target(self.height()).is_some();
        Some(self.current.pace.started + SYNC_PATIENCE).filter(|end| is_catching_up && self.now.elapsed < *end)
    }

    fn start_voter(&mut self) {
        let height = self.height();
        let may_sign = self.guard.objection(height).is_none() && self.signing_record.may_sign_at(height);
        let Some((address, key)) = self.seat().filter(|_| may_sign).map(|(address, key)| (address, key.clone())) else {
            return;
        };
        let logged = self.logged_inputs();
        let judged = logged.iter().filter_map(|input| match input {
            Input::Judged { round, block, .. } => Some((*round, *block)),
            _ => None,
        });
        let judged = judged.collect();
        let scheme = self.state.network().scheme;
        let mut signer =
            Signer { key: &key, scheme, record: &mut self.signing_record, journal: &mut self.effects.journal };
        let (core, outputs) = Core::start(self.state.domain(), height, self.state.set(), address, logged, &mut signer);
        let timers = Timers::default();
        self.current.voter = Some(Voter {
            core,
            address,
            key,
            timers,
            wants_block: None,
            reveal: None,
            judged,
            polka: None,
            round_proof: None,
        });
        self.carry_out(outputs);
        // A replay sends our votes again, and not our proposal.
        self.resend_proposal();
        // Malachite drops lone votes from far ahead.
        if self.current.votes.reached_round() > self.round() {
            self.feed(Input::Proof(self.current.votes.proof_of_reached_round()));
        }
        for signed in self.current.votes.first_votes().cloned().collect::<Vec<_>>() {
            self.feed(Input::Vote(signed));
        }
    }

    /// Does the most urgent thing that is due. False if nothing is.
    fn take_step(&mut self) -> bool {
        let (now, round) = (self.now.elapsed, self.round());
        self.current.pace.advance(now, round, self.mempool.has_work());
        let Some(voter) = &mut self.current.voter else { return false };
        if let Some((_, round)) = voter.reveal.take_if(|(due, _)| *due <= now) {
            self.reveal_lock(round);
        } else if self.current.pace.ended().is_some() && voter.wants_block.take() == Some(round) {
            self.propose(round);
        } else if let Some(signed) = self.proposal_to_judge() {
            self.judge(signed);
        } else if self.current.votes.is_abandoned(round) && round < u32::MAX {
            self.feed(Input::Timeout { round, step: Step::Precommit });
            return self.round() > round;
        } else if let Some((_, timer)) = self.next_timer().filter(|(due, _)| *due <= now) {
            self.fire(timer);
        } else {
            return false;
        }
        true
    }

    pub(super) fn voting_deadline(&self) -> Option<Duration> {
        if self.current.voter.is_none() {
            return self.sync_patience_ends();
        }
        if self.current.decision.is_some() {
            return None;
        }
        let clock_catches_up = self.unjudged().map(|(_, early)| self.now.elapsed.saturating_add(early));
        let timer = self.next_timer().map(|(due, _)| due);
        let reveal = self.current.voter.as_ref().and_then(|voter| voter.reveal).map(|(due, _)| due);
        clock_catches_up.chain(timer).chain(reveal).chain(self.current.pace.deadline(self.mempool.has_work())).min()
    }

    fn next_timer(&self) -> Option<(Duration, Timer)> {
        let voter = self.current.voter.as_ref()?;
        let proposer = self.state.set().proposer(self.height(), voter.round()).address;
        let last_heard = self.last_votes.get(&proposer).map_or(0, |signed| signed.vote.height).max(self.start_height);
        let is_silent = last_heard.saturating_add(SILENT_HEIGHTS) < self.height()
            && proposer != voter.address
            && self.current.proposals.of_round(voter.round()).is_empty();
        voter.timers.next(&self.current.pace, is_silent)
    }

    fn fire(&mut self, timer: Timer) {
        self.drive(|voter, signer| {
            voter.timers.cancel(timer);
            voter.core.fire(timer, signer)
        });
        // Malachite resends only votes.
        if matches!(timer, Timer::Rebroadcast { .. }) {
            self.resend_proposal();
        }
    }

    fn resend_proposal(&mut self) {
        self.own_proposal_messages().into_iter().for_each(|message| self.broadcast(message));
    }

    /// This round's proposals whose blocks are here, each with how far it lies in the future.
    fn unjudged(&self) -> impl Iterator<Item = (&SignedProposal, Duration)> {
        let (book, round) = (&self.current.proposals, self.round());
        let is_new =
            move |block| self.current.voter.as_ref().is_some_and(|voter| !voter.judged.contains(&(round, block)));
        book.of_round(round).iter().filter(move |signed| is_new(signed.proposal.block)).filter_map(|signed| {
            let candidate = book.candidate(&signed.proposal.block)?;
            let early_ms = candidate.header.time_ms.saturating_sub(self.now.unix_ms.saturating_add(CLOCK_TOLERANCE_MS));
            (candidate.block().is_some() || candidate.verdict.is_some())
                .then_some((signed, Duration::from_millis(early_ms)))
        })
    }

    fn proposal_to_judge(&self) -> Option<SignedProposal> {
        self.unjudged().find(|(_, early)| early.is_zero()).map(|(signed, _)| signed.clone())
    }

    fn judge(&mut self, signed: SignedProposal) {
        let Proposal { height, round, pol_round, block, .. } = signed.proposal;
        let Some(candidate) = self.current.proposals.candidate_mut(&block) else { return };
        if let (None, Some(whole)) = (&candidate.verdict, candidate.block()) {
            let result = execute_with(&self.state, whole, &self.screen);
            match &result {
                Err(error @ BlockError::StateDivergence { .. }) => {
                    tracing::error!("STATE DIVERGENCE from {} at height {height}: {error}", whole.header.proposer);
                }
                Err(error) => {
                    tracing::warn!("the block of {} at height {height} is invalid: {error}", whole.header.proposer)
                }
                Ok(_) => {}
            }
            candidate.verdict = Some(result.map_or(Verdict::Invalid, |executed| Verdict::Valid(Box::new(executed))));
        }
        let valid = matches!(candidate.verdict, Some(Verdict::Valid(_)));
        if valid {
            self.log_body(&block);
        }
        self.feed(Input::Proposal(signed));
        self.drive(|voter, signer| {
            voter.judged.insert((round, block));
            voter.core.feed(Input::Judged { round, pol_round, block, valid }, signer)
        });
    }

    /// A body is durable before we vote for it, or a power cut could leave all locked on a block that nobody has.
    pub(super) fn log_body(&mut self, block: &Hash) {
        let Some(candidate) = self.current.proposals.candidate_mut(block).filter(|candidate| !candidate.is_logged)
        else {
            return;
        };
        self.effects.blocks.extend(candidate.block().map(|whole| BlockWrite::Body(Box::new(whole.clone()))));
        candidate.is_logged = true;
    }

    fn propose(&mut self, round: u32) {
        // After a replay, the proposal or our prevote may already be out.
        let is_open = self.current.voter.as_ref().is_some_and(|voter| voter.core.awaits_proposal());
        if !is_open || !self.signing_record.is_unsigned(self.height(), round, Step::Propose) {
            return;
        }
        if let Some((polka, block)) = self.latest_polka(round) {
            return self.propose_again(round, polka, block);
        }
        let mut builder = match BlockBuilder::new(&self.state, round, self.last_commit()) {
            Ok(builder) => builder,
            Err(error) => return tracing::error!("cannot propose at height {}: {error}", self.height()),
        };
        self.mempool.fill(&self.state, &mut builder);
        let executed = builder.finish(self.now.unix_ms);
        let block = executed.block().header.hash();
        let candidate = self.current.proposals.add_block(executed.block().clone());
        candidate.verdict = Some(Verdict::Valid(Box::new(executed)));
        self.log_body(&block);
        self.drive(|voter, signer| {
            voter.judged.insert((round, block));
            voter.core.propose(block, signer)
        });
    }

    /// Malachite does this only for a quorum that it saw within its round. It takes our proposal as it would a peer's.
    fn propose_again(&mut self, round: u32, polka: VoteProof, block: Hash) {
        let (domain, height) = (self.state.domain(), self.height());
        let proposal = Proposal { domain, height, round, pol_round: Some(polka.round), block };
        self.feed(Input::Proof(polka.clone()));
        self.drive(|_, signer| match signer.sign(height, round, Step::Propose, &proposal.signing_bytes()) {
            Ok(signature) => vec![Output::Proof(polka), Output::Proposal(SignedProposal { proposal, signature })],
            Err(_) => Vec::new(),
        });
        self.log_body(&block);
    }

    /// The last block's certificate, with the precommits that came late.
    fn last_commit(&self) -> Option<Hashed<Certificate>> {
        let mut certificate = self.tip_certificate.clone()?;
        let counted: BTreeSet<_> = certificate.signatures.iter().map(|by| by.signer).collect();
        let seen =
            self.past_votes.front()?.votes_for(certificate.round, VoteKind::Precommit, Some(self.state.tip().hash));
        let late = seen.filter(|signed| !counted.contains(&signed.signer)).cloned();
        certificate.signatures.extend(Certificate::new(certificate.round, late).signatures);
        Some(Hashed::new(certificate))
    }

    /// Gives Malachite a verified input for this height, if we are voting.
    pub(super) fn feed(&mut self, input: Input) {
        self.drive(|voter, signer| voter.core.feed(input, signer));
    }

    fn drive(&mut self, act: impl FnOnce(&mut Voter, &mut Signer) -> Vec<Output>) {
        let Some(voter) = &mut self.current.voter else { return };
        let (key, scheme) = (voter.key.clone(), self.state.network().scheme);
        let outputs = act(
            voter,
            &mut Signer { key: &key, scheme, record: &mut self.signing_record, journal: &mut self.effects.journal },
        );
        self.carry_out(outputs);
    }

    fn carry_out(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            let Some(voter) = &mut self.current.voter else { return };
            match output {
                Output::StartTimer(timer, length) => {
                    voter.timers.start(timer, self.now.elapsed, length);
                    if let Timer::Timeout { round, step: Step::Precommit } = timer {
                        // Most rounds decide before this, and the rest still have time to learn.
                        voter.reveal = Some((self.now.elapsed + length / 4, round));
                    }
                }
                Output::CancelTimer(timer) => voter.timers.cancel(timer),
                Output::CancelAllTimers => voter.timers.cancel_all(),
                Output::WantsBlock(round) => voter.wants_block = Some(round),
                Output::Decided(block, certificate) => self.current.decision = Some((block, certificate)),
                Output::Vote(signed) => {
                    self.note_vote(signed.clone());
                    self.broadcast(Message::Vote(signed));
                }
                Output::Proof(proof) => {
                    let kept = if proof.kind == ProofKind::Polka { &mut voter.polka } else { &mut voter.round_proof };
                    *kept = Some(proof.clone());
                    self.broadcast(Message::Proof(proof));
                }
                Output::Proposal(signed) => {
                    let Proposal { round, block, .. } = signed.proposal;
                    self.current.proposals.add_proposal(signed);
                    if let Some(message) = self.current.proposals.message(round, &block) {
                        self.broadcast(Message::Proposal(Box::new(message)));
                    }
                }
            }
        }
    }

    /// What a peer needs from us to join this round.
    pub(super) fn round_messages(&self) -> Vec<Message> {
        let Some(voter) = &self.current.voter else { return Vec::new() };
        let ours = self.current.votes.first_votes().filter(|signed| signed.signer == voter.address);
        let latest = ours.filter(|signed| signed.vote.round.saturating_add(1) >= voter.round());
        let round_proof = voter.round_proof.clone().map(Message::Proof);
        round_proof.into_iter().chain(self.own_proposal_messages()).chain(latest.cloned().map(Message::Vote)).collect()
    }

    fn own_proposal_messages(&self) -> Vec<Message> {
        let (book, round) = (&self.current.proposals, self.round());
        let proposer = self.state.set().proposer(self.height(), round).address;
        let Some(voter) = self.current.voter.as_ref().filter(|voter| voter.address == proposer) else {
            return Vec::new();
        };
        let proposal = book.of_round(round).first().and_then(|signed| book.message(round, &signed.proposal.block));
        let proposal = proposal.map(|message| Message::Proposal(Box::new(message)));
        voter.polka.clone().map(Message::Proof).into_iter().chain(proposal).collect()
    }
}
