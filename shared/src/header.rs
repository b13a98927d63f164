//! The header: the value that consensus decides, and the anchor of every proof.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::encoding::tagged;
use crate::merkle::Root;
use crate::{Address, Certificate, Hash, SetId, ShardId};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    pub shard: ShardId,
    pub height: u64,
    /// The round in which it was built. It may be decided in a later one.
    pub round: u32,
    pub proposer: Address,
    /// Unix milliseconds. It always grows, and refills the channels' limits.
    pub time_ms: u64,
    /// The previous header's hash, or the genesis hash.
    pub parent: Hash,
    /// Over the whole body.
    pub tx_root: Root,
    /// The state after the previous block.
    pub prev_state_root: Hash,
    /// Over every cursor, grant and unacknowledged packet after this block.
    pub outbox_root: Root,
    pub events_root: Root,
    /// The set that signs this header.
    pub set: SetId,
    /// The set that signs the next one.
    pub next_set: SetId,
}

impl Header {
    pub fn hash(&self) -> Hash {
        Hash::of(&tagged("neuro-header|", self))
    }

    pub fn changes_set(&self) -> bool {
        self.set != self.next_set
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CertifiedHeader {
    pub header: Header,
    pub certificate: Certificate,
}
