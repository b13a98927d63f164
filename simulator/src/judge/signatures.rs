//! What honest validators sign: never two values in a step, never against a lock, never to be forgotten.

use std::collections::BTreeMap;

use neurochain_node::consensus::{JournalEntry, Record, Step};
use neurochain_node::message::Message;
use neurochain_node::replica::Recovered;
use neurochain_shared::{Address, Hash, Proposal, ShardId, Vote, VoteKind};

use super::{Judge, is_quorum};
use crate::node::NodeId;
use crate::report::{Checked, require};

/// The first may meet a node that is still catching up, and the second a lock from a Byzantine proposer's round.
const MAX_HONEST_PROPOSALS: usize = 3;

/// A height, a round and a step.
type Slot = (u64, u32, Step);

/// All that has left each honest validator's process.
#[derive(Default)]
pub struct Signatures {
    by_signer: BTreeMap<Address, BTreeMap<Slot, Signed>>,
    signer_of: BTreeMap<NodeId, Address>,
}

#[derive(PartialEq, Eq, Debug)]
enum Signed {
    Vote(Vote),
    Proposal(Proposal),
}

impl Signed {
    fn block(&self) -> Option<Hash> {
        match self {
            Self::Vote(vote) => vote.block,
            Self::Proposal(proposal) => Some(proposal.block),
        }
    }

    fn content(&self) -> Hash {
        Hash::of(&match self {
            Self::Vote(vote) => vote.signing_bytes(),
            Self::Proposal(proposal) => proposal.signing_bytes(),
        })
    }
}

impl Judge {
    /// The writer has let these messages go, all at once.
    pub fn released<'a>(
        &mut self,
        id: NodeId,
        address: Address,
        messages: impl Iterator<Item = &'a Message> + Clone,
    ) -> Checked {
        if self.is_byzantine(&address) {
            return Ok(());
        }
        messages.clone().try_for_each(|message| self.record(id, address, message))?;
        messages.into_iter().try_for_each(|message| match message {
            Message::Vote(signed) if signed.signer == address => self.keeps_lock(id, address, &signed.vote),
            _ => Ok(()),
        })
    }

    fn record(&mut self, id: NodeId, address: Address, message: &Message) -> Checked {
        let (slot, signed) = match message {
            Message::Vote(signed) if signed.signer == address => {
                ((signed.vote.height, signed.vote.round, signed.vote.kind.into()), Signed::Vote(signed.vote))
            }
            Message::Proposal(message) => {
                let proposal @ Proposal { domain, height, round, .. } = message.signed.proposal;
                if self.set_at(domain.shard, height).proposer(height, round).address != address {
                    return Ok(());
                }
                ((height, round, Step::Propose), Signed::Proposal(proposal))
            }
            _ => return Ok(()),
        };
        self.signatures.signer_of.insert(id, address);
        let record = self.signatures.by_signer.entry(address).or_default();
        if let Some(first) = record.get(&slot) {
            require!(DoubleSigning, *first == signed, "node {id} signs both {first:?} and {signed:?}");
        }
        record.insert(slot, signed);
        Ok(())
    }

    /// A precommit needs a quorum of prevotes in its round, and a prevote against an earlier precommit
    /// needs one since then. Byzantine validators count as having prevoted everything.
    fn keeps_lock(&self, id: NodeId, address: Address, vote: &Vote) -> Checked {
        let (&Vote { height, round, block: Some(block), .. }, set) =
            (vote, self.set_at(vote.domain.shard, vote.height))
        else {
            return Ok(());
        };
        let cast = |signer: &Address, round, step| {
            self.signatures.by_signer.get(signer)?.get(&(height, round, step)).and_then(Signed::block)
        };
        let had_quorum = |round| {
            let backs = |signer| self.is_byzantine(signer) || cast(signer, round, Step::Prevote) == Some(block);
            let backers = set.members().iter().filter(|member| backs(&member.address));
            is_quorum(backers.map(|member| member.power).sum(), set)
        };
        if vote.kind == VoteKind::Precommit {
            require!(Quorum, had_quorum(round), "node {id} signs {vote:?} without a quorum of prevotes");
        } else if let Some((since, lock)) =
            (0..round).rev().find_map(|earlier| Some((earlier, cast(&address, earlier, Step::Precommit)?)))
        {
            require!(
                Locking,
                lock == block || (since..=round).any(had_quorum),
                "node {id} is locked on {lock:?} since round {since}, and signs {vote:?}"
            );
        }
        Ok(())
    }

    /// For the height that is still open, the disk must hold each signature and each block that got one.
    pub(super) fn remembers_signing(&self, id: NodeId, recovered: &Recovered) -> Checked {
        let Some(address) = self.signatures.signer_of.get(&id) else { return Ok(()) };
        let open = (recovered.state.height() + 1, 0, Step::Propose);
        for (&(height, round, step), signed) in self.signatures.by_signer[address].range(open..) {
            let entry = JournalEntry { height, record: Record::Signed { round, step, content: signed.content() } };
            require!(Durability, recovered.journal.contains(&entry), "node {id} has forgotten that it sent {signed:?}");
            let is_held = |block| recovered.undecided.iter().any(|held| held.header.hash() == block);
            require!(Durability, signed.block().is_none_or(is_held), "node {id} has lost the block of its {signed:?}");
        }
        Ok(())
    }

    /// For a height that began after the faults.
    pub fn makes_progress(&self, shard: ShardId, height: u64) -> Checked {
        let signers = self.set_at(shard, height).members().iter();
        let records = signers.filter_map(|member| self.signatures.by_signer.get(&member.address));
        let slots = records.flat_map(|record| record.range((height, 0, Step::Propose)..(height + 1, 0, Step::Propose)));
        let count = slots.filter(|(slot, _)| slot.2 == Step::Propose).count();
        require!(
            Progress,
            count <= MAX_HONEST_PROPOSALS,
            "height {height} of shard {shard} takes {count} honest proposals"
        );
        Ok(())
    }

    /// The latest round of that height in which it precommitted a block, and that block.
    pub fn last_precommit(&self, address: Address, height: u64) -> Option<(u32, Hash)> {
        let record = self.signatures.by_signer.get(&address)?;
        let slots = record.range((height, 0, Step::Propose)..(height + 1, 0, Step::Propose)).rev();
        slots.filter(|(slot, _)| slot.2 == Step::Precommit).find_map(|(slot, signed)| Some((slot.1, signed.block()?)))
    }

    pub fn last_signed_height(&self, address: Address) -> u64 {
        self.signatures.by_signer.get(&address).and_then(BTreeMap::last_key_value).map_or(0, |(slot, _)| slot.0)
    }
}
