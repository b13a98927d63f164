//! Warrants: a hidden validator's signed word on who its sentries are.
//!
//! Sentries show them to their peers. A warrant earns a member's place, and the right to say that the validator is there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, Hash, MlDsa65, PublicKey, Scheme, SecretKey, Signature, tagged};

use super::endorsement::Endorsement;
use crate::peer::{MAX_SENTRIES, PeerId};

pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(600);
/// A warrant is void beside one that is this much newer. So a former sentry loses its place.
const SUPERSEDED_AFTER_MS: u64 = 1_800_000;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Terms {
    pub domain: Domain,
    pub issued_ms: u64,
    /// The keys of all that are connected. So a sentry that gathers warrants under many keys displaces no other.
    pub sentries: Vec<Hash>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Warrant {
    terms: Terms,
    key: PublicKey,
    /// If `key` is a node's own, and the validator's is with a signer.
    endorsement: Option<Endorsement>,
    signature: Signature,
    /// Found out only once the key is a validator's.
    #[borsh(skip)]
    is_genuine: OnceLock<bool>,
}

impl Terms {
    fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-warrant|", self)
    }

    pub fn sign(self, key: &SecretKey, endorsement: Option<Endorsement>) -> Warrant {
        let signature = MlDsa65.sign_quickly(key, &self.signing_bytes());
        Warrant { terms: self, key: key.public_key().clone(), signature, endorsement, is_genuine: OnceLock::new() }
    }
}

impl PartialEq for Warrant {
    fn eq(&self, other: &Self) -> bool {
        (&self.terms, self.issuer()) == (&other.terms, other.issuer())
    }
}

impl Warrant {
    /// The hash of the validator's key.
    pub fn issuer(&self) -> Hash {
        self.endorsement.as_ref().map_or(&self.key, |by| &by.key).hash()
    }

    pub fn issued_ms(&self) -> u64 {
        self.terms.issued_ms
    }

    pub fn names(&self, domain: Domain, sentry: Hash) -> bool {
        let Terms { sentries, .. } = &self.terms;
        self.terms.domain == domain && sentries.len() <= MAX_SENTRIES && sentries.contains(&sentry)
    }

    pub fn is_genuine(&self) -> bool {
        *self.is_genuine.get_or_init(|| {
            MlDsa65.verify(&self.key, &self.terms.signing_bytes(), &self.signature)
                && self.endorsement.as_ref().is_none_or(|by| by.is_for(self.key.hash()))
        })
    }
}

/// A genuine warrant that a peer shows: its issuer, and when it was issued.
pub type Claim = (PeerId, Hash, u64);

/// The validators' keys for which each peer counts as a sentry. Each key has a few places, and the newest warrants win.
pub fn appoint(claims: impl Iterator<Item = Claim>) -> BTreeMap<PeerId, BTreeSet<Hash>> {
    let mut by_issuer = BTreeMap::<_, BTreeSet<_>>::new();
    for (peer, issuer, issued_ms) in claims {
        by_issuer.entry(issuer).or_default().insert((Reverse(issued_ms), peer));
    }
    let mut appointed = BTreeMap::<_, BTreeSet<_>>::new();
    for (issuer, claims) in by_issuer {
        let newest = claims.first().map_or(0, |(Reverse(issued_ms), _)| *issued_ms);
        let current = claims.into_iter().filter(|(Reverse(issued_ms), _)| newest - issued_ms < SUPERSEDED_AFTER_MS);
        current.take(MAX_SENTRIES).for_each(|(_, peer)| _ = appointed.entry(peer).or_default().insert(issuer));
    }
    appointed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_warrant_is_a_validators_only_with_an_endorsement_of_that_node() {
        let [validator, node, thief] = [1, 2, 3].map(|byte| SecretKey::from_seed(&[byte; 32]));
        let domain = Domain { genesis_hash: Hash::default(), shard: 0 };
        let terms = Terms { domain, issued_ms: 0, sentries: vec![Hash::default(); MAX_SENTRIES] };
        let endorsement = Endorsement::new(&validator, node.public_key().hash());
        let [own, stolen] = [node, thief].map(|key| terms.clone().sign(&key, Some(endorsement.clone())));
        assert_eq!((own.issuer(), own.is_genuine(), stolen.is_genuine()), (validator.public_key().hash(), true, false));
        assert!(neurochain_shared::encoded_len(&own) <= crate::p2p::hello::MAX_WARRANT_BYTES);
    }

    #[test]
    fn the_newest_warrants_take_a_validators_few_places_and_a_much_older_one_is_void() {
        let (busy, quiet) = (Hash::of(b"busy"), Hash::of(b"quiet"));
        let many = (0..20).map(|peer| (PeerId(peer), busy, peer));
        let few = [(PeerId(0), quiet, SUPERSEDED_AFTER_MS), (PeerId(1), quiet, 1), (PeerId(2), quiet, 0)];
        let appointed = appoint(many.chain(few));
        let sentries_of = |key| appointed.iter().filter(move |(_, keys)| keys.contains(&key)).map(|(peer, _)| peer.0);
        assert!(sentries_of(busy).eq(12..20));
        assert!(sentries_of(quiet).eq(0..2));
    }
}
