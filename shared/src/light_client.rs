//! One trusted validator set of a shard, and the step to the next. A shard keeps one for each counterparty, and a
//! [`SetHistory`](crate::SetHistory) one for each past set.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{
    CertificateError, CertifiedHeader, Genesis, Hash, Network, Restart, ShardId, ValidatorSet, VerifiedCertificate,
};

/// A header in which one set hands over to the next, with that next set.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SetChange {
    pub certified: CertifiedHeader,
    pub next: ValidatorSet,
}

impl SetChange {
    /// The number of the set that signed it.
    pub fn retiring_set(&self) -> u64 {
        self.certified.header.set.number
    }
}

/// What is trusted about one shard.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct LightClient {
    shard: ShardId,
    set: ValidatorSet,
    /// The header that brought in `set`. It stays acceptable although its signers have retired.
    last_change: Option<Hash>,
    /// Always empty in a shard's state, which takes a restart only by a vote.
    #[borsh(skip)]
    restarts: Vec<Arc<Restart>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrustError {
    #[error("the header is from shard {found}, not shard {expected}")]
    WrongShard { found: ShardId, expected: ShardId },
    #[error("the header is signed by validator set {signed}, which set {trusted} has retired")]
    RetiredSet { signed: u64, trusted: u64 },
    #[error("the header is signed by validator set {signed}, and the changes since set {trusted} are missing")]
    MissingSetChange { signed: u64, trusted: u64 },
    #[error("validator set {set} signed the header of height {height}, at which it was not in office")]
    OutOfOffice { set: u64, height: u64 },
    #[error("the header names another validator set than the trusted one")]
    ForeignSet,
    #[error("the validator set is not the one that the header hands over to")]
    WrongNextSet,
    #[error("shard {shard} claims a restart at or just after height {height}, which has not been adopted here")]
    UnadoptedRestart { shard: ShardId, height: u64 },
    #[error("the header is from a history that the restart at height {0} has replaced")]
    Superseded(u64),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
}

impl LightClient {
    /// `None` if the genesis has no such shard.
    pub fn from_genesis(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        Some(Self::trusting(shard, genesis.validator_set(shard)?.clone()).adopting(genesis))
    }

    /// Takes the headers of the genesis's restarts without a certificate.
    pub fn adopting(self, genesis: &Genesis) -> Self {
        Self { restarts: genesis.restarts_of(self.shard), ..self }
    }

    /// Trusts a change on someone's word, without its certificate.
    pub fn after(change: &SetChange) -> Self {
        let header = &change.certified.header;
        Self { last_change: Some(header.hash()), ..Self::trusting(header.shard, change.next.clone()) }
    }

    pub fn trusting(shard: ShardId, set: ValidatorSet) -> Self {
        Self { shard, set, last_change: None, restarts: Vec::new() }
    }

    pub fn set(&self) -> &ValidatorSet {
        &self.set
    }

    /// Checks that the header was decided by the trusted set, or is the one that brought it in.
    pub fn verify(&self, network: &Network, certified: &CertifiedHeader) -> Result<(), TrustError> {
        self.verify_new(network, certified, &[]).map(drop)
    }

    /// Returns the certificate that it rests on, if any. One of the `known` costs no signature check.
    pub(crate) fn verify_new(
        &self,
        network: &Network,
        certified: &CertifiedHeader,
        known: &[VerifiedCertificate],
    ) -> Result<Option<VerifiedCertificate>, TrustError> {
        let CertifiedHeader { header, certificate } = certified;
        let hash = header.hash();
        let (signed, trusted) = (header.set.number, self.set.id().number);
        if self.last_change == Some(hash) {
            Ok(None)
        } else if header.shard != self.shard {
            Err(TrustError::WrongShard { found: header.shard, expected: self.shard })
        } else if signed < trusted {
            Err(TrustError::RetiredSet { signed, trusted })
        } else if signed > trusted {
            Err(TrustError::MissingSetChange { signed, trusted })
        } else if header.set != self.set.id() {
            Err(TrustError::ForeignSet)
        } else if certificate.signatures.is_empty() && self.restarts.iter().any(|restart| restart.vouches_for(hash)) {
            Ok(None)
        } else if let Some(restart) = self.restarts.iter().find(|restart| restart.supersedes(header)) {
            Err(TrustError::Superseded(restart.height()))
        } else if certificate.signatures.is_empty() {
            Err(TrustError::UnadoptedRestart { shard: self.shard, height: header.height })
        } else {
            Ok(Some(certificate.verify_new(network.domain(self.shard), header, &self.set, network.scheme, known)?))
        }
    }

    /// Moves trust to the next set. A change that was already followed is skipped.
    pub fn follow(&mut self, network: &Network, change: &SetChange) -> Result<(), TrustError> {
        self.follow_new(network, change, &[]).map(drop)
    }

    pub(crate) fn follow_new(
        &mut self,
        network: &Network,
        change: &SetChange,
        known: &[VerifiedCertificate],
    ) -> Result<Option<VerifiedCertificate>, TrustError> {
        let header = &change.certified.header;
        if change.retiring_set() < self.set.id().number {
            return Ok(None);
        }
        if header.next_set != change.next.id() || header.set.number.checked_add(1) != Some(header.next_set.number) {
            return Err(TrustError::WrongNextSet);
        }
        let certificate = self.verify_new(network, &change.certified, known)?;
        self.set = change.next.clone();
        self.last_change = Some(header.hash());
        Ok(certificate)
    }
}
