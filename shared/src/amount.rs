//! Sums of money. People read and type NRO; JSON and the ledger count uNRO.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const DECIMALS: usize = 6;
const UNRO_PER_NRO: u64 = 1_000_000;

/// An amount in uNRO.
///
/// The operators panic on overflow in every build, so they are for amounts already known to be
/// part of the supply. Amounts from outside go through `checked_add` or a [`Total`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Amount(pub u64);

/// A sum in uNRO that the supply does not bound, such as a lifetime total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Total(pub u128);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("{0:?} is not an amount: write NRO with digits and at most one point, like 12.5")]
    NotANumber(String),
    #[error("{0:?} has a comma, which could mark thousands or decimals: write it like 1000 or 1.5")]
    Comma(String),
    #[error("{0:?} has more than six decimals: the smallest amount is 0.000001 NRO")]
    TooManyDecimals(String),
    #[error("{0:?} is more than any network holds")]
    TooLarge(String),
}

impl Amount {
    pub const ZERO: Self = Self(0);

    pub const fn from_nro(nro: u32) -> Self {
        Self(nro as u64 * UNRO_PER_NRO)
    }

    /// Reads a decimal number of NRO, such as `12.5`.
    pub fn parse_nro(text: &str) -> Result<Self, AmountError> {
        let text = text.trim();
        if text.contains(',') {
            return Err(AmountError::Comma(text.into()));
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AmountError::NotANumber(text.into()));
        }
        if fraction.len() > DECIMALS {
            return Err(AmountError::TooManyDecimals(text.into()));
        }
        let unro = format!("{whole}{fraction:0<DECIMALS$}").parse();
        unro.map(Self).map_err(|_| AmountError::TooLarge(text.into()))
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// `self × part / whole`, rounded down. `part` must not exceed `whole`.
    pub fn share(self, part: u64, whole: u64) -> Self {
        assert!(part <= whole, "a share of {part} in {whole}");
        Self((u128::from(self.0) * u128::from(part) / u128::from(whole)) as u64)
    }

    /// A share in ten-thousandths, rounded down.
    pub fn basis_points(self, bps: u64) -> Self {
        self.share(bps, 10_000)
    }
}

impl From<Amount> for Total {
    fn from(amount: Amount) -> Self {
        Self(amount.0.into())
    }
}

impl Sum<Amount> for Total {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Self {
        amounts.map(Self::from).sum()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Total::from(*self).fmt(f)
    }
}

impl fmt::Display for Total {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = u128::from(UNRO_PER_NRO);
        let number = format!("{}.{:0DECIMALS$}", self.0 / unit, self.0 % unit);
        f.pad(&format!("{} NRO", number.trim_end_matches('0').trim_end_matches('.')))
    }
}

macro_rules! money {
    ($type:ident) => {
        impl Add for $type {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.checked_add(other.0).expect("the books overflowed"))
            }
        }

        impl Sub for $type {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.checked_sub(other.0).expect("the books went below zero"))
            }
        }

        impl AddAssign for $type {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $type {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl Sum for $type {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self(0), Add::add)
            }
        }

        // A string, because JSON numbers lose precision past 2^53.
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as Deserialize>::deserialize(deserializer)?;
                let refuse = |_| serde::de::Error::custom(format!("{text:?} is not a whole number of uNRO"));
                text.parse().map(Self).map_err(refuse)
            }
        }
    };
}
money!(Amount);
money!(Total);
