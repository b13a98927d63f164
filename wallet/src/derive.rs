//! Many keys from one, each on a chosen shard. docs/encoding.md specifies the derivation.

use std::num::NonZero;
use std::thread;

use neurochain_shared::{Address, Hash, PublicKey, SecretKey, ShardId, encode};
use zeroize::Zeroizing;

use crate::Error;

/// A parent key's derived keys on one shard. A key's index is any number, such as a customer's.
///
/// ```
/// # use neurochain_shared::SecretKey;
/// # use neurochain_wallet::DerivedKeys;
/// let deposits = DerivedKeys::new(SecretKey::generate(), 2, 4)?;
/// assert_eq!(deposits.address(1742).shard(4), 2);
/// assert_eq!(deposits.key(1742).address(), deposits.address(1742));
/// # Ok::<(), neurochain_wallet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DerivedKeys {
    parent: SecretKey,
    shard: ShardId,
    shards: u32,
}

impl DerivedKeys {
    pub fn new(parent: SecretKey, shard: ShardId, shards: u32) -> Result<Self, Error> {
        if shard < shards { Ok(Self { parent, shard, shards }) } else { Err(Error::NoSuchShard { shard, shards }) }
    }

    pub fn shard(&self) -> ShardId {
        self.shard
    }

    pub fn key(&self, index: u64) -> SecretKey {
        SecretKey::from_seed(&self.search(index).0)
    }

    pub fn address(&self, index: u64) -> Address {
        self.search(index).1
    }

    /// In the order of `indexes`. It uses every core, since an address takes as many attempts as there are shards.
    pub fn addresses(&self, indexes: &[u64]) -> Vec<Address> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let derive = |share: &[u64]| share.iter().map(|index| self.address(*index)).collect::<Vec<_>>();
        thread::scope(|scope| {
            let shares = indexes.chunks(indexes.len().div_ceil(cores).max(1));
            let workers: Vec<_> = shares.map(|share| scope.spawn(move || derive(share))).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("deriving does not panic")).collect()
        })
    }

    fn search(&self, index: u64) -> (Zeroizing<[u8; 32]>, Address) {
        let seeds = (0..).map(|attempt| self.seed(index, attempt));
        let mut candidates = seeds.map(|seed| (PublicKey::from_seed(&seed).address(), seed));
        let found = candidates.find(|(address, _)| address.shard(self.shards) == self.shard);
        found.map(|(address, seed)| (seed, address)).expect("addresses fall on every shard")
    }

    fn seed(&self, index: u64, attempt: u32) -> Zeroizing<[u8; 32]> {
        let path = encode(&(self.shards, self.shard, index, attempt));
        Zeroizing::new(Hash::of_parts(&[b"neuro-derive|", self.parent.seed(), &path]).0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use neurochain_shared::limits::MAX_SHARDS;

    use super::*;

    fn alices(shard: ShardId, shards: u32) -> DerivedKeys {
        DerivedKeys::new(SecretKey::from_seed(&[1; 32]), shard, shards).unwrap()
    }

    /// A change here would lose the coins of every derived key.
    #[test]
    fn the_manuals_vectors_are_the_codes() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/encoding.md")).unwrap();
        for (shards, shard, index) in [(1, 0, 0), (4, 2, 0), (4, 2, 1), (64, 63, 5_000_000_000)] {
            let keys = alices(shard, shards);
            let key = keys.key(index);
            let attempt = (0..).find(|attempt| *keys.seed(index, *attempt) == *key.seed()).unwrap();
            let (seed, address) = (hex::encode(key.seed()), key.address());
            let vector =
                format!("shards {shards}, shard {shard}, index {index}: attempt {attempt}\n  {seed}\n  {address}\n");
            assert!(page.contains(&vector), "{vector}");
        }
    }

    #[test]
    fn each_shard_and_index_has_its_own_address_and_a_key_for_it() {
        let (indexes, mut seen) = ([u64::MAX, 0, 1], BTreeSet::new());
        for shard in 0..MAX_SHARDS {
            let keys = alices(shard, MAX_SHARDS);
            for (index, address) in indexes.into_iter().zip(keys.addresses(&indexes)) {
                assert_eq!((keys.key(index).address(), address.shard(MAX_SHARDS)), (address, shard));
                seen.insert(address);
            }
        }
        assert_eq!(seen.len(), indexes.len() * MAX_SHARDS as usize);
        assert_eq!(alices(0, 1).addresses(&[]), []);
        assert!(matches!(DerivedKeys::new(SecretKey::generate(), 4, 4), Err(Error::NoSuchShard { .. })));
    }
}
