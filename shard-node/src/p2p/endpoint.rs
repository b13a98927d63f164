//! The UDP socket and QUIC's settings: timers, windows and stream counts.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use neurochain_shared::{Hash, SecretKey};
use quinn::congestion::CubicConfig;
use quinn::{
    ClientConfig, Endpoint, EndpointConfig, MtuDiscoveryConfig, Runtime, ServerConfig, TokioRuntime, TransportConfig,
};
use quinn_proto::RandomConnectionIdGenerator;

use super::discreet::{Confidants, DiscreetSocket};
use super::endorsement::Endorsement;
use super::tls;

/// How long a closing endpoint stays to tell its peers.
pub const FAREWELL: Duration = Duration::from_millis(500);
/// A peer that is silent for this long is gone. A starved one may miss several keep-alives first.
const IDLE_TIMEOUT_MS: u32 = 5_000;
const KEEP_ALIVE: Duration = Duration::from_millis(750);
/// Sets how soon a lost first packet is sent again.
const INITIAL_RTT: Duration = Duration::from_millis(100);
const STREAM_WINDOW_BYTES: u32 = 3 << 19;
/// A full window for each lane and for the control stream, so that no lane can block another.
pub const LINK_WINDOW_BYTES: u32 = 5 * STREAM_WINDOW_BYTES;
/// What a connection may send before it is admitted.
const GREETING_WINDOW_BYTES: u32 = 16 << 10;
/// Used where the path allows. quinn sends ten datagrams in one call, which must stay under 64 KiB.
const MAX_DATAGRAM_BYTES: u16 = 6_500;
/// Ten of the largest datagrams. In quinn's default, one probe of the path leaves no room for the
/// packet that gives a refusal's reason.
const INITIAL_WINDOW_BYTES: u64 = 10 * MAX_DATAGRAM_BYTES as u64;
/// The usual default drops packets whenever a block arrives while the node is busy.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const MAX_WAITING_CONNECTIONS: usize = 1_024;
const WAITING_CONNECTION_BYTES: u64 = 16 << 10;
const CONNECTION_ID_BYTES: usize = 8;

/// A key as handshakes show it.
pub struct Credentials {
    pub key: SecretKey,
    pub endorsement: Option<Endorsement>,
    /// Of the key that peers take it for.
    pub key_hash: Hash,
    /// Dials under the key.
    pub endpoint: Endpoint,
    pub server: Arc<ServerConfig>,
}

impl Credentials {
    pub fn new(key: &SecretKey, endorsement: Option<&Endorsement>, mut endpoint: Endpoint) -> Self {
        let (client_tls, server_tls) = tls::configs(key, endorsement);
        let mut server = ServerConfig::with_crypto(Arc::new(server_tls));
        server
            .transport_config(transport(1))
            .migration(false)
            .max_incoming(MAX_WAITING_CONNECTIONS)
            .incoming_buffer_size(WAITING_CONNECTION_BYTES);
        let mut client = ClientConfig::new(Arc::new(client_tls));
        client.transport_config(transport(0));
        endpoint.set_default_client_config(client);
        let key_hash = endorsement.map_or(key.public_key(), |by| &by.key).hash();
        Self { key: key.clone(), endorsement: endorsement.cloned(), key_hash, endpoint, server: Arc::new(server) }
    }
}

/// An endpoint that both dials and accepts.
pub fn listening(key: &SecretKey, address: SocketAddr) -> io::Result<Credentials> {
    let credentials = bind(key, address, None)?;
    credentials.endpoint.set_server_config(Some((*credentials.server).clone()));
    Ok(credentials)
}

/// An endpoint that only dials.
pub fn dialling(key: &SecretKey, address: SocketAddr) -> io::Result<Endpoint> {
    Ok(bind(key, address, None)?.endpoint)
}

/// An endpoint that only dials, and sends nothing to anyone but the `confidants`.
pub fn hidden(key: &SecretKey, address: SocketAddr, confidants: Arc<Confidants>) -> io::Result<Credentials> {
    bind(key, address, Some(confidants))
}

fn bind(key: &SecretKey, address: SocketAddr, confidants: Option<Arc<Confidants>>) -> io::Result<Credentials> {
    let socket = UdpSocket::bind(address)?;
    // The system may grant less or refuse, which costs only speed.
    let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    let _ = socket2::SockRef::from(&socket).set_send_buffer_size(SOCKET_BUFFER_BYTES);

    // With a reset key that outlives the process, a restarted node ends its old connections at their
    // next packet. quinn's default ids would make it ignore those packets.
    let reset_secret = Hash::of_parts(&[b"neuro-quic-reset|", key.seed(), socket.local_addr()?.to_string().as_bytes()]);
    let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_secret.0)));
    config.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(CONNECTION_ID_BYTES)));
    config.max_udp_payload_size(MAX_DATAGRAM_BYTES).map_err(io::Error::other)?;
    let inner = TokioRuntime.wrap_udp_socket(socket)?;
    let socket = match confidants {
        Some(confidants) => Arc::new(DiscreetSocket { inner, confidants }),
        None => inner,
    };
    Ok(Credentials::new(key, None, Endpoint::new_with_abstract_socket(config, None, socket, Arc::new(TokioRuntime))?))
}

/// Only the dialler opens a control stream. Lanes are granted on admission.
fn transport(control_streams: u32) -> Arc<TransportConfig> {
    let mut mtu = MtuDiscoveryConfig::default();
    mtu.upper_bound(MAX_DATAGRAM_BYTES);
    let mut congestion = CubicConfig::default();
    congestion.initial_window(INITIAL_WINDOW_BYTES);
    let mut config = TransportConfig::default();
    config
        .max_idle_timeout(Some(quinn::VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(INITIAL_RTT)
        .congestion_controller_factory(Arc::new(congestion))
        .max_concurrent_bidi_streams(control_streams.into())
        .max_concurrent_uni_streams(0u32.into())
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(GREETING_WINDOW_BYTES.into())
        .send_window(LINK_WINDOW_BYTES.into())
        .mtu_discovery_config(Some(mtu))
        .datagram_receive_buffer_size(None);
    Arc::new(config)
}
