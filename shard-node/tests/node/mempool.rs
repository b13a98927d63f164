//! What waits for a block, and what is refused.

use neurochain_node::ingress::{MAX_NONCES_AHEAD, MAX_SENDER_BYTES};
use neurochain_node::mempool::MAX_POOL_BYTES;
use neurochain_node::outline::Unincluded;
use neurochain_shared::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{Action, Delivery, DeliveryError, Intent, Output, Transaction, TransferState};
use neurochain_testkit::fixture::STARTING_BALANCE;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::rig::*;

fn sole() -> (Shard, Node) {
    let shard = Shard::of(Fixture::builder().validators(1).users(6).build(), 0);
    let node = Node::join(&shard, 0);
    (shard, node)
}

fn payment(shard: &Shard, user: usize, change: impl FnOnce(&mut Intent)) -> Transaction {
    let sender = shard.fixture.user(0, user);
    let mut intent = sender.intent(&shard.state, Action::Pay(vec![Output::new(shard.member(0).address, Amount(1))]));
    change(&mut intent);
    sender.sign(shard.state.network(), intent)
}

fn with_nonce(shard: &Shard, nonce: u64) -> Transaction {
    payment(shard, 0, |intent| intent.nonce = nonce)
}

fn submit(node: &mut Node, transaction: &Transaction) -> Result<(), &'static str> {
    node.submit(std::slice::from_ref(transaction)).remove(0).map_err(|error| code_of(&error))
}

fn waiting(node: &Node) -> usize {
    node.replica.mempool().transactions.count()
}

#[test]
fn one_sender_pipelines_a_thousand_transactions_in_any_order() {
    let (shard, mut node) = sole();
    let mut transactions: Vec<_> = (0..1_000).map(|nonce| with_nonce(&shard, nonce)).collect();
    transactions.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    for batch in transactions.chunks(100) {
        assert!(node.submit(batch).iter().all(Result::is_ok));
        node.wait(BLOCK_WAIT);
    }
    let included = node.decided.iter().flat_map(|decided| &decided.committed.block.body.transactions);
    assert!(included.map(|transaction| transaction.nonce).eq(0..1_000));
    assert_eq!((waiting(&node), node.replica.mempool().transactions.bytes()), (0, 0));
}

#[test]
fn each_refusal_names_its_cause() {
    let (shard, mut node) = sole();
    submit(&mut node, &with_nonce(&shard, 0)).unwrap();
    node.wait(BLOCK_WAIT);
    let honest = shard.payment(1);
    let signature = shard.payment(2).signature().clone();
    let everything = Action::Pay(vec![Output::new(shard.member(0).address, STARTING_BALANCE)]);
    let refused = [
        ("nonce_used", shard.payment(0)),
        ("sender_limit", with_nonce(&shard, 1 + MAX_NONCES_AHEAD)),
        ("sender_limit", with_nonce(&shard, u64::MAX)),
        ("fee_too_low", payment(&shard, 1, |intent| intent.fee = Amount::ZERO)),
        ("expired", payment(&shard, 1, |intent| intent.last_valid_height = Some(1))),
        ("insufficient_balance", payment(&shard, 1, |intent| intent.action = everything)),
        ("key_missing", honest.without_key()),
        ("bad_signature", Transaction::new((*honest).clone(), honest.public_key().cloned(), signature).unwrap()),
    ];
    for (code, transaction) in refused {
        assert_eq!(submit(&mut node, &transaction), Err(code));
    }
    assert_eq!(waiting(&node), 0);
    assert_eq!(submit(&mut node, &honest), Ok(()), "a forged signature does not taint the true one");
}

#[test]
fn a_senders_waiting_transactions_must_be_affordable_together() {
    let (shard, mut node) = sole();
    let most = Action::Pay(vec![Output::new(shard.member(0).address, Amount::from_nro(600_000))]);
    let large = |nonce| payment(&shard, 0, |intent| (intent.nonce, intent.action) = (nonce, most.clone()));
    assert_eq!([1, 2].map(|nonce| submit(&mut node, &large(nonce))), [Ok(()), Err("insufficient_balance")]);
    assert_eq!(submit(&mut node, &large(0)), Ok(()), "an earlier nonce displaces a later one");
    assert_eq!(node.replica.mempool().transactions.status(&large(1).id()), None);
}

