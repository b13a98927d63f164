//! No account is charged without enough of the keys that it has at that very transaction.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::{Committed, State};
use neurochain_shared::{Action, Address, Signatures};

use super::Judge;
use crate::report::{Checked, require};

fn keys_in(state: &State, account: &Address) -> (usize, BTreeSet<Address>) {
    let keys = state.account_keys(account);
    (keys.threshold(), keys.keys().collect())
}

impl Judge {
    pub(super) fn check_spenders(&mut self, Committed { block, parent, state, .. }: &Committed) -> Checked {
        let mut held = BTreeMap::new();
        for transaction in &block.body.transactions {
            let (id, sender, signers) =
                (transaction.id(), transaction.sender, BTreeSet::from_iter(transaction.signers()));
            let (threshold, keys) = held.entry(sender).or_insert_with(|| keys_in(parent, &sender));
            let may_spend = signers.is_subset(keys) && signers.len() >= *threshold;
            require!(Books, may_spend, "{id} is signed by {signers:?}, and {sender} takes {threshold} of {keys:?}");
            self.tally.shared_transactions += u64::from(matches!(transaction.signatures(), Signatures::Listed(_)));
            if let Action::SetKeys(new) = &transaction.action {
                (*threshold, *keys) = (new.threshold.into(), new.proofs.iter().map(|by| by.key.address()).collect());
                self.tally.key_changes += 1;
            }
        }
        for (account, keys) in held {
            require!(Books, keys_in(state, &account) == keys, "{account} does not have the keys that it has set");
        }
        Ok(())
    }
}
