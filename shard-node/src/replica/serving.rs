//! Answering peers within an allowance. A request is tiny and its answer may be a whole block, so
//! without one any peer could make our votes queue behind answers.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::{Address, encoded_len};

use super::Replica;
use crate::message::Message;
use crate::peer::PeerId;

const BYTES_PER_SECOND: u64 = 32 << 20;
/// How much of its allowance a peer may use ahead.
const BURST: Duration = Duration::from_secs(2);

/// When each validator's answers so far are paid for. Anyone can make keys, so all strangers share `None`.
#[derive(Default)]
pub(super) struct Allowances(BTreeMap<Option<Address>, Duration>);

impl Replica {
    /// Sends nothing to a peer that is past its allowance. An honest one asks again, or asks another.
    pub(super) fn serve<M: IntoIterator<Item = Message>>(&mut self, peer: PeerId, answer: impl FnOnce(&Self) -> M) {
        let (asker, now) = (self.validator_behind(peer), self.now.elapsed);
        self.allowances.0.retain(|_, paid_at| *paid_at > now);
        let mut paid_at = self.allowances.0.get(&asker).copied().unwrap_or(now);
        if paid_at > now + BURST {
            return tracing::debug!("peer {peer} asks for more than its allowance");
        }
        for message in answer(self) {
            paid_at += Duration::from_nanos(encoded_len(&message) as u64 * 1_000_000_000 / BYTES_PER_SECOND);
            self.send(peer, message);
        }
        self.allowances.0.insert(asker, paid_at);
    }
}
