//! Leaving out of a proposal the deliveries and the precommits that its receiver should have already.
//!
//! A name is trusted for nothing. The body that comes of it must match the header, or the receiver asks again.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::limits::{MAX_DELIVERIES_PER_BLOCK, MAX_VALIDATORS};
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Address, Certificate, CompactBody, Delivery, Hash, SIGNATURE_BYTES, SignedVote};

/// While it costs the proposer less than this to send these parts to all, nobody risks a round trip for them.
const WORTH_NAMING_BYTES: usize = 128 << 10;

/// The parts of a body that a proposal only names.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Names {
    /// The round and the signers of the previous block's precommits.
    last_commit: Option<(u32, Vec<Address>)>,
    /// Each one's place in the block and its leaf hash, in order.
    deliveries: Vec<(u16, Hash)>,
}

impl Names {
    /// For all of a shard's nodes.
    pub fn take_if_large(body: &mut CompactBody) -> Self {
        let signers = body.last_commit.as_ref().map_or(0, |commit| commit.signatures.len());
        let bytes = signers * SIGNATURE_BYTES + body.deliveries.iter().map(Hashed::size).sum::<usize>();
        if bytes * signers.max(1) < WORTH_NAMING_BYTES {
            return Self::default();
        }
        let name = |commit: Hashed<Certificate>| (commit.round, commit.signatures.iter().map(|by| by.signer).collect());
        Self { last_commit: body.last_commit.take().map(name), ..Self::take_deliveries(body, |_| true) }
    }

    pub(crate) fn take_deliveries(body: &mut CompactBody, is_held: impl Fn(&Hash) -> bool) -> Self {
        let hashes = body.deliveries.iter().map(Leaf::leaf_hash);
        let deliveries = (0..).zip(hashes).filter(|(_, hash)| is_held(hash)).collect();
        body.deliveries.retain(|delivery| !is_held(&delivery.leaf_hash()));
        Self { last_commit: None, deliveries }
    }

    /// Puts the named parts back. `None` if one is not at hand.
    pub(crate) fn restore(
        &self,
        mut body: CompactBody,
        precommit: impl Fn(u32, Address) -> Option<SignedVote>,
        delivery: impl Fn(&Hash) -> Option<Hashed<Delivery>>,
    ) -> Option<CompactBody> {
        if let Some((round, signers)) = &self.last_commit {
            let signers = Some(signers).filter(|signers| signers.len() <= MAX_VALIDATORS)?;
            let votes: Option<Vec<_>> = signers.iter().map(|signer| precommit(*round, *signer)).collect();
            body.last_commit = Some(Hashed::new(Certificate::new(*round, votes?)));
        }
        for (place, hash) in &self.deliveries {
            let (place, count) = (usize::from(*place), body.deliveries.len());
            let found = delivery(hash).filter(|_| place <= count && count < MAX_DELIVERIES_PER_BLOCK)?;
            body.deliveries.insert(place, found);
        }
        Some(body)
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
