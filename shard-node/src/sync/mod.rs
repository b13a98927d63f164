//! Fetching decided blocks from peers that are ahead. It runs all the time, and does no I/O.
//!
//! What a peer claims is never trusted: one that does not deliver is passed over for the others.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::CertifiedBlock;

use crate::message::Status;
use crate::peer::PeerId;

/// The heights that may be asked for or held at once.
const WINDOW: u64 = 16;
const MAX_REQUESTS_PER_PEER: usize = 6;
/// A peer just one block ahead is normal: our own commit is about to follow.
const GRACE: Duration = Duration::from_millis(100);
/// Grows with each failure, so that large blocks on a slow link get through in the end.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const REST_AFTER_FAILURE: Duration = Duration::from_millis(250);
const SHUN_AFTER_FAILURE: Duration = Duration::from_secs(10);
const MAX_COUNTED_FAILURES: u32 = 10;

#[derive(Default)]
pub struct BlockSync {
    sources: BTreeMap<PeerId, Source>,
    /// Who was asked for each height, and until when.
    requests: BTreeMap<u64, (PeerId, Duration)>,
    /// Not yet verified: that needs the validator set of their height.
    blocks: BTreeMap<u64, (PeerId, CertifiedBlock)>,
    /// The height that we lack and a peer offers, and since when.
    behind: Option<(u64, Duration)>,
}

struct Source {
    status: Status,
    is_validator: bool,
    has_delivered: bool,
    /// Since the last good block.
    failures: u32,
    failed_at: Duration,
}

impl Source {
    fn offers(&self, height: u64) -> bool {
        (self.status.earliest..=self.status.height).contains(&height)
    }

    fn until(&self, per_failure: Duration) -> Duration {
        self.failed_at + per_failure * self.failures
    }

    /// Lower is better. Anyone can connect under many keys, but not as a validator. A validator
    /// can shed its failures by connecting again, so it has no preference once a block is overdue.
    fn rank(&self, now: Duration, is_overdue: bool) -> (bool, bool) {
        (now < self.until(SHUN_AFTER_FAILURE), !(self.is_validator || self.has_delivered || is_overdue))
    }
}

impl BlockSync {
    pub fn on_status(&mut self, peer: PeerId, status: Status, is_validator: bool) {
        let new = Source { status, is_validator, has_delivered: false, failures: 0, failed_at: Duration::ZERO };
        let source = self.sources.entry(peer).or_insert(new);
        (source.status, source.is_validator) = (status, is_validator);
    }

    pub fn on_disconnected(&mut self, peer: PeerId) {
        self.sources.remove(&peer);
        self.requests.retain(|_, request| request.0 != peer);
    }

    /// Keeps a block for a later height if it is the one that this peer was asked for.
    pub fn on_block(&mut self, peer: PeerId, certified: CertifiedBlock) {
        let height = certified.block.header.height;
        if self.was_asked(peer, height) {
            self.requests.remove(&height);
            self.blocks.insert(height, (peer, certified));
        }
    }

    pub fn was_asked(&self, peer: PeerId, height: u64) -> bool {
        self.requests.get(&height).is_some_and(|request| request.0 == peer)
    }

    pub fn take(&mut self, height: u64) -> Option<(PeerId, CertifiedBlock)> {
        self.blocks.remove(&height)
    }

    pub fn succeeded(&mut self, peer: PeerId) {
        if let Some(source) = self.sources.get_mut(&peer) {
            (source.has_delivered, source.failures) = (true, 0);
        }
    }

    /// The peer sent a bad block or none: all that it was asked for goes to the others.
    pub fn failed(&mut self, peer: PeerId, now: Duration) {
        if let Some(source) = self.sources.get_mut(&peer) {
            source.failures = (source.failures + 1).min(MAX_COUNTED_FAILURES);
            source.failed_at = now;
        }
        self.requests.retain(|_, request| request.0 != peer);
    }

