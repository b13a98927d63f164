//! Running a block's parts in their fixed order. Proposing and checking share this one path.

use neurochain_shared::limits::{
    MAX_DELIVERIES_PER_BLOCK, MAX_EVIDENCE_PER_BLOCK, MAX_NOTES_PER_BLOCK, TRANSACTION_ROOM_BYTES,
};
use neurochain_shared::merkle::{Hashed, Root, Tree};
use neurochain_shared::{
    Block, Body, Certificate, Delivery, Evidence, Header, SetId, SignedNote, SignedVote, Transaction,
    VerifiedCertificate,
};

use crate::draft::Draft;
use crate::verified::Signed;
use crate::{BlockError, Executed, Outbox, State, Survivor, TransactionError, VerifiedDelivery, VerifiedTransaction};

/// In a large state each changed account costs every node a read and a page in memory, and a block has room for
/// over 100,000 outputs. This is no rule: a block with more is valid.
pub const PROPOSED_CHANGES: usize = 10_000;

/// Takes ready notes, then deliveries, then evidence, then transactions. A part that it refuses changes nothing.
pub struct BlockBuilder {
    parent: State,
    draft: Draft,
    round: u32,
    body: Body,
    delivery_bytes: usize,
    transaction_bytes: usize,
    /// The entries on disk that deliveries and evidence have changed.
    changed_earlier: usize,
}

impl BlockBuilder {
    /// Starts the next block as the proposer of `round` would. `last_commit` must certify the
    /// parent's last block, and be `None` unless [`State::tip_has_certificate`].
    pub fn new(parent: &State, round: u32, last_commit: Option<Hashed<Certificate>>) -> Result<Self, BlockError> {
        Self::new_knowing(parent, round, last_commit, |_, _| false)
    }

    /// As [`Self::new`], given [`crate::Verifications::has_vote`].
    pub fn new_knowing(
        parent: &State,
        round: u32,
        last_commit: Option<Hashed<Certificate>>,
        has_vote: impl Fn(SetId, &SignedVote) -> bool,
    ) -> Result<Self, BlockError> {
        let (tip, set) = (parent.tip(), parent.previous_set());
        if last_commit.is_some() != parent.tip_has_certificate() {
            return Err(BlockError::MisplacedLastCommit);
        }
        if let Some(certificate) = &last_commit {
            let is_verified = |signed: &SignedVote| has_vote(set.id(), signed);
            certificate.verify_unless(
                parent.domain(),
                tip.height,
                tip.hash,
                set,
                parent.network().scheme,
                is_verified,
            )?;
        }
        let signers = last_commit.as_ref().map(|commit| commit.signatures.iter().map(|by| by.signer).collect());
        let mut builder = Self::start(parent, round, Body { last_commit, ..Body::default() })?;
        builder.draft.signers = signers;
        builder.draft.record_participation();
        Ok(builder)
    }

    /// The block that hands the shard to `survivors`. The same state and survivors always give the same one.
    pub(crate) fn restart(parent: &State, survivors: &[Survivor]) -> Result<Executed, BlockError> {
        let mut builder = Self::start(parent, 0, Body::default())?;
        builder.body.restart = Some(builder.draft.begin_restart(survivors)?);
        Ok(builder.finish(0))
    }

    fn start(parent: &State, round: u32, body: Body) -> Result<Self, BlockError> {
        parent.require_known_version()?;
        let draft = Draft::new(parent, parent.set().proposer(parent.height() + 1, round).address);
        Ok(Self {
            parent: parent.clone(),
            draft,
            round,
            body,
            delivery_bytes: 0,
            transaction_bytes: 0,
            changed_earlier: 0,
        })
    }

    /// The entries as the parts so far have left them. Its root is still the parent's.
    pub fn state(&self) -> &State {
        &self.draft.state
    }

    pub fn add_note(&mut self, note: Hashed<SignedNote>) -> Result<(), BlockError> {
        let Body { notes, deliveries, evidence, transactions, .. } = &self.body;
        assert!(deliveries.is_empty() && evidence.is_empty() && transactions.is_empty(), "notes run first");
        if notes.len() >= MAX_NOTES_PER_BLOCK {
            return Err(BlockError::TooLarge("ready notes"));
        }
        self.draft.state.check_note(&note)?;
        self.draft.record_note(&note.note);
        self.body.notes.push(note);
        Ok(())
    }

