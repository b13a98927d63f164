//! The signed proposals of one height, and their blocks as they come together.
//!
//! Every part of a body is checked against a signed hash on arrival, so a wrong one leaves no trace.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::Executed;
use neurochain_shared::limits::TRANSACTION_ROOM_BYTES;
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Block, CompactBody, Hash, Header, Proposal, SignedProposal, Transaction};

use super::Input;
use crate::message::{Message, Names, ProposalMessage};

/// An honest proposer makes one. A further one is taken only once a quorum has voted for it.
const MAX_PROPOSALS_PER_ROUND: usize = 2;
/// Three times what a block has room for.
pub(crate) const MAX_NAMED_TRANSACTIONS: usize = 8_192;

#[derive(Default)]
pub(crate) struct ProposalBook {
    rounds: BTreeMap<u32, Vec<SignedProposal>>,
    candidates: BTreeMap<Hash, Candidate>,
}

pub(crate) struct Candidate {
    pub header: Header,
    body: Assembly,
    /// `None` until the whole block has run.
    pub verdict: Option<Verdict>,
    /// The block log has it.
    pub is_logged: bool,
}

pub(crate) enum Verdict {
    Valid(Box<Executed>),
    Invalid,
}

enum Assembly {
    Unknown,
    Gathering { compact: CompactBody, found: BTreeMap<Hash, Transaction>, missing: BTreeSet<Hash>, bytes: usize },
    Whole(Box<Block>),
}

impl ProposalMessage {
    /// Whether the header is the proposed one, built in this round or, if it is proposed again, no
    /// later than the round of its quorum.
    pub(crate) fn header_matches(&self) -> bool {
        let Proposal { height, round, pol_round, block, .. } = self.signed.proposal;
        let round_fits = pol_round.map_or(self.header.round == round, |pol_round| self.header.round <= pol_round);
        self.header.height == height && round_fits && self.header.hash() == block
    }
}

impl ProposalBook {
    /// With what the block log and the journal held for its height.
    pub fn restored(bodies: Vec<Block>, logged: &[Input]) -> Self {
        let mut book = Self::default();
        bodies.into_iter().for_each(|block| book.add_block(block).is_logged = true);
        for input in logged {
            if let Input::Proposal(signed) = input {
                book.add_proposal(signed.clone());
            }
        }
        book
    }

    pub fn of_round(&self, round: u32) -> &[SignedProposal] {
        self.rounds.get(&round).map_or(&[], Vec::as_slice)
    }

    pub fn proposed_rounds_before(&self, round: u32) -> usize {
        self.rounds.range(..round).count()
    }

    pub fn find(&self, round: u32, block: &Hash) -> Option<&SignedProposal> {
        self.of_round(round).iter().find(|signed| signed.proposal.block == *block)
    }

    pub fn is_full(&self, round: u32) -> bool {
        self.of_round(round).len() >= MAX_PROPOSALS_PER_ROUND
    }

    /// Adds a verified proposal, unless its round already has one for that block.
    pub fn add_proposal(&mut self, signed: SignedProposal) {
        if self.find(signed.proposal.round, &signed.proposal.block).is_none() {
            self.rounds.entry(signed.proposal.round).or_default().push(signed);
        }
    }

    pub fn add_header(&mut self, header: Header) -> &mut Candidate {
        let entry = self.candidates.entry(header.hash());
        entry.or_insert(Candidate { header, body: Assembly::Unknown, verdict: None, is_logged: false })
    }

    /// Adds a block whose body is known to match its header.
    pub fn add_block(&mut self, block: Block) -> &mut Candidate {
        let candidate = self.add_header(block.header.clone());
        candidate.body = Assembly::Whole(Box::new(block));
        candidate
    }

    pub fn candidate(&self, block: &Hash) -> Option<&Candidate> {
        self.candidates.get(block)
    }

    pub fn candidate_mut(&mut self, block: &Hash) -> Option<&mut Candidate> {
        self.candidates.get_mut(block)
    }

    /// Gives a transaction to every block that waits for it.
    pub fn offer(&mut self, transaction: &Transaction) {
        self.candidates.values_mut().for_each(|candidate| candidate.offer(transaction));
    }

    /// The proposal for peers that follow the shard, if we hold its whole block.
    pub fn message(&self, round: u32, block: &Hash) -> Option<Message> {
        self.message_naming(round, block, Names::take_if_large)
    }

    /// The proposal for a peer that holds these deliveries, and perhaps nothing else.
    pub fn answer(&self, round: u32, block: &Hash, held: &[Hash]) -> Option<Message> {
        let held: BTreeSet<_> = held.iter().collect();
        self.message_naming(round, block, |body| Names::take_deliveries(body, |hash| held.contains(hash)))
    }

    fn message_naming(&self, round: u32, block: &Hash, take: impl Fn(&mut CompactBody) -> Names) -> Option<Message> {
        let (Block { header, body }, signed) = (self.candidate(block)?.block()?, self.find(round, block)?.clone());
        let mut compact = body.compact();
        let names = take(&mut compact);
        Some(Message::Proposal(Box::new(ProposalMessage { signed, header: header.clone(), compact, names })))
    }
}

impl Candidate {
    pub fn block(&self) -> Option<&Block> {
        match &self.body {
            Assembly::Whole(block) => Some(block),
            _ => None,
        }
    }

    pub fn can_be_judged(&self) -> bool {
        self.block().is_some() || self.verdict.is_some()
    }

    /// The leaf hashes of the transactions still lacking. `None` without a compact body.
    pub fn missing(&self) -> Option<Vec<Hash>> {
        match &self.body {
            Assembly::Unknown => None,
            Assembly::Gathering { missing, .. } => Some(missing.iter().copied().collect()),
            Assembly::Whole(_) => Some(Vec::new()),
        }
    }

    /// Starts on a compact body with the transactions at hand. False if it is not this header's.
    pub fn add_compact(&mut self, compact: CompactBody, at_hand: impl Fn(&Hash) -> Option<Transaction>) -> bool {
        if !matches!(self.body, Assembly::Unknown) {
            return true;
        }
        if compact.transactions.len() > MAX_NAMED_TRANSACTIONS || compact.root() != self.header.tx_root {
            return false;
        }
        let known: Vec<_> = compact.transactions.iter().filter_map(at_hand).collect();
        let missing = compact.transactions.iter().copied().collect();
        self.body = Assembly::Gathering { compact, found: BTreeMap::new(), missing, bytes: 0 };
        self.finish_if_whole();
        known.iter().for_each(|transaction| self.offer(transaction));
        true
    }

    fn offer(&mut self, transaction: &Transaction) {
        let Assembly::Gathering { found, missing, bytes, .. } = &mut self.body else { return };
        if self.verdict.is_some() || !missing.remove(&transaction.leaf_hash()) {
            return;
        }
        found.insert(transaction.leaf_hash(), transaction.clone());
        *bytes += transaction.size();
        if *bytes > TRANSACTION_ROOM_BYTES {
            self.verdict = Some(Verdict::Invalid);
        }
        self.finish_if_whole();
    }

    fn finish_if_whole(&mut self) {
        if let Assembly::Gathering { compact, found, missing, .. } = &self.body
            && missing.is_empty()
        {
            let body = compact.with_transactions(compact.transactions.iter().map(|hash| found[hash].clone()).collect());
            self.body = Assembly::Whole(Box::new(Block { header: self.header.clone(), body }));
        }
    }
}
