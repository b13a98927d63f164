//! The parts that the height driver and the body fetcher work with, lent for one call.

use neurochain_ledger::{Verifications, VerifiedSignature};
use neurochain_shared::{SetId, ShardId, SignedVote, Transaction, VerifiedCertificate};

use super::Effects;
use super::chain::Chain;
use super::checks::Checks;
use super::guard::SigningGuard;
use super::peers::Peers;
use super::pulses::Pulses;
use super::votes::Votes;
use crate::clock::Now;
use crate::consensus::{ProposalBook, Work};
use crate::flow::{FlowControl, Lateness};
use crate::ingress::Ingress;
use crate::mempool::Mempool;
use crate::message::Message;

pub(super) struct Context<'a> {
    pub now: Now,
    pub chain: &'a Chain,
    pub peers: &'a Peers,
    pub pulses: &'a Pulses,
    pub flow: &'a FlowControl,
    pub ingress: &'a Ingress,
    pub votes: &'a mut Votes,
    pub proposals: &'a mut ProposalBook,
    pub mempool: &'a mut Mempool,
    pub checks: &'a mut Checks,
    pub guard: &'a mut SigningGuard,
    pub effects: &'a mut Effects,
}

impl Context<'_> {
    pub fn work(&self) -> Work {
        let mempool = &*self.mempool;
        if !mempool.has_work() {
            return Work::None;
        } else if mempool.has_internal_work() {
            return Work::Urgent;
        }
        match self.flow.lateness(|shard| mempool.acknowledged_by(shard)) {
            Lateness::None => Work::Urgent,
            Lateness::Slight => Work::Deferrable(2),
            Lateness::Some => Work::Deferrable(4),
            Lateness::Most => Work::Unhurried,
        }
    }

    pub fn broadcast(&mut self, message: Message) {
        self.effects.send_to(self.peers.ids(), message);
    }
}

/// All that this node has verified, for the ledger to skip.
pub(super) struct Checked<'a>(pub &'a Ingress, pub &'a Votes);

impl Verifications for Checked<'_> {
    fn signature(&self, transaction: &Transaction) -> Option<VerifiedSignature> {
        self.0.signature(transaction)
    }

    fn certificates(&self, source: ShardId) -> Vec<VerifiedCertificate> {
        self.0.certificates(source)
    }

    fn has_vote(&self, set: SetId, signed: &SignedVote) -> bool {
        self.1.has(set, signed)
    }
}
