//! One machine, and the process on it that joins the production replica to the production store.
//!
//! As in a real node, the writer lags behind the replica and the archive behind the writer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use neurochain_keyring::Signer;
use neurochain_ledger::{Committed, State};
use neurochain_node::check::{Answer, Fault};
use neurochain_node::clock::Now;
use neurochain_node::ingress::{AdmissionError, Ingress, Origin};
use neurochain_node::message::{Message, Word};
use neurochain_node::peer::{PeerId, Tie, identity};
use neurochain_node::replica::{self, BlockWrite, Decided, Effects, Replica, Settings};
use neurochain_node::store::{Snapshot, Store, StoreError};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Delivery, Hash, ProtocolVersion, SecretKey, ShardId, Transaction};

use super::agenda::Event;
use super::byzantine::Adversary;
use super::disk::SimDisk;
use super::relayers::{Caller, Stream};
use super::report::{Check, Checked, Violation, require};
use super::sentries::Cover;
use super::world::World;

pub type NodeId = usize;

const FIRST_UNIX_MS: u64 = 1_800_000_000_000;
/// Inputs that arrive within this time are handled in one turn.
const LONGEST_TURN_MS: u64 = 4;
/// More turns in a row than any backlog explains, with no input and no wait between them.
const MAX_IDLE_TURNS: u32 = 200;

pub struct Node {
    pub shard: ShardId,
    /// `None` for an observer.
    pub owner: Option<Signer>,
    /// A consensus key, and one to replace it with.
    pub keys: Vec<SecretKey>,
    /// The key that it shows to peers.
    pub identity: Hash,
    pub adversary: Option<Adversary>,
    pub cover: Cover,
    /// The shards whose deliveries it checks.
    pub checked: Vec<ShardId>,
    /// The newest that its release runs.
    pub version: ProtocolVersion,
    /// It does not start again unless it is repaired.
    pub is_lost: bool,
    pub disk: SimDisk,
    pub clock: Clock,
    /// How far all clocks have leapt ahead of the agenda.
    pub leapt_ms: u64,
    pub paused_until: Duration,
    pub process: Option<Process>,
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub offset_ms: i64,
    /// How much too fast its timers run.
    pub haste_percent: u32,
}

pub struct Process {
    pub replica: Replica,
    pub store: Store,
    ingress: Ingress,
    pub streams: Vec<Stream>,
    /// It crashes as soon as a vote has left.
    pub is_doomed: bool,
    /// The keys of the hidden validators that have been connected to it.
    pub warrants: BTreeSet<Hash>,
    /// For which keys it takes each peer as a sentry.
    pub shown_warrants: BTreeMap<PeerId, BTreeSet<Hash>>,
    booted: Duration,
    haste_percent: u32,
    inbox: Vec<Input>,
    wake_at: Option<Duration>,
    advance_at: Duration,
    idle_turns: u32,
    /// Each with the time at which the disk is done with it.
    unwritten: Option<(Duration, Effects)>,
    unfiled: Option<(Duration, Vec<Arc<Decided>>)>,
}

pub enum Input {
    Connected(PeerId, Hash),
    Tied(PeerId, Tie),
    Disconnected(PeerId),
    Message(PeerId, Message),
    Transactions(Vec<Transaction>),
    /// The forger waits for no answer.
    Delivery(Option<Caller>, Box<Delivery>),
    Watch(Stream),
    Checked(ShardId, Result<Answer, Fault>),
}

