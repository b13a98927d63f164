//! A transaction's fate, worked out from proven events alone.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::merkle::Proven;
use neurochain_shared::{
    Action, Address, Amount, CertifiedHeader, DecodeError, Event, Genesis, Hash, Intent, Output, OutputStatus,
    TransactionStatus, TransferState, decode,
};
use serde::Serialize;

use super::ProofError;
use super::sets::SetHistory;
use crate::intent;

/// Some of one block's events.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct ProvenBlock {
    pub certified: CertifiedHeader,
    pub events: Vec<Proven<Event>>,
}

/// A transaction that is proven to be in a block, and to have come at least this far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProvenTransaction {
    #[serde(flatten)]
    pub status: TransactionStatus,
    pub sender: Address,
    pub nonce: u64,
}

impl TryFrom<&pb::ProvenEvents> for ProvenBlock {
    type Error = DecodeError;

    fn try_from(message: &pb::ProvenEvents) -> Result<Self, DecodeError> {
        let events = message.events.iter().map(|event| decode(event)).collect::<Result<_, _>>()?;
        Ok(Self { certified: decode(&message.certified_header)?, events })
    }
}

impl ProvenTransaction {
    /// `None` if the blocks are true, but the one that included the transaction is not among them.
    pub(crate) fn from_blocks(id: Hash, blocks: &[ProvenBlock], sets: &SetHistory) -> Result<Option<Self>, ProofError> {
        let mut events = BTreeMap::new();
        for ProvenBlock { certified, events: proven } in blocks {
            sets.verify(certified)?;
            for event in proven {
                event.verify(&certified.header.events_root)?;
                events.insert((certified.header.height, event.index), &event.leaf);
            }
        }
        Ok(Self::from_events(id, events.into_iter().map(|((height, _), event)| (height, event))))
    }

    /// Takes events in the chain's order.
    fn from_events<'a>(id: Hash, events: impl Iterator<Item = (u64, &'a Event)>) -> Option<Self> {
        let mut included = None;
        let mut outputs = Vec::new();
        let mut packets = BTreeMap::<_, Vec<usize>>::new();
        for (height, event) in events {
            let (packet, state) = match *event {
                Event::Included { transaction, sender, nonce, fee } if transaction == id => {
                    included = Some((height, sender, nonce, fee));
                    continue;
                }
                Event::Paid(ref transfer)
                | Event::Bounced { ref transfer, .. }
                | Event::Locked { ref transfer, .. }
                    if transfer.transaction == id =>
                {
                    if let Event::Locked { counterparty, sequence, .. } = *event {
                        packets.entry((counterparty, sequence)).or_default().push(outputs.len());
                    }
                    outputs.extend(OutputStatus::when_included(event, height));
                    continue;
                }
                // A verdict covers all the locks of its packet.
                Event::Refunded { counterparty, sequence, .. } => ((counterparty, sequence), TransferState::Refunded),
                Event::Committed { counterparty, sequence } => ((counterparty, sequence), TransferState::Committed),
                Event::Delivered { counterparty, sequence } => ((counterparty, sequence), TransferState::Credited),
                _ => continue,
            };
            for &position in packets.get(&packet).into_iter().flatten() {
                match state {
                    TransferState::Credited => outputs[position].state = state,
                    _ => outputs[position].settle(state, height),
                }
            }
        }
        let (height, sender, nonce, fee) = included?;
        Some(Self { status: TransactionStatus::included(id, height, fee, outputs), sender, nonce })
    }

    /// Whether no output was left out, for a reader who does not have the transaction: either the outputs
    /// give its id again, or its fee could not have paid for one more.
    pub(crate) fn is_whole(&self, genesis: &Genesis) -> bool {
        let output = |output: &OutputStatus| Output { to: output.to, amount: output.amount, memo: output.memo.clone() };
        let action = Action::Pay(self.status.outputs.iter().map(output).collect());
        let cheapest = intent(genesis, self.sender, self.nonce, action);
        let with_one_more: Amount = cheapest.fee + genesis.spec().parameters.fee_per_output;
        self.status.fee < with_one_more || Intent { fee: self.status.fee, ..cheapest }.id() == self.status.id
    }
}
