//! A sentry's work. What its wards, the hidden validators, say goes to all peers, and what others say goes to its wards.
//!
//! So a message passes at most two sentries, and a node without wards passes on nothing. Only what this node has checked
//! and finds new goes on freely. A repeat goes on for a validator or its sentry alone, and within an allowance.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::time::Duration;

use borsh::BorshSerialize;
use neurochain_ledger::State;
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Address, Delivery, Hash, SignedNote, SignedVote, encode, encoded_len};

use super::allowances::{Allowances, Place, Places};
use super::context::Context;
use super::gossip;
use super::inquest::QUESTIONS_PER_SECOND;
use super::peers::Peers;
use crate::consensus::{ProposalBook, VoteBook};
use crate::message::{Message, VoteProof, Word};
use crate::peer::{Lane, PeerId};

/// Copies that come by way of several sentries within this time go on once. Whoever repeats itself waits longer.
const ECHO: Duration = Duration::from_millis(500);
/// For each account of a validator's first place. The second has half, the third a third, and so on.
const BYTES_PER_SECOND: u64 = 512 << 10;
/// What a message counts for at least, so that their number is bounded too.
const MIN_MESSAGE_BYTES: usize = 256;

type Proposed = (u32, Hash);
/// With the lane of its repeats, or `None` for the validator's words.
type Account = (Place, Option<Lane>);

#[derive(Default)]
pub(super) struct Relay {
    /// The hidden peers. Only one with a validator's key is a ward.
    hidden: BTreeSet<PeerId>,
    /// What went on lately, and whether it came from a ward.
    passed: HashSet<(Hash, bool)>,
    passed_at: VecDeque<(Duration, (Hash, bool))>,
    places: Places,
    allowances: Allowances<Account, BYTES_PER_SECOND>,
    questions: Allowances<Place, QUESTIONS_PER_SECOND>,
    height: Proposals,
}

/// Of one height.
#[derive(Default)]
struct Proposals {
    /// Each with whether it came from a ward.
    seen: BTreeSet<(Proposed, bool)>,
    /// A proposal goes on once its block is whole, so that we can answer for it.
    waiting: BTreeMap<(Proposed, bool), Source>,
    /// The last that each peer asked for in vain. The asker may reach its holders only through us.
    wanted: BTreeMap<PeerId, Proposed>,
}

#[derive(Clone, Copy)]
struct Source {
    peer: PeerId,
    /// This node had not seen the message.
    is_new: bool,
}

fn id_of(parts: &impl BorshSerialize) -> Hash {
    Hash::of(&encode(parts))
}

impl Relay {
    pub fn on_hidden(&mut self, peer: PeerId) {
        self.hidden.insert(peer);
    }

    pub fn on_disconnected(&mut self, peer: PeerId) {
        self.hidden.remove(&peer);
        self.height.wanted.remove(&peer);
    }

    pub fn begin_height(&mut self) {
        self.height = Proposals::default();
    }

    pub fn is_idle(&self) -> bool {
        self.hidden.is_empty()
    }

    pub fn is_ward(&self, state: &State, peers: &Peers, peer: PeerId) -> bool {
        self.hidden.contains(&peer) && peers.validator(state, peer).is_some()
    }

    /// For a vote that the books have taken, or already had.
    pub fn on_vote(&mut self, cx: &mut Context, peer: PeerId, signed: &SignedVote, is_new: bool) {
        let (vote, signer) = (signed.vote, signed.signer);
        let cast = cx.votes.at(vote.height).map_or(&[][..], |book| book.cast_by(signer, vote.round, vote.kind));
        // The signature of a repeat has not been checked.
        let Some(known) = cast.iter().find(|known| known.vote == vote).cloned() else { return };
        let state = cx.chain.state();
        // An old vote matters only as a sign of a twin. If it is evidence, that goes on by itself.
        let is_of_use = vote.height >= state.height() || self.wards(state, cx.peers).contains(&signer);
        if is_of_use && (is_new || cx.peers.speaks_for(state, peer, &signer)) {
            self.pass(cx, Source { peer, is_new }, id_of(&(vote, signer)), Message::Vote(known));
        }
    }

    /// `added` are those of its votes that were new. If such a proof has just gone on, they go alone.
    pub fn on_proof(&mut self, cx: &mut Context, peer: PeerId, proof: &VoteProof, added: &[&SignedVote]) {
        let (source, id) =
            (Source { peer, is_new: !added.is_empty() }, id_of(&(proof.kind, proof.height, proof.round)));
        if !self.pass(cx, source, id, Message::Proof(proof.clone())) {
            added.iter().for_each(|signed| self.on_vote(cx, peer, signed, true));
        }
    }

