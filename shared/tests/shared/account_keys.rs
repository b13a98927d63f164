//! The forms of a list of keys, and of a transaction with several signatures.

use neurochain_proto as pb;
use neurochain_shared::limits::MAX_ACCOUNT_KEYS;
use neurochain_shared::{AccountKeys, Intent, KeySignature, SecretKey, Signatures, Transaction, decode, encode};
use neurochain_testkit::fixture::{self, Fixture, sign_together};

fn keys(count: usize) -> Vec<SecretKey> {
    (0..count).map(|index| fixture::key(&format!("officer {index}"))).collect()
}

/// The largest change of keys, signed by all of them.
fn largest() -> (Transaction, Vec<KeySignature>) {
    let fixture = Fixture::builder().simulated().build();
    let (account, network, keys) = (fixture.user(0, 0), fixture.network(), keys(MAX_ACCOUNT_KEYS));
    let intent = account.intent(fixture.chain(0).state(), account.set_keys(&network, 16, &keys));
    let transaction = sign_together(&network, intent, &keys);
    let Signatures::Listed(signatures) = transaction.signatures().clone() else { panic!("they are listed") };
    (transaction, signatures)
}

#[test]
fn signatures_come_in_any_order_and_have_one_encoding() {
    let (transaction, mut signatures) = largest();
    assert_eq!(decode::<Transaction>(&encode(&transaction)).unwrap(), transaction);
    let mut message = pb::Transaction::from(&transaction);
    message.signatures.reverse();
    assert_eq!(Transaction::try_from(message.clone()).unwrap(), transaction);
    message.signature = signatures[0].signature.to_bytes().into();
    assert!(Transaction::try_from(message).unwrap_err().0.contains("leave `public_key` and `signature` empty"));

    let fault =
        |intent: &Intent, listed: &[KeySignature]| decode::<Transaction>(&encode(&(intent, 2_u8, listed))).err();
    assert_eq!(fault(&transaction, &signatures[..1]), None);
    let its_own = Intent { sender: signatures[0].key.address(), ..(*transaction).clone() };
    assert!(fault(&its_own, &signatures[..1]).unwrap().0.contains("canonical"));
    assert!(fault(&transaction, &[]).unwrap().0.contains("1 to 16 signatures, not 0"));
    assert!(fault(&transaction, &[signatures[0].clone(), signatures[0].clone()]).unwrap().0.contains("signs twice"));
    signatures.swap(3, 4);
    assert!(fault(&transaction, &signatures).unwrap().0.contains("canonical"));
    signatures.push(signatures[0].clone());
    assert!(fault(&transaction, &signatures).unwrap().0.contains("its limit is 16"));
}

#[test]
fn a_list_of_keys_that_could_never_sign_is_malformed() {
    let addresses: Vec<_> = keys(MAX_ACCOUNT_KEYS + 1).iter().map(SecretKey::address).collect();
    let fault = |threshold, keys: &[_]| AccountKeys::new(threshold, keys.iter().copied()).unwrap_err().0;
    assert!(fault(0, &addresses[..2]).ends_with("which is 2, not 0"));
    assert!(fault(3, &addresses[..2]).ends_with("which is 2, not 3"));
    assert!(fault(1, &[]).ends_with("keys, not 0"));
    assert!(fault(1, &addresses).ends_with("keys, not 17"));
    assert!(fault(2, &[addresses[0], addresses[1], addresses[0]]).ends_with("is listed twice"));

    for threshold in [0, 17, 257] {
        let mut message = pb::Transaction::from(&largest().0);
        let Some(pb::transaction::Action::SetKeys(new)) = &mut message.action else { panic!("it sets keys") };
        new.threshold = threshold;
        assert!(Transaction::try_from(message).unwrap_err().0.contains("threshold"));
    }
}