#[test]
fn the_pool_is_bounded_in_bytes_and_what_can_run_displaces_what_waits_behind_a_gap() {
    let (shard, mut node) = sole();
    let output = Output { memo: "m".repeat(MAX_MEMO_BYTES), ..Output::new(shard.member(0).address, Amount(1)) };
    let action = Action::Pay(vec![output; MAX_OUTPUTS]);
    let fee = shard.state.parameters().min_fee(&action);
    let largest = |user, nonce| {
        payment(&shard, user, |intent| (intent.nonce, intent.fee, intent.action) = (nonce, fee, action.clone()))
    };
    let size = largest(0, 0).size();
    let mut fill =
        |user| (1..).find_map(|nonce| submit(&mut node, &largest(user, nonce)).err().map(|code| (nonce, code)));
    for user in 0..4 {
        assert_eq!(fill(user), Some(((MAX_SENDER_BYTES / size) as u64 + 1, "sender_limit")));
    }
    assert_eq!(fill(4).unwrap().1, "mempool_full");
    assert_eq!(submit(&mut node, &largest(5, 0)), Ok(()));
    assert_eq!(node.replica.mempool().transactions.bytes(), MAX_POOL_BYTES / size * size);
}

#[test]
fn sending_a_transaction_again_is_harmless_and_pushes_it_again() {
    let (shard, mut node) = four();
    let pushes =
        |node: &Node| node.messages().filter(|message| matches!(message, Message::Transactions { .. })).count();
    node.hear(0, Message::Transactions { height: 1, transactions: vec![shard.payment(0)] });
    assert_eq!(pushes(&node), 0, "a peer's transaction is not passed on");
    assert_eq!([(); 2].map(|()| submit(&mut node, &shard.payment(0))), [Ok(()); 2]);
    assert_eq!((waiting(&node), pushes(&node)), (1, 2));
}

#[test]
fn another_transaction_takes_a_nonce_only_with_a_tenth_more_fee() {
    let (shard, mut node) = sole();
    let with_fee = |fee| payment(&shard, 0, |intent| intent.fee = Amount(fee));
    submit(&mut node, &with_fee(1_000_000)).unwrap();
    let refusal = AdmissionError::NonceTaken { nonce: 0, needed: Amount(1_100_000) };
    assert_eq!(node.submit(&[with_fee(1_099_999), with_fee(1_100_000)]), [Err(refusal), Ok(())]);
    node.wait(BLOCK_WAIT);
    assert_eq!(node.decided[0].committed.block.body.transactions, [with_fee(1_100_000)]);
}

#[test]
fn what_waits_behind_a_gap_expires_or_is_dropped_in_the_end() {
    let (shard, mut node) = four();
    let brief = payment(&shard, 1, |intent| (intent.nonce, intent.last_valid_height) = (1, Some(1)));
    node.submit(&[with_nonce(&shard, 1), brief.clone()]);
    let mut shard = shard;
    node.hear(0, shard.decide(&shard.block(0), &OTHERS));
    let Unincluded { status, outline } = node.replica.mempool().transactions.status(&brief.id()).unwrap();
    assert_eq!((status.state, outline.sender, outline.nonce), (TransferState::Expired, brief.sender, brief.nonce));
    assert_eq!(waiting(&node), 1);
    node.wait(secs(601));
    node.hear(0, shard.decide(&shard.block(0), &OTHERS));
    assert_eq!(waiting(&node), 0);
}

#[test]
fn one_transaction_under_two_signatures_is_fetched_as_proposed_and_runs_once() {
    let (shard, mut node) = four();
    let ours = shard.payment(0);
    let signature = shard.fixture.user(0, 0).key.sign_hedged(&ours.signing_bytes(), &[7; 32]);
    let theirs = Transaction::new((*ours).clone(), ours.public_key().cloned(), signature).unwrap();
    assert!(ours.id() == theirs.id() && ours.leaf_hash() != theirs.leaf_hash());
    assert_eq!((node.submit(&[ours.clone(), theirs.clone()]), waiting(&node)), (vec![Ok(()); 2], 1));

    let block = shard.block_with(0, std::slice::from_ref(&theirs));
    node.hear_round(&shard, &block, &[0, 1]);
    let request = Message::GetTransactions { height: 1, block: block.header.hash(), wanted: vec![theirs.leaf_hash()] };
    assert!(node.messages().any(|message| *message == request));
    node.hear(0, Message::BlockTransactions(vec![ours]));
    assert_eq!(node.signed(), []);
    node.hear(0, Message::BlockTransactions(vec![theirs]));
    assert_eq!((&node.decided[0].committed.block, waiting(&node)), (&block, 0));
}

