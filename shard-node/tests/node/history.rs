//! A node's answers about the past are whole or an error, and it proves them for good.

mod gaps;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use neurochain_node::gaps::Gap;
use neurochain_node::outline::{ActionKind, ActionOutline, Outline};
use neurochain_node::replica::{BlockWrite, Decided, Effects};
use neurochain_node::store::{EventProof, Snapshot, Store, StoreError, verify};
use neurochain_shared::{
    Action, CertifiedBlock, Event, Hash, Header, LightClient, Parameters, Transaction, TransactionStatus, encode,
};

use crate::rig::*;

const HISTORY_BLOCKS: u64 = 4;

/// A shard's true chain, with a store that is handed each block.
struct Archived {
    fixture: Fixture,
    shard: Shard,
    home: Home,
    store: Option<Store>,
    transactions: Vec<Hash>,
}

type Answers = (Vec<Option<Vec<Event>>>, Vec<Option<TransactionStatus>>);

impl Archived {
    fn new(fixture: Fixture) -> Self {
        let shard = Shard::of(fixture.clone(), 0);
        let mut archived = Self { fixture, shard, home: Home::new(), store: None, transactions: Vec::new() };
        archived.reopen(|_| {});
        archived
    }

    fn reopen(&mut self, meanwhile: impl FnOnce(&Home)) {
        self.store = None;
        meanwhile(&self.home);
        self.store = Some(Store::open(&self.home.disk(), &self.fixture.genesis, 0, HISTORY_BLOCKS).unwrap().0);
    }

    fn store(&self) -> &Store {
        self.store.as_ref().unwrap()
    }

    fn decide(&mut self, transactions: &[Transaction]) {
        self.shard.decide(&self.shard.block_with(0, transactions), &[0]);
        self.transactions.extend(transactions.iter().map(Transaction::id));
        self.archive(self.shard.decided.last().unwrap().clone());
    }

    fn archive(&mut self, CertifiedBlock { block, certificate }: CertifiedBlock) {
        let committed = neurochain_ledger::execute(&self.store().archive.view().state, &block).unwrap().commit();
        let decided = Decided { committed, certificate };
        let blocks = vec![BlockWrite::Body(block.into()), BlockWrite::Decision(Arc::new(decided))];
        let Store { writer, archive, history, snapshots } = self.store.as_mut().unwrap();
        archive.append(&writer.persist(Effects { blocks, ..Effects::default() }).unwrap().1).unwrap();
        if snapshots.is_due(&archive.view()) {
            snapshots.save(Snapshot::of(&archive.view(), history).unwrap().unwrap()).unwrap();
        }
    }

    /// Every `gap`th block has a payment, and the next a transfer to another shard, which is refunded.
    fn grow_to(&mut self, height: u64, gap: u64) {
        while self.shard.height() <= height {
            let abroad = self.fixture.user(1, 0).address;
            match self.shard.height() % gap {
                1 => self.decide(&[self.shard.payment(0)]),
                2 => self.decide(&[self.fixture.user(0, 1).pay(&self.shard.state, abroad, Amount(5))]),
                _ => self.decide(&[]),
            }
        }
    }

    fn answers(&self) -> Result<Answers, StoreError> {
        let (history, view) = (&self.store().history, self.store().archive.view());
        let events = (1..=view.height()).map(|height| Ok(history.events(height)?.map(|block| block.events.clone())));
        let statuses = self.transactions.iter().map(|id| Ok(history.transaction(&view, *id)?.map(|it| it.status)));
        Ok((events.collect::<Result<_, StoreError>>()?, statuses.collect::<Result<_, StoreError>>()?))
    }

    fn verify(&self) -> Result<(), StoreError> {
        verify(&self.home.disk(), &self.fixture.genesis, 0).map(drop)
    }

    /// Checks the transaction's proofs as a wallet would, and gives the most headers that one needed.
    fn check_proofs(&self, id: Hash) -> usize {
        let (history, view) = (&self.store().history, self.store().archive.view());
        let wanted = history.transaction(&view, id).unwrap().unwrap().events;
        let proofs = history.prove(&view, wanted.clone()).unwrap();
        assert!(proofs.iter().flat_map(|proof| proof.blocks.keys()).eq(wanted.keys()), "a block is not proven");
        let check = |EventProof { certified, blocks }: EventProof| {
            let (network, mut trust) = (view.state.network(), LightClient::from_genesis(&self.fixture.genesis, 0)?);
            let changes = history.set_changes(0, certified.header.set.number);
            changes.for_each(|change| trust.follow(network, &change.unwrap()).unwrap());
            trust.verify(network, &certified).unwrap();
            let heights = *blocks.keys().next()?..=certified.header.height - 1;
            let headers = [vec![certified.header], history.headers(&view, heights, usize::MAX).unwrap()].concat();
            let is_linked = |pair: &[Header]| pair[0].parent == pair[1].hash() && pair[0].set == pair[1].set;
            assert!(headers.windows(2).all(is_linked));
            for (height, events) in blocks {
                let root = headers.iter().find(|header| header.height == height)?.events_root;
                events.iter().for_each(|event| event.verify(&root).unwrap());
            }
            Some(headers.len() - 1)
        };
        proofs.into_iter().map(|proof| check(proof).unwrap()).max().unwrap()
    }

