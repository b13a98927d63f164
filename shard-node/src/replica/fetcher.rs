//! The body fetcher: takes proposals in, asks for what their blocks lack, and answers peers that ask.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Hash, Proposal, VoteKind};

use super::chain::Chain;
use super::context::Context;
use crate::consensus::{MAX_ROUNDS_AHEAD, ProposalBook};
use crate::message::{Message, ProposalMessage};
use crate::peer::PeerId;

/// Votes may overtake their proposal, so the first request waits this long too. Later ones wait longer.
const RETRY: Duration = Duration::from_millis(150);
const MAX_BACKOFF: u32 = 10;

/// The proposals of one height that we need and lack in part or whole, by round and block.
#[derive(Default)]
pub(super) struct BodyFetcher(BTreeMap<(u32, Hash), Fetch>);

struct Fetch {
    attempts: u32,
    due: Duration,
}

impl BodyFetcher {
    pub fn deadline(&self) -> Option<Duration> {
        self.0.values().map(|fetch| fetch.due).min()
    }

    /// Asks one peer after another for each block that `round` needs or, once there is one, the `decided` block.
    /// A sentry also needs those that are `wanted` of it.
    pub fn advance(&mut self, cx: &mut Context, round: u32, decided: Option<(u32, Hash)>, wanted: &[(u32, Hash)]) {
        let (height, now) = (cx.chain.next_height(), cx.now.elapsed);
        let needed = decided.map_or_else(|| needed_in(cx, round, wanted), |decided| BTreeSet::from([decided]));
        self.0.retain(|key, _| needed.contains(key));
        for (round, block) in needed {
            let fetch = self.0.entry((round, block)).or_insert(Fetch { attempts: 0, due: now + RETRY });
            if now < fetch.due {
                continue;
            }
            fetch.attempts += 1;
            fetch.due = now + RETRY * fetch.attempts.min(MAX_BACKOFF);
            let holders = likely_holders(cx, round, block);
            let Some(&peer) = holders.get(fetch.attempts as usize % holders.len().max(1)) else { continue };
            let missing = cx.proposals.candidate(&block).and_then(|candidate| candidate.missing());
            match missing.filter(|wanted| !wanted.is_empty()) {
                Some(wanted) => cx.effects.send(peer, Message::GetTransactions { height, block, wanted }),
                None => ask_for_proposal(cx, peer, round, block),
            }
        }
    }
}

fn needed_in(cx: &Context, round: u32, wanted: &[(u32, Hash)]) -> BTreeSet<(u32, Hash)> {
    let book = &cx.proposals;
    let proposed = book.of_round(round).iter().map(|signed| signed.proposal.block);
    let is_settled = |(round, block): &(u32, Hash)| {
        book.candidate(block).is_some_and(|held| held.can_be_judged()) && book.find(*round, block).is_some()
    };
    let blocks = proposed.chain(cx.votes.current().backed_blocks(round));
    blocks.map(|block| (round, block)).chain(wanted.iter().copied()).filter(|needed| !is_settled(needed)).collect()
}

/// The proposer and those who voted for the block or, if none of them is connected, everyone.
fn likely_holders(cx: &Context, round: u32, block: Hash) -> Vec<PeerId> {
    let state = cx.chain.state();
    let votes =
        [VoteKind::Prevote, VoteKind::Precommit].map(|kind| cx.votes.current().votes_for(round, kind, Some(block)));
    let mut holders: BTreeSet<_> = votes.into_iter().flatten().map(|signed| signed.signer).collect();
    holders.insert(state.set().proposer(cx.chain.next_height(), round).address);
    let peers = cx.peers.of_validators(state, &holders);
    if peers.is_empty() { cx.peers.ids().collect() } else { peers }
}

fn ask_for_proposal(cx: &mut Context, peer: PeerId, round: u32, block: Hash) {
    let held = cx.mempool.deliveries.known().map(Leaf::leaf_hash).collect();
    cx.effects.send(peer, Message::GetProposal { height: cx.chain.next_height(), round, block, held });
}

