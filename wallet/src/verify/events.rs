//! A transaction's fate, worked out from proven events alone.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::merkle::Proven;
use neurochain_shared::{
    Action, Amount, CertifiedHeader, DecodeError, Event, Genesis, Hash, IncludedTransaction, Intent, Output,
    OutputStatus, SetHistory, StatusReader, decode,
};

use super::ProofError;
use crate::intent;

/// Some of one block's events.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct ProvenBlock {
    pub certified: CertifiedHeader,
    pub events: Vec<Proven<Event>>,
}

impl TryFrom<&pb::ProvenEvents> for ProvenBlock {
    type Error = DecodeError;

    fn try_from(message: &pb::ProvenEvents) -> Result<Self, DecodeError> {
        let events = message.events.iter().map(|event| decode(event)).collect::<Result<_, _>>()?;
        Ok(Self { certified: decode(&message.certified_header)?, events })
    }
}

/// How far the blocks prove a transaction to have come. `None` if they are true, but the one that included it is
/// not among them.
pub(crate) fn read_blocks(
    id: Hash,
    blocks: &[ProvenBlock],
    sets: &SetHistory,
) -> Result<Option<IncludedTransaction>, ProofError> {
    let mut events = BTreeMap::new();
    for ProvenBlock { certified, events: proven } in blocks {
        sets.verify(certified)?;
        for event in proven {
            event.verify(&certified.header.events_root)?;
            events.insert((certified.header.height, event.index), &event.leaf);
        }
    }
    let mut reader = StatusReader::default();
    events.into_iter().for_each(|((height, _), event)| reader.read(height, event));
    Ok(reader.get(id))
}

/// Whether no output was left out, for a reader who does not have the transaction: either the outputs
/// give its id again, or its fee could not have paid for one more.
pub(crate) fn is_whole(proven: &IncludedTransaction, genesis: &Genesis) -> bool {
    let IncludedTransaction { status, sender, nonce } = proven;
    let output = |output: &OutputStatus| Output { to: output.to, amount: output.amount, memo: output.memo.clone() };
    let cheapest = intent(genesis, *sender, *nonce, Action::Pay(status.outputs.iter().map(output).collect()));
    let with_one_more: Amount = cheapest.fee + genesis.spec().parameters.fee_per_output;
    status.fee < with_one_more || Intent { fee: status.fee, ..cheapest }.id() == status.id
}
