//! What an account can make a mempool hold and verify. Verifications are counted, so these need no process.

use std::time::Duration;

use neurochain_node::ingress::{AdmissionError, Crowding, Ingress, MAX_NONCES_AHEAD, MAX_SENDER_BYTES};
use neurochain_node::mempool::{MAX_POOL_BYTES, TransactionPool};
use neurochain_shared::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use neurochain_shared::{Action, Amount, Intent, Output, Transaction, take_stand_in_verifications};
use neurochain_testkit::fixture::{Chain, Fixture, Signer};

struct Node {
    fixture: Fixture,
    chain: Chain,
    ingress: Ingress,
    pool: TransactionPool,
}

/// Has the fees of ten payments.
fn pauper() -> Signer {
    Signer::user("pauper", 0, 1)
}

impl Node {
    fn new() -> Self {
        let builder = Fixture::builder().shards(1).validators(1).users(6).simulated();
        let fixture = builder.fund(pauper().address, Amount(9_500)).build();
        Self { chain: fixture.chain(0), fixture, ingress: Ingress::default(), pool: TransactionPool::default() }
    }

    fn sign(&self, sender: &Signer, outputs: Vec<Output>, change: impl FnOnce(&mut Intent)) -> Transaction {
        let mut intent = sender.intent(self.chain.state(), Action::Pay(outputs));
        change(&mut intent);
        sender.sign(&self.fixture.network(), intent)
    }

    fn pay(&mut self, sender: &Signer, amount: u64, change: impl FnOnce(&mut Intent)) -> Result<(), AdmissionError> {
        self.add(&self.sign(sender, vec![Output::new(sender.address, Amount(amount))], change))
    }

    fn add(&mut self, transaction: &Transaction) -> Result<(), AdmissionError> {
        let verified = self.ingress.admit_transaction(self.chain.state(), transaction)?;
        self.pool.add(self.chain.state(), verified, true, Duration::ZERO)
    }

    /// Sends the largest payments from `first_nonce` on, until one is refused.
    fn stuff(&mut self, user: usize, first_nonce: u64) -> AdmissionError {
        let sender = self.fixture.user(0, user);
        let output = Output { memo: "m".repeat(MAX_MEMO_BYTES), ..Output::new(sender.address, Amount(1)) };
        let send =
            |nonce| self.add(&self.sign(&sender, vec![output.clone(); MAX_OUTPUTS], |it| it.nonce = nonce)).err();
        (first_nonce..).find_map(send).unwrap()
    }

    fn verifications(&self) -> usize {
        take_stand_in_verifications()
    }
}

#[test]
fn one_sender_cannot_fill_the_mempool_and_what_cannot_run_gives_way() {
    let mut node = Node::new();
    assert_eq!(node.stuff(0, 1), AdmissionError::SenderLimit);
    assert!(node.pool.bytes() <= MAX_SENDER_BYTES);
    for user in 1..MAX_POOL_BYTES / MAX_SENDER_BYTES {
        assert_eq!(node.stuff(user, 1), AdmissionError::SenderLimit);
    }
    assert_eq!(node.stuff(4, 1), AdmissionError::Full);

    let honest = node.fixture.user(0, 5);
    for nonce in 0..200 {
        node.pay(&honest, 1, |it| it.nonce = nonce).unwrap();
    }
    assert!(node.pool.bytes() <= MAX_POOL_BYTES);
}

#[test]
fn only_many_senders_with_ready_work_crowd_the_mempool_and_then_a_next_nonce_still_gets_in() {
    let mut node = Node::new();
    node.stuff(0, 1);
    node.stuff(1, 0);
    assert_eq!(node.pool.crowding(), Crowding::None);
    let mut crowded = Node::new();
    (0..4).for_each(|user| _ = crowded.stuff(user, 0));
    assert_eq!(crowded.pool.crowding(), Crowding::ForAll);

    let sender = node.fixture.user(0, 5);
    let with_nonce = |nonce| node.sign(&sender, vec![Output::new(sender.address, Amount(1))], |it| it.nonce = nonce);
    let check =
        |nonce| node.ingress.admit_from_client(node.chain.state(), &with_nonce(nonce), Crowding::ForAll).map(drop);
    node.verifications();
    assert_eq!((check(1), node.verifications()), (Err(AdmissionError::Full), 0));
    assert_eq!((check(0), node.verifications()), (Ok(()), 1));
}

#[test]
fn what_no_block_could_take_is_refused_before_its_signature() {
    let mut node = Node::new();
    let sender = node.fixture.user(0, 0);
    node.chain.include(&[sender.pay(node.chain.state(), sender.address, Amount(1))]).unwrap();
    node.verifications();
    let flaws: [fn(&mut Intent); 6] = [
        |it| it.nonce = 0,
        |it| it.nonce += MAX_NONCES_AHEAD,
        |it| it.fee = Amount(1),
        |it| it.fee = Amount(u64::MAX),
        |it| it.last_valid_height = Some(1),
        |it| it.domain.shard = 1,
    ];
    for flaw in flaws {
        node.pay(&sender, 1, flaw).unwrap_err();
    }
    node.pay(&Signer::user("penniless", 0, 1), 1, |_| {}).unwrap_err();
    assert_eq!(node.verifications(), 0);

    (0..3).for_each(|_| node.pay(&sender, 1, |_| {}).unwrap());
    assert_eq!(node.verifications(), 1);
}

#[test]
fn rivals_for_one_nonce_cost_little_more_than_the_senders_balance_could_pay_for() {
    let (mut node, pauper) = (Node::new(), pauper());
    node.verifications();
    let refusals: Vec<_> = (1..=500).filter_map(|amount| node.pay(&pauper, amount, |_| {}).err()).collect();
    assert_eq!(node.verifications(), 10 + 64);
    assert_eq!((refusals.len(), refusals.last()), (499, Some(&AdmissionError::SenderRests)));
    assert!(neurochain_shared::Refusal::from(AdmissionError::SenderRests).retryable);

    node.pay(&node.fixture.user(0, 0), 1, |_| {}).unwrap();
    node.chain.advance(1);
    node.pay(&pauper, 1, |it| it.nonce = 1).unwrap();
}
