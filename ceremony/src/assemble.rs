//! Entries and balances into a genesis and its endpoints. Their order changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Entry, Terms};
use neurochain_files::ShardEndpoints;
use neurochain_shared::{Genesis, GenesisAccount, GenesisError, GenesisSpec, ShardId};

/// Each entry and balance comes with where it was read, so that an error can point there.
pub struct Ceremony {
    /// Verified.
    pub entries: Vec<(String, Entry)>,
    pub balances: Vec<(String, GenesisAccount)>,
    pub terms: Terms,
}

/// The contents of a genesis file and its network file.
#[derive(Clone, Debug)]
pub struct Launch {
    pub genesis: Genesis,
    pub endpoints: Vec<ShardEndpoints>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CeremonyError {
    #[error("there are no entries")]
    NoEntries,
    #[error("{first} is for {first_network}, but {second} is for {second_network}")]
    TwoNetworks { first: String, first_network: String, second: String, second_network: String },
    #[error("{what} is used twice: in {first} and in {second}")]
    UsedTwice { what: String, first: String, second: String },
    #[error("{origin}: too little stake: {cause}")]
    TooLittleStake { origin: String, cause: GenesisError },
    #[error("shard {0} has no gRPC endpoint, so no wallet or relayer could reach it: add one with --grpc {0}=URL")]
    NoGrpc(ShardId),
    #[error("a gRPC endpoint is given for shard {shard}, but the network has shards 0 to {}", shards - 1)]
    NoSuchShard { shard: ShardId, shards: u32 },
    #[error("the gRPC endpoint {url} is given for both shard {first} and shard {second}, and a node serves one")]
    SharedGrpc { url: String, first: ShardId, second: ShardId },
    #[error(transparent)]
    Genesis(#[from] GenesisError),
}

impl Ceremony {
    pub fn assemble(self) -> Result<Launch, CeremonyError> {
        let (name, shards) = self.network()?;
        self.check_repeats()?;
        let spec = GenesisSpec {
            name,
            shards,
            parameters: self.terms.parameters,
            protocol: Some(self.terms.protocol),
            reward_pool: self.terms.reward_pool,
            validators: self.entries.iter().map(|(_, entry)| entry.validator()).collect(),
            accounts: self.balances.iter().map(|(_, account)| account.clone()).collect(),
        };
        let genesis = Genesis::new(spec).map_err(|cause| self.locate(cause))?;
        Ok(Launch { genesis, endpoints: self.endpoints(shards)? })
    }

    fn network(&self) -> Result<(String, u32), CeremonyError> {
        let describe = |entry: &Entry| format!("network {:?} with shards = {}", entry.network, entry.shards);
        let (first, agreed) = self.entries.first().ok_or(CeremonyError::NoEntries)?;
        match self.entries.iter().find(|(_, entry)| describe(entry) != describe(agreed)) {
            None => Ok((agreed.network.clone(), agreed.shards)),
            Some((second, other)) => Err(CeremonyError::TwoNetworks {
                first: first.clone(),
                first_network: describe(agreed),
                second: second.clone(),
                second_network: describe(other),
            }),
        }
    }

    fn check_repeats(&self) -> Result<(), CeremonyError> {
        let of_entries = self.entries.iter().flat_map(|(origin, entry)| {
            let keys = [&entry.owner_key, &entry.consensus_key].map(|key| format!("the key {}", key.address()));
            // Validators may share sentries.
            let peer = Some(&entry.peer).filter(|peer| !peer.is_empty());
            let peer = peer.map(|peer| format!("the peer endpoint {}", peer.to_ascii_lowercase()));
            keys.into_iter().chain(peer).map(move |what| (what, origin))
        });
        let of_balances = self.balances.iter().map(|(origin, row)| (format!("the account {}", row.address), origin));
        let mut seen = BTreeMap::new();
        for (what, origin) in of_entries.chain(of_balances) {
            if let Some(first) = seen.insert(what.clone(), origin) {
                return Err(CeremonyError::UsedTwice { what, first: first.clone(), second: origin.clone() });
            }
        }
        Ok(())
    }

    fn locate(&self, cause: GenesisError) -> CeremonyError {
        if let GenesisError::TooLittleStake { address, .. } = cause
            && let Some((origin, _)) = self.entries.iter().find(|(_, entry)| entry.address == address)
        {
            return CeremonyError::TooLittleStake { origin: origin.clone(), cause };
        }
        cause.into()
    }

    fn endpoints(&self, shards: u32) -> Result<Vec<ShardEndpoints>, CeremonyError> {
        let entries = || self.entries.iter().map(|(_, entry)| entry);
        let offered = entries().filter_map(|entry| Some((entry.shard(), entry.grpc.clone()?)));
        let mut served = BTreeMap::new();
        for (shard, url) in offered.chain(self.terms.grpc.iter().cloned()) {
            if shard >= shards {
                return Err(CeremonyError::NoSuchShard { shard, shards });
            }
            if let Some(first) = served.insert(url.to_string(), shard).filter(|first| *first != shard) {
                return Err(CeremonyError::SharedGrpc { url: url.to_string(), first, second: shard });
            }
        }
        let of_shard = |id| {
            let grpc: Vec<_> = served.iter().filter(|(_, shard)| **shard == id).map(|(url, _)| url.clone()).collect();
            let peers: BTreeSet<_> = entries().filter(|entry| entry.shard() == id).flat_map(Entry::endpoints).collect();
            let peers = peers.into_iter().cloned().collect();
            if grpc.is_empty() {
                Err(CeremonyError::NoGrpc(id))
            } else {
                Ok(ShardEndpoints { id, grpc, http: Vec::new(), peers })
            }
        };
        (0..shards).map(of_shard).collect()
    }
}
