use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use neurochain_shared::{
    Action, Amount, Genesis, GenesisSpec, GenesisValidator, Intent, Output, Parameters, SecretKey, TransactionStatus,
    TransferState,
};
use tempfile::TempDir;

use super::order::{Checkpoint, signed_files};
use super::{Declined, Journal, JournalPlaces, Order, PartState, disk};
use crate::{Error, intent};

const LAST_VALID_HEIGHT: u64 = 100;

struct Desk {
    dir: TempDir,
    key: SecretKey,
    genesis: Genesis,
}

impl Desk {
    fn new() -> Self {
        let (key, parameters) = (SecretKey::from_seed(&[1; 32]), Parameters::default());
        let consensus_key = SecretKey::from_seed(&[2; 32]).public_key().clone();
        let validator =
            GenesisValidator { address: key.address().validator(), stake: parameters.min_stake, consensus_key };
        let (validators, accounts, reward_pool) = (vec![validator], Vec::new(), Amount::ZERO);
        let spec = GenesisSpec {
            name: "test".into(),
            shards: 1,
            parameters,
            reward_pool,
            validators,
            accounts,
            protocol: None,
        };
        Self { dir: tempfile::tempdir().unwrap(), key, genesis: Genesis::new(spec).unwrap() }
    }

    /// As a command finds it for a key file of this name, on a machine with this folder of links.
    fn find(&self, key: &str, links: &str, network: &str) -> Journal {
        let [key, links, network_file] = [key, links, network].map(|name| self.dir.path().join(name));
        for file in [&key, &network_file] {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            File::create(file).unwrap();
        }
        let places = JournalPlaces { key: &key, named: None, links: Some(&links), network_file: &network_file };
        places.open(&self.genesis, self.key.address()).unwrap()
    }

    fn journal(&self) -> Journal {
        self.find("pay.key", "links", "network.toml")
    }

    fn rows(&self, memos: &[&str]) -> Vec<Output> {
        memos.iter().map(|memo| Output { to: self.key.address(), amount: Amount(5), memo: (*memo).into() }).collect()
    }

    fn sign(&self, order: &mut Order, nonce: u64, outputs: &[Output]) {
        let plain = intent(&self.genesis, self.key.address(), nonce, Action::Pay(outputs.into()));
        let intent = Intent { last_valid_height: Some(LAST_VALID_HEIGHT), ..plain };
        order.add(intent.sign(&self.key, self.genesis.network().scheme).unwrap(), Checkpoint::default()).unwrap();
    }

    /// Pays and reports a list, and returns its folder.
    async fn pay(&self, journal: &Journal, outputs: &[Output], reference: Option<&str>) -> std::path::PathBuf {
        let mut order = journal.list_order(outputs, reference).await.unwrap();
        self.sign(&mut order, 0, outputs);
        let status = TransactionStatus::unincluded(&order.parts[0].transaction, TransferState::Credited);
        order.set_ended(0, status).unwrap();
        let dir = order.dir.clone();
        order.close().unwrap();
        dir
    }
}

fn backdate(order: &Path, time: SystemTime) {
    signed_files(order).unwrap().iter().for_each(|file| File::open(file).unwrap().set_modified(time).unwrap());
}

