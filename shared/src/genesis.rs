//! The genesis: one description of all shards, whose hash names the network.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::BorshSerialize;
use serde::{Deserialize, Serialize};

use crate::encoding::tagged;
use crate::limits::{MAX_SHARDS, MAX_SUPPLY};
use crate::parameters::{MAX_BLOCKS, within};
use crate::stand_in::StandIn;
use crate::{
    Address, Amount, Governed, Hash, Member, MlDsa65, Network, NetworkFacts, ParameterError, Parameters,
    ProtocolVersion, PublicKey, Restart, RestartError, ShardId, Total, ValidatorSet,
};

const MAX_NAME_BYTES: usize = 64;
const DEFAULT_ABSENCE_BLOCKS: u64 = 1_000;
const MIN_ABSENCE_BLOCKS: u64 = 10;
/// Starts the address of [`GenesisProtocol::seal`]. No key's hash does.
const SEAL_PREFIX: &[u8; 12] = b"neuro-rules|";

/// A genesis as written. The order of its lists does not matter, and addresses decide the shards.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GenesisSpec {
    pub name: String,
    pub shards: u32,
    pub parameters: Parameters,
    /// What each shard's reward pool starts with.
    pub reward_pool: Amount,
    pub validators: Vec<GenesisValidator>,
    pub accounts: Vec<GenesisAccount>,
    /// `None` for a network that starts at version 1.
    #[borsh(skip)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<GenesisProtocol>,
}

/// The version at which a network starts, and the parameters that version 1 does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GenesisProtocol {
    pub version: ProtocolVersion,
    /// A validator that misses this many blocks in a row loses its seat.
    pub absence_blocks: u64,
    /// The part of the network's supply that a shard takes from all others in a day, in equal shares.
    pub channel_limit_bps: u64,
}

impl Default for GenesisProtocol {
    fn default() -> Self {
        Self { version: ProtocolVersion::NEWEST, absence_blocks: DEFAULT_ABSENCE_BLOCKS, channel_limit_bps: 500 }
    }
}

impl GenesisProtocol {
    /// An empty account whose address is a hash of these values. Through it the genesis hash covers them, and
    /// wallets in other languages keep one way to work that hash out, whatever later versions add.
    fn seal(&self) -> GenesisAccount {
        let mut hash = Hash::of(&tagged("neuro-rules|", self));
        hash.0[..SEAL_PREFIX.len()].copy_from_slice(SEAL_PREFIX);
        GenesisAccount { address: Address::from_key_hash(hash), balance: Amount::ZERO }
    }