    /// The requests to send now. `next` is the first height that we lack.
    pub fn plan(&mut self, next: u64, now: Duration) -> Vec<(PeerId, u64)> {
        self.requests = self.requests.split_off(&next);
        self.blocks = self.blocks.split_off(&next);
        while let Some(&(peer, _)) = self.requests.values().find(|request| request.1 <= now) {
            self.failed(peer, now);
        }
        let Some(highest) = self.offering(next).map(|(_, source)| source.status.height).max() else {
            self.behind = None;
            return Vec::new();
        };
        let since = self.behind.filter(|behind| behind.0 == next).map_or(now, |behind| behind.1);
        self.behind = Some((next, since));
        if highest == next && now < since + GRACE {
            return Vec::new();
        }
        let mut planned = Vec::new();
        for height in next..next + WINDOW {
            if self.requests.contains_key(&height) || self.blocks.contains_key(&height) {
                continue;
            }
            let Some((peer, failures)) = self.choose(height, now, now >= since + REQUEST_TIMEOUT) else { break };
            self.requests.insert(height, (peer, now + REQUEST_TIMEOUT * (failures + 1)));
            planned.push((peer, height));
        }
        planned
    }

    fn offering(&self, height: u64) -> impl Iterator<Item = (&PeerId, &Source)> {
        self.sources.iter().filter(move |(_, source)| source.offers(height))
    }

    /// The least busy of the best-ranked peers that offer the height.
    fn choose(&self, height: u64, now: Duration, is_overdue: bool) -> Option<(PeerId, u32)> {
        let best = self.offering(height).map(|(_, source)| source.rank(now, is_overdue)).min()?;
        let load = |peer: &PeerId| self.requests.values().filter(|request| request.0 == *peer).count();
        self.offering(height)
            .filter(|(_, source)| source.rank(now, is_overdue) == best && now >= source.until(REST_AFTER_FAILURE))
            .filter(|(peer, _)| load(peer) < MAX_REQUESTS_PER_PEER)
            .min_by_key(|(peer, source)| (source.failures, load(peer)))
            .map(|(peer, source)| (*peer, source.failures))
    }

    /// When [`Self::plan`] should next run if nothing arrives.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        let (_, since) = self.behind?;
        let rests = self.sources.values().map(|source| source.until(REST_AFTER_FAILURE));
        let timeouts = self.requests.values().map(|request| request.1);
        rests.chain(timeouts).chain([since + GRACE]).filter(|deadline| *deadline > now).min()
    }

    /// The highest height claimed by a peer that offers `next` and has not let us down. While a
    /// validator is connected, a stranger must first deliver a block: it could lie anew with each key.
    pub fn target(&self, next: u64) -> Option<u64> {
        let has_validator = self.sources.values().any(|source| source.is_validator);
        let is_believed =
            |source: &&Source| source.failures == 0 && (source.is_validator || source.has_delivered || !has_validator);
        self.offering(next).map(|(_, source)| source).filter(is_believed).map(|source| source.status.height).max()
    }

    pub fn status_of(&self, peer: PeerId) -> Option<Status> {
        self.sources.get(&peer).map(|source| source.status)
    }

    pub fn statuses(&self) -> impl Iterator<Item = (PeerId, Status)> {
        self.sources.iter().map(|(peer, source)| (*peer, source.status))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn offered(height: u64, peers: &[(u64, bool)]) -> BlockSync {
        let (mut sync, status) = (BlockSync::default(), Status { height, earliest: 1, state_root: Default::default() });
        peers.iter().for_each(|(peer, is_validator)| sync.on_status(PeerId(*peer), status, *is_validator));
        sync
    }

    #[test]
    fn a_block_that_we_are_about_to_commit_is_asked_for_only_after_a_grace() {
        let mut sync = offered(1, &[(0, true)]);
        assert_eq!((sync.plan(1, START), sync.deadline(START)), (vec![], Some(GRACE)));
        assert_eq!(sync.plan(1, GRACE), [(PeerId(0), 1)]);
    }

    #[test]
    fn a_validator_is_asked_first_and_a_stranger_once_it_has_failed() {
        let mut sync = offered(100, &[(0, false), (1, true)]);
        let requests =
            |peer| (1..=MAX_REQUESTS_PER_PEER as u64).map(|height| (PeerId(peer), height)).collect::<Vec<_>>();
        assert_eq!((sync.plan(1, START), sync.target(1)), (requests(1), Some(100)));
        assert_eq!((sync.plan(1, REQUEST_TIMEOUT), sync.target(1)), (requests(0), None));
    }
}
