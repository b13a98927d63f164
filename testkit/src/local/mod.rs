//! A whole network inside the test's own process, in which nothing moves until the test says so.

mod shard;

use neurochain_ledger::{Audit, State, TransactionError};
use neurochain_shared::{
    Account, Action, Address, Amount, DeliveryError, Event, Hash, Intent, Output, ShardId, Transaction,
    TransactionStatus,
};
use neurochain_stepping::{Mode, Relay};

use shard::Shard;

use crate::fixture::{Chain, Fixture, Signer};

/// Shards on the real ledger, with real certificates and proofs, and no clock, socket or disk.
///
/// A shard makes a block only in [`advance`](Self::advance) or [`settle`](Self::settle). Each block
/// takes what the relayer has for it, then the transactions that wait.
///
/// ```
/// use neurochain_testkit::{Amount, LocalNetwork, TransferState};
///
/// let mut network = LocalNetwork::new(2);
/// let (alice, bob) = (network.user(0, 0), network.user(1, 0));
/// let before = network.account(bob.address);
/// network.hold(1, 0); // Shard 1's answer will be late.
/// let id = network.send(&alice, bob.address, Amount::from_nro(5)).unwrap();
/// network.advance(0, 1); // Locked in block 1.
/// network.advance(1, 1); // Prepared.
/// network.advance(0, 10);
/// assert_eq!(network.status(id).state, TransferState::Refunded);
/// network.release(1, 0);
/// network.settle();
/// assert_eq!(network.account(bob.address), before);
/// assert!(network.audit().ok);
/// ```
///
/// A leg of the relay is one direction between two shards. A transfer from shard 0 to shard 1
/// uses each direction twice, so to upset a later step, advance up to it first.
///
/// | Step | Leg | Taken in by | Then the transfer is |
/// |---|---|---|---|
/// | the lock | `(0, 1)` | `advance(1, 1)` | locked, and `incoming` for the recipient |
/// | the proof that it is prepared | `(1, 0)` | `advance(0, 1)` | committed |
/// | the verdict | `(0, 1)` | `advance(1, 1)` | committed, and spendable by the recipient |
/// | the proof of the credit | `(1, 0)` | `advance(0, 1)` | credited |
///
/// Each leg can be held, dropped or repeated. None of that undoes a transfer that has committed:
///
/// ```
/// use neurochain_testkit::{Amount, LocalNetwork, TransferState};
///
/// let mut network = LocalNetwork::new(2);
/// let (alice, bob) = (network.user(0, 0), network.user(1, 0));
/// let before = network.account(bob.address).balance;
/// let id = network.send(&alice, bob.address, Amount::from_nro(5)).unwrap();
/// for shard in [0, 1, 0] {
///     network.advance(shard, 1); // Locked, prepared, committed.
/// }
/// network.drop(0, 1); // The verdict is lost.
/// network.advance(0, 20);
/// network.advance(1, 20);
/// assert_eq!(network.status(id).state, TransferState::Committed);
/// network.repeat(0, 1); // Now it arrives, and more than once.
/// network.settle();
/// assert_eq!(network.account(bob.address).balance, before + Amount::from_nro(5));
/// ```
///
/// Every method panics on a shard that the network does not have. A clone takes its own course.
#[derive(Clone)]
pub struct LocalNetwork {
    fixture: Fixture,
    shards: Vec<Shard>,
    relay: Relay,
}

/// For other validators, accounts or parameters than those of [`LocalNetwork::new`].
impl From<Fixture> for LocalNetwork {
    fn from(fixture: Fixture) -> Self {
        let network = fixture.network();
        let shards = (0..network.shards).map(|shard| Shard::new(fixture.chain(shard))).collect();
        Self { fixture, shards, relay: Relay::new(network.shards) }
    }
}

impl LocalNetwork {
    /// Each shard has 4 validators and 4 users, and the default parameters.
    pub fn new(shards: u32) -> Self {
        Fixture::builder().shards(shards).build().into()
    }

    pub fn fixture(&self) -> &Fixture {
        &self.fixture
    }

    /// A user of `shard`, who starts with [`STARTING_BALANCE`](crate::fixture::STARTING_BALANCE).
    #[track_caller]
    pub fn user(&self, shard: ShardId, index: usize) -> Signer {
        self.fixture.user(shard, index)
    }

    /// Queues a payment, with the least fee, for the next block of the sender's shard. Returns its id.
    #[track_caller]
    pub fn send(&mut self, from: &Signer, to: Address, amount: Amount) -> Result<Hash, TransactionError> {
        self.act(from, Action::Pay(vec![Output::new(to, amount)]))
    }

