//! Who took part, as the blocks record it, and the trust score that follows from that.
//!
//! No other rule reads this entry: the score never moves power, the quorum or the proposer.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::Address;

use crate::draft::Draft;
use crate::{Key, State, Value};

pub const TRUST_WINDOW_BLOCKS: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Participation {
    pub blocks_proposed: u64,
    /// Precommits recorded in blocks.
    pub votes: u64,
    /// Blocks at which it was in the set and its precommit was not recorded.
    pub missed: u64,
    /// One bit for each of its latest blocks in the set, newest lowest; set if it missed it.
    recent_misses: u128,
}

impl Participation {
    /// The share of its last 100 blocks in the set whose precommit was recorded, in
    /// ten-thousandths. With no record yet it is full.
    pub fn trust_score_bps(&self) -> u16 {
        let observed = (self.votes + self.missed).clamp(1, TRUST_WINDOW_BLOCKS.into());
        ((observed - u64::from(self.recent_misses.count_ones())) * 10_000 / observed) as u16
    }

    /// Its latest records that all lack it, up to 100.
    pub fn missed_in_a_row(&self) -> u32 {
        self.recent_misses.trailing_ones()
    }

    fn record(&mut self, voted: bool) {
        *(if voted { &mut self.votes } else { &mut self.missed }) += 1;
        self.recent_misses = (self.recent_misses << 1 | u128::from(!voted)) & ((1 << TRUST_WINDOW_BLOCKS) - 1);
    }
}

impl State {
    pub fn participation_of(&self, address: &Address) -> Participation {
        self.participation().get(address).copied().unwrap_or_default()
    }

    /// The scores of the set that decided the last block.
    pub fn trust_scores(&self) -> Vec<(Address, u16)> {
        let members = self.previous_set().members().iter();
        members.map(|member| (member.address, self.participation_of(&member.address).trust_score_bps())).collect()
    }
}

impl Draft {
    pub(crate) fn record_participation(&mut self) {
        let signers = self.signers.clone();
        let (proposer, expected) = (self.proposer, self.state.previous_set().clone());
        self.update_participation(|records| {
            records.entry(proposer).or_default().blocks_proposed += 1;
            let Some(signers) = signers else { return };
            for member in expected.members() {
                records.entry(member.address).or_default().record(signers.contains(&member.address));
            }
        });
    }

    pub(crate) fn update_participation(&mut self, change: impl FnOnce(&mut BTreeMap<Address, Participation>)) {
        let mut records = self.state.participation().clone();
        change(&mut records);
        self.put(Key::Participation, Value::Participation(Arc::new(records)));
    }
}
