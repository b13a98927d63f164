//! The guard's questions to validators that it reaches only through sentries, and our answers to theirs.

use std::collections::VecDeque;
use std::time::Duration;

use neurochain_shared::{Address, Hash};

use super::allowances::{Allowances, Place, Places};
use super::context::Context;
use crate::clock::Now;
use crate::consensus::Key;
use crate::message::{Inquiry, Message, Process, SignedTestimony, Testimony, Word};
use crate::peer::{MAX_SENTRIES, PeerId};
use crate::signer::Request;

/// Just under a heartbeat.
const INTERVAL: Duration = Duration::from_millis(900);
const KEPT_NONCES: usize = 32;
/// From its question, a testimony shows for this long that its witness waits. A dead link is noticed as late.
const TESTIMONY_LIFE: Duration = Duration::from_secs(5);
/// For each peer that speaks for the asker. A question is not signed, so a dishonest sentry can make up any number.
pub(super) const QUESTIONS_PER_SECOND: u64 = 2;
/// For each asker and each of our own sentries, which brings the questions of all the asker's.
const SIGNATURES_PER_SECOND: u64 = QUESTIONS_PER_SECOND * MAX_SENTRIES as u64;

pub(super) struct Inquest {
    entropy: u128,
    process: Process,
    /// The latest last, each with when it was asked.
    nonces: VecDeque<(Hash, Duration)>,
    /// Someone has asked in our name.
    suspects_twin: bool,
    places: Places,
    signatures: Allowances<Place, SIGNATURES_PER_SECOND>,
}

impl Inquest {
    pub fn new(entropy: u128, now: Now) -> Self {
        let process = Process { started_unix_ms: now.unix_ms, id: Hash::of(&entropy.to_le_bytes()) };
        let (nonces, places, signatures) = Default::default();
        Self { entropy, process, nonces, suspects_twin: false, places, signatures }
    }

    /// A node that knows of no sentry never asks.
    pub fn ask_if_due(&mut self, cx: &mut Context) {
        let (state, now) = (cx.chain.state(), cx.now.elapsed);
        let sits_out = cx.guard.sits_out(cx.chain.next_height());
        let has_cause = cx.guard.is_asking() || sits_out || (self.suspects_twin && !cx.guard.has_stopped());
        if !has_cause || self.nonces.back().is_some_and(|(_, asked)| now < *asked + INTERVAL) {
            return;
        }
        let sentries: Vec<_> = cx.peers.sentries().collect();
        let Some((speaker, _)) = cx.guard.seat(state).filter(|_| !sentries.is_empty()) else { return };
        let nonce = Hash::of_parts(&[&self.entropy.to_le_bytes(), &now.as_nanos().to_le_bytes()]);
        self.nonces.drain(..self.nonces.len().saturating_sub(KEPT_NONCES - 1));
        self.nonces.push_back((nonce, now));
        self.suspects_twin = false;
        let others = state.set().members().iter().map(|member| member.address).filter(|other| *other != speaker);
        let is_done = |other: &Address| !sits_out && (!cx.guard.is_asking() || cx.guard.has_testimony_of(other));
        let word = Word::Inquiry(Inquiry { nonce, answered: others.filter(is_done).collect(), sits_out });
        cx.effects.send_to(sentries, Message::Hearsay { speaker, word });
    }

    /// `would_vote` says that this node is voting at the next height, or waits to.
    pub fn answer(&mut self, cx: &mut Context, peer: PeerId, asker: Address, inquiry: &Inquiry, would_vote: bool) {
        let (state, now) = (cx.chain.state(), cx.now.elapsed);
        let Some((speaker, key)) = cx.guard.seat(state) else { return };
        // A signer's nodes are no twins of each other.
        if state.set().member(&asker).is_none()
            || inquiry.answered.contains(&speaker)
            || (asker == speaker && key.is_remote())
            || self.asked_at(inquiry.nonce).is_some()
        {
            return;
        }
        let place = self.places.of(state, cx.peers, peer, asker);
        if self.signatures.is_spent(place, now) {
            return;
        }
        self.signatures.charge(place, if cx.peers.is_our_sentry(peer) { 1 } else { MAX_SENTRIES }, now);
        self.suspects_twin |= asker == speaker;
        let waits = inquiry.sits_out && would_vote;
        let standing = if waits { cx.votes.current().standing_of(asker) } else { Vec::new() };
        let testimony = Testimony {
            domain: state.domain(),
            asker,
            nonce: inquiry.nonce,
            height: state.height(),
            votes: cx.votes.newest_of(&asker).cloned().into_iter().chain(standing).collect(),
            waits,
            process: Some(self.process).filter(|_| !cx.guard.has_stopped()),
        };
        let Key::Local(key) = key else { return cx.effects.requests.push(Request::Testimony(Box::new(testimony))) };
        let word = Word::Testimony(Box::new(testimony.sign(key, state.network().scheme)));
        cx.effects.send(peer, Message::Hearsay { speaker, word });
    }

    pub fn hear(&self, cx: &mut Context, witness: Address, signed: &SignedTestimony) {
        let (state, testimony) = (cx.chain.state(), &signed.testimony);
        let is_for_us = cx.guard.seat(state).is_some_and(|(me, _)| me == testimony.asker);
        let Some((asked, member)) = self.asked_at(testimony.nonce).zip(state.set().member(&witness)) else { return };
        if !is_for_us || testimony.domain != state.domain() || !signed.is_signed_by(&member.key, state.network().scheme)
        {
            return tracing::debug!("dropped a testimony in the name of {witness}");
        }
        if witness != testimony.asker {
            cx.guard.on_testimony(state, witness, testimony, asked + TESTIMONY_LIFE);
        } else if testimony.process.is_some_and(|twin| twin < self.process) {
            cx.guard.give_way_to_twin();
        }
    }

    fn asked_at(&self, nonce: Hash) -> Option<Duration> {
        self.nonces.iter().find(|(ours, _)| *ours == nonce).map(|(_, asked)| *asked)
    }
}
