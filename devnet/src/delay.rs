//! Distance on one host: a proxy before each node's QUIC and gRPC ports, which holds all traffic for a while.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use neurochain_files::{FileError, NetworkFile};
use neurochain_node::config::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::layout::{socket, url};
use super::{DevnetError, Layout};

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
const CHUNK_BYTES: usize = 64 << 10;
/// As much as a node asks for, so that a proxy loses no more packets than a node would.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// The proxies, which end when this drops. The devnet cannot run without them afterwards.
pub struct Delay {
    _proxies: JoinSet<io::Result<()>>,
}

impl Delay {
    /// Points the nodes' settings and the network file at proxies that hold traffic for `delay` in each direction.
    /// Call it before the devnet starts. The addresses of `layout` stay direct.
    pub async fn insert(layout: &Layout, delay: Duration) -> Result<Self, DevnetError> {
        let (mut proxies, mut quic, mut grpc) = (JoinSet::new(), BTreeMap::new(), BTreeMap::new());
        for node in &layout.nodes {
            let (udp, tcp) = (bind_udp().await?, TcpListener::bind(ANY_PORT).await?);
            quic.insert(node.quic.to_string(), udp.local_addr()?.to_string());
            grpc.insert(node.grpc.clone(), url(tcp.local_addr()?));
            proxies.spawn(proxy_udp(udp, node.quic, delay));
            proxies.spawn(proxy_tcp(
                tcp,
                socket(&node.grpc).ok_or(io::Error::from(io::ErrorKind::InvalidData))?,
                delay,
            ));
        }
        for node in &layout.nodes {
            let mut settings = Settings::read(&node.home)?;
            settings.quic_advertise = quic.get(&node.quic.to_string()).cloned();
            redirect(settings.peers.get_or_insert_default(), &quic);
            settings.write(&node.home)?;
        }
        let NetworkFile { genesis_path, mut shards, .. } = layout.network_file()?;
        for shard in &mut shards {
            redirect(&mut shard.peers, &quic);
            redirect(&mut shard.grpc, &grpc);
        }
        fs::remove_file(&layout.network).map_err(|cause| FileError::new(&layout.network, cause))?;
        NetworkFile::write(&layout.network, &genesis_path, shards)?;
        Ok(Self { _proxies: proxies })
    }
}

fn redirect(addresses: &mut [String], proxies: &BTreeMap<String, String>) {
    for address in addresses {
        *address = proxies.get(address).unwrap_or(address).clone();
    }
}

/// The senders' own flow control bounds what is under way.
type Parcel = (Instant, Vec<u8>);

async fn next_due(line: &mut UnboundedReceiver<Parcel>) -> Option<Vec<u8>> {
    let (due, bytes) = line.recv().await?;
    sleep_until(due).await;
    Some(bytes)
}

async fn bind_udp() -> io::Result<Arc<UdpSocket>> {
    let socket = UdpSocket::bind(ANY_PORT).await?;
    // The system may grant less or refuse.
    let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    Ok(Arc::new(socket))
}

/// Each caller gets a socket of its own toward the node, so that the answers find their way back.
async fn proxy_udp(front: Arc<UdpSocket>, node: SocketAddr, delay: Duration) -> io::Result<()> {
    let (mut tasks, mut callers, mut buffer) = (JoinSet::new(), BTreeMap::new(), vec![0; CHUNK_BYTES]);
    loop {
        let (length, caller) = front.recv_from(&mut buffer).await?;
        if !callers.contains_key(&caller) {
            let back = bind_udp().await?;
            let answers = line_to(caller, front.clone(), &mut tasks);
            callers.extend([(caller, line_to(node, back.clone(), &mut tasks))]);
            tasks.spawn(async move {
                let mut buffer = vec![0; CHUNK_BYTES];
                while let Ok(length) = back.recv(&mut buffer).await {
                    let _ = answers.send((Instant::now() + delay, buffer[..length].to_vec()));
                }
            });
        }
        let _ = callers[&caller].send((Instant::now() + delay, buffer[..length].to_vec()));
    }
}

fn line_to(target: SocketAddr, socket: Arc<UdpSocket>, tasks: &mut JoinSet<()>) -> UnboundedSender<Parcel> {
    let (sender, mut line) = mpsc::unbounded_channel();
    tasks.spawn(async move {
        while let Some(bytes) = next_due(&mut line).await {
            // QUIC sends again what is lost.
            let _ = socket.send_to(&bytes, target).await;
        }
    });
    sender
}

async fn proxy_tcp(listener: TcpListener, node: SocketAddr, delay: Duration) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (front, _) = listener.accept().await?;
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let back = TcpStream::connect(node).await?;
            front.set_nodelay(true).and(back.set_nodelay(true))?;
            let ((from_caller, to_caller), (from_node, to_node)) = (front.into_split(), back.into_split());
            tokio::try_join!(pipe(from_caller, to_node, delay), pipe(from_node, to_caller, delay))
        });
    }
}

async fn pipe(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut line) = mpsc::unbounded_channel();
    let reading = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let length @ 1.. = from.read(&mut buffer).await? {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
        Ok::<_, io::Error>(())
    };
    let writing = async move {
        while let Some(bytes) = next_due(&mut line).await {
            to.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::try_join!(reading, writing).map(drop)
}
