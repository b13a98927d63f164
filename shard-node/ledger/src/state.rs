//! One shard's state after one block.

use std::collections::BTreeMap;

use std::sync::Arc;

use imbl::OrdMap;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::state_tree::{StateProof, StateTree};
use neurochain_shared::{
    Account, AccountKeys, Address, Amount, Domain, Genesis, GenesisProtocol, Governed, Hash, LightClient, Network,
    Packet, Parameters, PublicKey, Restart, ShardId, ValidatorSet, decode,
};

use crate::entry::own;
use crate::public_keys::PublicKeys;
use crate::recent::{self, Lineage};
use crate::{
    Attendance, Candidacy, Change, Channel, Flow, Key, Participation, Protocol, StateError, Stop, Tip, Treasury,
    Validator, Value,
};

/// Versions share their memory, so a clone is free and never changes.
#[derive(Clone)]
pub struct State {
    network: Network,
    shard: ShardId,
    genesis_supply: Amount,
    pub(crate) genesis_protocol: GenesisProtocol,
    pub(crate) genesis_parameters: Arc<Parameters>,
    /// The restarts of this shard that the node's operator has adopted. They are no part of the state.
    pub(crate) adopted: Arc<[Arc<Restart>]>,
    /// The resident ones.
    pub(crate) entries: OrdMap<Key, Value>,
    /// What a running block has done to the others.
    pub(crate) unsealed: OrdMap<Key, Option<Value>>,
    /// All entries.
    pub(crate) tree: StateTree,
    pub(crate) keys: Arc<PublicKeys>,
    lineage: Lineage,
}

/// Reads a resident entry whose key decides the kind of its value.
macro_rules! read {
    ($state:expr, $key:expr, $kind:ident) => {
        $state.resident(&$key).map(|value| match value {
            Value::$kind(inner) => inner,
            other => unreachable!("{:?} holds {other:?}", $key),
        })
    };
}

/// As `read`, for any entry. It gives a copy.
macro_rules! load {
    ($state:expr, $key:expr, $kind:ident) => {
        $state.entry($key).map(|value| match value {
            Value::$kind(inner) => inner,
            other => unreachable!("{:?} holds {other:?}", $key),
        })
    };
}

const ALWAYS: &str = "every state has this entry";

impl State {
    /// Builds a state in memory, and accepts it only if it hashes to `root`.
    pub fn restore(
        genesis: &Genesis,
        shard: ShardId,
        entries: impl IntoIterator<Item = (Key, Value)>,
        keys: impl IntoIterator<Item = PublicKey>,
        root: Hash,
    ) -> Result<Self, StateError> {
        let state = Self::from_entries(genesis, shard, entries);
        if state.root() != root {
            return Err(StateError::WrongRoot { found: state.root(), expected: root });
        }
        state.check_books()?;
        let offered: BTreeMap<_, _> = keys.into_iter().map(|key| (key.hash(), key)).collect();
        for (address, _) in state.accounts().filter(|(_, account)| account.nonce > 0) {
            state.keys.add(offered.get(&address.key_hash()).ok_or(StateError::KeyMissing(address))?.clone());
        }
        Ok(state)
    }

    /// A state with these entries and no keys, unchecked.
    pub fn from_entries(genesis: &Genesis, shard: ShardId, entries: impl IntoIterator<Item = (Key, Value)>) -> Self {
        let empty = Self {
            network: genesis.network(),
            shard,
            genesis_supply: genesis.shard_supply(shard),
            genesis_protocol: genesis.protocol(),
            genesis_parameters: Arc::new(genesis.spec().parameters),
            adopted: genesis.restarts_of(shard).into(),
            entries: OrdMap::new(),
            unsealed: OrdMap::new(),
            tree: StateTree::default(),
            keys: Arc::default(),
            lineage: Lineage::new(),
        };
        empty.altered(entries)
    }

    /// This state with these entries put in, unchecked.
    pub fn altered(&self, entries: impl IntoIterator<Item = (Key, Value)>) -> Self {
        let (mut state, mut changes) = (self.clone(), Vec::new());
        for (key, value) in entries {
            changes.push(key.tree_change(Some(&value)));
            state.entries.extend(key.is_resident().then_some((key, value)));
        }
        state.tree.apply(changes);
        state
    }

    /// Sums every entry. Each commit makes the same check on just the entries that it changed.
    pub fn check_books(&self) -> Result<(), StateError> {
        let booked = self.entries().map(|(_, value)| value.booked()).fold(0, i128::wrapping_add);
        match booked.wrapping_sub(self.genesis_supply.0.into()) {
            0 => Ok(()),
            surplus => Err(StateError::Unbalanced(surplus)),
        }
    }

