//! Counting every coin of a network from its accounts, apart from each shard's running totals.

use neurochain_shared::Total;

use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Audit {
    /// Every coin is accounted for, each pool agrees with its delegations, and no channel has credited more than was
    /// committed.
    pub ok: bool,
    pub genesis_supply: Total,
    /// Balances, locks, stakes, delegations, reward pools, burned coins and what is in flight.
    pub accounted: Total,
    /// Committed by a source and not yet credited.
    pub in_flight: Total,
}

impl Audit {
    /// `states` has one state for each shard, in order.
    pub fn of(states: &[&State]) -> Self {
        let genesis_supply = states[0].network().supply.into();
        let (mut accounted, mut in_flight, mut is_faulty) = (Total(0), Total(0), false);
        for state in states {
            let accounts = state.accounts().flat_map(|(_, account)| [account.balance, account.locked]);
            let stakes = state.validators().flat_map(|(_, validator)| [validator.stake, validator.unbonding()]);
            accounted += accounts.chain(stakes).chain([state.treasury().reward_pool, state.treasury().burned]).sum();
            match state.audit_pools() {
                Some(delegated) => accounted += delegated,
                None => is_faulty = true,
            }
            for outward in state.channel_summaries() {
                let inward =
                    states[outward.counterparty as usize].channel(state.shard()).expect("channels come in pairs");
                match outward.committed_total.0.checked_sub(inward.credited_total.0) {
                    Some(unpaid) => in_flight += Total(unpaid),
                    None => is_faulty = true,
                }
            }
        }
        accounted += in_flight;
        Self { ok: accounted == genesis_supply && !is_faulty, genesis_supply, accounted, in_flight }
    }
}
