//! Translating messages to and from Malachite's forms, within one height of one shard.

use malachite_consensus::{Input as BftInput, ProposedValue};
use malachite_types::{
    self as bft, NilOrVal, PolkaCertificate, Round, RoundCertificate, RoundCertificateType, Timeout, TimeoutKind,
    Validity, ValueOrigin, VoteType,
};
use neurochain_shared::{Domain, Proposal, SignedProposal, SignedVote, ValidatorSet, Vote, VoteKind};

use super::types::{self, Context, Height, Name, Value};
use crate::consensus::{Input, Step, Timer};
use crate::message::{ProofKind, VoteProof};

pub struct Translator {
    pub domain: Domain,
    pub height: u64,
    pub set: ValidatorSet,
}

/// Everything that Malachite signs, schedules or logs has a round.
pub fn number(round: Round) -> u32 {
    round.as_u32().unwrap_or(0)
}

pub fn timer(timeout: Timeout) -> Option<Timer> {
    let round = number(timeout.round);
    let step = match timeout.kind {
        TimeoutKind::Propose => Step::Propose,
        TimeoutKind::Prevote => Step::Prevote,
        TimeoutKind::Precommit => Step::Precommit,
        TimeoutKind::Rebroadcast => return Some(Timer::Rebroadcast { round }),
        TimeoutKind::FinalizeHeight(_) => return None,
    };
    Some(Timer::Timeout { round, step })
}

impl Translator {
    pub fn vote(&self, vote: &types::Vote) -> Vote {
        let kind = match vote.kind {
            VoteType::Prevote => VoteKind::Prevote,
            VoteType::Precommit => VoteKind::Precommit,
        };
        let block = match vote.value {
            NilOrVal::Nil => None,
            NilOrVal::Val(block) => Some(block),
        };
        Vote { domain: self.domain, height: vote.height.0, round: number(vote.round), kind, block }
    }

    pub fn signed_vote(&self, signed: bft::SignedVote<Context>) -> SignedVote {
        SignedVote { vote: self.vote(&signed.message), signer: signed.message.signer.0, signature: signed.signature }
    }

    pub fn proposal(&self, proposal: &types::Proposal) -> Proposal {
        Proposal {
            domain: self.domain,
            height: proposal.height.0,
            round: number(proposal.round),
            pol_round: proposal.pol_round.as_u32(),
            block: proposal.value.0,
        }
    }

    pub fn signed_proposal(&self, signed: bft::SignedProposal<Context>) -> SignedProposal {
        SignedProposal { proposal: self.proposal(&signed.message), signature: signed.signature }
    }

    pub fn polka(&self, certificate: &PolkaCertificate<Context>) -> VoteProof {
        self.proof(ProofKind::Polka, certificate.round, certificate.votes(&Context))
    }

    pub fn round_proof(&self, certificate: &RoundCertificate<Context>) -> VoteProof {
        let kind = match certificate.cert_type {
            RoundCertificateType::Skip => ProofKind::RoundReached,
            RoundCertificateType::Precommit => ProofKind::RoundEnded,
        };
        self.proof(kind, certificate.round, certificate.votes(&Context))
    }

    fn proof(&self, kind: ProofKind, round: Round, votes: impl Iterator<Item = bft::SignedVote<Context>>) -> VoteProof {
        VoteProof {
            kind,
            height: self.height,
            round: number(round),
            votes: votes.map(|vote| self.signed_vote(vote)).collect(),
        }
    }

    /// `None` for the inputs that Malachite never logs.
    pub fn logged(&self, input: BftInput<Context>) -> Option<Input> {
        Some(match input {
            BftInput::Vote(vote) => Input::Vote(self.signed_vote(vote)),
            BftInput::Proposal(proposal) => Input::Proposal(self.signed_proposal(proposal)),
            BftInput::PolkaCertificate(certificate) => Input::Proof(self.polka(&certificate)),
            BftInput::ProposedValue(value, _) => Input::Judged {
                round: number(value.round),
                pol_round: value.valid_round.as_u32(),
                block: value.value.0,
                valid: value.validity.is_valid(),
            },
            BftInput::TimeoutElapsed(timeout) => match timer(timeout)? {
                Timer::Timeout { round, step } => Input::Timeout { round, step },
                Timer::Rebroadcast { .. } => return None,
            },
            BftInput::StartHeight(..)
            | BftInput::RoundCertificate(_)
            | BftInput::Propose(_)
            | BftInput::SyncValueResponse(_) => {
                return None;
            }
        })
    }

    pub fn input(&self, input: Input) -> BftInput<Context> {
        let height = Height(self.height);
        let proposer = |round| Name(self.set.proposer(self.height, round).address);
        match input {
            Input::Vote(signed) => BftInput::Vote(bft_vote(signed)),
            Input::Proof(proof) => bft_proof(proof),
            Input::Proposal(SignedProposal { proposal: Proposal { round, pol_round, block, .. }, signature }) => {
                let (value, proposer) = (Value(block), proposer(round));
                let proposal =
                    types::Proposal { height, round: round.into(), value, pol_round: pol_round.into(), proposer };
                BftInput::Proposal(bft::SignedProposal::new(proposal, signature))
            }
            Input::Judged { round, pol_round, block, valid } => {
                let value = ProposedValue {
                    height,
                    round: round.into(),
                    valid_round: pol_round.into(),
                    proposer: proposer(round),
                    value: Value(block),
                    validity: Validity::from_bool(valid),
                };
                BftInput::ProposedValue(value, ValueOrigin::Consensus)
            }
            Input::Timeout { round, step } => BftInput::TimeoutElapsed(match step {
                Step::Propose => Timeout::propose(round.into()),
                Step::Prevote => Timeout::prevote(round.into()),
                Step::Precommit => Timeout::precommit(round.into()),
            }),
        }
    }
}

pub fn bft_vote(SignedVote { vote, signer, signature }: SignedVote) -> bft::SignedVote<Context> {
    let kind = match vote.kind {
        VoteKind::Prevote => VoteType::Prevote,
        VoteKind::Precommit => VoteType::Precommit,
    };
    let value = vote.block.map_or(NilOrVal::Nil, NilOrVal::Val);
    let vote = types::Vote { kind, height: Height(vote.height), round: vote.round.into(), value, signer: Name(signer) };
    bft::SignedVote::new(vote, signature)
}

fn bft_proof(proof: VoteProof) -> BftInput<Context> {
    let (height, round) = (Height(proof.height), proof.round.into());
    let block = proof.votes.first().and_then(|first| first.vote.block).unwrap_or_default();
    let votes = proof.votes.into_iter().map(bft_vote).collect();
    let kind = match proof.kind {
        ProofKind::Polka => return BftInput::PolkaCertificate(PolkaCertificate::new(height, round, block, votes)),
        ProofKind::RoundReached => RoundCertificateType::Skip,
        ProofKind::RoundEnded => RoundCertificateType::Precommit,
    };
    BftInput::RoundCertificate(RoundCertificate::new_from_votes(height, round, kind, votes))
}
