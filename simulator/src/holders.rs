//! Users and owners who change their keys and share their accounts, and former holders who go on signing.

use neurochain_keyring::{self as keyring, Signer, secret_at, sign_together};
use neurochain_shared::{Action, Address, Amount, Intent, Output, ProtocolVersion, SecretKey, ShardId, Transaction};

use super::world::World;

/// Few, so that a key is often kept, dropped and taken on again.
const OFFICERS: usize = 4;

impl World {
    pub fn change_keys(&mut self, shard: ShardId) {
        if self.judge.state(shard).version() < ProtocolVersion::V2 {
            return;
        }
        let (user, id) = (self.any_user(shard), self.any_node_of(shard));
        let account = self.nodes[id].owner.clone().filter(|_| self.dice.chance(40)).unwrap_or(user);
        let officers = (0..OFFICERS).map(|index| keyring::key(&format!("officer {index}")));
        let keys = self.some_of(officers.chain([account.key.clone()]).collect(), 1);
        let threshold = self.dice.within(1..=keys.len() as u64) as u8;
        let action = account.set_keys(&self.genesis.network(), threshold, &keys);
        self.submit(&account, action, Some(6));
        self.try_theft(shard, &account);
    }

    /// The present keys outbid whatever the next ones will sign under the nonces after the change.
    fn try_theft(&mut self, shard: ShardId, account: &Signer) {
        let state = self.judge.state(shard);
        let intent = account.intent(state, Action::Pay(vec![Output::new(account.address, Amount(1))]));
        let nonce = self.wallets.next_nonce(state, account.address) + self.dice.within(0..=1);
        let theft = self.sign_as_holders(Intent { nonce, fee: Amount::from_nro(1), ..intent });
        self.post(shard, vec![theft]);
    }

    /// Under enough of the sender's present keys, with the fee raised to pay for them.
    pub fn sign_as_holders(&mut self, intent: Intent) -> Transaction {
        let state = self.judge.state(intent.domain.shard);
        let (keys, parameters) = (state.account_keys(&intent.sender), *state.parameters());
        let secret = |key: Address| secret_at(key).expect("the keyring made every key");
        let signers = self.some_of(keys.keys().map(secret).collect(), keys.threshold());
        let fee = intent.fee.max(parameters.min_fee_signed(&intent.action, signers.len()));
        sign_together(&self.genesis.network(), Intent { fee, ..intent }, &signers)
    }

    fn some_of(&mut self, mut keys: Vec<SecretKey>, least: usize) -> Vec<SecretKey> {
        while keys.len() > least && self.dice.chance(70) {
            keys.remove(self.dice.index(keys.len()));
        }
        keys
    }
}
