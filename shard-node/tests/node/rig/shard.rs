//! The scripted side: a shard's true chain, and any message that its validators could sign.

use neurochain_ledger::{BlockBuilder, State, execute};
use neurochain_node::message::{Message, ProofKind, ProposalMessage, Status, VoteProof};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{
    Amount, Block, Certificate, CertifiedBlock, Member, Proposal, SecretKey, ShardId, SignedVote, Transaction, Vote,
    VoteKind,
};
use neurochain_testkit::fixture::{Fixture, cast, secret_of};

use super::START_MS;

/// Validators go by their place in the set.
#[derive(Clone)]
pub struct Shard {
    pub fixture: Fixture,
    pub state: State,
    pub decided: Vec<CertifiedBlock>,
}

impl Shard {
    pub fn new(validators: usize) -> Self {
        Self::of(Fixture::new(2, validators), 0)
    }

    /// For a test that compares what a node signs, byte for byte. Real votes are hedged.
    pub fn repeatable(validators: usize) -> Self {
        Self::of(Fixture::builder().validators(validators).simulated().build(), 0)
    }

    pub fn of(fixture: Fixture, shard: ShardId) -> Self {
        Self { state: State::genesis(&fixture.genesis, shard).unwrap(), fixture, decided: Vec::new() }
    }

    /// The one being decided.
    pub fn height(&self) -> u64 {
        self.state.height() + 1
    }

    pub fn member(&self, index: usize) -> &Member {
        &self.state.set().members()[index]
    }

    pub fn key(&self, index: usize) -> SecretKey {
        secret_of(&self.member(index).key)
    }

    pub fn all_but(&self, absent: usize) -> Vec<usize> {
        (0..self.state.set().members().len()).filter(|index| *index != absent).collect()
    }

    pub fn proposer(&self, round: u32) -> usize {
        let set = self.state.set();
        set.members().iter().position(|member| member == set.proposer(self.height(), round)).unwrap()
    }

    /// The user's next transaction.
    pub fn payment(&self, user: usize) -> Transaction {
        let shard = self.state.shard();
        self.fixture.user(shard, user).pay(&self.state, self.fixture.user(shard, 3).address, Amount::from_nro(1))
    }

    pub fn block(&self, round: u32) -> Block {
        self.block_with(round, &[])
    }

    pub fn block_with(&self, round: u32, transactions: &[Transaction]) -> Block {
        let last_commit = self.decided.last().map(|last| Hashed::new(last.certificate.clone()));
        let mut builder = BlockBuilder::new(&self.state, round, last_commit).unwrap();
        transactions.iter().for_each(|transaction| builder.add_transaction(transaction).unwrap());
        builder.finish(START_MS).block().clone()
    }

    /// In the round in which the block was built.
    pub fn proposal(&self, block: &Block) -> ProposalMessage {
        self.proposal_in(block.header.round, None, block)
    }

    pub fn proposal_in(&self, round: u32, pol_round: Option<u32>, block: &Block) -> ProposalMessage {
        let (domain, height) = (self.state.domain(), self.height());
        let proposal = Proposal { domain, height, round, pol_round, block: block.header.hash() };
        let signed = proposal.sign(&self.key(self.proposer(round)), self.state.network().scheme);
        ProposalMessage {
            signed,
            header: block.header.clone(),
            compact: block.body.compact(),
            names: Default::default(),
        }
    }

    pub fn vote(&self, signer: usize, kind: VoteKind, round: u32, block: Option<&Block>) -> SignedVote {
        let block = block.map(|block| block.header.hash());
        self.sign(signer, Vote { domain: self.state.domain(), height: self.height(), round, kind, block })
    }

    pub fn sign(&self, signer: usize, vote: Vote) -> SignedVote {
        cast(self.state.network(), self.member(signer), vote)
    }

    pub fn votes(&self, signers: &[usize], kind: VoteKind, round: u32, block: Option<&Block>) -> Vec<SignedVote> {
        signers.iter().map(|signer| self.vote(*signer, kind, round, block)).collect()
    }

    pub fn proof(&self, kind: ProofKind, votes: Vec<SignedVote>) -> Message {
        Message::Proof(VoteProof { kind, height: self.height(), round: votes[0].vote.round, votes })
    }

    pub fn certify(&self, block: &Block, signers: &[usize]) -> CertifiedBlock {
        let precommits = self.votes(signers, VoteKind::Precommit, block.header.round, Some(block));
        CertifiedBlock { block: block.clone(), certificate: Certificate::new(block.header.round, precommits) }
    }

    /// Moves on to the next height, and gives the message that would tell a node.
    pub fn decide(&mut self, block: &Block, signers: &[usize]) -> Message {
        self.decided.push(self.certify(block, signers));
        self.state = execute(&self.state, block).unwrap().commit().state;
        self.served(block.header.height)
    }

    pub fn decide_empty(&mut self, count: u64, signers: &[usize]) {
        (0..count).for_each(|_| drop(self.decide(&self.block(0), signers)));
    }

    pub fn served(&self, height: u64) -> Message {
        Message::Block(Box::new(self.decided[height as usize - 1].clone()))
    }

    pub fn status(&self) -> Status {
        Status { height: self.state.height(), earliest: 1, state_root: self.state.root() }
    }
}