#[track_caller]
fn declined(order: Result<Order, Error>) -> Declined {
    match order.map(|order| order.parts) {
        Err(Error::Declined(declined)) => declined,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_journal_is_found_after_its_key_was_renamed_or_moved() {
    let desk = Desk::new();
    let first = desk.journal();
    desk.pay(&first, &desk.rows(&["a"]), Some("May")).await;
    assert_eq!(desk.find("far/pay.key", "links", "network.toml").dir, first.dir);
    assert_eq!(desk.find("other.key", "no links yet", "network.toml").dir, first.dir);
    assert_ne!(desk.find("copy/pay.key", "links", "copy/network.toml").dir, first.dir);

    // Two journals of one account, as a rename left them in release 0.1.0.
    let second = Journal::open(&desk.dir.path().join("other.key.journal"), &desk.genesis, first.sender).unwrap();
    assert_eq!(desk.find("other.key", "no links either", "network.toml").dir, first.dir, "an empty one hides none");
    desk.pay(&second, &desk.rows(&["b"]), Some("June")).await;
    let found = desk.find("other.key", "links", "network.toml");
    let root = first.dir.parent().unwrap().into();
    assert_eq!(declined(found.list_order(&desk.rows(&["a"]), Some("May")).await), Declined::OtherJournal { root });
}

#[tokio::test]
async fn a_reported_list_is_refused_with_its_date() {
    let desk = Desk::new();
    let (journal, rows) = (desk.journal(), desk.rows(&["a", "b"]));
    backdate(&desk.pay(&journal, &rows, None).await, UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    assert_eq!(
        declined(journal.list_order(&rows, None).await).to_string(),
        "this list was paid on 2023-11-14T22:13:20Z"
    );
    assert_eq!(journal.clone().resuming(true).list_order(&rows, None).await.unwrap().parts.len(), 1);
    assert!(journal.list_order(&rows, Some("June")).await.unwrap().parts.is_empty());
}

#[tokio::test]
async fn an_old_interrupted_run_is_resumed_only_on_request() {
    let desk = Desk::new();
    let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
    for is_list in [false, true] {
        let claim = async |journal: &Journal| match is_list {
            true => journal.list_order(&rows, None).await,
            false => journal.order(&Action::Pay(rows.clone()), None).await,
        };
        desk.sign(&mut claim(&journal).await.unwrap(), is_list.into(), &rows);
        let dir = claim(&journal).await.unwrap().dir;
        backdate(&dir, SystemTime::now() - Duration::from_secs(3_600));
        assert!(matches!(declined(claim(&journal).await), Declined::OldRun { .. }));
        claim(&journal.clone().resuming(true)).await.unwrap().note_run().unwrap();
        assert_eq!(claim(&journal).await.unwrap().dir, dir);
    }
}

#[tokio::test]
async fn an_edited_list_needs_a_new_reference() {
    for (reference, has_mark) in [(None, true), (None, false), (Some("May"), true), (Some("May"), false)] {
        let desk = Desk::new();
        let journal = desk.journal();
        // Release 0.1.0 kept these quotes, and left no mark of the reference.
        let paid = desk.pay(&journal, &desk.rows(&["a", "\"b\""]), reference).await;
        for file in disk::list(&paid).unwrap() {
            if !has_mark && disk::name_of(&file).starts_with("reference-") {
                fs::remove_file(file).unwrap();
            }
        }
        journal.advance(Checkpoint { height: 5, nonce: 1 }, None).unwrap();
        let edited = desk.rows(&["c", "b", "a"]);
        for same in [reference, None] {
            let refusal = declined(journal.list_order(&edited, same).await);
            assert!(matches!(refusal, Declined::PaidInOtherList { payments, .. } if payments == [1, 2]));
        }
        journal.list_order(&edited, Some("June")).await.unwrap();
        journal.list_order(&desk.rows(&["c"]), reference).await.unwrap();
    }
}

#[tokio::test]
async fn a_part_expires_only_on_proof_and_stays_listed_until_it_is_forgotten() {
    let last = LAST_VALID_HEIGHT;
    for (height, nonce, listed) in
        [(last - 1, 0, Some(PartState::Signed)), (last, 1, None), (last, 0, Some(PartState::Expired))]
    {
        let desk = Desk::new();
        let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
        let mut order = journal.order(&Action::Pay(rows.clone()), None).await.unwrap();
        desk.sign(&mut order, 0, &rows);
        let id = order.parts[0].transaction.id();
        order.close().unwrap();
        journal.advance(Checkpoint { height, nonce }, None).unwrap();
        let state = async || journal.pending(None).await.unwrap().first().map(|part| part.state);
        assert_eq!(state().await, listed);
        if listed == Some(PartState::Expired) {
            journal.advance(Checkpoint { height: last + 9, nonce: 3 }, None).unwrap();
            assert_eq!(state().await, listed);
        }
        assert_eq!(journal.forget(id).await.is_ok(), listed.is_some());
        assert_eq!(state().await, None);
    }
}
