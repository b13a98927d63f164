//! What one operator hands to the coordinator. It holds nothing secret.

use std::fmt;
use std::str::FromStr;

use borsh::{BorshSerialize, io};
use serde::{Deserialize, Serialize};

use neurochain_files::check_host_port;
use neurochain_shared::limits::MAX_SHARDS;
use neurochain_shared::{
    Address, Amount, ConsensusKey, DecodeError, GenesisValidator, MlDsa65, PublicKey, Scheme, SecretKey, ShardId,
    Signature,
};
use neurochain_shared::{encode, serde_as_text, tagged};

use crate::key_proof::CEREMONY;

/// An offer to validate from the first block. There is no genesis hash yet, so it names the network.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub network: String,
    pub shards: u32,
    pub address: Address,
    pub stake: Amount,
    /// The `host:port` of its QUIC endpoint. Empty if it hides.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub peer: String,
    /// The `host:port` of those that it hides behind. They are signed last, so an entry without them keeps its bytes.
    #[borsh(skip)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sentries: Vec<String>,
    /// Set if it serves wallets and relayers.
    pub grpc: Option<GrpcUrl>,
    pub owner_key: PublicKey,
    pub consensus_key: PublicKey,
}

/// The owner key signs the whole entry. The consensus key signs that too, or gives its proof for the entry's validator.
/// So nobody can enter another's key as their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedEntry {
    pub entry: Entry,
    #[serde(with = "hex")]
    owner_signature: Vec<u8>,
    #[serde(with = "hex")]
    consensus_signature: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    #[error(
        "the {0} key's signature does not match, so it was changed after signing: its operator must make a new one"
    )]
    Signature(&'static str),
    #[error("{0} is not the validator address of its owner key")]
    Address(Address),
    #[error("its owner key is also its consensus key, which would leave the stake's key on the node")]
    OneKey,
    #[error("a network has 1 to {MAX_SHARDS} shards, not {0}")]
    Shards(u32),
    #[error("its peer endpoint {0}")]
    Peer(String),
}

impl Entry {
    pub fn shard(&self) -> ShardId {
        self.address.shard(self.shards)
    }

    /// Where other nodes reach it.
    pub fn endpoints(&self) -> impl Iterator<Item = &String> {
        Some(&self.peer).filter(|peer| !peer.is_empty() || self.sentries.is_empty()).into_iter().chain(&self.sentries)
    }

    pub fn validator(&self) -> GenesisValidator {
        GenesisValidator { address: self.address, stake: self.stake, consensus_key: self.consensus_key.clone() }
    }

    pub fn sign(self, owner: &SecretKey, consensus: &SecretKey) -> SignedEntry {
        let sign = |key| MlDsa65.sign(key, &self.signing_bytes()).to_bytes().to_vec();
        SignedEntry { owner_signature: sign(owner), consensus_signature: sign(consensus), entry: self }
    }

    /// With a proof for a ceremony in place of the consensus key's secret.
    pub fn sign_proven(self, owner: &SecretKey, consensus: &ConsensusKey) -> SignedEntry {
        let owner_signature = MlDsa65.sign(owner, &self.signing_bytes()).to_bytes().into();
        SignedEntry { owner_signature, consensus_signature: consensus.proof.to_bytes().into(), entry: self }
    }

    fn signing_bytes(&self) -> Vec<u8> {
        let sentries = if self.sentries.is_empty() { Vec::new() } else { encode(&self.sentries) };
        [tagged("neuro-genesis-entry|", self), sentries].concat()
    }
}

impl SignedEntry {
    pub fn verify(self) -> Result<Entry, EntryError> {
        let Self { entry, owner_signature, consensus_signature } = self;
        let message = entry.signing_bytes();
        if !Signature::try_from(&*owner_signature).is_ok_and(|by| MlDsa65.verify(&entry.owner_key, &message, &by)) {
            return Err(EntryError::Signature("owner"));
        }
        let consents = |proof: Signature| {
            let key = ConsensusKey { public_key: entry.consensus_key.clone(), proof };
            MlDsa65.verify(&key.public_key, &message, &key.proof) || key.is_proven(CEREMONY, entry.address, &MlDsa65)
        };
        if !Signature::try_from(&*consensus_signature).is_ok_and(consents) {
            return Err(EntryError::Signature("consensus"));
        }
        if entry.address != entry.owner_key.address().validator() {
            return Err(EntryError::Address(entry.address));
        }
        if entry.owner_key == entry.consensus_key {
            return Err(EntryError::OneKey);
        }
        if !(1..=MAX_SHARDS).contains(&entry.shards) {
            return Err(EntryError::Shards(entry.shards));
        }
        entry.endpoints().try_for_each(|endpoint| check_host_port(endpoint)).map_err(EntryError::Peer)?;
        Ok(entry)
    }
}

