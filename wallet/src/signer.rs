//! Signer files. Each holds a public key, with proof that its holder agrees to sign for one account.

use std::path::Path;

use neurochain_files::{FileError, parse_versioned, read_text, write_new};
use neurochain_shared::{Address, Domain, Genesis, Hash, KeySignature, PublicKey, SecretKey};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::text::{FORMAT, json_file};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SignerFile {
    format: u32,
    account: Address,
    genesis_hash: Hash,
    public_key: PublicKey,
    #[serde(with = "hex")]
    proof: Vec<u8>,
}

#[derive(Deserialize)]
struct Kind {
    seed: Option<IgnoredAny>,
    encrypted_seed: Option<IgnoredAny>,
}

fn domain(genesis: &Genesis, account: Address) -> Domain {
    genesis.network().domain(account.shard(genesis.spec().shards))
}

pub fn prove(genesis: &Genesis, account: Address, key: &SecretKey) -> KeySignature {
    KeySignature::possession(key, domain(genesis, account), account, genesis.network().scheme)
}

/// Never writes over a file.
pub fn write(path: &Path, genesis: &Genesis, account: Address, key: &SecretKey) -> Result<(), FileError> {
    let KeySignature { key: public_key, signature } = prove(genesis, account, key);
    let (genesis_hash, proof) = (genesis.network().genesis_hash, signature.to_bytes().into());
    write_new(path, &json_file(&SignerFile { format: FORMAT, account, genesis_hash, public_key, proof }), 0o644)
}

/// Checks that the proof is for this account and network. `None` if it is a key file, which can make its own.
pub fn read(path: &Path, genesis: &Genesis, account: Address) -> Result<Option<KeySignature>, FileError> {
    let text = Zeroizing::new(read_text(path)?);
    let other_kind = |error: FileError| {
        FileError::new(path, format!("it is neither a file from `wallet signer` nor a key: {}", error.problem))
    };
    let kind: Kind = parse_versioned(path, &text).map_err(other_kind)?;
    if kind.seed.is_some() || kind.encrypted_seed.is_some() {
        return Ok(None);
    }
    let file: SignerFile = parse_versioned(path, &text).map_err(other_kind)?;
    let (network, refuse) = (genesis.network(), |problem: String| Err(FileError::new(path, problem)));
    if file.genesis_hash != network.genesis_hash {
        return refuse(format!("it is for another network (genesis {:.12})", file.genesis_hash));
    }
    if file.account != account {
        return refuse(format!("it is for {}: make one with `wallet signer --account {account}`", file.account));
    }
    let proof = file.proof.as_slice().try_into().map(|signature| KeySignature { key: file.public_key, signature });
    match proof {
        Ok(proof) if proof.proves_possession(domain(genesis, account), account, network.scheme) => Ok(Some(proof)),
        _ => refuse("it is damaged: its proof is not its key's".into()),
    }
}
