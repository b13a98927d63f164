//! Running one transaction: the checks that every action shares, payments, and fees.

use std::collections::BTreeMap;

use neurochain_shared::{
    Account, Action, Amount, Event, Output, RewardKind, ShardId, Transaction, Transfer, encoded_len, reserve_fee,
};

use crate::draft::Draft;
use crate::verified::Signed;
use crate::{Key, State, TransactionError, Value};

impl State {
    /// The checks that hold for any of the sender's next nonces and that verify no signature:
    /// shard, network, a nonce not yet used, the signers, the fee and the last valid height. Gives the sender's account.
    pub fn check_admissible(&self, transaction: &Transaction) -> Result<Account, TransactionError> {
        let (sender, here) = (transaction.sender, self.shard());
        // The network first: another network may count its shards differently.
        transaction.domain.require(self.network().domain(transaction.domain.shard))?;
        let home = sender.shard(self.network().shards);
        if home != here {
            return Err(TransactionError::WrongShard { sender, home, here });
        }
        transaction.domain.require(self.domain())?;
        let account = self.account(&sender);
        if transaction.nonce < account.nonce {
            return Err(TransactionError::NonceUsed { nonce: transaction.nonce, next: account.nonce });
        }
        self.check_signers(transaction)?;
        let minimum = self.parameters().min_fee_of(transaction);
        if transaction.fee < minimum {
            return Err(TransactionError::FeeTooLow { fee: transaction.fee, minimum });
        }
        let height = self.height() + 1;
        match transaction.last_valid_height {
            Some(last_valid_height) if last_valid_height < height => {
                Err(TransactionError::Expired { last_valid_height, height })
            }
            _ => Ok(account),
        }
    }

    /// Whether the action's own rules allow it now, apart from its cost.
    pub fn check_action(&self, transaction: &Transaction) -> Result<(), TransactionError> {
        let (needed, in_force) = (transaction.action.since(), self.version());
        if needed > in_force {
            return Err(TransactionError::TooEarly { needed, in_force });
        }
        match &transaction.action {
            Action::Pay(_) | Action::SetKeys(_) => Ok(()),
            Action::Report(evidence) => Ok(self.check_evidence(evidence)?),
            Action::Delegation(action) => self.check_delegation(transaction.sender, action),
            action => self.check_staking(transaction.sender, action),
        }
    }
}

impl Draft {
    pub(crate) fn apply(&mut self, transaction: &Transaction, signed: Signed) -> Result<(), TransactionError> {
        let (sender, nonce, fee) = (transaction.sender, transaction.nonce, transaction.fee);
        let account = self.state.check_admissible(transaction)?;
        if nonce > account.nonce {
            return Err(TransactionError::NonceAhead { nonce, next: account.nonce });
        }
        if transaction.cost() > account.balance.into() {
            return Err(TransactionError::InsufficientBalance {
                needed: transaction.cost(),
                available: account.balance,
            });
        }
        let transfers = self.route(transaction)?;
        self.state.check_signature(transaction, signed)?;
        self.state.check_action(transaction)?;

        let charged = Account { nonce: nonce + 1, balance: account.balance - fee, ..account };
        self.put(Key::Account(sender), Value::Account(charged));
        self.fees += fee;
        if nonce == 0 {
            self.new_keys.extend(transaction.public_key().cloned());
        }
        self.events.push(Event::Included { transaction: transaction.id(), sender, nonce, fee });
        match &transaction.action {
            Action::Pay(_) => self.send(transfers, fee),
            Action::Report(evidence) => self.slash(evidence, sender),
            Action::SetKeys(new) => self.set_keys(sender, new),
            Action::Delegation(action) => self.apply_delegation(sender, action),
            action => self.apply_staking(sender, action),
        }
        Ok(())
    }

    /// Pairs each output with its shard, if this block's packets have room for them all.
    fn route(&self, transaction: &Transaction) -> Result<Vec<(ShardId, Transfer)>, TransactionError> {
        let mut transfers = Vec::new();
        let mut bytes_by_counterparty = BTreeMap::new();
        for (output, Output { to, amount, memo }) in (0..).zip(transaction.action.outputs().iter().cloned()) {
            let transfer =
                Transfer { transaction: transaction.id(), output, from: transaction.sender, to, amount, memo };
            let shard = to.shard(self.state.network().shards);
            if shard != self.state.shard() {
                *bytes_by_counterparty.entry(shard).or_insert(0) += encoded_len(&transfer);
            }
            transfers.push((shard, transfer));
        }
        let fits =
            bytes_by_counterparty.into_iter().all(|(counterparty, bytes)| self.has_room_for_locks(counterparty, bytes));
        fits.then_some(transfers).ok_or(TransactionError::NoRoom)
    }

    fn send(&mut self, transfers: Vec<(ShardId, Transfer)>, fee: Amount) {
        let here = self.state.shard();
        let across = transfers.iter().filter(|(shard, _)| *shard != here).map(|(_, transfer)| transfer.amount).sum();
        let pays_reserve_fee = reserve_fee(across) <= fee.into();
        for (shard, transfer) in transfers {
            if shard != here {
                self.lock(shard, transfer, pays_reserve_fee);
                continue;
            }
            self.update_account(transfer.from, |sender| sender.balance -= transfer.amount);
            self.pay(transfer.to, transfer.amount);
            self.events.push(Event::Paid(transfer));
        }
    }

    /// Splits the block's fees. What rounding leaves is burned.
    pub(crate) fn split_fees(&mut self) {
        let fees = std::mem::take(&mut self.fees);
        if fees == Amount::ZERO {
            return;
        }
        let to_proposer = fees.basis_points(self.state.parameters().fee_proposer_bps);
        #[cfg(feature = "trial-version")]
        let to_proposer = if self.state.version() == crate::version::TRIAL { Amount::ZERO } else { to_proposer };
        let to_pool = fees.basis_points(self.state.parameters().fee_reward_pool_bps);
        self.reward(self.proposer, to_proposer, RewardKind::Fees);
        self.update_treasury(|treasury| {
            treasury.reward_pool += to_pool;
            treasury.burned += fees - to_proposer - to_pool;
        });
    }
}
