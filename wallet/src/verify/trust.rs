//! One shard's set history, which every node may extend and none can bend.

use std::sync::{Mutex, MutexGuard};

use neurochain_proto as pb;
use neurochain_shared::{Genesis, SetChange, SetHistory, ShardId, decode};

use super::ProofError;
use super::links::Ancestors;
use crate::endpoints::{Node, answer};
use crate::error::Fault;

pub(crate) struct Trust {
    sets: Mutex<SetHistory>,
    /// What led to each set, for receipts. Change `n` retires set `n`.
    changes: Mutex<Vec<SetChange>>,
    pub ancestors: Ancestors,
}

impl Trust {
    pub fn new(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        Some(Self {
            sets: SetHistory::new(genesis, shard)?.into(),
            changes: Mutex::default(),
            ancestors: Ancestors::default(),
        })
    }

    pub fn sets(&self) -> MutexGuard<'_, SetHistory> {
        self.sets.lock().expect("nothing panics while it holds the sets")
    }

    pub fn changes(&self) -> MutexGuard<'_, Vec<SetChange>> {
        self.changes.lock().expect("nothing panics while it holds the changes")
    }

    /// Follows every set change that the node has.
    pub async fn catch_up(&self, node: &Node) -> Result<(), Fault> {
        loop {
            let trusted_set = self.sets().newest();
            let response = answer(node.grpc().get_set_changes(pb::GetSetChangesRequest { trusted_set })).await?;
            let mut sets = self.sets();
            for change in &response.set_changes {
                let change = decode(change)?;
                if sets.follow(&change).map_err(ProofError::from)? {
                    self.changes().push(change);
                }
            }
            if sets.newest() == trusted_set {
                return Ok(());
            }
        }
    }
}
