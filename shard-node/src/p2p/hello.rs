//! The greeting on a new connection: who is there, on which chain, and whether the link is kept.

use std::net::IpAddr;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Domain, Hash, decode, encode};
use quinn::{Connection, RecvStream, SendStream};

use super::frame::{self, End};
use super::handler::SnapshotPosition;
use super::tls;
use super::warrant::Warrant;

/// Rises with each change of the messages. Nodes upgrade one at a time, so a later release keeps the hello, and
/// sends a peer only what that peer's version knows.
pub const PROTOCOL_VERSION: u32 = 2;
/// For the TLS handshake and the greeting together.
pub const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// A key, a signature, an endorsement and a full list of sentries.
pub const MAX_WARRANT_BYTES: usize = 11 << 10;
const MAX_HELLO_BYTES: usize = 1_024 + MAX_WARRANT_BYTES;

/// One process. A restarted node, or a twin, has the same key and another instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Identity {
    pub instance: u128,
    pub key: Hash,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Hello {
    /// First in every version, so that any release can name a mismatch.
    pub version: u32,
    pub domain: Domain,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Purpose {
    Mesh(Introduction),
    /// All of the newest one, or the rest of an earlier one.
    Snapshot(Option<SnapshotPosition>),
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Introduction {
    pub instance: u128,
    /// Where it listens. A hidden node has no address, and so asks the other side to be its sentry.
    pub address: Option<String>,
    pub release: String,
    /// One of a sentry's, so that it gets in when strangers hold all other places.
    pub warrant: Option<Warrant>,
}

/// A connection with its control stream.
pub struct Session {
    pub connection: Connection,
    pub key: Hash,
    pub send: SendStream,
    pub receive: RecvStream,
}

impl Session {
    pub async fn open(connection: Connection) -> Result<Self, End> {
        let streams = connection.open_bi().await?;
        Self::new(connection, streams)
    }

    pub async fn accept(connection: Connection) -> Result<Self, End> {
        let streams = connection.accept_bi().await?;
        Self::new(connection, streams)
    }

    fn new(connection: Connection, (send, receive): (SendStream, RecvStream)) -> Result<Self, End> {
        let key = tls::peer_key(&connection).ok_or(End::refusing("no ML-DSA-65 key was shown"))?;
        Ok(Self { connection, key, send, receive })
    }

    pub fn ip(&self) -> IpAddr {
        self.connection.remote_address().ip().to_canonical()
    }

    pub async fn say_hello(&mut self, domain: Domain, purpose: Purpose) -> Result<(), End> {
        frame::write(&mut self.send, encode(&Hello { version: PROTOCOL_VERSION, domain, purpose })).await
    }

    /// Refuses another version, network or shard, in words for the other side's operator.
    pub async fn hear_hello(&mut self, domain: Domain) -> Result<Purpose, End> {
        let bytes = frame::read(&mut self.receive, MAX_HELLO_BYTES).await?;
        check(&bytes, domain).map_err(End::Refusing).inspect_err(|end| end.close(&self.connection))
    }

    /// Says that this side keeps the connection.
    pub async fn say_welcome(&mut self) -> Result<(), End> {
        frame::write(&mut self.send, Vec::new()).await
    }

    pub async fn hear_welcome(&mut self) -> Result<(), End> {
        frame::read(&mut self.receive, 0).await.map(drop)
    }
}

fn check(bytes: &[u8], ours: Domain) -> Result<Purpose, String> {
    let version = bytes.first_chunk().map(|version| u32::from_le_bytes(*version));
    if let Some(version) = version.filter(|version| *version < PROTOCOL_VERSION) {
        return Err(format!(
            "this peer speaks protocol version {PROTOCOL_VERSION}, not version {version}: upgrade the older node"
        ));
    }
    let Hello { domain, purpose, .. } = decode(bytes).map_err(|cause| format!("the hello is malformed: {cause}"))?;
    if domain.genesis_hash != ours.genesis_hash {
        return Err(format!(
            "this peer has genesis {:.12}, not genesis {:.12}",
            ours.genesis_hash, domain.genesis_hash
        ));
    }
    if domain.shard != ours.shard {
        return Err(format!("this peer serves shard {}, not shard {}", ours.shard, domain.shard));
    }
    Ok(purpose)
}