/// Why a process cannot go on.
pub enum Halt {
    Store(StoreError),
    Violation(Violation),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<Violation> for Halt {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl Node {
    pub fn new(
        shard: ShardId,
        owner: Option<Signer>,
        keys: Vec<SecretKey>,
        identity: Hash,
        adversary: Option<Adversary>,
        version: ProtocolVersion,
    ) -> Self {
        let (cover, checked, is_lost, disk, clock, leapt_ms, paused_until, process) = Default::default();
        Self {
            shard,
            owner,
            keys,
            identity,
            adversary,
            cover,
            checked,
            version,
            is_lost,
            disk,
            clock,
            leapt_ms,
            paused_until,
            process,
        }
    }

    /// Whether it now shows its peers another key.
    fn follow_keys(&mut self, state: &State, parent: Option<&State>) -> bool {
        let due = identity(&self.keys, state, parent).map_or(self.identity, |key| key.public_key().hash());
        std::mem::replace(&mut self.identity, due) != due
    }

    pub fn is_honest(&self) -> bool {
        self.adversary.is_none()
    }

    /// A Byzantine node does, until it has reformed.
    pub fn cheats(&self) -> bool {
        self.adversary.as_ref().is_some_and(|adversary| !adversary.has_reformed)
    }

    pub fn address(&self) -> Option<Address> {
        self.owner.as_ref().map(|owner| owner.address)
    }

    fn read_clock(&self, time: Duration) -> Now {
        let run_for = |process: &Process| (time - process.booted) * (100 + process.haste_percent) / 100;
        let unix_ms =
            (FIRST_UNIX_MS + self.leapt_ms + time.as_millis() as u64).saturating_add_signed(self.clock.offset_ms);
        Now { elapsed: self.process.as_ref().map(run_for).unwrap_or_default(), unix_ms }
    }
}

impl World {
    pub fn process(&mut self, id: NodeId) -> &mut Process {
        self.nodes[id].process.as_mut().expect("the caller knows that it runs")
    }

    /// A failed disk is a crash. Any other error of the store is its own fault.
    pub fn survive(&mut self, id: NodeId, outcome: Result<(), Halt>) -> Checked {
        match outcome {
            Ok(()) => Ok(()),
            Err(Halt::Violation(violation)) => Err(violation),
            Err(Halt::Store(_)) if self.nodes[id].disk.has_failed() => {
                self.judge.tally.disk_failures += 1;
                self.crash(id);
                Ok(())
            }
            Err(Halt::Store(error)) => Err(Check::Durability.broken(format!("node {id} stops: {error}"))),
        }
    }

    pub fn start(&mut self, id: NodeId) -> Checked {
        let _span = tracing::error_span!("node", id).entered();
        let is_due = self.nodes[id].process.is_none() && !self.nodes[id].is_lost;
        let outcome = if is_due { self.boot(id) } else { Ok(()) };
        self.survive(id, outcome)
    }

    fn boot(&mut self, id: NodeId) -> Result<(), Halt> {
        let (node, time) = (&mut self.nodes[id], self.agenda.now);
        let (keys, checked) = (node.keys.clone(), node.checked.clone());
        let entropy = (id as u128) << 64 | time.as_nanos();
        let settings = Settings { keys, checked, entropy, newest_version: node.version, ..self.plan.settings.clone() };
        let (store, recovered) =
            Store::open(&node.disk.shared(), &self.genesis, node.shard, settings.sync_history_blocks)?;
        tracing::info!("starts on shard {} at height {} as {:?}", node.shard, recovered.state.height(), node.address());
        self.judge.ran(&node.keys, recovered.state.height(), node.version);
        self.judge.restarted(id, &recovered)?;
        node.follow_keys(&recovered.state, None);
        let ingress = Ingress::default();
        node.process = Some(Process {
            replica: Replica::new(settings, recovered, ingress.clone(), node.read_clock(time)),
            ingress,
            store,
            streams: Vec::new(),
            is_doomed: false,
            warrants: BTreeSet::new(),
            shown_warrants: BTreeMap::new(),
            booted: time,
            haste_percent: node.clock.haste_percent,
            inbox: Vec::new(),
            wake_at: None,
            advance_at: time,
            idle_turns: 0,
            unwritten: None,
            unfiled: None,
        });
        self.wake_by(id, time);
        self.dial_all(id);
        self.keep_faults_under_a_third(self.nodes[id].shard);
        Ok(())
    }

    /// Ends the process at once, with all that it held in memory.
    pub fn stop(&mut self, id: NodeId) {
        if let Some(process) = self.nodes[id].process.take() {
            self.close_streams(process.streams);
            self.hang_up(id);
        }
    }

    pub fn crash(&mut self, id: NodeId) {
        let downtime = if self.healed.is_some() { Duration::ZERO } else { self.dice.spell() };
        tracing::info!("node {id} crashes for {downtime:?}");
        self.stop(id);
        self.judge.tally.crashes += 1;
        self.nodes[id].disk.crash(&mut self.dice);
        self.endanger_recovery(id);
        self.agenda.after(downtime, Event::Start(id));
    }

    pub fn hand_to(&mut self, id: NodeId, input: Input) {
        let Some(process) = &mut self.nodes[id].process else { return self.refuse_call(input) };
        process.inbox.push(input);
        if process.inbox.len() == 1 {
            let turn = self.agenda.now + self.dice.millis(0..=LONGEST_TURN_MS);
            self.wake_by(id, turn);
        }
    }

    fn wake_by(&mut self, id: NodeId, time: Duration) {
        let time = time.max(self.agenda.now);
        let process = self.process(id);
        if process.wake_at.is_none_or(|planned| time < planned) {
            process.wake_at = Some(time);
            self.agenda.at(time, Event::Wake(id));
        }
    }

    pub fn wake(&mut self, id: NodeId) -> Checked {
        let (node, time) = (&mut self.nodes[id], self.agenda.now);
        if node.process.as_mut().and_then(|process| process.wake_at.take_if(|planned| *planned == time)).is_none() {
            return Ok(());
        }
        if time < node.paused_until {
            let end = node.paused_until;
            self.wake_by(id, end);
            return Ok(());
        }
        let _span = tracing::error_span!("node", id).entered();
        let outcome = self.think(id).and_then(|()| self.file(id)).and_then(|()| self.write(id));
        self.survive(id, outcome)?;
        if let Some(Process { advance_at, unwritten, unfiled, .. }) = &self.nodes[id].process {
            let disk_work = [unwritten.as_ref().map(|work| work.0), unfiled.as_ref().map(|work| work.0)];
            self.wake_by(id, disk_work.into_iter().flatten().fold(*advance_at, Duration::min));
        }
        Ok(())
    }

    /// The replica runs only for an input or at its own deadline, so a deadline that it forgets shows.
    fn think(&mut self, id: NodeId) -> Result<(), Halt> {
        let (time, now) = (self.agenda.now, self.nodes[id].read_clock(self.agenda.now));
        let inputs = std::mem::take(&mut self.process(id).inbox);
        let is_idle = inputs.is_empty();
        if is_idle && time < self.process(id).advance_at {
            return Ok(());
        }
        inputs.into_iter().try_for_each(|input| self.take_input(id, input, now))?;
        let mut effects = self.process(id).replica.advance(now);
        effects.questions.drain(..).for_each(|question| self.ask_checking_node(id, question));
        for write in &effects.blocks {
            if let BlockWrite::Decision(decided) = write {
                let (node, Committed { parent, state, .. }) = (&self.nodes[id], &decided.committed);
                require!(Agreement, parent.version() <= node.version, "node {id} applies a block of a later version");
                self.judge.ran(&node.keys, state.height(), node.version);
                self.judge.decided(id, decided.clone());
            }
        }
        let has_writes = !effects.blocks.is_empty() || !effects.journal.is_empty();
        let written_at = if has_writes && self.dice.chance(50) { time + self.dice.millis(0..=10) } else { time };
        let process = self.process(id);
        if !effects.is_empty() {
            process.unwritten.get_or_insert((written_at, Effects::default())).1.extend(effects);
        }
        let wait = process.replica.deadline().saturating_sub(now.elapsed);
        process.advance_at = time + wait * 100 / (100 + process.haste_percent) + Duration::from_micros(1);
        process.idle_turns = if is_idle && wait.is_zero() { process.idle_turns + 1 } else { 0 };
        require!(Liveness, process.idle_turns < MAX_IDLE_TURNS, "node {id} spins on a deadline that has passed");
        Ok(())
    }

    fn take_input(&mut self, id: NodeId, input: Input, now: Now) -> Result<(), Halt> {
        let Process { replica, ingress, store, .. } = self.process(id);
        // As on a node's workers, the ingress sees the archive's state, which lags behind the replica's.
        let state = &store.archive.view().state;
        match input {
            Input::Connected(peer, key_hash) => _ = replica.handle(replica::Input::Connected(peer, key_hash), now),
            Input::Tied(peer, tie) => _ = replica.handle(replica::Input::Tied(peer, tie), now),
            Input::Disconnected(peer) => _ = replica.handle(replica::Input::Disconnected(peer), now),
            Input::Message(peer, message) => {
                tracing::trace!("from {peer}: {message:?}");
                if let Message::GetBlock(height) = message
                    && let Some(block) = store.history.served_block(height)?
                {
                    self.send(id, peer, &Message::Block(Box::new(block)));
                } else if let Ok(Some(message)) = ingress.admit_message(state, Origin::Member, message) {
                    replica.handle(replica::Input::Message(peer, message), now);
                }
            }
            // Wallets send again until a block has it, whatever the answer.
            Input::Transactions(transactions) => {
                let crowding = replica.mempool().transactions.crowding();
                let admit = |transaction| ingress.admit_from_client(state, transaction, crowding).ok();
                replica.handle(replica::Input::Transactions(transactions.iter().filter_map(admit).collect()), now);
            }
            Input::Delivery(caller, delivery) => {
                let admitted = ingress.admit_delivery(state, &Hashed::new(*delivery)).map_err(AdmissionError::from);
                let result =
                    admitted.and_then(|verified| replica.handle(replica::Input::Delivery(verified), now).remove(0));
                self.answer_delivery(caller, result.map_err(Into::into));
            }
            Input::Checked(source, answer) => _ = replica.handle(replica::Input::Checked(source, answer), now),
            Input::Watch(stream) => self.open_stream(id, stream)?,
        }
        Ok(())
    }

    fn write(&mut self, id: NodeId) -> Result<(), Halt> {
        let time = self.agenda.now;
        let Some((_, effects)) = self.process(id).unwritten.take_if(|work| work.0 <= time) else { return Ok(()) };
        let (messages, decisions) = self.process(id).store.writer.persist(effects)?;
        if let Some(last) = decisions.last() {
            self.judge.reported(id, last.committed.state.height())?;
            let filed_at = time + self.dice.millis(0..=20);
            self.process(id).unfiled.get_or_insert((filed_at, Vec::new())).1.extend(decisions);
            self.keep_faults_under_a_third(self.nodes[id].shard);
            if self.nodes[id].is_lost {
                return Ok(());
            }
        }
        if let Some(address) = self.nodes[id].address() {
            self.judge.released(id, address, messages.iter().map(|(_, message)| message))?;
            let is_testimony = |message: &Message| matches!(message, Message::Hearsay { word: Word::Testimony(_), .. });
            self.judge.tally.testimonies += messages.iter().filter(|(_, message)| is_testimony(message)).count() as u64;
        }
        for (peers, message) in messages {
            let is_last_word = matches!(message, Message::Vote(_)) && self.process(id).is_doomed;
            let reached = if is_last_word { self.dice.index(peers.len() + 1) } else { peers.len() };
            peers[..reached].iter().for_each(|peer| self.send(id, *peer, &message));
            if is_last_word {
                self.crash(id);
                break;
            }
        }
        Ok(())
    }

    fn file(&mut self, id: NodeId) -> Result<(), Halt> {
        let time = self.agenda.now;
        let Process { unfiled, store, .. } = self.process(id);
        let Some((_, decisions)) = unfiled.take_if(|work| work.0 <= time) else { return Ok(()) };
        store.archive.append(&decisions)?;
        let view = store.archive.view();
        if store.snapshots.is_due(&view)
            && let Some(snapshot) = Snapshot::of(&view, &store.history)?
        {
            store.snapshots.save(snapshot)?;
        }
        if self.nodes[id].follow_keys(&view.state, view.parent.as_ref()) {
            self.hang_up(id);
        }
        Ok(self.update_streams(id)?)
    }
}
