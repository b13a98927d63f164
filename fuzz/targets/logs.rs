//! A node's three logs, as a start and `neurochain verify` read them. The input is the files with a
//! separator between them, after one byte that says whether to put their checksums right.

#![no_main]

use neurochain_fuzz::{FIXTURE, blocks, seed, store};
use neurochain_node::consensus::{Input, JournalEntry, Record, Step};
use neurochain_node::replica::Effects;
use neurochain_node::store::{Disk, Store, verify};
use neurochain_shared::Hash;
use neurochain_testkit::sim::SimDisk;

const PATHS: [&str; 4] =
    ["journal/00000001.log", "blocks/00000001.log", "receipts/00000001.log", "blocks/00000002.log"];
const SEPARATOR: &[u8] = b"NEXTFILE";

libfuzzer_sys::fuzz_target!(init: seed("logs", (0..=4).flat_map(seeds)), |input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    let ((&mends, mut rest), disk) = (input.split_first()?, SimDisk::default().shared());
    for path in PATHS {
        let end = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(rest.len());
        let mut file = rest[..end].to_vec();
        rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
        if mends != 0 {
            mend_checksums(&mut file);
        }
        if !file.is_empty() {
            disk.create(path).unwrap().write_at(0, &file).unwrap();
        }
    }
    let _ = verify(&disk, &FIXTURE.genesis, 0);
    let open = || Store::open(&disk, &FIXTURE.genesis, 0, 100).map(|(_, recovered)| recovered.state.root());
    let root = open().ok()?;
    assert_eq!(open().unwrap(), root, "a second start finds another state");
    Some(())
}

/// Otherwise nearly every change would end at a checksum.
fn mend_checksums(file: &mut [u8]) -> Option<()> {
    let checksum = |parts: &[&[u8]]| crc32fast::hash(&parts.concat()).to_le_bytes();
    let (start, mut rest) = file.split_at_mut_checked(60)?;
    let (covered, sum) = start.split_at_mut(56);
    sum.copy_from_slice(&checksum(&[covered]));
    let (salt, mut offset) = (&covered[48..], 60_u64);
    loop {
        let (head, after) = rest.split_at_mut_checked(29)?;
        let length = u32::from_le_bytes(head[17..21].try_into().unwrap());
        if let Some(payload) = after.get(..length as usize) {
            head[21..25].copy_from_slice(&checksum(&[payload]));
        }
        let sum = checksum(&[salt, &offset.to_le_bytes(), &head[..25]]);
        head[25..].copy_from_slice(&sum);
        (rest, offset) = (after.get_mut(length as usize..)?, offset + 29 + u64::from(length));
    }
}

fn seeds(decided: usize) -> [Vec<u8>; 2] {
    let (disk, height) = (SimDisk::default().shared(), decided as u64 + 1);
    let records = [
        Record::Input(Input::Timeout { round: 0, step: Step::Propose }),
        Record::Signed { round: 0, step: Step::Prevote, content: Hash::default() },
    ];
    let journal = records.map(|record| JournalEntry { height, record }).into();
    store(&disk, &blocks()[..decided]).writer.persist(Effects { journal, ..Effects::default() }).unwrap();
    let files: Vec<_> = PATHS[..3].iter().map(|path| contents(&*disk, path)).collect();
    [0, 1].map(|mends| [vec![mends], files.join(SEPARATOR)].concat())
}

fn contents(disk: &dyn Disk, path: &str) -> Vec<u8> {
    let file = disk.open(path).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    let mut mended = bytes.clone();
    mend_checksums(&mut mended);
    assert!(mended == bytes, "the log's format has changed: change mend_checksums with it");
    bytes
}
