//! Coins that are owned in shares, so that one subtraction spreads a slash over all owners.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::Amount;

/// Nothing but a purchase adds coins, so a share is never worth more than one uNRO. No rounding can then cost more
/// than that, and nobody can drive the price up under a buyer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Fund {
    pub coins: Amount,
    pub shares: u64,
}

impl Fund {
    /// Rounded down.
    pub fn value(&self, shares: u64) -> Amount {
        if shares == 0 { Amount::ZERO } else { self.coins.share(shares, self.shares) }
    }

    /// The fewest shares that are worth `amount`, or all of them.
    pub fn shares_worth(&self, amount: Amount) -> u64 {
        if amount > self.coins {
            return self.shares;
        }
        (u128::from(amount.0) * u128::from(self.shares)).div_ceil(self.coins.0.max(1).into()) as u64
    }

    /// What `amount` buys. `None` if slashes have left the shares worth nothing, or too little to count more of them.
    pub fn quote(&self, amount: Amount) -> Option<u64> {
        if self.shares == 0 {
            return Some(amount.0);
        }
        let shares = (u128::from(amount.0) * u128::from(self.shares)).checked_div(self.coins.0.into())?;
        u64::try_from(shares).ok().filter(|shares| self.shares.checked_add(*shares).is_some())
    }

    pub fn buy(&mut self, amount: Amount) -> u64 {
        let shares = self.quote(amount).expect("the purchase was checked");
        self.coins += amount;
        self.shares += shares;
        shares
    }

    pub fn sell(&mut self, shares: u64) -> Amount {
        let amount = self.value(shares);
        self.coins -= amount;
        self.shares -= shares;
        amount
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::limits::MAX_SUPPLY;
    use proptest::prelude::*;

    use super::*;

    fn size() -> impl Strategy<Value = u64> {
        prop_oneof![1..20u64, 1..1_000_000_000u64, 1..MAX_SUPPLY / 64]
    }

    proptest! {
        #[test]
        fn a_trade_costs_the_trader_under_one_unro_and_the_others_nothing(steps in prop::collection::vec((0..3u8, size()), 1..60)) {
            let mut fund = Fund::default();
            for (step, size) in steps {
                let before = fund;
                match step {
                    0 if fund.quote(Amount(size)).is_some() => {
                        let shares = fund.buy(Amount(size));
                        prop_assert!((size - 1..=size).contains(&fund.value(shares).0));
                        prop_assert!(fund.value(before.shares) >= before.coins);
                    }
                    1 => {
                        let paid = fund.sell(fund.shares_worth(Amount(size)));
                        prop_assert_eq!(paid, before.coins.min(Amount(size)));
                        prop_assert!(fund.coins >= before.value(fund.shares));
                    }
                    _ => fund.coins = fund.coins.saturating_sub(Amount(size)),
                }
                prop_assert!(fund.coins.0 <= fund.shares);
            }
        }
    }
}
