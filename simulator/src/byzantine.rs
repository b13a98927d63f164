//! Validators that cheat. Each runs an honest replica, whose messages are changed on their way.

use std::collections::BTreeMap;

use neurochain_node::message::{Message, ProposalMessage, Status};
use neurochain_shared::{
    Address, Hash, Proposal, ProtocolVersion, Scheme, SecretKey, ShardId, SignedVote, Vote, VoteKind,
};

use super::dice::Dice;
use super::node::{Node, NodeId};
use super::world::World;

const AN_HOUR_MS: u64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Honest,
    /// One key in two processes, each of which votes to its own audience.
    Twin,
    /// Shows one block and one vote to some peers, and another to the rest.
    Equivocate,
    /// Has only a few lock on its block, and precommits nothing. None of its votes conflict, so it is never jailed.
    Spoiler,
    /// Sends wrong bodies, invalid blocks, junk votes and false heights.
    BadBodies,
    /// Says nothing, or nothing to some.
    Silent,
    /// Takes part until the faults end, and then leaves the others with whatever it had set going.
    Deserter,
}

impl Conduct {
    pub const BYZANTINE: [Self; 6] =
        [Self::Twin, Self::Equivocate, Self::BadBodies, Self::Spoiler, Self::Silent, Self::Deserter];
}

pub struct Adversary {
    conduct: Conduct,
    pub has_reformed: bool,
    /// A bit for each node that it treats well.
    favoured: u64,
    /// The second block that it proposed beside each true one.
    doubles: BTreeMap<Hash, Hash>,
}

struct Pen<'a> {
    address: Address,
    key: &'a SecretKey,
    scheme: &'a dyn Scheme,
}

impl Pen<'_> {
    fn vote(&self, vote: Vote) -> Message {
        Message::Vote(vote.sign(self.address, self.key, self.scheme))
    }

    /// Signs for the header as it now stands.
    fn propose(&self, message: &mut ProposalMessage) {
        let proposal = Proposal { block: message.header.hash(), ..message.signed.proposal };
        message.signed = proposal.sign(self.key, self.scheme);
    }
}

impl World {
    /// What arrives in place of a message to or from a Byzantine node.
    pub fn tamper(&mut self, from: NodeId, to: NodeId, message: &Message) -> Vec<Message> {
        if let Some(receiver) = &self.nodes[to].adversary {
            let is_own = |signed: &SignedVote| Some(signed.signer) == self.nodes[to].address();
            match message {
                // It does not want to be kept from double signing.
                Message::LastVotes(_) => return vec![Message::LastVotes(Vec::new())],
                _ if receiver.has_reformed => {}
                // So it proposes deliveries that the checkers have not vouched for.
                Message::Checked { .. } => return Vec::new(),
                Message::Proof(proof) if proof.votes.iter().any(is_own) => return Vec::new(),
                Message::Proposal(_) if receiver.conduct == Conduct::Twin && !receiver.favours(from) => return vec![],
                _ => {}
            }
        }
        let node = &mut self.nodes[from];
        let (Some(adversary), Some(owner)) = (&mut node.adversary, &node.owner) else { return vec![message.clone()] };
        let pen = Pen { address: owner.address, key: &node.keys[0], scheme: self.genesis.network().scheme };
        let is_consensus = matches!(message, Message::Vote(_) | Message::Proposal(_) | Message::Proof(_));
        match adversary.conduct {
            _ if adversary.has_reformed => vec![message.clone()],
            Conduct::Twin if is_consensus && !adversary.favours(to) => Vec::new(),
            Conduct::Silent if adversary.favoured >> 63 == 0 || !adversary.favours(to) => Vec::new(),
            Conduct::Equivocate if !adversary.favours(to) => adversary.equivocate(message, &pen, &mut self.dice),
            Conduct::Deserter if self.healed.is_some() => Vec::new(),
            Conduct::Spoiler => adversary.split_locks(to, message, &pen).into_iter().collect(),
            Conduct::BadBodies if self.dice.chance(60) => {
                // From version 2, the next set may be one in which it must no longer cheat.
                let heights_ahead = u64::from(self.judge.state(node.shard).version() == ProtocolVersion::V1);
                vec![spoil(message.clone(), heights_ahead, &pen, &mut self.dice)]
            }
            _ => vec![message.clone()],
        }
    }

    pub fn is_cheat(&self, validator: &Address) -> bool {
        let has_reformed = |node: &Node| node.address() == Some(*validator) && !node.is_honest() && !node.cheats();
        self.judge.is_byzantine(validator) && !self.nodes.iter().any(has_reformed)
    }

