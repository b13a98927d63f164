//! Which rules are in force, and when the next version begins.
//!
//! The block that decides on a version still runs by the old rules, so a node that lacks the new ones applies it,
//! and knows why it must stop there.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, Member, ProtocolVersion};

use crate::draft::Draft;
use crate::{BlockError, Key, State, Value};

/// Differs from the newest version in that proposers get no part of the fees.
#[cfg(feature = "trial-version")]
pub(crate) const TRIAL: ProtocolVersion = ProtocolVersion::NEWEST.next();
#[cfg(feature = "trial-version")]
const KNOWN: ProtocolVersion = TRIAL;
#[cfg(not(feature = "trial-version"))]
const KNOWN: ProtocolVersion = ProtocolVersion::NEWEST;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Protocol {
    version: ProtocolVersion,
    /// The first block that runs by it.
    pub(crate) since: u64,
    /// The block from which a quorum has been ready for the next version without a break.
    quorum_since: Option<u64>,
}

impl Protocol {
    pub(crate) fn beginning(version: ProtocolVersion, since: u64) -> Self {
        Self { version, since, quorum_since: None }
    }
}

/// How near the version after the one in force is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upgrade {
    pub version: ProtocolVersion,
    pub ready_power: u64,
    /// The members that have not announced it.
    pub not_ready: Vec<Address>,
    /// Its first block if no more members get ready. `None` while those that are have no quorum.
    pub first_height: Option<u64>,
}

impl State {
    /// The version by which the next block runs.
    pub fn version(&self) -> ProtocolVersion {
        self.protocol().map_or(ProtocolVersion::V1, |protocol| protocol.version)
    }

    pub(crate) fn require_known_version(&self) -> Result<(), BlockError> {
        if self.version() > KNOWN { Err(BlockError::UnknownVersion(self.version())) } else { Ok(()) }
    }

    /// `None` until a member announces a later version.
    pub fn upgrade(&self) -> Option<Upgrade> {
        let ready_power = self.set().power_of(|member| self.is_ready(member));
        let not_ready = self.set().members().iter().filter(|member| !self.is_ready(member));
        (ready_power > 0).then(|| Upgrade {
            version: self.version().next(),
            ready_power,
            not_ready: not_ready.map(|member| member.address).collect(),
            first_height: (self.protocol().and_then(|protocol| protocol.quorum_since))
                .map(|since| (since + self.parameters().epoch_blocks).max(self.height() + 1) + 1),
        })
    }

    /// The members that have not announced the version in force.
    pub fn left_behind(&self) -> Vec<Address> {
        let behind = self.set().members().iter().filter(|member| self.announced_version(member) < self.version());
        behind.map(|member| member.address).collect()
    }

    fn is_ready(&self, member: &Member) -> bool {
        self.announced_version(member) > self.version()
    }
}

impl Draft {
    /// Runs last, and counts the set that will sign the next block.
    pub(crate) fn advance_version(&mut self) {
        let Some(before) = self.state.protocol() else { return };
        let (state, set) = (&self.state, self.state.set());
        let ready = set.power_of(|member| state.is_ready(member));
        let quorum_since = (ready >= set.quorum_power()).then(|| before.quorum_since.unwrap_or(self.height));
        let has_margin = u128::from(ready) * 6 >= u128::from(set.total_power()) * 5;
        let has_waited = quorum_since.is_some_and(|since| self.height - since >= state.parameters().epoch_blocks);
        // Those who are not ready stop, so the others must have a quorum that is still running.
        let carries_on =
            || set.power_of(|member| state.is_ready(member) && state.is_live(member)) >= set.quorum_power();
        let after = match (has_margin || has_waited) && carries_on() {
            true => Protocol::beginning(before.version.next(), self.height + 1),
            false => Protocol { quorum_since, ..before },
        };
        if after != before {
            self.put(Key::Protocol, Value::Protocol(after));
        }
    }
}
