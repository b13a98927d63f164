//! How near to their refund the locks of a route come.

use std::collections::VecDeque;

use neurochain_shared::limits::MAX_BACKLOG_PACKETS;

use super::Report;
use super::view::View;

pub(super) struct Deadlines {
    timeout_blocks: u64,
    /// The sequence and the deadline height of packets with locks, oldest first.
    open: VecDeque<(u64, u64)>,
}

impl Deadlines {
    pub fn new(timeout_blocks: u64) -> Self {
        Self { timeout_blocks, open: VecDeque::new() }
    }

    /// A packet does not name its height, so that is known only if it is new in the block after `earlier`.
    pub fn observe(&mut self, earlier: &View, view: &View, sent_before: u64) -> Vec<Report> {
        let is_next_block = earlier.height.checked_add(1) == Some(view.height) && !earlier.truncated;
        let last = view.delivery.as_ref().and_then(|delivery| delivery.packets().next_back());
        if let Some(packet) = last.filter(|packet| packet.sequence > sent_before && !packet.locks.is_empty())
            && is_next_block
            && (self.open.len() as u64) < MAX_BACKLOG_PACKETS
        {
            self.open.push_back((packet.sequence, view.height.saturating_add(self.timeout_blocks)));
        }
        let acknowledged = self.open.partition_point(|(sequence, _)| *sequence <= view.position.acknowledged);
        let known = self.open.drain(..acknowledged).filter(|_| is_next_block);
        known.map(|(_, deadline)| Report::Acknowledged { blocks_left: deadline.checked_sub(view.height) }).collect()
    }
}
