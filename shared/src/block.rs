//! Blocks, whole and compact.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::encoding::bounded_list;
use crate::limits::MAX_DELIVERIES_PER_BLOCK;
use crate::merkle::{Hashed, Leaf, LeafKind, Root, Tree, leaf_hash};
use crate::{Certificate, Delivery, Evidence, Hash, Header, Transaction};

/// A block's contents, in the order in which they run. `T` is a transaction or its leaf hash.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Body<T = Transaction> {
    /// The previous block's precommits as the proposer saw them. `None` only at height 1.
    pub last_commit: Option<Hashed<Certificate>>,
    #[borsh(deserialize_with = "bounded_list::<MAX_DELIVERIES_PER_BLOCK, _>")]
    pub deliveries: Vec<Hashed<Delivery>>,
    pub evidence: Vec<Hashed<Evidence>>,
    pub transactions: Vec<T>,
}

/// A body that names its transactions by leaf hash, as proposals do.
pub type CompactBody = Body<Hash>;

impl<T> Body<T> {
    pub fn with_transactions<U>(&self, transactions: Vec<U>) -> Body<U> {
        Body {
            last_commit: self.last_commit.clone(),
            deliveries: self.deliveries.clone(),
            evidence: self.evidence.clone(),
            transactions,
        }
    }
}

impl Body {
    pub fn compact(&self) -> CompactBody {
        self.with_transactions(self.transactions.iter().map(Leaf::leaf_hash).collect())
    }

    pub fn root(&self) -> Root {
        self.compact().root()
    }
}

impl CompactBody {
    pub fn root(&self) -> Root {
        let leaves = (self.last_commit.iter().map(Leaf::leaf_hash))
            .chain(self.deliveries.iter().map(Leaf::leaf_hash))
            .chain(self.evidence.iter().map(Leaf::leaf_hash))
            // Tagged once more: a bare hash could pose as a delivery's leaf and still match the root.
            .chain(self.transactions.iter().map(|hash| leaf_hash(LeafKind::NamedTransaction, &hash.0)));
        Tree::new(leaves).root()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Block {
    pub header: Header,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CertifiedBlock {
    pub block: Block,
    pub certificate: Certificate,
}
