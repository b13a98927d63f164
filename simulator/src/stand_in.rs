//! A cheap stand-in for ML-DSA-65. Anyone could forge it, so it exists only here.

use neurochain_shared::{Hash, PublicKey, Scheme, SecretKey, Signature};

#[derive(Debug)]
pub struct StandIn;

fn tag(key: &PublicKey, message: &[u8]) -> Hash {
    Hash::of_parts(&[&key.hash().0[..8], message])
}

impl Scheme for StandIn {
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature {
        Signature::try_from(&tag(key.public_key(), message).0[..]).expect("a hash is shorter than a signature")
    }

    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
        signature.as_bytes() == tag(key, message).0
    }
}
