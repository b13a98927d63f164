//! Malachite's core for one height. Its API changes often, so none of it leaves this module.
//!
//! Every input must already be authenticated and be for this height: Malachite's requests to verify
//! are all answered with yes. Effects nest, so they are collected and handed over once an input is done.
//!
//! Malachite wants each signature at once. For a remote signer's, it gets a blank for [`NO_HEIGHT`], which it
//! drops. The signed message comes in later, as a peer's would.

mod convert;
mod types;

use std::time::Duration;

use malachite_consensus::{
    Effect, Error, Input as BftInput, LivenessMsg, LocallyProposedValue, Params, Resumable, Resume, SignedConsensusMsg,
    State, ThresholdParams, ValuePayload, process,
};
use malachite_types::{LinearTimeouts, SignedMessage, Timeout, VoteExtensionPolicy};
use neurochain_shared::{
    Address, Certificate, CommitSig, Domain, Hash, Proposal, SIGNATURE_BYTES, Signature, SignedProposal, SignedVote,
    ValidatorSet, Vote, VoteKind,
};

use self::convert::{Translator, bft_vote, number, timer};
use self::types::{Context, Height, Name, Value};
use super::signer::WouldDoubleSign;
use super::{Input, JournalEntry, Record, Signer, Step, Timer};
use crate::message::VoteProof;

const NO_HEIGHT: u64 = 0;

pub(crate) struct Core {
    state: State<Context>,
    translator: Translator,
}

pub(crate) enum Output {
    Vote(SignedVote),
    Proposal(SignedProposal),
    /// For the remote signer.
    UnsignedVote(Vote),
    UnsignedProposal(Proposal),
    /// Our vote in this round should go out, if the remote signer has given it.
    Resend(u32, VoteKind),
    Proof(VoteProof),
    StartTimer(Timer, Duration),
    CancelTimer(Timer),
    CancelAllTimers,
    /// It is our turn in this round, and no earlier block has to be proposed again.
    WantsBlock(u32),
    Decided(Hash, Certificate),
}

impl Core {
    /// Starts the height as validator `me` and replays what the journal has for it. A request for a
    /// block comes out only with the other outputs, so it cannot be answered before the replay.
    pub fn start(
        domain: Domain,
        height: u64,
        set: &ValidatorSet,
        me: Address,
        logged: Vec<Input>,
        signer: &mut Signer,
    ) -> (Self, Vec<Output>) {
        let params = Params {
            address: Name(me),
            threshold_params: ThresholdParams::default(),
            value_payload: ValuePayload::ProposalAndParts,
            enabled: true,
        };
        // Messages for later heights never get here, so its queue for them can be minimal.
        let state = State::new(Context, Height(height), set.into(), params, 1, 1);
        let mut core = Self { state, translator: Translator { domain, height, set: set.clone() } };

        let start = BftInput::StartHeight(Height(height), set.into(), false, None, VoteExtensionPolicy::Disabled);
        let mut outputs = core.run(start, signer);
        let logged: Vec<_> = logged.into_iter().map(|input| core.translator.input(input)).collect();
        // A remote signer's votes must count where the log has them, which is later than they were asked for.
        core.state.index_wal_entries(logged.iter().filter(|_| !signer.key.is_remote()));
        for input in logged {
            outputs.extend(core.run(input, signer));
        }
        core.state.reset_entries_index();
        (core, outputs)
    }

    pub fn round(&self) -> u32 {
        number(self.state.round())
    }

    pub fn awaits_proposal(&self) -> bool {
        self.state.driver.step_is_propose()
    }

    pub fn feed(&mut self, input: Input, signer: &mut Signer) -> Vec<Output> {
        match self.translator.input(input) {
            // Malachite would not count it, yet log it each time that a peer sends it.
            BftInput::Vote(vote) if self.state.driver.votes().conflicting_vote(&vote).is_some() => Vec::new(),
            input => self.run(input, signer),
        }
    }

    pub fn propose(&mut self, block: Hash, signer: &mut Signer) -> Vec<Output> {
        let value = LocallyProposedValue::new(self.state.height(), self.state.round(), Value(block));
        self.run(BftInput::Propose(value), signer)
    }

    pub fn fire(&mut self, timer: Timer, signer: &mut Signer) -> Vec<Output> {
        match timer {
            Timer::Timeout { round, step } => self.feed(Input::Timeout { round, step }, signer),
            Timer::Rebroadcast { round } => {
                self.run(BftInput::TimeoutElapsed(Timeout::rebroadcast(round.into())), signer)
            }
        }
    }

    fn run(&mut self, input: BftInput<Context>, signer: &mut Signer) -> Vec<Output> {
        let is_replay = self.state.is_replaying_wal();
        let mut host = Host { translator: &self.translator, signer, is_replay, outputs: Vec::new() };
        let result: Result<(), Error<Context>> =
            process!(input: input, state: &mut self.state, metrics: &(), with: effect => host.handle(effect));
        if let Err(error) = result {
            tracing::error!(height = self.translator.height, "consensus could not finish an input: {error}");
        }
        host.outputs
    }
}

