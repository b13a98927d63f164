//! Accepting clients: a bounded number, with TLS if it is set, and none that stays silent for long.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::clients::{Client, Clients};

/// A connection on which no byte passes for this long is closed. gRPC pings more often.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// An evicted connection closes as soon as its task runs.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Listener {
    pub address: SocketAddr,
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    places: Arc<Semaphore>,
    clients: Arc<Clients>,
    handshakes: JoinSet<Option<Connection>>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    client: Arc<Client>,
}

/// Lies beneath TLS, so that a handshake or a flush ends with it too.
struct Socket {
    tcp: TcpStream,
    client: Arc<Client>,
    idle: Pin<Box<Sleep>>,
    _place: OwnedSemaphorePermit,
}

impl Listener {
    pub async fn bind(address: SocketAddr, tls: Option<Arc<ServerConfig>>, max_connections: usize) -> io::Result<Self> {
        let (tcp, places) = (TcpListener::bind(address).await?, Arc::new(Semaphore::new(max_connections)));
        Ok(Self {
            address: tcp.local_addr()?,
            tcp,
            tls: tls.map(TlsAcceptor::from),
            places,
            clients: Clients::new(),
            handshakes: JoinSet::new(),
        })
    }

    pub async fn next(&mut self) -> Connection {
        loop {
            let (tcp, remote) = tokio::select! {
                biased;
                Some(shaken) = self.handshakes.join_next() => match shaken {
                    Ok(Some(connection)) => return connection,
                    _ => continue,
                },
                // This waits and tries again after an error.
                accepted = axum::serve::Listener::accept(&mut self.tcp) => accepted,
            };
            if self.places.available_permits() == 0 {
                self.clients.evict_idlest();
            }
            let Ok(Ok(place)) = timeout(EVICTION_TIMEOUT, self.places.clone().acquire_owned()).await else { continue };
            let _ = tcp.set_nodelay(true);
            let client = self.clients.add(remote.ip());
            let socket = Socket { tcp, client: client.clone(), idle: Box::pin(sleep(IDLE_TIMEOUT)), _place: place };
            let Some(tls) = self.tls.clone() else { return Connection { stream: Box::new(socket), client } };
            self.handshakes.spawn(async move {
                let stream = Box::new(timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await.ok()?.ok()?);
                Some(Connection { stream, client })
            });
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = ();

    async fn accept(&mut self) -> (Connection, ()) {
        (self.next().await, ())
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = Arc<Client>;

    fn connect_info(&self) -> Arc<Client> {
        self.client.clone()
    }
}

impl Socket {
    fn unless_ended<T>(
        &mut self,
        context: &mut Context,
        transfer: impl FnOnce(Pin<&mut TcpStream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.client.is_evicted(context.waker()) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let polled = transfer(Pin::new(&mut self.tcp), context);
        if polled.is_ready() {
            self.client.note_activity();
            self.idle.as_mut().reset(Instant::now() + IDLE_TIMEOUT);
            return polled;
        }
        self.idle.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Drop for Socket {
    /// Its calls may outlive it for a moment, and must not be taken for a place to free.
    fn drop(&mut self) {
        self.client.evict();
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let polled = self.unless_ended(context, |tcp, context| tcp.poll_read(context, buffer));
        polled.map_ok(|()| self.client.note_speech())
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.unless_ended(context, |tcp, context| tcp.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
