//! The blocks that a node precommitted and never saw decided. The lost validators may have.

use neurochain_shared::{Block, Certificate, CertifiedBlock, Domain, Hash, Vote, VoteKind};

use super::RestartRefusal;
use crate::consensus::{Record, Step};
use crate::replica::Recovered;

/// The journal has only the hash of what was signed.
#[derive(Clone, Copy)]
pub(super) struct Precommit {
    pub height: u64,
    pub round: u32,
    domain: Domain,
    content: Hash,
}

impl Precommit {
    pub fn is_for(&self, block: &Block) -> bool {
        self.has_value(Some(block.header.hash()))
    }

    fn has_value(&self, block: Option<Hash>) -> bool {
        let Self { height, round, domain, content } = *self;
        content == Hash::of(&Vote { domain, height, round, kind: VoteKind::Precommit, block }.signing_bytes())
    }
}

/// The node's precommit for a block in the highest round of an undecided height. A quorum prevoted for that block, so
/// no other was decided in an earlier round.
pub(super) fn last_at(Recovered { state, journal, .. }: &Recovered, height: u64) -> Option<Precommit> {
    let precommit = |round, content| Precommit { height, round, domain: state.domain(), content };
    let entries = journal.iter().filter(|entry| entry.height == height && height > state.height());
    let precommits = entries.flat_map(|entry| match &entry.record {
        &Record::Signed { round, step: Step::Precommit, content } => vec![precommit(round, content)],
        Record::Reclaimed(votes) => (votes.iter().filter(|vote| vote.kind == VoteKind::Precommit))
            .map(|vote| precommit(vote.round, Hash::of(&vote.signing_bytes())))
            .collect(),
        _ => Vec::new(),
    });
    precommits.filter(|precommit| !precommit.has_value(None)).max_by_key(|precommit| precommit.round)
}

pub(super) fn block_to_keep(recovered: &Recovered) -> Result<Option<CertifiedBlock>, RestartRefusal> {
    let Some(last) = last_at(recovered, recovered.state.height() + 1) else { return Ok(None) };
    let block = recovered.undecided.iter().find(|block| last.is_for(block));
    let block = block.ok_or(RestartRefusal::LostBody { height: last.height, round: last.round })?;
    Ok(Some(CertifiedBlock { block: block.clone(), certificate: Certificate::new(last.round, []) }))
}
