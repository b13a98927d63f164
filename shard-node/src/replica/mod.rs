//! One node's whole logic: an [`Input`] and the time go in, and [`Effects`] come out. No I/O.
//!
//! The replica only routes between its parts. After any inputs the caller runs [`Replica::advance`],
//! makes the effects' writes durable, and only then sends their messages.

mod allowances;
mod chain;
mod checks;
mod clocks;
mod context;
mod diagnosis;
mod driver;
mod effects;
mod fetcher;
mod gossip;
mod guard;
mod inquest;
mod peers;
mod pulses;
mod relay;
mod remote;
mod start;
#[cfg(test)]
mod testing;
mod votes;

use std::sync::Arc;
use std::time::Duration;

use neurochain_ledger::{Executed, State, VerifiedDelivery, VerifiedTransaction};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Address, Certificate, CertifiedBlock, Delivery, DeliveryError, Evidence, Hash, ShardId, SignedVote, Transaction,
    encoded_len,
};

use self::allowances::AnswerAllowances;
use self::chain::Chain;
use self::checks::{Checks, Consequences};
use self::clocks::Clocks;
use self::context::Context;
use self::diagnosis::Diagnosis;
use self::driver::{Decision, HeightDriver};
pub use self::effects::{BlockWrite, Decided, Effects};
use self::fetcher::BodyFetcher;
use self::guard::SigningGuard;
use self::inquest::Inquest;
use self::peers::Peers;
use self::pulses::Pulses;
use self::relay::Relay;
use self::remote::RemoteSigner;
pub use self::remote::SignerNews;
use self::start::Unreplayed;
pub use self::start::{Recovered, Settings};
use self::votes::Votes;
use crate::check::{Answer, Fault};
use crate::clock::Now;
use crate::consensus::{self, Addition, Key, ProposalBook};
use crate::flow::FlowControl;
use crate::health::Health;
use crate::ingress::{AdmissionError, Ingress, VerifiedVote};
use crate::mempool::Mempool;
use crate::message::{Message, VoteProof, Word};
use crate::peer::{PeerId, Tie};
use crate::sync::BlockSync;

const HEARTBEAT: Duration = Duration::from_secs(1);

pub enum Input {
    /// With the hash of the key that the peer proved in the handshake.
    Connected(PeerId, Hash),
    Tied(PeerId, Tie),
    Disconnected(PeerId),
    Message(PeerId, Message),
    /// From a client.
    Transactions(Vec<VerifiedTransaction>),
    /// From a relayer. It is accepted if the mempool then holds it or a stronger one.
    Delivery(VerifiedDelivery),
    /// From the checking node of that source, to one of the effects' questions.
    Checked(ShardId, Result<Answer, Fault>),
    Signer(SignerNews),
    /// For tests only: gives the replica a state that its shard does not have.
    #[cfg(feature = "fault-injection")]
    CorruptState,
}

/// One result for each transaction or delivery that a client submitted, in order.
pub type Outcomes = Vec<Result<(), AdmissionError>>;

pub struct Replica {
    settings: Settings,
    ingress: Ingress,
    chain: Chain,
    peers: Peers,
    allowances: AnswerAllowances,
    relay: Relay,
    inquest: Inquest,
    clocks: Clocks,
    pulses: Pulses,
    votes: Votes,
    guard: SigningGuard,
    remote: RemoteSigner,
    mempool: Mempool,
    checks: Checks,
    flow: FlowControl,
    sync: BlockSync,
    unreplayed: Unreplayed,
    // These three are made anew for each height.
    driver: HeightDriver,
    fetcher: BodyFetcher,
    proposals: ProposalBook,
    now: Now,
    next_heartbeat: Duration,
    effects: Effects,
}