    fn check(&self) -> Result<(), GenesisError> {
        if !(ProtocolVersion::V2..=ProtocolVersion::NEWEST).contains(&self.version) {
            return Err(GenesisError::Version(self.version));
        }
        Governed::ChannelLimit.check(self.channel_limit_bps)?;
        Ok(within("absence_blocks", self.absence_blocks, MIN_ABSENCE_BLOCKS..=MAX_BLOCKS)?)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GenesisValidator {
    pub address: Address,
    pub stake: Amount,
    pub consensus_key: PublicKey,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GenesisAccount {
    pub address: Address,
    pub balance: Amount,
}

/// A genesis that has passed every check, and the restarts adopted since: all that is trusted without proof.
#[derive(Clone, Debug)]
pub struct Genesis {
    spec: Arc<GenesisSpec>,
    network: Network,
    sets: Vec<ValidatorSet>,
    shard_supplies: Vec<Amount>,
    restarts: Vec<Arc<Restart>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GenesisError {
    #[error("the network's name must have 1 to {MAX_NAME_BYTES} bytes and no control characters")]
    Name,
    #[error("a network has 1 to {MAX_SHARDS} shards, not {0}")]
    Shards(u32),
    #[error("it starts at protocol version {0}, and `protocol` takes versions 2 to {newest} in this release", newest = ProtocolVersion::NEWEST)]
    Version(ProtocolVersion),
    #[error(transparent)]
    Parameter(#[from] ParameterError),
    #[error("the supply of {0} is above the limit of {limit}", limit = Amount(MAX_SUPPLY))]
    TooMuchSupply(Total),
    #[error("the account {0} is listed twice")]
    RepeatedAccount(Address),
    #[error("the validator {0} is listed twice")]
    RepeatedValidator(Address),
    #[error("the consensus key of {0} is also another validator's")]
    RepeatedKey(Address),
    #[error("the validator address {0} does not end in \".node\"")]
    NotAValidatorAddress(Address),
    #[error("{address} stakes {stake}, and min_stake is {min_stake}")]
    TooLittleStake { address: Address, stake: Amount, min_stake: Amount },
    #[error("shard {0} has no validators")]
    NoValidators(ShardId),
    #[error("shard {shard} has {count} validators, and max_validators is {limit}")]
    TooManyValidators { shard: ShardId, count: usize, limit: u64 },
}

impl Genesis {
    pub fn new(mut spec: GenesisSpec) -> Result<Self, GenesisError> {
        spec.accounts.retain(|account| !account.is_seal());
        spec.accounts.extend(spec.protocol.as_ref().map(GenesisProtocol::seal));
        spec.validators.sort_by_key(|validator| validator.address);
        spec.accounts.sort_by_key(|account| account.address);
        spec.check()?;

        let mut shard_supplies = vec![spec.reward_pool; spec.shards as usize];
        for (address, amount) in spec.holdings() {
            shard_supplies[address.shard(spec.shards) as usize] += amount;
        }
        let sets = (0..spec.shards).map(|shard| spec.validator_set(shard)).collect::<Result<_, _>>()?;
        let network = Network(NetworkFacts {
            genesis_hash: Hash::of(&tagged("neuro-genesis|", &spec)),
            shards: spec.shards,
            supply: shard_supplies.iter().copied().sum(),
            scheme: &MlDsa65,
        });
        Ok(Self { spec: Arc::new(spec), network, sets, shard_supplies, restarts: Vec::new() })
    }

    /// A network for simulations and tests, whose signatures are cheap and anyone can forge. Its hash is one that
    /// no real genesis has, so nothing that it signs or stores counts anywhere else. No file or setting leads here.
    pub fn simulated(spec: GenesisSpec) -> Result<Self, GenesisError> {
        let real = Self::new(spec)?;
        let facts = NetworkFacts { genesis_hash: StandIn::mark(real.hash()), scheme: &StandIn, ..*real.network };
        Ok(Self { network: Network(facts), ..real })
    }

    /// With its lists ordered by the addresses' bytes.
    pub fn spec(&self) -> &GenesisSpec {
        &self.spec
    }

    pub fn hash(&self) -> Hash {
        self.network.genesis_hash
    }

    pub fn network(&self) -> Network {
        self.network
    }

    /// A network that starts at version 1 has the defaults, with an epoch for `absence_blocks` if that is shorter.
    pub fn protocol(&self) -> GenesisProtocol {
        let absence_blocks = self.spec.parameters.epoch_blocks.clamp(MIN_ABSENCE_BLOCKS, DEFAULT_ABSENCE_BLOCKS);
        self.spec.protocol.unwrap_or(GenesisProtocol {
            version: ProtocolVersion::V1,
            absence_blocks,
            ..Default::default()
        })
    }

    /// Trusts a restart from now on. Adopting one again changes nothing.
    pub fn adopt(&mut self, restart: Restart) -> Result<(), RestartError> {
        let shard = restart.domain.shard;
        restart.domain.require(self.network.domain(shard))?;
        if shard >= self.spec.shards {
            return Err(RestartError::WrongShard(shard));
        }
        restart.check()?;
        for ours in self.restarts_of(shard) {
            if ours.hash() == restart.hash() {
                return Ok(());
            }
            if ours.supersedes(&restart.block.header) || restart.supersedes(&ours.block.header) {
                return Err(RestartError::Rival { ours: ours.hash(), theirs: restart.hash() });
            }
        }
        self.restarts.push(Arc::new(restart));
        self.restarts.sort_by_key(|restart| restart.height());
        Ok(())
    }

    /// The adopted restarts of one shard, oldest first.
    pub fn restarts_of(&self, shard: ShardId) -> Vec<Arc<Restart>> {
        self.restarts.iter().filter(|restart| restart.domain.shard == shard).cloned().collect()
    }

    pub fn validator_set(&self, shard: ShardId) -> Option<&ValidatorSet> {
        self.sets.get(shard as usize)
    }

    /// The coins that start on one shard.
    pub fn shard_supply(&self, shard: ShardId) -> Amount {
        self.shard_supplies.get(shard as usize).copied().unwrap_or_default()
    }

    pub fn accounts_of(&self, shard: ShardId) -> impl Iterator<Item = &GenesisAccount> {
        let accounts = self.spec.accounts.iter().filter(|account| !account.is_seal());
        accounts.filter(move |account| account.address.shard(self.spec.shards) == shard)
    }
}

impl GenesisAccount {
    fn is_seal(&self) -> bool {
        self.balance == Amount::ZERO && self.address.key_hash().0.starts_with(SEAL_PREFIX)
    }
}

impl GenesisSpec {
    fn holdings(&self) -> impl Iterator<Item = (Address, Amount)> {
        let stakes = self.validators.iter().map(|validator| (validator.address, validator.stake));
        stakes.chain(self.accounts.iter().map(|account| (account.address, account.balance)))
    }

    /// Expects the lists in order.
    fn check(&self) -> Result<(), GenesisError> {
        if !(1..=MAX_NAME_BYTES).contains(&self.name.len()) || self.name.contains(char::is_control) {
            return Err(GenesisError::Name);
        }
        if !(1..=MAX_SHARDS).contains(&self.shards) {
            return Err(GenesisError::Shards(self.shards));
        }
        self.parameters.check()?;
        self.protocol.iter().try_for_each(GenesisProtocol::check)?;
        let pools = (0..self.shards).map(|_| self.reward_pool);
        let supply: Total = self.holdings().map(|(_, amount)| amount).chain(pools).sum();
        if supply > Amount(MAX_SUPPLY).into() {
            return Err(GenesisError::TooMuchSupply(supply));
        }
        if let Some(pair) = self.accounts.windows(2).find(|pair| pair[0].address == pair[1].address) {
            return Err(GenesisError::RepeatedAccount(pair[0].address));
        }
        let min_stake = self.parameters.min_stake;
        let (mut addresses, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for &GenesisValidator { address, stake, ref consensus_key } in &self.validators {
            if !address.is_validator() {
                return Err(GenesisError::NotAValidatorAddress(address));
            }
            if !addresses.insert(address) {
                return Err(GenesisError::RepeatedValidator(address));
            }
            if !keys.insert(consensus_key.hash()) {
                return Err(GenesisError::RepeatedKey(address));
            }
            if stake < min_stake {
                return Err(GenesisError::TooLittleStake { address, stake, min_stake });
            }
        }
        Ok(())
    }

    fn validator_set(&self, shard: ShardId) -> Result<ValidatorSet, GenesisError> {
        let members: Vec<_> = (self.validators.iter())
            .filter(|validator| validator.address.shard(self.shards) == shard)
            .map(|entry| Member { address: entry.address, key: entry.consensus_key.clone(), power: entry.stake.0 })
            .collect();
        let (count, limit) = (members.len(), self.parameters.max_validators);
        if count as u64 > limit {
            return Err(GenesisError::TooManyValidators { shard, count, limit });
        }
        // Size, repeats and power are checked, so only an empty list is left to refuse.
        ValidatorSet::new(0, false, members).map_err(|_| GenesisError::NoValidators(shard))
    }
}
