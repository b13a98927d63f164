//! Whether a restart would undo a block that a node knows, or must assume, to be decided.

use neurochain_shared::Restart;

use super::precommit::last_at;
use crate::replica::Recovered;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("this node has decided block {0}, which the restart would undo")]
    Decided(u64),
    #[error(
        "this node precommitted a block at height {height} in round {round}, which the restart lacks, and the lost \
         validators may have seen it decided"
    )]
    Precommitted { height: u64, round: u32 },
    #[error("this node has signed at height {0}, which is past the restart, and its data is older than that")]
    SignedBeyond(u64),
}

impl Conflict {
    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::Decided(_) => {
                "If no node has started on this restart, make a new one here and have everyone adopt that with \
                 --replace. If the shard already runs on it, set up a new home with a new consensus key"
            }
            Self::Precommitted { .. } => {
                "If no node has started on this restart, make a new one here and have everyone adopt that with \
                 --replace. Only if the shard already runs on it, move data/journal aside and adopt it again"
            }
            Self::SignedBeyond(_) => {
                "If no node has started on this restart, make a new one on a node that has the later blocks. If the \
                 shard already runs on it, set up a new home with a new consensus key"
            }
        }
    }
}

/// A node that is further behind than the restart's blocks has nothing against it.
pub(super) fn find(recovered: &Recovered, restart: &Restart) -> Result<(), Conflict> {
    let (state, height) = (&recovered.state, restart.height());
    let fits = if state.height() >= height {
        state.last_restart(state.shard()).is_some_and(|last| last.height > height || last.hash == restart.hash())
    } else {
        let next = restart.blocks().find(|next| next.block.header.height == state.height() + 1);
        next.is_none_or(|next| next.block.header.parent == state.tip().hash)
    };
    if !fits {
        return Err(Conflict::Decided(state.height()));
    }
    let against_kept = restart.precommitted.as_ref().and_then(|kept| {
        let ours = last_at(recovered, kept.block.header.height)?;
        (ours.round >= kept.certificate.round && !ours.is_for(&kept.block)).then_some(ours)
    });
    match last_at(recovered, height).or(against_kept) {
        Some(ours) => Err(Conflict::Precommitted { height: ours.height, round: ours.round }),
        None => Ok(()),
    }
}
