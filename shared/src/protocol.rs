//! Protocol versions, and the notes by which a validator's node says which one it runs.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::encoding::tagged;
use crate::merkle::{Leaf, LeafKind};
use crate::{Address, Domain, Hash, PublicKey, Scheme, SecretKey, Signature};

/// Names the rules by which a shard's blocks run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct ProtocolVersion(pub u32);

impl ProtocolVersion {
    pub const V1: Self = Self(1);
    pub const V2: Self = Self(2);
    /// The newest that this release runs.
    pub const NEWEST: Self = Self::V2;

    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Says that a node with this consensus key follows the chain. Nobody can sign one ahead of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ReadyNote {
    pub domain: Domain,
    pub validator: Address,
    pub key_hash: Hash,
    /// A recent block.
    pub height: u64,
    pub block: Hash,
    /// The newest that the node runs.
    pub version: ProtocolVersion,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SignedNote {
    pub note: ReadyNote,
    pub signature: Signature,
}

impl Leaf for SignedNote {
    const KIND: LeafKind = LeafKind::ReadyNote;
}

impl ReadyNote {
    fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-ready|", self)
    }

    pub fn sign(self, key: &SecretKey, scheme: &dyn Scheme) -> SignedNote {
        SignedNote { note: self, signature: scheme.sign(key, &self.signing_bytes()) }
    }
}

impl SignedNote {
    pub fn is_signed_by(&self, key: &PublicKey, scheme: &dyn Scheme) -> bool {
        scheme.verify(key, &self.note.signing_bytes(), &self.signature)
    }
}
