//! Who is connected, and the messages that each sent before we could judge them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use neurochain_ledger::State;
use neurochain_shared::{Address, Hash, encoded_len};

use super::chain::Chain;
use crate::message::{Message, Status};
use crate::peer::{Lane, PeerId, Tie};

/// For each peer and lane. The oldest give way, so a peer's junk crowds out only its own messages.
const MAX_EARLY_MESSAGES: usize = 256;
const MAX_EARLY_BYTES: usize = 1 << 20;
/// Our own sentries speak for everyone, and get this many times the room.
const OUR_SENTRYS_SHARE: usize = 8;
/// A validator sends its clock each second.
const PRESENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Peers(BTreeMap<PeerId, Peer>);

struct Peer {
    key_hash: Hash,
    tie: Option<Tie>,
    /// When it last passed on each validator's word.
    heard_of: BTreeMap<Address, Duration>,
    /// Its state has differed from ours, and the log has said so.
    has_diverged: bool,
    /// The last height for which it sent a block without a certificate, as a restart has them.
    restart_claim: Option<u64>,
    early: BTreeMap<Lane, VecDeque<(Message, usize)>>,
}

impl Peers {
    pub fn insert(&mut self, id: PeerId, key_hash: Hash) {
        let (tie, heard_of, has_diverged, restart_claim, early) = Default::default();
        self.0.insert(id, Peer { key_hash, tie, heard_of, has_diverged, restart_claim, early });
    }

    pub fn tie(&mut self, id: PeerId, tie: Tie) {
        self.0.entry(id).and_modify(|peer| peer.tie = Some(tie));
    }

    pub fn remove(&mut self, id: PeerId) {
        self.0.remove(&id);
    }

    pub fn key_hash(&self, id: PeerId) -> Option<Hash> {
        self.0.get(&id).map(|peer| peer.key_hash)
    }

    /// The registered validator whose key the peer holds, unless that key has retired.
    pub fn validator(&self, state: &State, id: PeerId) -> Option<Address> {
        state.key_holder(&self.0.get(&id)?.key_hash)
    }

    /// That validator, and those that have named the peer as their sentry.
    pub fn principals(&self, state: &State, id: PeerId) -> impl Iterator<Item = Address> {
        let warranted = self.0.get(&id).and_then(|peer| match &peer.tie {
            Some(Tie::SentryOf(keys)) => Some(keys),
            _ => None,
        });
        self.validator(state, id)
            .into_iter()
            .chain(warranted.into_iter().flatten().filter_map(|key| state.key_holder(key)))
    }

    pub fn is_our_sentry(&self, id: PeerId) -> bool {
        self.0.get(&id).is_some_and(|peer| peer.tie == Some(Tie::OurSentry))
    }

    /// Whether it is a validator or a sentry.
    pub fn is_member(&self, state: &State, id: PeerId) -> bool {
        self.is_our_sentry(id) || self.principals(state, id).next().is_some()
    }

    /// Whether the peer is that validator, or a sentry between it and us.
    pub fn speaks_for(&self, state: &State, id: PeerId, validator: &Address) -> bool {
        self.is_our_sentry(id) || self.principals(state, id).any(|principal| principal == *validator)
    }

    /// The peers through which these validators are reached.
    pub fn of_validators(&self, state: &State, validators: &BTreeSet<Address>) -> Vec<PeerId> {
        let reaches = |id: &PeerId| self.principals(state, *id).any(|principal| validators.contains(&principal));
        self.ids().filter(|id| reaches(id) || (self.is_our_sentry(*id) && !validators.is_empty())).collect()
    }

    /// Ours, or other validators'.
    pub fn sentries(&self) -> impl Iterator<Item = PeerId> {
        self.0.iter().filter(|(_, peer)| peer.tie.as_ref().is_some_and(Tie::is_sentry)).map(|(id, _)| *id)
    }

    /// On whose allowance the peer may be answered. `None` is that of all strangers.
    pub fn accounts(&self, state: &State, id: PeerId) -> Vec<Option<Address>> {
        let own = self.key_hash(id).filter(|_| self.is_our_sentry(id)).map(Address::from_key_hash);
        let accounts: Vec<_> = own.into_iter().chain(self.principals(state, id)).map(Some).collect();
        if accounts.is_empty() { vec![None] } else { accounts }
    }

