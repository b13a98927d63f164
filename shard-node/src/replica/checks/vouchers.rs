//! Which peers check a source, and the headers that each has vouched for.
//!
//! A block with a delivery that too many will not vote for costs a round. So every proposer, checking or not,
//! leaves such a delivery out. Nobody votes on another's word.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use neurochain_shared::{Hash, ShardId};

use super::REMEMBERED_HEADERS;
use crate::check::HeaderId;
use crate::peer::PeerId;

#[derive(Default)]
pub(super) struct Vouchers(BTreeMap<ShardId, BTreeMap<PeerId, VecDeque<Hash>>>);

impl Vouchers {
    pub fn add(&mut self, peer: PeerId, source: ShardId, headers: &[Hash]) {
        let vouched = self.0.entry(source).or_default().entry(peer).or_default();
        let headers = &headers[headers.len().saturating_sub(REMEMBERED_HEADERS)..];
        vouched.retain(|known| !headers.contains(known));
        vouched.extend(headers);
        vouched.drain(..vouched.len().saturating_sub(REMEMBERED_HEADERS));
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.0.values_mut().for_each(|checkers| drop(checkers.remove(&peer)));
    }

    /// The peers that check `source`, each with whether it has vouched for all of `headers`.
    pub fn stances(&self, source: ShardId, headers: &BTreeSet<HeaderId>) -> impl Iterator<Item = (PeerId, bool)> {
        let checkers = self.0.get(&source).into_iter().flatten();
        checkers.map(|(peer, vouched)| (*peer, headers.iter().all(|id| vouched.contains(&id.hash))))
    }
}
