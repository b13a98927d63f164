//! What nodes report, in domain types.

use std::collections::BTreeMap;

use neurochain_proto as pb;
use neurochain_shared::{
    Account, Address, Amount, DecodeError, Hash, NodeStatus, ShardId, Standing, Total, TransactionStatus, wire,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardReport {
    pub height: u64,
    pub status: NodeStatus,
    pub channels: Vec<ChannelReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChannelReport {
    pub peer: ShardId,
    pub outstanding_packets: u64,
    pub locked: Amount,
    pub oldest_lock_height: Option<u64>,
    /// Ever committed from this shard to the peer.
    pub committed_total: Total,
    /// Ever credited here from the peer.
    pub credited_total: Total,
}

/// An account on one node's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountReport {
    pub account: Account,
    pub height: u64,
    /// The first nonce that neither a block nor the node's mempool has used.
    pub next_nonce: u64,
}

/// How far a transaction has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub status: TransactionStatus,
    /// Whether certified headers prove it. If not, it is a node's word.
    pub verified: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ValidatorsReport {
    pub shard: ShardId,
    pub height: u64,
    pub validators: Vec<ValidatorReport>,
    /// The governed parameters in force, by name.
    pub parameters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ValidatorReport {
    pub address: Address,
    /// Its own text, which is neither unique nor checked, so escape it for a terminal. Empty if it has set none.
    pub name: String,
    /// Its own.
    pub stake: Amount,
    /// Delegated to it, and not on its way out.
    pub delegated: Amount,
    pub delegators: u64,
    /// The part of its delegators' rewards that it keeps, in ten-thousandths.
    pub commission_bps: u32,
    pub commission_rise: Option<CommissionRise>,
    pub active: bool,
    pub voting_power: Amount,
    pub unbonding: Amount,
    pub jailed_until: Option<u64>,
    pub trust_score_bps: u32,
    pub blocks_proposed: u64,
    pub votes: u64,
    /// Of the key in force.
    pub consensus_key_hash: Hash,
    /// Of a key that is registered and waits for the next epoch.
    pub next_consensus_key_hash: Option<Hash>,
    pub standing: Standing,
    /// What else is due for it and held back. This is a node's own text, so escape it for a terminal.
    pub waits: Vec<String>,
    pub parameter_votes: BTreeMap<String, u64>,
}

/// A commission that is announced and not yet in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CommissionRise {
    pub bps: u32,
    pub first_height: u64,
}

impl ShardReport {
    pub fn channel(&self, peer: ShardId) -> ChannelReport {
        channel_to(&self.channels, peer)
    }
}

pub(crate) fn channel_to(channels: &[ChannelReport], peer: ShardId) -> ChannelReport {
    channels.iter().find(|channel| channel.peer == peer).copied().unwrap_or_default()
}

pub(crate) fn channels(messages: &[pb::ChannelSummary]) -> Result<Vec<ChannelReport>, DecodeError> {
    let channel = |channel: &pb::ChannelSummary| {
        Ok(ChannelReport {
            peer: channel.peer,
            outstanding_packets: channel.outstanding_packets,
            locked: Amount(channel.locked),
            oldest_lock_height: channel.oldest_lock_height,
            committed_total: wire::total("committed_total", &channel.committed_total)?,
            credited_total: wire::total("credited_total", &channel.credited_total)?,
        })
    };
    messages.iter().map(channel).collect()
}

impl TryFrom<pb::GetStatusResponse> for ShardReport {
    type Error = DecodeError;

    fn try_from(status: pb::GetStatusResponse) -> Result<Self, DecodeError> {
        Ok(Self { height: status.height, channels: channels(&status.channels)?, status: status.status.as_str().into() })
    }
}

impl TryFrom<&pb::GetAccountResponse> for AccountReport {
    type Error = DecodeError;

    fn try_from(response: &pb::GetAccountResponse) -> Result<Self, DecodeError> {
        let account = wire::required("account", response.account.as_ref())?.try_into()?;
        Ok(Self { account, height: response.height, next_nonce: response.next_nonce })
    }
}

impl TryFrom<pb::Validator> for ValidatorReport {
    type Error = DecodeError;

    fn try_from(validator: pb::Validator) -> Result<Self, DecodeError> {
        let next_key = Some(validator.next_consensus_key_hash.as_slice()).filter(|bytes| !bytes.is_empty());
        Ok(Self {
            address: wire::address("validator", &validator.address)?,
            name: validator.name,
            stake: Amount(validator.stake),
            delegated: Amount(validator.delegated),
            delegators: validator.delegators,
            commission_bps: validator.commission_bps,
            commission_rise: validator
                .commission_rise
                .map(|rise| CommissionRise { bps: rise.bps, first_height: rise.first_height }),
            active: validator.active,
            voting_power: Amount(validator.voting_power),
            unbonding: Amount(validator.unbonding),
            jailed_until: validator.jailed_until,
            trust_score_bps: validator.trust_score_bps,
            blocks_proposed: validator.blocks_proposed,
            votes: validator.votes,
            consensus_key_hash: validator.consensus_key_hash.as_slice().try_into()?,
            next_consensus_key_hash: next_key.map(Hash::try_from).transpose()?,
            standing: validator.standing.as_str().into(),
            waits: validator.waits,
            parameter_votes: validator.parameter_votes.into_iter().collect(),
        })
    }
}
