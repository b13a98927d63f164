//! A tree as a stream of pages from left to right, each of which proves itself and that none was left out.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::page::{Contents, PAGE_BYTES, fork, stored_bytes};
use super::proof::{branch_hash, first_difference, side};
use super::{Node, StateTree};
use crate::Hash;
use crate::encoding::bounded_list;

/// The leftmost page of the next subtree.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Piece {
    /// From that subtree's top down: the bit of each branch, and the hash of its right child.
    #[borsh(deserialize_with = "bounded_list::<256, _>")]
    steps: Vec<(u8, Hash)>,
    pub page: Arc<Contents>,
}

/// Follows a stream of pieces.
#[derive(Clone)]
pub struct PieceCheck {
    /// The subtrees still to come, the next one last, each with the bit of the branch above it.
    awaited: Vec<(Option<u8>, Hash)>,
    /// The first path of the last page.
    position: Option<Hash>,
    /// The size of the last page, if the next subtree is its sibling.
    sibling_bytes: Option<usize>,
}

impl StateTree {
    /// All pages, or those that follow the one that starts at `after`.
    pub fn pieces(&self, after: Option<Hash>) -> impl Iterator<Item = Piece> + Send + use<> {
        let (tree, mut awaited) = (self.clone(), Vec::from_iter(self.root.clone()));
        if let Some(after) = after {
            while let Some(Node::Branch(branch)) = awaited.pop() {
                let [left, right] = branch.children.clone();
                let is_passed = right.first_path() <= after;
                awaited.push(right);
                awaited.extend((!is_passed).then_some(left));
            }
        }
        std::iter::from_fn(move || {
            let (mut node, mut steps) = (awaited.pop()?, Vec::new());
            loop {
                match node {
                    Node::Page(page) => return Some(Piece { steps, page: tree.peek(&page) }),
                    Node::Branch(branch) => {
                        let [left, right] = branch.children.clone();
                        steps.push((branch.bit, right.hash()));
                        awaited.push(right);
                        node = left;
                    }
                }
            }
        })
    }
}

impl PieceCheck {
    pub fn new(root: Hash) -> Self {
        Self { awaited: vec![(None, root)], position: None, sibling_bytes: None }
    }

    /// Whether this is the next piece of the tree. If it is not, nothing changes.
    #[must_use]
    pub fn accept(&mut self, Piece { steps, page }: &Piece) -> bool {
        let Some(&(bit_above, awaited)) = self.awaited.last() else { return false };
        let (first, bytes) = (page.first_path(), stored_bytes(page.slots()));
        let hash = steps.iter().rev().fold(page.hash(), |left, &(bit, right)| branch_hash(bit, [left, right]));
        // A root that a quorum made up could be of a tree in which no search finds its way.
        let bits = bit_above.into_iter().chain(steps.iter().map(|(bit, _)| *bit));
        let is_well_formed = bits.chain(fork(page.slots()).map(|(bit, _)| bit)).is_sorted_by(|a, b| a < b)
            && steps.iter().all(|(bit, _)| side(&first, *bit) == 0)
            && self.position.and_then(|last| first_difference(&last, &first)) == bit_above;
        // Or a sender could make us keep a stub for each entry.
        let is_too_small = steps.is_empty() && self.sibling_bytes.is_some_and(|left| left + bytes <= PAGE_BYTES);
        if hash != awaited || !is_well_formed || is_too_small {
            return false;
        }
        self.awaited.pop();
        self.awaited.extend(steps.iter().map(|&(bit, right)| (Some(bit), right)));
        (self.position, self.sibling_bytes) = (Some(first), (!steps.is_empty()).then_some(bytes));
        true
    }

    pub fn is_complete(&self) -> bool {
        self.awaited.is_empty()
    }

    /// What [`StateTree::pieces`] needs to go on from here. `None` before the first piece.
    pub fn position(&self) -> Option<Hash> {
        self.position
    }
}
