//! Proposals and their bodies: taking them in, fetching what is missing, and serving peers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Hash, Proposal, VoteKind};

use super::Replica;
use crate::consensus::MAX_ROUNDS_AHEAD;
use crate::message::{Message, ProposalMessage};
use crate::peer::PeerId;

/// Votes may overtake their proposal, so the first request waits this long too. Later ones wait longer.
const RETRY: Duration = Duration::from_millis(150);
const MAX_BACKOFF: u32 = 10;

/// The proposals that we need and lack in part or whole, by round and block.
#[derive(Default)]
pub(super) struct Fetches(BTreeMap<(u32, Hash), Fetch>);

struct Fetch {
    attempts: u32,
    due: Duration,
}

impl Fetches {
    pub fn deadline(&self) -> Option<Duration> {
        self.0.values().map(|fetch| fetch.due).min()
    }
}

impl Replica {
    pub(super) fn on_proposal(&mut self, peer: PeerId, message: ProposalMessage) {
        let Proposal { height, round, block, .. } = message.signed.proposal;
        let book = &self.current.proposals;
        let is_known = book.find(round, &block).is_some();
        let has_room = is_known || !book.is_full(round) || self.current.votes.has_quorum_for(round, block);
        let horizon = self.round().max(self.current.votes.reached_round()).saturating_add(MAX_ROUNDS_AHEAD);
        if height != self.height() || round > horizon || !has_room {
            return;
        }
        if !message.header_matches() {
            return tracing::debug!("dropped a proposal from peer {peer}: its header does not match it");
        }
        if !is_known
            && let Err(error) = message.signed.verify(self.state.network(), self.state.shard(), self.state.set())
        {
            return tracing::debug!("dropped a proposal from peer {peer}: {error}");
        }

        self.current.proposals.add_proposal(message.signed);
        let candidate = self.current.proposals.add_header(message.header);
        let had_compact = candidate.missing().is_some();
        if !candidate.add_compact(message.compact, |hash| self.mempool.transactions.by_leaf_hash(hash).cloned()) {
            return tracing::warn!(
                "peer {peer} sent a body that does not match tx_root at height {height}; fetching it again"
            );
        }
        if let Some(wanted) = candidate.missing().filter(|wanted| !had_compact && !wanted.is_empty()) {
            self.send(peer, Message::GetTransactions { height, block, wanted });
        }
    }

    /// Asks one peer after another for each block that this round or a commit needs.
    pub(super) fn fetch_bodies(&mut self) {
        let (height, now) = (self.height(), self.now.elapsed);
        let needed = self.needed_blocks();
        self.current.fetches.0.retain(|key, _| needed.contains(key));
        for (round, block) in needed {
            let fetch = self.current.fetches.0.entry((round, block)).or_insert(Fetch { attempts: 0, due: now + RETRY });
            if now < fetch.due {
                continue;
            }
            fetch.attempts += 1;
            fetch.due = now + RETRY * fetch.attempts.min(MAX_BACKOFF);
            let turn = fetch.attempts as usize;
            let holders = self.likely_holders(round, block);
            let Some(&peer) = holders.get(turn % holders.len().max(1)) else { continue };
            let missing = self.current.proposals.candidate(&block).and_then(|candidate| candidate.missing());
            match missing.filter(|wanted| !wanted.is_empty()) {
                Some(wanted) => self.send(peer, Message::GetTransactions { height, block, wanted }),
                None => self.send(peer, Message::GetProposal { height, round, block }),
            }
        }
    }

    fn needed_blocks(&self) -> BTreeSet<(u32, Hash)> {
        let book = &self.current.proposals;
        if let Some((block, certificate)) = &self.current.decision {
            return BTreeSet::from([(certificate.round, *block)]);
        }
        let round = self.round();
        let proposed = book.of_round(round).iter().map(|signed| signed.proposal.block);
        let is_settled = |block: &Hash| {
            let has_body = book.candidate(block).is_some_and(|held| held.block().is_some() || held.verdict.is_some());
            has_body && book.find(round, block).is_some()
        };
        let blocks = proposed.chain(self.current.votes.backed_blocks(round));
        blocks.filter(|block| !is_settled(block)).map(|block| (round, block)).collect()
    }

    /// The proposer and those who voted for the block or, if none of them is connected, everyone.
    fn likely_holders(&self, round: u32, block: Hash) -> Vec<PeerId> {
        let votes =
            [VoteKind::Prevote, VoteKind::Precommit].map(|kind| self.current.votes.votes_for(round, kind, Some(block)));
        let mut holders: BTreeSet<_> = votes.into_iter().flatten().map(|signed| signed.signer).collect();
        holders.insert(self.state.set().proposer(self.height(), round).address);
        let is_holder = |peer: &PeerId| self.validator_behind(*peer).is_some_and(|address| holders.contains(&address));
        let peers: Vec<_> = self.peers.ids().filter(is_holder).collect();
        if peers.is_empty() { self.peers.ids().collect() } else { peers }
    }

    pub(super) fn proposal_answer(&self, height: u64, round: u32, block: Hash) -> Option<Message> {
        if height < self.height() {
            return Some(self.block_answer(height));
        }
        self.current.proposals.message(round, &block).map(|message| Message::Proposal(Box::new(message)))
    }

    pub(super) fn transactions_answer(&self, height: u64, block: Hash, wanted: &[Hash]) -> Option<Message> {
        let decided = self.recent_block(height).map(|certified| &certified.block);
        let block = decided.or_else(|| self.current.proposals.candidate(&block)?.block())?;
        let wanted: BTreeSet<_> = wanted.iter().collect();
        let found = block.body.transactions.iter().filter(|transaction| wanted.contains(&transaction.leaf_hash()));
        Some(Message::BlockTransactions(found.cloned().collect()))
    }
}
