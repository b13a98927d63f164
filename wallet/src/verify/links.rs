//! Blocks whose own certificates are pruned. Each header names its parent, so a later certificate vouches for them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_proto as pb;
use neurochain_shared::limits::HEADERS_PER_PAGE;
use neurochain_shared::merkle::Proven;
use neurochain_shared::{CertifiedHeader, DecodeError, Event, Hash, Header, decode};

use super::ProofError;
use super::events::{BlockEvents, EventProof};
use crate::endpoints::{Node, answer};
use crate::error::Fault;

/// Events by height, with a certified header that is no earlier than any of them.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct LinkedEvents {
    pub certified: CertifiedHeader,
    blocks: BTreeMap<u64, Vec<Proven<Event>>>,
}

/// As a receipt holds them: with every header from below the certified one down to the first block's.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct LinkedProof {
    pub events: LinkedEvents,
    headers: Vec<Header>,
}

/// Headers that were found far below a certified one, by its hash and their height. Blocks that release 0.1.0
/// pruned can lie very far below, and a list asks about many of them.
#[derive(Default)]
pub(crate) struct Ancestors(Mutex<BTreeMap<(Hash, u64), Header>>);

impl TryFrom<&pb::LinkedEvents> for LinkedEvents {
    type Error = DecodeError;

    fn try_from(message: &pb::LinkedEvents) -> Result<Self, DecodeError> {
        let block = |block: &pb::BlockEvents| {
            Ok((block.height, block.events.iter().map(|event| decode(event)).collect::<Result<_, _>>()?))
        };
        let blocks = message.blocks.iter().map(block).collect::<Result<_, DecodeError>>()?;
        Ok(Self { certified: decode(&message.certified_header)?, blocks })
    }
}

impl Ancestors {
    /// Finds the blocks' headers. The certified one must hold, or a node could feed us headers without end.
    /// `None` if the node lacks some, as when it has skipped them with a snapshot.
    pub async fn link(&self, node: &Node, linked: LinkedEvents) -> Result<Option<EventProof>, Fault> {
        let LinkedEvents { certified, blocks: by_height } = linked;
        let (top, mut header, mut blocks) = (certified.header.hash(), certified.header.clone(), Vec::new());
        for (height, events) in by_height.into_iter().rev() {
            loop {
                header = self.lowest_known(top, height, header);
                if header.height <= height {
                    break;
                }
                let Some(mut page) = ancestors(node, &header, height).await? else { return Ok(None) };
                header = page.pop().unwrap_or(header);
                if header.height > height {
                    self.known().insert((top, header.height), header.clone());
                }
            }
            (header.height == height).then_some(()).ok_or(ProofError::Link)?;
            blocks.push(BlockEvents { header: header.clone(), events });
        }
        Ok(Some(EventProof { certified, blocks }))
    }

    fn lowest_known(&self, top: Hash, height: u64, reached: Header) -> Header {
        let known = self.known();
        let lowest = known.range((top, height)..=(top, u64::MAX)).next().map(|(_, header)| header);
        lowest.filter(|lowest| lowest.height < reached.height).cloned().unwrap_or(reached)
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<(Hash, u64), Header>> {
        self.0.lock().expect("nothing panics while it holds the headers")
    }
}

/// One page of the headers below `child`, newest first and none below `lowest`. `None` if the node lacks any.
async fn ancestors(node: &Node, child: &Header, lowest: u64) -> Result<Option<Vec<Header>>, Fault> {
    let first_height = lowest.max(child.height.saturating_sub(HEADERS_PER_PAGE as u64));
    let request = pb::GetHeadersRequest { first_height, last_height: child.height - 1, certify: false };
    let page = answer(node.grpc().get_headers(request)).await?.headers;
    let page: Vec<Header> = page.iter().map(|header| decode(header)).collect::<Result<_, _>>()?;
    check_descent(child, &page)?;
    Ok((page.len() as u64 == child.height - first_height).then_some(page))
}

fn check_descent(child: &Header, ancestors: &[Header]) -> Result<(), ProofError> {
    let mut pairs = std::iter::once(child).chain(ancestors).zip(ancestors);
    let descends = pairs
        .all(|(child, parent)| child.parent == parent.hash() && child.height.checked_sub(1) == Some(parent.height));
    descends.then_some(()).ok_or(ProofError::Link)
}

impl LinkedProof {
    pub async fn fetch(node: Node, proof: &EventProof) -> Result<Self, Fault> {
        let blocks: BTreeMap<_, _> = proof.blocks.iter().map(|it| (it.header.height, it.events.clone())).collect();
        let (lowest, mut headers) = (blocks.keys().next().copied().unwrap_or(u64::MAX), Vec::new());
        while let child = headers.last().unwrap_or(&proof.certified.header)
            && child.height > lowest
        {
            let page = ancestors(&node, child, lowest).await?;
            headers.extend(page.ok_or(Fault::Unproven)?);
        }
        Ok(Self { events: LinkedEvents { certified: proof.certified.clone(), blocks }, headers })
    }