impl Replica {
    /// `ingress` is shared with the threads that admit inputs ahead of the replica.
    pub fn new(settings: Settings, recovered: Recovered, ingress: Ingress, now: Now) -> Self {
        let Recovered { state, tip, first_block, journal, undecided } = recovered;
        let certificate = tip.map(|tip| tip.certificate);
        let mut replica = Self {
            ingress,
            peers: Peers::default(),
            allowances: AnswerAllowances::default(),
            relay: Relay::default(),
            inquest: Inquest::new(settings.entropy, now),
            clocks: Clocks::default(),
            pulses: Pulses::default(),
            votes: Votes::new(&state),
            guard: SigningGuard::new(&settings, &journal, now.elapsed),
            remote: RemoteSigner::default(),
            mempool: Mempool::default(),
            checks: Checks::new(&settings.checked),
            flow: FlowControl::new(&state),
            sync: BlockSync::default(),
            unreplayed: Unreplayed::new(journal, undecided),
            driver: HeightDriver::new(&settings, Vec::new(), false, now.elapsed),
            fetcher: BodyFetcher::default(),
            proposals: ProposalBook::default(),
            chain: Chain::new(state, certificate.clone(), first_block, &settings),
            now,
            next_heartbeat: now.elapsed,
            effects: Effects::default(),
            settings,
        };
        replica.add_tip_votes(certificate.as_ref());
        replica.begin_height(false);
        replica
    }

    /// The state after the last committed block.
    pub fn state(&self) -> &State {
        self.chain.state()
    }

    pub fn mempool(&self) -> &Mempool {
        &self.mempool
    }

    pub fn round(&self) -> u32 {
        self.driver.round(self.votes.current())
    }

