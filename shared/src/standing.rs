//! Why a validator is or is not in the set, and when that will change. The APIs carry it as a sentence.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::Amount;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Active,
    /// In the set until the end of the epoch.
    Leaving {
        last_height: u64,
    },
    /// In the set, and on its way to losing the seat.
    Missing {
        missed: u64,
        absence_blocks: u64,
    },
    /// In the set only because the live keys would have no quorum without it.
    Held,
    /// In a set that carries on because no validator qualifies.
    CarryingOn,
    Joining {
        first_height: u64,
    },
    /// As `Joining`, but its key has sent no ready note yet.
    JoiningUnheard {
        first_height: u64,
    },
    /// Its stake counts, and its key is not live.
    AwaitingNode,
    /// As `AwaitingNode`, after it lost its seat.
    Absent,
    /// Its key is live, and the change of set that would seat it waits.
    AwaitingChange,
    Jailed {
        until: u64,
        shortfall: Amount,
    },
    TooLittleStake {
        stake: Amount,
        min_stake: Amount,
    },
    /// The set is full of larger stakes.
    Outranked {
        smallest_stake: Amount,
    },
    NotRegistered,
    /// A sentence of a later release. It is a node's own text, so escape it for a terminal.
    Other(String),
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => write!(f, "in the set"),
            Self::Leaving { last_height } => write!(f, "in the set until height {last_height}, the end of the epoch"),
            Self::Missing { missed, absence_blocks } => write!(
                f,
                "in the set, but it has not signed the last {missed} blocks; it loses its seat after {absence_blocks}"
            ),
            Self::Held => write!(
                f,
                "in the set until it can leave safely: the running validators have no quorum without it, so keep its node running"
            ),
            Self::JoiningUnheard { first_height } => write!(
                f,
                "joins the set at height {first_height}, with the next epoch, if its node runs by then: the chain has not heard from it yet"
            ),
            Self::AwaitingNode => {
                write!(f, "not in the set: it joins as soon as a node with its consensus key runs and has caught up")
            }
            Self::Absent => write!(
                f,
                "not in the set: it lost its seat for absence, and returns by itself once its node runs and has caught up"
            ),
            Self::AwaitingChange => write!(
                f,
                "not in the set yet: the change of set waits until the running validators would have a quorum after it"
            ),
            Self::CarryingOn => write!(f, "in the set, which carries on by round robin until a validator qualifies"),
            Self::Joining { first_height } => write!(f, "joins the set at height {first_height}, with the next epoch"),
            Self::Jailed { until, shortfall: Amount::ZERO } => {
                write!(f, "jailed for double signing until height {until}, and then returns by itself")
            }
            Self::Jailed { until, shortfall } => {
                write!(f, "jailed for double signing until height {until}, and needs {shortfall} more stake to return")
            }
            Self::TooLittleStake { stake, min_stake } => write!(
                f,
                "not in the set: its stake of {stake} is below min_stake, {min_stake}; with that it joins in the next epoch"
            ),
            Self::Outranked { smallest_stake } => write!(
                f,
                "not in the set, which is full: with a stake above {smallest_stake} it joins in the next epoch"
            ),
            Self::NotRegistered => write!(f, "not registered as a validator"),
            Self::Other(sentence) => f.write_str(sentence),
        }
    }
}

impl From<&str> for Standing {
    /// The standing that gives exactly this sentence.
    fn from(sentence: &str) -> Self {
        let mut numbers = sentence.split([' ', ',']).filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let (first, second) = (numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default());
        let (height, amount) = (first.parse().unwrap_or(0), |word| Amount::parse_nro(word).unwrap_or_default());
        let candidates = [
            Self::Active,
            Self::Leaving { last_height: height },
            Self::Missing { missed: height, absence_blocks: second.parse().unwrap_or(0) },
            Self::Held,
            Self::JoiningUnheard { first_height: height },
            Self::AwaitingNode,
            Self::Absent,
            Self::AwaitingChange,
            Self::CarryingOn,
            Self::Joining { first_height: height },
            Self::Jailed { until: height, shortfall: amount(second) },
            Self::TooLittleStake { stake: amount(first), min_stake: amount(second) },
            Self::Outranked { smallest_stake: amount(first) },
            Self::NotRegistered,
        ];
        let known = candidates.into_iter().find(|standing| standing.to_string() == sentence);
        known.unwrap_or_else(|| Self::Other(sentence.into()))
    }
}

impl Serialize for Standing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