#[test]
fn a_verified_transaction_does_not_vouch_for_a_forged_signature_in_a_block() {
    let (shard, mut node) = four();
    let (honest, signature) = (shard.payment(0), shard.payment(1).signature().clone());
    let forged = Transaction::new((*honest).clone(), honest.public_key().cloned(), signature).unwrap();
    let mut block = shard.block_with(0, std::slice::from_ref(&honest));
    block.body.transactions = vec![forged.clone()];
    block.header.tx_root = block.body.root();
    node.submit(&[honest]);
    node.hear_proposal(shard.proposal(&block));
    node.hear(0, Message::BlockTransactions(vec![forged]));
    assert!(node.has_cast(1, 0, Step::Prevote, None));
}

#[test]
fn a_change_of_key_clears_out_all_that_the_old_key_signed() {
    let (shard, mut node) = sole();
    let (account, network, new) =
        (shard.fixture.user(0, 0), *shard.state.network(), neurochain_testkit::fixture::key("new"));
    let old = [1, 2, 5].map(|nonce| with_nonce(&shard, nonce));
    assert!(node.submit(&old).iter().all(Result::is_ok));
    let renewed = old.each_ref().map(|old| Intent::clone(old).sign(&new, network.scheme).unwrap());
    assert_eq!(submit(&mut node, &renewed[0]), Err("wrong_signer"));

    let change = account.act(&shard.state, account.set_keys(&network, 1, &[new]));
    submit(&mut node, &change).unwrap();
    node.wait(BLOCK_WAIT);
    assert_eq!(waiting(&node), 0);
    assert_eq!(submit(&mut node, &old[0]), Err("wrong_signer"));

    // These have the ids of those that were cleared out.
    assert!(node.submit(&renewed[..2]).iter().all(Result::is_ok));
    node.wait(BLOCK_WAIT);
    let included = node.decided.iter().flat_map(|decided| &decided.committed.block.body.transactions);
    assert!(included.eq([&change, &renewed[0], &renewed[1]]));
}

#[test]
fn a_stranger_who_picks_among_spare_signatures_holds_up_no_other_transaction() {
    use neurochain_testkit::fixture::{key, sign_together};

    let fixture = Fixture::builder().simulated().build();
    let (mut chain, account, network) = (fixture.chain(0), fixture.user(0, 0), fixture.network());
    let keys: Vec<_> = (0..8).map(|index| key(&format!("officer {index}"))).collect();
    // So poor that its allowance is below the number of choices.
    let rest = Output::new(fixture.user(0, 1).address, STARTING_BALANCE - Amount(100_000));
    for action in [Action::Pay(vec![rest]), account.set_keys(&network, 1, &keys)] {
        chain.include(&[account.act(chain.state(), action)]).unwrap();
    }
    let payment = account.intent(chain.state(), Action::Pay(vec![Output::new(account.address, Amount(1))]));
    let ingress = neurochain_node::ingress::Ingress::default();
    let admits = |nonce, choice: u32| {
        let chosen: Vec<_> = (0..8).filter(|bit| choice >> bit & 1 == 1).map(|bit| keys[bit].clone()).collect();
        let signed = sign_together(&network, Intent { nonce, fee: Amount(9_000), ..payment.clone() }, &chosen);
        ingress.admit_transaction(chain.state(), &signed).is_ok()
    };
    assert_eq!((1..256).filter(|choice| admits(2, *choice)).count(), 5);
    assert!(admits(2, 1) && admits(3, 1));
}

/// From shard 1, with one, two and three packets.
fn deliveries(shard: &Shard) -> [Delivery; 3] {
    let (mut source, sender) = (shard.fixture.chain(1), shard.fixture.user(1, 0));
    [(); 3].map(|()| {
        source.include(&[sender.pay(source.state(), shard.fixture.user(0, 0).address, Amount(1))]).unwrap();
        source.delivery_for(&shard.state).unwrap()
    })
}

#[test]
fn a_weaker_or_forged_delivery_never_displaces_a_stronger_one() {
    let (shard, mut node) = sole();
    let [weak, strong, mut forged] = deliveries(&shard);
    forged.outbox.as_mut().unwrap().certified.header.time_ms += 1;
    for delivery in [&weak, &strong, &weak] {
        assert_eq!(node.deliver(delivery), Ok(()));
    }
    assert!(matches!(node.deliver(&forged), Err(DeliveryError::Trust(_))));
    assert!(node.replica.mempool().deliveries.iter().map(|held| &**held).eq([&strong]));

    node.wait(BLOCK_WAIT);
    assert_eq!(node.replica.state().position(1).unwrap().received, 2);
    assert!(node.replica.mempool().deliveries.is_empty());
    assert_eq!(node.deliver(&strong), Err(DeliveryError::NothingNew));
}
