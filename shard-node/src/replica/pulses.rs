//! Signs of life. A round's proposer gives them often, so the others soon know when to stop waiting for it.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::Hash;

/// How often a proposer sends its clock while its round lasts. Other nodes send theirs each second.
const INTERVAL: Duration = Duration::from_millis(200);
/// A proposer is silent after this long without a word, beyond the time that the shard's blocks take.
const SILENCE: Duration = Duration::from_millis(500);
/// By then a dead validator's missing votes give it away, and a live one may just have no link to us.
const KEPT_HEIGHTS: u64 = 3;

#[derive(Default)]
pub(super) struct Pulses {
    /// When each validator's key was last heard from, and the height that we were deciding.
    heard: BTreeMap<Hash, (Duration, u64)>,
    sent: Duration,
}

impl Pulses {
    /// Only a validator that sends its clock can be missed for not sending it.
    pub fn on_clock(&mut self, key_hash: Hash, now: Duration, height: u64) {
        self.heard.insert(key_hash, (now, height));
    }

    pub fn on_message(&mut self, key_hash: Hash, now: Duration, height: u64) {
        self.heard.entry(key_hash).and_modify(|heard| *heard = (now, height));
    }

    pub fn begin_height(&mut self, height: u64) {
        self.heard.retain(|_, (_, last)| *last + KEPT_HEIGHTS >= height);
    }

    /// When the proposer with this key will count as silent, unless it speaks.
    ///
    /// It gets as long again for each round of this height that it has voted in. So if it is alive and merely
    /// slower than we think, some round waits long enough for it.
    pub fn silent_at(&self, key_hash: &Hash, longest_decision: Duration, rounds_voted: u32) -> Option<Duration> {
        let patience = (SILENCE + longest_decision).saturating_mul(rounds_voted.saturating_add(1));
        self.heard.get(key_hash).map(|(heard, _)| heard.saturating_add(patience))
    }

    pub fn note_sent(&mut self, now: Duration) {
        self.sent = now;
    }

    /// When ours is due, if we are the proposer.
    pub fn due(&self) -> Duration {
        self.sent + INTERVAL
    }
}
