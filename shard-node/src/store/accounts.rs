//! One account's past: its balance at a height, who used its nonces, and what other shards paid it.

use std::ops::RangeInclusive;

use neurochain_shared::{Address, Amount, Event, Hash, Transfer};

use super::{History, StoreError, View};
use crate::gaps::Gap;

/// The outputs of another shard's transaction that this one has credited. One packet carries them all.
pub struct Credit {
    pub height: u64,
    pub time_ms: u64,
    pub sender: Address,
    pub transfers: Vec<Transfer>,
}

impl History {
    /// The spendable balance after a block up to the view's. It is counted back from the view, or else on from the
    /// `genesis_balance`, so it is unknown only with a gap on either side.
    pub fn balance_at(
        &self,
        view: &View,
        address: Address,
        height: u64,
        genesis_balance: impl FnOnce() -> Amount,
    ) -> Result<Result<Amount, Gap>, StoreError> {
        let (known, change) = (self.catalog.heights(), |after, last| self.catalog.balance_change(address, after, last));
        Ok(match (known.last_gap_in(1..=height), known.last_gap_in(height + 1..=view.height())) {
            (_, None) => {
                Ok(Amount(view.state.account(&address).balance.0.wrapping_sub(change(height, view.height())?)))
            }
            (None, _) => Ok(Amount(genesis_balance().0.wrapping_add(change(0, height)?))),
            (_, Some(gap)) => Err(Gap(gap)),
        })
    }

    /// The transaction that used the nonce, and its block. `None` if the nonce is unused, or was used in a gap.
    pub fn nonce_user(&self, view: &View, sender: Address, nonce: u64) -> Result<Option<(Hash, u64)>, StoreError> {
        let height = self.catalog.block_of_nonce(sender, nonce)?.filter(|height| *height <= view.height());
        let Some(block) = height.map(|height| self.catalogued_events(height)).transpose()? else { return Ok(None) };
        Ok(block.events.iter().find_map(|event| match *event {
            Event::Included { transaction, sender: by, nonce: used, .. } if (by, used) == (sender, nonce) => {
                Some((transaction, block.height))
            }
            _ => None,
        }))
    }

    pub fn credit(&self, view: &View, id: Hash) -> Result<Option<Credit>, StoreError> {
        let Some((height, first)) = self.catalog.credit(id)?.filter(|(height, _)| *height <= view.height()) else {
            return Ok(None);
        };
        let block = self.catalogued_events(height)?;
        let credited = block.from(first).map_while(|(_, event)| match event {
            Event::Credited { transfer, .. } if transfer.transaction == id => Some(transfer.clone()),
            _ => None,
        });
        let (transfers, time_ms): (Vec<_>, _) = (credited.collect(), self.time_of(height)?);
        Ok(transfers.first().map(|first| first.from).map(|sender| Credit { height, time_ms, sender, transfers }))
    }

    /// The blocks up to the view's whose time may be within `times`. A gap next to them is part of them, since its
    /// times are not known. The genesis is block 0, and has the time 0.
    pub fn heights_within(&self, view: &View, times: RangeInclusive<u64>) -> Result<RangeInclusive<u64>, StoreError> {
        let first = match *times.start() {
            0 => 0,
            from => self.blocks_around(view, from - 1)?.0 + 1,
        };
        let last = match *times.end() {
            u64::MAX => view.height(),
            to => self.blocks_around(view, to)?.1 - 1,
        };
        Ok(first..=last)
    }

    /// Of the blocks with receipts: the last up to `time_ms`, or 0, and the first after it, or the next to come.
    fn blocks_around(&self, view: &View, time_ms: u64) -> Result<(u64, u64), StoreError> {
        let (mut before, mut after) = (0, view.height() + 1);
        for stretch in self.catalog.heights().stretches() {
            let (mut low, mut high) = (*stretch.start(), after.min(stretch.end() + 1));
            while low < high {
                let middle = low.midpoint(high);
                if self.time_of(middle)? <= time_ms {
                    (before, low) = (middle, middle + 1);
                } else {
                    (after, high) = (middle, middle);
                }
            }
        }
        Ok((before, after))
    }
}