/// Files a proposal, and asks its sender at once for the parts that we lack.
pub(super) fn take_proposal(cx: &mut Context, peer: PeerId, message: ProposalMessage, our_round: u32) {
    let Proposal { height, round, block, .. } = message.signed.proposal;
    let (state, votes) = (cx.chain.state(), cx.votes.current());
    let is_known = cx.proposals.find(round, &block).is_some();
    let has_room = is_known || !cx.proposals.is_full(round) || votes.has_quorum_for(round, block);
    let horizon = our_round.max(votes.reached_round()).saturating_add(MAX_ROUNDS_AHEAD);
    if height != cx.chain.next_height() || round > horizon || !has_room {
        return;
    }
    if !message.header_matches() {
        return tracing::debug!("dropped a proposal from peer {peer}: its header does not match it");
    }
    if !is_known && let Err(error) = message.signed.verify(state.network(), state.shard(), state.set()) {
        return tracing::debug!("dropped a proposal from peer {peer}: {error}");
    }

    cx.proposals.add_proposal(message.signed);
    let candidate = cx.proposals.add_header(message.header);
    if candidate.missing().is_some() {
        return;
    }
    let compact = message.names.restore(
        message.compact,
        |round, signer| cx.votes.for_tip(state, round, signer),
        |hash| cx.mempool.deliveries.known().find(|delivery| delivery.leaf_hash() == *hash).cloned(),
    );
    let at_hand = |hash: &Hash| cx.mempool.transactions.by_leaf_hash(hash).cloned();
    if !compact.is_some_and(|compact| candidate.add_compact(compact, at_hand)) {
        if message.names.is_empty() {
            tracing::warn!("peer {peer} sent a body that does not match tx_root at height {height}; fetching it again");
        } else if !is_known {
            // Also if a precommit has another signature here. After this once, the fetcher asks in its own time.
            ask_for_proposal(cx, peer, round, block);
        }
        return;
    }
    if let Some(wanted) = candidate.missing().filter(|wanted| !wanted.is_empty()) {
        cx.effects.send(peer, Message::GetTransactions { height, block, wanted });
    }
}

pub(super) fn proposal_answer(
    chain: &Chain,
    proposals: &ProposalBook,
    height: u64,
    round: u32,
    block: Hash,
    held: &[Hash],
) -> Option<Message> {
    if height < chain.next_height() {
        return Some(chain.block_answer(height));
    }
    proposals.answer(round, &block, held)
}

pub(super) fn transactions_answer(
    chain: &Chain,
    proposals: &ProposalBook,
    height: u64,
    block: Hash,
    wanted: &[Hash],
) -> Option<Message> {
    let decided = chain.recent_block(height).map(|certified| &certified.block);
    let block = decided.or_else(|| proposals.candidate(&block)?.block())?;
    let wanted: BTreeSet<_> = wanted.iter().collect();
    let found = block.body.transactions.iter().filter(|transaction| wanted.contains(&transaction.leaf_hash()));
    Some(Message::BlockTransactions(found.cloned().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replica::testing::{Parts, ms};

    #[test]
    fn a_backed_block_is_asked_for_from_its_voters_in_turn_until_it_is_no_longer_needed() {
        let (mut parts, mut fetcher, block) = (Parts::new(), BodyFetcher::default(), Hash::of(b"a"));
        for place in [0, 1, 3] {
            parts.add(&parts.vote(place, VoteKind::Prevote, 0, Some(block)));
        }
        for now in [0, 149, 150, 299, 300] {
            fetcher.advance(&mut parts.at(ms(now)), 0, None, &[]);
        }
        let request = |peer| (vec![PeerId(peer)], Message::GetProposal { height: 1, round: 0, block, held: vec![] });
        assert_eq!((parts.sent(), fetcher.deadline()), (vec![request(1), request(3)], Some(ms(600))));
        fetcher.advance(&mut parts.at(ms(600)), 1, None, &[]);
        assert_eq!((parts.sent(), fetcher.deadline()), (vec![], None));
    }
}
