//! Blocks, whole and compact.

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::bounded_list;
use crate::limits::{MAX_DELIVERIES_PER_BLOCK, MAX_NOTES_PER_BLOCK};
use crate::merkle::{Hashed, Leaf, LeafKind, Root, Tree, leaf_hash};
use crate::{Certificate, DecodeError, Delivery, Evidence, Hash, Header, SignedNote, Transaction, ValidatorSet};

/// Starts a body with notes or a restart. Any other starts with 0 or 1, as the first release stored it.
const EXTENDED_BODY: u8 = 2;

/// A block's contents, in the order in which they run. `T` is a transaction or its leaf hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body<T = Transaction> {
    /// The previous block's precommits as the proposer saw them. `None` at height 1, and in or after a restart.
    pub last_commit: Option<Hashed<Certificate>>,
    pub notes: Vec<Hashed<SignedNote>>,
    pub deliveries: Vec<Hashed<Delivery>>,
    pub evidence: Vec<Hashed<Evidence>>,
    pub transactions: Vec<T>,
    /// The new set, in the block of a restart. That block holds nothing else.
    pub restart: Option<ValidatorSet>,
}

/// A body that names its transactions by leaf hash, as proposals do.
pub type CompactBody = Body<Hash>;

impl<T> Default for Body<T> {
    fn default() -> Self {
        Self {
            last_commit: None,
            notes: Vec::new(),
            deliveries: Vec::new(),
            evidence: Vec::new(),
            transactions: Vec::new(),
            restart: None,
        }
    }
}

impl<T> Body<T> {
    fn is_extended(&self) -> bool {
        !self.notes.is_empty() || self.restart.is_some()
    }

    pub fn with_transactions<U>(&self, transactions: Vec<U>) -> Body<U> {
        Body {
            last_commit: self.last_commit.clone(),
            notes: self.notes.clone(),
            deliveries: self.deliveries.clone(),
            evidence: self.evidence.clone(),
            transactions,
            restart: self.restart.clone(),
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
            .chain(self.transactions.iter().map(|hash| leaf_hash(LeafKind::NamedTransaction, &hash.0)))
            .chain(self.notes.iter().map(Leaf::leaf_hash))
            .chain(self.restart.iter().map(Leaf::leaf_hash));
        Tree::new(leaves).root()
    }
}

impl<T: BorshSerialize> BorshSerialize for Body<T> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        if self.is_extended() {
            (EXTENDED_BODY, &self.notes, &self.restart).serialize(writer)?;
        }
        (&self.last_commit, &self.deliveries, &self.evidence, &self.transactions).serialize(writer)
    }
}

impl<T: BorshDeserialize> BorshDeserialize for Body<T> {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let mut body = Self::default();
        let mut first = u8::deserialize_reader(reader)?;
        if first == EXTENDED_BODY {
            body.notes = bounded_list::<MAX_NOTES_PER_BLOCK, _>(reader)?;
            body.restart = BorshDeserialize::deserialize_reader(reader)?;
            if !body.is_extended() {
                return Err(DecodeError::new("an extended body has neither notes nor a restart").into());
            }
            first = u8::deserialize_reader(reader)?;
        }
        body.last_commit = BorshDeserialize::deserialize_reader(&mut io::Read::chain(&[first][..], &mut *reader))?;
        body.deliveries = bounded_list::<MAX_DELIVERIES_PER_BLOCK, _>(reader)?;
        (body.evidence, body.transactions) = BorshDeserialize::deserialize_reader(reader)?;
        Ok(body)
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
