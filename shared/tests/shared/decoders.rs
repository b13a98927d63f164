//! No bytes panic a decoder, and whatever decodes has exactly one encoding.

use std::any::type_name;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::limits::{MAX_DELIVERIES_PER_BLOCK, MAX_VALIDATORS};
use neurochain_shared::merkle::{Hashed, Tree};
use neurochain_shared::{
    Action, Amount, Body, Certificate, CertifiedBlock, CommitSig, DelegationAction, Delivery, Event, Governed, Hash,
    Intent, LightClient, Output, Proposal, SIGNATURE_BYTES, Signature, Transaction, TransactionStatus, ValidatorSet,
    decode, encode,
};
use neurochain_testkit::LocalNetwork;
use neurochain_testkit::fixture::{self, Fixture, double_sign};
use prost::Message;
use rand::RngExt;

/// Changes, cuts and extensions of `bytes`. Keys and signatures are noise in which every change
/// decodes, so each byte near a zero, where the structure is, gets changes of its own.
fn mutations(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = crate::rng(bytes.len() as u64);
    let structure = (0..bytes.len()).filter(|&at| at < 200 || bytes[at..].iter().take(3).any(|byte| *byte == 0));
    structure.flat_map(|at| (0..4).map(move |how| (at, how))).map(move |(at, how)| {
        let mut mutated = bytes.to_vec();
        match (how, rng.random_range(0..3)) {
            (0, _) => mutated[at] = mutated[at].wrapping_add(1),
            (1, _) => mutated[at] = 0xff,
            (2, _) => mutated[rng.random_range(0..bytes.len())] = rng.random(),
            (_, 0) => mutated.truncate(at),
            (_, 1) => mutated.insert(at, rng.random()),
            _ => drop(mutated.remove(at)),
        }
        mutated
    })
}

fn check<T: BorshSerialize + BorshDeserialize>(value: &T, use_it: impl Fn(T)) {
    let bytes = encode(value);
    assert_eq!(encode(&decode::<T>(&bytes).unwrap()), bytes);
    assert!(decode::<T>(&[&bytes[..], &[0]].concat()).is_err(), "a {} with a trailing byte", type_name::<T>());
    for mutated in mutations(&bytes) {
        if let Ok(decoded) = decode::<T>(&mutated) {
            assert!(encode(&decoded) == mutated, "a {} has two encodings", type_name::<T>());
            use_it(decoded);
        }
    }
}

fn transactions(fixture: &Fixture) -> Vec<Transaction> {
    let (chain, owner) = (fixture.chain(0), &fixture.validators(0)[0].owner);
    let key = owner.consensus_key(&fixture.network(), &fixture::key("new"));
    let actions = [
        Action::Pay(vec![Output { memo: "rent é".into(), ..Output::new(fixture.user(1, 0).address, Amount(5)) }]),
        Action::Stake(Amount(1)),
        Action::Unbond(Amount(1)),
        Action::Delegation(DelegationAction::Redelegate {
            from: owner.address,
            to: owner.address.owner(),
            amount: Some(Amount(1)),
        }),
        Action::Delegation(DelegationAction::Describe { name: Some("é".into()), commission_bps: Some(5) }),
        Action::Delegation(DelegationAction::ClaimRewards(vec![owner.address])),
        Action::Vote { parameter: Governed::JailBlocks, value: 5 },
        Action::ReplaceKey(key.clone()),
        Action::Report(double_sign(&fixture.network(), &chain.state().set().members()[0], 1).into()),
        Action::Register { key, stake: Amount(1) },
    ];
    let intent = |action| Intent { last_valid_height: Some(9), ..owner.intent(chain.state(), action) };
    actions.map(|action| owner.sign(&fixture.network(), intent(action))).into()
}

#[test]
fn transactions_decode_uniquely_from_either_encoding() {
    for transaction in transactions(&Fixture::new(2, 1)) {
        check(&transaction, |decoded| assert!(decoded.cost() >= decoded.fee.into()));
        let message = pb::Transaction::from(&transaction);
        assert_eq!(Transaction::try_from(message.clone()), Ok(transaction));
        for mutated in mutations(&message.encode_to_vec()) {
            if let Ok(Ok(decoded)) = pb::Transaction::decode(&mutated[..]).map(Transaction::try_from) {
                assert_eq!(decode(&encode(&decoded)), Ok(decoded));
            }
        }
    }
}