    fn resident(&self, key: &Key) -> Option<&Value> {
        assert!(key.is_resident(), "{key:?} may be on disk");
        self.entries.get(key)
    }

    pub(crate) fn entry(&self, key: Key) -> Option<Value> {
        if key.is_resident() {
            return self.entries.get(&key).cloned();
        }
        self.unsealed.get(&key).map_or_else(|| self.sealed_entry(key), Clone::clone)
    }

    fn sealed_entry(&self, key: Key) -> Option<Value> {
        recent::entry(key, (self.lineage, self.root()), |path| {
            self.tree.get(path).map(|entry| own(decode(entry.value())))
        })
    }

    /// Leaves the tree as it is.
    pub(crate) fn set_entry(&mut self, key: Key, value: Option<Value>) {
        match value {
            _ if !key.is_resident() => _ = self.unsealed.insert(key, value),
            Some(value) => _ = self.entries.insert(key, value),
            None => _ = self.entries.remove(&key),
        }
    }

    /// Brings the tree and the keys up to the entries, which already hold `changes`.
    pub(crate) fn seal(&mut self, changes: &[Change], new_keys: &[PublicKey]) {
        self.tree.apply(changes.iter().map(|(key, value)| key.tree_change(value.as_ref())).collect());
        self.unsealed.clear();
        new_keys.iter().for_each(|key| self.keys.add(key.clone()));
    }

