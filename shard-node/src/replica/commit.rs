//! Committing: any certificate and its block are enough, whichever round or peer they came from.

use std::sync::Arc;

use neurochain_ledger::{BlockError, Executed, execute_with};
use neurochain_shared::{Certificate, CertifiedBlock, Event};

use super::{BlockWrite, Decided, Height, PAST_HEIGHTS, Replica};
use crate::consensus::Verdict;
use crate::message::Message;
use crate::peer::PeerId;

/// More than the archive can lag behind.
const RECENT_BLOCKS: usize = 8;

impl Replica {
    /// Malachite's own decision, or else a quorum of precommits in a round that it has left behind.
    pub(super) fn commit_if_decided(&mut self) {
        if self.current.decision.is_none() {
            self.current.decision = self.current.votes.commit();
        }
        self.commit_decision(false);
    }

    fn commit_decision(&mut self, is_synced: bool) {
        let Some((hash, certificate)) = self.current.decision.clone() else { return };
        let Some(candidate) = self.current.proposals.candidate_mut(&hash) else { return };
        let executed =
            match (candidate.verdict.take_if(|verdict| matches!(verdict, Verdict::Valid(_))), candidate.block()) {
                (Some(Verdict::Valid(executed)), _) => Ok(*executed),
                (_, Some(block)) => execute_with(&self.state, block, &self.screen),
                (_, None) => return,
            };
        match executed {
            Ok(executed) => {
                self.log_body(&hash);
                self.commit(executed, certificate, is_synced);
            }
            Err(error) => self.diverge(&error),
        }
    }

    fn diverge(&mut self, error: &BlockError) {
        let reason = format!(
            "the shard decided block {}, which this node cannot reproduce: {error}; \
             stop the node and run `neurochain snapshot fetch --home` on its home",
            self.height()
        );
        tracing::error!("STATE DIVERGENCE: {reason}");
        self.diverged = Some(reason);
        self.current.voter = None;
    }

    fn commit(&mut self, executed: Executed, certificate: Certificate, is_synced: bool) {
        let (height, our_round, commit_round) = (self.height(), self.round(), certificate.round);
        let committed = executed.commit();
        let block = committed.state.tip().hash;
        log_notable(&committed.events);
        if commit_round < our_round {
            tracing::info!(height, commit_round, our_round, is_synced, %block, "committed the block of an earlier round");
        } else {
            tracing::debug!(height, commit_round, is_synced, %block, transactions = committed.block.body.transactions.len(), "committed");
        }
        // Before the state moves on: these are the precommits for its present tip.
        self.note_tip_votes(committed.block.body.last_commit.as_deref());
        self.state = committed.state.clone();
        let next = Height::after(&self.state, &self.settings, self.now, is_synced);
        self.past_votes.push_front(std::mem::replace(&mut self.current, next).votes);
        self.past_votes.truncate(PAST_HEIGHTS as usize);
        self.mempool.after_commit(&committed.parent, &self.state, self.now.elapsed);
        self.note_tip_votes(Some(&certificate));
        self.signing_record.forget_through(height.saturating_sub(PAST_HEIGHTS));
        self.last_votes.retain(|address, _| self.state.validator(address).is_some());

        self.tip_certificate = Some(certificate.clone());
        self.recent_blocks
            .push_front(CertifiedBlock { block: committed.block.clone(), certificate: certificate.clone() });
        self.recent_blocks.truncate(RECENT_BLOCKS);
        self.recent_roots.push_front(self.state.root());
        self.recent_roots.truncate(PAST_HEIGHTS as usize);
        self.effects.blocks.push(BlockWrite::Decision(Arc::new(Decided { committed, certificate })));
        self.next_heartbeat = self.now.elapsed;

        if self.settings.halt_height == Some(height) {
            tracing::warn!("reached the halt height {height}: serving what it has, and deciding nothing more");
        }
        self.restore_height();
        for (peer, message) in self.peers.release(self.height()) {
            self.receive(peer, message, self.now);
        }
    }

    /// Files the precommits of a verified certificate for the last committed block.
    pub(super) fn note_tip_votes(&mut self, certificate: Option<&Certificate>) {
        let (domain, tip) = (self.state.domain(), self.state.tip());
        for signed in certificate.iter().flat_map(|certificate| certificate.votes(domain, tip.height, tip.hash)) {
            self.note_vote(signed);
        }
    }

    pub(super) fn on_block(&mut self, peer: PeerId, certified: CertifiedBlock) {
        if certified.block.header.height == self.height() {
            self.apply_synced(peer, certified);
        } else {
            self.sync.on_block(peer, certified);
        }
    }

    pub(super) fn apply_synced_blocks(&mut self) {
        while let Some((peer, certified)) = self.sync.take(self.height()) {
            self.apply_synced(peer, certified);
        }
    }

    fn apply_synced(&mut self, peer: PeerId, CertifiedBlock { block, certificate }: CertifiedBlock) {
        if self.is_halted() {
            return;
        }
        let (height, hash, scheme) = (self.height(), block.header.hash(), self.state.network().scheme);
        let fault = match certificate.verify(self.state.domain(), height, hash, self.state.set(), scheme) {
            Err(error) => Some(error.to_string()),
            Ok(()) => (block.body.root() != block.header.tx_root).then(|| BlockError::WrongBody.to_string()),
        };
        if let Some(fault) = fault {
            // A stranger could fill the log.
            match self.validator_behind(peer) {
                Some(validator) => tracing::warn!("{validator} sent a bad block for height {height}: {fault}"),
                None => tracing::debug!("peer {peer} sent a bad block for height {height}: {fault}"),
            }
            return self.sync.failed(peer, self.now.elapsed);
        }
        self.sync.succeeded(peer);
        self.current.proposals.add_block(block);
        self.current.decision = Some((hash, certificate));
        self.commit_decision(true);
    }

    pub(super) fn recent_block(&self, height: u64) -> Option<&CertifiedBlock> {
        self.recent_blocks.iter().find(|certified| certified.block.header.height == height)
    }

    /// Older blocks are served from the archive before the request gets here.
    pub(super) fn block_answer(&self, height: u64) -> Message {
        let served = self.recent_block(height).filter(|_| height >= self.status().earliest);
        served.map_or(Message::NoBlock(height), |certified| Message::Block(Box::new(certified.clone())))
    }
}

fn log_notable(events: &[Event]) {
    for event in events {
        match event {
            Event::Slashed(slash) => {
                tracing::warn!(
                    "{} lost {} and is jailed until height {}",
                    slash.validator,
                    slash.amount,
                    slash.jailed_until
                );
            }
            Event::ParameterChanged { parameter, value } => tracing::info!("the validators set {parameter} to {value}"),
            _ => {}
        }
    }
}
