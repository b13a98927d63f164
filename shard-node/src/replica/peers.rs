//! Who is connected, and the messages that each sent before we could judge them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use neurochain_shared::{Hash, encoded_len};

use crate::message::Message;
use crate::peer::{Lane, PeerId};

/// For each peer and lane. The oldest give way, so a peer's junk crowds out only its own messages.
const MAX_EARLY_MESSAGES: usize = 256;
const MAX_EARLY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Peers(BTreeMap<PeerId, Peer>);

pub(super) struct Peer {
    pub key_hash: Hash,
    /// The height that it had when it told us our key's last votes.
    pub answered_at: Option<u64>,
    /// For a peer with our own key: how long we told it that we had been running.
    pub told_running_ms: Option<u64>,
    /// Its state has differed from ours, and the log has said so.
    pub has_diverged: bool,
    early: BTreeMap<Lane, VecDeque<(Message, usize)>>,
}

impl Peers {
    pub fn insert(&mut self, id: PeerId, key_hash: Hash) {
        let early = BTreeMap::new();
        self.0.insert(id, Peer { key_hash, answered_at: None, told_running_ms: None, has_diverged: false, early });
    }

    pub fn remove(&mut self, id: PeerId) {
        self.0.remove(&id);
    }

    pub fn get(&self, id: PeerId) -> Option<&Peer> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.0.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &Peer)> {
        self.0.iter().map(|(id, peer)| (*id, peer))
    }

    pub fn ids(&self) -> impl Iterator<Item = PeerId> {
        self.0.keys().copied()
    }

    /// A restarted peer's old connection may linger, so this counts keys.
    pub fn count(&self) -> usize {
        self.0.values().map(|peer| peer.key_hash).collect::<BTreeSet<_>>().len()
    }

    /// Keeps a message for a later height. A validator's newest is kept whatever its size.
    pub fn hold(&mut self, id: PeerId, message: Message, is_validator: bool) {
        let Some(peer) = self.0.get_mut(&id) else { return };
        let held = peer.early.entry(message.lane()).or_default();
        let size = encoded_len(&message);
        held.push_back((message, size));
        let mut bytes: usize = held.iter().map(|(_, size)| size).sum();
        while held.len() > MAX_EARLY_MESSAGES || (bytes > MAX_EARLY_BYTES && held.len() > usize::from(is_validator)) {
            bytes -= held.pop_front().map_or(0, |(_, size)| size);
        }
    }

    /// Takes out the messages that can be judged at `height`, transactions before the proposals that name them.
    pub fn release(&mut self, height: u64) -> Vec<(PeerId, Message)> {
        let mut released = Vec::new();
        for (id, peer) in &mut self.0 {
            for held in peer.early.values_mut() {
                let (due, later) =
                    held.drain(..).partition::<VecDeque<_>, _>(|(message, _)| message.height() <= Some(height));
                *held = later;
                released.extend(due.into_iter().map(|(message, _)| (*id, message)));
            }
        }
        released.sort_by_key(|(_, message)| message.lane() != Lane::Transactions);
        released
    }
}