    pub fn link(&self) -> Result<EventProof, ProofError> {
        let LinkedEvents { certified, blocks } = self.events.clone();
        check_descent(&certified.header, &self.headers)?;
        let block = |(height, events)| {
            let header = match certified.header.height.checked_sub(height)? {
                0 => &certified.header,
                depth => self.headers.get(depth as usize - 1)?,
            };
            Some(BlockEvents { header: header.clone(), events })
        };
        let blocks = blocks.into_iter().map(block).collect::<Option<_>>().ok_or(ProofError::Link)?;
        Ok(EventProof { certified, blocks })
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::merkle::Tree;
    use neurochain_shared::{Action, Amount, SetChange, SetHistory};
    use neurochain_testkit::fixture::Fixture;

    use super::*;
    use crate::verify::events::read_proofs;

    /// A payment in block 1, under the certificate of block `top`. Set 0 hands over in block 4.
    fn check(top: usize, alter: impl FnOnce(&mut LinkedProof)) -> Result<bool, ProofError> {
        let fixture = Fixture::builder().shards(1).validators(1).parameters(|rules| rules.epoch_blocks = 4).build();
        let (mut chain, mut sets) = (fixture.chain(0), SetHistory::new(&fixture.genesis, 0).unwrap());
        let payment = fixture.user(0, 0).pay(chain.state(), fixture.user(0, 1).address, Amount(5));
        let stake = fixture.validators(0)[0].owner.act(chain.state(), Action::Stake(Amount(1)));
        let events = chain.include(&[payment.clone(), stake]).unwrap().events;
        let mut certified = vec![chain.tip().unwrap().clone()];
        while certified.len() < top {
            chain.include(&[]).unwrap();
            certified.extend(chain.tip().cloned());
            if let Some(handover) = chain.tip().filter(|tip| tip.header.changes_set()) {
                sets.follow(&SetChange { certified: handover.clone(), next: chain.state().set().clone() })?;
            }
        }
        let tree = Tree::of(&events);
        let proven = events.into_iter().enumerate().map(|(index, event)| tree.prove(index, event)).collect();
        let events = LinkedEvents { certified: certified.pop().unwrap(), blocks: BTreeMap::from([(1, proven)]) };
        let mut proof = LinkedProof { events, headers: certified.into_iter().rev().map(|it| it.header).collect() };
        alter(&mut proof);
        Ok(read_proofs(payment.id(), &[proof.link()?], &sets)?.is_some())
    }

    #[test]
    fn only_an_unbroken_descent_from_the_blocks_own_set_proves_it() {
        assert_eq!([1, 3, 4].map(|top| check(top, |_| {})), [Ok(true), Ok(true), Ok(true)]);
        assert_eq!(check(5, |_| {}), Err(ProofError::Link), "a later set signed it");
        let breaks: [fn(&mut LinkedProof); 5] = [
            |proof| proof.headers[2].events_root.leaves += 1,
            |proof| proof.headers[1].time_ms += 1,
            |proof| proof.headers.retain(|header| header.height != 2),
            |proof| proof.headers.truncate(2),
            |proof| drop(proof.events.blocks.insert(5, Vec::new())),
        ];
        breaks.into_iter().for_each(|alter| assert_eq!(check(4, alter), Err(ProofError::Link)));
        let unsigned = check(4, |proof| proof.events.certified.header.time_ms += 1);
        assert!(matches!(unsigned, Err(ProofError::Header(_))));
        let moved = check(4, |proof| proof.events.blocks = BTreeMap::from([(2, proof.events.blocks[&1].clone())]));
        assert!(matches!(moved, Err(ProofError::Event(_))));
    }
}
