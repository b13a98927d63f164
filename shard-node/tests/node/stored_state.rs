//! The state on disk: old versions stay right, a lost row gives no answer, and a fetch goes on where it was cut.

use std::fs;
use std::sync::Arc;

use neurochain_ledger::{BlockBuilder, PROPOSED_CHANGES, State, TransactionError, execute};
use neurochain_node::replica::{BlockWrite, Decided, Effects};
use neurochain_node::store::{Receiving, Row, Snapshot, Store, StoreError, catching, verify};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Account, Action, Address, Hash, Output, Transaction, encode};

use crate::rig::*;

/// The first bytes of the table's keys.
const PUBLIC_KEY: u8 = 2;
const PAGE_RECORD: u8 = 12;
const PAGE: u8 = 13;
const LEFTOVERS: u8 = 14;
/// More pages than a start reads whole.
const ACCOUNTS: u32 = 7_000;

fn holder(number: u32) -> Address {
    Address::from_key_hash(Hash::of(&number.to_le_bytes()))
}

fn large(validators: usize) -> Shard {
    let builder = Fixture::builder().shards(1).validators(validators).simulated();
    Shard::of((0..ACCOUNTS).fold(builder, |builder, number| builder.fund(holder(number), Amount(7))).build(), 0)
}

fn open(home: &Home, shard: &Shard) -> Store {
    log::record();
    Store::open(&home.disk(), &shard.fixture.genesis, 0, 100).unwrap().0
}

/// It changes most pages, and half of its recipients are new.
fn wide_payment(shard: &Shard) -> Transaction {
    let first = shard.height() as u32 * 100;
    let outputs = (first..first + 256).map(|number| Output::new(holder(number + number % 2 * ACCOUNTS), Amount(1)));
    shard.fixture.user(0, shard.height() as usize % 4).act(&shard.state, Action::Pay(outputs.collect()))
}

fn decide(shard: &mut Shard, store: &mut Store, transactions: &[Transaction]) -> Result<(), StoreError> {
    let block = shard.block_with(0, transactions);
    shard.decide(&block, &[0]);
    let committed = execute(&store.archive.view().state, &block).unwrap().commit();
    let decided = Decided { committed, certificate: shard.decided.last().unwrap().certificate.clone() };
    let blocks = vec![BlockWrite::Body(block.into()), BlockWrite::Decision(Arc::new(decided))];
    store.archive.append(&store.writer.persist(Effects { blocks, ..Effects::default() })?.1)
}

fn pay_widely(shard: &mut Shard, store: &mut Store, blocks: usize) {
    for _ in 0..blocks {
        let payment = wide_payment(shard);
        decide(shard, store, &[payment]).unwrap();
    }
}

fn rows(home: &Home, kind: u8) -> Vec<Row> {
    home.disk().open_table().unwrap().range(vec![kind], vec![kind + 1]).map(Result::unwrap).collect()
}

fn set_row(home: &Home, key: Vec<u8>, value: Option<Vec<u8>>) {
    home.disk().open_table().unwrap().apply(vec![(key, value)]).unwrap();
}

fn page_of(home: &Home, address: Address) -> Row {
    let entry_key = encode(&(0_u8, address));
    let versions =
        rows(home, PAGE).into_iter().filter(|(_, page)| page.windows(entry_key.len()).any(|it| it == entry_key));
    versions.max_by_key(|(key, _)| u64::from_le_bytes(*key.last_chunk().unwrap())).unwrap()
}

fn contents(state: &State) -> Vec<u8> {
    state.pieces(None).flat_map(|piece| encode(&piece)).collect()
}

fn snapshot(store: &Store) -> Snapshot {
    Snapshot::of(&store.archive.view(), &store.history).unwrap().unwrap()
}

#[test]
fn an_old_version_stays_right_while_the_table_moves_on_and_its_rows_go_with_it() {
    let (mut shard, home) = (large(1), Home::new());
    let mut store = open(&home, &shard);
    pay_widely(&mut shard, &mut store, 1);
    let (old, truth) = (store.archive.view().state.clone(), shard.state.clone());
    pay_widely(&mut shard, &mut store, 5);
    let (first, later) = (shard.fixture.user(0, 1).address, shard.fixture.user(0, 2).address);
    assert!(contents(&old) == contents(&truth) && contents(&store.archive.view().state) == contents(&shard.state));
    assert_eq!([first, later].map(|sender| old.public_key(&sender).is_some()), [true, false]);
    assert_eq!(old.prove_account(&holder(200)), truth.prove_account(&holder(200)));

    let surplus = || rows(&home, PAGE).len() - rows(&home, PAGE_RECORD).len();
    assert!(surplus() > 200);
    drop(old);
    (0..6).for_each(|_| decide(&mut shard, &mut store, &[]).unwrap());
    assert!(surplus() < 20 && rows(&home, LEFTOVERS).len() < 3, "{} pages are left over", surplus());
}