    /// As [`Self::send`], for any action: many outputs, memos, staking or a report.
    #[track_caller]
    pub fn act(&mut self, from: &Signer, action: Action) -> Result<Hash, TransactionError> {
        let shard = self.shard(self.shard_of(from.address));
        let intent = Intent { nonce: shard.next_nonce(from.address), ..from.intent(shard.chain.state(), action) };
        self.submit(from.sign(&self.fixture.network(), intent))
    }

    /// Queues a transaction that was signed elsewhere. Queuing it twice is harmless.
    pub fn submit(&mut self, transaction: Transaction) -> Result<Hash, TransactionError> {
        let shard = self.shard_of(transaction.sender);
        self.shards[shard as usize].submit(transaction)
    }

    /// Makes `blocks` blocks on one shard, while the others stand still.
    #[track_caller]
    pub fn advance(&mut self, shard: ShardId, blocks: u64) {
        self.shard(shard);
        for _ in 0..blocks {
            let Ok(()) = self.relay.step(&mut self.shards, shard);
        }
    }

    /// Lets the shards that have work take turns, until every transfer has ended or waits for a leg
    /// that is held or dropped. An open lock is work, so such a leg leads to a refund.
    pub fn settle(&mut self) {
        let mut last = None;
        while let Some(shard) = self.relay.next_turn(&self.shards, last) {
            self.advance(shard, 1);
            last = Some(shard);
        }
    }

    /// Delays all that goes from one shard to another. It arrives, late, after [`Self::release`].
    #[track_caller]
    pub fn hold(&mut self, from: ShardId, to: ShardId) {
        self.set(from, to, Mode::Hold);
    }

    /// Loses all that goes from one shard to another, with what was held. After [`Self::release`]
    /// the relayer asks for what is still outstanding, as a real one does.
    #[track_caller]
    pub fn drop(&mut self, from: ShardId, to: ShardId) {
        self.set(from, to, Mode::Drop);
    }

    /// Submits each delivery from one shard to another twice, and the latest again in every block.
    #[track_caller]
    pub fn repeat(&mut self, from: ShardId, to: ShardId) {
        self.set(from, to, Mode::Repeat);
    }

    /// Ends [`Self::hold`], [`Self::drop`] or [`Self::repeat`].
    #[track_caller]
    pub fn release(&mut self, from: ShardId, to: ShardId) {
        self.set(from, to, Mode::Carry);
    }

    /// Why `to` refused deliveries from `from`, such as repeated ones, oldest first.
    #[track_caller]
    pub fn refused_deliveries(&self, from: ShardId, to: ShardId) -> &[DeliveryError] {
        self.relay.refusals(from, to).expect(NO_SUCH_LEG)
    }

    /// A transaction as its source shard tells it.
    ///
    /// # Panics
    /// If this network never accepted it.
    #[track_caller]
    pub fn status(&self, id: Hash) -> TransactionStatus {
        let status = self.shards.iter().find_map(|shard| shard.status(id));
        status.expect("the id is one that send, act or submit returned")
    }

    /// Why a queued transaction was thrown out when its turn came. Unless it expired, it stays `Pending`.
    pub fn rejection(&self, id: Hash) -> Option<&TransactionError> {
        self.shards.iter().find_map(|shard| shard.rejections.get(&id))
    }

    /// An account on whichever shard it belongs to.
    pub fn account(&self, address: Address) -> Account {
        self.state(self.shard_of(address)).account(&address)
    }

    pub fn shard_of(&self, address: Address) -> ShardId {
        address.shard(self.fixture.network().shards)
    }

    #[track_caller]
    pub fn height(&self, shard: ShardId) -> u64 {
        self.state(shard).height()
    }

    /// All of one shard's events in order, each with its height.
    #[track_caller]
    pub fn events(&self, shard: ShardId) -> &[(u64, Event)] {
        &self.shard(shard).events
    }

    #[track_caller]
    pub fn state(&self, shard: ShardId) -> &State {
        self.chain(shard).state()
    }

    #[track_caller]
    pub fn chain(&self, shard: ShardId) -> &Chain {
        &self.shard(shard).chain
    }

    pub fn audit(&self) -> Audit {
        Audit::of(&self.shards.iter().map(|shard| shard.chain.state()).collect::<Vec<_>>())
    }

    #[track_caller]
    fn shard(&self, shard: ShardId) -> &Shard {
        self.shards.get(shard as usize).expect("the network has this shard")
    }

    #[track_caller]
    fn set(&mut self, from: ShardId, to: ShardId, mode: Mode) {
        assert!(self.relay.set(from, to, mode), "{NO_SUCH_LEG}");
    }
}

const NO_SUCH_LEG: &str = "a leg joins two different shards of the network";
