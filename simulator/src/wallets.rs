//! Users who pay, send again until a block has their transaction, and ask how it went.

use std::collections::BTreeMap;

use neurochain_keyring::Signer;
use neurochain_ledger::State;
use neurochain_shared::{Action, Address, Amount, Hash, Intent, Output, ShardId, Transaction};

use super::agenda::Event;
use super::node::{Halt, Input, NodeId};
use super::plan::{Plan, USERS_PER_SHARD};
use super::report::Checked;
use super::world::World;

pub struct Wallets {
    /// By shard.
    users: Vec<Vec<Signer>>,
    /// Each sender's transactions that no block has, in nonce order. No queue is empty.
    waiting: BTreeMap<Address, Vec<Transaction>>,
    sent: Vec<(ShardId, Hash)>,
}

impl Wallets {
    pub fn new(plan: &Plan) -> Self {
        let users_of = |shard| (0..USERS_PER_SHARD).map(|index| plan.user(shard, index)).collect();
        let users = (0..plan.shards.len() as ShardId).map(users_of).collect();
        Self { users, waiting: BTreeMap::new(), sent: Vec::new() }
    }

    pub fn first_user(&self, shard: ShardId) -> Address {
        self.users[shard as usize][0].address
    }

    pub fn next_nonce(&self, state: &State, sender: Address) -> u64 {
        let last = self.waiting.get(&sender).and_then(|queue| queue.last());
        last.map_or(0, |last| last.nonce + 1).max(state.account(&sender).nonce)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Transaction> {
        self.waiting.values().flatten()
    }
}

impl World {
    pub fn any_user(&mut self, shard: ShardId) -> Signer {
        self.dice.pick(&self.wallets.users[shard as usize])
    }

    /// Some transaction that a wallet has sent, with its shard.
    pub fn any_sent(&mut self) -> Option<(ShardId, Hash)> {
        (!self.wallets.sent.is_empty()).then(|| self.dice.pick(&self.wallets.sent))
    }

    pub fn pay(&mut self) {
        self.agenda.after(self.dice.millis(0..=self.plan.payment_gap_ms), Event::Pay);
        let outputs = (0..self.dice.within(1..=3)).map(|_| {
            let destination = self.any_shard();
            Output::new(self.any_user(destination).address, Amount(self.dice.within(1..=1_000_000_000)))
        });
        let (outputs, source) = (outputs.collect(), self.any_shard());
        let (sender, valid_blocks) = (self.any_user(source), self.dice.pick(&[None, None, None, Some(2)]));
        self.submit(&sender, Action::Pay(outputs), valid_blocks);
        if self.plan.restakes && self.dice.chance(10) {
            self.change_keys(source);
        }
    }

    /// Signs the sender's next transaction, sends it to some node, and returns its id.
    pub fn submit(&mut self, sender: &Signer, action: Action, valid_blocks: Option<u64>) -> Hash {
        self.submit_with_tip(sender, action, valid_blocks, Amount::ZERO)
    }

    pub fn submit_with_tip(&mut self, sender: &Signer, action: Action, valid_blocks: Option<u64>, tip: Amount) -> Hash {
        let shard = sender.address.shard(self.genesis.network().shards);
        let state = self.judge.state(shard);
        let (intent, nonce) = (sender.intent(state, action), self.wallets.next_nonce(state, sender.address));
        let last_valid_height = valid_blocks.map(|blocks| state.height() + blocks);
        let mut transaction =
            self.sign_as_holders(Intent { nonce, last_valid_height, fee: intent.fee + tip, ..intent });
        if self.judge.state(shard).public_key(&sender.address).is_some() {
            transaction = transaction.without_key();
        }
        let id = transaction.id();
        self.wallets.waiting.entry(sender.address).or_default().push(transaction.clone());
        self.wallets.sent.push((shard, id));
        self.post(shard, vec![transaction]);
        id
    }

    pub fn post(&mut self, shard: ShardId, transactions: Vec<Transaction>) {
        let id = self.any_node_of(shard);
        let delay = self.links.weather[shard as usize].delay(&mut self.dice);
        self.agenda.after(delay, Event::Input(id, Input::Transactions(transactions)));
    }

    pub fn tend_wallets(&mut self) -> Checked {
        for (sender, mut queue) in std::mem::take(&mut self.wallets.waiting) {
            let shard = queue[0].domain.shard;
            let state = self.judge.state(shard);
            queue.retain(|transaction| transaction.nonce >= state.account(&sender).nonce);
            // Those behind one that has expired, pays too little, or has lost its key or its coins are given up too,
            // though a node may still hold them.
            let is_live = |next: &Transaction| {
                next.last_valid_height.is_none_or(|last| last > state.height())
                    && next.fee >= state.parameters().min_fee_of(next)
                    && next.cost() <= state.account(&sender).balance.into()
                    && state.check_signers(next).is_ok()
            };
            if queue.first().is_some_and(is_live) {
                if self.dice.chance(30) {
                    self.post(shard, queue.clone());
                }
                self.wallets.waiting.insert(sender, queue);
            }
        }
        let Some((shard, transaction)) = self.any_sent() else { return Ok(()) };
        let id = self.any_node_of(shard);
        let outcome = self.ask(id, transaction);
        self.survive(id, outcome)
    }

    fn ask(&mut self, id: NodeId, transaction: Hash) -> Result<(), Halt> {
        let Some(process) = &self.nodes[id].process else { return Ok(()) };
        let view = process.store.archive.view();
        let status = process.store.history.transaction(&view, transaction)?.map(|located| located.status);
        Ok(self.judge.told(id, view.height(), transaction, status)?)
    }
}
