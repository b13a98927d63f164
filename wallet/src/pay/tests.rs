use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use neurochain_shared::{
    Action, Amount, Genesis, GenesisSpec, GenesisValidator, Intent, Output, Parameters, SecretKey, TransactionStatus,
    TransferState,
};
use tempfile::TempDir;

use super::order::{Checkpoint, signed_files};
use super::{Declined, Journal, JournalPlaces, Order, PartState, disk};
use crate::list::{PaymentList, Plan};
use crate::{Error, Fees, Terms, intent};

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
        end(&mut order, 0, TransferState::Credited);
        let dir = order.dir.clone();
        order.close().unwrap();
        dir
    }
}

fn end(order: &mut Order, index: usize, state: TransferState) {
    order.set_ended(index, TransactionStatus::unincluded(&order.parts[index].transaction, state)).unwrap();
}

async fn listed(journal: &Journal) -> Vec<PartState> {
    journal.pending().await.unwrap().iter().map(|part| part.state).collect()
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
    for (height, nonce, listed) in [
        (last - 1, 0, Some(PartState::Signed)),
        (last, 1, Some(PartState::Signed)),
        (last, 0, Some(PartState::Expired)),
    ] {
        let desk = Desk::new();
        let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
        let mut order = journal.order(&Action::Pay(rows.clone()), None).await.unwrap();
        desk.sign(&mut order, 0, &rows);
        let id = order.parts[0].transaction.id();
        order.close().unwrap();
        journal.advance(Checkpoint { height, nonce }, None).unwrap();
        let state = async || journal.pending().await.unwrap().first().map(|part| part.state);
        assert_eq!(state().await, listed);
        if listed == Some(PartState::Expired) {
            journal.advance(Checkpoint { height: last + 9, nonce: 3 }, None).unwrap();
            assert_eq!(state().await, listed);
        }
        assert_eq!(journal.forget(id).await.is_ok(), listed.is_some());
        assert_eq!(state().await, None);
    }
}

#[tokio::test]
async fn a_row_that_an_edited_list_has_paid_is_not_paid_by_a_rerun() {
    for fate in ["refunded", "cancelled", "expired", "replaced"] {
        let desk = Desk::new();
        let (journal, rows) = (desk.journal(), desk.rows(&["a", "x"]));
        let mut order = journal.list_order(&rows, Some("May")).await.unwrap();
        desk.sign(&mut order, 1, &rows[..1]);
        end(&mut order, 0, TransferState::Credited);
        desk.sign(&mut order, 2, &rows[1..]);
        match fate {
            "refunded" => end(&mut order, 1, TransferState::Refunded),
            "cancelled" => order.discard_at(1).unwrap(),
            "expired" => order.set_state(1, PartState::Expired).unwrap(),
            _ => order.set_state(1, PartState::Replaced).unwrap(),
        }
        order.close().unwrap();
        desk.pay(&journal, &rows, Some("June")).await;
        let at_the_prompt = journal.list_order(&rows, Some("May")).await.unwrap();

        desk.pay(&journal, &rows[1..], Some("May")).await;
        assert!(journal.check_other_lists(&at_the_prompt, &rows, &[1]).is_err(), "{fate}");
        drop(at_the_prompt);
        let refusal = declined(journal.list_order(&rows, Some("May")).await);
        assert!(matches!(refusal, Declined::PaidInOtherList { payments, .. } if payments == [1]), "{fate}");
        journal.list_order(&rows, Some("June")).await.unwrap();
    }
}

#[tokio::test]
async fn a_payment_that_lost_its_nonce_stays_listed_until_it_is_forgotten() {
    for (state, reference) in [(PartState::Signed, None), (PartState::Refused, None), (PartState::Refused, Some("a"))] {
        let desk = Desk::new();
        let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
        let mut order = journal.order(&Action::Pay(rows.clone()), reference).await.unwrap();
        desk.sign(&mut order, 0, &rows);
        order.set_state(0, state).unwrap();
        let id = order.parts[0].transaction.id();
        order.close().unwrap();
        journal.advance(Checkpoint { height: 5, nonce: 1 }, None).unwrap();
        assert_eq!(listed(&journal).await, [state]);

        desk.pay(&journal, &desk.rows(&["rival"]), None).await;
        for _ in 0..2 {
            assert_eq!(listed(&journal).await, [PartState::Replaced]);
        }
        journal.forget(id).await.unwrap();
        assert_eq!(listed(&journal).await, []);
    }
}

