//! The part of its delegators' rewards that a validator keeps.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::Parameters;

/// Until the validator sets another.
const DEFAULT_BPS: u16 = 1_000;
/// Whole epochs between a rise's announcement and its start. A delegator needs at most one to leave.
const NOTICE_EPOCHS: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Commission {
    bps: u16,
    rise: Option<Rise>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Rise {
    pub bps: u16,
    pub first_height: u64,
}

impl Default for Commission {
    fn default() -> Self {
        Self { bps: DEFAULT_BPS, rise: None }
    }
}

impl Commission {
    /// In ten-thousandths, for the rewards of the block at `height`.
    pub fn at(&self, height: u64) -> u16 {
        self.rise.filter(|rise| rise.first_height <= height).map_or(self.bps, |rise| rise.bps)
    }

    pub fn rise_after(&self, height: u64) -> Option<Rise> {
        self.rise.filter(|rise| rise.first_height > height)
    }

    /// Puts off a rise that would start after the block at `height`.
    pub(crate) fn postpone(&mut self, height: u64, blocks: u64) {
        self.rise
            .iter_mut()
            .filter(|rise| rise.first_height == height + 1)
            .for_each(|rise| rise.first_height += blocks);
    }

    /// A cut holds at once. A rise waits, but no longer than one that is announced and at least as high.
    pub(crate) fn set(&mut self, bps: u16, height: u64, parameters: &Parameters) {
        let announced = self.rise_after(height).filter(|rise| rise.bps >= bps).map(|rise| rise.first_height);
        let first_height =
            announced.unwrap_or(parameters.epoch_end(height) + NOTICE_EPOCHS * parameters.epoch_blocks + 1);
        let now = self.at(height).min(bps);
        *self = Self { bps: now, rise: (bps > now).then_some(Rise { bps, first_height }) };
    }
}
