//! A vote whose signature is known to be good.

use std::ops::Deref;

use neurochain_ledger::State;
use neurochain_shared::{Certificate, Network, SetId, ShardId, SignedVote, ValidatorSet, VoteError};

/// It counts only in a book of the set that it was checked against.
#[derive(Clone, Debug)]
pub struct VerifiedVote {
    signed: SignedVote,
    set: SetId,
}

impl VerifiedVote {
    pub fn verify(
        network: &Network,
        shard: ShardId,
        set: &ValidatorSet,
        signed: &SignedVote,
    ) -> Result<Self, VoteError> {
        signed.verify(network, shard, set)?;
        Ok(Self { signed: signed.clone(), set: set.id() })
    }

    /// A vote for the block after `state` that this node signed, or verified and wrote to its journal.
    pub(crate) fn from_own_records(state: &State, signed: SignedVote) -> Self {
        Self { signed, set: state.set().id() }
    }

    /// The precommits in a certificate for the last block of `state`, which was verified as a whole.
    pub(crate) fn of_tip(state: &State, certificate: &Certificate) -> Vec<Self> {
        let (tip, set) = (state.tip(), state.previous_set().id());
        certificate.votes(state.domain(), tip.height, tip.hash).map(|signed| Self { signed, set }).collect()
    }

    pub fn set(&self) -> SetId {
        self.set
    }
}

impl Deref for VerifiedVote {
    type Target = SignedVote;

    fn deref(&self) -> &SignedVote {
        &self.signed
    }
}
