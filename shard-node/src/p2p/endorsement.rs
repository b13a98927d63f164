//! How a node stands for a validator among peers without holding its consensus key.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Hash, MlDsa65, PublicKey, Scheme, SecretKey, Signature, tagged};

/// A consensus key's word that another key may meet peers in its name. It follows that key in a handshake.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Endorsement {
    pub key: PublicKey,
    signature: Signature,
}

fn signing_bytes(node_key: Hash) -> Vec<u8> {
    tagged("neuro-node-key|", &node_key)
}

impl Endorsement {
    pub fn new(key: &SecretKey, node_key: Hash) -> Self {
        Self { key: key.public_key().clone(), signature: MlDsa65.sign_quickly(key, &signing_bytes(node_key)) }
    }

    pub fn is_for(&self, node_key: Hash) -> bool {
        MlDsa65.verify(&self.key, &signing_bytes(node_key), &self.signature)
    }
}
