//! The catalog's answers against a plain reading of the same blocks.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use neurochain_shared::{Address, Amount, Domain, Event, Hash, Header, RewardKind, Transfer, encode};
use neurochain_testkit::fixture::Fixture;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use super::{CatalogWriter, FOLDER, verify};
use crate::store::index::{BlockSummary, EVENTS, SUMMARY, receipts};
use crate::store::log::{Label, Log, Position};
use crate::store::{DEFAULT_STATE_CACHE_MIB, DataDir, Disk, StoreError};

const ACCOUNTS: u8 = 12;

/// Pairs of them differ only in being a validator's.
fn account(number: u8) -> Address {
    let plain = Address::from_key_hash(Hash([number / 2; 32]));
    if number.is_multiple_of(2) { plain } else { plain.validator() }
}

fn chain(length: u64, payments: usize, seed: u64) -> Vec<(u64, Vec<Event>)> {
    let (mut dice, mut nonces) = (ChaCha8Rng::seed_from_u64(seed), BTreeMap::new());
    let block = |height| {
        let mut events = Vec::new();
        for _ in 0..dice.random_range(0..=payments) {
            // Some accounts are rare.
            let [from, to] =
                [(); 2].map(|()| account(dice.random_range(0..ACCOUNTS).min(dice.random_range(0..ACCOUNTS))));
            let nonce = *nonces.entry(from).and_modify(|nonce| *nonce += 1).or_default();
            let (transaction, amount) = (Hash(dice.random()), Amount(dice.random_range(1..1 << 40)));
            events.push(Event::Included { transaction, sender: from, nonce, fee: Amount(3) });
            events.push(Event::Paid(Transfer { transaction, output: 0, from, to, amount, memo: String::new() }));
        }
        (height, events)
    };
    (1..=length).map(block).collect()
}

struct Rig {
    folder: TempDir,
    disk: Arc<dyn Disk>,
    domain: Domain,
    header: Header,
    log: Log,
    writer: CatalogWriter,
    blocks: BTreeMap<u64, Vec<Event>>,
}

impl Rig {
    fn new(cache_mib: u32) -> Self {
        let (folder, mut chain) = (TempDir::new().unwrap(), Fixture::new(1, 1).chain(0));
        let (header, domain) = (chain.include(&[]).unwrap().block.header, chain.state().domain());
        let disk: Arc<dyn Disk> = Arc::new(DataDir::lock(folder.path()).unwrap().with_cache(cache_mib));
        let log = Log::open(receipts(&disk, domain), Position::default(), 1, |_| Ok(())).unwrap();
        let writer = CatalogWriter::open(&disk, domain).unwrap();
        Self { folder, disk, domain, header, log, writer, blocks: BTreeMap::new() }
    }

    fn write_receipts(&mut self, height: u64, events: &[Event]) -> Position {
        let header = Header { height, parent: Hash::of(&encode(events)), ..self.header.clone() };
        let (state_root, transactions, trust_scores, actions) = Default::default();
        let summary = BlockSummary { header, state_root, transactions, trust_scores, actions };
        self.log.append(Label { kind: EVENTS, height }, &events).unwrap();
        self.log.append(Label { kind: SUMMARY, height }, &summary).unwrap()
    }

    fn add(&mut self, (height, events): (u64, Vec<Event>)) {
        let summary = self.write_receipts(height, &events);
        self.writer.add(height, summary, &events).unwrap();
        self.blocks.insert(height, events);
    }

    fn reopen(&mut self) {
        self.writer = CatalogWriter::open(&self.disk, self.domain).unwrap();
    }

    fn runs(&self) -> Vec<PathBuf> {
        let paths = self.writer.catalog.parts().runs.iter().map(|run| run.span.path()).collect::<Vec<_>>();
        paths.iter().map(|path| self.folder.path().join(path)).collect()
    }

    fn check(&self) -> Result<(), StoreError> {
        let catalog = &self.writer.catalog;
        let mut changes: BTreeMap<Address, BTreeMap<u64, i64>> = BTreeMap::new();
        for (&height, events) in &self.blocks {
            for (index, event) in (0..).zip(events) {
                for change in event.balance_changes() {
                    *changes.entry(change.address).or_default().entry(height).or_default() += change.signed_amount();
                }
                if let Event::Included { transaction, sender, nonce, .. } = *event {
                    assert_eq!(catalog.inclusion(transaction)?, Some((height, index)));
                    assert_eq!(catalog.block_of_nonce(sender, nonce)?, Some(height));
                    assert_eq!(catalog.credit(transaction)?, None);
                }
            }
        }
        assert!(catalog.heights().stretches().flatten().eq(self.blocks.keys().copied()));
        for (first, last, limit) in [(1, 999, 999), (1, 999, 1), (17, 90, 5), (40, 40, 3), (70, 999, 12)] {
            let mut of_both = Vec::new();
            for (&address, changes) in &changes {
                let heights = || changes.range(first..=last).map(|(height, _)| *height);
                let sum: i64 = changes.range(first..=last).map(|(_, change)| change).sum();
                assert_eq!(catalog.balance_change(address, first - 1, last)?.cast_signed(), sum);
                assert_eq!(catalog.last_blocks(address, first..=last, limit)?, heights().rev().take(limit).collect());
                of_both.extend(heights().filter(|_| [account(8), account(11)].contains(&address)));
            }
            of_both.sort_unstable();
            let filling = of_both.iter().copied().filter(|height| *height > first).nth(limit - 1).unwrap_or(last);
            of_both.dedup();
            let (wanted, surplus) = of_both.split_at(of_both.partition_point(|height| *height <= filling));
            let found = catalog.first_blocks(&[account(8), account(11), account(40)].into(), first..=last, limit)?;
            assert_eq!(found, (wanted.to_vec(), surplus.first().map_or(last, |next| next - 1)));
        }
        Ok(())
    }
}

