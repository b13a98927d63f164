//! The parts of one of four validators, without a replica around them.

use std::time::Duration;

use neurochain_shared::{Hash, Member, ProtocolVersion, SignedVote, Vote, VoteKind};
use neurochain_testkit::fixture::{self, Fixture, cast, secret_of};

use super::chain::Chain;
use super::checks::Checks;
use super::context::Context;
use super::guard::SigningGuard;
use super::peers::Peers;
use super::pulses::Pulses;
use super::votes::Votes;
use super::{Decided, Effects, Settings};
use crate::clock::Now;
use crate::consensus::{Addition, ProposalBook};
use crate::flow::FlowControl;
use crate::ingress::Ingress;
use crate::mempool::Mempool;
use crate::message::Message;
use crate::peer::PeerId;

/// Our place in the set. Each other validator is the peer with the number of its place.
pub const US: usize = 2;

pub struct Parts {
    pub shard: fixture::Chain,
    pub settings: Settings,
    pub chain: Chain,
    pub peers: Peers,
    pub votes: Votes,
    pub guard: SigningGuard,
    pub effects: Effects,
    proposals: ProposalBook,
    mempool: Mempool,
    ingress: Ingress,
    checks: Checks,
    pulses: Pulses,
    flow: FlowControl,
}

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Parts {
    pub fn new() -> Self {
        let shard = Fixture::new(1, 4).chain(0);
        let state = shard.state().clone();
        let keys = vec![secret_of(&state.set().members()[US].key)];
        let settings = Settings {
            keys,
            block_wait: ms(200),
            empty_block_wait: ms(2_000),
            sync_history_blocks: 3,
            halt_height: None,
            newest_version: ProtocolVersion::NEWEST,
            lost_record: None,
            checked: Vec::new(),
            entropy: 0,
        };
        let (mut peers, mut guard, mut effects) =
            (Peers::default(), SigningGuard::new(&settings, &[], ms(0)), Effects::default());
        for (peer, member) in (0..).map(PeerId).zip(state.set().members()).filter(|(peer, _)| peer.0 != US as u64) {
            peers.insert(peer, member.key.hash());
            guard.on_connected(peer, member.key.hash(), ms(0), &mut effects);
        }
        let (votes, (proposals, mempool, ingress, checks, pulses)) = (Votes::new(&state), Default::default());
        let flow = FlowControl::new(&state);
        let chain = Chain::new(state, None, 1, &settings);
        Self { shard, settings, chain, peers, votes, guard, effects, proposals, mempool, ingress, checks, pulses, flow }
    }

    pub fn at(&mut self, elapsed: Duration) -> Context<'_> {
        let Self { chain, peers, pulses, flow, ingress, votes, proposals, mempool, checks, guard, effects, .. } = self;
        let now = Now { elapsed, unix_ms: 0 };
        Context { now, chain, peers, pulses, flow, ingress, votes, proposals, mempool, checks, guard, effects }
    }

    pub fn member(&self, place: usize) -> &Member {
        &self.chain.state().set().members()[place]
    }

    /// At the height being decided.
    pub fn vote(&self, place: usize, kind: VoteKind, round: u32, block: Option<Hash>) -> SignedVote {
        let state = self.chain.state();
        cast(
            state.network(),
            self.member(place),
            Vote { domain: state.domain(), height: state.height() + 1, round, kind, block },
        )
    }

    pub fn add(&mut self, signed: &SignedVote) -> Addition {
        let verified = self.votes.verify_new(self.chain.state(), signed).unwrap();
        verified.map_or(Addition::Known, |verified| self.votes.add(&verified))
    }

    /// These peers tell the guard that our key's last votes are `votes`.
    pub fn answer(&mut self, peers: &[u64], votes: &[SignedVote]) {
        let state = self.chain.state();
        peers.iter().for_each(|peer| self.guard.on_last_votes(state, PeerId(*peer), state.height(), votes));
        self.guard.advance(state, &self.peers, self.votes.current(), ms(0), &mut self.effects);
    }

    pub fn commit(&mut self) {
        let committed = self.shard.commit(self.shard.begin());
        self.chain.append(&Decided { committed, certificate: self.shard.tip().unwrap().certificate.clone() });
        self.votes.after_commit(self.chain.state());
    }

    pub fn sent(&mut self) -> Vec<(Vec<PeerId>, Message)> {
        std::mem::take(&mut self.effects.messages)
    }
}
