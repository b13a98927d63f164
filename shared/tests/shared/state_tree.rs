//! The state tree against a plain map.

use std::collections::BTreeMap;

use neurochain_shared::Hash;
use neurochain_shared::state_tree::{StateLeaf, StateTree};
use rand::RngExt;
use rand::seq::SliceRandom;

/// Half are random, and half differ from zero in one bit, which makes the deepest trees.
fn path(number: u8) -> Hash {
    if number.is_multiple_of(2) {
        return Hash::of(&[number]);
    }
    let mut path = Hash::default();
    path.0[usize::from(number / 8)] = 0x80 >> (number % 8);
    path
}

fn tree_of(entries: impl IntoIterator<Item = (Hash, Hash)>) -> StateTree {
    let mut tree = StateTree::default();
    entries.into_iter().for_each(|(path, value)| tree.insert(StateLeaf { path, value }));
    tree
}

#[test]
fn every_version_proves_what_it_held_and_nothing_else() {
    for seed in 0..6 {
        let mut rng = crate::rng(seed);
        let (mut tree, mut map, mut versions) = (StateTree::default(), BTreeMap::new(), Vec::new());
        for _ in 0..6 {
            for _ in 0..100 {
                let (path, value) = (path(rng.random()), Hash(rng.random()));
                if rng.random_bool(0.6) {
                    tree.insert(StateLeaf { path, value });
                    map.insert(path, value);
                } else {
                    tree.remove(&path);
                    map.remove(&path);
                }
            }
            versions.push((tree.clone(), tree.root(), map.clone()));
        }
        for (tree, root, map) in versions {
            let mut entries: Vec<_> = map.clone().into_iter().collect();
            entries.shuffle(&mut rng);
            assert_eq!((tree.root(), tree_of(entries).root()), (root, root), "seed {seed}: history must not matter");
            for path in (0..=255).map(path) {
                let (proof, held) = (tree.prove(&path).unwrap(), map.get(&path).copied());
                for claim in [None, held, Some(proof.leaf.value), Some(root)] {
                    assert_eq!(proof.proves(&root, &path, claim), claim == held, "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn no_other_proof_shows_a_present_entry_absent() {
    let tree = tree_of((0..40).map(|number| (path(number), Hash::of(&[number]))));
    for (present, other) in (0..40).flat_map(|present| (0..80).map(move |other| (path(present), path(other)))) {
        assert!(!tree.prove(&other).unwrap().proves(&tree.root(), &present, None));
    }
}

#[test]
fn a_changed_step_is_refused() {
    let tree = tree_of((0..40).map(|number| (path(number), Hash::default())));
    for path in (0..80).map(path) {
        let proof = tree.prove(&path).unwrap();
        let held = (proof.leaf.path == path).then_some(proof.leaf.value);
        for at in 0..proof.steps.len() {
            let [mut bit, mut hash, mut short] = [proof.clone(), proof.clone(), proof.clone()];
            bit.steps[at].0 ^= 1;
            hash.steps[at].1.0[0] ^= 1;
            short.steps.remove(at);
            assert!([bit, hash, short].iter().all(|forged| !forged.proves(&tree.root(), &path, held)));
        }
    }
}

#[test]
fn removing_everything_leaves_the_empty_root() {
    let mut tree = tree_of((0..=255).map(|number| (path(number), Hash::default())));
    (0..=255).for_each(|number| tree.remove(&path(number)));
    assert_eq!((tree.root(), tree.prove(&path(0))), (Hash::default(), None));
}
