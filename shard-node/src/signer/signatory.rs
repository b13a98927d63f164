//! The signer's rules: a request goes in, and its answer comes out with what must be synced first. No I/O.
//!
//! A height takes its parent's certificate, a round the votes that lead to it, and a lock its quorum of prevotes.
//! So a hostile node cannot leave the record in a place that the shard will never reach.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{
    Address, CertifiedHeader, Domain, Genesis, Hash, LightClient, Network, Proposal, ReadyNote, SecretKey, SetChange,
    ShardId, SignedProposal, SignedVote, TrustError, ValidatorSet, Vote, VoteKind,
};

use super::{Answer, Position, Record, Request, Signed};
use crate::consensus::{Step, VoteBook};
use crate::message::{Testimony, VoteProof};
use crate::p2p::Endorsement;

/// Of several nodes, one is often this far behind another.
const USUAL_LAG: u64 = 2;

pub struct Signatory {
    network: Network,
    domain: Domain,
    keys: Vec<SecretKey>,
    client: LightClient,
    /// The last height that is proven to be decided.
    decided: u64,
    /// The last height of the set before the client's, and that set.
    retired: Option<(u64, ValidatorSet)>,
    /// The height of the last adopted restart, or 0.
    restarted_at: u64,
    record: Record,
    /// The height at which another process was first seen to vote with one of the keys.
    twin_at: Option<u64>,
}

/// What must be on disk before the answer leaves.
#[derive(Debug)]
pub enum Keep {
    Nothing,
    Record,
    /// The newest change of set, which saves following them all again.
    Change(Box<Handover>),
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Handover {
    change: SetChange,
    /// Votes at the height of the change are of this set.
    retired: ValidatorSet,
}

/// The error is an answer that changed nothing.
type Outcome = Result<(Answer, Keep), Answer>;

fn refused(reason: impl ToString) -> Answer {
    Answer::Refused(reason.to_string())
}

impl Signatory {
    /// `None` if the genesis has no such shard.
    pub fn new(
        genesis: &Genesis,
        shard: ShardId,
        keys: Vec<SecretKey>,
        record: Record,
        handover: Option<&Handover>,
    ) -> Option<Self> {
        let (network, founders) = (genesis.network(), LightClient::from_genesis(genesis, shard)?);
        let last_change = handover.map(|handover| &handover.change);
        Some(Self {
            network,
            domain: network.domain(shard),
            keys,
            client: last_change.map_or(founders, |change| LightClient::after(change).adopting(genesis)),
            decided: last_change.map_or(0, |change| change.certified.header.height),
            retired: handover.map(|it| (it.change.certified.header.height, it.retired.clone())),
            restarted_at: genesis.restarts_of(shard).iter().map(|restart| restart.height()).max().unwrap_or(0),
            record,
            twin_at: None,
        })
    }

