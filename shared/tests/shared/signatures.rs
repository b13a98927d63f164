//! The two signature libraries agree, and a transaction's two hashes cover what they should.

use fips204::ml_dsa_65;
use fips204::traits::{SerDes, Verifier};
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{
    Action, Amount, CommitSig, Genesis, Intent, MlDsa65, Output, PublicKey, SIGNATURE_BYTES, Scheme, Signature,
    Transaction, decode, encode,
};
use neurochain_testkit::fixture::{self, Fixture};
use rand::RngExt;

#[test]
fn both_libraries_refuse_the_same_mutated_signatures() {
    let (key, mut rng) = (fixture::key("signer"), crate::rng(0));
    let reference = ml_dsa_65::PublicKey::try_from_bytes(key.public_key().as_bytes().try_into().unwrap()).unwrap();
    for message in 0..10u8 {
        let genuine = MlDsa65.sign(&key, &[message]);
        for attempt in 0..100 {
            let mut bytes = genuine.to_bytes();
            // The last 61 bytes are the hint, whose encoding is where libraries have differed.
            let from = if attempt % 2 == 0 { SIGNATURE_BYTES - 61 } else { 0 };
            if attempt > 0 {
                bytes[rng.random_range(from..SIGNATURE_BYTES)] ^= 1 << rng.random_range(0..8);
            }
            let ours = MlDsa65.verify(key.public_key(), &[message], &Signature::try_from(&bytes[..]).unwrap());
            assert_eq!([ours, reference.verify(&[message], &bytes, &[])], [attempt == 0; 2], "{message}/{attempt}");
        }
    }
}

#[test]
fn only_exact_lengths_are_accepted() {
    let key = fixture::key("signer");
    let signature = MlDsa65.sign(&key, b"message");
    assert_eq!(Signature::try_from(&signature.to_bytes()[..]).as_ref(), Ok(&signature));
    assert_eq!(encode(&signature), encode(&signature.to_bytes()[..]));
    for length in [0, 32, 48, SIGNATURE_BYTES - 1, SIGNATURE_BYTES + 1] {
        let bytes: Vec<_> = signature.to_bytes().into_iter().cycle().take(length).collect();
        let refusal = format!("a signature has 3309 bytes, not {length}");
        assert_eq!(Signature::try_from(&bytes[..]).unwrap_err().to_string(), refusal);
        assert_eq!(decode::<Signature>(&encode(&bytes)).unwrap_err().to_string(), refusal);
    }
    // 1,974 is the length of a key in DER.
    for length in [0, 1_951, 1_953, 1_974] {
        assert!(PublicKey::try_from(&vec![0; length][..]).is_err());
    }
}

/// Blocks of the first release may hold one, in a delivery's certificate that needed no check.
#[test]
fn a_cut_signature_in_a_certificate_keeps_its_bytes_and_never_verifies() {
    let key = fixture::key("signer");
    let genuine = MlDsa65.sign(&key, b"message").to_bytes();
    for length in [0, 32, SIGNATURE_BYTES - 1, SIGNATURE_BYTES] {
        let stored = encode(&(key.address(), &genuine[..length]));
        let read: CommitSig = decode(&stored).unwrap();
        assert_eq!(encode(&read), stored);
        assert_eq!(MlDsa65.verify(key.public_key(), b"message", &read.signature), length == SIGNATURE_BYTES);
    }
    assert!(decode::<CommitSig>(&encode(&(key.address(), vec![0u8; SIGNATURE_BYTES + 1]))).is_err());
}

#[test]
fn the_stand_in_counts_only_on_a_network_that_no_genesis_file_gives() {
    let simulated = Fixture::builder().shards(1).validators(1).simulated().build();
    let real = Genesis::new(simulated.genesis.spec().clone()).unwrap().network();
    let (stand_in, alice) = (simulated.network().scheme, simulated.user(0, 0));
    assert_ne!(real.genesis_hash, simulated.genesis.hash());

    let payment = alice.pay(simulated.chain(0).state(), alice.address, Amount(1));
    let forged = Intent { domain: real.domain(0), ..(*payment).clone() }.sign(&alice.key, stand_in).unwrap();
    let verdicts = |it: &Transaction| [stand_in, real.scheme].map(|by| it.is_signed_by(alice.key.public_key(), by));
    assert_eq!([verdicts(&payment), verdicts(&forged)], [[true, false], [false, false]]);
    assert_eq!(decode(&encode(&payment)), Ok(payment));
}

fn payment() -> (fixture::Signer, Transaction) {
    let fixture = Fixture::new(1, 1);
    let alice = fixture.user(0, 0);
    let payment = alice.pay(fixture.chain(0).state(), fixture.user(0, 1).address, Amount(1));
    (alice, payment)
}

#[test]
fn signing_again_keeps_the_id_and_changes_the_leaf_hash() {
    let (alice, first) = payment();
    let signature = alice.key.sign_hedged(&first.signing_bytes(), &[1; 32]);
    let again = Transaction::new((*first).clone(), first.public_key().cloned(), signature).unwrap();
    for other in [again, first.without_key()] {
        assert!(other.is_signed_by(alice.key.public_key(), &MlDsa65));
        assert_eq!(other.id(), first.id());
        assert_ne!(other.leaf_hash(), first.leaf_hash());
    }
}

#[test]
fn a_malformed_transaction_cannot_be_made() {
    let (alice, payment) = payment();
    let output = Output::new(alice.address, Amount(1));
    let sign = |action| Intent { action, ..(*payment).clone() }.sign(&alice.key, &MlDsa65);
    assert!(sign(Action::Pay(vec![Output { memo: "é".repeat(64), ..output.clone() }; 256])).is_ok());
    for (action, cause) in [
        (Action::Pay(vec![]), "1 to 256 outputs, not 0"),
        (Action::Pay(vec![output.clone(); 257]), "1 to 256 outputs, not 257"),
        (Action::Pay(vec![Output { memo: "é".repeat(65), ..output }]), "at most 128 bytes"),
        (Action::Pay(vec![Output::new(alice.address, Amount::ZERO)]), "above zero"),
        (Action::Stake(Amount::ZERO), "above zero"),
        (Action::Unbond(Amount::ZERO), "above zero"),
    ] {
        assert!(sign(action).unwrap_err().to_string().contains(cause), "{cause}");
    }
    let foreign = Transaction::new(
        (*payment).clone(),
        Some(fixture::key("thief").public_key().clone()),
        payment.signature().clone(),
    )
    .unwrap_err();
    assert!(foreign.to_string().contains("the public key is not that of"));
}

#[test]
fn a_quick_signature_is_the_same_keys_and_is_hedged() {
    let key = neurochain_shared::SecretKey::from_seed(&[7; 32]);
    let [one, another] = [(); 2].map(|()| MlDsa65.sign_quickly(&key, b"vote"));
    assert!(one != another && MlDsa65.verify(key.public_key(), b"vote", &one));
    assert!(!MlDsa65.verify(key.public_key(), b"veto", &one));
}
