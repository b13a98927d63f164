//! Proof that a quorum precommitted one block in one round.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::encoding::bounded_list;
use crate::limits::MAX_VALIDATORS;
use crate::merkle::{Leaf, LeafKind};
use crate::{Address, Domain, Hash, Header, Scheme, Signature, SignedVote, ValidatorSet, Vote, VoteKind, encode};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CommitSig {
    pub signer: Address,
    #[borsh(serialize_with = "Signature::write_in_certificate", deserialize_with = "Signature::read_in_certificate")]
    pub signature: Signature,
}

/// Nodes may hold different certificates for one block, so none is ever hashed into state.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Certificate {
    pub round: u32,
    #[borsh(deserialize_with = "bounded_list::<MAX_VALIDATORS, _>")]
    pub signatures: Vec<CommitSig>,
}

impl Leaf for Certificate {
    const KIND: LeafKind = LeafKind::LastCommit;
}

/// Proof that one certificate was found good for one block, under one set of one chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifiedCertificate(Hash);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CertificateError {
    #[error("the certificate counts {0} twice")]
    RepeatedSigner(Address),
    #[error("the certificate counts {0}, which is not in the validator set")]
    ForeignSigner(Address),
    #[error("the certificate has a voting power of {signed}, and a quorum needs {needed}")]
    NoQuorum { signed: u64, needed: u64 },
    #[error("the signature of {signer} is not its precommit for this block in round {round} on this shard and network")]
    BadSignature { signer: Address, round: u32 },
}

impl Certificate {
    /// Gathers precommits that were all cast for one block in `round`.
    pub fn new(round: u32, precommits: impl IntoIterator<Item = SignedVote>) -> Self {
        let commit_sig = |vote: SignedVote| CommitSig { signer: vote.signer, signature: vote.signature };
        Self { round, signatures: precommits.into_iter().map(commit_sig).collect() }
    }

    /// The precommits that it claims were cast for `block`.
    pub fn votes(&self, domain: Domain, height: u64, block: Hash) -> impl Iterator<Item = SignedVote> {
        let vote = Vote { domain, height, round: self.round, kind: VoteKind::Precommit, block: Some(block) };
        self.signatures.iter().map(move |by| SignedVote { vote, signer: by.signer, signature: by.signature.clone() })
    }

    /// As [`Self::verify`], but at no cost in signatures if this very check is among the `known`.
    pub(crate) fn verify_new(
        &self,
        domain: Domain,
        header: &Header,
        set: &ValidatorSet,
        scheme: &dyn Scheme,
        known: &[VerifiedCertificate],
    ) -> Result<VerifiedCertificate, CertificateError> {
        let block = header.hash();
        let check = VerifiedCertificate(Hash::of(&encode(&(domain, block, set.id(), self))));
        if !known.contains(&check) {
            self.verify(domain, header.height, block, set, scheme)?;
        }
        Ok(check)
    }

    pub fn verify(
        &self,
        domain: Domain,
        height: u64,
        block: Hash,
        set: &ValidatorSet,
        scheme: &dyn Scheme,
    ) -> Result<(), CertificateError> {
        self.verify_unless(domain, height, block, set, scheme, |_| false)
    }

    /// Skips the signature of a precommit that `is_verified` against this very set. Counts the power first, so that a
    /// hopeless certificate costs no signature check.
    pub fn verify_unless(
        &self,
        domain: Domain,
        height: u64,
        block: Hash,
        set: &ValidatorSet,
        scheme: &dyn Scheme,
        is_verified: impl Fn(&SignedVote) -> bool,
    ) -> Result<(), CertificateError> {
        let mut signers = BTreeSet::new();
        let mut members = Vec::new();
        for &CommitSig { signer, .. } in &self.signatures {
            members.push(set.member(&signer).ok_or(CertificateError::ForeignSigner(signer))?);
            if !signers.insert(signer) {
                return Err(CertificateError::RepeatedSigner(signer));
            }
        }
        let signed = members.iter().map(|member| member.power).sum();
        if signed < set.quorum_power() {
            return Err(CertificateError::NoQuorum { signed, needed: set.quorum_power() });
        }
        self.votes(domain, height, block).zip(members).filter(|(vote, _)| !is_verified(vote)).try_for_each(
            |(vote, member)| {
                let bad = |_| CertificateError::BadSignature { signer: vote.signer, round: self.round };
                vote.verify_with(&member.key, scheme).map_err(bad)
            },
        )
    }
}
