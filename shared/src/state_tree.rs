//! The state tree: a path-compressed binary trie that proves presence and absence.
//!
//! Versions share their nodes, so a clone is free and stays valid. Hashes are computed on demand,
//! so a block pays once for each node above the leaves it touched.

use std::sync::{Arc, OnceLock};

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

#[derive(Clone, Default)]
pub struct StateTree(Option<Node>);

#[derive(Clone)]
enum Node {
    Leaf(Arc<(StateLeaf, Hash)>),
    Branch(Arc<Branch>),
}

/// All paths below agree before `bit`, and part there.
#[derive(Clone)]
struct Branch {
    bit: u8,
    children: [Node; 2],
    hash: OnceLock<Hash>,
}

/// The way from the root to the leaf at which a search for some path ends.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StateProof {
    /// From the root down: the bit at which each branch parts, and the hash of the child not taken.
    pub steps: Vec<(u8, Hash)>,
    pub leaf: StateLeaf,
}

impl StateTree {
    /// All zeros if the tree is empty.
    pub fn root(&self) -> Hash {
        self.0.as_ref().map(Node::hash).unwrap_or_default()
    }

    pub fn insert(&mut self, leaf: StateLeaf) {
        let new = Node::Leaf(Arc::new((leaf, leaf.hash())));
        let Some(mut node) = self.0.as_mut() else {
            self.0 = Some(new);
            return;
        };
        let parting = first_difference(&node.search(&leaf.path, |_, _| ()).path, &leaf.path);
        while matches!(node, Node::Branch(branch) if parting.is_none_or(|bit| branch.bit < bit)) {
            node = node.child_to_change(&leaf.path);
        }
        *node = match parting {
            None => new,
            Some(bit) => {
                let mut children = [node.clone(), node.clone()];
                children[side(&leaf.path, bit)] = new;
                Node::Branch(Arc::new(Branch { bit, children, hash: OnceLock::new() }))
            }
        };
    }

    pub fn remove(&mut self, path: &Hash) {
        let Some(mut node) = self.0.as_mut().filter(|root| root.search(path, |_, _| ()).path == *path) else {
            return;
        };
        while let Node::Branch(branch) = node {
            let taken = side(path, branch.bit);
            if let Node::Leaf(_) = branch.children[taken] {
                *node = branch.children[1 - taken].clone();
                return;
            }
            node = node.child_to_change(path);
        }
        self.0 = None;
    }

    /// `None` only if the tree is empty.
    pub fn prove(&self, path: &Hash) -> Option<StateProof> {
        let mut steps = Vec::new();
        let leaf = *self.0.as_ref()?.search(path, |bit, other| steps.push((bit, other.hash())));
        Some(StateProof { steps, leaf })
    }
}

impl Node {
    fn hash(&self) -> Hash {
        match self {
            Self::Leaf(leaf) => leaf.1,
            Self::Branch(branch) => {
                *branch.hash.get_or_init(|| branch_hash(branch.bit, branch.children.each_ref().map(Self::hash)))
            }
        }
    }

    fn search(&self, path: &Hash, mut passed: impl FnMut(u8, &Self)) -> &StateLeaf {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(leaf) => return &leaf.0,
                Self::Branch(branch) => {
                    let taken = side(path, branch.bit);
                    passed(branch.bit, &branch.children[1 - taken]);
                    node = &branch.children[taken];
                }
            }
        }
    }

    /// Unshares a branch from older versions, forgets its hash and steps toward `path`.
    fn child_to_change(&mut self, path: &Hash) -> &mut Self {
        let Self::Branch(branch) = self else { unreachable!("a leaf has no child") };
        let branch = Arc::make_mut(branch);
        branch.hash.take();
        &mut branch.children[side(path, branch.bit)]
    }
}

impl StateLeaf {
    fn hash(&self) -> Hash {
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

fn branch_hash(bit: u8, [left, right]: [Hash; 2]) -> Hash {
    Hash::of_parts(&[&[BRANCH_TAG, bit], &left.0, &right.0])
}

/// Bit 0 is the first byte's highest.
fn side(path: &Hash, bit: u8) -> usize {
    usize::from(path.0[usize::from(bit / 8)] >> (7 - bit % 8) & 1)
}

fn first_difference(a: &Hash, b: &Hash) -> Option<u8> {
    let byte = (0..32).find(|&index| a.0[index] != b.0[index])?;
    Some(byte as u8 * 8 + (a.0[byte] ^ b.0[byte]).leading_zeros() as u8)
}