    /// From now on they follow the rules, each with one process.
    pub fn reform_cheats(&mut self, shard: ShardId) {
        for id in self.nodes_of(shard) {
            let Some(adversary) = self.nodes[id].adversary.as_mut().filter(|cheat| !cheat.has_reformed) else {
                continue;
            };
            tracing::info!("node {id} stops cheating");
            adversary.has_reformed = true;
            if self.nodes[..id].iter().any(|twin| twin.address() == self.nodes[id].address()) {
                self.lose(id);
            } else {
                self.judge.tally.cheats_reformed += 1;
            }
        }
    }
}

impl Adversary {
    /// `None` for an honest validator.
    pub fn new(conduct: Conduct, favoured: u64) -> Option<Self> {
        (conduct != Conduct::Honest).then(|| Self { conduct, has_reformed: false, favoured, doubles: BTreeMap::new() })
    }

    fn favours(&self, id: NodeId) -> bool {
        self.favoured >> id & 1 == 1
    }

    fn split_locks(&self, to: NodeId, message: &Message, pen: &Pen) -> Option<Message> {
        // Another audience at each height, and a smaller one for its prevote than for its proposal.
        let is_chosen = |height: u64, bit: u64| self.favoured >> ((height * 7 + to as u64 * 2 + bit) % 64) & 1 == 1;
        match message {
            Message::Proposal(proposal) if is_chosen(proposal.header.height, 0) => Some(message.clone()),
            Message::Proposal(proposal) => {
                let mut invalid = proposal.clone();
                invalid.header.events_root.leaves += 1;
                pen.propose(&mut invalid);
                Some(Message::Proposal(invalid))
            }
            Message::Vote(SignedVote { vote, .. }) => {
                let is_sent = vote.kind == VoteKind::Prevote && is_chosen(vote.height, 0) && is_chosen(vote.height, 1);
                is_sent.then(|| message.clone())
            }
            Message::Proof(_) => None,
            _ => Some(message.clone()),
        }
    }

    fn equivocate(&mut self, message: &Message, pen: &Pen, dice: &mut Dice) -> Vec<Message> {
        let double = match message {
            Message::Proposal(proposal) => {
                let mut double = proposal.clone();
                double.header.time_ms += 1;
                pen.propose(&mut double);
                self.doubles.insert(proposal.signed.proposal.block, double.signed.proposal.block);
                Message::Proposal(double)
            }
            Message::Vote(signed) => match signed.vote.block.map(|block| self.doubles.get(&block)) {
                Some(Some(double)) => pen.vote(Vote { block: Some(*double), ..signed.vote }),
                // Not every time, or it would be jailed before its turn to propose.
                _ if dice.chance(75) => return vec![message.clone()],
                Some(None) => pen.vote(Vote { block: None, ..signed.vote }),
                None => pen.vote(Vote { block: Some(dice.hash()), ..signed.vote }),
            },
            _ => return vec![message.clone()],
        };
        if dice.chance(25) { vec![double, message.clone()] } else { vec![double] }
    }
}

fn spoil(mut message: Message, heights_ahead: u64, pen: &Pen, dice: &mut Dice) -> Message {
    match &mut message {
        Message::Proposal(proposal) if dice.chance(50) => proposal.compact.transactions.push(dice.hash()),
        Message::Proposal(proposal) => {
            match dice.index(4) {
                0 => proposal.header.prev_state_root = dice.hash(),
                1 => proposal.header.outbox_root.hash = dice.hash(),
                2 => proposal.header.time_ms += AN_HOUR_MS,
                _ => {
                    proposal.compact.transactions.push(dice.hash());
                    proposal.header.tx_root = proposal.compact.root();
                }
            }
            pen.propose(proposal);
        }
        Message::Block(certified) => match dice.index(4) {
            0 => certified.block.body.last_commit = None,
            1 => certified.block.header.time_ms += 1,
            2 => certified.certificate.signatures.truncate(1),
            _ => return Message::NoBlock(certified.block.header.height),
        },
        Message::BlockTransactions(transactions) => transactions.clear(),
        Message::Proof(proof) => proof.round += 1,
        Message::Status(Status { height, earliest, .. }) => {
            *height += dice.pick(&[1, 3, 1_000]);
            *earliest = dice.pick(&[1, *height]);
        }
        Message::Vote(signed) if dice.chance(30) => {
            let (height, round) = (signed.vote.height + dice.within(0..=heights_ahead), dice.pick(&[1, 9, u32::MAX]));
            return pen.vote(Vote { height, round, block: Some(dice.hash()), ..signed.vote });
        }
        _ => {}
    }
    message
}
