//! The mesh as the node uses it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use neurochain_shared::SecretKey;

use super::admit::Greeter;
use super::book::AddressBook;
use super::endorsement::Endorsement;
use super::endpoint::{Credentials, FAREWELL};
use super::error::P2pError;
use super::handler::Handler;
use super::listing::Listing;
use super::mesh::{Mesh, Options};
use super::{address, dial, listen, sentries, traffic};
use crate::peer::{Lane, PeerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A validator, a validator's sentry, a seed or a twin.
    Member,
    Stranger,
    Gone,
}

#[derive(Clone)]
pub struct Transport(pub(super) Arc<Mesh>);

impl Transport {
    /// Takes the port. Must be called inside a tokio runtime.
    pub fn bind(options: Options) -> Result<Self, P2pError> {
        options.seeds.iter().chain(&options.advertise).try_for_each(|text| address::require_host_and_port(text))?;
        let address = options.listen;
        Mesh::bind(options).map(|mesh| Self(Arc::new(mesh))).map_err(|cause| P2pError::Listen { address, cause })
    }

    /// Starts to accept and to dial. Call it once.
    pub fn start(&self, handler: Arc<impl Handler>) {
        let (greeter, admitted) = Greeter::new(self.0.clone());
        for seed in self.0.options.seeds.iter().collect::<BTreeSet<_>>() {
            self.0.spawn(dial::keep_seed(greeter.clone(), seed.clone()));
        }
        if self.0.is_hidden() {
            self.0.spawn(sentries::issue_warrants(self.0.clone()));
        } else {
            self.0.spawn(self.0.clone().follow_validator_keys());
            self.0.spawn(listen::accept(greeter.clone(), handler.clone()));
            dial::redial_remembered(&greeter);
        }
        self.0.spawn(traffic::carry_all(greeter, handler, admitted));
    }

    /// Queues a frame without blocking. If the peer's queue is full, a frame of transactions is
    /// dropped; on any other lane the connection closes, since a new connection starts afresh.
    pub fn send(&self, peer: PeerId, lane: Lane, bytes: Bytes) {
        if let Some(link) = self.0.link(peer) {
            self.0.send(&link, lane, bytes);
        }
    }

    /// If this is another key than the one in use, every link ends, and is made again under it.
    pub fn use_key(&self, key: &SecretKey, endorsement: Option<&Endorsement>) {
        let shown = endorsement.map_or(key.public_key(), |by| &by.key);
        if shown.hash() != self.0.identity().key {
            tracing::info!("meeting peers under the consensus key {}", shown.address());
            self.0.credentials.send_replace(Arc::new(Credentials::new(key, endorsement, self.0.endpoint.clone())));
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

    pub fn listings(&self) -> Vec<Listing> {
        self.0.links().iter().map(|link| Listing::of(&self.0, link)).collect()
    }

    /// What the next start should be given as [`Options::remembered`].
    pub fn address_book(&self) -> AddressBook {
        self.0.book().clone()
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
