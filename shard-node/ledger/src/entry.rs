//! The entries that make up a state. Their canonical bytes are what the state tree hashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize, io};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::state_tree::{Entry, TreeChange};
use neurochain_shared::{
    Account, AccountKeys, Address, Amount, DecodeError, Governed, Hash, LightClient, Packet, Parameters, ShardId,
    ValidatorSet, decode, encode,
};

use crate::{Attendance, Candidacy, Channel, Cohort, Delegation, Flow, Participation, Pool, Protocol, Stop, Validator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Key {
    /// First here and in `Value`, as wallets expect when they check a proof. Absent while empty.
    Account(Address),
    Tip,
    /// Third here and in `Value`, for the same reason.
    Parameters,
    Treasury,
    /// The set that signs the next block.
    Set,
    /// The set that signed the last one.
    PreviousSet,
    Participation,
    Channel(ShardId),
    Trust(ShardId),
    /// One of our packets that a counterparty has not acknowledged.
    Packet(ShardId, u64),
    /// One of a counterparty's packets whose locks wait for a verdict.
    Hold(ShardId, u64),
    Validator(Address),
    /// The validator that first registered a consensus key. Kept for good, so none is shared.
    KeyOwner(Hash),
    /// At this height the validator leaves jail or gets unbonded stake back.
    Due(u64, Address),
    /// This and those below are absent from a version 1 state until a block carries a ready note.
    Protocol,
    Attendance,
    Candidacy(Address),
    /// The block of this shard's last restart, or of the last one accepted of a counterparty.
    Restart(ShardId),
    /// The leaf hash of the last packet from a counterparty.
    LastReceived(ShardId),
    Flow(ShardId),
    /// Absent until a vote or a lie.
    Stop(ShardId),
    /// The value voted for a parameter that `Parameters` lacks.
    Governed(Governed),
    /// Absent while its first key alone signs for an account. Wallets know its number here and in `Value`.
    AccountKeys(Address),
    /// What is delegated to this validator.
    Pool(Address),
    /// A delegator's, to a validator.
    Delegation(Address, Address),
    /// A validator's delegations that changed in the epoch with this last height.
    Cohort(Address, u64),
    /// In such a cohort, this delegator took stake out.
    Exit(Address, u64, Address),
    /// From this height on, the exits of such a cohort end.
    Release(u64, Address, u64),
    /// The last height at which a vote replaced the trusted set of a counterparty.
    TrustVote,
}

/// Large values are boxed, because most entries are accounts.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Value {
    Account(Account),
    Tip(Arc<Tip>),
    Parameters(Arc<Parameters>),
    Treasury(Treasury),
    Set(ValidatorSet),
    Participation(#[borsh(deserialize_with = "ordered_map")] Arc<BTreeMap<Address, Participation>>),
    Channel(Arc<Channel>),
    Trust(Arc<LightClient>),
    Packet(Hashed<Packet>),
    Validator(Arc<Validator>),
    KeyOwner(Address),
    Due,
    Protocol(Protocol),
    Attendance(Arc<Attendance>),
    Candidacy(Arc<Candidacy>),
    Hash(Hash),
    Flow(Arc<Flow>),
    Stop(Arc<Stop>),
    Number(u64),
    AccountKeys(Arc<AccountKeys>),
    Pool(Arc<Pool>),
    Delegation(Arc<Delegation>),
    Cohort(Arc<Cohort>),
}

/// An entry's new value, or `None` if it is gone.
pub type Change = (Key, Option<Value>);

/// The last block, or the genesis at height 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Tip {
    pub height: u64,
    pub hash: Hash,
    pub time_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Treasury {
    pub reward_pool: Amount,
    pub burned: Amount,
}

impl Key {
    /// Where in the state tree its entry lies.
    pub(crate) fn path(&self) -> Hash {
        Hash::of(&encode(self))
    }

    /// Whether a stored state keeps the entry in memory, where the rules can also go through those of its kind.
    /// What users can make in any number is read from disk, by key. Stored states rest on the answer.
    pub(crate) fn is_resident(&self) -> bool {
        !matches!(self, Self::Account(_) | Self::AccountKeys(_) | Self::Delegation(..) | Self::Cohort(..))
    }

    pub(crate) fn tree_change(&self, value: Option<&Value>) -> TreeChange {
        let key = encode(self);
        (Hash::of(&key), value.map(|value| Entry::new(&key, &encode(value))))
    }
}

pub(crate) fn decode_entry(entry: &Entry) -> Result<(Key, Value), DecodeError> {
    Ok((decode(entry.key())?, decode(entry.value())?))
}

/// What was decoded from a state's own tree.
pub(crate) fn own<T>(decoded: Result<T, DecodeError>) -> T {
    decoded.expect("the tree holds only entries that were encoded here, or decoded when they came")
}

impl Value {
    /// This entry's part in the books. Over a whole state these sum to the shard's genesis supply.
    pub(crate) fn booked(&self) -> i128 {
        let unro = |amount: Amount| i128::from(amount.0);
        match self {
            Self::Account(account) => unro(account.balance) + unro(account.locked),
            Self::Treasury(treasury) => unro(treasury.reward_pool) + unro(treasury.burned),
            Self::Validator(validator) => unro(validator.stake) + unro(validator.unbonding()),
            Self::Pool(pool) => unro(pool.fund.coins) + unro(pool.rewards),
            Self::Channel(channel) => channel.committed_total.0.wrapping_sub(channel.credited_total.0).cast_signed(),
            _ => 0,
        }
    }
}

/// Borsh alone takes a map's keys in any order, which would give one value many encodings.
pub(crate) fn ordered_map<K, V, Map>(reader: &mut impl io::Read) -> io::Result<Map>
where
    K: Ord + BorshDeserialize,
    V: BorshDeserialize,
    Map: From<BTreeMap<K, V>>,
{
    let entries = Vec::<(K, V)>::deserialize_reader(reader)?;
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        return Err(DecodeError::new("a map's keys are not in order").into());
    }
    Ok(BTreeMap::from_iter(entries).into())
}
