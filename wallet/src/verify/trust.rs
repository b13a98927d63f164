//! One shard's set history, which every node may extend and none can bend.

use std::sync::{Mutex, MutexGuard};

use neurochain_proto as pb;
use neurochain_shared::{Genesis, ShardId, decode};

use super::sets::SetHistory;
use crate::endpoints::{Node, answer};
use crate::error::Fault;

pub(crate) struct Trust(Mutex<SetHistory>);

impl Trust {
    pub fn new(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        SetHistory::new(genesis, shard).map(Mutex::new).map(Self)
    }

    pub fn sets(&self) -> MutexGuard<'_, SetHistory> {
        self.0.lock().expect("nothing panics while it holds the sets")
    }

    /// Follows every set change that the node has.
    pub async fn catch_up(&self, node: &Node) -> Result<(), Fault> {
        loop {
            let trusted_set = self.sets().newest();
            let response = answer(node.grpc().get_set_changes(pb::GetSetChangesRequest { trusted_set })).await?;
            let mut sets = self.sets();
            for change in &response.set_changes {
                sets.follow(decode(change)?)?;
            }
            if sets.newest() == trusted_set {
                return Ok(());
            }
        }
    }
}
