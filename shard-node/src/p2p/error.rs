//! Why the transport cannot start, or cannot fetch a snapshot.

use std::io;
use std::net::SocketAddr;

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
