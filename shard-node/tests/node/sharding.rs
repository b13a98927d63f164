//! Which shard an address belongs to, who proposes, and what a shard takes from the others.

use neurochain_ledger::TransactionError;
use neurochain_shared::shard_of;

use crate::rig::*;

#[test]
fn an_address_belongs_to_the_shard_that_its_text_hashes_to() {
    for (text, shards) in [("foobar", [0, 0, 8]), ("alice", [1, 2, 7]), ("alice.node", [1, 1, 11])] {
        assert_eq!([2, 3, 16].map(|count| shard_of(text, count)), shards, "{text}");
    }
    let owner = Fixture::new(2, 1).user(1, 0).address;
    for address in [owner, owner.validator()] {
        assert!((1..=64).all(|count| address.shard(count) == shard_of(&address.to_string(), count)));
    }
}

#[test]
fn the_proposer_draw_gives_the_published_values() {
    let with_stakes = |stakes: [u32; 4]| {
        // Stakes go by the set's order, which is the addresses'.
        let equal = Shard::new(4);
        let place = |address| equal.state.set().members().iter().position(|member| member.address == address).unwrap();
        let founders = equal.fixture.validators(0).iter();
        let stakes = founders.map(|founder| Amount::from_nro(stakes[place(founder.owner.address)]));
        Shard::of(Fixture::builder().stakes(stakes).build(), 0)
    };
    let (equal, weighted) = (with_stakes([10_000; 4]), with_stakes([10_000, 20_000, 30_000, 40_000]));
    for (height, round, index) in [(1, 0, 0), (1, 1, 3), (2, 0, 1), (3, 0, 2), (10_000, 7, 1), (1 << 40, 300, 2)] {
        assert_eq!(equal.state.set().proposer(height, round), equal.member(index));
    }
    assert_eq!([0, 1].map(|round| weighted.proposer(round)), [0, 2]);
}

#[test]
fn only_the_drawn_validator_proposes() {
    let shard = Shard::new(4);
    let proposes = |index| {
        let mut node = Node::join(&shard, index);
        node.wait(EMPTY_WAIT);
        node.last_proposal().is_some()
    };
    assert_eq!([0, 1, 2, 3].map(proposes), [true, false, false, false]);
}

#[test]
fn a_transaction_of_another_shard_or_network_is_refused_from_clients_and_peers() {
    let (shard, mut node) = four();
    let foreign = Shard::of(shard.fixture.clone(), 1).payment(0);
    let elsewhere = Shard::of(Fixture::builder().name("elsewhere").build(), 0).payment(0);
    let mut misdirected = shard.fixture.user(0, 0).intent(&shard.state, foreign.action.clone());
    misdirected.domain.shard = 1;
    let transactions = vec![foreign, elsewhere, shard.fixture.user(0, 0).sign(shard.state.network(), misdirected)];

    let refusals: Vec<_> = node.submit(&transactions).into_iter().map(Result::unwrap_err).collect();
    assert_eq!(refusals.iter().map(code_of).collect::<Vec<_>>(), ["wrong_shard", "wrong_network", "wrong_shard"]);
    assert!(matches!(refusals[0], AdmissionError::Transaction(TransactionError::WrongShard { home: 1, here: 0, .. })));
    assert!(refusals[0].to_string().ends_with("send it to shard 1"));
    node.hear(0, Message::Transactions { height: 1, transactions });
    assert_eq!(node.replica.mempool().transactions.count(), 0);
    assert!(!node.messages().any(|message| matches!(message, Message::Transactions { .. })));
}

#[test]
fn a_whole_round_of_another_shard_or_network_changes_nothing() {
    let (shard, mut node) = four();
    // The other network has the very same validators and keys.
    for other in [Shard::of(shard.fixture.clone(), 1), Shard::of(Fixture::builder().name("elsewhere").build(), 0)] {
        let block = other.block(1);
        node.hear_round(&other, &block, &[0, 1, 2, 3]);
        node.hear(0, other.proof(ProofKind::Polka, other.votes(&OTHERS, Prevote, 1, Some(&block))));
        node.hear(0, Message::Block(Box::new(other.certify(&block, &OTHERS))));
    }
    assert_eq!((node.height(), node.replica.round(), node.journal.len()), (0, 0, 0));
    assert_eq!(node.replica.health().condition, Condition::Ok);
}
