//! The parts that the height driver and the body fetcher work with, lent for one call.

use super::Effects;
use super::chain::Chain;
use super::guard::SigningGuard;
use super::peers::Peers;
use super::votes::Votes;
use crate::clock::Now;
use crate::consensus::ProposalBook;
use crate::ingress::Ingress;
use crate::mempool::Mempool;
use crate::message::Message;

pub(super) struct Context<'a> {
    pub now: Now,
    pub chain: &'a Chain,
    pub peers: &'a Peers,
    pub ingress: &'a Ingress,
    pub votes: &'a mut Votes,
    pub proposals: &'a mut ProposalBook,
    pub mempool: &'a mut Mempool,
    pub guard: &'a mut SigningGuard,
    pub effects: &'a mut Effects,
}

impl Context<'_> {
    pub fn broadcast(&mut self, message: Message) {
        self.effects.send_to(self.peers.ids(), message);
    }
}
