//! A cheap stand-in for ML-DSA-65, with which a simulation runs many more seeds.
//!
//! Anyone can forge it, so it is bound to networks that cannot be real. The hash of a simulated genesis
//! ends in a mark that no search could give a real one, and the stand-in accepts nothing that is signed
//! for an unmarked hash.

use std::cell::Cell;

use crate::crypto::Sealed;
use crate::{Hash, PublicKey, Scheme, SecretKey, Signature};

const MARK: &[u8; 16] = b"only a stand-in.";
const SIGNATURE_BYTES: usize = MARK.len() + 32;

thread_local! {
    static VERIFICATIONS: Cell<usize> = const { Cell::new(0) };
}

/// How many signatures of simulated networks this thread has checked since the last call.
pub fn take_stand_in_verifications() -> usize {
    VERIFICATIONS.take()
}

#[derive(Debug)]
pub(crate) struct StandIn;

impl StandIn {
    pub fn mark(mut genesis_hash: Hash) -> Hash {
        genesis_hash.0[16..].copy_from_slice(MARK);
        genesis_hash
    }

    /// The signature without the zeros that fill it up, if it is a stand-in's.
    pub fn unpadded(signature: &[u8; crate::SIGNATURE_BYTES]) -> Option<&[u8]> {
        let (start, padding) = signature.split_at(SIGNATURE_BYTES);
        (start.starts_with(MARK) && *padding == [0; crate::SIGNATURE_BYTES - SIGNATURE_BYTES]).then_some(start)
    }

    /// All that is signed for a network starts with a tag that ends in `|`, and then the genesis hash.
    fn is_for_simulation(message: &[u8]) -> bool {
        message.splitn(2, |byte| *byte == b'|').nth(1).and_then(|rest| rest.get(16..32)) == Some(MARK)
    }

    fn signature(key: &PublicKey, message: &[u8]) -> Signature {
        Signature::short(&[&MARK[..], &Hash::of_parts(&[&key.hash().0[..8], message]).0].concat())
    }
}

impl Sealed for StandIn {}

impl Scheme for StandIn {
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature {
        Self::signature(key.public_key(), message)
    }

    /// A fuzzer cannot sign what it alters, so there any signature fits, as it would with a forging quorum.
    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
        VERIFICATIONS.set(VERIFICATIONS.get() + 1);
        Self::is_for_simulation(message) && (cfg!(fuzzing) || *signature == Self::signature(key, message))
    }
}
