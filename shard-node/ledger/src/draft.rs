//! A state while a block is running on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use neurochain_shared::{Account, Address, Amount, Event, PublicKey, ShardId, Transfer, Verdict};

use crate::{Channel, Key, State, Treasury, Validator, Value};

/// Every rule checks by reading and only then writes, so a refusal leaves the draft as it was.
pub(crate) struct Draft {
    /// Its entries are current. Its tree and keys stay the parent's until the block commits.
    pub state: State,
    pub height: u64,
    pub proposer: Address,
    pub touched: Vec<Key>,
    pub events: Vec<Event>,
    pub new_keys: Vec<PublicKey>,
    pub fees: Amount,
    /// What this block's packets will carry.
    pub outgoing: BTreeMap<ShardId, Outgoing>,
    /// Something happened that can change who is in the set.
    pub set_is_stale: bool,
    /// The signers in the block's record of precommits, if it has one.
    pub signers: Option<BTreeSet<Address>>,
}

#[derive(Default)]
pub(crate) struct Outgoing {
    pub verdicts: Vec<Verdict>,
    pub locks: Vec<Transfer>,
    pub lock_bytes: usize,
    pub amount: Amount,
}

impl Draft {
    pub fn new(parent: &State, proposer: Address) -> Self {
        Self {
            state: parent.clone(),
            height: parent.height() + 1,
            proposer,
            touched: Vec::new(),
            events: Vec::new(),
            new_keys: Vec::new(),
            fees: Amount::ZERO,
            outgoing: BTreeMap::new(),
            set_is_stale: false,
            signers: None,
        }
    }

    pub fn put(&mut self, key: Key, value: Value) {
        self.state.set_entry(key, Some(value));
        self.touched.push(key);
    }

    pub fn remove(&mut self, key: Key) {
        self.state.set_entry(key, None);
        self.touched.push(key);
    }

    pub fn update_account(&mut self, address: Address, change: impl FnOnce(&mut Account)) {
        let mut account = self.state.account(&address);
        change(&mut account);
        if account == Account::default() {
            self.remove(Key::Account(address));
        } else {
            self.put(Key::Account(address), Value::Account(account));
        }
    }

    pub fn pay(&mut self, address: Address, amount: Amount) {
        self.update_account(address, |account| account.balance += amount);
    }

    pub fn update_treasury(&mut self, change: impl FnOnce(&mut Treasury)) {
        let mut treasury = self.state.treasury();
        change(&mut treasury);
        self.put(Key::Treasury, Value::Treasury(treasury));
    }

    pub fn channel(&self, counterparty: ShardId) -> &Channel {
        self.state.channel(counterparty).expect("there is a channel to every other shard")
    }

    pub fn update_channel<T>(&mut self, counterparty: ShardId, change: impl FnOnce(&mut Channel) -> T) -> T {
        let mut channel = self.channel(counterparty).clone();
        let result = change(&mut channel);
        self.put(Key::Channel(counterparty), Value::Channel(Arc::new(channel)));
        result
    }

    /// Writes only the records that `change` altered.
    pub fn update_validators(&mut self, mut change: impl FnMut(Address, &mut Validator)) {
        for (address, before) in self.state.clone().validators() {
            let mut after = before.clone();
            change(address, &mut after);
            if after != *before {
                self.put(Key::Validator(address), Value::Validator(Arc::new(after)));
            }
        }
    }

    pub fn update_validator<T>(&mut self, address: Address, change: impl FnOnce(&mut Validator) -> T) -> T {
        let mut validator = self.state.validator(&address).expect("it was checked to be registered").clone();
        let result = change(&mut validator);
        self.put(Key::Validator(address), Value::Validator(Arc::new(validator)));
        result
    }
}
