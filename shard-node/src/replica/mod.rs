//! One node's whole logic: inputs and the time go in, and [`Effects`] come out. No I/O.
//!
//! After any inputs the caller runs [`Replica::advance`], makes the effects' writes durable, and
//! only then sends their messages.

mod bodies;
mod commit;
#[cfg(feature = "fault-injection")]
mod corrupt;
mod health;
mod locks;
mod peers;
mod pooling;
mod receive;
mod serving;
mod twins;
mod voting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use neurochain_ledger::{Committed, State};
use neurochain_shared::{Address, Block, Certificate, CertifiedBlock, CertifiedHeader, Hash, SecretKey, SignedVote};

pub(crate) use self::health::NORMAL_LAG;
pub use self::health::{Condition, Health};
use self::peers::Peers;
use self::serving::Allowances;
use self::voting::Voter;
use crate::clock::Now;
use crate::consensus::{JournalEntry, Pace, ProposalBook, SigningRecord, TwinGuard, VoteBook};
use crate::mempool::{Mempool, Screen};
use crate::message::{Message, Status};
use crate::peer::PeerId;
use crate::sync::BlockSync;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Decided heights whose votes are still taken: as late precommits, and as evidence.
const PAST_HEIGHTS: u64 = 32;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The node signs with whichever of these the set names. An observer has none.
    pub keys: Vec<SecretKey>,
    pub block_wait: Duration,
    pub empty_block_wait: Duration,
    pub sync_history_blocks: u64,
    pub halt_height: Option<u64>,
}

/// What the disk held at start.
pub struct Recovered {
    pub state: State,
    /// The block that led to `state`. `None` at the genesis.
    pub tip: Option<CertifiedHeader>,
    /// The oldest height from which the block log is unbroken.
    pub first_block: u64,
    pub journal: Vec<JournalEntry>,
    /// Bodies that were logged for heights not yet decided.
    pub undecided: Vec<Block>,
}

/// A block that is final.
pub struct Decided {
    pub committed: Committed,
    pub certificate: Certificate,
}

impl Decided {
    pub fn certified_header(&self) -> CertifiedHeader {
        CertifiedHeader { header: self.committed.block.header.clone(), certificate: self.certificate.clone() }
    }
}

pub enum BlockWrite {
    Body(Box<Block>),
    /// Always after its body.
    Decision(Arc<Decided>),
}

/// What to do. For each height: sync its bodies, then its `journal` entries if they record a
/// signature, then its decision. Only after all that, send `messages`.
#[derive(Default)]
pub struct Effects {
    pub blocks: Vec<BlockWrite>,
    pub journal: Vec<JournalEntry>,
    pub messages: Vec<(Vec<PeerId>, Message)>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.journal.is_empty() && self.messages.is_empty()
    }

    /// Adds later effects, so that one sync serves both.
    pub fn extend(&mut self, later: Self) {
        self.blocks.extend(later.blocks);
        self.journal.extend(later.journal);
        self.messages.extend(later.messages);
    }
}

pub struct Replica {
    settings: Settings,
    state: State,
    now: Now,
    started: Duration,
    start_height: u64,
    current: Height,
    /// Newest first.
    past_votes: VecDeque<VoteBook>,
    /// Each validator's newest vote.
    last_votes: BTreeMap<Address, SignedVote>,
    tip_certificate: Option<Certificate>,
    /// Newest first, for peers that ask before the archive has them.
    recent_blocks: VecDeque<CertifiedBlock>,
    /// Newest first.
    recent_roots: VecDeque<Hash>,
    first_block: u64,
    /// Journal entries and bodies from before the start, for heights still to come.
    unreplayed: (Vec<JournalEntry>, Vec<Block>),
    signing_record: SigningRecord,
    guard: TwinGuard,
    mempool: Mempool,
    screen: Screen,
    sync: BlockSync,
    peers: Peers,
    allowances: Allowances,
    /// Why a certified block could not be reproduced. Nothing is applied or signed after that.
    diverged: Option<String>,
    next_heartbeat: Duration,
    effects: Effects,
}

