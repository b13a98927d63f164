//! A shard's protocol version, and who is not ready for it or for the next.

use neurochain_proto as pb;
use neurochain_shared::{Address, Amount, DecodeError, ProtocolVersion, ShardId, wire};
use serde::Serialize;

use super::{NodeView, Problem};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Versions {
    pub protocol_version: ProtocolVersion,
    /// The members that have not said that they run it.
    pub left_behind: Vec<Address>,
    /// Once a member has announced the next version.
    pub upgrade: Option<Upgrade>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Upgrade {
    pub version: ProtocolVersion,
    pub ready_power: Amount,
    pub total_power: Amount,
    pub not_ready: Vec<Address>,
    /// Its first block if no more members get ready. `None` while those that are have no quorum.
    pub first_height: Option<u64>,
}

/// The first release's nodes name no version.
pub(super) fn version(field: u32) -> ProtocolVersion {
    ProtocolVersion(field).max(ProtocolVersion::V1)
}

impl TryFrom<&pb::GetStatusResponse> for Versions {
    type Error = DecodeError;

    fn try_from(status: &pb::GetStatusResponse) -> Result<Self, DecodeError> {
        let addresses =
            |texts: &[String]| texts.iter().map(|text| wire::address("validator", text)).collect::<Result<Vec<_>, _>>();
        let upgrade = |upgrade: &pb::Upgrade| {
            Ok::<_, DecodeError>(Upgrade {
                version: version(upgrade.version),
                ready_power: Amount(upgrade.ready_power),
                total_power: Amount(upgrade.total_power),
                not_ready: addresses(&upgrade.not_ready)?,
                first_height: upgrade.first_height,
            })
        };
        Ok(Self {
            protocol_version: version(status.protocol_version),
            left_behind: addresses(&status.left_behind)?,
            upgrade: status.upgrade.as_ref().map(upgrade).transpose()?,
        })
    }
}

impl Versions {
    /// None of these stops the shard.
    pub(super) fn problems(&self, shard: ShardId, nodes: &[NodeView]) -> Vec<Problem> {
        let problem = |version: ProtocolVersion, cause| Problem {
            subject: format!("shard {shard}, protocol version {version}"),
            cause,
            next_step: format!("install a release that runs version {version} on their nodes, one at a time"),
        };
        let mut problems = Vec::new();
        if !self.left_behind.is_empty() {
            let cause = format!("it has begun without these validators: {}", listed(&self.left_behind));
            problems.push(problem(self.protocol_version, cause));
        }
        if let Some(upgrade) = &self.upgrade {
            let is_behind = |node: &&NodeView| node.newest_protocol_version.is_some_and(|runs| runs < upgrade.version);
            let urls = nodes.iter().filter(is_behind).map(|node| node.url.clone());
            let unready: Vec<_> = upgrade.not_ready.iter().map(Address::to_string).chain(urls).collect();
            if !unready.is_empty() {
                let cause = format!("{}; not ready: {}", upgrade.progress(), listed(&unready));
                problems.push(problem(upgrade.version, cause));
            }
        }
        problems
    }
}

impl Upgrade {
    fn progress(&self) -> String {
        let percent = u128::from(self.ready_power.0) * 100 / u128::from(self.total_power.0.max(1));
        match self.first_height {
            Some(height) => format!("{percent}% of the power is ready, and it begins by height {height}"),
            None => format!("{percent}% of the power is ready, and it needs over 2/3"),
        }
    }
}

pub(super) fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