#[test]
fn blocks_in_any_order_and_restarts_within_merges_give_the_same_answers() {
    let (mut rig, mut blocks) = (Rig::new(0), chain(220, 24, 1));
    blocks[..150].shuffle(&mut ChaCha8Rng::seed_from_u64(2));
    for (count, block) in blocks.iter().cloned().enumerate() {
        rig.add(block);
        if count % 50 == 49 {
            rig.check().unwrap();
            rig.reopen();
        }
        assert!(rig.runs().len() <= 16, "the merges fall behind");
    }
    rig.add(blocks[3].clone());
    rig.check().unwrap();
    verify(&rig.disk, rig.domain).unwrap();
    assert!(rig.writer.catalog.parts().runs[0].span.count >= 64);
    let catalog = &rig.writer.catalog;
    assert!(catalog.reach(1, 10_000) < 220 && catalog.reach(1, 100) == u64::MAX);
    assert!((1..=220).all(|first| catalog.reach(first, 10_000) >= first), "a page must advance");
    rig.reopen();
    rig.check().unwrap();
}

#[test]
fn a_search_for_many_busy_addresses_goes_no_further_than_its_page() {
    let mut rig = Rig::new(0);
    let reward = |number| Event::Rewarded { account: account(number), amount: Amount(1), kind: RewardKind::Epoch };
    (1..=30).for_each(|height| rig.add((height, (0..10).map(reward).collect())));
    let found = rig.writer.catalog.first_blocks(&(0..10).map(account).collect(), 5..=30, 20).unwrap();
    assert_eq!(found, (vec![5, 6, 7], 7));
}

#[test]
fn a_lost_or_damaged_run_gives_no_wrong_answer_and_is_made_again() {
    let mut rig = Rig::new(0);
    chain(60, 12, 3).into_iter().for_each(|block| rig.add(block));
    fs::remove_file(&rig.runs()[1]).unwrap();
    rig.reopen();
    rig.check().unwrap();
    for step in 0..8 {
        let path = rig.runs().swap_remove(0);
        let mut bytes = fs::read(&path).unwrap();
        let at = (bytes.len() - 1) * step / 7;
        bytes[at] ^= 4;
        fs::write(&path, bytes).unwrap();
        rig.reopen();
        let outcome = if step.is_multiple_of(2) { rig.check() } else { verify(&rig.disk, rig.domain) };
        // A start reads both ends of the file.
        assert_eq!(matches!(outcome, Err(StoreError::Catalog(_))), (1..7).contains(&step), "byte {at}");
        rig.reopen();
        rig.check().unwrap();
    }
}

#[test]
fn the_runs_of_other_receipts_are_not_used() {
    let (mut ours, mut theirs) = (Rig::new(0), Rig::new(0));
    for (height, events) in chain(30, 12, 4) {
        // Of the same sizes, so that each position leads to a summary in both logs.
        theirs.add((height, events.iter().rev().cloned().collect()));
        ours.add((height, events));
    }
    fs::remove_dir_all(ours.folder.path().join(FOLDER)).unwrap();
    fs::rename(theirs.folder.path().join(FOLDER), ours.folder.path().join(FOLDER)).unwrap();
    ours.reopen();
    ours.check().unwrap();
}

/// Of this thread, on Linux. It moves in steps of milliseconds, which even out over many readings.
fn cpu_time() -> Duration {
    let counts = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(counts.split(' ').next().unwrap().parse().unwrap())
}

/// docs/performance.md has its figures. No account pays or is paid twice, which costs the most.
#[test]
#[ignore = "a benchmark"]
fn the_cost_of_a_payment_and_of_a_search_as_the_chain_grows() {
    let (mut rig, mut writing) = (Rig::new(DEFAULT_STATE_CACHE_MIB), Duration::ZERO);
    let hash = |payment: u64, role: u8| Hash::of(&encode(&(payment, role)));
    let address = |payment, role| Address::from_key_hash(hash(payment, role));
    let payment = |number| {
        let (transaction, from, to, amount) = (hash(number, 0), address(number, 1), address(number, 2), Amount(5));
        let paid = Event::Paid(Transfer { transaction, output: 0, from, to, amount, memo: String::new() });
        [Event::Included { transaction, sender: from, nonce: 0, fee: amount }, paid]
    };
    for height in 1..=4_000 {
        let payments = height * 1_000;
        let events: Vec<_> = (payments - 1_000..payments).flat_map(payment).collect();
        let (summary, started) = (rig.write_receipts(height, &events), cpu_time());
        rig.writer.add(height, summary, &events).unwrap();
        writing += cpu_time() - started;
        if ![40, 400, 4_000].contains(&height) {
            continue;
        }
        let (catalog, started) = (&rig.writer.catalog, cpu_time());
        for number in (0..payments).step_by(height as usize / 10) {
            assert_eq!(catalog.last_blocks(address(number, 2), 1..=height, 100).unwrap(), [number / 1_000 + 1].into());
        }
        let search = (cpu_time() - started) / 10_000;
        let (filter, started) = ((0..10_000).map(|number| address(number, 3)).collect(), cpu_time());
        assert!(catalog.first_blocks(&filter, 1..=catalog.reach(1, 10_000), 1_000).unwrap().0.is_empty());
        let filtering = cpu_time() - started;
        let bytes = rig.runs().iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>() / payments;
        let (runs, each) = (rig.runs().len(), writing / payments as u32);
        println!("{payments} payments: {each:?} and {bytes} bytes each, {runs} runs");
        println!("  one address {search:?}, 10,000 addresses {filtering:?}");
    }
}
