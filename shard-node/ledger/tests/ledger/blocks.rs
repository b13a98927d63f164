//! Checking someone else's block, and rebuilding a state from its entries.

use neurochain_ledger::{BlockBuilder, BlockError, Key, State, StateError, TransactionError, Value, execute};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Account, Amount, Block, CertificateError, Hash, Header, PublicKey, Transaction};
use neurochain_testkit::fixture::{self, Chain, Fixture};

use crate::support::*;

/// A chain at height 1, and a block for height 2 with one payment.
fn proposed(fixture: &Fixture) -> (Chain, Block) {
    let mut chain = fixture.chain(0);
    chain.advance(1);
    let block = pay(&mut chain.clone(), &fixture.user(0, 0), fixture.user(1, 0).address, nro(1)).block;
    (chain, block)
}

fn fault(chain: &Chain, block: &Block) -> Option<BlockError> {
    execute(chain.state(), block).err()
}

type Change = fn(&mut Header);

#[test]
fn every_field_of_a_header_is_checked() {
    let (chain, block) = proposed(&Fixture::new(2, 4));
    assert_eq!(fault(&chain, &block), None);
    let divergence = BlockError::StateDivergence { ours: chain.state().root(), theirs: Hash::default() };
    let changes: [(Change, BlockError); 13] = [
        (|header| header.shard = 1, BlockError::Header("shard")),
        (|header| header.height += 1, BlockError::Header("height")),
        (|header| header.parent.0[0] ^= 1, BlockError::Header("parent")),
        (|header| header.proposer = header.proposer.owner(), BlockError::Header("proposer")),
        (|header| header.time_ms -= 1, BlockError::Header("time")),
        (|header| header.tx_root.hash.0[0] ^= 1, BlockError::WrongBody),
        (|header| header.tx_root.leaves += 1, BlockError::WrongBody),
        (|header| header.prev_state_root = Hash::default(), divergence),
        (|header| header.outbox_root.leaves += 1, BlockError::Header("outbox_root")),
        (|header| header.outbox_root.hash.0[0] ^= 1, BlockError::Header("outbox_root")),
        (|header| header.events_root.hash.0[0] ^= 1, BlockError::Header("events_root")),
        (|header| header.set.number += 1, BlockError::Header("validator set")),
        (|header| header.next_set.hash.0[0] ^= 1, BlockError::Header("validator set")),
    ];
    for (change, expected) in changes {
        let mut changed = block.clone();
        change(&mut changed.header);
        assert_eq!(fault(&chain, &changed), Some(expected));
    }
}

#[test]
fn a_body_is_bound_to_its_header_and_checked_itself() {
    let (chain, mut block) = proposed(&Fixture::new(2, 4));
    let honest = block.body.transactions[0].clone();
    let mut signature = honest.signature().to_bytes();
    signature[0] ^= 1;
    let signature = signature.as_slice().try_into().unwrap();
    block.body.transactions =
        vec![Transaction::new((*honest).clone(), honest.public_key().cloned(), signature).unwrap()];
    assert_eq!(fault(&chain, &block), Some(BlockError::WrongBody));
    block.header.tx_root = block.body.root();
    let rejection = TransactionError::BadSignature(honest.sender);
    assert_eq!(fault(&chain, &block), Some(BlockError::Transaction { id: honest.id(), rejection }));
}

#[test]
fn a_block_carries_a_quorum_of_precommits_for_its_parent() {
    let mut chain = Fixture::new(2, 4).chain(0);
    chain.advance(1);
    let stale = chain.tip().unwrap().certificate.clone();
    chain.advance(1);
    let mut thin = chain.tip().unwrap().certificate.clone();
    thin.signatures.truncate(2);
    let [none, stale, thin] = [None, Some(stale), Some(thin)]
        .map(|last_commit| BlockBuilder::new(chain.state(), 0, last_commit.map(Hashed::new)).err().unwrap());
    assert_eq!(none, BlockError::MisplacedLastCommit);
    assert!(matches!(stale, BlockError::LastCommit(CertificateError::BadSignature { .. })));
    assert!(matches!(thin, BlockError::LastCommit(CertificateError::NoQuorum { .. })));
}

#[test]
fn accounts_are_proven_present_or_absent_against_the_next_header() {
    let fixture = Fixture::new(2, 1);
    let (mut chain, alice) = (fixture.chain(0), fixture.user(0, 0));
    let [bob, nobody] = ["bob", "nobody"].map(|name| fixture::address(name, 0, 2));
    pay(&mut chain, &alice, bob, nro(1));
    let committed = pay(&mut chain, &alice, bob, nro(1));
    let holds = |address, balance| {
        let proof = committed.parent.prove_account(&address);
        Account { balance, ..Account::default() }.is_proven(&address, &proof, &committed.block.header.prev_state_root)
    };
    assert_eq!([0, 1, 2].map(|amount| holds(bob, nro(amount))), [false, true, false]);
    assert_eq!([0, 1].map(|amount| holds(nobody, nro(amount))), [true, false]);
}

#[test]
fn a_state_is_restored_only_whole_and_balanced() {
    let fixture = Fixture::new(2, 1);
    let (mut chain, alice) = (fixture.chain(0), fixture.user(0, 0));
    pay(&mut chain, &alice, fixture.user(1, 0).address, nro(1));
    let entries: Vec<_> = chain.state().entries().collect();
    let (keys, root) = ([alice.key.public_key().clone()], chain.state().root());
    let fault = |entries: &[(Key, Value)], keys: &[PublicKey], root| {
        State::restore(&fixture.genesis, 0, entries.to_vec(), keys.to_vec(), root).err()
    };
    assert_eq!(fault(&entries, &keys, root), None);
    assert_eq!(fault(&entries, &[], root), Some(StateError::KeyMissing(alice.address)));
    for lost in 0..entries.len() {
        let rest = [&entries[..lost], &entries[lost + 1..]].concat();
        assert!(matches!(fault(&rest, &keys, root), Some(StateError::WrongRoot { .. })));
    }
    let minted = Value::Account(Account { balance: Amount(1), ..Account::default() });
    let inflated = [entries, vec![(Key::Account(fixture::address("thief", 0, 2)), minted)]].concat();
    let its_root = State::from_entries(&fixture.genesis, 0, inflated.clone()).root();
    assert_eq!(fault(&inflated, &keys, its_root), Some(StateError::Unbalanced(1)));
}
