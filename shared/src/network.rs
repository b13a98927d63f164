//! What ties a signature to one shard of one network.

use std::ops::Deref;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::limits::Limits;
use crate::{Amount, Hash, Scheme, ShardId};

/// What checking a message needs to know of a network. Only a [`crate::Genesis`] makes one, and it is read-only:
///
/// ```compile_fail,E0594
/// fn weaken(mut real: neurochain_shared::Network, simulated: neurochain_shared::Network) {
///     real.scheme = simulated.scheme;
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Network(pub(crate) NetworkFacts);

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NetworkFacts {
    pub genesis_hash: Hash,
    pub shards: u32,
    /// All coins of all shards.
    pub supply: Amount,
    pub scheme: &'static dyn Scheme,
}

impl Deref for Network {
    type Target = NetworkFacts;

    fn deref(&self) -> &NetworkFacts {
        &self.0
    }
}

impl Network {
    pub fn domain(&self, shard: ShardId) -> Domain {
        Domain { genesis_hash: self.genesis_hash, shard }
    }

    pub fn limits(&self) -> Limits {
        Limits::for_shards(self.shards)
    }

    /// Every shard but this one, in order.
    pub fn counterparties_of(&self, shard: ShardId) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards).filter(move |counterparty| *counterparty != shard)
    }
}

/// Follows the purpose tag in everything signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Domain {
    pub genesis_hash: Hash,
    pub shard: ShardId,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DomainError {
    #[error("it is signed for another network (genesis {signed:.12}, not {expected:.12})")]
    Network { signed: Hash, expected: Hash },
    #[error("it is signed for shard {signed}, not shard {expected}")]
    Shard { signed: ShardId, expected: ShardId },
}

impl Domain {
    pub fn require(&self, expected: Domain) -> Result<(), DomainError> {
        if self.genesis_hash != expected.genesis_hash {
            return Err(DomainError::Network { signed: self.genesis_hash, expected: expected.genesis_hash });
        }
        if self.shard != expected.shard {
            return Err(DomainError::Shard { signed: self.shard, expected: expected.shard });
        }
        Ok(())
    }
}
