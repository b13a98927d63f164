//! Which peers check a source, and the headers that each has vouched for.
//!
//! A block with a delivery that too many will not vote for costs a round. So every proposer, checking or not,
//! leaves such a delivery out. Nobody votes on another's word.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use neurochain_shared::{Address, Hash, ShardId};

use super::REMEMBERED_HEADERS;
use crate::check::HeaderId;
use crate::peer::PeerId;

/// A peer and, if it is a sentry, the validator whose word it passes on.
pub(in crate::replica) type Voice = (PeerId, Option<Address>);

#[derive(Default)]
pub(super) struct Vouchers(BTreeMap<ShardId, BTreeMap<Voice, VecDeque<Hash>>>);

impl Vouchers {
    pub fn add(&mut self, voice: Voice, source: ShardId, headers: &[Hash]) {
        let vouched = self.0.entry(source).or_default().entry(voice).or_default();
        let headers = &headers[headers.len().saturating_sub(REMEMBERED_HEADERS)..];
        vouched.retain(|known| !headers.contains(known));
        vouched.extend(headers);
        vouched.drain(..vouched.len().saturating_sub(REMEMBERED_HEADERS));
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.0.values_mut().for_each(|checkers| checkers.retain(|(by, _), _| *by != peer));
    }

    /// Those that check `source`, each with whether it has vouched for all of `headers`.
    pub fn stances(&self, source: ShardId, headers: &BTreeSet<HeaderId>) -> impl Iterator<Item = (Voice, bool)> {
        let checkers = self.0.get(&source).into_iter().flatten();
        checkers.map(|(voice, vouched)| (*voice, headers.iter().all(|id| vouched.contains(&id.hash))))
    }
}
