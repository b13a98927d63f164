//! A receipt: all that it takes to get from the genesis to a transaction's outcome, with no network.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_files::{FileError, limits, parse_format_up_to, read_text_up_to, write_new};
use neurochain_shared::{Domain, Genesis, Hash, IncludedTransaction, SetChange, SetHistory, decode, encode};
use serde::{Deserialize, Serialize};

use super::ProofError;
use super::events::{ProvenBlock, is_whole, read_proofs};
use super::links::LinkedProof;
use crate::text::{FORMAT, json_file};

/// The format of a receipt that has linked proofs, which follow the rest. Release 0.1.0 can verify any other.
const LINKED_FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Receipt {
    domain: Domain,
    id: Hash,
    set_changes: Vec<SetChange>,
    blocks: Vec<ProvenBlock>,
    #[borsh(skip)]
    linked: Vec<LinkedProof>,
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
    pub(super) fn new(
        domain: Domain,
        id: Hash,
        changes: &[SetChange],
        blocks: Vec<ProvenBlock>,
        linked: Vec<LinkedProof>,
    ) -> Self {
        let certified = blocks.iter().map(|it| &it.certified).chain(linked.iter().map(|it| &it.events.certified));
        let newest_signers = certified.map(|certified| certified.header.set.number).max().unwrap_or(0);
        Self {
            domain,
            id,
            set_changes: changes.iter().take(newest_signers as usize).cloned().collect(),
            blocks,
            linked,
        }
    }

    pub fn verify(&self, genesis: &Genesis) -> Result<IncludedTransaction, ProofError> {
        let Domain { genesis_hash, shard } = self.domain;
        let sets = SetHistory::new(genesis, shard).filter(|_| genesis_hash == genesis.hash());
        let mut sets = sets.ok_or(ProofError::Network(genesis_hash))?;
        self.set_changes.iter().try_for_each(|change| sets.follow(change).map(drop))?;
        let blocks = self.blocks.iter().map(|block| Ok(block.clone().into()));
        let proofs: Vec<_> = blocks.chain(self.linked.iter().map(LinkedProof::link)).collect::<Result<_, _>>()?;
        let proven = read_proofs(self.id, &proofs, &sets)?;
        proven.filter(|proven| is_whole(proven, &proofs, genesis)).ok_or(ProofError::Incomplete)
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file: ReceiptFile = parse_format_up_to(LINKED_FORMAT, path, &read_text_up_to(path, limits::LARGE_BYTES)?)?;
        let receipt = match file.format {
            LINKED_FORMAT => decode(&file.receipt).map(|(receipt, linked)| Self { linked, ..receipt }),
            _ => decode(&file.receipt),
        };
        receipt.map_err(|cause| FileError::new(path, format!("the receipt is damaged: {cause}")))
    }

    /// Never writes over a file.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        let file = match self.linked.as_slice() {
            [] => ReceiptFile { format: FORMAT, receipt: encode(self) },
            linked => ReceiptFile { format: LINKED_FORMAT, receipt: encode(&(self, linked)) },
        };
        write_new(path, &json_file(&file), 0o644)
    }
}