    pub fn on_proposal(&mut self, cx: &Context, peer: PeerId, proposed: Proposed) {
        if cx.proposals.find(proposed.0, &proposed.1).is_some() {
            let key = (proposed, self.is_ward(cx.chain.state(), cx.peers, peer));
            let is_new = self.height.seen.insert(key);
            if is_new || cx.peers.is_member(cx.chain.state(), peer) {
                self.height.waiting.entry(key).or_insert(Source { peer, is_new });
            }
        }
    }

    pub fn on_request(&mut self, cx: &Context, peer: PeerId, proposed: Proposed) {
        if cx.peers.is_member(cx.chain.state(), peer) {
            self.height.wanted.insert(peer, proposed);
        }
    }

    /// The proposals that this node needs only for others.
    pub fn wanted(&self) -> impl Iterator<Item = Proposed> {
        self.height.waiting.keys().map(|(proposed, _)| *proposed).chain(self.height.wanted.values().copied())
    }

    pub fn pass_whole_proposals(&mut self, cx: &mut Context) {
        let is_whole = |block: &Hash| cx.proposals.candidate(block).is_some_and(|held| held.block().is_some());
        let whole: Vec<_> = self.height.waiting.extract_if(.., |((_, block), _), _| is_whole(block)).collect();
        for (((round, block), is_outward), source) in whole {
            // Its sender may have left while the block came together.
            let audience = self.audience(cx, source.peer, is_outward);
            if self.admits(cx, source, id_of(&(round, block)), is_outward, Lane::Proposals)
                && let Some(message) = cx.proposals.message(round, &block)
            {
                self.send(cx, source, audience, message);
            }
        }
    }

    /// For those that the mempool holds, each by its id and with whether it is new there.
    pub fn on_transactions(&mut self, cx: &mut Context, peer: PeerId, pooled: &[(Hash, bool)]) {
        let is_outward = self.is_ward(cx.chain.state(), cx.peers, peer);
        let mut passing = Vec::new();
        for &(id, is_new) in pooled {
            let (source, found) = (Source { peer, is_new }, cx.mempool.transactions.by_id(&id));
            if let Some(transaction) = found.filter(|_| self.admits(cx, source, id, is_outward, Lane::Transactions)) {
                self.charge_repeat(cx, source, Lane::Transactions, transaction.size());
                passing.push(transaction);
            }
        }
        let audience = self.audience(cx, peer, is_outward);
        for message in gossip::transactions(passing.into_iter(), cx.chain.next_height()) {
            cx.effects.send_to(audience.iter().copied(), message);
        }
    }

    /// For a verified one. It is new if the mempool has kept it, and not in place of another that may come back.
    pub fn on_delivery(&mut self, cx: &mut Context, peer: PeerId, delivery: Hashed<Delivery>, is_new: bool) {
        let (id, height) = (delivery.leaf_hash(), cx.chain.next_height());
        self.pass(cx, Source { peer, is_new }, id, Message::Delivery { height, delivery });
    }

    pub fn on_note(&mut self, cx: &mut Context, peer: PeerId, note: Hashed<SignedNote>, is_new: bool) {
        if cx.mempool.notes.iter().any(|pooled| *pooled == note) {
            self.pass(cx, Source { peer, is_new }, note.leaf_hash(), Message::Note(note));
        }
    }

    /// For the word of a validator that the peer speaks for.
    pub fn on_word(&mut self, cx: &mut Context, peer: PeerId, speaker: Address, word: Word) {
        let (state, peers) = (cx.chain.state(), cx.peers);
        let is_outward = self.is_ward(state, peers, peer);
        let mut audience = self.audience(cx, peer, is_outward);
        audience.retain(|other| match &word {
            Word::Clock { .. } | Word::Checked { .. } => peers.validator(state, *other) != Some(speaker),
            Word::Inquiry(_) => peers.is_member(state, *other),
            Word::Testimony(signed) => peers.speaks_for(state, *other, &signed.testimony.asker),
        });
        let (is_modest, is_question) = (word.is_modest(), matches!(word, Word::Inquiry(_)));
        let (place, now) = (self.places.of(state, peers, peer, speaker), cx.now.elapsed);
        let is_spent =
            self.allowances.is_spent((place, None), now) || (is_question && self.questions.is_spent(place, now));
        let message = Message::Hearsay { speaker, word };
        if is_modest && !audience.is_empty() && !is_spent && self.is_first(now, id_of(&message), is_outward) {
            self.charge((place, None), encoded_len(&message), now);
            if is_question {
                self.questions.charge(place, 1, now);
            }
            cx.effects.send_to(audience, message);
        }
    }

