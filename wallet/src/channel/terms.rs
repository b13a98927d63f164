//! The terms of a vote to resume as a file, to carry to a machine that is offline.

use std::path::Path;

use neurochain_files::{FileError, parse_versioned, read_text, write_new};
use neurochain_shared::{Domain, Hash, Resumption, ShardId, decode, encode};
use serde::{Deserialize, Serialize};

use crate::text::{FORMAT, json_file};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TermsFile {
    format: u32,
    genesis_hash: Hash,
    /// The one that votes.
    shard: ShardId,
    #[serde(with = "hex")]
    resumption: Vec<u8>,
}

/// Never writes over a file.
pub fn write_terms(path: &Path, voters: Domain, resumption: &Resumption) -> Result<(), FileError> {
    let Domain { genesis_hash, shard } = voters;
    write_new(
        path,
        &json_file(&TermsFile { format: FORMAT, genesis_hash, shard, resumption: encode(resumption) }),
        0o644,
    )
}

/// Only if they are for this shard's channel with `peer`.
pub fn read_terms(path: &Path, voters: Domain, peer: ShardId) -> Result<Resumption, FileError> {
    let TermsFile { genesis_hash, shard, resumption, .. } = parse_versioned(path, &read_text(path)?)?;
    let refuse = |problem: String| FileError::new(path, problem);
    let resumption: Resumption = decode(&resumption).map_err(|cause| refuse(format!("it is damaged: {cause}")))?;
    if genesis_hash != voters.genesis_hash {
        Err(refuse(format!("it is for the network with genesis {genesis_hash:.12}")))
    } else if (shard, resumption.counterparty) != (voters.shard, peer) {
        Err(refuse(format!("it is for shard {shard}'s vote on its channel with shard {}", resumption.counterparty)))
    } else {
        Ok(resumption)
    }
}
