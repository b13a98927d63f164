//! How the node's logic and its transport name peers and streams.

use std::collections::BTreeSet;
use std::fmt;

use neurochain_ledger::State;
use neurochain_shared::{Hash, PublicKey, SecretKey};

/// For one validator.
pub const MAX_SENTRIES: usize = 8;

/// One connection. A peer that connects again gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u64);

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// What a peer has to do with hiding, as the transport has established it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tie {
    /// It is hidden, and we are one of its sentries.
    Ward,
    /// We are hidden, and it is one of our sentries.
    OurSentry,
    /// The validators with these keys have named it as their sentry. It replaces the last such list.
    SentryOf(BTreeSet<Hash>),
}

impl Tie {
    pub fn is_sentry(&self) -> bool {
        *self == Self::OurSentry || matches!(self, Self::SentryOf(keys) if !keys.is_empty())
    }
}

/// Each lane is its own ordered stream, most urgent first, so votes never queue behind bulk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Votes, certificates of rounds, statuses and requests.
    Votes,
    /// Proposals, the transactions fetched for them, deliveries and evidence.
    Proposals,
    Transactions,
    /// Decided blocks for a peer that is behind.
    Sync,
}

/// Which of its keys a node shows to peers, if any of them stands for a validator.
///
/// Changing it makes every connection anew. So a node changes to a new key well before that signs, but a
/// block after it is registered, when a quorum of its peers knows it too.
pub fn identity<'a>(keys: &'a [SecretKey], state: &State, parent: Option<&State>) -> Option<&'a SecretKey> {
    identity_among(keys, SecretKey::public_key, state, parent)
}

/// As [`identity`], among anything that has a `public` key.
pub(crate) fn identity_among<'a, Key>(
    keys: &'a [Key],
    public: impl Fn(&Key) -> &PublicKey,
    state: &State,
    parent: Option<&State>,
) -> Option<&'a Key> {
    let held = keys.iter().filter_map(|key| Some((key, state.key_holder(&public(key).hash())?)));
    let best = held.min_by_key(|(key, holder)| {
        let is_next = |state: &State| state.next_key(holder) == Some(public(key));
        let is_due = is_next(state) && parent.is_none_or(is_next);
        (state.set().member(holder).is_none(), !is_due, is_next(state))
    });
    best.map(|(key, _)| key)
}
