//! A snapshot, as a peer or a file gives it. One that is accepted must balance, and a node must start from it.

#![no_main]

use neurochain_fuzz::{FIXTURE, blocks, seed, store};
use neurochain_node::store::{Snapshot, Store};
use neurochain_testkit::sim::SimDisk;

libfuzzer_sys::fuzz_target!(init: seed("snapshot", (2..=4).map(valid)), |input: &[u8]| {
    if let Ok(snapshot) = Snapshot::read(input, &FIXTURE.genesis, 0) {
        snapshot.state.check_books().unwrap();
        let (disk, root) = (SimDisk::default().shared(), snapshot.state.root());
        Store::restore(&disk, snapshot).unwrap();
        assert_eq!(Store::open(&disk, &FIXTURE.genesis, 0, 100).unwrap().1.state.root(), root);
    }
});

fn valid(height: usize) -> Vec<u8> {
    let store = store(&SimDisk::default().shared(), &blocks()[..height]);
    Snapshot::of(&store.archive.view(), &store.history).unwrap().unwrap().into_chunks().flatten().collect()
}
