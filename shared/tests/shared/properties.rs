//! Any value comes back from each of its encodings, and no two values share one.

use std::fmt::Debug;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::{
    Action, Address, Amount, Certificate, CertifiedHeader, CommitSig, ConsensusKey, DelegationAction, Domain, Event,
    Evidence, Governed, Hash, Header, Intent, Output, PUBLIC_KEY_BYTES, Packet, PublicKey, SIGNATURE_BYTES, Signature,
    SignedVote, Transaction, Transfer, Verdict, Vote, VoteKind, decode, encode, encoded_len,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use proptest::{option, prop_oneof};
use prost::Message;

/// Protobuf leaves out a zero, and JSON's numbers end at 2^53.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![select(vec![0, 1, (1 << 53) + 1, 1 << 63, u64::MAX]), any::<u64>()]
}

fn amount() -> impl Strategy<Value = Amount> {
    number().prop_map(|number| Amount(number.max(1)))
}

fn hash() -> impl Strategy<Value = Hash> {
    prop_oneof![1 => Just([0; 32]), 9 => any::<[u8; 32]>()].prop_map(Hash)
}

fn address() -> impl Strategy<Value = Address> {
    (hash().prop_map(Address::from_key_hash), any::<bool>())
        .prop_map(|(plain, is_validator)| if is_validator { plain.validator() } else { plain })
}

fn noise(length: usize) -> impl Strategy<Value = Vec<u8>> {
    hash().prop_map(move |hash| hash.0.into_iter().cycle().take(length).collect())
}

fn key() -> impl Strategy<Value = PublicKey> {
    noise(PUBLIC_KEY_BYTES).prop_map(|bytes| bytes[..].try_into().unwrap())
}

fn signature() -> impl Strategy<Value = Signature> {
    noise(SIGNATURE_BYTES).prop_map(|bytes| bytes[..].try_into().unwrap())
}

fn domain() -> impl Strategy<Value = Domain> {
    (hash(), any::<u32>()).prop_map(|(genesis_hash, shard)| Domain { genesis_hash, shard })
}

fn output() -> impl Strategy<Value = Output> {
    let memo = vec(any::<char>(), 0..=32).prop_map(String::from_iter);
    (address(), amount(), memo).prop_map(|(to, amount, memo)| Output { to, amount, memo })
}

fn vote() -> impl Strategy<Value = SignedVote> {
    let kind = select(vec![VoteKind::Prevote, VoteKind::Precommit]);
    let vote = (domain(), number(), any::<u32>(), kind, option::of(hash()))
        .prop_map(|(domain, height, round, kind, block)| Vote { domain, height, round, kind, block });
    (vote, address(), signature()).prop_map(|(vote, signer, signature)| SignedVote { vote, signer, signature })
}

fn delegation() -> impl Strategy<Value = DelegationAction> {
    let part = || option::of(amount());
    let actions = prop_oneof![
        (address(), amount()).prop_map(|(validator, amount)| DelegationAction::Delegate { validator, amount }),
        (address(), part()).prop_map(|(validator, amount)| DelegationAction::Undelegate { validator, amount }),
        (address(), address(), part()).prop_map(|(from, to, amount)| DelegationAction::Redelegate { from, to, amount }),
        vec(address(), 1..4).prop_map(DelegationAction::ClaimRewards),
        (option::of("[ -~é]{0,32}"), option::of(0..=10_000u16))
            .prop_map(|(name, commission_bps)| DelegationAction::Describe { name, commission_bps }),
    ];
    actions.prop_filter("it is well formed", |action| action.check().is_ok())
}

fn action() -> impl Strategy<Value = Action> {
    let consensus_key = || (key(), signature()).prop_map(|(public_key, proof)| ConsensusKey { public_key, proof });
    prop_oneof![
        vec(output(), 1..6).prop_map(Action::Pay),
        (consensus_key(), amount()).prop_map(|(key, stake)| Action::Register { key, stake }),
        amount().prop_map(Action::Stake),
        amount().prop_map(Action::Unbond),
        delegation().prop_map(Action::Delegation),
        consensus_key().prop_map(Action::ReplaceKey),
        (key(), vote(), vote()).prop_map(|(key, first, second)| Action::Report(Evidence { key, first, second }.into())),
        (select(Governed::ALL.to_vec()), number()).prop_map(|(parameter, value)| Action::Vote { parameter, value }),
    ]
    .boxed()
}

prop_compose! {
    fn transaction()(
        (domain, nonce, fee, last_valid_height) in (domain(), number(), amount(), option::of(number())),
        (key, has_key, signature) in (key(), any::<bool>(), signature()),
        action in action(),
    ) -> Transaction {
        let intent = Intent { domain, sender: key.address(), nonce, fee, last_valid_height, action };
        Transaction::new(intent, has_key.then_some(key), signature).unwrap()
    }
}

