//! Published vectors, which are not kept in this repository:
//! `NEUROCHAIN_VECTORS=FOLDER .ci/vectors`. A test whose file is absent fails.

use std::path::Path;

use aws_lc_rs::signature::{KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair};
use fips204::ml_dsa_65;
use fips204::traits::{SerDes, Verifier};
use neurochain_shared::{Member, MlDsa65, PublicKey, Scheme, SecretKey, Signature, ValidatorSet, shard_of};
use neurochain_testkit::fixture;
use serde_json::Value;

fn cases(file: &str, group: &str) -> Vec<Value> {
    let folder = std::env::var_os("NEUROCHAIN_VECTORS").expect("NEUROCHAIN_VECTORS names the folder of vectors");
    let text = std::fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    let cases = serde_json::from_str::<Value>(&text).unwrap()[group].as_array().unwrap().clone();
    assert!(!cases.is_empty(), "{file} has no {group} cases");
    cases
}

fn bytes(field: &Value) -> Vec<u8> {
    hex::decode(field.as_str().unwrap()).unwrap()
}

fn number(field: &Value) -> u64 {
    field.as_u64().unwrap()
}

#[test]
fn shard_assignment_matches() {
    for case in cases("selection.json", "shard_of") {
        let shard = shard_of(case["text"].as_str().unwrap(), number(&case["shards"]) as u32);
        assert_eq!(u64::from(shard), number(&case["shard"]), "{case}");
    }
}

#[test]
fn the_proposer_draw_matches() {
    let key = fixture::key("any").public_key().clone();
    for case in cases("selection.json", "proposer") {
        let stakes = case["stakes"].as_array().unwrap();
        let mut addresses: Vec<_> = (0..stakes.len()).map(|at| fixture::address(&at.to_string(), 0, 1)).collect();
        addresses.sort_by_key(ToString::to_string);
        let member = |(&address, stake)| Member { address, key: key.clone(), power: number(stake) };
        let set = ValidatorSet::new(0, false, addresses.iter().zip(stakes).map(member).collect()).unwrap();
        let proposer = set.proposer(number(&case["height"]), number(&case["round"]) as u32);
        assert_eq!(proposer.address, addresses[number(&case["index"]) as usize], "{case}");
    }
}

#[test]
fn both_libraries_make_nists_keys() {
    for case in cases("acvp-ml-dsa-65.json", "keyGen") {
        let (seed, expected) = (bytes(&case["seed"]), bytes(&case["pk"]));
        let ours = SecretKey::from_seed(seed.as_slice().try_into().unwrap());
        let theirs = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, &seed).unwrap();
        assert_eq!(ours.public_key().as_bytes(), expected, "case {}", case["tcId"]);
        assert_eq!(theirs.public_key().as_ref(), expected, "case {}", case["tcId"]);
    }
}

/// aws-lc-rs takes no context, so it must accept exactly the good cases whose context is empty.
#[test]
fn both_libraries_give_nists_verdicts() {
    for case in cases("acvp-ml-dsa-65.json", "sigVer") {
        let [key, message, context, signature] = ["pk", "message", "context", "signature"].map(|at| bytes(&case[at]));
        let good = case["testPassed"].as_bool().unwrap();
        let reference = ml_dsa_65::PublicKey::try_from_bytes(key.as_slice().try_into().unwrap()).unwrap();
        let fips204 = |context| reference.verify(&message, signature.as_slice().try_into().unwrap(), context);
        let (key, ours) = (PublicKey::try_from(&key[..]).unwrap(), Signature::try_from(&signature[..]).unwrap());
        let aws_lc = MlDsa65.verify(&key, &message, &ours);
        assert_eq!(fips204(&context), good, "case {}", case["tcId"]);
        assert_eq!((aws_lc, fips204(&[])), (good && context.is_empty(), aws_lc), "case {}", case["tcId"]);
    }
}
