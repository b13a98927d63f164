//! Validators that hide behind sentries, and sentries that cheat.

use std::collections::BTreeSet;

use neurochain_keyring as keyring;
use neurochain_node::message::{Message, Word};
use neurochain_node::peer::{PeerId, Tie};
use neurochain_shared::{Hash, ShardId};

use super::dice::Dice;
use super::node::{Input, Node, NodeId};
use super::world::World;

/// How a shard's honest validators hide.
#[derive(Clone, Copy, Debug)]
pub struct Hiding {
    pub hidden_percent: u64,
    /// The validators choose theirs among these.
    pub sentries: usize,
    pub sentries_each: usize,
    /// The first sentry drops and alters what it sends. Its validators have another.
    pub has_rogue: bool,
}

/// A node's part in that.
#[derive(Default)]
pub struct Cover {
    /// If there are any, it is hidden.
    pub sentries: Vec<NodeId>,
    pub is_sentry: bool,
    pub is_rogue: bool,
}

impl Hiding {
    pub fn draw(dice: &mut Dice) -> Self {
        let sentries_each = dice.pick(&[1, 2, 2]);
        Self {
            hidden_percent: dice.pick(&[30, 60, 100, 100]),
            sentries: sentries_each + dice.index(3),
            sentries_each,
            has_rogue: sentries_each > 1 && dice.chance(40),
        }
    }

    /// Adds the sentries after the shard's other nodes, which are the last so far.
    pub fn set_up(self, shard: ShardId, nodes: &mut Vec<Node>, dice: &mut Dice) {
        let (first, version) = (nodes.len(), nodes[nodes.len() - 1].version);
        let validators =
            nodes.iter_mut().filter(|node| node.shard == shard && node.is_honest() && node.owner.is_some());
        for (place, node) in validators.enumerate().filter(|_| dice.chance(self.hidden_percent)) {
            let own = (0..self.sentries_each).map(|index| first + (place * self.sentries_each + index) % self.sentries);
            node.cover.sentries = own.collect();
        }
        for index in 0..self.sentries {
            let identity = keyring::key(&format!("sentry {index} of shard {shard}")).public_key().hash();
            let mut sentry = Node::new(shard, None, Vec::new(), identity, None, version);
            (sentry.cover.is_sentry, sentry.cover.is_rogue) = (true, self.has_rogue && index == 0);
            nodes.push(sentry);
        }
    }
}

impl World {
    pub fn may_link(&self, one: NodeId, other: NodeId) -> bool {
        let admits = |near: NodeId, far| {
            let sentries = &self.nodes[near].cover.sentries;
            sentries.is_empty() || sentries.contains(&far)
        };
        admits(one, other) && admits(other, one)
    }

    /// What the transport finds out in the greeting.
    pub fn tie(&mut self, peer: PeerId, [one, other]: [NodeId; 2]) {
        for (near, far) in [(one, other), (other, one)] {
            if self.nodes[near].cover.sentries.is_empty() {
                self.show_warrants(peer, near, far);
            } else {
                let key = self.nodes[near].identity;
                self.process(far).warrants.insert(key);
                self.hand_to(near, Input::Tied(peer, Tie::OurSentry));
                self.hand_to(far, Input::Tied(peer, Tie::Ward));
            }
        }
    }

    /// Warrants that come after the greeting take a while.
    pub fn spread_warrants(&mut self) {
        for sentry in (0..self.nodes.len()).filter(|id| self.nodes[*id].cover.is_sentry).collect::<Vec<_>>() {
            for (peer, ends) in self.links.connections_of(sentry).collect::<Vec<_>>() {
                self.show_warrants(peer, sentry, if ends[0] == sentry { ends[1] } else { ends[0] });
            }
        }
    }

    fn show_warrants(&mut self, peer: PeerId, sentry: NodeId, to: NodeId) {
        if self.process(sentry).warrants.is_empty() || !self.nodes[to].cover.sentries.is_empty() {
            return;
        }
        let [near, far] = [sentry, to].map(|id| self.process(id).store.archive.view().state.validator_keys());
        let counting = self.process(sentry).warrants.iter().filter(|key| near.contains(key) && far.contains(key));
        let keys: BTreeSet<Hash> = counting.copied().collect();
        if self.process(to).shown_warrants.insert(peer, keys.clone()).unwrap_or_default() != keys {
            self.hand_to(to, Input::Tied(peer, Tie::SentryOf(keys)));
        }
    }

    /// What arrives in place of a rogue sentry's message.
    pub fn garble(&mut self, mut message: Message) -> Option<Message> {
        match &mut message {
            _ if self.dice.chance(40) => return Some(message),
            Message::Hearsay { word: Word::Testimony(signed), .. } => {
                (signed.testimony.votes, signed.testimony.height, signed.testimony.waits) = (Vec::new(), 0, true);
            }
            Message::Hearsay { word: Word::Inquiry(inquiry), .. } => inquiry.nonce = self.dice.hash(),
            Message::Vote(signed) => signed.vote.block = Some(self.dice.hash()),
            Message::Proposal(proposal) => proposal.compact.transactions.push(self.dice.hash()),
            Message::Block(certified) => certified.certificate.signatures.truncate(0),
            Message::Status(status) => status.height += 1,
            _ => return None,
        }
        Some(message)
    }
}