    pub fn add_delivery(&mut self, delivery: Hashed<Delivery>) -> Result<(), BlockError> {
        self.run_delivery(delivery, &[])
    }

    pub fn add_verified_delivery(&mut self, verified: &VerifiedDelivery) -> Result<(), BlockError> {
        self.run_delivery(verified.delivery().clone(), verified.certificates())
    }

    pub(crate) fn run_delivery(
        &mut self,
        delivery: Hashed<Delivery>,
        known: &[VerifiedCertificate],
    ) -> Result<(), BlockError> {
        assert!(self.body.evidence.is_empty() && self.body.transactions.is_empty(), "deliveries run before evidence");
        let room = self.parent.network().limits().delivery_room_bytes;
        if self.delivery_bytes + delivery.size() > room || self.body.deliveries.len() >= MAX_DELIVERIES_PER_BLOCK {
            return Err(BlockError::TooLarge("deliveries"));
        }
        self.draft.deliver(&delivery, known)?;
        self.delivery_bytes += delivery.size();
        self.body.deliveries.push(delivery);
        Ok(())
    }

    /// The proposer is the reporter.
    pub fn add_evidence(&mut self, evidence: Hashed<Evidence>) -> Result<(), BlockError> {
        assert!(self.body.transactions.is_empty(), "evidence runs before transactions");
        if self.body.evidence.len() >= MAX_EVIDENCE_PER_BLOCK {
            return Err(BlockError::TooLarge("evidence"));
        }
        self.draft.state.check_evidence(&evidence)?;
        self.draft.slash(&evidence, self.draft.proposer);
        self.body.evidence.push(evidence);
        Ok(())
    }

    pub fn add_transaction(&mut self, transaction: &Transaction) -> Result<(), TransactionError> {
        self.run_transaction(transaction, Signed::Unchecked)
    }

    /// For a proposer, which also has no room once its transactions have changed [`PROPOSED_CHANGES`] entries on disk.
    pub fn add_verified_transaction(&mut self, verified: &VerifiedTransaction) -> Result<(), TransactionError> {
        let changed = self.draft.state.unsealed.len();
        // Or another shard could shut out every transaction with dust.
        if self.body.transactions.is_empty() {
            self.changed_earlier = changed;
        }
        if changed - self.changed_earlier >= PROPOSED_CHANGES {
            return Err(TransactionError::NoRoom);
        }
        self.run_transaction(verified, Signed::Verified(verified.signature()))
    }

    pub(crate) fn run_transaction(
        &mut self,
        transaction: &Transaction,
        signed: Signed,
    ) -> Result<(), TransactionError> {
        if self.transaction_bytes + transaction.size() > TRANSACTION_ROOM_BYTES {
            return Err(TransactionError::NoRoom);
        }
        self.draft.apply(transaction, signed)?;
        self.transaction_bytes += transaction.size();
        self.body.transactions.push(transaction.clone());
        Ok(())
    }

    /// Runs the end of the block and writes its header. A time that would not grow is raised.
    pub fn finish(self, time_ms: u64) -> Executed {
        let tx_root = self.body.root();
        self.finish_with_root(time_ms, tx_root)
    }

    /// For a caller that has already hashed the very body that it has run.
    pub(crate) fn finish_with_root(self, time_ms: u64, tx_root: Root) -> Executed {
        let Self { parent, mut draft, round, body, .. } = self;
        let time_ms = time_ms.max(parent.tip().time_ms.saturating_add(1));
        draft.split_fees();
        draft.refund_expired();
        draft.emit_packets();
        draft.settle_due();
        draft.release_delegations();
        draft.record_attendance();
        draft.end_block(body.restart.as_ref());
        // A restart may have lost blocks whose grants a counterparty has seen.
        draft.refill_buckets(body.restart.is_none().then_some(time_ms));
        draft.advance_version();
        let header = Header {
            shard: parent.shard(),
            height: draft.height,
            round,
            proposer: draft.proposer,
            time_ms,
            parent: parent.tip().hash,
            tx_root,
            prev_state_root: parent.root(),
            outbox_root: Outbox::of(&draft.state).root(),
            events_root: Tree::of(&draft.events).root(),
            set: parent.set().id(),
            next_set: draft.state.set().id(),
        };
        Executed { block: Block { header, body }, parent, draft }
    }
}