#[test]
fn a_kill_between_any_two_batches_leaves_a_table_that_opens_with_no_page_to_spare() {
    let (mut shard, home) = (large(1), Home::new());
    let mut store = open(&home, &shard);
    pay_widely(&mut shard, &mut store, 2);
    for batches in 0.. {
        home.kill_table_after(Some(batches));
        let payment = wide_payment(&shard);
        let was_killed = decide(&mut shard, &mut store, &[payment]).is_err();
        drop(store);
        home.kill_table_after(None);
        store = open(&home, &shard);
        assert!(contents(&store.archive.view().state) == contents(&shard.state), "{batches} batches");
        if !was_killed {
            assert!(batches > 3 && !log::mentions("rebuilding"));
            break;
        }
    }
    drop(store);
    let _store = open(&home, &shard);
    assert_eq!((rows(&home, PAGE).len(), rows(&home, LEFTOVERS).len()), (rows(&home, PAGE_RECORD).len(), 0));
}

#[test]
fn a_lost_or_altered_row_is_never_an_answer_and_the_next_start_mends_it() {
    let (mut shard, home) = (large(1), Home::new());
    let mut store = open(&home, &shard);
    pay_widely(&mut shard, &mut store, 1);
    decide(&mut shard, &mut store, &[]).unwrap();
    drop(store);
    let sender = shard.fixture.user(0, 1).address;
    // A start reads the pages that also hold resident entries.
    let is_alone = |address: &Address| {
        let page = shard.state.tree().page_at(&Account::state_path(address)).unwrap();
        page.entries().all(|entry| entry.key()[0] == 0)
    };
    let victim = (5_000..ACCOUNTS).map(holder).find(is_alone).unwrap();
    let read = |store: &Store| {
        let state = &store.archive.view().state;
        catching(|| Ok::<_, StoreError>((state.account(&victim).balance, state.public_key(&sender).is_some())))
    };
    for (is_page, is_lost) in [(true, true), (true, false), (false, true), (false, false)] {
        let (key, mut value) = if is_page { page_of(&home, victim) } else { rows(&home, PUBLIC_KEY).remove(0) };
        *value.last_mut().unwrap() ^= 1;
        set_row(&home, key, (!is_lost).then_some(value));
        let store = open(&home, &shard);
        let faults = store.archive.state_faults();
        assert!(matches!(read(&store), Err(StoreError::Table(_))), "{is_page}, {is_lost}");
        assert!(faults.has_changed().unwrap() && home.path("state/damaged").exists());
        assert!(store.snapshots.save(snapshot(&store)).is_err() && store.snapshots.newest_height() == 0);
        drop(store);
        assert_eq!(read(&open(&home, &shard)).unwrap(), (Amount(7), true));
    }

    set_row(&home, page_of(&home, victim).0, None);
    assert!(matches!(verify(&home.disk(), &shard.fixture.genesis, 0), Err(StoreError::Table(_))));
    drop(open(&home, &shard));
    // A start notices by itself when a page has no record, or one that hides its resident entries.
    let (key, record) = rows(&home, PAGE_RECORD).into_iter().find(|(_, record)| !record.ends_with(&[0; 4])).unwrap();
    for wrong in [Some([&record[..record.len() - 4], &[0; 4]].concat()), None] {
        set_row(&home, key.clone(), wrong);
        assert!(open(&home, &shard).archive.view().state.entries().eq(shard.state.entries()));
    }
}

#[test]
fn a_validator_that_cannot_read_an_account_casts_no_vote_on_the_block() {
    let (shard, home) = (large(4), Home::new());
    let (round, payment) = (0, shard.payment(0));
    let us = shard.all_but(shard.proposer(round))[0];
    let mut node = Node::open(&home, &shard, settings(&shard, us)).among(&shard, &shard.all_but(us));
    node.submit(std::slice::from_ref(&payment));
    set_row(&home, page_of(&home, payment.action.outputs()[0].to).0, None);
    // The cache keeps the last page and the last answer.
    (0..20).for_each(|number| _ = catching(|| Ok::<_, StoreError>(node.replica.state().account(&holder(number)))));
    let block = shard.block_with(round, &[payment]);
    let outcome = catching(|| {
        node.hear_proposal(shard.proposal(&block));
        Ok::<_, StoreError>(())
    });
    assert!(outcome.unwrap_err().to_string().contains("is lost; see that its disk has room and start the node"));
    assert_eq!(node.signed(), []);

    let mut node = node.reopen(&home, &shard, |_| {}).among(&shard, &shard.all_but(us));
    node.submit(&block.body.transactions);
    node.hear_proposal(shard.proposal(&block));
    assert!(node.has_cast(1, round, Step::Prevote, Some(&block)));
}