    /// What a new peer would have had of this round from our wards or, if it is one, from everyone.
    pub fn round_messages(
        &self,
        state: &State,
        peers: &Peers,
        peer: PeerId,
        votes: &VoteBook,
        proposals: &ProposalBook,
    ) -> Vec<Message> {
        let wards = self.wards(state, peers);
        if wards.is_empty() {
            return Vec::new();
        }
        let (reached, is_ward) = (votes.reached_round(), self.is_ward(state, peers, peer));
        let is_wanted = |author: Address| is_ward || wards.contains(&author);
        let rounds = [reached, reached.saturating_add(1)].into_iter().filter(|round| is_wanted(votes.proposer(*round)));
        let proposed = rounds.flat_map(|round| proposals.of_round(round)).map(|signed| signed.proposal);
        let latest = votes.first_votes().filter(|signed| signed.vote.round.saturating_add(1) >= reached);
        (reached > 0)
            .then(|| Message::Proof(votes.proof_of_reached_round()))
            .into_iter()
            .chain(proposed.filter_map(|proposal| proposals.message(proposal.round, &proposal.block)))
            .chain(latest.filter(|signed| is_wanted(signed.signer)).cloned().map(Message::Vote))
            .collect()
    }

    fn wards(&self, state: &State, peers: &Peers) -> BTreeSet<Address> {
        self.hidden.iter().filter_map(|ward| peers.validator(state, *ward)).collect()
    }

    /// False if it does not go on.
    fn pass(&mut self, cx: &mut Context, source: Source, id: Hash, message: Message) -> bool {
        let is_outward = self.is_ward(cx.chain.state(), cx.peers, source.peer);
        let is_admitted = self.admits(cx, source, id, is_outward, message.lane());
        if is_admitted {
            self.send(cx, source, self.audience(cx, source.peer, is_outward), message);
        }
        is_admitted
    }

    fn send(&mut self, cx: &mut Context, source: Source, audience: Vec<PeerId>, message: Message) {
        self.charge_repeat(cx, source, message.lane(), encoded_len(&message));
        cx.effects.send_to(audience, message);
    }

    fn audience(&self, cx: &Context, sender: PeerId, is_outward: bool) -> Vec<PeerId> {
        let is_reached = |peer: &PeerId| is_outward || self.is_ward(cx.chain.state(), cx.peers, *peer);
        cx.peers.ids().filter(|peer| *peer != sender && is_reached(peer)).collect()
    }

    fn admits(
        &mut self,
        cx: &Context,
        Source { peer, is_new }: Source,
        id: Hash,
        is_outward: bool,
        lane: Lane,
    ) -> bool {
        (is_new || self.account_for_repeats(cx, peer, lane).is_some()) && self.is_first(cx.now.elapsed, id, is_outward)
    }

    /// Notes that it goes on now, unless it just did. What went outward has reached the wards too.
    fn is_first(&mut self, now: Duration, id: Hash, is_outward: bool) -> bool {
        while let Some((_, key)) = self.passed_at.pop_front_if(|(at, _)| *at + ECHO <= now) {
            self.passed.remove(&key);
        }
        let is_first = !self.passed.contains(&(id, true)) && self.passed.insert((id, is_outward));
        self.passed_at.extend(is_first.then_some((now, (id, is_outward))));
        is_first
    }

    /// One that is not spent. A stranger has none.
    fn account_for_repeats(&mut self, cx: &Context, peer: PeerId, lane: Lane) -> Option<Account> {
        let state = cx.chain.state();
        let places = cx.peers.principals(state, peer).map(|validator| self.places.of(state, cx.peers, peer, validator));
        places.map(|place| (place, Some(lane))).find(|account| !self.allowances.is_spent(*account, cx.now.elapsed))
    }

    fn charge_repeat(&mut self, cx: &Context, source: Source, lane: Lane, bytes: usize) {
        if !source.is_new
            && let Some(account) = self.account_for_repeats(cx, source.peer, lane)
        {
            self.charge(account, bytes, cx.now.elapsed);
        }
    }

    fn charge(&mut self, account: Account, bytes: usize, now: Duration) {
        let ((_, number), _) = account;
        self.allowances.charge(account, bytes.max(MIN_MESSAGE_BYTES) * (number + 1), now);
    }
}
