//! Merkle trees over lists, on rs_merkle.
//!
//! rs_merkle alone accepts repeated and out-of-range indices, surplus hashes and inner nodes posing
//! as leaves. Here a proof has one index, the leaf count comes from the signed root, the number of
//! hashes must be exact, and leaves and nodes are hashed under different tags.

use std::ops::Deref;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize, io};
use rs_merkle::{Hasher, MerkleProof, MerkleTree};

use crate::{Hash, encode};

const LEAF_TAG: u8 = 0;
const NODE_TAG: u8 = 1;

/// Keeps a leaf of one type from being read as another.
#[derive(Clone, Copy)]
pub enum LeafKind {
    Transaction = 0,
    Delivery = 1,
    Evidence = 2,
    LastCommit = 3,
    Cursor = 4,
    Packet = 5,
    Event = 6,
    NamedTransaction = 7,
    ReadyNote = 8,
    RestartSet = 9,
    Grant = 10,
}

pub trait Leaf: BorshSerialize {
    const KIND: LeafKind;

    fn leaf_hash(&self) -> Hash {
        leaf_hash(Self::KIND, &encode(self))
    }
}

pub(crate) fn leaf_hash(kind: LeafKind, bytes: &[u8]) -> Hash {
    Hash::of_parts(&[&[LEAF_TAG, kind as u8], bytes])
}

/// A large leaf that is hashed once and cheap to clone.
#[derive(Debug, PartialEq, Eq)]
pub struct Hashed<T>(Arc<(Hash, usize, T)>);

impl<T: Leaf> Hashed<T> {
    pub fn new(value: T) -> Self {
        let bytes = encode(&value);
        Self(Arc::new((leaf_hash(T::KIND, &bytes), bytes.len(), value)))
    }

    pub fn size(&self) -> usize {
        self.0.1
    }
}

impl<T: Leaf> Leaf for Hashed<T> {
    const KIND: LeafKind = T::KIND;

    fn leaf_hash(&self) -> Hash {
        self.0.0
    }
}

impl<T> Clone for Hashed<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.2
    }
}

impl<T: BorshSerialize> BorshSerialize for Hashed<T> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.0.2.serialize(writer)
    }
}

impl<T: Leaf + BorshDeserialize> BorshDeserialize for Hashed<T> {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        T::deserialize_reader(reader).map(Self::new)
    }
}

/// A tree as a header commits to it. The empty tree's hash is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Root {
    pub hash: Hash,
    pub leaves: u32,
}

#[derive(Clone)]
struct NodeHasher;

impl Hasher for NodeHasher {
    type Hash = [u8; 32];

    fn hash(children: &[u8]) -> [u8; 32] {
        Hash::of_parts(&[&[NODE_TAG], children]).0
    }

    /// As the default, which allocates three times.
    fn concat_and_hash(left: &[u8; 32], right: Option<&[u8; 32]>) -> [u8; 32] {
        right.map_or(*left, |right| Self::hash([*left, *right].as_flattened()))
    }
}

pub struct Tree(MerkleTree<NodeHasher>);

impl Tree {
    pub fn new(leaf_hashes: impl IntoIterator<Item = Hash>) -> Self {
        let leaves: Vec<_> = leaf_hashes.into_iter().map(|hash| hash.0).collect();
        Self(MerkleTree::from_leaves(&leaves))
    }

    pub fn of<T: Leaf>(leaves: &[T]) -> Self {
        Self::new(leaves.iter().map(Leaf::leaf_hash))
    }

    pub fn root(&self) -> Root {
        Root { hash: Hash(self.0.root().unwrap_or_default()), leaves: self.0.leaves_len() as u32 }
    }

    /// Pairs `leaf`, which must be the tree's leaf at `index`, with its proof.
    pub fn prove<T: Leaf>(&self, index: usize, leaf: T) -> Proven<T> {
        let siblings = self.0.proof(&[index]).proof_hashes().iter().copied().map(Hash).collect();
        Proven { leaf, index: index as u32, siblings }
    }
}

/// A leaf with the proof that it is in a tree.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Proven<T> {
    pub leaf: T,
    pub index: u32,
    /// From the leaf upward.
    pub siblings: Vec<Hash>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    #[error("the Merkle proof is for leaf {index} of a tree with {leaves} leaves")]
    IndexOutOfRange { index: u32, leaves: u32 },
    #[error("the Merkle proof has {found} hashes where its leaf needs {needed}")]
    WrongLength { found: usize, needed: usize },
    #[error("the Merkle proof does not lead to the certified root")]
    WrongRoot,
}

impl<T: Leaf> Proven<T> {
    pub fn verify(&self, root: &Root) -> Result<(), ProofError> {
        if self.index >= root.leaves {
            return Err(ProofError::IndexOutOfRange { index: self.index, leaves: root.leaves });
        }
        let needed = sibling_count(self.index, root.leaves);
        if self.siblings.len() != needed {
            return Err(ProofError::WrongLength { found: self.siblings.len(), needed });
        }
        let proof = MerkleProof::<NodeHasher>::new(self.siblings.iter().map(|hash| hash.0).collect());
        let (index, leaf) = (self.index as usize, self.leaf.leaf_hash().0);
        let holds = proof.verify(root.hash.0, &[index], &[leaf], root.leaves as usize);
        holds.then_some(()).ok_or(ProofError::WrongRoot)
    }
}

/// The last node of an odd layer has no sibling and moves up unchanged.
fn sibling_count(mut index: u32, mut width: u32) -> usize {
    let mut count = 0;
    while width > 1 {
        count += usize::from(index ^ 1 < width);
        index /= 2;
        width = width.div_ceil(2);
    }
    count
}