#[test]
fn a_proposer_stops_at_so_many_changed_accounts_and_a_block_with_more_is_valid() {
    let shard = Shard::of(Fixture::builder().shards(1).validators(1).simulated().build(), 0);
    let mut builder = BlockBuilder::new(&shard.state, 0, None).unwrap();
    for first in (0..).step_by(256) {
        let outputs = (first..first + 256).map(|number| Output::new(holder(number), Amount(1)));
        let payment = shard.fixture.user(0, 0).act(builder.state(), Action::Pay(outputs.collect()));
        let outcome = builder.add_verified_transaction(&shard.state.verify_transaction(&payment, None).unwrap());
        if first as usize >= PROPOSED_CHANGES {
            assert_eq!((outcome, builder.add_transaction(&payment)), (Err(TransactionError::NoRoom), Ok(())));
            break;
        }
        outcome.unwrap();
    }
    execute(&shard.state, builder.finish(START_MS).block()).unwrap();
}

#[test]
fn deliveries_that_change_many_accounts_leave_the_transactions_their_room() {
    let fixture = Fixture::builder().validators(1).simulated().build();
    let (mut source, destination) = (fixture.chain(1), fixture.chain(0));
    let mut holders = (0..).map(holder).filter(|address| address.shard(2) == 0);
    let mut block = source.begin();
    for _ in 0..PROPOSED_CHANGES.div_ceil(256) {
        let dust = holders.by_ref().take(256).map(|to| Output::new(to, Amount(1))).collect();
        block.add_transaction(&fixture.user(1, 0).act(block.state(), Action::Pay(dust))).unwrap();
    }
    source.commit(block);
    let (state, mut builder) = (destination.state(), destination.begin());
    builder.add_delivery(Hashed::new(source.delivery_for(state).unwrap())).unwrap();
    assert!(builder.state().accounts().count() > PROPOSED_CHANGES);
    for user in 0..2 {
        let payment = fixture.user(0, user).pay(state, fixture.user(0, 3).address, Amount(1));
        builder.add_verified_transaction(&state.verify_transaction(&payment, None).unwrap()).unwrap();
    }
}

#[test]
fn a_fetch_keeps_only_what_it_has_checked_and_goes_on_from_there() {
    let (mut shard, source, home) = (large(1), Home::new(), Home::new());
    let mut store = open(&source, &shard);
    pay_widely(&mut shard, &mut store, 3);
    let (snapshot, genesis, disk) = (snapshot(&store), shard.fixture.genesis.clone(), home.disk());
    let (whole, partial) = (snapshot.clone().into_bytes().unwrap(), home.path("snapshots/partial"));
    let reopen = || Receiving::open(&disk, &genesis, 0, &|_, _| ()).unwrap();

    let (mut lie, middle) = (whole.clone(), whole.len() / 2);
    lie[middle] ^= 1;
    let later_pieces: usize = snapshot.state.pieces(None).skip(1).map(|piece| 1 + encode(&piece).len()).sum();
    let (mut receiving, (first, rest)) = (reopen(), lie.split_at(lie.len() - 1 - later_pieces));
    receiving.add_first(first).unwrap();
    // Neither a false start nor a bare one replaces what is there.
    for refused in [receiving.add(rest), receiving.add_first(&lie), receiving.add_first(&lie[..48])] {
        assert!(matches!(refused, Err(StoreError::Snapshot(_))));
    }
    let kept = fs::read(&partial).unwrap();
    assert!(whole.starts_with(&kept) && (middle - 10_000..=middle).contains(&kept.len()));

    // A power cut tears what was written, and the source goes on.
    fs::write(&partial, [&kept[..kept.len() / 2], &[0; 5_000]].concat()).unwrap();
    pay_widely(&mut shard, &mut store, 3);
    let mut receiving = reopen();
    assert!((0.2..0.3).contains(&receiving.share()) && reopen().finish().is_none());
    let (root, path) = receiving.position().unwrap();
    snapshot.into_chunks_after(path).for_each(|chunk| receiving.add(&chunk.unwrap().bytes).unwrap());
    assert!(fs::read(&partial).unwrap() == whole);
    assert_eq!(receiving.finish().unwrap().install().unwrap().state_root, root);
    assert!(open(&home, &shard).archive.view().state.root() == root && !partial.exists());
}
