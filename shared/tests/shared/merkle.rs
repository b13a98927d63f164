//! Merkle proofs, and the forgeries that rs_merkle alone would accept.

use borsh::BorshSerialize;
use neurochain_shared::merkle::{Leaf, LeafKind, ProofError, Proven, Root, Tree};
use neurochain_shared::{Cursor, Hash};
use rand::RngExt;

fn leaf(received: u32) -> Cursor {
    Cursor { source: 0, destination: 1, received: received.into() }
}

fn tree(size: u32) -> Tree {
    Tree::of(&(0..size).map(leaf).collect::<Vec<_>>())
}

fn every_proof() -> impl Iterator<Item = (Root, Proven<Cursor>)> {
    (1..=40).flat_map(|size| {
        let tree = tree(size);
        (0..size).map(move |index| (tree.root(), tree.prove(index as usize, leaf(index))))
    })
}

/// As docs/encoding.md describes it.
fn root_by_hand(mut layer: Vec<Hash>) -> Hash {
    while layer.len() > 1 {
        let parent = |pair: &[Hash]| pair.get(1).map_or(pair[0], |right| Hash::of_parts(&[&[1], &pair[0].0, &right.0]));
        layer = layer.chunks(2).map(parent).collect();
    }
    layer.pop().unwrap_or_default()
}

#[test]
fn roots_are_as_documented_and_every_leaf_is_provable() {
    for leaves in 0..=40 {
        let hash = root_by_hand((0..leaves).map(|index| leaf(index).leaf_hash()).collect());
        assert_eq!(tree(leaves).root(), Root { hash, leaves });
    }
    for (root, proven) in every_proof() {
        assert_eq!(proven.verify(&root), Ok(()));
    }
}

#[test]
fn no_proof_holds_for_another_index_or_another_leaf() {
    for (root, proven) in every_proof() {
        for index in (0..2 * root.leaves + 2).chain([u32::MAX]) {
            let moved = Proven { index, ..proven.clone() };
            assert_eq!(moved.verify(&root).is_ok(), index == proven.index);
            let forged = Proven { leaf: leaf(1_000), ..moved }.verify(&root).unwrap_err();
            assert_eq!(matches!(forged, ProofError::IndexOutOfRange { .. }), index >= root.leaves);
        }
    }
}

#[test]
fn surplus_missing_and_changed_hashes_are_refused() {
    for (root, proven) in every_proof() {
        let needed = proven.siblings.len();
        for found in (0..needed + 3).filter(|found| *found != needed) {
            let mut resized = proven.clone();
            resized.siblings.resize(found, root.hash);
            assert_eq!(resized.verify(&root), Err(ProofError::WrongLength { found, needed }));
        }
        for at in 0..needed {
            let mut changed = proven.clone();
            changed.siblings[at].0[31] ^= 1;
            assert_eq!(changed.verify(&root), Err(ProofError::WrongRoot));
        }
    }
}

#[test]
fn neither_an_inner_node_nor_another_kind_poses_as_a_leaf() {
    #[derive(BorshSerialize)]
    struct Posing<T>(T);
    impl<T: BorshSerialize> Leaf for Posing<T> {
        const KIND: LeafKind = LeafKind::Event;
    }
    let tree = tree(2);
    let children = Posing([leaf(0).leaf_hash(), leaf(1).leaf_hash()]);
    let shrunk = Root { leaves: 1, ..tree.root() };
    assert_eq!(Proven { leaf: children, index: 0, siblings: vec![] }.verify(&shrunk), Err(ProofError::WrongRoot));
    assert_eq!(tree.prove(0, Posing(leaf(0))).verify(&tree.root()), Err(ProofError::WrongRoot));
}

#[test]
fn the_empty_tree_proves_nothing() {
    let proven = Proven { leaf: leaf(0), index: 0, siblings: vec![] };
    assert_eq!(proven.verify(&tree(0).root()), Err(ProofError::IndexOutOfRange { index: 0, leaves: 0 }));
}

#[test]
fn large_trees_prove_and_any_claimed_size_is_survived() {
    for seed in 0..20 {
        let mut rng = crate::rng(seed);
        let size = rng.random_range(41..3_000);
        let tree = tree(size);
        for index in [0, rng.random_range(0..size), size - 1] {
            assert_eq!(tree.prove(index as usize, leaf(index)).verify(&tree.root()), Ok(()), "seed {seed}");
        }
        for leaves in [u32::MAX, 1 << 31, rng.random_range(1..u32::MAX)] {
            for (index, count) in (0..=32).flat_map(|count| [(0, count), (leaves - 1, count)]) {
                let proven = Proven { leaf: leaf(0), index, siblings: vec![Hash::default(); count] };
                assert!(proven.verify(&Root { leaves, ..tree.root() }).is_err(), "seed {seed}");
            }
        }
    }
}
