//! The public file by which a consensus key agrees to vote for one validator. With it, the owner key and the
//! consensus key's secret never have to be on one host.

use std::path::Path;

use serde::{Deserialize, Serialize};

use neurochain_files::{FORMAT, FileError, parse_versioned, read_text, write_whole};
use neurochain_shared::{Address, ConsensusKey, Domain, Genesis, Hash, MlDsa65, PublicKey, SecretKey, Signature};

/// Stands for a network that has no genesis yet. Such a proof counts in an entry, and on no chain.
pub(crate) const CEREMONY: Domain = Domain { genesis_hash: Hash([0; 32]), shard: 0 };

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyProof {
    format: u32,
    validator: Address,
    /// `None` for a ceremony.
    genesis_hash: Option<Hash>,
    pub consensus_key: PublicKey,
    #[serde(with = "hex")]
    proof: Vec<u8>,
}

fn domain(genesis: Option<&Genesis>, validator: Address) -> Domain {
    genesis.map_or(CEREMONY, |genesis| genesis.network().domain(validator.shard(genesis.spec().shards)))
}

impl KeyProof {
    /// For the network of `genesis`, or else for a ceremony.
    pub fn new(key: &SecretKey, validator: Address, genesis: Option<&Genesis>) -> Self {
        let ConsensusKey { public_key, proof } =
            ConsensusKey::prove(key, domain(genesis, validator), validator, &MlDsa65);
        let (genesis_hash, proof) = (genesis.map(Genesis::hash), proof.to_bytes().into());
        Self { format: FORMAT, validator, genesis_hash, consensus_key: public_key, proof }
    }

    /// `None` if the file is a secret key instead.
    pub fn read(path: &Path) -> Result<Option<Self>, FileError> {
        /// Keeps no copy of a secret.
        #[derive(Deserialize)]
        struct Kind {
            seed: Option<serde::de::IgnoredAny>,
            encrypted_seed: Option<serde::de::IgnoredAny>,
        }
        let text = zeroize::Zeroizing::new(read_text(path)?);
        let neither = |cause: FileError| FileError::new(path, format!("it is no key or key proof: {}", cause.problem));
        let Kind { seed, encrypted_seed } = parse_versioned(path, &text).map_err(neither)?;
        seed.or(encrypted_seed).is_none().then(|| parse_versioned(path, &text).map_err(neither)).transpose()
    }

    /// Writes over any earlier proof: its key can always make it again.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        write_whole(path, serde_json::to_string_pretty(self).expect("a proof is plain data") + "\n")
    }

    /// The key, if this proves it for `validator` on the network of `genesis`, or else for a ceremony.
    pub fn check(self, validator: Address, genesis: Option<&Genesis>) -> Result<ConsensusKey, String> {
        let purpose = |hash: Option<Hash>| hash.map_or("a ceremony".into(), |hash| format!("genesis {hash:.12}"));
        if self.validator != validator {
            return Err(format!("it is a proof for validator {}, not for {validator}", self.validator));
        } else if self.genesis_hash != genesis.map(Genesis::hash) {
            let (made, wanted) = (purpose(self.genesis_hash), purpose(genesis.map(Genesis::hash)));
            let home = if genesis.is_some() { "has joined this network" } else { "has joined no network" };
            return Err(format!("it is a proof for {made}, not for {wanted}: make one in a home that {home}"));
        }
        let key =
            Signature::try_from(&*self.proof).ok().map(|proof| ConsensusKey { public_key: self.consensus_key, proof });
        key.filter(|key| key.is_proven(domain(genesis, validator), validator, &MlDsa65))
            .ok_or("its proof does not match, so the file was changed or damaged".into())
    }
}