    /// As of the last input or [`Self::advance`].
    pub fn health(&self) -> Health {
        let Self { chain, peers, clocks, votes, driver, guard, sync, mempool, checks, .. } = self;
        Diagnosis {
            now: self.now,
            patience: self.settings.patience(),
            chain,
            peers,
            clocks,
            votes,
            driver,
            guard,
            signer: self.remote.health.as_ref(),
            sync,
            mempool,
            checks,
        }
        .health()
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Outcomes {
        self.now = now;
        match input {
            Input::Connected(peer, key_hash) => self.on_connected(peer, key_hash),
            Input::Tied(peer, tie) => self.on_tied(peer, tie),
            Input::Disconnected(peer) => {
                self.relay.on_disconnected(peer);
                self.peers.remove(peer);
                self.guard.on_disconnected(peer);
                self.sync.on_disconnected(peer);
                self.checks.on_disconnected(peer);
            }
            Input::Message(peer, message) => {
                self.on_message(peer, message);
                self.commit_if_synced();
            }
            Input::Transactions(transactions) => return self.on_client_transactions(&transactions),
            Input::Delivery(delivery) => return vec![self.on_client_delivery(&delivery)],
            Input::Checked(source, answer) => self.on_answer(source, answer),
            Input::Signer(news) => self.on_signer(news),
            #[cfg(feature = "fault-injection")]
            Input::CorruptState => self.chain.corrupt(),
        }
        Outcomes::new()
    }

    /// Does all that the inputs so far and the time allow, and hands over the effects.
    pub fn advance(&mut self, now: Now) -> Effects {
        self.now = now;
        self.as_sentry(Relay::pass_whole_proposals);
        self.apply_adopted_blocks();
        while let Some((peer, certified)) = self.sync.take(self.chain.next_height()) {
            self.on_next_block(peer, certified);
            self.commit_if_synced();
        }
        if self.chain.stop().is_none() {
            if self.chain.has_seen_progress() {
                self.guard.note_following(self.chain.state(), &mut self.effects);
            }
            self.guard.advance(self.chain.state(), &self.peers, self.votes.current(), now.elapsed, &mut self.effects);
            let (_, inquest, mut cx) = self.lend_for_sentries();
            inquest.ask_if_due(&mut cx);
            let is_behind = self.sync.target(self.chain.next_height()).is_some();
            if !(is_behind && self.driver.follows_sync()) {
                self.announce_readiness();
            }
            let (driver, _, mut cx) = self.lend();
            driver.advance(&mut cx, is_behind);
            let is_in_touch = self.driver.is_voting() || self.sync.statuses().next().is_some();
            if is_in_touch && !is_behind && self.driver.decision().is_none() {
                self.chain.note_level();
            }
            self.commit();
        }
        if self.chain.stop().is_none() {
            let wanted: Vec<_> = self.relay.wanted().collect();
            let (round, (driver, fetcher, mut cx)) = (self.round(), self.lend());
            fetcher.advance(
                &mut cx,
                round,
                driver.decision().map(|decision| (decision.certificate.round, decision.block)),
                &wanted,
            );
            for (peer, height) in self.sync.plan(self.chain.next_height(), now.elapsed) {
                self.effects.send(peer, Message::GetBlock(height));
            }
            self.effects.questions.extend(self.checks.questions(now.elapsed));
        }
        if now.elapsed >= self.next_pulse() {
            self.pulses.note_sent(now.elapsed);
            self.broadcast(Message::Clock { unix_ms: now.unix_ms });
        }
        if now.elapsed >= self.next_heartbeat {
            self.next_heartbeat = now.elapsed + HEARTBEAT;
            self.peers.forget_the_silent(now.elapsed);
            self.broadcast(Message::Status(self.chain.status()));
            self.checks.reminders(&self.mempool.deliveries).into_iter().for_each(|message| self.broadcast(message));
            self.guard.ask_for_last_votes(self.chain.state(), &mut self.effects);
        }
        std::mem::take(&mut self.effects)
    }

    /// When [`Self::advance`] must run again if no input comes first.
    pub fn deadline(&self) -> Duration {
        let deadlines = [
            self.driver.deadline(),
            self.fetcher.deadline(),
            self.sync.deadline(self.now.elapsed),
            self.checks.deadline(),
        ];
        deadlines.into_iter().flatten().filter(|_| self.chain.stop().is_none()).fold(self.next_pulse(), Duration::min)
    }

    fn next_pulse(&self) -> Duration {
        let is_awaited = self.driver.is_proposer(self.votes.current()) && self.peers.ids().next().is_some();
        if is_awaited { self.pulses.due().min(self.next_heartbeat) } else { self.next_heartbeat }
    }

    fn on_connected(&mut self, peer: PeerId, key_hash: Hash) {
        self.peers.insert(peer, key_hash);
        self.effects.send(peer, Message::Status(self.chain.status()));
        self.guard.on_connected(peer, key_hash, self.now.elapsed, &mut self.effects);
        self.guard.ask_for_last_votes(self.chain.state(), &mut self.effects);
        self.checks.greetings().for_each(|message| self.effects.send(peer, message));
        self.serve(peer, |this| {
            let round = this.driver.round_messages(this.votes.current(), &this.proposals);
            let relayed =
                this.relay.round_messages(this.state(), &this.peers, peer, this.votes.current(), &this.proposals);
            round.into_iter().chain(relayed).chain(gossip::pooled(&this.mempool, this.chain.next_height()))
        });
    }

    fn on_tied(&mut self, peer: PeerId, tie: Tie) {
        if tie != Tie::Ward {
            return self.peers.tie(peer, tie);
        }
        self.relay.on_hidden(peer);
        if self.relay.is_ward(self.state(), &self.peers, peer) {
            self.serve(peer, |this| {
                let round =
                    this.relay.round_messages(this.state(), &this.peers, peer, this.votes.current(), &this.proposals);
                round.into_iter().chain(gossip::pooled_from_peers(&this.mempool, this.chain.next_height()))
            });
        }
    }

    /// Never commits, so a commit can pass on the messages that waited for it.
    fn on_message(&mut self, peer: PeerId, message: Message) {
        let (state, next, now) = (self.chain.state(), self.chain.next_height(), self.now.elapsed);
        let Some(key_hash) = self.peers.key_hash(peer) else { return };
        self.pulses.on_message(key_hash, now, next);
        if message.height().is_some_and(|height| height > next) {
            return self.peers.hold(state, peer, message);
        }
        match message {
            Message::Status(status) => {
                self.sync.on_status(peer, status, self.peers.is_member(state, peer));
                self.peers.compare_roots(&self.chain, peer, status);
            }
            Message::Vote(signed) => self.on_vote(peer, &signed),
            Message::Proof(proof) if proof.height == next => self.on_proof(peer, proof),
            Message::Proposal(proposal) => {
                let (round, proposed) = (self.round(), proposal.signed.proposal);
                fetcher::take_proposal(&mut self.lend().2, peer, *proposal, round);
                self.as_sentry(|relay, cx| relay.on_proposal(cx, peer, (proposed.round, proposed.block)));
            }
            Message::GetProposal { height, round, block, held } => {
                self.serve(peer, |this| {
                    fetcher::proposal_answer(&this.chain, &this.proposals, height, round, block, &held)
                });
                if height == next {
                    self.as_sentry(|relay, cx| relay.on_request(cx, peer, (round, block)));
                }
            }
            Message::GetTransactions { height, block, wanted } => {
                self.serve(peer, |this| {
                    fetcher::transactions_answer(&this.chain, &this.proposals, height, block, &wanted)
                });
            }
            Message::BlockTransactions(transactions) => {
                transactions.iter().for_each(|transaction| self.proposals.offer(transaction))
            }
            Message::Transactions { transactions, .. } => self.on_peer_transactions(peer, &transactions),
            Message::Delivery { delivery, .. } => {
                let verified = self.ingress.admit_delivery(state, &delivery);
                let had_room = self.mempool.deliveries.has_room_for_uncleared(delivery.source);
                match verified.and_then(|verified| self.pool_delivery(&verified)) {
                    Ok(kept) => self.as_sentry(|relay, cx| {
                        let is_ready = |kept| cx.mempool.deliveries.iter().any(|ready| ready == kept);
                        let is_new = kept.as_ref().is_some_and(|kept| had_room || is_ready(kept));
                        relay.on_delivery(cx, peer, kept.unwrap_or(delivery), is_new);
                    }),
                    Err(error) => tracing::trace!("dropped a peer's delivery: {error}"),
                }
            }
            Message::Evidence { evidence, .. } => self.add_evidence(evidence),
            Message::Note(note) => {
                let is_new = self.mempool.notes.add(state, note.clone());
                self.as_sentry(|relay, cx| relay.on_note(cx, peer, note, is_new));
            }
            Message::GetReceipts(_) | Message::Receipts(_) => {}
            Message::GetBlock(height) => self.serve(peer, |this| [this.chain.block_answer(height)]),
            Message::Block(certified) if certified.block.header.height == next => self.on_next_block(peer, *certified),
            Message::Block(certified) => self.sync.on_block(peer, *certified),
            Message::NoBlock(height) if self.sync.was_asked(peer, height) => self.sync.failed(peer, now),
            Message::GetLastVotes(key_hashes) => {
                self.serve(peer, |this| guard::last_votes_answer(this.state(), &this.votes, &key_hashes))
            }
            Message::LastVotes(votes) => {
                if let Some(status) = self.sync.status_of(peer) {
                    self.guard.on_last_votes(state, peer, status.height, &votes);
                    self.obey_guard();
                }
            }
            Message::GetVotesOf { height, validator } if height == next && self.would_vote() => {
                self.serve(peer, |this| {
                    [Message::VotesOf { height, votes: this.votes.current().standing_of(validator) }]
                });
            }
            Message::VotesOf { height, votes } => self.guard.on_votes_of(state, peer, height, &votes),
            Message::Clock { unix_ms } => {
                if let Some(validator) = self.peers.validator(state, peer) {
                    self.clocks.report(validator, unix_ms, now);
                    self.pulses.on_clock(key_hash, now, next);
                    self.as_sentry(|relay, cx| relay.on_word(cx, peer, validator, Word::Clock { unix_ms }));
                }
            }
            Message::SameKey { running_ms } => {
                self.guard.on_same_key(peer, running_ms);
                self.obey_guard();
            }
            Message::Checked { source, headers } if state.channel(source).is_some() => {
                self.checks.on_voucher((peer, None), source, &headers);
                if let Some(validator) = self.peers.validator(state, peer) {
                    self.review_deliveries();
                    self.as_sentry(|relay, cx| relay.on_word(cx, peer, validator, Word::Checked { source, headers }));
                }
            }
            Message::Hearsay { speaker, word } => self.on_hearsay(peer, speaker, word),
            Message::Checked { .. } | Message::Proof(_) | Message::NoBlock(_) | Message::GetVotesOf { .. } => {}
        }
    }

    fn on_hearsay(&mut self, peer: PeerId, speaker: Address, word: Word) {
        let (state, now, would_vote) = (self.chain.state(), self.now.elapsed, self.would_vote());
        if state.validator(&speaker).is_none() || !self.peers.speaks_for(state, peer, &speaker) {
            return;
        }
        self.peers.hear_of(peer, speaker, now);
        match &word {
            Word::Clock { unix_ms } => {
                self.clocks.report(speaker, *unix_ms, now);
                if let Some(key_hash) = self.votes.current().key_hash_of(&speaker) {
                    self.pulses.on_clock(key_hash, now, self.chain.next_height());
                }
            }
            Word::Checked { source, .. } if state.channel(*source).is_none() => return,
            Word::Checked { source, headers } => {
                self.checks.on_voucher((peer, Some(speaker)), *source, headers);
                self.review_deliveries();
            }
            Word::Inquiry(inquiry) => {
                let (_, inquest, mut cx) = self.lend_for_sentries();
                inquest.answer(&mut cx, peer, speaker, inquiry, would_vote);
            }
            Word::Testimony(signed) if word.is_modest() => {
                let (_, inquest, mut cx) = self.lend_for_sentries();
                inquest.hear(&mut cx, speaker, signed);
                self.obey_guard();
            }
            Word::Testimony(_) => {}
        }
        self.as_sentry(|relay, cx| relay.on_word(cx, peer, speaker, word));
    }

    /// A peer that sits out this height learns from it that a twin which is alive would have had its quorum.
    fn would_vote(&self) -> bool {
        self.chain.stop().is_none() && (self.driver.is_voting() || self.guard.sits_out(self.chain.next_height()))
    }

    /// Anyone may pass on anyone's vote, and send it again.
    fn on_vote(&mut self, peer: PeerId, signed: &SignedVote) {
        let new = match self.votes.verify_new(self.chain.state(), signed) {
            Ok(new) => new,
            Err(error) => return tracing::debug!("dropped a vote from peer {peer}: {error}"),
        };
        let is_new = new.is_some_and(|verified| self.add_vote(&verified));
        self.as_sentry(|relay, cx| relay.on_vote(cx, peer, signed, is_new));
        // Also when it is known: Malachite may have found it too far ahead the first time.
        self.feed_vote(signed);
    }

    fn on_proof(&mut self, peer: PeerId, proof: VoteProof) {
        let new = match self.votes.current().verify_proof(self.state().network(), self.state().shard(), &proof) {
            Ok(new) => new,
            Err(error) => return tracing::debug!("dropped a proof from peer {peer}: {error}"),
        };
        let added: Vec<_> = new.iter().filter(|verified| self.add_vote(verified)).map(|added| &**added).collect();
        self.as_sentry(|relay, cx| relay.on_proof(cx, peer, &proof, &added));
        self.feed(consensus::Input::Proof(proof.clone()));
        // Malachite skips a proof that is no news. Yet its votes may end the round in our book, and
        // Malachite needs them to prove that to the others.
        proof.votes.iter().for_each(|signed| self.feed_vote(signed));
    }

    /// False if the books had it, or have no room.
    fn add_vote(&mut self, verified: &VerifiedVote) -> bool {
        match self.votes.add(verified) {
            Addition::Known => return false,
            Addition::First => {}
            Addition::Conflict(evidence) => self.add_evidence(Hashed::new(*evidence)),
        }
        self.guard.on_vote(&self.votes, verified);
        self.obey_guard();
        true
    }

    fn add_tip_votes(&mut self, certificate: Option<&Certificate>) {
        let votes = certificate.map(|certificate| VerifiedVote::of_tip(self.state(), certificate));
        votes.iter().flatten().for_each(|verified| _ = self.add_vote(verified));
    }

    fn obey_guard(&mut self) {
        if self.guard.objection(self.chain.next_height()).is_some() {
            self.driver.stop_voting();
        }
    }

    /// Gives Malachite the signer's first vote in that step, if the book has one.
    fn feed_vote(&mut self, signed: &SignedVote) {
        if let Some(first) = self.votes.current().first_like(signed).cloned() {
            self.feed(consensus::Input::Vote(first));
        }
    }

    fn feed(&mut self, input: consensus::Input) {
        let (driver, _, mut cx) = self.lend();
        driver.feed(&mut cx, input);
    }

    /// Those accepted go to every peer, also if they were known.
    fn on_client_transactions(&mut self, transactions: &[VerifiedTransaction]) -> Outcomes {
        let (state, pool) = (self.chain.state(), &mut self.mempool.transactions);
        let add = |transaction: &VerifiedTransaction| {
            self.proposals.offer(transaction);
            pool.add(state, self.ingress.readmit(state, transaction)?, true, self.now.elapsed)
        };
        let outcomes: Outcomes = transactions.iter().map(add).collect();
        let accepted = transactions.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        // As pooled: under each new signature, every peer would verify it again.
        let pooled = accepted.filter_map(|(transaction, _)| pool.by_id(&transaction.id()));
        gossip::transactions(pooled, self.chain.next_height()).into_iter().for_each(|message| self.broadcast(message));
        outcomes
    }

    fn on_peer_transactions(&mut self, peer: PeerId, transactions: &[Transaction]) {
        let (state, pool) = (self.chain.state(), &mut self.mempool.transactions);
        let (is_local, mut pooled) = (self.relay.is_ward(state, &self.peers, peer), Vec::new());
        for transaction in transactions {
            self.proposals.offer(transaction);
            let is_new = !self.relay.is_idle() && pool.by_id(&transaction.id()).is_none();
            let verified = self.ingress.admit_transaction(state, transaction);
            match verified.and_then(|verified| pool.add(state, verified, is_local, self.now.elapsed)) {
                Ok(()) => pooled.push((transaction.id(), is_new)),
                Err(error) => tracing::trace!("dropped a peer's transaction: {error}"),
            }
        }
        self.as_sentry(|relay, cx| relay.on_transactions(cx, peer, &pooled));
    }

    fn on_client_delivery(&mut self, delivery: &VerifiedDelivery) -> Result<(), AdmissionError> {
        if let Some(delivery) = self.pool_delivery(delivery)? {
            self.broadcast(Message::Delivery { height: self.chain.next_height(), delivery });
        }
        Ok(())
    }

    fn pool_delivery(&mut self, verified: &VerifiedDelivery) -> Result<Option<Hashed<Delivery>>, DeliveryError> {
        let (state, pool) = (self.chain.state(), &mut self.mempool.deliveries);
        let kept = pool.add(state, verified, |new| self.checks.clears(new, state, &self.peers, &self.votes))?;
        self.checks.seek(pool, self.now.elapsed);
        Ok(kept)
    }

    fn review_deliveries(&mut self) {
        let pool = &mut self.mempool.deliveries;
        pool.review(|delivery| self.checks.clears(delivery, self.chain.state(), &self.peers, &self.votes));
        self.checks.seek(pool, self.now.elapsed);
    }

    fn on_answer(&mut self, source: ShardId, answer: Result<Answer, Fault>) {
        let Consequences { voucher, proofs } =
            self.checks.on_answer(source, answer, &self.mempool.deliveries, self.now.elapsed);
        voucher.into_iter().for_each(|message| self.broadcast(message));
        for proof in proofs {
            let verified = self.ingress.admit_delivery(self.chain.state(), &Hashed::new(proof));
            if let Err(error) = verified.map_err(Into::into).and_then(|verified| self.on_client_delivery(&verified)) {
                tracing::warn!("the two headers of shard {source} do not freeze its channel: {error}");
            }
        }
        self.review_deliveries();
    }

    /// Every node passes new evidence on, so that an offender cannot keep it from the proposers.
    fn add_evidence(&mut self, evidence: Hashed<Evidence>) {
        if self.mempool.add_evidence(self.chain.state(), evidence.clone()) {
            tracing::warn!("{} signed two conflicting votes at height {}", evidence.validator(), evidence.height());
            self.broadcast(Message::Evidence { height: self.chain.next_height(), evidence });
        }
    }

    fn announce_readiness(&mut self) {
        let (state, version) = (self.chain.state(), self.settings.newest_version);
        for key in self.guard.ready_keys(state, &self.peers) {
            match (key, self.mempool.notes.due(state, key.public_key().hash(), version)) {
                (Key::Local(key), Some(note)) => {
                    let signed = Hashed::new(note.sign(key, state.network().scheme));
                    self.mempool.notes.add_own(signed.clone());
                    self.effects.send_to(self.peers.ids(), Message::Note(signed));
                }
                (Key::Remote(_), Some(note)) => self.effects.requests.extend(self.remote.note_request(note)),
                (_, None) => {}
            }
        }
    }

    /// A restart's blocks need no vote, and must get none.
    fn apply_adopted_blocks(&mut self) {
        while let Some(certified) = self.state().adopted_block().filter(|_| self.chain.stop().is_none()) {
            self.take_whole(certified);
            self.commit();
        }
    }

    fn on_next_block(&mut self, peer: PeerId, certified: CertifiedBlock) {
        if self.chain.stop().is_some() || self.state().adopted_block().is_some() {
            return;
        }
        if let Err(fault) = self.chain.check_next(&certified) {
            let height = self.chain.next_height();
            let is_repeat = certified.certificate.signatures.is_empty() && !self.peers.note_restart_claim(peer, height);
            // A stranger could fill the log.
            match self.peers.validator(self.state(), peer).filter(|_| !is_repeat) {
                Some(validator) => tracing::warn!("{validator} sent a bad block for height {height}: {fault}"),
                None => tracing::debug!("peer {peer} sent a bad block for height {height}: {fault}"),
            }
            return self.sync.failed(peer, self.now.elapsed);
        }
        self.sync.succeeded(peer);
        self.take_whole(certified);
    }

    fn take_whole(&mut self, CertifiedBlock { block, certificate }: CertifiedBlock) {
        self.driver.decide(Decision { block: block.header.hash(), certificate, is_synced: true });
        self.proposals.add_block(block);
    }

    /// A peer's block commits at once, since the next one may be right behind it.
    fn commit_if_synced(&mut self) {
        if self.chain.stop().is_none() && self.driver.decision().is_some_and(|decision| decision.is_synced) {
            self.commit();
            self.apply_adopted_blocks();
        }
    }

    /// Commits the decided block if it is here, and starts the next height.
    fn commit(&mut self) {
        let (driver, _, mut cx) = self.lend();
        match driver.run_decided(&mut cx) {
            None => {}
            Some(Err(error)) => {
                self.chain.diverge(&error);
                self.driver.stop_voting();
            }
            Some(Ok((executed, decision))) => {
                self.apply(executed, decision);
                for (peer, message) in self.peers.release(self.chain.next_height()) {
                    self.on_message(peer, message);
                }
            }
        }
    }

    fn apply(&mut self, executed: Executed, Decision { block, certificate, is_synced }: Decision) {
        let (height, our_round, commit_round) = (self.chain.next_height(), self.round(), certificate.round);
        let decided = Arc::new(Decided { committed: executed.commit(), certificate });
        let body = &decided.committed.block.body;
        if commit_round < our_round {
            tracing::info!(height, commit_round, our_round, is_synced, %block, "committed the block of an earlier round");
        } else {
            tracing::debug!(height, commit_round, is_synced, %block, transactions = body.transactions.len(), "committed");
        }
        // Before the state moves on: these are the precommits for its present tip.
        self.add_tip_votes(body.last_commit.as_deref());
        self.chain.append(&decided);
        self.votes.after_commit(self.chain.state());
        self.mempool.after_commit(&decided.committed.parent, self.chain.state(), self.now.elapsed);
        let took = self.driver.proposed_at().filter(|_| !is_synced).map(|at| self.now.elapsed.saturating_sub(at));
        self.flow.after_commit(&decided.committed, took, self.now.elapsed);
        self.add_tip_votes(Some(&decided.certificate));
        self.checks.after_commit();
        self.review_deliveries();
        self.guard.after_commit(height);
        self.effects.blocks.push(BlockWrite::Decision(decided));
        self.next_heartbeat = self.now.elapsed;
        self.begin_height(is_synced);
    }

    /// Puts what the disk held for this height back into the books.
    fn begin_height(&mut self, follows_sync: bool) {
        let (logged, bodies) = self.unreplayed.take(self.chain.next_height());
        self.proposals = ProposalBook::restored(bodies, &logged);
        self.fetcher = BodyFetcher::default();
        self.relay.begin_height();
        self.pulses.begin_height(self.chain.next_height());
        for signed in logged.iter().flat_map(consensus::Input::votes) {
            self.add_vote(&VerifiedVote::from_own_records(self.state(), signed.clone()));
        }
        self.driver = HeightDriver::new(&self.settings, logged, follows_sync, self.now.elapsed);
    }

    /// Sends nothing to a peer that is past its allowance. An honest one asks again, or asks another.
    fn serve<M: IntoIterator<Item = Message>>(&mut self, peer: PeerId, answer: impl FnOnce(&Self) -> M) {
        let (accounts, now) = (self.peers.accounts(self.state(), peer), self.now.elapsed);
        let Some(asker) = accounts.into_iter().find(|account| !self.allowances.is_spent(*account, now)) else {
            return tracing::debug!("peer {peer} asks for more than its allowance");
        };
        for message in answer(self) {
            self.allowances.charge(asker, encoded_len(&message), now);
            self.effects.send(peer, message);
        }
    }

    fn broadcast(&mut self, message: Message) {
        self.effects.send_to(self.peers.ids(), message);
    }

    /// Does nothing on a node that no hidden peer has chosen.
    fn as_sentry(&mut self, work: impl FnOnce(&mut Relay, &mut Context)) {
        if !self.relay.is_idle() {
            let (relay, _, mut cx) = self.lend_for_sentries();
            work(relay, &mut cx);
        }
    }

    fn lend(&mut self) -> (&mut HeightDriver, &mut BodyFetcher, Context<'_>) {
        let (driver, fetcher, _, _, cx) = self.lend_all();
        (driver, fetcher, cx)
    }

    fn lend_for_sentries(&mut self) -> (&mut Relay, &mut Inquest, Context<'_>) {
        let (_, _, relay, inquest, cx) = self.lend_all();
        (relay, inquest, cx)
    }

    fn lend_all(&mut self) -> (&mut HeightDriver, &mut BodyFetcher, &mut Relay, &mut Inquest, Context<'_>) {
        let Self {
            chain, peers, pulses, flow, ingress, votes, proposals, mempool, checks, guard, effects, now, ..
        } = self;
        let cx = Context {
            now: *now,
            chain,
            peers,
            pulses,
            flow,
            ingress,
            votes,
            proposals,
            mempool,
            checks,
            guard,
            effects,
        };
        (&mut self.driver, &mut self.fetcher, &mut self.relay, &mut self.inquest, cx)
    }
}
