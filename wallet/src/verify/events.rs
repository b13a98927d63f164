//! A transaction's fate, worked out from proven events alone.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::merkle::Proven;
use neurochain_shared::{
    Action, Amount, CertifiedHeader, DecodeError, Event, Genesis, Hash, Header, IncludedTransaction, Intent, Output,
    OutputStatus, ProtocolVersion, SetHistory, StatusReader, TransactionStatus, decode,
};

use super::ProofError;
use crate::intent;

/// Blocks that one certificate vouches for: each header is the certified one, or is known to be its ancestor.
pub(crate) struct EventProof {
    pub certified: CertifiedHeader,
    pub blocks: Vec<BlockEvents>,
}

/// Some of one block's events.
pub(crate) struct BlockEvents {
    pub header: Header,
    pub events: Vec<Proven<Event>>,
}

/// Some of one block's events under its own certificate, as nodes and receipts give them.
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

impl From<ProvenBlock> for EventProof {
    fn from(ProvenBlock { certified, events }: ProvenBlock) -> Self {
        Self { blocks: vec![BlockEvents { header: certified.header.clone(), events }], certified }
    }
}

impl EventProof {
    /// `None` if it needs a link.
    pub fn as_block(&self) -> Option<ProvenBlock> {
        let [BlockEvents { header, events }] = self.blocks.as_slice() else { return None };
        (*header == self.certified.header)
            .then(|| ProvenBlock { certified: self.certified.clone(), events: events.clone() })
    }
}

/// How far the proofs show a transaction to have come. `None` if they are true, but the block that included it is
/// not among them.
pub(crate) fn read_proofs(
    id: Hash,
    proofs: &[EventProof],
    sets: &SetHistory,
) -> Result<Option<IncludedTransaction>, ProofError> {
    let mut events = BTreeMap::new();
    for EventProof { certified, blocks } in proofs {
        sets.verify(certified)?;
        for BlockEvents { header, events: proven } in blocks {
            // A set's word counts only for its own heights, also by way of a link.
            (header.set == certified.header.set).then_some(()).ok_or(ProofError::Link)?;
            sets.check_office(header)?;
            for event in proven {
                event.verify(&header.events_root)?;
                events.insert((header.height, event.index), &event.leaf);
            }
        }
    }
    let mut reader = StatusReader::default();
    events.into_iter().for_each(|((height, _), event)| reader.read(height, event));
    Ok(reader.get(id))
}

/// Whether no output was left out, for a reader who does not have the transaction. `proven` is what
/// [`read_proofs`] made of the proofs.
pub(crate) fn is_whole(proven: &IncludedTransaction, proofs: &[EventProof], genesis: &Genesis) -> bool {
    let mut blocks = proofs.iter().flat_map(|proof| &proof.blocks);
    blocks.any(|block| block.ends_outputs_of(&proven.status)) || is_whole_by_fee_or_id(proven, genesis)
}

impl BlockEvents {
    /// A transaction's outputs follow its `Included` with no gap. So if any is left out, the place after those
    /// that are shown holds an output too.
    fn ends_outputs_of(&self, status: &TransactionStatus) -> bool {
        let is_start =
            |event: &Event| matches!(event, Event::Included { transaction, .. } if *transaction == status.id);
        let Some(start) = self.events.iter().find(|event| is_start(&event.leaf)) else { return false };
        let end = start.index as usize + 1 + status.outputs.len();
        end == self.header.events_root.leaves as usize
            || self
                .events
                .iter()
                .any(|event| event.index as usize == end && !event.leaf.records_inclusion_of(status.id))
    }
}

/// For the nodes and receipts of release 0.1.0, which lack the event after the outputs: either the outputs give
/// the id again, or the fee could not have paid for one more.
fn is_whole_by_fee_or_id(proven: &IncludedTransaction, genesis: &Genesis) -> bool {
    let IncludedTransaction { status, sender, nonce } = proven;
    let output = |output: &OutputStatus| Output { to: output.to, amount: output.amount, memo: output.memo.clone() };
    let cheapest = intent(genesis, *sender, *nonce, Action::Pay(status.outputs.iter().map(output).collect()));
    let with_one_more: Amount = cheapest.fee + genesis.spec().parameters.fee_per_output;
    // Only there can no vote take a fee below the genesis's.
    let has_floor = genesis.protocol().version == ProtocolVersion::V1;
    has_floor && status.fee < with_one_more || Intent { fee: status.fee, ..cheapest }.id() == status.id
}

#[cfg(test)]
mod tests {
    use neurochain_shared::Parameters;
    use neurochain_shared::merkle::Tree;
    use neurochain_testkit::fixture::Fixture;

    use super::*;

    /// Which selections of the block's events pass for the whole of a payment with two outputs, an expiry and a fee
    /// that would pay for more. Each selection is a mask over the events' indexes.
    fn whole_selections(fees_to_proposer: u64) -> Vec<u32> {
        let rules = |rules: &mut Parameters| rules.fee_proposer_bps = fees_to_proposer;
        let fixture = Fixture::builder().shards(1).validators(1).parameters(rules).build();
        let (mut chain, payer) = (fixture.chain(0), fixture.user(0, 0));
        let action = Action::Pay(vec![Output::new(fixture.user(0, 1).address, Amount(5)); 2]);
        let cheapest = intent(&fixture.genesis, payer.address, 0, action);
        let payment = Intent { fee: Amount(9_000), last_valid_height: Some(9), ..cheapest };
        let payment = payment.sign(&payer.key, fixture.network().scheme).unwrap();
        let events = chain.include(std::slice::from_ref(&payment)).unwrap().events;
        let (tree, sets) = (Tree::of(&events), SetHistory::new(&fixture.genesis, 0).unwrap());
        let passes = |mask: &u32| {
            let shown = events.iter().enumerate().filter(|(index, _)| mask >> index & 1 == 1);
            let events = shown.map(|(index, event)| tree.prove(index, event.clone())).collect();
            let blocks = [ProvenBlock { certified: chain.tip().unwrap().clone(), events }.into()];
            let proven = read_proofs(payment.id(), &blocks, &sets).unwrap();
            proven.is_some_and(|proven| is_whole(&proven, &blocks, &fixture.genesis))
        };
        (0..1 << events.len()).filter(passes).collect()
    }

    #[test]
    fn only_all_outputs_with_the_next_event_or_the_end_of_the_block_are_whole() {
        assert_eq!(whole_selections(4_000), [0b1111], "the proposer's reward comes next");
        assert_eq!(whole_selections(0), [0b111], "nothing comes next");
    }
}