    fn longest_proof(&self) -> usize {
        self.transactions.iter().map(|id| self.check_proofs(*id)).max().unwrap()
    }
}

fn quick_rules() -> Fixture {
    let rules = |rules: &mut Parameters| (rules.epoch_blocks, rules.relay_timeout_blocks) = (50, 10);
    Fixture::builder().validators(1).parameters(rules).build()
}

/// Long enough for the table to hold a tally.
fn busy() -> Archived {
    let mut archived = Archived::new(quick_rules());
    archived.grow_to(160, 4);
    archived
}

/// The key of an early row of the table's kind with this number.
fn early_row(home: &Home, kind: u8) -> Vec<u8> {
    let rows = home.disk().open_table().unwrap().range(vec![kind], vec![kind + 1]).map(Result::unwrap);
    rows.min_by_key(|(_, value)| u64::from_le_bytes(*value.first_chunk().unwrap())).unwrap().0
}

fn lose(home: &Home, kind: u8) {
    home.disk().open_table().unwrap().apply(vec![(early_row(home, kind), None)]).unwrap();
}

#[test]
fn a_lost_row_of_the_index_is_never_taken_for_an_absent_one_and_leads_to_a_rebuild() {
    let mut archived = busy();
    let whole = archived.answers().unwrap();
    // Summaries, events and verdicts.
    for kind in [3, 4, 7] {
        archived.reopen(|home| lose(home, kind));
        assert!(archived.answers().unwrap() == whole, "a start missed the loss of kind {kind}");

        // A start counts only a small index. In a large one, the lookup is the first to notice.
        archived.reopen(|_| {});
        lose(&archived.home, kind);
        assert!(matches!(archived.answers(), Err(StoreError::Table(_))), "kind {kind}");
        assert!(archived.home.path("state/damaged").exists());
        archived.reopen(|_| {});

        archived.verify().unwrap();
        lose(&archived.home, kind);
        assert!(matches!(archived.verify(), Err(StoreError::Table(_))), "kind {kind}");
        archived.reopen(|_| {});
        assert!(archived.answers().unwrap() == whole, "kind {kind}");
    }
}

#[test]
fn a_row_that_leads_nowhere_stops_the_node_only_once() {
    let mut archived = busy();
    let whole = archived.answers().unwrap();
    let astray = (early_row(&archived.home, 7), Some(encode(&(3_u64, 9_u32))));
    archived.home.disk().open_table().unwrap().apply(vec![astray]).unwrap();
    assert!(archived.answers().unwrap_err().to_string().contains("leads nowhere"));
    archived.reopen(|_| {});
    assert!(archived.answers().unwrap() == whole);
}

#[test]
fn an_index_without_a_tally_is_made_anew_from_the_receipts() {
    let mut archived = busy();
    let whole = archived.answers().unwrap();
    archived.reopen(|home| [7, 4, 10].into_iter().for_each(|kind| lose(home, kind)));
    assert!(archived.answers().unwrap() == whole);
}

#[test]
fn no_flipped_bit_in_the_table_makes_an_answer_short() {
    const FLIPS: usize = 12;
    let mut archived = Archived::new(quick_rules());
    archived.grow_to(600, 4);
    let whole = archived.answers().unwrap();
    archived.store = None;
    let (pristine, file) = (tempfile::tempdir().unwrap(), archived.home.path("state/db"));
    let copy = |from: &Path, to: &Path| {
        assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
    };
    copy(&archived.home.path(""), pristine.path());
    let bytes = fs::read(&file).unwrap();
    for flip in 0..FLIPS {
        let flip_a_bit = |home: &Home| {
            home.delete(&["state", "blocks", "receipts", "snapshots"]);
            copy(pristine.path(), &home.path(""));
            let mut flipped = bytes.clone();
            flipped[bytes.len() * (2 * flip + 1) / (2 * FLIPS)] ^= 1 << (flip % 8);
            fs::write(&file, flipped).unwrap();
        };
        archived.reopen(flip_a_bit);
        if archived.answers().is_err() {
            archived.reopen(|_| {});
        }
        assert!(archived.answers().unwrap() == whole, "flip {flip}");
    }
}

