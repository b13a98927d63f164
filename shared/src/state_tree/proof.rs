//! How the tree is hashed, and the proof of one entry or of its absence.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Hash;

const LEAF_TAG: u8 = 2;
const BRANCH_TAG: u8 = 3;

/// The hashes of one entry's key and value. The key's hash is its path through the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StateLeaf {
    pub path: Hash,
    pub value: Hash,
}

/// The way from the root to the leaf at which a search for some path ends.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StateProof {
    /// From the root down: the bit at which each branch parts, and the hash of the child not taken.
    pub steps: Vec<(u8, Hash)>,
    pub leaf: StateLeaf,
}

impl StateLeaf {
    pub(super) fn hash(&self) -> Hash {
        Hash::of_parts(&[&[LEAF_TAG], &self.path.0, &self.value.0])
    }
}

impl StateProof {
    /// Whether, under `root`, `path` holds a value with this hash, or nothing if it is `None`.
    pub fn proves(&self, root: &Hash, path: &Hash, value: Option<Hash>) -> bool {
        let found = (self.leaf.path == *path).then_some(self.leaf.value);
        // Bits only grow on the way down, which also bounds the work at 256 steps.
        let descends = self.steps.is_sorted_by(|upper, lower| upper.0 < lower.0);
        let climb = |below: Hash, &(bit, other): &(u8, Hash)| {
            let mut children = [other; 2];
            children[side(path, bit)] = below;
            branch_hash(bit, children)
        };
        found == value && descends && self.steps.iter().rev().fold(self.leaf.hash(), climb) == *root
    }
}

pub(super) fn branch_hash(bit: u8, [left, right]: [Hash; 2]) -> Hash {
    Hash::of_parts(&[&[BRANCH_TAG, bit], &left.0, &right.0])
}

/// Bit 0 is the first byte's highest.
pub(super) fn side(path: &Hash, bit: u8) -> usize {
    usize::from(path.0[usize::from(bit / 8)] >> (7 - bit % 8) & 1)
}

pub(super) fn first_difference(a: &Hash, b: &Hash) -> Option<u8> {
    let byte = (0..32).find(|&index| a.0[index] != b.0[index])?;
    Some(byte as u8 * 8 + (a.0[byte] ^ b.0[byte]).leading_zeros() as u8)
}
