//! A cross-shard transfer between two sole validators with real stores.

use neurochain_shared::{Account, Hash, RefundReason, TransactionStatus, TransferState};
use neurochain_testkit::Audit;
use neurochain_testkit::fixture::STARTING_BALANCE;

use crate::rig::*;

const AMOUNT: Amount = Amount::from_nro(5);

struct Side {
    shard: Shard,
    home: Home,
    node: Node,
}

impl Side {
    fn new(id: u32) -> Self {
        let (shard, home) = (Shard::of(Fixture::new(2, 1), id), Home::new());
        Self { node: Node::open(&home, &shard, settings(&shard, 0)), shard, home }
    }

    fn restart(self) -> Self {
        Self { node: self.node.reopen(&self.home, &self.shard, Home::cut_power), ..self }
    }

    fn user(&self) -> Account {
        self.node.replica.state().account(&self.shard.fixture.user(self.shard.state.shard(), 0).address)
    }

    /// Gives the transfer's id once it is locked, in block 1.
    fn send(&mut self) -> Hash {
        let fixture = &self.shard.fixture;
        let payment = fixture.user(0, 0).pay(&self.shard.state, fixture.user(1, 0).address, AMOUNT);
        assert_eq!(self.node.submit(std::slice::from_ref(&payment)), [Ok(())]);
        self.node.wait(BLOCK_WAIT);
        assert_eq!((self.node.height(), self.user().locked), (1, AMOUNT));
        payment.id()
    }

    /// Brings what the other's store proves into our next block.
    fn receive_from(&mut self, other: &Self) {
        let (state, store) = (self.node.replica.state(), other.node.store.as_ref().unwrap());
        let (height, at) = (state.height(), state.position(other.shard.state.shard()).unwrap());
        let delivery = store.history.delivery(&store.archive.view(), state.shard(), at.received, at.trusted_set);
        self.node.deliver(&delivery.unwrap().unwrap().0).unwrap();
        self.node.wait(BLOCK_WAIT);
        assert_eq!(self.node.height(), height + 1);
    }

    fn status(&self, id: Hash) -> TransactionStatus {
        let store = self.node.store.as_ref().unwrap();
        store.history.transaction(&store.archive.view(), id).unwrap().unwrap().status
    }
}

fn books_balance(source: &Side, destination: &Side) -> bool {
    Audit::of(&[source.node.replica.state(), destination.node.replica.state()]).ok
}

#[test]
fn test_cross_shard_2pc_commit() {
    let (mut source, mut destination) = (Side::new(0), Side::new(1));
    let id = source.send();
    destination.receive_from(&source);
    assert_eq!((destination.user().balance, destination.user().incoming), (STARTING_BALANCE, AMOUNT.into()));
    assert_eq!(source.status(id).state, TransferState::Locked);

    let (mut source, mut destination) = (source.restart(), destination.restart());
    source.receive_from(&destination);
    assert_eq!(source.status(id).state, TransferState::Committed);
    destination.receive_from(&source);
    assert_eq!(destination.user(), Account { balance: STARTING_BALANCE + AMOUNT, ..Account::default() });
    source.receive_from(&destination);
    source.node.wait(EMPTY_WAIT * 12);

    let status = source.status(id);
    assert_eq!(status.state, TransferState::Credited);
    assert_eq!((source.user().balance, source.user().locked), (STARTING_BALANCE - AMOUNT - status.fee, Amount::ZERO));
    assert!(books_balance(&source, &destination));
}

#[test]
fn test_cross_shard_2pc_timeout_refund() {
    let (mut source, mut destination) = (Side::new(0), Side::new(1));
    let id = source.send();
    destination.receive_from(&source);
    source.node.wait(EMPTY_WAIT * 9);
    assert_eq!((source.node.height(), source.status(id).state), (10, TransferState::Locked));

    let mut source = source.restart();
    source.node.wait(EMPTY_WAIT);
    let TransactionStatus { state, outputs, fee, .. } = source.status(id);
    let refund = (TransferState::Refunded, Some(11), Some(RefundReason::Timeout));
    assert_eq!((state, outputs[0].settled_height, outputs[0].reason), refund);

    // The proof that the destination had prepared comes too late, and the verdict drops its hold.
    source.receive_from(&destination);
    destination.receive_from(&source);
    assert_eq!(source.status(id).state, TransferState::Refunded);
    assert_eq!((source.user().balance, source.user().locked), (STARTING_BALANCE - fee, Amount::ZERO));
    assert_eq!(destination.user(), Account { balance: STARTING_BALANCE, ..Account::default() });
    assert!(books_balance(&source, &destination));
}
