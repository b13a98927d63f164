//! The end of the time for which stake that has left a validator still answers for it.

use neurochain_shared::{Address, Amount, Event};

use super::record::Route;
use crate::draft::Draft;
use crate::state::lowest_address;
use crate::{Key, State};

/// A block ends this many exits, and then finishes the delegation that it is at. The rest wait, oldest first.
pub const RELEASES_PER_BLOCK: usize = 256;

impl State {
    fn first_key_from(&self, key: Key) -> Option<Key> {
        self.entries.range(key..).next().map(|(key, _)| *key)
    }
}

impl Draft {
    pub(crate) fn release_delegations(&mut self) {
        let mut work = 0;
        while work < RELEASES_PER_BLOCK
            && let Some(due @ Key::Release(height, validator, epoch_end)) =
                self.state.first_key_from(Key::Release(0, lowest_address(), 0))
            && height <= self.height
        {
            work += match self.state.first_key_from(Key::Exit(validator, epoch_end, lowest_address())) {
                Some(exit @ Key::Exit(pool, cohort, delegator)) if (pool, cohort) == (validator, epoch_end) => {
                    self.remove(exit);
                    self.end_exits(delegator, validator, epoch_end)
                }
                _ => {
                    self.remove(due);
                    1
                }
            };
        }
    }

    /// Returns how many there were.
    fn end_exits(&mut self, delegator: Address, validator: Address, epoch_end: u64) -> usize {
        let (count, moves) = self.update_delegation(delegator, validator, |delegation, pool| {
            let ended: Vec<_> = delegation.exits.extract_if(.., |exit| exit.epoch_end == epoch_end).collect();
            let mut moves = Vec::new();
            for exit in &ended {
                match exit.route {
                    Route::Unbonding { shares } => delegation.unbonded += shares,
                    Route::Moved { to, worth, pledged, liability } => {
                        moves.push((to, pledged, worth.saturating_sub(pool.moved.sell(liability))));
                    }
                }
            }
            (ended.len(), moves)
        });
        self.pay_unbonded(delegator, validator);
        for (to, pledged, slashed) in moves {
            self.end_pledge(delegator, to, pledged, slashed);
            self.pay_unbonded(delegator, to);
        }
        count
    }

    /// `slashed` is what the moved stake owes for its old validator. That much unbonds, and is then burned.
    fn end_pledge(&mut self, delegator: Address, validator: Address, pledged: u64, slashed: Amount) {
        let epoch_end = self.epoch_end();
        self.update_delegation(delegator, validator, |delegation, pool| {
            delegation.pledged -= pledged;
            delegation.forfeited += pool.fund.shares_worth(slashed).min(pledged);
            let uncovered = delegation.forfeited.saturating_sub(delegation.shares() - delegation.staying);
            if uncovered > 0 {
                delegation.unbond(uncovered, epoch_end);
            }
        });
    }

    fn pay_unbonded(&mut self, delegator: Address, validator: Address) {
        if self.state.delegation(delegator, validator).is_none_or(|(delegation, _)| delegation.unbonded == 0) {
            return;
        }
        let (burned, amount) = self.update_delegation(delegator, validator, |delegation, pool| {
            let lost = delegation.forfeited.min(delegation.unbonded);
            let paid = delegation.free().min(delegation.unbonded - lost);
            delegation.forfeited -= lost;
            delegation.unbonded -= lost + paid;
            (pool.fund.sell(lost), pool.fund.sell(paid))
        });
        if burned > Amount::ZERO {
            self.update_treasury(|treasury| treasury.burned += burned);
            self.events.push(Event::Forfeited { delegator, validator, amount: burned });
        }
        if amount > Amount::ZERO {
            self.pay(delegator, amount);
            self.events.push(Event::Undelegated { delegator, validator, amount });
        }
    }
}