fn transfer() -> impl Strategy<Value = Transfer> {
    (hash(), any::<u16>(), address(), output()).prop_map(|(transaction, output, from, Output { to, amount, memo })| {
        Transfer { transaction, output, from, to, amount, memo }
    })
}

prop_compose! {
    fn packet()(
        (source, destination, sequence) in (any::<u32>(), any::<u32>(), number()),
        verdicts in vec((number(), any::<bool>()).prop_map(|(sequence, commit)| Verdict { sequence, commit }), 0..4),
        locks in vec(transfer(), 0..4),
    ) -> Packet {
        Packet { source, destination, sequence, verdicts, locks }
    }
}

fn certificate() -> impl Strategy<Value = Certificate> {
    let signatures =
        vec((address(), signature()).prop_map(|(signer, signature)| CommitSig { signer, signature }), 0..5);
    (any::<u32>(), signatures).prop_map(|(round, signatures)| Certificate { round, signatures })
}

/// Also with the byte at `at` changed, and cut off there.
fn assert_canonical<T: BorshSerialize + BorshDeserialize + Debug + PartialEq>(value: &T, at: Index, flip: u8) {
    let mut bytes = encode(value);
    let at = at.index(bytes.len().min(300));
    assert_eq!((decode(&bytes).as_ref(), encoded_len(value)), (Ok(value), bytes.len()));
    assert!(decode::<T>(&bytes[..at]).is_err());
    bytes[at] ^= flip;
    if let Ok(other) = decode::<T>(&bytes) {
        assert!(other != *value && encode(&other) == bytes, "byte {at} has two forms");
    }
}

fn assert_sole_encoding<T: BorshSerialize + BorshDeserialize>(mut bytes: &[u8]) {
    let whole = bytes;
    if let Ok(value) = T::deserialize(&mut bytes) {
        assert_eq!(encode(&value), whole[..whole.len() - bytes.len()]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_transaction_keeps_its_id_in_both_encodings(transaction in transaction(), at: Index, flip in 1u8..) {
        assert_canonical(&transaction, at, flip);
        let message = pb::Transaction::decode(&pb::Transaction::from(&transaction).encode_to_vec()[..]).unwrap();
        prop_assert_eq!(Transaction::try_from(message), Ok(transaction.clone()));
        prop_assert_eq!(transaction.size(), encode(&transaction).len());
        prop_assert_eq!(transaction.without_key().id(), transaction.id());
    }

    #[test]
    fn votes_certificates_and_packets_have_one_encoding(
        (vote, certificate, packet) in (vote(), certificate(), packet()),
        at: Index,
        flip in 1u8..,
    ) {
        assert_canonical(&vote, at, flip);
        assert_canonical(&certificate, at, flip);
        assert_canonical(&packet, at, flip);
    }

    /// Mostly zeros, so that tags and lengths are often valid.
    #[test]
    fn whatever_bytes_decode_are_their_values_encoding(
        tag in 0u8..16,
        rest in vec(prop_oneof![30 => Just(0), 2 => 1u8..4, 1 => any::<u8>()], 400),
    ) {
        let bytes = [vec![tag], rest].concat();
        assert_sole_encoding::<Event>(&bytes);
        assert_sole_encoding::<Header>(&bytes);
        assert_sole_encoding::<CertifiedHeader>(&bytes);
        assert_sole_encoding::<Intent>(&bytes);
        assert_sole_encoding::<Packet>(&bytes);
    }

    #[test]
    fn names_and_amounts_come_back_from_text_and_json(address in address(), hash in hash(), amount in amount()) {
        prop_assert_eq!(address.to_string().parse(), Ok(address));
        prop_assert_eq!(hash.to_string().parse(), Ok(hash));
        prop_assert_eq!(Amount::parse_nro(amount.to_string().trim_end_matches(" NRO")), Ok(amount));
        let json = serde_json::to_string(&(address, hash, amount)).unwrap();
        prop_assert_eq!(serde_json::from_str::<(Address, Hash, Amount)>(&json).unwrap(), (address, hash, amount));
    }

    #[test]
    fn an_address_with_one_wrong_character_is_refused(
        address in address(),
        at: Index,
        typo in select(b"0123456789abcdefghijklmnopqrstuvwxyz".to_vec()),
    ) {
        let mut text = address.to_string().into_bytes();
        let at = at.index(text.len());
        let is_intact = std::mem::replace(&mut text[at], typo) == typo;
        prop_assert_eq!(str::from_utf8(&text).unwrap().parse::<Address>().is_ok(), is_intact);
    }
}
