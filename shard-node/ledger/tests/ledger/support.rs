//! Short ways to put one thing into one block.

use neurochain_ledger::{BlockBuilder, BlockError, Committed, TransactionError};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Address, Amount, Delivery, DeliveryError, Evidence, Member, Transaction};
use neurochain_testkit::fixture::{self, Chain, Fixture, FixtureBuilder, Signer, double_sign};

/// The least fee for one output without a memo.
pub const FEE: Amount = Amount(1_000);

pub fn nro(amount: u32) -> Amount {
    Amount::from_nro(amount)
}

/// Epochs of 5 blocks, unbonding in 12 and jail for 7.
pub fn brisk() -> FixtureBuilder {
    Fixture::builder().parameters(|rules| (rules.epoch_blocks, rules.unbonding_blocks, rules.jail_blocks) = (5, 12, 7))
}

pub fn two_chains(fixture: &Fixture) -> [Chain; 2] {
    [0, 1].map(|shard| fixture.chain(shard))
}

pub fn owner(fixture: &Fixture, index: usize) -> Signer {
    fixture.validators(0)[index].owner.clone()
}

pub fn balance(chain: &Chain, address: Address) -> Amount {
    chain.state().account(&address).balance
}

pub fn member(chain: &Chain, validator: &Signer) -> Member {
    chain.state().set().member(&validator.address).expect("it is in the set").clone()
}

/// Its power at the next height.
pub fn power(chain: &Chain, validator: &Signer) -> Amount {
    Amount(chain.state().set().member(&validator.address).map_or(0, |member| member.power))
}

pub fn advance_to(chain: &mut Chain, height: u64) {
    chain.advance(height - chain.state().height());
}

pub fn idle(chain: &mut Chain) -> Committed {
    chain.commit(chain.begin())
}

#[track_caller]
pub fn act(chain: &mut Chain, signer: &Signer, action: Action) -> Committed {
    chain.include(&[signer.act(chain.state(), action)]).unwrap()
}

#[track_caller]
pub fn pay(chain: &mut Chain, signer: &Signer, to: Address, amount: Amount) -> Committed {
    chain.include(&[signer.pay(chain.state(), to, amount)]).unwrap()
}

/// A `.node` account of shard 0 of 2, which the genesis does not make a validator.
pub fn newcomer(name: &str) -> Signer {
    Signer::validator(name, 0, 2)
}

pub fn registration(chain: &Chain, validator: &Signer, stake: Amount) -> Action {
    let key = fixture::key(&validator.address.to_string());
    Action::Register { key: validator.consensus_key(chain.state().network(), &key), stake }
}

pub fn replacement(chain: &Chain, validator: &Signer, key: &str) -> Action {
    Action::ReplaceKey(validator.consensus_key(chain.state().network(), &fixture::key(key)))
}

/// A double vote of a present member at the next height.
pub fn offence(chain: &Chain, validator: &Signer) -> Evidence {
    double_sign(chain.state().network(), &member(chain, validator), chain.state().height() + 1)
}

#[track_caller]
pub fn slash(chain: &mut Chain, evidence: &Evidence) -> Committed {
    let mut block = chain.begin();
    block.add_evidence(Hashed::new(evidence.clone())).unwrap();
    chain.commit(block)
}

#[track_caller]
pub fn deliver(chain: &mut Chain, delivery: &Delivery) -> Committed {
    let mut block = chain.begin();
    block.add_delivery(Hashed::new(delivery.clone())).unwrap();
    chain.commit(block)
}

/// One block of `to`, with what an honest relayer has for it.
#[track_caller]
pub fn relay(from: &Chain, to: &mut Chain) -> Committed {
    deliver(to, &from.delivery_for(to.state()).expect("there is something to relay"))
}

/// Relays both ways until there is nothing more to carry.
pub fn quiesce(a: &mut Chain, b: &mut Chain) {
    let carry = |from: &Chain, to: &mut Chain| from.delivery_for(to.state()).map(|next| deliver(to, &next)).is_some();
    assert!((0..50).any(|_| !(carry(a, b) | carry(b, a))), "the channel never falls quiet");
}

/// Why the next block refuses a part. Checks that the refusal leaves no trace.
#[track_caller]
pub fn refusal<E>(chain: &Chain, add: impl FnOnce(&mut BlockBuilder) -> Result<(), E>) -> E {
    let mut block = chain.begin();
    let error = add(&mut block).expect_err("it must be refused");
    let [tried, empty] = [block, chain.begin()].map(|block| block.finish(0).commit());
    assert_eq!((tried.block, tried.state.root()), (empty.block, empty.state.root()));
    error
}

#[track_caller]
pub fn refused(chain: &Chain, transaction: &Transaction) -> TransactionError {
    refusal(chain, |block| block.add_transaction(transaction))
}

#[track_caller]
pub fn refused_action(chain: &Chain, signer: &Signer, action: Action) -> TransactionError {
    refused(chain, &signer.act(chain.state(), action))
}

#[track_caller]
pub fn refused_delivery(chain: &Chain, delivery: &Delivery) -> DeliveryError {
    match refusal(chain, |block| block.add_delivery(Hashed::new(delivery.clone()))) {
        BlockError::Delivery(cause) => cause,
        other => panic!("{other}"),
    }
}
