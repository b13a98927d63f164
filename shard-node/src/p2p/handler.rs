//! What the transport tells the node, and asks of it.

use bytes::Bytes;
use neurochain_shared::Hash;

use crate::peer::{Lane, PeerId};

pub trait Handler: Send + Sync + 'static {
    /// Awaited before any frame of that peer. Another process with our own key is a peer too.
    fn connected(&self, peer: PeerId, key_hash: Hash) -> impl Future<Output = ()> + Send;

    /// Follows the peer's last frame.
    fn disconnected(&self, peer: PeerId) -> impl Future<Output = ()> + Send;

    /// Awaited in order on each lane, so a slow handler slows the sender. An error closes the
    /// connection with that reason.
    fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> impl Future<Output = Result<(), String>> + Send;

    /// The newest snapshot, in chunks of about 1 MiB. Called and drained on a blocking thread.
    fn snapshot(&self) -> Option<Box<dyn Iterator<Item = Vec<u8>> + Send>>;
}
