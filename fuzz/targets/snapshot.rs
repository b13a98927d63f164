//! A snapshot, as a peer or a file gives it. One that is accepted must balance, and a node must start from it.

#![no_main]

use neurochain_fuzz::{FIXTURE, blocks, seed, store};
use neurochain_node::store::{Snapshot, Store};
use neurochain_testkit::sim::SimDisk;

libfuzzer_sys::fuzz_target!(init: seed("snapshot", (2..=4).map(valid)), |input: &[u8]| {
    let disk = SimDisk::default().shared();
    if let Ok(taken) = Store::restore(&disk, &FIXTURE.genesis, 0, input) {
        let state = Store::open(&disk, &FIXTURE.genesis, 0, 100).unwrap().1.state;
        assert_eq!((state.root(), state.check_books()), (taken.state_root, Ok(())));
    }
});

fn valid(height: usize) -> Vec<u8> {
    let store = store(&SimDisk::default().shared(), &blocks()[..height]);
    Snapshot::of(&store.archive.view(), &store.history).unwrap().unwrap().into_bytes().unwrap()
}
