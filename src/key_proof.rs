//! A consensus key's public file: writing it in a home, and taking it in place of the key.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use neurochain_ceremony::KeyProof;
use neurochain_files::{FileError, read_key};
use neurochain_shared::{Address, ConsensusKey, Genesis, PublicKey, SecretKey, ShardId};

/// Writes `NAME.proof.json` into `home` for each `keys/NAME.key`. `chain` is the one that the home has joined.
pub fn write_all(
    home: &Path,
    keys: &[(PathBuf, SecretKey)],
    validator: Address,
    chain: Option<&(Genesis, ShardId)>,
) -> anyhow::Result<Vec<PathBuf>> {
    let validator = validator.validator();
    if let Some((genesis, shard)) = chain {
        let theirs = validator.shard(genesis.spec().shards);
        ensure!(theirs == *shard, "{validator} belongs to shard {theirs}, and this home to shard {shard}");
    }
    let write = |(path, key): &(PathBuf, SecretKey)| {
        ensure!(!validator.belongs_to(key.public_key()), "{} is the owner key: take it off this host", path.display());
        let out = home.join(path.file_name().unwrap_or_default()).with_extension("proof.json");
        KeyProof::new(key, validator, chain.map(|(genesis, _)| genesis)).write(&out)?;
        Ok(out)
    };
    keys.iter().map(write).collect()
}

/// What to tell the operator of those files.
pub fn advice(proofs: &[PathBuf]) -> String {
    let line =
        |path: &PathBuf| format!("\nTake {} to the owner key, as --consensus-key. It holds no secret.", path.display());
    proofs.iter().map(line).collect()
}

/// From a proof, or from the secret key itself.
pub fn proven(path: &Path, validator: Address, genesis: Option<&Genesis>) -> Result<ConsensusKey, FileError> {
    let proof = match KeyProof::read(path)? {
        Some(proof) => proof,
        None => KeyProof::new(&read_key(path)?, validator, genesis),
    };
    proof.check(validator, genesis).map_err(|problem| FileError::new(path, problem))
}

/// From a proof, or from the secret key itself.
pub fn public_key(path: &Path) -> Result<PublicKey, FileError> {
    match KeyProof::read(path)? {
        Some(proof) => Ok(proof.consensus_key),
        None => Ok(read_key(path)?.public_key().clone()),
    }
}
