//! How many more validators a shard can lose.

use neurochain_proto as pb;
use neurochain_shared::{Address, DecodeError, ShardId, wire};
use serde::Serialize;

use super::Problem;
use super::versions::listed;

/// No smaller set survives the loss of any one member, whatever the stakes.
const SMALLEST_TOLERANT_SET: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Margin {
    /// Whichever they are.
    pub can_lose: u32,
    pub voting: u32,
    /// The members whose votes the latest blocks lack.
    pub not_voting: Vec<Address>,
}

impl TryFrom<&pb::Margin> for Margin {
    type Error = DecodeError;

    fn try_from(margin: &pb::Margin) -> Result<Self, DecodeError> {
        let not_voting = margin.not_voting.iter().map(|text| wire::address("validator", text));
        Ok(Self { can_lose: margin.can_lose, voting: margin.voting, not_voting: not_voting.collect::<Result<_, _>>()? })
    }
}

impl Margin {
    /// The shard still decides blocks.
    pub(super) fn problem(&self, shard: ShardId) -> Option<Problem> {
        let (cause, next_step) = match self.not_voting.as_slice() {
            _ if self.can_lose > 0 => return None,
            [] if self.voting < SMALLEST_TOLERANT_SET => return None,
            [] => (
                "one validator has a third of the power or more".into(),
                "spread the stake: `neurochain validator list` shows who has it",
            ),
            silent => (
                format!("these validators are not voting: {}", listed(silent)),
                "bring their nodes back, and restart or upgrade no other validator until then",
            ),
        };
        Some(Problem {
            subject: format!("shard {shard} cannot lose one more validator"),
            cause,
            next_step: next_step.into(),
        })
    }
}
