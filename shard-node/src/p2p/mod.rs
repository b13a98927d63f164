//! The QUIC mesh of one shard. It carries opaque frames and knows no consensus.
//!
//! A peer is the key that it proved in the TLS handshake, and the process that holds it. Each pair
//! of processes keeps one connection, with one ordered stream for each [`Lane`](crate::peer::Lane) and direction.

mod address;
mod admit;
mod book;
mod control;
mod dial;
mod discreet;
mod endorsement;
mod endpoint;
mod error;
mod frame;
mod handler;
mod hello;
mod line;
mod link;
mod listen;
mod listing;
mod mesh;
mod sentries;
mod snapshot;
#[cfg(test)]
mod tests;
mod tls;
mod traffic;
mod transport;
mod warrant;

pub use self::book::AddressBook;
pub use self::endorsement::Endorsement;
pub use self::error::P2pError;
pub(crate) use self::frame::End;
pub use self::handler::{Chunks, Handler, SnapshotPosition};
pub(crate) use self::line::{Line, LineListener};
pub use self::link::MAX_VOTE_FRAME_BYTES;
pub use self::listing::{Direction, Listing, Role};
pub use self::mesh::{Options, random_u128};
pub use self::snapshot::fetch_snapshot;
pub use self::transport::{Standing, Transport};