    pub fn hear_of(&mut self, id: PeerId, validator: Address, now: Duration) {
        self.0.entry(id).and_modify(|peer| _ = peer.heard_of.insert(validator, now));
    }

    pub fn forget_the_silent(&mut self, now: Duration) {
        self.0.values_mut().for_each(|peer| peer.heard_of.retain(|_, heard| now < *heard + PRESENCE));
    }

    pub fn has_heard_of(&self, id: PeerId, validator: &Address) -> bool {
        self.0.get(&id).is_some_and(|peer| peer.heard_of.contains_key(validator))
    }

    /// The validators that are connected, or were lately heard through a sentry.
    pub fn reached(&self, state: &State) -> BTreeSet<Address> {
        let distant = self.0.values().flat_map(|peer| peer.heard_of.keys().copied());
        self.ids().filter_map(|id| self.validator(state, id)).chain(distant).collect()
    }

    /// Warns, once for each validator's connection, if its state differs from ours.
    pub fn compare_roots(&mut self, chain: &Chain, id: PeerId, Status { height, state_root, .. }: Status) {
        let Some(ours) = chain.root_at(height).filter(|ours| *ours != state_root) else { return };
        let validator = self.validator(chain.state(), id);
        if let Some(peer) = self.0.get_mut(&id).filter(|peer| !peer.has_diverged) {
            peer.has_diverged = true;
            let difference = format!("has root {state_root} at height {height}, and ours is {ours}");
            // A stranger could fill the log by connecting again.
            match validator {
                Some(validator) => tracing::warn!("STATE DIVERGENCE: {validator} {difference}"),
                None => tracing::debug!("peer {id} {difference}"),
            }
        }
    }

    /// True the first time that the peer claims so.
    pub fn note_restart_claim(&mut self, id: PeerId, height: u64) -> bool {
        self.0.get_mut(&id).is_some_and(|peer| peer.restart_claim.replace(height) != Some(height))
    }

    pub fn claiming_restart_at(&self, height: u64) -> impl Iterator<Item = PeerId> {
        self.0.iter().filter(move |(_, peer)| peer.restart_claim == Some(height)).map(|(id, _)| *id)
    }

    pub fn ids(&self) -> impl Iterator<Item = PeerId> {
        self.0.keys().copied()
    }

    /// A restarted peer's old connection may linger, so this counts keys.
    pub fn count(&self) -> usize {
        self.0.values().map(|peer| peer.key_hash).collect::<BTreeSet<_>>().len()
    }

    /// Keeps a message for a later height. A validator's or a sentry's newest is kept whatever its size.
    pub fn hold(&mut self, state: &State, id: PeerId, message: Message) {
        let (is_member, share) =
            (self.is_member(state, id), if self.is_our_sentry(id) { OUR_SENTRYS_SHARE } else { 1 });
        let Some(peer) = self.0.get_mut(&id) else { return };
        let held = peer.early.entry(message.lane()).or_default();
        let size = encoded_len(&message);
        held.push_back((message, size));
        let mut bytes: usize = held.iter().map(|(_, size)| size).sum();
        while held.len() > share * MAX_EARLY_MESSAGES
            || (bytes > share * MAX_EARLY_BYTES && held.len() > usize::from(is_member))
        {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replica::testing::Parts;

    #[test]
    fn early_messages_come_out_at_their_height_and_junk_crowds_out_only_its_senders() {
        let Parts { mut peers, chain, .. } = Parts::new();
        let early = |height| Message::Transactions { height, transactions: Vec::new() };
        peers.hold(chain.state(), PeerId(0), early(2));
        peers.hold(chain.state(), PeerId(1), early(2));
        (0..MAX_EARLY_MESSAGES).for_each(|_| peers.hold(chain.state(), PeerId(1), early(9)));
        assert_eq!(peers.release(1), []);
        assert_eq!(peers.release(2), [(PeerId(0), early(2))]);
        assert_eq!(peers.release(9).len(), MAX_EARLY_MESSAGES);
    }
}