#[tokio::test]
async fn only_proven_rows_are_called_paid() {
    let desk = Desk::new();
    let (journal, rows) = (desk.journal(), desk.rows(&["a", "b"]));
    let mut order = journal.list_order(&rows, None).await.unwrap();
    desk.sign(&mut order, 0, &rows[..1]);
    end(&mut order, 0, TransferState::Credited);
    desk.sign(&mut order, 1, &rows[1..]);
    let id = order.parts[1].transaction.id();
    drop(order);
    journal.forget(id).await.unwrap();
    for nonce in [1, 2] {
        journal.advance(Checkpoint { height: 5, nonce }, None).unwrap();
        let refusal = declined(journal.list_order(&desk.rows(&["b", "a", "c"]), None).await);
        assert!(matches!(refusal, Declined::PaidInOtherList { payments, .. } if payments == [1]));
        let refusal = declined(journal.list_order(&desk.rows(&["b", "c"]), None).await);
        assert_eq!(refusal, Declined::UnsettledInOtherList { id, payments: 1 });
        assert!(journal.has(id).await.unwrap(), "it can be cancelled");
    }
}

#[tokio::test]
async fn a_plan_counts_all_that_the_run_would_pay() {
    use PartState::{Expired, Forgotten, Included, Refused, Replaced, Signed};
    let desk = Desk::new();
    let rows = desk.rows(&["a", "b", "c", "d", "e", "f", "g"]);
    let mut order = desk.journal().list_order(&rows, None).await.unwrap();
    for (index, state) in [Included, Signed, Refused, Forgotten, Expired, Replaced].into_iter().enumerate() {
        desk.sign(&mut order, index as u64, &rows[index..=index]);
        order.set_state(index, state).unwrap();
    }
    let list = PaymentList { outputs: rows.clone(), rows: (2..9).collect(), ignored_columns: Vec::new() };
    let plan = Plan::new(&list, order.parts());
    assert_eq!(plan.actions(), [Action::Pay(rows[6..].into())]);
    assert_eq!(plan.total(), Amount(30).into());
    let terms = Terms { fee: Some(Amount(5_000)), ..Terms::default() };
    let fees = Amount(3 * order.parts[1].transaction.fee.0 + 3 * 5_000);
    assert_eq!(plan.fees(&Fees::of_genesis(&desk.genesis), &terms), Ok(fees.into()));
}

#[tokio::test]
async fn a_paid_order_loses_its_parts_before_its_folder() {
    let desk = Desk::new();
    let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
    let mut order = journal.order(&Action::Pay(rows.clone()), None).await.unwrap();
    desk.sign(&mut order, 0, &rows);
    end(&mut order, 0, TransferState::Credited);
    let (dir, kept) = (order.dir.clone(), desk.dir.path().join("kept"));
    order.close().unwrap();
    // Removing a link leaves its target as a kill at that moment would.
    fs::rename(&dir, &kept).unwrap();
    symlink(&kept, &dir).unwrap();
    journal.advance(Checkpoint { height: 5, nonce: 1 }, None).unwrap();
    assert!(!dir.exists() && signed_files(&kept).unwrap().is_empty());
}

#[tokio::test]
async fn an_old_send_stands_in_for_no_new_one_unless_it_is_dead() {
    let desk = Desk::new();
    let (journal, rows) = (desk.journal(), desk.rows(&["a"]));
    let claim = async |journal: &Journal| journal.order(&Action::Pay(rows.clone()), None).await;
    let mut order = claim(&journal).await.unwrap();
    desk.sign(&mut order, 0, &rows);
    backdate(&order.dir, SystemTime::now() - Duration::from_secs(3_600));
    drop(order);
    let resuming = journal.clone().resuming(true);

    claim(&resuming).await.unwrap().set_state(0, PartState::Expired).unwrap();
    claim(&journal).await.unwrap().set_state(0, PartState::Refused).unwrap();
    assert!(matches!(declined(claim(&journal).await), Declined::OldRun { .. }));
    end(&mut claim(&resuming).await.unwrap(), 0, TransferState::Refunded);
    assert!(matches!(declined(claim(&journal).await), Declined::OldRun { .. }));
}
