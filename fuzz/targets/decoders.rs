//! What peers, clients and users send. The first byte picks the decoder. Nothing may panic, and a
//! value must encode to the bytes it came from. What decodes goes on to the ledger's checks.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_fuzz::{FIXTURE, blocks, peer_chain, seed, transactions};
use neurochain_ledger::execute;
use neurochain_node::message::{Message, ProofKind, ProposalMessage, Status, VoteProof};
use neurochain_proto as pb;
use neurochain_shared::merkle::{Hashed, Proven, Tree};
use neurochain_shared::{
    Address, Amount, CertifiedBlock, Delivery, Event, Governed, Hash, Proposal, PublicKey, SetChange, Transaction,
    TransactionStatus, TransferState, decode, encode,
};
use neurochain_testkit::fixture::{Chain, double_sign};
use prost::Message as _;

const PEER_MESSAGE: u8 = 0;
const DELIVERY: u8 = 1;
const TRANSACTION: u8 = 2;
const STATUS: u8 = 3;
const EVENT: u8 = 4;
const SET_CHANGE: u8 = 5;
const TEXT: u8 = 6;

static CHAIN: LazyLock<Chain> = LazyLock::new(|| FIXTURE.chain(0));

libfuzzer_sys::fuzz_target!(init: seed("decoders", seeds()), |input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    let (&decoder, bytes) = input.split_first()?;
    match decoder {
        PEER_MESSAGE => receive(canonical(bytes)?),
        DELIVERY => deliver(canonical(bytes)?),
        TRANSACTION => {
            let transaction = Transaction::try_from(pb::Transaction::decode(bytes).ok()?).ok()?;
            assert_eq!(decode(&encode(&transaction)).as_ref(), Ok(&transaction));
            include(&[transaction]);
        }
        STATUS => {
            let status = TransactionStatus::try_from(pb::TransactionStatus::decode(bytes).ok()?).ok()?;
            assert_eq!(pb::TransactionStatus::from(status.clone()).try_into(), Ok(status));
        }
        EVENT => canonical::<Proven<Event>>(bytes)?.leaf.balance_changes().iter().for_each(|it| _ = it.signed_amount()),
        SET_CHANGE => _ = CHAIN.state().trust(1)?.clone().follow(&FIXTURE.network(), &canonical::<SetChange>(bytes)?),
        TEXT => {
            let text = str::from_utf8(bytes).ok()?;
            parse::<Address>(text);
            parse::<Hash>(text);
            parse::<PublicKey>(text);
            parse::<Governed>(text);
            let _ = Amount::parse_nro(text).map_err(|error| error.to_string());
        }
        _ => {}
    }
    Some(())
}

fn canonical<T: BorshSerialize + BorshDeserialize>(bytes: &[u8]) -> Option<T> {
    decode(bytes).ok().inspect(|value| assert!(encode(value) == bytes, "a value has two encodings"))
}

fn parse<T: FromStr<Err: Display> + Display + Debug + PartialEq>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse().ok(), Some(value)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

fn receive(message: Message) {
    match message {
        Message::Transactions { transactions, .. } | Message::BlockTransactions(transactions) => include(&transactions),
        Message::Delivery { delivery, .. } => deliver((*delivery).clone()),
        Message::Evidence { evidence, .. } => _ = CHAIN.state().check_evidence(&evidence),
        Message::Block(certified) => _ = execute(CHAIN.state(), &certified.block),
        _ => {}
    }
}

fn include(transactions: &[Transaction]) {
    let mut block = CHAIN.begin();
    if transactions.iter().filter(|transaction| block.add_transaction(transaction).is_ok()).count() > 0 {
        block.finish(0).commit().state.check_books().unwrap();
    }
}

fn deliver(delivery: Delivery) {
    let mut block = CHAIN.begin();
    if block.add_delivery(Hashed::new(delivery)).is_ok() {
        block.finish(0).commit().state.check_books().unwrap();
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let (blocks, peer, user) = (blocks(), peer_chain(), FIXTURE.user(0, 0));
    let (delivery, events) = (peer.delivery_for(CHAIN.state()).unwrap(), &blocks[0].committed.events);
    let mut seeds = vec![(DELIVERY, encode(&delivery)), (SET_CHANGE, encode(&peer.set_changes()[0]))];
    seeds.extend(peer_messages(delivery).iter().map(|message| (PEER_MESSAGE, encode(message))));
    seeds.extend((0..events.len()).map(|at| (EVENT, encode(&Tree::of(events).prove(at, events[at].clone())))));
    for transaction in transactions() {
        let status = TransactionStatus::unincluded(&transaction, TransferState::Pending);
        seeds.push((STATUS, pb::TransactionStatus::from(status).encode_to_vec()));
        seeds.push((TRANSACTION, pb::Transaction::from(&transaction).encode_to_vec()));
    }
    let (owner, key) = (FIXTURE.validators(0)[0].owner.address, user.key.public_key());
    let texts: [&dyn Display; _] = [&user.address, &owner, key, &key.hash(), &Governed::JailBlocks, &"1250.000001"];
    seeds.extend(texts.map(|text| (TEXT, text.to_string().into_bytes())));
    seeds.into_iter().map(|(decoder, bytes)| [vec![decoder], bytes].concat()).collect()
}

fn peer_messages(delivery: Delivery) -> Vec<Message> {
    let (network, decided, height, round) = (FIXTURE.network(), &blocks()[0], 1, 0);
    let (block, certificate) = (decided.committed.block.clone(), decided.certificate.clone());
    let (hash, evidence) = (block.header.hash(), double_sign(&network, &CHAIN.state().set().members()[0], height));
    let proposal = Proposal { domain: network.domain(0), height, round, pol_round: None, block: hash };
    let signed = proposal.sign(&FIXTURE.validators(0)[0].consensus_key, network.scheme);
    let mut messages = vec![
        Message::Status(Status { height, earliest: 1, state_root: hash }),
        Message::Vote(evidence.first.clone()),
        Message::Proof(VoteProof { kind: ProofKind::Polka, height, round, votes: vec![evidence.first.clone()] }),
        Message::Proposal(
            ProposalMessage {
                signed,
                header: block.header.clone(),
                compact: block.body.compact(),
                names: Default::default(),
            }
            .into(),
        ),
        Message::GetTransactions { height, block: hash, wanted: vec![hash] },
        Message::Delivery { height, delivery: Hashed::new(delivery) },
        Message::Evidence { height, evidence: Hashed::new(evidence) },
        Message::Block(CertifiedBlock { block, certificate }.into()),
    ];
    messages.extend(transactions().into_iter().map(|one| Message::Transactions { height, transactions: vec![one] }));
    messages
}
