//! Stopping a channel, by a vote or on proof of a lie, and opening it again.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::{Hash, ShardId, ValidatorSet, tagged};

/// One end of a channel. Unless it is open, it takes no delivery.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    BorshSerialize,
    BorshDeserialize,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    #[default]
    Open,
    Paused,
    Frozen,
}

impl fmt::Display for ChannelState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Serialize::serialize(self, f)
    }
}

/// Something that a counterparty's trusted quorum has signed, and that no honest one would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
pub enum Lie {
    #[error("it has certified two headers at height {0}")]
    TwoHeaders(u64),
    #[error("its packet {0} locks more than it was granted")]
    AboveGrant(u64),
    #[error("it acknowledges packet {acknowledged}, but only {sent} were sent")]
    NeverSent { acknowledged: u64, sent: u64 },
    #[error("it acknowledges another packet {0} than the one that was sent")]
    OtherPacket(u64),
    #[error("it gives a verdict on packet {0}, for which nothing is held")]
    NoSuchHold(u64),
    #[error("it commits packet {0}, which was never acknowledged")]
    UnansweredCommit(u64),
    #[error("it holds more than an honest source could have open")]
    TooMuchHeld,
    #[error("its packet {0} has a lock that no honest source could send here")]
    InvalidLock(u64),
}

impl Lie {
    /// Whether an honest counterparty says the same to a shard that has been put back to an old copy.
    pub fn may_be_rollback(self) -> bool {
        matches!(self, Self::NeverSent { .. } | Self::OtherPacket(_))
    }
}

/// A vote to open a channel. Votes count together if they agree on all but `forgiven_height`.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Resumption {
    pub counterparty: ShardId,
    /// The counterparty's present height, so that the proof of an old lie cannot freeze the channel again.
    pub forgiven_height: u64,
    /// The counterparty's set to trust from now on, if the trusted one is in the wrong hands.
    pub trusted_set: Option<ValidatorSet>,
    /// The generation to begin, if the two ends disagree about what was sent. The other end must vote the same one.
    pub generation: Option<u64>,
}

impl Resumption {
    /// The same for votes that count together.
    pub fn terms(&self) -> Hash {
        Hash::of(&tagged("neuro-resume|", &(&self.trusted_set, self.generation)))
    }
}
