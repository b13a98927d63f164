//! Checking a block by running it, and committing it.

use std::sync::Arc;

use neurochain_shared::{
    Block, Event, Header, PublicKey, SetId, ShardId, SignedVote, Transaction, VerifiedCertificate,
};

use crate::draft::Draft;
use crate::verified::Signed;
use crate::{BlockBuilder, BlockError, Change, Key, State, Tip, Value, Verifications};

/// A valid block that has run. The state tree is hashed only if it commits.
pub struct Executed {
    pub(crate) block: Block,
    pub(crate) parent: State,
    pub(crate) draft: Draft,
}

/// All that a decided block did.
pub struct Committed {
    pub block: Block,
    pub parent: State,
    pub state: State,
    pub events: Vec<Event>,
    /// In key order.
    pub changes: Vec<Change>,
    pub new_keys: Vec<PublicKey>,
}

/// Runs `block` on `parent` and requires the very header that this gives.
pub fn execute(parent: &State, block: &Block) -> Result<Executed, BlockError> {
    run(parent, block, |_| Signed::Unchecked, |_| Vec::new(), |_, _| false)
}

/// As [`execute`], without verifying again what `known` has proof of.
pub fn execute_with(parent: &State, block: &Block, known: &impl Verifications) -> Result<Executed, BlockError> {
    let signed = |transaction: &Transaction| known.signature(transaction).map_or(Signed::Unchecked, Signed::Verified);
    run(parent, block, signed, |source| known.certificates(source), |set, signed| known.has_vote(set, signed))
}

/// Runs a block from the node's own log. Its transactions and precommits were verified before it was logged.
pub fn replay(parent: &State, block: &Block) -> Result<Executed, BlockError> {
    run(parent, block, |_| Signed::Stored, |_| Vec::new(), |_, _| true)
}

fn run(
    parent: &State,
    block: &Block,
    signed: impl Fn(&Transaction) -> Signed,
    certificates: impl Fn(ShardId) -> Vec<VerifiedCertificate>,
    has_vote: impl Fn(SetId, &SignedVote) -> bool,
) -> Result<Executed, BlockError> {
    let Block { header, body } = block;
    if body.root() != header.tx_root {
        return Err(BlockError::WrongBody);
    }
    first_wrong([
        ("shard", header.shard == parent.shard()),
        ("height", header.height == parent.height() + 1),
        ("parent", header.parent == parent.tip().hash),
    ])?;
    if header.prev_state_root != parent.root() {
        return Err(BlockError::StateDivergence { ours: parent.root(), theirs: header.prev_state_root });
    }

    let executed = match &body.restart {
        Some(set) => parent.run_restart(header, set)?,
        None => {
            let mut builder = BlockBuilder::new_knowing(parent, header.round, body.last_commit.clone(), has_vote)?;
            body.notes.iter().try_for_each(|note| builder.add_note(note.clone()))?;
            for delivery in &body.deliveries {
                builder.run_delivery(delivery.clone(), &certificates(delivery.source))?;
            }
            body.evidence.iter().try_for_each(|evidence| builder.add_evidence(evidence.clone()))?;
            for transaction in &body.transactions {
                let refused = |rejection| BlockError::Transaction { id: transaction.id(), rejection };
                builder.run_transaction(transaction, signed(transaction)).map_err(refused)?;
            }
            builder.finish_with_root(header.time_ms, header.tx_root)
        }
    };

    let ours: &Header = &executed.block.header;
    first_wrong([
        ("proposer", header.proposer == ours.proposer),
        ("time", header.time_ms == ours.time_ms),
        ("outbox_root", header.outbox_root == ours.outbox_root),
        ("events_root", header.events_root == ours.events_root),
        ("validator set", header == ours),
    ])?;
    Ok(executed)
}

fn first_wrong<const N: usize>(fields: [(&'static str, bool); N]) -> Result<(), BlockError> {
    fields.into_iter().find(|(_, right)| !right).map_or(Ok(()), |(field, _)| Err(BlockError::Header(field)))
}

impl Executed {
    pub fn block(&self) -> &Block {
        &self.block
    }

    pub fn events(&self) -> &[Event] {
        &self.draft.events
    }

    /// # Panics
    /// If the block made or lost a coin. That is a bug in the rules, and nothing may build on it.
    pub fn commit(self) -> Committed {
        let Self { block, parent, mut draft } = self;
        let Header { shard, height, time_ms, .. } = block.header;
        let tip = Value::Tip(Arc::new(Tip { height, hash: block.header.hash(), time_ms }));
        if block.body.restart.is_some() {
            draft.put(Key::Restart(shard), tip.clone());
        }
        draft.put(Key::Tip, tip);

        let Draft { mut state, mut touched, events, new_keys, .. } = draft;
        touched.sort_unstable();
        touched.dedup();
        let changes: Vec<Change> = touched.into_iter().map(|key| (key, state.entry(key))).collect();

        let booked = |value: Option<&Value>| value.map_or(0, Value::booked);
        let surplus: i128 =
            changes.iter().map(|(key, new)| booked(new.as_ref()) - booked(parent.entry(*key).as_ref())).sum();
        assert_eq!(surplus, 0, "block {height} leaves the books of shard {shard} off by {surplus} uNRO");

        state.seal(&changes, &new_keys);
        Committed { block, parent, state, events, changes, new_keys }
    }
}