    pub fn domain(&self) -> Domain {
        self.domain
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn position(&self) -> Position {
        Position { height: self.decided, set: self.client.set().id().number }
    }

    pub fn endorse(&self, node_key: Hash) -> Vec<Endorsement> {
        self.keys.iter().map(|key| Endorsement::new(key, node_key)).collect()
    }

    pub fn answer(&mut self, request: Request) -> (Answer, Keep) {
        let outcome = match request {
            Request::Follow(change) => self.follow(change),
            Request::Decided(certified) => self.note_decided(&certified),
            Request::Vote { vote, reached, polka } => self.sign_vote(vote, reached, polka),
            Request::Proposal { proposal, reached } => self.sign_proposal(proposal, reached),
            Request::Note(note) => self.sign_note(note),
            Request::Seen(signed) => self.look_for_twin(&signed),
            Request::Testimony(testimony) => self.sign_testimony(*testimony),
        };
        outcome.unwrap_or_else(|answer| (answer, Keep::Nothing))
    }

    fn here(&self) -> Answer {
        Answer::At(self.position())
    }

    fn follow(&mut self, change: Box<SetChange>) -> Outcome {
        if change.retiring_set() < self.position().set {
            return Err(self.here());
        }
        let (height, retired) = (change.certified.header.height, self.client.set().clone());
        self.client.follow(&self.network, &change).map_err(distrusted)?;
        (self.decided, self.retired) = (self.decided.max(height), Some((height, retired.clone())));
        Ok((self.here(), Keep::Change(Box::new(Handover { change: *change, retired }))))
    }

    fn note_decided(&mut self, certified: &CertifiedHeader) -> Outcome {
        if certified.header.height > self.decided {
            if certified.header.changes_set() {
                return Err(refused("a header that hands over to another set must come with that set"));
            }
            self.client.verify(&self.network, certified).map_err(distrusted)?;
            self.decided = certified.header.height;
        }
        Ok((self.here(), Keep::Nothing))
    }

    fn sign_vote(&mut self, wanted: Vote, reached: Option<VoteProof>, polka: Option<VoteProof>) -> Outcome {
        let Vote { domain, height, round, kind, block } = wanted;
        self.require_fit(domain, height)?;
        if let Some(recorded) = self.record.signed_in(height, round, kind.into()) {
            return Err(Answer::Signed(recorded.clone().into()));
        }
        let set = self.require_open(height, round, kind.into())?;
        let (signer, key) = self.seat(set)?;
        let book = self.proven(set, height, round, [reached, polka])?;
        if kind == VoteKind::Precommit && block.is_some_and(|block| !book.polkas().any(|it| it == (round, block))) {
            return Err(refused("a precommit for a block must come with that round's quorum of prevotes for it"));
        }
        let vote = self.record.instead_of(wanted, book.polkas().next_back());
        let signature = self.network.scheme.sign_quickly(key, &vote.signing_bytes());
        self.keep(height, round, kind.into(), Signed::Vote(SignedVote { vote, signer, signature }))
    }

    fn sign_proposal(&mut self, proposal: Proposal, reached: Option<VoteProof>) -> Outcome {
        let Proposal { domain, height, round, .. } = proposal;
        self.require_fit(domain, height)?;
        match self.record.signed_in(height, round, Step::Propose) {
            Some(Signed::Proposal(first)) if first.proposal == proposal => {
                return Err(Answer::Signed(Signed::Proposal(first.clone()).into()));
            }
            Some(_) => return Err(self.here()),
            None => {}
        }
        let set = self.require_open(height, round, Step::Propose)?;
        let (signer, key) = self.seat(set)?;
        if self.proven(set, height, round, [reached, None])?.proposer(round) != signer {
            return Err(refused("another validator proposes in that round"));
        }
        let signature = self.network.scheme.sign_quickly(key, &proposal.signing_bytes());
        self.keep(height, round, Step::Propose, Signed::Proposal(SignedProposal { proposal, signature }))
    }

    /// A note promises that the key would vote, so it passes the checks that a vote would.
    fn sign_note(&self, note: ReadyNote) -> Outcome {
        self.require_fit(note.domain, note.height.saturating_add(1))?;
        let key = self.keys.iter().find(|key| key.public_key().hash() == note.key_hash);
        let key = key.ok_or_else(|| refused(format!("it has no key {}", Address::from_key_hash(note.key_hash))))?;
        Ok((Answer::Signed(Signed::Note(note.sign(key, self.network.scheme)).into()), Keep::Nothing))
    }

    /// Others need it to start, so it is given also while the signer casts no vote.
    fn sign_testimony(&self, testimony: Testimony) -> Outcome {
        testimony.domain.require(self.domain).map_err(refused)?;
        let signed = testimony.sign(self.seat(self.client.set())?.1, self.network.scheme);
        Ok((Answer::Signed(Signed::Testimony(signed.into()).into()), Keep::Nothing))
    }

    /// Nobody can forge such a vote, so a hostile node cannot stop the signer with one. It goes into the record, so that
    /// the operator can open its height again for a shard that waits there.
    fn look_for_twin(&mut self, signed: &SignedVote) -> Outcome {
        let Vote { domain, height, round, kind, .. } = signed.vote;
        let recorded = self.record.signed_in(height, round, kind.into());
        let is_ours = matches!(recorded, Some(Signed::Vote(ours)) if ours.vote == signed.vote);
        if domain != self.domain || is_ours || self.record.has_left(height) {
            return Err(self.here());
        }
        let mut keys = self.keys.iter().map(SecretKey::public_key);
        let key = keys.find(|key| signed.verify_with(key, self.network.scheme).is_ok()).ok_or_else(|| self.here())?;
        let member = self.set_at(height).and_then(|set| set.members().iter().find(|member| member.key == *key));
        let (seat, is_twin) = (member.map(|member| member.address), self.record.covers(height, round, kind.into()));
        if let Some(signer) = seat {
            self.record.take_over(SignedVote { signer, ..signed.clone() });
        }
        if !is_twin {
            return Ok((self.here(), if seat.is_some() { Keep::Record } else { Keep::Nothing }));
        }
        if self.twin_at.is_none() {
            tracing::error!("{}", twin_reason(height));
        }
        self.record.first_height = height.saturating_add(1);
        Ok((refused(twin_reason(*self.twin_at.get_or_insert(height))), Keep::Record))
    }

    fn require_fit(&self, domain: Domain, height: u64) -> Result<(), Answer> {
        domain.require(self.domain).map_err(refused)?;
        if let Some(height) = self.twin_at {
            Err(refused(twin_reason(height)))
        } else if height < self.record.first_height {
            Err(refused(format!("it signs only from height {}", self.record.first_height)))
        } else if height.saturating_sub(1) > self.decided {
            Err(refused("it has seen no certificate for the height before"))
        } else {
            Ok(())
        }
    }

    /// The set of the last decided height, or of the next. `None` for any other.
    fn set_at(&self, height: u64) -> Option<&ValidatorSet> {
        let retired = self.retired.as_ref().filter(|(last, _)| *last == height).map(|(_, set)| set);
        (self.decided..=self.decided.saturating_add(1)).contains(&height).then(|| retired.unwrap_or(self.client.set()))
    }

    /// The height's set, if something new may be signed in this step.
    fn require_open(&self, height: u64, round: u32, step: Step) -> Result<&ValidatorSet, Answer> {
        let known = self.decided.max(self.record.height());
        if height.saturating_add(USUAL_LAG) < known {
            return Err(refused("it is at a later height than this node"));
        } else if height <= self.restarted_at {
            return Err(refused(format!("its shard starts anew after height {}", self.restarted_at)));
        }
        self.set_at(height).filter(|_| self.record.covers(height, round, step)).ok_or_else(|| self.here())
    }

    fn seat(&self, set: &ValidatorSet) -> Result<(Address, &SecretKey), Answer> {
        let members = set.members();
        let seat = |key: &SecretKey| members.iter().find(|member| member.key == *key.public_key());
        let seated = self.keys.iter().find_map(|key| Some((seat(key)?.address, key)));
        seated.ok_or_else(|| refused("none of its keys is in the validator set"))
    }

    /// The votes of these proofs, if they show that the shard can be in `round`.
    fn proven(
        &self,
        set: &ValidatorSet,
        height: u64,
        round: u32,
        proofs: [Option<VoteProof>; 2],
    ) -> Result<VoteBook, Answer> {
        let mut book = VoteBook::new(height, set.clone());
        for proof in proofs.iter().flatten() {
            let votes = book.verify_proof(&self.network, self.domain.shard, proof);
            for vote in votes.map_err(|cause| refused(format!("a proof is wrong: {cause}")))? {
                book.add(&vote);
            }
        }
        // A third of the stake in the round before would not do: that may be our own vote alone.
        let has_voted = |signer, kind| !book.cast_by(signer, round.saturating_sub(1), kind).is_empty();
        let before =
            set.power_of(|by| has_voted(by.address, VoteKind::Prevote) || has_voted(by.address, VoteKind::Precommit));
        if round > book.reached_round().max(1) && before < set.quorum_power() {
            return Err(refused("it has seen too few votes of the round before"));
        }
        Ok(book)
    }

    fn keep(&mut self, height: u64, round: u32, step: Step, signed: Signed) -> Outcome {
        self.record.add(self.domain, height, round, step, signed.clone());
        Ok((Answer::Signed(signed.into()), Keep::Record))
    }
}

fn twin_reason(height: u64) -> String {
    format!(
        "it has stopped signing, because its record lacks a vote that its key cast at height {height}; stop any other \
         process that holds the key, then restart the signer"
    )
}

fn distrusted(cause: TrustError) -> Answer {
    match cause {
        TrustError::UnadoptedRestart { .. } => refused(format!(
            "{cause}; copy the restart file into the signer's restarts/ folder, then restart the signer"
        )),
        cause => refused(format!("it cannot follow the shard: {cause}")),
    }
}
