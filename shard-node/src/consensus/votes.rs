//! The verified votes of one height, from every round.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_shared::{
    Address, Certificate, Evidence, Hash, Network, ShardId, SignedVote, ValidatorSet, Vote, VoteError, VoteKind,
};

use super::MAX_ROUNDS_AHEAD;
use crate::ingress::VerifiedVote;
use crate::message::{ProofKind, VoteProof};

/// Two values prove double signing. More would only take room.
const MAX_VALUES_PER_SIGNER: usize = 2;

pub(crate) struct VoteBook {
    height: u64,
    set: ValidatorSet,
    /// In order of arrival within each entry.
    votes: BTreeMap<(u32, VoteKind, Address), Vec<SignedVote>>,
    power: BTreeMap<(u32, VoteKind, Option<Hash>), u64>,
    /// Who has voted at all in each round, and their power.
    present: BTreeMap<u32, (BTreeSet<Address>, u64)>,
    reached_round: u32,
    commit: Option<(u32, Hash)>,
}

pub(crate) enum Addition {
    First,
    Known,
    Conflict(Box<Evidence>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProofError {
    #[error("its votes do not belong together")]
    Mixed,
    #[error("its signers repeat or have too little power")]
    TooLittlePower,
    #[error(transparent)]
    Vote(#[from] VoteError),
}

impl VoteBook {
    pub fn new(height: u64, set: ValidatorSet) -> Self {
        let (votes, power, present) = Default::default();
        Self { height, set, votes, power, present, reached_round: 0, commit: None }
    }

    pub fn height(&self) -> u64 {
        self.height
    }

    pub fn set(&self) -> &ValidatorSet {
        &self.set
    }

    pub fn proposer(&self, round: u32) -> Address {
        self.set.proposer(self.height, round).address
    }

    pub fn key_hash_of(&self, signer: &Address) -> Option<Hash> {
        self.set.member(signer).map(|member| member.key.hash())
    }

    /// The latest round in which some honest validator has voted.
    pub fn reached_round(&self) -> u32 {
        self.reached_round
    }

    pub fn proof_of_reached_round(&self) -> VoteProof {
        let (round, mut signers) = (self.reached_round, BTreeSet::new());
        let votes = self.first_votes().filter(|signed| signed.vote.round == round && signers.insert(signed.signer));
        VoteProof { kind: ProofKind::RoundReached, height: self.height, round, votes: votes.cloned().collect() }
    }

    /// The last round up to `round` in which `signer` precommitted a block, and that block.
    pub fn lock_of(&self, signer: Address, round: u32) -> Option<(u32, Hash)> {
        let mut rounds = self.present.range(..=round).rev().map(|(round, _)| *round);
        rounds.find_map(|round| Some((round, self.cast_by(signer, round, VoteKind::Precommit).first()?.vote.block?)))
    }

    /// What `signer` needs to go on at this height: its votes of its last two rounds, and its lock.
    pub fn standing_of(&self, signer: Address) -> Vec<SignedVote> {
        let cast = || self.first_votes().filter(move |signed| signed.signer == signer);
        let last = cast().map(|signed| signed.vote.round).max().unwrap_or(0);
        let lock = self.lock_of(signer, last).map(|(round, _)| (round, VoteKind::Precommit));
        let is_needed = |vote: &Vote| vote.round >= last.saturating_sub(1) || Some((vote.round, vote.kind)) == lock;
        cast().filter(|signed| is_needed(&signed.vote)).cloned().collect()
    }

    /// Each round in which a quorum prevoted a block, with that block, earliest first.
    pub fn polkas(&self) -> impl DoubleEndedIterator<Item = (u32, Hash)> {
        let quorums = self.power.iter().filter(|(_, power)| **power >= self.set.quorum_power());
        quorums.filter_map(|(&(round, kind, block), _)| Some((round, block.filter(|_| kind == VoteKind::Prevote)?)))
    }

    pub fn polka(&self, round: u32, block: Hash) -> VoteProof {
        let votes = self.votes_for(round, VoteKind::Prevote, Some(block)).cloned().collect();
        VoteProof { kind: ProofKind::Polka, height: self.height, round, votes }
    }

    pub fn cast_by(&self, signer: Address, round: u32, kind: VoteKind) -> &[SignedVote] {
        self.votes.get(&(round, kind, signer)).map_or(&[], Vec::as_slice)
    }

    /// The signer's first vote in the step of `signed`, if that is of this height.
    pub fn first_like(&self, signed: &SignedVote) -> Option<&SignedVote> {
        self.cast_by(signed.signer, signed.vote.round, signed.vote.kind)
            .first()
            .filter(|_| signed.vote.height == self.height)
    }

    /// Whether a lone vote would add anything, and so is worth a signature check.
    pub fn has_use_for(&self, signed: &SignedVote) -> bool {
        let cast = self.cast_by(signed.signer, signed.vote.round, signed.vote.kind);
        signed.vote.round <= self.reached_round.saturating_add(MAX_ROUNDS_AHEAD)
            && cast.len() < MAX_VALUES_PER_SIGNER
            && cast.iter().all(|known| known.vote != signed.vote)
    }

    /// Returns those of its votes that the book lacks.
    pub fn verify_proof(
        &self,
        network: &Network,
        shard: ShardId,
        proof: &VoteProof,
    ) -> Result<Vec<VerifiedVote>, ProofError> {
        let block = proof.votes.first().and_then(|first| first.vote.block);
        let belongs = |vote: &Vote| match proof.kind {
            _ if (vote.height, vote.round) != (self.height, proof.round) => false,
            ProofKind::Polka => vote.kind == VoteKind::Prevote && vote.block == block && block.is_some(),
            ProofKind::RoundReached => true,
            ProofKind::RoundEnded => vote.kind == VoteKind::Precommit,
        };
        if !proof.votes.iter().all(|signed| belongs(&signed.vote)) {
            return Err(ProofError::Mixed);
        }
        let signers: BTreeSet<_> = proof.votes.iter().map(|signed| signed.signer).collect();
        let needed =
            if proof.kind == ProofKind::RoundReached { self.set.honest_power() } else { self.set.quorum_power() };
        if signers.len() < proof.votes.len() || self.set.power_of(|member| signers.contains(&member.address)) < needed {
            return Err(ProofError::TooLittlePower);
        }
        let new = proof
            .votes
            .iter()
            .filter(|signed| !self.cast_by(signed.signer, proof.round, signed.vote.kind).contains(signed));
        Ok(new.map(|signed| VerifiedVote::verify(network, shard, &self.set, signed)).collect::<Result<_, _>>()?)
    }

    pub fn add(&mut self, verified: &VerifiedVote) -> Addition {
        let signed = SignedVote::clone(verified);
        let Vote { round, kind, block, .. } = signed.vote;
        let Some(member) = self.set.member(&signed.signer).filter(|_| verified.set() == self.set.id()) else {
            return Addition::Known;
        };
        let cast = self.votes.entry((round, kind, signed.signer)).or_default();
        // One more than a lone vote may add: a verified quorum can bring a third value.
        if cast.len() > MAX_VALUES_PER_SIGNER || cast.iter().any(|known| known.vote == signed.vote) {
            return Addition::Known;
        }
        let addition = match cast.first().cloned() {
            Some(first) => {
                Addition::Conflict(Box::new(Evidence { key: member.key.clone(), first, second: signed.clone() }))
            }
            None => Addition::First,
        };
        cast.push(signed);

        let power = self.power.entry((round, kind, block)).or_default();
        *power += member.power;
        if kind == VoteKind::Precommit && *power >= self.set.quorum_power() {
            self.commit = self.commit.or(block.map(|block| (round, block)));
        }
        let (present, present_power) = self.present.entry(round).or_default();
        if present.insert(member.address) {
            *present_power += member.power;
        }
        if *present_power >= self.set.honest_power() {
            self.reached_round = self.reached_round.max(round);
        }
        addition
    }

    /// Each signer's first vote in each step, earliest round first.
    pub fn first_votes(&self) -> impl Iterator<Item = &SignedVote> {
        self.votes.values().filter_map(|cast| cast.first())
    }

    pub fn votes_for(&self, round: u32, kind: VoteKind, block: Option<Hash>) -> impl Iterator<Item = &SignedVote> {
        let cast = self.set.members().iter().flat_map(move |member| self.cast_by(member.address, round, kind));
        cast.filter(move |signed| signed.vote.block == block)
    }

    /// A block that a quorum precommitted in any one round, with the proof.
    pub fn commit(&self) -> Option<(Hash, Certificate)> {
        let (round, block) = self.commit?;
        Some((block, Certificate::new(round, self.votes_for(round, VoteKind::Precommit, Some(block)).cloned())))
    }

    pub fn has_quorum_for(&self, round: u32, block: Hash) -> bool {
        let power = |kind| self.power.get(&(round, kind, Some(block))).copied().unwrap_or(0);
        power(VoteKind::Prevote).max(power(VoteKind::Precommit)) >= self.set.quorum_power()
    }

    /// The blocks for which some honest validator voted in `round`.
    pub fn backed_blocks(&self, round: u32) -> impl Iterator<Item = Hash> {
        let in_round = self.power.range((round, VoteKind::Prevote, None)..).take_while(move |(key, _)| key.0 == round);
        in_round.filter(|(_, power)| **power >= self.set.honest_power()).filter_map(|(key, _)| key.2)
    }

    /// Whether a quorum has both prevoted and precommitted nil. Then nobody can be locked in this
    /// round; after nil precommits alone, someone may be.
    pub fn is_abandoned(&self, round: u32) -> bool {
        let is_nil = |signer, kind| self.cast_by(signer, round, kind).iter().any(|signed| signed.vote.block.is_none());
        let power =
            self.set.power_of(|by| is_nil(by.address, VoteKind::Precommit) && is_nil(by.address, VoteKind::Prevote));
        power >= self.set.quorum_power()
    }

    /// Whose votes the round waits for: their precommits once a quorum has prevoted, else any.
    pub fn awaited_in(&self, round: u32) -> impl Iterator<Item = Address> {
        let has_cast = move |signer, kind| !self.cast_by(signer, round, kind).is_empty();
        let has_prevoted = move |signer| has_cast(signer, VoteKind::Prevote) || has_cast(signer, VoteKind::Precommit);
        let is_precommitting = self.set.power_of(|member| has_prevoted(member.address)) >= self.set.quorum_power();
        let members = self.set.members().iter().map(|member| member.address);
        members.filter(move |signer| {
            !has_cast(*signer, VoteKind::Precommit) && (is_precommitting || !has_prevoted(*signer))
        })
    }
}
