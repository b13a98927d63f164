//! Every validator set that a shard has had, so that old headers can be checked as well as new ones.

use neurochain_shared::{
    CertifiedHeader, Genesis, Header, LightClient, Network, SetChange, ShardId, TrustError, ValidatorSet,
};

use super::ProofError;

pub(crate) struct SetHistory {
    network: Network,
    shard: ShardId,
    founders: ValidatorSet,
    /// Change `n` retires set `n`.
    changes: Vec<SetChange>,
}

impl SetHistory {
    /// `None` if the genesis has no such shard.
    pub fn new(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        let founders = genesis.validator_set(shard)?.clone();
        Some(Self { network: genesis.network(), shard, founders, changes: Vec::new() })
    }

    pub fn changes(&self) -> &[SetChange] {
        &self.changes
    }

    /// The number of the newest set known.
    pub fn newest(&self) -> u64 {
        self.changes.len() as u64
    }

    /// A change that was already followed is skipped.
    pub fn follow(&mut self, change: SetChange) -> Result<(), ProofError> {
        if change.retiring_set() >= self.newest() {
            self.trusting(self.newest())?.follow(&self.network, &change)?;
            self.changes.push(change);
        }
        Ok(())
    }

    pub fn verify(&self, certified: &CertifiedHeader) -> Result<(), ProofError> {
        self.trusting(certified.header.set.number)?.verify(&self.network, certified)?;
        self.check_office(&certified.header)
    }

    /// A retired set has nothing at stake, so its word counts only for the heights that were its own.
    pub fn check_office(&self, header: &Header) -> Result<(), ProofError> {
        let (set, height) = (header.set.number, header.height);
        let handover = |set: u64| self.changes.get(set as usize).map(|change| &change.certified.header);
        let has_begun = set.checked_sub(1).and_then(handover).is_none_or(|before| before.height < height);
        let has_ended = handover(set).is_some_and(|last| last.height <= height && last != header);
        (has_begun && !has_ended).then_some(()).ok_or(ProofError::OutOfOffice { set, height })
    }

    fn trusting(&self, number: u64) -> Result<LightClient, TrustError> {
        let set = match number.checked_sub(1) {
            None => Some(&self.founders),
            Some(previous) => self.changes.get(previous as usize).map(|change| &change.next),
        };
        let set = set.ok_or(TrustError::MissingSetChange { signed: number, trusted: self.newest() })?;
        Ok(LightClient::trusting(self.shard, set.clone()))
    }
}
