//! The state tree against a plain map, in memory and stored.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use neurochain_shared::state_tree::{Entry, PAGE_BYTES, PageId, PageSource, PageStub, Piece, PieceCheck, StateTree};
use neurochain_shared::{Hash, decode, encode};
use rand::RngExt;

type Map = BTreeMap<u16, Vec<u8>>;

fn path(key: u16) -> Hash {
    Hash::of(&key.to_le_bytes())
}

fn change(key: u16, value: Option<&Vec<u8>>) -> (Hash, Option<Entry>) {
    (path(key), value.map(|value| Entry::new(&key.to_le_bytes(), value)))
}

fn tree_of(map: &Map) -> StateTree {
    let mut tree = StateTree::default();
    tree.apply(map.iter().map(|(key, value)| change(*key, Some(value))).collect());
    tree
}

fn filled(keys: u16) -> Map {
    (0..keys).map(|key| (key, vec![key as u8; 200])).collect()
}

/// The root as docs/encoding.md defines it, with no pages.
fn plain_root(map: &Map) -> Hash {
    fn below(leaves: &[(Hash, Hash)], bit: usize) -> Hash {
        match leaves.split_at(leaves.partition_point(|(path, _)| path.0[bit / 8] & (0x80 >> (bit % 8)) == 0)) {
            ([(path, value)], []) | ([], [(path, value)]) => Hash::of_parts(&[&[2], &path.0, &value.0]),
            ([], _) | (_, []) => below(leaves, bit + 1),
            (left, right) => Hash::of_parts(&[&[3, bit as u8], &below(left, bit + 1).0, &below(right, bit + 1).0]),
        }
    }
    let leaves: BTreeMap<_, _> = map.iter().map(|(key, value)| (path(*key), Hash::of(value))).collect();
    if map.is_empty() { Hash::default() } else { below(&Vec::from_iter(leaves), 0) }
}

#[derive(Default)]
struct Shelf(Mutex<BTreeMap<PageId, Vec<u8>>>);

impl PageSource for Shelf {
    fn page(&self, id: PageId) -> Option<Vec<u8>> {
        self.0.lock().unwrap().get(&id).cloned()
    }

    fn fail(&self, fault: String) -> ! {
        resume_unwind(Box::new(fault))
    }
}

fn stored(map: &Map) -> (StateTree, Arc<Shelf>, Vec<PageStub>) {
    let shelf = Arc::new(Shelf::default());
    let store = |Piece { page, .. }| {
        let stub = PageStub::of(&page, 0);
        shelf.0.lock().unwrap().insert(stub.id, page.to_bytes());
        stub
    };
    let stubs: Vec<_> = tree_of(map).pieces(None).map(store).collect();
    (StateTree::open(&stubs, shelf.clone(), 20_000), shelf, stubs)
}

fn stream(tree: &StateTree, after: Option<Hash>) -> Vec<Vec<u8>> {
    tree.pieces(after).map(|piece| encode(&piece)).collect()
}

