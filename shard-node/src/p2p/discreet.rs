//! The socket of a hidden node. QUIC answers even packets that it cannot read, and that would give the node away.

use std::collections::BTreeMap;
use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, PoisonError, RwLock};
use std::task::{Context, Poll};

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};

/// Where each sentry's name led when it was last dialled.
#[derive(Debug, Default)]
pub struct Confidants(RwLock<BTreeMap<String, Vec<SocketAddr>>>);

impl Confidants {
    pub fn set(&self, sentry: &str, sockets: &[SocketAddr]) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(sentry.into(), sockets.into());
    }

    fn contains(&self, socket: SocketAddr) -> bool {
        let plain = |socket: &SocketAddr| (socket.ip().to_canonical(), socket.port());
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.values().flatten().any(|known| plain(known) == plain(&socket))
    }
}

/// Drops whatever is sent to anyone else.
#[derive(Debug)]
pub struct DiscreetSocket {
    pub inner: Arc<dyn AsyncUdpSocket>,
    pub confidants: Arc<Confidants>,
}

impl AsyncUdpSocket for DiscreetSocket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.inner.clone().create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        if self.confidants.contains(transmit.destination) { self.inner.try_send(transmit) } else { Ok(()) }
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.inner.poll_recv(cx, buffers, meta)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.inner.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.inner.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.inner.may_fragment()
    }
}
