//! The replica under test on a virtual clock. Every test fails if it signs two values in one step,
//! commits out of order or spins without waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use neurochain_ledger::State;
use neurochain_node::check::{Answer, Fault, Question};
use neurochain_node::clock::Now;
use neurochain_node::consensus::{JournalEntry, Record, Step};
use neurochain_node::ingress::{AdmissionError, Crowding, Ingress};
use neurochain_node::message::{Message, ProposalMessage};
use neurochain_node::peer::{PeerId, Tie};
use neurochain_node::replica::{BlockWrite, Decided, Effects, Input, Recovered, Replica, Settings, SignerNews};
use neurochain_node::signer::RequestQueue;
use neurochain_node::store::{Snapshot, Store, StoreError};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Block, Delivery, DeliveryError, Hash, ProtocolVersion, SignedVote, Transaction, VoteKind, encode,
};

use super::{BLOCK_WAIT, EMPTY_WAIT, Home, START_MS, STRANGER, Shard, log};

pub struct Node {
    pub replica: Replica,
    pub ingress: Ingress,
    pub store: Option<Store>,
    /// What stopped it.
    pub failure: Option<StoreError>,
    pub elapsed: Duration,
    pub sent: Vec<(Vec<PeerId>, Message)>,
    pub questions: Vec<Question>,
    pub requests: RequestQueue,
    pub journal: Vec<JournalEntry>,
    pub decided: Vec<Arc<Decided>>,
    /// Each vote and proposal that left it, also before a restart.
    values: BTreeMap<(u64, u32, Step), Option<Hash>>,
    settings: Settings,
}

pub fn settings(shard: &Shard, index: usize) -> Settings {
    let keys = vec![shard.key(index)];
    Settings {
        keys,
        block_wait: BLOCK_WAIT,
        empty_block_wait: EMPTY_WAIT,
        sync_history_blocks: 100,
        halt_height: None,
        newest_version: ProtocolVersion::NEWEST,
        lost_record: None,
        checked: Vec::new(),
        entropy: index as u128,
    }
}

fn at(elapsed: Duration) -> Now {
    Now { elapsed, unix_ms: START_MS + elapsed.as_millis() as u64 }
}

impl Node {
    /// A validator at the genesis that all the others have greeted.
    pub fn join(shard: &Shard, index: usize) -> Self {
        Self::new(shard, settings(shard, index)).among(shard, &shard.all_but(index))
    }

    /// At the genesis, with no disk and no peers.
    pub fn new(shard: &Shard, settings: Settings) -> Self {
        Self::on_state(State::genesis(&shard.fixture.genesis, shard.state.shard()).unwrap(), settings)
    }

    pub fn on_state(state: State, settings: Settings) -> Self {
        let recovered = Recovered { state, tip: None, first_block: 1, journal: Vec::new(), undecided: Vec::new() };
        Self::start(settings, recovered, None, Duration::ZERO)
    }

    pub fn open(home: &Home, shard: &Shard, settings: Settings) -> Self {
        Self::open_at(home, shard, settings, Duration::ZERO)
    }

    fn open_at(home: &Home, shard: &Shard, settings: Settings, elapsed: Duration) -> Self {
        log::record();
        let opened =
            Store::open(&home.disk(), &shard.fixture.genesis, shard.state.shard(), settings.sync_history_blocks);
        let (store, recovered) = opened.unwrap();
        Self::start(settings, recovered, Some(store), elapsed)
    }

    fn start(settings: Settings, recovered: Recovered, store: Option<Store>, elapsed: Duration) -> Self {
        log::record();
        let ingress = Ingress::default();
        let replica = Replica::new(settings.clone(), recovered, ingress.clone(), at(elapsed));
        let (failure, sent, questions, requests, journal, decided, values) = Default::default();
        Self {
            replica,
            ingress,
            store,
            failure,
            elapsed,
            sent,
            questions,
            requests,
            journal,
            decided,
            values,
            settings,
        }
    }

    /// Closes the store, lets `meanwhile` at the folder, and starts again with no peers.
    pub fn reopen(self, home: &Home, shard: &Shard, meanwhile: impl FnOnce(&Home)) -> Self {
        // Each state keeps the table open.
        drop((self.store, self.replica, self.decided));
        home.fail_after(None);
        meanwhile(home);
        Self { values: self.values, ..Self::open_at(home, shard, self.settings, self.elapsed) }
    }

