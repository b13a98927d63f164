//! What the transport tells the node, and asks of it.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use neurochain_shared::Hash;

use crate::peer::{Lane, PeerId, Tie};

pub type Chunks = Box<dyn Iterator<Item = Vec<u8>> + Send>;

/// How far the fetch of a snapshot has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SnapshotPosition {
    pub state_root: Hash,
    /// Where its last page starts.
    pub path: Hash,
}

pub trait Handler: Send + Sync + 'static {
    /// Awaited before any frame of that peer. Another process with our own key is a peer too.
    fn connected(&self, peer: PeerId, key_hash: Hash) -> impl Future<Output = ()> + Send;

    /// Comes only for peers that have to do with hiding. What is known at the greeting is awaited before any frame.
    fn tied(&self, _peer: PeerId, _tie: Tie) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Follows the peer's last frame.
    fn disconnected(&self, peer: PeerId) -> impl Future<Output = ()> + Send;

    /// Awaited in order on each lane, so a slow handler slows the sender. An error closes the
    /// connection with that reason.
    fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> impl Future<Output = Result<(), String>> + Send;

    /// The newest snapshot or the rest of an earlier one, in chunks of about 1 MiB.
    /// Called and drained on a blocking thread.
    fn snapshot(&self, after: Option<SnapshotPosition>) -> Option<Chunks>;
}