#[test]
fn blocks_deliveries_votes_and_proofs_decode_uniquely() {
    let fixture = Fixture::builder().validators(1).parameters(|rules| rules.epoch_blocks = 1).build();
    let (network, [mut source, mut destination]) = (fixture.network(), [0, 1].map(|shard| fixture.chain(shard)));
    let owner = &fixture.validators(0)[0].owner;
    source.include(&[owner.act(source.state(), Action::Stake(Amount(1)))]).unwrap();
    source.include(&[owner.pay(source.state(), fixture.user(1, 0).address, Amount(1))]).unwrap();
    destination.advance(1);
    let delivery = source.delivery_for(destination.state()).unwrap();
    let evidence = double_sign(&network, &destination.state().set().members()[0], 1);
    let mut block = destination.begin();
    block.add_delivery(Hashed::new(delivery.clone())).unwrap();
    block.add_evidence(Hashed::new(evidence.clone())).unwrap();
    block.add_transaction(&fixture.user(1, 0).pay(destination.state(), owner.address, Amount(1))).unwrap();
    let block = destination.commit(block).block;
    let proposal =
        Proposal { domain: network.domain(0), height: 1, round: 2, pol_round: Some(1), block: Hash([7; 32]) };

    check(&delivery, drop);
    check(&evidence, drop);
    check(&block.body.compact(), drop);
    check(&CertifiedBlock { block, certificate: destination.tip().unwrap().certificate.clone() }, drop);
    check(&proposal.sign(&owner.key, network.scheme), drop);
    check::<LightClient>(destination.state().trust(0).unwrap(), drop);
    let (root, account) = (source.state().root(), source.state().account(&owner.address));
    check(&source.state().prove_account(&owner.address), |proof| {
        let genuine = proof == source.state().prove_account(&owner.address);
        assert_eq!(account.is_proven(&owner.address, &proof, &root), genuine);
    });
}

#[test]
fn a_validator_set_decodes_only_in_order() {
    let set = Fixture::new(1, 3).chain(0).state().set().clone();
    check(&set, |decoded| assert!(decoded.member(&decoded.proposer(1, 0).address).is_some()));
    let reversed: Vec<_> = set.members().iter().rev().cloned().collect();
    assert!(decode::<ValidatorSet>(&encode(&(0u64, false, reversed))).is_err());
}

#[test]
fn events_and_statuses_decode_and_forged_amounts_do_no_harm() {
    let mut network = LocalNetwork::from(Fixture::new(2, 1));
    let outputs = [0, 1].map(|shard| Output::new(network.user(shard, 1).address, Amount(5)));
    let id = network.act(&network.user(0, 0), Action::Pay(outputs.into())).unwrap();
    network.settle();
    for (_, event) in network.events(0).iter().chain(network.events(1)) {
        check(&Tree::of(&[event.clone(), event.clone()]).prove(1, event.clone()), |decoded| {
            let changes = decoded.leaf.balance_changes();
            assert!(changes.iter().all(|change| change.signed_amount().unsigned_abs() <= change.amount.0));
        });
    }
    let forged = Event::Staked { validator: network.user(0, 0).address, amount: Amount(1 << 63) };
    assert_eq!(forged.balance_changes()[0].signed_amount(), -i64::MAX);

    let message = pb::TransactionStatus::from(network.status(id));
    assert_eq!(TransactionStatus::try_from(message.clone()), Ok(network.status(id)));
    for mutated in mutations(&message.encode_to_vec()) {
        if let Ok(Ok(status)) = pb::TransactionStatus::decode(&mutated[..]).map(TransactionStatus::try_from) {
            assert_eq!(pb::TransactionStatus::from(status.clone()).try_into(), Ok(status));
        }
    }
}

#[test]
fn overlong_lists_are_refused() {
    let empty = Hashed::new(Delivery { source: 0, destination: 1, set_changes: vec![], outbox: None });
    let blank = CommitSig {
        signer: fixture::address("any", 0, 1),
        signature: Signature::try_from(&[0; SIGNATURE_BYTES][..]).unwrap(),
    };
    for extra in [0, 1] {
        let deliveries = vec![empty.clone(); MAX_DELIVERIES_PER_BLOCK + extra];
        let body: Body = Body { deliveries, ..Body::default() };
        assert_eq!(decode::<Body>(&encode(&body)).is_ok(), extra == 0);
        let certificate = Certificate { round: 0, signatures: vec![blank.clone(); MAX_VALIDATORS + extra] };
        assert_eq!(decode::<Certificate>(&encode(&certificate)).is_ok(), extra == 0);
    }
}
