//! A private line between two processes that know each other's keys, as a node and its signer do.
//!
//! It has the mesh's handshake and frames, on a port of its own.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use neurochain_shared::{Address, SecretKey};
use quinn::Endpoint;
use tokio::time::timeout;

use super::address::PeerAddress;
use super::dial;
use super::endpoint::{self, FAREWELL, LINK_WINDOW_BYTES};
use super::frame::{self, End};
use super::hello::{GREETING_TIMEOUT, Session};
use super::listen::Greetings;

/// A node dials a few times a second at most.
const HANDSHAKES_PER_SECOND: u32 = 20;

/// Dropping it closes the connection.
pub(crate) struct Line(Session);

pub(crate) struct LineListener {
    endpoint: Endpoint,
    greetings: Greetings,
}

fn too_slow<T>(_: tokio::time::error::Elapsed) -> Result<T, End> {
    Err(End::Lost("it did not greet in time".into()))
}

impl Line {
    fn new(session: Session) -> Self {
        session.connection.set_receive_window(LINK_WINDOW_BYTES.into());
        Self(session)
    }

    /// Says nothing to a host that does not prove the `expected` key.
    pub async fn dial(key: &SecretKey, address: &str, expected: Address) -> Result<Self, End> {
        let sockets = PeerAddress::configured(address).resolve().await.map_err(End::Lost)?;
        let has_ipv4 = sockets.iter().any(SocketAddr::is_ipv4);
        let any = if has_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let endpoint =
            endpoint::dialling(key, SocketAddr::new(any, 0)).map_err(|cause| End::Lost(cause.to_string()))?;
        let connection = dial::connect(&endpoint, sockets).await?;
        let line = Self::new(timeout(GREETING_TIMEOUT, Session::open(connection)).await.unwrap_or_else(too_slow)?);
        if line.key() != expected {
            return Err(End::Refusing(format!("it has the key {}, not {expected}", line.key())));
        }
        Ok(line)
    }

    /// The key that the other side proved.
    pub fn key(&self) -> Address {
        Address::from_key_hash(self.0.key)
    }

    pub fn remote_address(&self) -> SocketAddr {
        self.0.connection.remote_address()
    }

    pub async fn send(&mut self, bytes: Vec<u8>) -> Result<(), End> {
        frame::write(&mut self.0.send, bytes).await
    }

    pub async fn receive(&mut self, limit: usize) -> Result<Bytes, End> {
        frame::read(&mut self.0.receive, limit).await
    }

    pub async fn closed(&self) -> End {
        self.0.connection.closed().await.into()
    }

    pub fn close(&self, end: &End) {
        end.close(&self.0.connection);
    }
}

impl LineListener {
    pub fn bind(key: &SecretKey, address: SocketAddr) -> io::Result<Self> {
        let endpoint = endpoint::listening(key, address)?.endpoint;
        Ok(Self { endpoint, greetings: Greetings::new(HANDSHAKES_PER_SECOND) })
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.endpoint.local_addr()
    }

    /// The next caller's handshake, to be run in a task of its own. It refuses a key that is not `allowed`.
    pub async fn accept(&mut self, allowed: Arc<[Address]>) -> Option<impl Future<Output = Result<Line, End>> + use<>> {
        let (incoming, place) = self.greetings.next(&self.endpoint).await?;
        let greeting = async move {
            let _place = place;
            let session = Session::accept(incoming.await?).await?;
            let key = Address::from_key_hash(session.key);
            if allowed.contains(&key) {
                return Ok(Line::new(session));
            }
            let end = End::Refusing(format!("{key} is not among its nodes"));
            end.close(&session.connection);
            Err(end)
        };
        Some(async { timeout(GREETING_TIMEOUT, greeting).await.unwrap_or_else(too_slow) })
    }

    pub async fn close(self) {
        self.endpoint.close(0u32.into(), b"it is stopping");
        let _ = timeout(FAREWELL, self.endpoint.wait_idle()).await;
    }
}
