//! The QUIC mesh of one shard. It carries opaque frames and knows no consensus.
//!
//! A peer is the key that it proved in the TLS handshake, and the process that holds it. Each pair
//! of processes keeps one connection, with one ordered stream for each [`Lane`] and direction.

mod address;
mod dial;
mod endpoint;
mod frame;
mod hello;
mod link;
mod listen;
mod mesh;
mod snapshot;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use neurochain_shared::{Domain, Hash, SecretKey};
use tokio::sync::watch;

use self::mesh::Mesh;
pub use self::snapshot::fetch_snapshot;
use crate::peer::{Lane, PeerId};

/// The largest frame on [`Lane::Votes`].
pub const MAX_VOTE_FRAME_BYTES: usize = 1 << 20;
/// How long a closing endpoint stays to tell its peers.
const FAREWELL: Duration = Duration::from_millis(500);

pub struct Options {
    pub key: SecretKey,
    pub domain: Domain,
    pub listen: SocketAddr,
    /// The `host:port` at which peers reach this node, if it is not `listen`.
    pub advertise: Option<String>,
    /// The `host:port` of a few peers, from which the rest are found.
    pub seeds: Vec<String>,
    pub max_frame_bytes: usize,
    /// The hashes of the keys that have reserved connections.
    pub validator_keys: watch::Receiver<BTreeSet<Hash>>,
}

/// What the transport tells the node, and asks of it.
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

#[derive(Debug, thiserror::Error)]
pub enum P2pError {
    #[error("cannot listen for peers on {address} (UDP): {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the peer address {0:?} is not of the form host:port")]
    BadAddress(String),
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("{address} sent no complete snapshot: {cause}")]
    Snapshot { address: String, cause: String },
    #[error("cannot store the snapshot: {0}")]
    Sink(io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A validator, a seed or a twin.
    Member,
    Stranger,
    Gone,
}

#[derive(Clone)]
pub struct Transport(Arc<Mesh>);

impl Transport {
    /// Takes the port. Must be called inside a tokio runtime.
    pub fn bind(options: Options) -> Result<Self, P2pError> {
        options.seeds.iter().chain(&options.advertise).try_for_each(|text| address::require_host_and_port(text))?;
        let address = options.listen;
        Mesh::bind(options).map(|mesh| Self(Arc::new(mesh))).map_err(|cause| P2pError::Listen { address, cause })
    }

    /// Starts to accept and to dial. Call it once.
    pub fn start(&self, handler: Arc<impl Handler>) {
        let node = Node { mesh: self.0.clone(), handler };
        for seed in self.0.options.seeds.iter().collect::<BTreeSet<_>>() {
            self.0.spawn(dial::keep_seed(node.clone(), seed.clone()));
        }
        self.0.spawn(listen::accept(node));
    }

    /// Queues a frame without blocking. If the peer's queue is full, a frame of transactions is
    /// dropped; on any other lane the connection closes, since a new connection starts afresh.
    pub fn send(&self, peer: PeerId, lane: Lane, bytes: Bytes) {
        if let Some(link) = self.0.link(peer) {
            link.send(&self.0, lane, bytes);
        }
    }

    pub fn standing(&self, peer: PeerId) -> Standing {
        match self.0.link(peer) {
            Some(link) if self.0.is_stranger(&link) => Standing::Stranger,
            Some(_) => Standing::Member,
            None => Standing::Gone,
        }
    }

    pub async fn until_gone(&self, peer: PeerId) {
        if let Some(link) = self.0.link(peer) {
            link.connection.closed().await;
        }
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.0.local_addr
    }

    /// Closes every connection and stops dialling. The port is free once every clone has dropped.
    pub async fn close(&self) {
        self.0.close();
        let _ = tokio::time::timeout(FAREWELL, self.0.endpoint.wait_idle()).await;
    }
}

/// What each task of a started transport holds.
struct Node<H> {
    mesh: Arc<Mesh>,
    handler: Arc<H>,
}

impl<H> Clone for Node<H> {
    fn clone(&self) -> Self {
        Self { mesh: self.mesh.clone(), handler: self.handler.clone() }
    }
}