    pub fn root(&self) -> Hash {
        self.tree.root()
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn shard(&self) -> ShardId {
        self.shard
    }

    pub fn domain(&self) -> Domain {
        self.network.domain(self.shard)
    }

    pub fn counterparties(&self) -> impl Iterator<Item = ShardId> + use<> {
        self.network.counterparties_of(self.shard)
    }

    pub(crate) fn genesis_supply(&self) -> Amount {
        self.genesis_supply
    }

    /// Reads the whole state. The order has no meaning.
    pub fn entries(&self) -> impl Iterator<Item = (Key, Value)> + Send + use<> {
        let unsealed = self.unsealed.clone();
        let sealed = self.tree.pieces(None).flat_map(move |piece| {
            let entries = piece.page.entries().map(|entry| (own(decode::<Key>(entry.key())), entry));
            let current = entries.filter(|(key, _)| !key.is_resident() && !unsealed.contains_key(key));
            current.map(|(key, entry)| (key, own(decode(entry.value())))).collect::<Vec<_>>()
        });
        let unsealed = self.unsealed.clone().into_iter().filter_map(|(key, value)| Some((key, value?)));
        self.entries.clone().into_iter().chain(sealed).chain(unsealed)
    }

    /// Reads the whole state. A key comes twice if its `.node` account has sent too.
    pub fn public_keys(&self) -> impl Iterator<Item = PublicKey> + use<> {
        self.pieces(None).flat_map(|piece| piece.keys)
    }

    /// The chain has a key from the end of the block in which either of its accounts first sent.
    pub fn has_public_key(&self, address: &Address) -> bool {
        let has_sent = |address| matches!(self.sealed_entry(Key::Account(address)), Some(Value::Account(account)) if account.nonce > 0);
        has_sent(*address) || has_sent(if address.is_validator() { address.owner() } else { address.validator() })
    }

    pub fn public_key(&self, address: &Address) -> Option<PublicKey> {
        self.has_public_key(address).then(|| self.keys.get(&address.key_hash()))?
    }

    pub fn tip(&self) -> Tip {
        **read!(self, Key::Tip, Tip).expect(ALWAYS)
    }

    pub fn height(&self) -> u64 {
        self.tip().height
    }

    pub fn parameters(&self) -> &Parameters {
        read!(self, Key::Parameters, Parameters).expect(ALWAYS)
    }

    pub fn treasury(&self) -> Treasury {
        *read!(self, Key::Treasury, Treasury).expect(ALWAYS)
    }

    /// The set that decides the next block.
    pub fn set(&self) -> &ValidatorSet {
        read!(self, Key::Set, Set).expect(ALWAYS)
    }

    /// The set that decided the last block.
    pub fn previous_set(&self) -> &ValidatorSet {
        read!(self, Key::PreviousSet, Set).expect(ALWAYS)
    }

    pub fn participation(&self) -> &BTreeMap<Address, Participation> {
        read!(self, Key::Participation, Participation).expect(ALWAYS)
    }

    pub(crate) fn protocol(&self) -> Option<Protocol> {
        read!(self, Key::Protocol, Protocol).copied()
    }

    pub(crate) fn attendance(&self) -> Option<&Attendance> {
        read!(self, Key::Attendance, Attendance).map(AsRef::as_ref)
    }

    pub(crate) fn candidacy(&self, validator: &Address) -> Option<&Candidacy> {
        read!(self, Key::Candidacy(*validator), Candidacy).map(AsRef::as_ref)
    }

    /// The block of this shard's last restart, or of the last one that it accepted of a counterparty.
    pub fn last_restart(&self, shard: ShardId) -> Option<Tip> {
        read!(self, Key::Restart(shard), Tip).map(|tip| **tip)
    }

    /// The last block in which this shard's validators chose a counterparty's set by a vote, or 0. Whoever holds that
    /// set's keys can bring coins here that never existed, and break no rule.
    pub fn trust_vote_height(&self) -> u64 {
        read!(self, Key::TrustVote, Number).copied().unwrap_or(0)
    }

    pub(crate) fn last_received(&self, counterparty: ShardId) -> Option<Hash> {
        read!(self, Key::LastReceived(counterparty), Hash).copied()
    }

    pub fn account(&self, address: &Address) -> Account {
        load!(self, Key::Account(*address), Account).unwrap_or_default()
    }

    /// Reads the whole state. The order has no meaning.
    pub fn accounts(&self) -> impl Iterator<Item = (Address, Account)> + Send + use<> {
        self.entries().filter_map(|entry| match entry {
            (Key::Account(address), Value::Account(account)) => Some((address, account)),
            _ => None,
        })
    }

    /// Proves the account, or its absence, against [`Self::root`].
    pub fn prove_account(&self, address: &Address) -> StateProof {
        self.tree.prove(&Account::state_path(address)).expect("a state is never empty")
    }

    pub(crate) fn listed_keys(&self, address: &Address) -> Option<Arc<AccountKeys>> {
        load!(self, Key::AccountKeys(*address), AccountKeys)
    }

    pub fn prove_account_keys(&self, address: &Address) -> StateProof {
        self.tree.prove(&AccountKeys::state_path(address)).expect("a state is never empty")
    }

    pub fn prove_parameters(&self) -> StateProof {
        self.tree.prove(&Key::Parameters.path()).expect("a state is never empty")
    }

    pub fn channel(&self, counterparty: ShardId) -> Option<&Channel> {
        read!(self, Key::Channel(counterparty), Channel).map(AsRef::as_ref)
    }

    pub(crate) fn flow(&self, counterparty: ShardId) -> Option<&Flow> {
        read!(self, Key::Flow(counterparty), Flow).map(AsRef::as_ref)
    }

    pub fn stop(&self, counterparty: ShardId) -> Option<&Stop> {
        read!(self, Key::Stop(counterparty), Stop).map(AsRef::as_ref)
    }

    /// The value in force.
    pub fn governed(&self, parameter: Governed) -> u64 {
        let voted = || read!(self, Key::Governed(parameter), Number).copied();
        self.parameters().get(parameter).or_else(voted).unwrap_or(self.genesis_protocol.channel_limit_bps)
    }

    pub fn trust(&self, counterparty: ShardId) -> Option<&LightClient> {
        read!(self, Key::Trust(counterparty), Trust).map(AsRef::as_ref)
    }

    pub(crate) fn packet(&self, key: Key) -> Option<&Hashed<Packet>> {
        read!(self, key, Packet)
    }

    pub fn validator(&self, address: &Address) -> Option<&Validator> {
        read!(self, Key::Validator(*address), Validator).map(AsRef::as_ref)
    }

    /// Every registered validator, in or out of the set.
    pub fn validators(&self) -> impl Iterator<Item = (Address, &Validator)> {
        self.entries.range(Key::Validator(lowest_address())..).map_while(|entry| match entry {
            (Key::Validator(address), Value::Validator(validator)) => Some((*address, validator.as_ref())),
            _ => None,
        })
    }

    /// The validator that registered the consensus key with this hash, now or in the past.
    pub fn key_owner(&self, key_hash: &Hash) -> Option<Address> {
        read!(self, Key::KeyOwner(*key_hash), KeyOwner).copied()
    }

    /// The hash of every consensus key ever registered, with its validator.
    pub fn key_owners(&self) -> impl Iterator<Item = (Hash, Address)> {
        self.entries.range(Key::KeyOwner(Hash::default())..).map_while(|entry| match entry {
            (Key::KeyOwner(key_hash), Value::KeyOwner(owner)) => Some((*key_hash, *owner)),
            _ => None,
        })
    }

    pub(crate) fn due_at(&self, height: u64) -> Vec<Address> {
        let due = self.entries.range(Key::Due(height, lowest_address())..).map_while(|(key, _)| match key {
            Key::Due(at, address) if *at == height => Some(*address),
            _ => None,
        });
        due.collect()
    }
}

pub(crate) fn lowest_address() -> Address {
    Address::from_key_hash(Hash::default())
}
