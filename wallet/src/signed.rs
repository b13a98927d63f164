//! Signed things as files: a transaction to carry from a machine that is offline, and evidence to report.

use std::path::Path;

use neurochain_files::{FileError, parse_versioned, read_text, write_new};
use neurochain_shared::{Evidence, Genesis, Transaction, decode, encode};
use serde::{Deserialize, Serialize};

use crate::text::{FORMAT, json_file};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignedFile {
    format: u32,
    #[serde(with = "hex")]
    transaction: Vec<u8>,
}

impl SignedFile {
    pub fn decode(&self, path: &Path) -> Result<Transaction, FileError> {
        decode(&self.transaction).map_err(|cause| FileError::new(path, format!("the transaction is damaged: {cause}")))
    }
}

/// [`crate::Bundle`] also reads the files of lists and of shared accounts.
pub fn read(path: &Path) -> Result<Transaction, FileError> {
    parse_versioned::<SignedFile>(path, &read_text(path)?)?.decode(path)
}

/// Never writes over a file.
pub fn write(path: &Path, transaction: &Transaction) -> Result<(), FileError> {
    write_new(path, &json_file(&SignedFile { format: FORMAT, transaction: encode(transaction) }), 0o644)
}

/// Reads canonical bytes in hex, on any number of lines, and checks that they show double signing.
pub fn read_evidence(path: &Path, genesis: &Genesis) -> Result<Evidence, FileError> {
    let digits: String = read_text(path)?.split_whitespace().collect();
    let unreadable =
        |cause: &dyn std::fmt::Display| FileError::new(path, format!("it is not evidence in hex: {cause}"));
    let bytes = hex::decode(digits).map_err(|cause| unreadable(&cause))?;
    let evidence: Evidence = decode(&bytes).map_err(|cause| unreadable(&cause))?;
    let network = genesis.network();
    let conflict = evidence.check_conflict(&network, evidence.validator().shard(network.shards));
    conflict.and_then(|()| evidence.verify_signatures(&network)).map_err(|cause| FileError::new(path, cause))?;
    Ok(evidence)
}