/// A gRPC endpoint in one spelling: lower case, with its port and without a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GrpcUrl {
    pub tls: bool,
    pub host_port: String,
}

impl FromStr for GrpcUrl {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let refuse = || DecodeError(format!("{text:?} is not a gRPC endpoint like https://a.example.org:26701"));
        let url = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let (tls, default_port, host) = match url.split_once("://") {
            Some(("https", host)) => (true, 443, host),
            Some(("http", host)) => (false, 80, host),
            _ => return Err(refuse()),
        };
        let mut spellings = [host.to_owned(), format!("{host}:{default_port}")].into_iter();
        let host_port = spellings.find(|host_port| check_host_port(host_port).is_ok()).ok_or_else(refuse)?;
        Ok(Self { tls, host_port })
    }
}

impl fmt::Display for GrpcUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.host_port)
    }
}

impl BorshSerialize for GrpcUrl {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        BorshSerialize::serialize(&self.to_string(), writer)
    }
}

serde_as_text!(GrpcUrl);

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(owner: &SecretKey, consensus: &SecretKey) -> Entry {
        Entry {
            network: "pilot".into(),
            shards: 2,
            address: owner.address().validator(),
            stake: Amount::from_nro(10_000),
            peer: "a.example.org:26700".into(),
            sentries: Vec::new(),
            grpc: None,
            owner_key: owner.public_key().clone(),
            consensus_key: consensus.public_key().clone(),
        }
    }

    #[test]
    fn nobody_can_enter_a_key_or_an_address_that_they_do_not_hold() {
        let [owner, consensus, thief] = [1, 2, 3].map(|byte| SecretKey::from_seed(&[byte; 32]));
        let honest = entry(&owner, &consensus);
        assert_eq!(honest.clone().sign(&owner, &consensus).verify(), Ok(honest.clone()));
        assert_eq!(honest.clone().sign(&thief, &consensus).verify(), Err(EntryError::Signature("owner")));
        assert_eq!(entry(&thief, &consensus).sign(&thief, &thief).verify(), Err(EntryError::Signature("consensus")));
        let proof = ConsensusKey::prove(&consensus, CEREMONY, honest.address, &MlDsa65);
        assert_eq!(honest.clone().sign_proven(&owner, &proof).verify(), Ok(honest.clone()));
        let replayed = entry(&thief, &consensus).sign_proven(&thief, &proof);
        assert_eq!(replayed.verify(), Err(EntryError::Signature("consensus")));
        let borrowed = Entry { address: honest.address, ..entry(&thief, &consensus) };
        assert_eq!(borrowed.sign(&thief, &consensus).verify(), Err(EntryError::Address(honest.address)));
        assert_eq!(entry(&owner, &owner).sign(&owner, &owner).verify(), Err(EntryError::OneKey));
        assert_eq!(Entry { shards: 0, ..honest }.sign(&owner, &consensus).verify(), Err(EntryError::Shards(0)));
    }

    #[test]
    fn a_hidden_validators_entry_has_only_its_sentries_and_nobody_can_change_them() {
        let [owner, consensus] = [1, 2].map(|byte| SecretKey::from_seed(&[byte; 32]));
        let hidden =
            Entry { peer: String::new(), sentries: vec!["s.example.org:1".into()], ..entry(&owner, &consensus) };
        assert!(hidden.endpoints().eq(&hidden.sentries));
        let mut signed = hidden.clone().sign(&owner, &consensus);
        assert_eq!(signed.clone().verify(), Ok(hidden));
        signed.entry.sentries.push("thief.example.org:1".into());
        assert_eq!(signed.verify(), Err(EntryError::Signature("owner")));
    }

    #[test]
    fn a_url_has_one_spelling() {
        for (typed, url) in [
            ("HTTPS://A.example.org/", "https://a.example.org:443"),
            ("http://192.0.2.1:26701", "http://192.0.2.1:26701"),
            ("http://[2001:db8::1]", "http://[2001:db8::1]:80"),
        ] {
            assert_eq!(typed.parse::<GrpcUrl>().unwrap().to_string(), url);
        }
        for typed in ["a.example.org:26701", "ftp://a:1", "http://", "http://a:0", "http://a:1/path", "http://a\"b:1"] {
            assert!(typed.parse::<GrpcUrl>().is_err(), "{typed}");
        }
    }
}
