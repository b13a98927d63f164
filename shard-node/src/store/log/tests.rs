use std::fs;
use std::path::PathBuf;

use neurochain_shared::Hash;
use tempfile::TempDir;

use super::*;
use crate::store::DataDir;

const DOMAIN: Domain = Domain { genesis_hash: Hash([1; 32]), shard: 0 };

struct Folder {
    files: LogFiles,
    dir: TempDir,
}

impl Folder {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self { files: LogFiles::new(Arc::new(DataDir::lock(dir.path()).unwrap()), "log", DOMAIN), dir }
    }

    fn file(&self, segment: u64) -> PathBuf {
        self.dir.path().join(self.files.path(segment))
    }

    fn open(&self) -> Result<(Log, Vec<u64>), StoreError> {
        let mut values = Vec::new();
        let visit = |record: Record| record.decode().map(|value| values.push(value));
        Ok((Log::open(self.files.clone(), Position::default(), u64::MAX, visit)?, values))
    }

    /// Writes 1 and 2 with a sync after each, then 3 and 4 without. Returns where 3 starts.
    fn write_four(&self) -> usize {
        let (mut log, _) = self.open().unwrap();
        let mut third = 0;
        for value in 1..=4_u64 {
            log.append(Label::default(), &value).unwrap();
            if value <= 2 {
                log.sync().unwrap();
                third = log.end().offset as usize;
            }
        }
        third
    }
}

#[test]
fn a_tail_torn_at_any_byte_is_cut_and_the_log_goes_on() {
    let folder = Folder::new();
    let third = folder.write_four();
    let whole = fs::read(folder.file(1)).unwrap();
    let fourth = third.midpoint(whole.len());
    for at in third..whole.len() {
        let mut holed = whole.clone();
        holed[at] ^= 0x10;
        for torn in [&whole[..at], &holed] {
            fs::write(folder.file(1), torn).unwrap();
            let (mut log, mut values) = folder.open().unwrap();
            assert_eq!(values, if at < fourth { vec![1, 2] } else { vec![1, 2, 3] }, "torn at {at}");
            log.append(Label::default(), &9_u64).unwrap();
            values.push(9);
            assert_eq!(folder.open().unwrap().1, values);
        }
    }
}

#[test]
fn a_flipped_bit_in_any_synced_byte_is_reported_and_nothing_is_cut() {
    let folder = Folder::new();
    folder.write_four();
    let (mut log, _) = folder.open().unwrap();
    log.append(Label::default(), &5_u64).unwrap();
    log.sync().unwrap();
    let whole = fs::read(folder.file(1)).unwrap();
    for at in 0..log.synced_end().offset as usize {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x01;
        fs::write(folder.file(1), &flipped).unwrap();
        assert!(matches!(folder.open(), Err(StoreError::Damaged { .. })), "byte {at}");
        assert_eq!(fs::read(folder.file(1)).unwrap(), flipped);
    }
}

#[test]
fn a_short_or_missing_older_file_is_damage() {
    let folder = Folder::new();
    let (mut log, _) = folder.open().unwrap();
    for value in 1..=3_u64 {
        log.append(Label::default(), &value).unwrap();
        log.rotate().unwrap();
    }
    assert_eq!(folder.open().unwrap().1, [1, 2, 3]);
    let second = fs::read(folder.file(2)).unwrap();
    fs::write(folder.file(2), &second[..second.len() - 1]).unwrap();
    assert!(matches!(folder.open(), Err(StoreError::Damaged { .. })));
    fs::remove_file(folder.file(2)).unwrap();
    assert!(folder.open().err().unwrap().to_string().contains("00000002.log is damaged: it is missing"));
}

#[test]
fn another_chain_and_a_newer_format_are_named() {
    let mut folder = Folder::new();
    folder.write_four();
    folder.files.domain.shard = 1;
    assert!(folder.open().err().unwrap().to_string().contains("belongs to shard 0 of genesis 010101010101"));

    let newer = Stamp { version: 2, ..Stamp::new(MAGIC, DOMAIN) };
    fs::write(folder.file(1), Segment::start(newer.bytes()).unwrap()).unwrap();
    assert!(matches!(folder.open(), Err(StoreError::NewerFormat { version: 2, .. })));
}