    /// Connects these validators, which know no vote of ours.
    pub fn among(mut self, shard: &Shard, peers: &[usize]) -> Self {
        peers.iter().for_each(|peer| self.greet(shard, *peer, Vec::new()));
        self
    }

    pub fn greet(&mut self, shard: &Shard, peer: usize, our_last_votes: Vec<SignedVote>) {
        self.connect(shard, peer);
        self.hear(peer, Message::Status(shard.status()));
        self.hear(peer, Message::LastVotes(our_last_votes));
    }

    pub fn connect(&mut self, shard: &Shard, peer: usize) {
        let key_hash = if peer < STRANGER { shard.member(peer).key.hash() } else { Hash::of(&peer.to_be_bytes()) };
        self.connect_as(peer, key_hash);
    }

    pub fn connect_as(&mut self, peer: usize, key_hash: Hash) {
        self.replica.handle(Input::Connected(PeerId(peer as u64), key_hash), at(self.elapsed));
        self.wait(Duration::ZERO);
    }

    pub fn tie(&mut self, peer: usize, tie: Tie) {
        self.replica.handle(Input::Tied(PeerId(peer as u64), tie), at(self.elapsed));
        self.wait(Duration::ZERO);
    }

    pub fn disconnect(&mut self, peer: usize) {
        self.replica.handle(Input::Disconnected(PeerId(peer as u64)), at(self.elapsed));
    }

    pub fn hear(&mut self, peer: usize, message: Message) {
        self.replica.handle(Input::Message(PeerId(peer as u64), message), at(self.elapsed));
        self.wait(Duration::ZERO);
    }

    pub fn hear_signer(&mut self, news: SignerNews) {
        self.replica.handle(Input::Signer(news), at(self.elapsed));
        self.wait(Duration::ZERO);
    }

    /// Validator 0 passes these on, as any peer may.
    pub fn hear_proposal(&mut self, proposal: ProposalMessage) {
        self.hear(0, Message::Proposal(Box::new(proposal)));
    }

    pub fn hear_votes(&mut self, votes: impl IntoIterator<Item = SignedVote>) {
        votes.into_iter().for_each(|vote| self.hear(0, Message::Vote(vote)));
    }

    /// The proposal, and the signers' prevotes and precommits for it.
    pub fn hear_round(&mut self, shard: &Shard, block: &Block, signers: &[usize]) {
        self.hear_proposal(shard.proposal(block));
        for kind in [VoteKind::Prevote, VoteKind::Precommit] {
            self.hear_votes(shard.votes(signers, kind, block.header.round, Some(block)));
        }
    }

    pub fn submit(&mut self, transactions: &[Transaction]) -> Vec<Result<(), AdmissionError>> {
        let admit = |transaction| self.ingress.admit_from_client(self.replica.state(), transaction, Crowding::None);
        let admitted: Vec<_> = transactions.iter().map(admit).collect();
        let verified = Input::Transactions(admitted.iter().flatten().cloned().collect());
        let mut pooled = self.replica.handle(verified, at(self.elapsed)).into_iter();
        self.wait(Duration::ZERO);
        admitted.into_iter().map(|admitted| admitted.and_then(|_| pooled.next().unwrap())).collect()
    }

    pub fn deliver(&mut self, delivery: &Delivery) -> Result<(), DeliveryError> {
        let verified = self.ingress.admit_delivery(self.replica.state(), &Hashed::new(delivery.clone()))?;
        assert_eq!(self.replica.handle(Input::Delivery(verified), at(self.elapsed)), [Ok(())]);
        Ok(())
    }

    /// Answers for its checking nodes, until it has no question that is due.
    pub fn answer(&mut self, answer: impl Fn(&Question) -> Result<Answer, Fault>) {
        self.wait(Duration::ZERO);
        while let Some(question) = self.questions.pop() {
            self.replica.handle(Input::Checked(question.source, answer(&question)), at(self.elapsed));
            self.wait(Duration::ZERO);
        }
    }

    /// Runs the replica now, and at each of its deadlines within `length`.
    pub fn wait(&mut self, length: Duration) {
        let (end, mut runs_at_once) = (self.elapsed + length, 0);
        while self.failure.is_none() {
            let effects = self.replica.advance(at(self.elapsed));
            self.failure = self.carry_out(effects).err();
            let deadline = self.replica.deadline().max(self.elapsed);
            if deadline > end {
                break;
            }
            runs_at_once = if deadline == self.elapsed { runs_at_once + 1 } else { 0 };
            assert!(runs_at_once < 100, "the replica never waits");
            self.elapsed = deadline;
        }
        self.elapsed = end;
    }