struct Host<'a, 'b> {
    translator: &'a Translator,
    signer: &'a mut Signer<'b>,
    is_replay: bool,
    outputs: Vec<Output>,
}

impl Host<'_, '_> {
    fn handle(&mut self, effect: Effect<Context>) -> Result<Resume<Context>, WouldDoubleSign> {
        let (translate, height) = (self.translator, self.translator.height);
        let output = match effect {
            Effect::SignVote(vote, resume) => {
                // Malachite counts and publishes the vote that comes back, also if it is not the one asked for.
                let (cast, signature) = self.signer.sign_vote(translate.vote(&vote))?;
                let (cast, signature) = signature.map(|signature| (cast, signature)).unwrap_or_else(|| {
                    self.outputs.push(Output::UnsignedVote(cast));
                    (Vote { height: NO_HEIGHT, ..cast }, blank())
                });
                return Ok(resume.resume_with(bft_vote(SignedVote { vote: cast, signer: vote.signer.0, signature })));
            }
            Effect::SignProposal(mut proposal, resume) => {
                let ours = translate.proposal(&proposal);
                let signature = self.signer.sign(height, ours.round, Step::Propose, &ours.signing_bytes())?;
                if signature.is_none() {
                    // A proposer runs no timer, and the signature may never come.
                    self.outputs.extend(start_timer(Timeout::propose(proposal.round)));
                    self.outputs.push(Output::UnsignedProposal(ours));
                    proposal.height = Height(NO_HEIGHT);
                }
                return Ok(resume.resume_with(SignedMessage::new(proposal, signature.unwrap_or_else(blank))));
            }
            Effect::VerifySignature(.., resume) => return Ok(resume.resume_with(true)),
            Effect::VerifyCommitCertificate(.., resume)
            | Effect::VerifyExtendedCommitCertificate(.., resume)
            | Effect::VerifyPolkaCertificate(.., resume)
            | Effect::VerifyRoundCertificate(.., resume) => return Ok(resume.resume_with(Ok(()))),
            Effect::ExtendVote(.., resume) => return Ok(resume.resume_with(None)),
            Effect::VerifyVoteExtension(.., resume) => return Ok(resume.resume_with(Ok(()))),

            Effect::WalAppend(_, input, _) => {
                let logged = translate.logged(input).filter(|_| !self.is_replay);
                self.signer.journal.extend(logged.map(|input| JournalEntry { height, record: Record::Input(input) }));
                None
            }
            Effect::PublishConsensusMsg(SignedConsensusMsg::Vote(vote), _)
            | Effect::PublishLivenessMsg(LivenessMsg::Vote(vote), _)
            | Effect::RepublishVote(vote, _) => match translate.signed_vote(vote) {
                SignedVote { vote, .. } if vote.height == NO_HEIGHT => Some(Output::Resend(vote.round, vote.kind)),
                signed => Some(Output::Vote(signed)),
            },
            Effect::PublishConsensusMsg(SignedConsensusMsg::Proposal(proposal), _) => {
                (proposal.height.0 != NO_HEIGHT).then(|| Output::Proposal(translate.signed_proposal(proposal)))
            }
            Effect::PublishLivenessMsg(LivenessMsg::PolkaCertificate(certificate), _) => {
                Some(Output::Proof(translate.polka(&certificate)))
            }
            Effect::PublishLivenessMsg(LivenessMsg::SkipRoundCertificate(certificate), _)
            | Effect::RepublishRoundCertificate(certificate, _) => {
                Some(Output::Proof(translate.round_proof(&certificate)))
            }
            Effect::ScheduleTimeout(timeout, _) => start_timer(timeout),
            Effect::CancelTimeout(timeout, _) => timer(timeout).map(Output::CancelTimer),
            Effect::CancelAllTimeouts(_) => Some(Output::CancelAllTimers),
            Effect::GetValue(_, round, ..) => Some(Output::WantsBlock(number(round))),
            Effect::Decide(certificate, ..) => {
                let signatures = certificate.commit_signatures.into_iter();
                let signatures =
                    signatures.map(|by| CommitSig { signer: by.address.0, signature: by.signature }).collect();
                Some(Output::Decided(
                    certificate.value_id,
                    Certificate { round: number(certificate.round), signatures },
                ))
            }
            // A proposal always goes out with its compact body, and the vote book finds evidence itself.
            Effect::StartRound(..)
            | Effect::RestreamProposal(..)
            | Effect::Finalize(..)
            | Effect::CertVerifiedSyncValue(..)
            | Effect::CertRejectedSyncValue(..) => None,
        };
        self.outputs.extend(output);
        Ok(Resume::Continue)
    }
}

fn start_timer(timeout: Timeout) -> Option<Output> {
    timer(timeout).map(|timer| Output::StartTimer(timer, LinearTimeouts::default().duration_for(timeout)))
}

fn blank() -> Signature {
    Signature::try_from(&[0; SIGNATURE_BYTES][..]).expect("it has a signature's length")
}
