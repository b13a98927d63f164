//! Answering peers within an allowance. A request is tiny and its answer may be a whole block, so
//! without one any peer could make our votes queue behind answers.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_ledger::State;
use neurochain_shared::Address;

use super::peers::Peers;
use crate::peer::PeerId;

const BYTES_PER_SECOND: u64 = 32 << 20;
/// How much of its allowance a peer may use ahead.
const BURST: Duration = Duration::from_secs(2);

/// For each validator. Anyone can make keys, so all strangers share `None`.
pub(super) type AnswerAllowances = Allowances<Option<Address>, BYTES_PER_SECOND>;

/// When what each account has used so far is paid for.
pub(super) struct Allowances<Account, const PER_SECOND: u64>(BTreeMap<Account, Duration>);

impl<Account, const PER_SECOND: u64> Default for Allowances<Account, PER_SECOND> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Account: Ord, const PER_SECOND: u64> Allowances<Account, PER_SECOND> {
    pub fn is_spent(&self, account: Account, now: Duration) -> bool {
        self.0.get(&account).is_some_and(|paid_at| *paid_at > now + BURST)
    }

    pub fn charge(&mut self, account: Account, amount: usize, now: Duration) {
        self.0.retain(|_, paid_at| *paid_at > now);
        *self.0.entry(account).or_insert(now) += Duration::from_nanos(amount as u64 * 1_000_000_000 / PER_SECOND);
    }
}

/// A validator, and the number of one of the peers that speak for it.
pub(super) type Place = (Address, usize);

/// Numbers the peers that speak for each validator. So one of them cannot use up another's allowance, and a new key
/// earns no new one.
#[derive(Default)]
pub(super) struct Places(BTreeMap<Address, Vec<PeerId>>);

impl Places {
    /// The peer's own, or else the first that is free.
    pub fn of(&mut self, state: &State, peers: &Peers, peer: PeerId, validator: Address) -> Place {
        if !self.0.contains_key(&validator) {
            self.0.retain(|known, _| state.validator(known).is_some());
        }
        let holders = self.0.entry(validator).or_default();
        let free = || holders.iter().position(|holder| !peers.speaks_for(state, *holder, &validator));
        let number = holders.iter().position(|holder| *holder == peer).or_else(free).unwrap_or(holders.len());
        holders.resize(holders.len().max(number + 1), peer);
        holders[number] = peer;
        (validator, number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_is_the_askers_own_and_refills() {
        let (mut allowances, start) = (AnswerAllowances::default(), Duration::ZERO);
        allowances.charge(None, 3 * BYTES_PER_SECOND as usize, start);
        assert!(allowances.is_spent(None, start));
        assert!(!allowances.is_spent(Some(Address::from_key_hash(Default::default())), start));
        assert!(!allowances.is_spent(None, Duration::from_secs(1)));
    }
}
