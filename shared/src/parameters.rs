//! The chain's rules that a genesis sets, with their bounds.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_RELAY_TIMEOUT_BLOCKS, MAX_VALIDATORS};
use crate::state_tree::StateProof;
use crate::{Action, Amount, DecodeError, Hash, ProtocolVersion, Transaction, encode, encoded_len};

/// The whole key of the state's entry for the parameters, and the first byte of its value.
const STATE_TAG: u8 = 2;
const BASIS_POINTS: RangeInclusive<u64> = 0..=10_000;
pub(crate) const MAX_BLOCKS: u64 = 100_000_000;
const MAX_FEE_PART: u64 = Amount::from_nro(1_000).0;
/// A vote cannot price the vote that would undo it, or an unbonding, out of reach.
const MAX_VOTED_FEE_PART: u64 = Amount::from_nro(10).0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub min_stake: Amount,
    /// Of `min_stake`, not of the offender's stake.
    pub slash_fraction_double_sign_bps: u64,
    /// Of the slashed amount, to the reporter. The rest is burned.
    pub slash_reward_fraction_bps: u64,
    pub jail_blocks: u64,
    pub relay_timeout_blocks: u64,
    pub epoch_blocks: u64,
    /// Also the age of the oldest evidence accepted.
    pub unbonding_blocks: u64,
    pub max_validators: u64,
    pub fee_base: Amount,
    pub fee_per_output: Amount,
    /// For memos, and for the contents of any action but a payment.
    pub fee_per_byte: Amount,
    /// Of a block's fees. What neither the proposer nor the reward pool gets is burned.
    pub fee_proposer_bps: u64,
    pub fee_reward_pool_bps: u64,
    /// The part of the reward pool that each epoch pays out.
    pub epoch_reward_bps: u64,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            min_stake: Amount::from_nro(10_000),
            slash_fraction_double_sign_bps: 500,
            slash_reward_fraction_bps: 100,
            jail_blocks: 10_000,
            relay_timeout_blocks: 10,
            epoch_blocks: 10_000,
            unbonding_blocks: 100_000,
            max_validators: MAX_VALIDATORS as u64,
            fee_base: Amount(900),
            fee_per_output: Amount(100),
            fee_per_byte: Amount(1),
            fee_proposer_bps: 4_000,
            fee_reward_pool_bps: 4_000,
            epoch_reward_bps: 100,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} must be from {} to {}, not {value}", bounds.start(), bounds.end())]
pub struct ParameterError {
    pub name: &'static str,
    pub value: u64,
    pub bounds: RangeInclusive<u64>,
}

pub(crate) fn within(name: &'static str, value: u64, bounds: RangeInclusive<u64>) -> Result<(), ParameterError> {
    if bounds.contains(&value) { Ok(()) } else { Err(ParameterError { name, value, bounds }) }
}

impl Parameters {
    pub fn check(&self) -> Result<(), ParameterError> {
        for parameter in Governed::ALL.into_iter().filter(|parameter| !parameter.is_fee()) {
            self.get(parameter).map_or(Ok(()), |value| parameter.check(value))?;
        }
        within("relay_timeout_blocks", self.relay_timeout_blocks, 1..=MAX_RELAY_TIMEOUT_BLOCKS)?;
        within("epoch_blocks", self.epoch_blocks, 1..=MAX_BLOCKS)?;
        within("unbonding_blocks", self.unbonding_blocks, 1..=MAX_BLOCKS)?;
        within("max_validators", self.max_validators, 1..=MAX_VALIDATORS as u64)?;
        within("fee_base", self.fee_base.0, 1..=MAX_FEE_PART)?;
        within("fee_per_output", self.fee_per_output.0, 0..=MAX_FEE_PART)?;
        within("fee_per_byte", self.fee_per_byte.0, 0..=MAX_FEE_PART)?;
        within("fee_proposer_bps", self.fee_proposer_bps, BASIS_POINTS)?;
        within("fee_reward_pool_bps", self.fee_reward_pool_bps, 0..=10_000 - self.fee_proposer_bps)?;
        within("epoch_reward_bps", self.epoch_reward_bps, BASIS_POINTS)
    }

    /// For a transaction with one signature.
    pub fn min_fee(&self, action: &Action) -> Amount {
        self.min_fee_signed(action, 1)
    }

    pub fn min_fee_of(&self, transaction: &Transaction) -> Amount {
        self.min_fee_signed(&transaction.action, transaction.signature_count())
    }

