//! What one shard tells another: the leaves of its outbox.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::merkle::{Leaf, LeafKind};
use crate::{Address, Amount, Hash, ShardId};

/// One output of one payment.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Transfer {
    pub transaction: Hash,
    pub output: u16,
    pub from: Address,
    pub to: Address,
    pub amount: Amount,
    pub memo: String,
}

/// The source's final word on all the locks of one earlier packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Verdict {
    pub sequence: u64,
    /// Credit the recipients if true; drop the hold if false.
    pub commit: bool,
}

/// All that one block has for one destination. Sequences start at 1.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Packet {
    pub source: ShardId,
    pub destination: ShardId,
    pub sequence: u64,
    pub verdicts: Vec<Verdict>,
    pub locks: Vec<Transfer>,
}

impl Leaf for Packet {
    const KIND: LeafKind = LeafKind::Packet;
}

/// The only acknowledgement: `source` has received `destination`'s packets up to `received`, so
/// their locks are prepared and their verdicts carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Cursor {
    pub source: ShardId,
    pub destination: ShardId,
    pub received: u64,
}

impl Leaf for Cursor {
    const KIND: LeafKind = LeafKind::Cursor;
}
