//! A receipt: all that it takes to get from the genesis to a transaction's outcome, with no network.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_files::{FileError, limits, parse_versioned, read_text_up_to, write_new};
use neurochain_shared::{Domain, Genesis, Hash, IncludedTransaction, SetChange, SetHistory, decode, encode};
use serde::{Deserialize, Serialize};

use super::ProofError;
use super::events::{ProvenBlock, is_whole, read_blocks};
use crate::text::{FORMAT, json_file};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Receipt {
    domain: Domain,
    id: Hash,
    set_changes: Vec<SetChange>,
    blocks: Vec<ProvenBlock>,
}

/// Holds nothing readable, since a reader could take that for proven.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReceiptFile {
    format: u32,
    #[serde(with = "hex")]
    receipt: Vec<u8>,
}

impl Receipt {
    pub(super) fn new(domain: Domain, id: Hash, changes: &[SetChange], blocks: Vec<ProvenBlock>) -> Self {
        let newest_signers = blocks.iter().map(|block| block.certified.header.set.number).max().unwrap_or(0);
        Self { domain, id, set_changes: changes.iter().take(newest_signers as usize).cloned().collect(), blocks }
    }

    pub fn verify(&self, genesis: &Genesis) -> Result<IncludedTransaction, ProofError> {
        let Domain { genesis_hash, shard } = self.domain;
        let sets = SetHistory::new(genesis, shard).filter(|_| genesis_hash == genesis.hash());
        let mut sets = sets.ok_or(ProofError::Network(genesis_hash))?;
        self.set_changes.iter().try_for_each(|change| sets.follow(change).map(drop))?;
        let proven = read_blocks(self.id, &self.blocks, &sets)?;
        proven.filter(|proven| is_whole(proven, &self.blocks, genesis)).ok_or(ProofError::Incomplete)
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file: ReceiptFile = parse_versioned(path, &read_text_up_to(path, limits::LARGE_BYTES)?)?;
        decode(&file.receipt).map_err(|cause| FileError::new(path, format!("the receipt is damaged: {cause}")))
    }

    /// Never writes over a file.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        write_new(path, &json_file(&ReceiptFile { format: FORMAT, receipt: encode(self) }), 0o644)
    }
}