fn bytes_in(home: &Home, folder: &str) -> u64 {
    fs::read_dir(home.path(folder)).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_transfer_is_proven_after_its_block_is_pruned_at_a_small_cost() {
    let mut archived = Archived::new(quick_rules());
    archived.grow_to(290, 16);
    let owner = archived.fixture.validators(0)[0].owner.clone();
    archived.decide(&[owner.act(&archived.shard.state, Action::Stake(Amount(1)))]);
    archived.grow_to(600, 16);
    assert!(archived.store().history.certified_header(550).unwrap().is_none());
    assert_eq!((archived.shard.state.set().id().number, archived.longest_proof()), (1, 255));
    archived.reopen(|home| home.delete(&["state"]));
    assert_eq!(archived.longest_proof(), 255);
    assert!(bytes_in(&archived.home, "certificates") / 600 < 15, "bytes for each block and signer");
}

#[test]
fn blocks_that_were_pruned_with_no_certificate_kept_are_proven_by_a_later_one() {
    let mut archived = Archived::new(quick_rules());
    archived.grow_to(300, 16);
    archived.reopen(|home| home.delete(&["certificates"]));
    assert!(archived.longest_proof() > 256);
}

#[test]
fn the_blocks_before_a_snapshot_stay_proven() {
    let (mut archived, mut ahead) = (Archived::new(quick_rules()), Archived::new(quick_rules()));
    archived.grow_to(15, 16);
    ahead.grow_to(40, 16);
    let snapshot = Snapshot::of(&ahead.store().archive.view(), &ahead.store().history).unwrap().unwrap();
    let (genesis, bytes) = (&ahead.fixture.genesis, snapshot.into_bytes().unwrap());
    archived.reopen(|home| _ = Store::restore(&home.disk(), genesis, 0, &*bytes).unwrap());
    assert_eq!((archived.store().archive.view().height(), archived.longest_proof()), (39, 14));
    archived.shard = ahead.shard;
    archived.shard.decided.pop();
    archived.shard.state = archived.store().archive.view().state.clone();
    archived.decide(&[]);
    assert_eq!(verify(&archived.home.disk(), &archived.fixture.genesis, 0).unwrap().gaps, [(16, 39)]);
}

#[test]
fn a_balance_is_known_at_every_height_that_has_no_gap_on_both_sides() {
    let (mut archived, mut ahead) = (Archived::new(quick_rules()), Archived::new(quick_rules()));
    let (fixture, sender) = (ahead.fixture.clone(), ahead.fixture.user(0, 0).address);
    let accounts = [sender, fixture.user(0, 1).address, fixture.validators(0)[0].owner.address];
    let balances = |ahead: &Archived| accounts.map(|address| ahead.shard.state.account(&address).balance);
    let mut true_balances = vec![balances(&ahead)];
    // It has blocks 1 to 10, 30 to 40, and 60 to 70.
    for height in 1..=70 {
        ahead.grow_to(height, 4);
        true_balances.push(balances(&ahead));
        if height % 30 == 0 {
            let snapshot = Snapshot::of(&ahead.store().archive.view(), &ahead.store().history).unwrap().unwrap();
            let bytes = snapshot.into_bytes().unwrap();
            archived.reopen(|home| _ = Store::restore(&home.disk(), &fixture.genesis, 0, &*bytes).unwrap());
        }
        if height % 30 <= 10 {
            archived.archive(ahead.shard.decided.last().unwrap().clone());
        }
    }
    let (history, view) = (&archived.store().history, archived.store().archive.view());
    for (height, expected) in (0..).zip(&true_balances) {
        for (at, address) in accounts.into_iter().enumerate() {
            let balance = history.balance_at(&view, address, height, || true_balances[0][at]).unwrap();
            assert_eq!(
                balance,
                if (11..59).contains(&height) { Err(Gap(41.max(height + 1)..=59)) } else { Ok(expected[at]) }
            );
        }
    }

    // Its nonces are used in blocks 1, 5, 9 and so on.
    let user = |nonce| history.nonce_user(&view, sender, nonce).unwrap();
    assert_eq!(
        [2, 3, 8, 18].map(user),
        [Some((ahead.transactions[4], 9)), None, Some((ahead.transactions[16], 33)), None]
    );
    let time = |height| ahead.store().history.time_of(height).unwrap();
    let within = |first, last| history.heights_within(&view, time(first)..=time(last)).unwrap();
    assert_eq!([within(2, 9), within(31, 35), within(20, 40), within(65, 70)], [2..=9, 31..=35, 11..=59, 65..=70]);
}

#[test]
fn a_transaction_keeps_its_kind_after_its_body_is_pruned() {
    let mut archived = Archived::new(quick_rules());
    let owner = archived.fixture.validators(0)[0].owner.clone();
    let unbond = owner.act(&archived.shard.state, Action::Unbond(Amount(7)));
    archived.decide(std::slice::from_ref(&unbond));
    archived.grow_to(50, 16);
    archived.reopen(|home| home.delete(&["state", "catalog"]));
    let (history, view) = (&archived.store().history, archived.store().archive.view());
    assert!(history.certified_header(1).unwrap().is_none());
    let located = history.transaction(&view, unbond.id()).unwrap().unwrap();
    let action = Some(ActionOutline { kind: ActionKind::Unbond, amount: Some(Amount(7).into()) });
    assert_eq!((located.outline, located.time_ms), (Outline { sender: owner.address, nonce: 0, action }, START_MS));
}
