//! What delegators and their validators can do, and how a delegation stands. All of it is from protocol version 2.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_proto::delegation_action::Kind;
use serde::Serialize;

use crate::limits::{MAX_CLAIMS, MAX_NAME_BYTES};
use crate::wire::{address, required};
use crate::{Address, Amount, DecodeError};

/// An amount of `None` is the whole stake.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum DelegationAction {
    Delegate {
        validator: Address,
        amount: Amount,
    },
    Undelegate {
        validator: Address,
        amount: Option<Amount>,
    },
    Redelegate {
        from: Address,
        to: Address,
        amount: Option<Amount>,
    },
    /// Moves the rewards from these validators to the balance.
    ClaimRewards(Vec<Address>),
    /// From a validator. What is `None` stays as it is.
    Describe {
        name: Option<String>,
        commission_bps: Option<u16>,
    },
}

impl DelegationAction {
    pub fn check(&self) -> Result<(), DecodeError> {
        Err(DecodeError(match self {
            Self::Delegate { amount: Amount::ZERO, .. }
            | Self::Undelegate { amount: Some(Amount::ZERO), .. }
            | Self::Redelegate { amount: Some(Amount::ZERO), .. } => "an amount must be above zero".into(),
            Self::Redelegate { from, to, .. } if from == to => format!("the stake is with {to} already"),
            Self::ClaimRewards(validators) if !(1..=MAX_CLAIMS).contains(&validators.len()) => {
                format!("a claim names 1 to {MAX_CLAIMS} validators, not {}", validators.len())
            }
            Self::Describe { name: None, commission_bps: None } => "a description needs a name or a commission".into(),
            Self::Describe { commission_bps: Some(10_001..), .. } => "a commission is at most 100%".into(),
            Self::Describe { name: Some(name), .. } if name.len() > MAX_NAME_BYTES => {
                format!("a name has at most {MAX_NAME_BYTES} bytes, not {}", name.len())
            }
            Self::Describe { name: Some(name), .. } if name.contains(char::is_control) => {
                "a name has no control characters".into()
            }
            _ => return Ok(()),
        }))
    }
}

/// One account's delegation to one validator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DelegationReport {
    pub validator: Address,
    /// Delegated, and not on its way out.
    pub stake: Amount,
    /// The part of the stake that does not count yet.
    pub joining: Amount,
    /// Earned and not yet taken.
    pub rewards: Amount,
    /// The part of what is unbonding that will be burned, for a slash of the validator that it was moved from.
    pub forfeited: Amount,
    pub departures: Vec<Departure>,
}

/// Stake that has left a delegation, and can still be slashed for its validator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Departure {
    pub amount: Amount,
    /// The first block that can end that.
    pub release_height: u64,
    /// The validator whose delegation holds it now. `None` if it returns to the balance.
    pub moved_to: Option<Address>,
}

impl From<&DelegationAction> for pb::DelegationAction {
    fn from(action: &DelegationAction) -> Self {
        let unro = |amount: &Option<Amount>| amount.map(|amount| amount.0);
        let kind = match action {
            DelegationAction::Delegate { validator, amount } => {
                Kind::Delegate(pb::Delegate { validator: validator.to_string(), amount: amount.0 })
            }
            DelegationAction::Undelegate { validator, amount } => {
                Kind::Undelegate(pb::Undelegate { validator: validator.to_string(), amount: unro(amount) })
            }
            DelegationAction::Redelegate { from, to, amount } => {
                Kind::Redelegate(pb::Redelegate { from: from.to_string(), to: to.to_string(), amount: unro(amount) })
            }
            DelegationAction::ClaimRewards(validators) => {
                Kind::ClaimRewards(pb::ClaimRewards { validators: validators.iter().map(Address::to_string).collect() })
            }
            DelegationAction::Describe { name, commission_bps } => {
                Kind::Describe(pb::Describe { name: name.clone(), commission_bps: commission_bps.map(u32::from) })
            }
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<pb::DelegationAction> for DelegationAction {
    type Error = DecodeError;

    fn try_from(message: pb::DelegationAction) -> Result<Self, DecodeError> {
        Ok(match required("the kind of delegation", message.kind)? {
            Kind::Delegate(pb::Delegate { validator, amount }) => {
                Self::Delegate { validator: address("validator", &validator)?, amount: Amount(amount) }
            }
            Kind::Undelegate(pb::Undelegate { validator, amount }) => {
                Self::Undelegate { validator: address("validator", &validator)?, amount: amount.map(Amount) }
            }
            Kind::Redelegate(pb::Redelegate { from, to, amount }) => {
                Self::Redelegate { from: address("from", &from)?, to: address("to", &to)?, amount: amount.map(Amount) }
            }
            Kind::ClaimRewards(pb::ClaimRewards { validators }) => {
                Self::ClaimRewards(validators.iter().map(|text| address("validator", text)).collect::<Result<_, _>>()?)
            }
            Kind::Describe(pb::Describe { name, commission_bps }) => {
                Self::Describe { name, commission_bps: commission_bps.map(|bps| bps.try_into().unwrap_or(u16::MAX)) }
            }
        })
    }
}

impl From<DelegationReport> for pb::Delegation {
    fn from(report: DelegationReport) -> Self {
        let departure = |departure: Departure| pb::Departure {
            amount: departure.amount.0,
            release_height: departure.release_height,
            moved_to: departure.moved_to.map(|to| to.to_string()),
        };
        Self {
            validator: report.validator.to_string(),
            stake: report.stake.0,
            joining: report.joining.0,
            rewards: report.rewards.0,
            forfeited: report.forfeited.0,
            departures: report.departures.into_iter().map(departure).collect(),
        }
    }
}

impl TryFrom<pb::Delegation> for DelegationReport {
    type Error = DecodeError;

    fn try_from(message: pb::Delegation) -> Result<Self, DecodeError> {
        let departure = |pb::Departure { amount, release_height, moved_to }| {
            let moved_to = moved_to.map(|to| address("moved_to", &to)).transpose()?;
            Ok(Departure { amount: Amount(amount), release_height, moved_to })
        };
        Ok(Self {
            validator: address("validator", &message.validator)?,
            stake: Amount(message.stake),
            joining: Amount(message.joining),
            rewards: Amount(message.rewards),
            forfeited: Amount(message.forfeited),
            departures: message.departures.into_iter().map(departure).collect::<Result<_, DecodeError>>()?,
        })
    }
}