    /// `fee_base` is for each signature, and for each proof of a new key.
    pub fn min_fee_signed(&self, action: &Action, signatures: usize) -> Amount {
        let bytes = match action {
            Action::Pay(outputs) => outputs.iter().map(|output| output.memo.len()).sum(),
            other => encoded_len(other),
        };
        let outputs = action.outputs().len() as u64;
        let verifications = (signatures + action.key_proofs().len()) as u64;
        Amount(self.fee_base.0 * verifications + self.fee_per_output.0 * outputs + self.fee_per_byte.0 * bytes as u64)
    }

    pub fn state_path() -> Hash {
        Hash::of(&[STATE_TAG])
    }

    /// Whether `proof` shows these to be the parameters in force.
    pub fn is_proven(&self, proof: &StateProof, state_root: &Hash) -> bool {
        proof.proves(state_root, &Self::state_path(), Some(Hash::of(&encode(&(STATE_TAG, self)))))
    }

    /// The last height of the epoch that holds `height`.
    pub fn epoch_end(&self, height: u64) -> u64 {
        height.next_multiple_of(self.epoch_blocks)
    }

    /// `None` for one that version 1 does not have.
    pub fn get(mut self, parameter: Governed) -> Option<u64> {
        self.get_mut(parameter).copied()
    }

    pub fn get_mut(&mut self, parameter: Governed) -> Option<&mut u64> {
        Some(match parameter {
            Governed::MinStake => &mut self.min_stake.0,
            Governed::SlashFraction => &mut self.slash_fraction_double_sign_bps,
            Governed::SlashRewardFraction => &mut self.slash_reward_fraction_bps,
            Governed::JailBlocks => &mut self.jail_blocks,
            Governed::FeeBase => &mut self.fee_base.0,
            Governed::FeePerOutput => &mut self.fee_per_output.0,
            Governed::FeePerByte => &mut self.fee_per_byte.0,
            Governed::ChannelLimit => return None,
        })
    }
}

/// The parameters that a shard's validators can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Governed {
    MinStake,
    SlashFraction,
    SlashRewardFraction,
    JailBlocks,
    FeeBase,
    FeePerOutput,
    FeePerByte,
    ChannelLimit,
}

impl Governed {
    pub const ALL: [Self; 8] = [
        Self::MinStake,
        Self::SlashFraction,
        Self::SlashRewardFraction,
        Self::JailBlocks,
        Self::FeeBase,
        Self::FeePerOutput,
        Self::FeePerByte,
        Self::ChannelLimit,
    ];

    pub fn is_fee(self) -> bool {
        matches!(self, Self::FeeBase | Self::FeePerOutput | Self::FeePerByte)
    }

    /// Whether its value is in uNRO.
    pub fn is_amount(self) -> bool {
        self == Self::MinStake || self.is_fee()
    }

    /// The first version that governs it.
    pub fn since(self) -> ProtocolVersion {
        if self.is_fee() || self == Self::ChannelLimit { ProtocolVersion::V2 } else { ProtocolVersion::V1 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::MinStake => "min_stake",
            Self::SlashFraction => "slash_fraction_double_sign_bps",
            Self::SlashRewardFraction => "slash_reward_fraction_bps",
            Self::JailBlocks => "jail_blocks",
            Self::FeeBase => "fee_base",
            Self::FeePerOutput => "fee_per_output",
            Self::FeePerByte => "fee_per_byte",
            Self::ChannelLimit => "channel_limit_bps",
        }
    }

    /// Whether a vote may set it to `value`.
    pub fn check(self, value: u64) -> Result<(), ParameterError> {
        self.check_from(0, value)
    }

    /// As [`Self::check`], on a chain where it is never below `floor`.
    pub fn check_from(self, floor: u64, value: u64) -> Result<(), ParameterError> {
        let bounds = match self {
            Self::MinStake => Amount::from_nro(1).0..=Amount::from_nro(1_000_000_000).0,
            Self::SlashFraction | Self::ChannelLimit => 1..=10_000,
            // An offender can report itself, so most of a slash must never come back.
            Self::SlashRewardFraction => 0..=5_000,
            Self::JailBlocks => 1..=MAX_BLOCKS,
            Self::FeeBase => 1..=MAX_VOTED_FEE_PART,
            Self::FeePerOutput => 0..=MAX_VOTED_FEE_PART,
            Self::FeePerByte => 0..=MAX_VOTED_FEE_PART / 1_000,
        };
        within(self.name(), value, floor.max(*bounds.start())..=floor.max(*bounds.end()))
    }
}

impl FromStr for Governed {
    type Err = DecodeError;

    fn from_str(name: &str) -> Result<Self, DecodeError> {
        let known = Self::ALL.map(Self::name).join(", ");
        let shown = format!("{name:.64}");
        let unknown = || DecodeError(format!("{shown:?} is not a governed parameter; these are: {known}"));
        Self::ALL.into_iter().find(|parameter| parameter.name() == name).ok_or_else(unknown)
    }
}

impl fmt::Display for Governed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