/// All that belongs to the height being decided.
struct Height {
    votes: VoteBook,
    proposals: ProposalBook,
    pace: Pace,
    /// `None` while we only follow.
    voter: Option<Voter>,
    decision: Option<(Hash, Certificate)>,
    /// The last block came whole from a peer, so this height may be long decided too.
    follows_sync: bool,
    fetches: bodies::Fetches,
    /// [`Replica::advance`] has not yet looked at this height.
    is_fresh: bool,
}

impl Height {
    fn after(state: &State, settings: &Settings, now: Now, follows_sync: bool) -> Self {
        Self {
            votes: VoteBook::new(state.height() + 1, state.set().clone()),
            proposals: ProposalBook::default(),
            pace: Pace::new(now.elapsed, settings.block_wait, settings.empty_block_wait),
            voter: None,
            decision: None,
            follows_sync,
            fetches: bodies::Fetches::default(),
            is_fresh: true,
        }
    }
}

impl Replica {
    /// `screen` may be shared with threads that verify transactions ahead of the replica.
    pub fn new(settings: Settings, recovered: Recovered, screen: Screen, now: Now) -> Self {
        let Recovered { state, tip, first_block, journal, undecided } = recovered;
        let mut replica = Self {
            now,
            started: now.elapsed,
            start_height: state.height() + 1,
            current: Height::after(&state, &settings, now, false),
            past_votes: VecDeque::from([VoteBook::new(state.height(), state.previous_set().clone())]),
            last_votes: BTreeMap::new(),
            tip_certificate: tip.map(|tip| tip.certificate),
            recent_blocks: VecDeque::new(),
            recent_roots: VecDeque::from([state.root()]),
            first_block,
            signing_record: SigningRecord::from_journal(&journal),
            unreplayed: (journal, undecided),
            guard: TwinGuard::new(),
            mempool: Mempool::default(),
            screen,
            sync: BlockSync::default(),
            peers: Peers::default(),
            allowances: Allowances::default(),
            diverged: None,
            next_heartbeat: now.elapsed,
            effects: Effects::default(),
            settings,
            state,
        };
        replica.note_tip_votes(replica.tip_certificate.clone().as_ref());
        replica.restore_height();
        replica
    }

    /// The state after the last committed block.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn mempool(&self) -> &Mempool {
        &self.mempool
    }

    /// The height being decided.
    fn height(&self) -> u64 {
        self.current.votes.height()
    }

    pub fn round(&self) -> u32 {
        self.current.voter.as_ref().map_or(self.current.votes.reached_round(), Voter::round)
    }

    fn is_halted(&self) -> bool {
        self.diverged.is_some() || self.settings.halt_height.is_some_and(|last| self.height() > last)
    }

    /// Does all that the inputs so far and the time allow, and hands over the effects.
    pub fn advance(&mut self, now: Now) -> Effects {
        self.now = now;
        self.current.is_fresh = false;
        self.apply_synced_blocks();
        if !self.is_halted() {
            self.vote();
            self.commit_if_decided();
        }
        if !self.is_halted() {
            self.fetch_bodies();
            for (peer, height) in self.sync.plan(self.height(), now.elapsed) {
                self.send(peer, Message::GetBlock(height));
            }
        }
        if now.elapsed >= self.next_heartbeat {
            self.next_heartbeat = now.elapsed + HEARTBEAT;
            self.broadcast(Message::Status(self.status()));
            self.ask_for_last_votes();
        }
        std::mem::take(&mut self.effects)
    }

    /// When [`Self::advance`] must run again if no input comes first.
    pub fn deadline(&self) -> Duration {
        if self.is_halted() {
            return self.next_heartbeat;
        }
        let fresh = self.current.is_fresh.then_some(self.now.elapsed);
        let deadlines =
            [fresh, self.voting_deadline(), self.current.fetches.deadline(), self.sync.deadline(self.now.elapsed)];
        deadlines.into_iter().flatten().fold(self.next_heartbeat, Duration::min)
    }

    fn status(&self) -> Status {
        let earliest = self.first_block.max(self.height().saturating_sub(self.settings.sync_history_blocks));
        Status { height: self.state.height(), earliest, state_root: self.state.root() }
    }

    fn send(&mut self, peer: PeerId, message: Message) {
        self.effects.messages.push((vec![peer], message));
    }

    fn broadcast(&mut self, message: Message) {
        self.effects.messages.push((self.peers.ids().collect(), message));
    }
}
