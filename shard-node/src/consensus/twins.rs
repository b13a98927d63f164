//! Keeps an honest operator from double signing with a restored backup or a second process.
//!
//! A node first asks its peers for its key's newest votes. If they know one that its journal does
//! not, it sits out that height and watches the next few: a vote there shows that a twin is running.
//! If the shard cannot leave that height without the node, it takes those votes back and goes on.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::{Vote, VoteKind};

/// The heights to watch after another process's last known vote.
const WATCHED_HEIGHTS: u64 = 3;

pub(crate) struct TwinWatch {
    phase: Phase,
    /// The highest height at which another process is known to have voted with our key.
    foreign_height: Option<u64>,
    /// Its votes at that height.
    foreign_votes: BTreeMap<(u32, VoteKind), Vote>,
    /// Since when a quorum has been waiting at that height, and no new vote of that process has shown.
    quiet_since: Option<Duration>,
}

enum Phase {
    Asking,
    Watching { from_height: u64, since: Duration },
    Clear,
    Stopped(String),
}

impl TwinWatch {
    pub fn new() -> Self {
        Self { phase: Phase::Asking, foreign_height: None, foreign_votes: BTreeMap::new(), quiet_since: None }
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.phase, Phase::Asking)
    }

    pub fn foreign_height(&self) -> Option<u64> {
        self.foreign_height
    }

    /// Validators that make a quorum with us have answered. No fewer could decide anything anyway.
    pub fn answered(&mut self, now: Duration) {
        if self.is_asking() {
            self.phase = match self.foreign_height {
                Some(from_height) => {
                    tracing::warn!(
                        "another process voted with this key at height {from_height}: \
                         watching for it before signing anything"
                    );
                    Phase::Watching { from_height, since: now }
                }
                None => Phase::Clear,
            };
        }
    }

    /// A vote under our key that we did not cast.
    pub fn met_foreign_vote(&mut self, vote: Vote) {
        let height = vote.height;
        if Some(height) > self.foreign_height {
            self.foreign_votes.clear();
        }
        if Some(height) >= self.foreign_height && self.foreign_votes.insert((vote.round, vote.kind), vote).is_none() {
            self.quiet_since = None;
        }
        let is_new = match self.phase {
            Phase::Asking | Phase::Stopped(_) => false,
            // A stopped process's very last vote may have reached only a peer that answered late.
            Phase::Watching { from_height, .. } => height > from_height.saturating_add(1),
            Phase::Clear => Some(height) > self.foreign_height,
        };
        self.foreign_height = self.foreign_height.max(Some(height));
        if is_new {
            self.stop(&format!("another process voted with this node's consensus key at height {height}"));
        }
    }

    pub fn stop(&mut self, cause: &str) {
        if self.stopped().is_none() {
            let reason = format!("stopped signing, because {cause}; stop one of the two, then restart this node");
            tracing::error!("{reason}");
            self.phase = Phase::Stopped(reason);
        }
    }

    pub fn stopped(&self) -> Option<&str> {
        match &self.phase {
            Phase::Stopped(reason) => Some(reason),
            _ => None,
        }
    }

    /// Ends the watch once its heights or its time have passed. `height` is the one being decided.
    /// At a new height, a twin that is alive votes within `patience`, even on a chain that waits for us.
    pub fn advance(&mut self, height: u64, now: Duration, patience: Duration) {
        let Phase::Watching { from_height, since } = &mut self.phase else { return };
        if Some(height) <= self.foreign_height {
            *since = now;
        } else if height > from_height.saturating_add(WATCHED_HEIGHTS) || now >= since.saturating_add(patience) {
            self.phase = Phase::Clear;
        }
    }

    /// Whether the other process's last votes are at `height`, the one being decided.
    pub fn sits_out(&self, height: u64) -> bool {
        matches!(self.phase, Phase::Watching { .. }) && self.foreign_height == Some(height)
    }

    /// While we sit out a height: ends the watch and gives up that height's votes, once a quorum has
    /// waited there for `patience`. With a twin that is alive, that quorum would have decided.
    pub fn reclaim(&mut self, quorum_waits: bool, now: Duration, patience: Duration) -> Option<Vec<Vote>> {
        self.quiet_since = self.quiet_since.or(Some(now)).filter(|_| quorum_waits);
        self.quiet_since.take_if(|since| now >= since.saturating_add(patience))?;
        self.phase = Phase::Clear;
        self.foreign_height = self.foreign_height?.checked_sub(1);
        Some(std::mem::take(&mut self.foreign_votes).into_values().collect())
    }

    /// Why we may not sign at this height, if we may not.
    pub fn objection(&self, height: u64) -> Option<&str> {
        match &self.phase {
            Phase::Asking => {
                Some("it waits for a quorum of validators to report its key's last votes, and to be level with them")
            }
            Phase::Stopped(reason) => Some(reason),
            _ if Some(height) <= self.foreign_height => Some(
                "another process voted with its key at this height; it takes those votes back if a quorum waits for it",
            ),
            Phase::Watching { .. } => Some("it watches for another process that used its key"),
            Phase::Clear => None,
        }
    }
}