    /// As the runtime does, but for snapshots, which a test saves when it wants one.
    pub fn carry_out(&mut self, effects: Effects) -> Result<(), StoreError> {
        self.journal.extend(effects.journal.clone());
        self.questions.extend(effects.questions.clone());
        let requests = effects.requests.clone();
        let (messages, decided) = match &mut self.store {
            Some(store) => store.writer.persist(effects)?,
            None => {
                let decision = |write| if let BlockWrite::Decision(decided) = write { Some(decided) } else { None };
                (effects.messages, effects.blocks.into_iter().filter_map(decision).collect())
            }
        };
        messages.iter().for_each(|(_, message)| self.check_signature_is_single(message));
        self.sent.extend(messages);
        self.requests.add(decided.iter().map(|decided| decided.certified_header()), requests);
        self.decided.extend(decided.clone());
        assert!(self.decided.is_sorted_by(|last, next| next.committed.parent.root() == last.committed.state.root()));
        self.store.as_mut().filter(|_| !decided.is_empty()).map_or(Ok(()), |store| store.archive.append(&decided))
    }

    fn check_signature_is_single(&mut self, message: &Message) {
        let state = self.replica.state();
        let is_owner =
            |address| self.settings.keys.iter().any(|key| state.key_owner(&key.public_key().hash()) == address);
        let is_us = |address| {
            is_owner(address) || (self.settings.keys.is_empty() && self.replica.health().validator == address)
        };
        let (place, value) = match message {
            Message::Vote(SignedVote { vote, signer, .. }) if is_us(Some(*signer)) => {
                ((vote.height, vote.round, vote.kind.into()), vote.block)
            }
            Message::Proposal(message) => {
                let proposal = message.signed.proposal;
                if !is_us(Some(state.set().proposer(proposal.height, proposal.round).address)) {
                    return;
                }
                ((proposal.height, proposal.round, Step::Propose), Some(proposal.block))
            }
            _ => return,
        };
        assert_eq!(*self.values.entry(place).or_insert(value), value, "it signed twice at {place:?}");
    }

    /// The last that it committed.
    pub fn height(&self) -> u64 {
        self.replica.state().height()
    }

    /// Whether it has sent this vote or proposal. `None` is nil.
    pub fn has_cast(&self, height: u64, round: u32, step: Step, block: Option<&Block>) -> bool {
        self.values.get(&(height, round, step)) == Some(&block.map(|block| block.header.hash()))
    }

    /// The height, round and step of each signature since it started, sent or not.
    pub fn signed(&self) -> Vec<(u64, u32, Step)> {
        let place = |entry: &JournalEntry| match entry.record {
            Record::Signed { round, step, .. } => Some((entry.height, round, step)),
            _ => None,
        };
        self.journal.iter().filter_map(place).collect()
    }

    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.sent.iter().map(|(_, message)| message)
    }

    pub fn last_proposal(&self) -> Option<ProposalMessage> {
        self.messages().rev().find_map(|message| match message {
            Message::Proposal(proposal) => Some(*proposal.clone()),
            _ => None,
        })
    }

    /// Takes out its requests for blocks, each as a peer and a height.
    pub fn block_requests(&mut self) -> Vec<(usize, u64)> {
        let request = |(peers, message): (Vec<PeerId>, Message)| match message {
            Message::GetBlock(height) => Some((peers[0].0 as usize, height)),
            _ => None,
        };
        self.sent.extract_if(.., |(_, message)| matches!(message, Message::GetBlock(_))).filter_map(request).collect()
    }

    /// Answers its requests truly, until it has no more.
    pub fn catch_up(&mut self, shard: &Shard) {
        self.wait(super::ms(100));
        while let requests @ [_, ..] = self.block_requests().as_slice() {
            requests.iter().for_each(|&(peer, height)| self.hear(peer, shard.served(height)));
            self.wait(super::ms(100));
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let store = self.store.as_ref().unwrap();
        Snapshot::of(&store.archive.view(), &store.history).unwrap().unwrap()
    }

    /// All that it has sent, logged and decided, as bytes.
    pub fn trace(&self) -> Vec<u8> {
        let sent = self.sent.iter().map(|(peers, message)| (peers.iter().map(|peer| peer.0).collect(), message));
        let decided: Vec<_> = self.decided.iter().map(|decided| decided.certified_header()).collect();
        encode(&(sent.collect::<Vec<(Vec<_>, _)>>(), &self.journal, decided))
    }
}
