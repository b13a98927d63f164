//! The genesis: one description of all shards, whose hash names the network.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::BorshSerialize;
use serde::{Deserialize, Serialize};

use crate::encoding::tagged;
use crate::limits::{MAX_SHARDS, MAX_SUPPLY};
use crate::stand_in::StandIn;
use crate::{
    Address, Amount, Hash, Member, MlDsa65, Network, NetworkFacts, ParameterError, Parameters, PublicKey, ShardId,
    Total, ValidatorSet,
};

const MAX_NAME_BYTES: usize = 64;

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

/// A genesis that has passed every check.
#[derive(Clone, Debug)]
pub struct Genesis {
    spec: Arc<GenesisSpec>,
    network: Network,
    sets: Vec<ValidatorSet>,
    shard_supplies: Vec<Amount>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GenesisError {
    #[error("the network's name must have 1 to {MAX_NAME_BYTES} bytes and no control characters")]
    Name,
    #[error("a network has 1 to {MAX_SHARDS} shards, not {0}")]
    Shards(u32),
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
        Ok(Self { spec: Arc::new(spec), network, sets, shard_supplies })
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

    pub fn validator_set(&self, shard: ShardId) -> Option<&ValidatorSet> {
        self.sets.get(shard as usize)
    }

    /// The coins that start on one shard.
    pub fn shard_supply(&self, shard: ShardId) -> Amount {
        self.shard_supplies.get(shard as usize).copied().unwrap_or_default()
    }

    pub fn accounts_of(&self, shard: ShardId) -> impl Iterator<Item = &GenesisAccount> {
        self.spec.accounts.iter().filter(move |account| account.address.shard(self.spec.shards) == shard)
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