#[test]
fn every_version_holds_and_proves_what_it_held_while_the_storage_moves_on() {
    const KEYS: u16 = 300;
    for seed in 0..8 {
        let (mut rng, mut map, mut versions) = (crate::rng(seed), filled(3), Vec::new());
        let (mut tree, shelf, stubs) = stored(&map);
        let (mut written, mut live) = (tree.clone(), stubs.len());
        for round in 0..60 {
            // The tree grows and shrinks in turn, so that pages split and join.
            let (fill, mut changes) = (if round / 15 % 2 == 0 { 0.9 } else { 0.05 }, Vec::new());
            for _ in 0..rng.random_range(0..[4, 150][round % 2]) {
                let (key, size) = (rng.random_range(0..KEYS), if rng.random_bool(0.02) { 2 * PAGE_BYTES } else { 300 });
                let value = rng.random_bool(fill).then(|| vec![rng.random(); rng.random_range(0..size)]);
                changes.push(change(key, value.as_ref()));
                _ = if let Some(value) = value { map.insert(key, value) } else { map.remove(&key) };
            }
            tree.apply(changes);
            assert_eq!(tree.root(), plain_root(&map), "seed {seed}");
            if rng.random_bool(0.6) {
                let difference = tree.difference_from(&written);
                for page in &difference.new {
                    assert!(shelf.0.lock().unwrap().insert(page.stub.id, tree.contents(page).to_bytes()).is_none());
                }
                tree.note_stored(&difference);
                (written, live) = (tree.clone(), live + difference.new.len() - difference.gone.len());
                assert_eq!(live, tree.pieces(None).count());
            }
            versions.extend((round % 7 == 0 && !map.is_empty()).then(|| (tree.clone(), map.clone())));
        }
        for (tree, map) in versions {
            assert!(stream(&tree, None) == stream(&tree_of(&map), None), "seed {seed}: history must not matter");
            for key in 0..KEYS {
                assert_eq!(tree.get(&path(key)).map(|entry| entry.value().to_vec()).as_ref(), map.get(&key));
                let (proof, held) = (tree.prove(&path(key)).unwrap(), map.get(&key).map(|value| Hash::of(value)));
                for claim in [None, held, Some(proof.leaf.value)] {
                    assert_eq!(proof.proves(&tree.root(), &path(key), claim), claim == held, "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn a_page_that_is_lost_or_altered_gives_no_answer() {
    let map = filled(100);
    let (_, shelf, stubs) = stored(&map);
    let (id, whole) = (stubs[1].id, shelf.page(stubs[1].id).unwrap());
    let key = (0..100).find(|key| path(*key) == id.first_path).unwrap();
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    let cut = |length: usize| whole[..length].to_vec();
    let wrong = (0..whole.len()).flat_map(|at| [flipped(at), cut(at)]).chain(shelf.page(stubs[2].id));
    for bytes in wrong.map(Some).chain([None]) {
        shelf.0.lock().unwrap().remove(&id);
        shelf.0.lock().unwrap().extend(bytes.map(|bytes| (id, bytes)));
        let tree = StateTree::open(&stubs, shelf.clone(), 0);
        assert!(catch_unwind(AssertUnwindSafe(|| tree.get(&path(key)))).is_err_and(|fault| fault.is::<String>()));
    }
    assert_ne!(StateTree::open(&stubs[1..], shelf, 0).root(), plain_root(&map));
}

#[test]
fn only_the_next_piece_is_accepted_and_a_stream_goes_on_from_any() {
    let tree = tree_of(&filled(200));
    let (pieces, mut check) = (Vec::from_iter(tree.pieces(None)), PieceCheck::new(tree.root()));
    for (index, piece) in pieces.iter().enumerate() {
        assert!(stream(&tree, check.position()) == stream(&tree, None)[index..] && !check.is_complete());
        assert!((0..pieces.len()).all(|other| other == index || !check.accept(&pieces[other])));
        for at in 0..200 {
            let mut bytes = encode(piece);
            bytes[at] ^= 1 << (at % 8);
            assert!(!decode(&bytes).is_ok_and(|altered| check.accept(&altered)), "byte {at}");
        }
        assert!(check.accept(piece));
    }
    assert!(pieces.len() > 10 && check.is_complete() && stream(&tree, check.position()).is_empty());
}

#[test]
fn a_page_that_is_sent_in_halves_is_refused() {
    let (map, mut keys) = (filled(2), [0, 1]);
    keys.sort_by_key(|key| path(*key));
    let (tree, pages) = (tree_of(&map), keys.map(|key| encode(&(&key.to_le_bytes()[..], &map[&key]))));
    let half = |steps: Vec<(u8, Hash)>, page: &Vec<u8>| decode(&encode(&(steps, page))).unwrap();
    let mut check = PieceCheck::new(tree.root());
    assert!(check.accept(&half(tree.prove(&path(keys[0])).unwrap().steps, &pages[0])));
    assert!(!check.accept(&half(Vec::new(), &pages[1])));
}

#[test]
fn no_other_proof_shows_a_present_entry_absent() {
    let tree = tree_of(&filled(40));
    for (present, other) in (0..40).flat_map(|present| (0..80).map(move |other| (path(present), path(other)))) {
        assert!(!tree.prove(&other).unwrap().proves(&tree.root(), &present, None));
    }
}

#[test]
fn a_changed_step_is_refused() {
    let tree = tree_of(&filled(40));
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
    let mut tree = tree_of(&filled(256));
    (0..256).for_each(|key| tree.apply(vec![change(key, None)]));
    assert_eq!((tree.root(), tree.prove(&path(0))), (Hash::default(), None));
}
