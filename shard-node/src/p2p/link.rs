//! One admitted connection: its queues and its lanes.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use neurochain_shared::Hash;
use quinn::Connection;
use tokio::sync::{mpsc, watch};

use super::address::PeerAddress;
use super::frame::{self, End};
use super::handler::Handler;
use super::hello::{Identity, Introduction, Session};
use super::warrant::Warrant;
use crate::peer::{Lane, PeerId};

/// The largest frame on [`Lane::Votes`].
pub const MAX_VOTE_FRAME_BYTES: usize = 1 << 20;
/// Most urgent first. A lane's stream opens with its place in this list.
pub const LANES: [Lane; 4] = [Lane::Votes, Lane::Proposals, Lane::Transactions, Lane::Sync];
/// A lane's queue holds this many of its largest frames.
const QUEUED_FRAMES: usize = 4;
/// Counted for each queued frame besides its bytes, so that tiny frames are bounded too.
const FRAME_OVERHEAD_BYTES: usize = 64;
const MAX_RELEASE_CHARS: usize = 32;

pub struct Link {
    pub peer: PeerId,
    pub identity: Identity,
    pub ip: IpAddr,
    /// Where it says that it listens.
    pub address: Option<PeerAddress>,
    /// We are its sentry, and tell nobody where it is.
    pub is_hidden: bool,
    pub release: String,
    /// The validators' keys for which it has a sentry's place.
    pub sentry_of: watch::Sender<BTreeSet<Hash>>,
    warrants: Mutex<Vec<Warrant>>,
    pub connection: Connection,
    max_frame_bytes: usize,
    opened: Instant,
    seed: AtomicBool,
    lanes: [LaneState; LANES.len()],
}

struct LaneState {
    queue: mpsc::UnboundedSender<Bytes>,
    queued_bytes: AtomicUsize,
    /// Of the frame that is being read or handled.
    arrived_bytes: AtomicUsize,
    opened_by_peer: AtomicBool,
}

pub type Queues = Vec<mpsc::UnboundedReceiver<Bytes>>;

/// For the log.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remote() {
            Some(remote) => write!(f, "the peer at {remote}"),
            None => write!(f, "the hidden peer with key {:.12}", self.identity.key),
        }
    }
}

impl Link {
    pub fn new(
        peer: PeerId,
        theirs: &Introduction,
        session: &Session,
        seed: bool,
        max_frame_bytes: usize,
    ) -> (Arc<Self>, Queues) {
        let mut queues = Vec::new();
        let lanes = LANES.map(|_| {
            let (queue, receiver) = mpsc::unbounded_channel();
            queues.push(receiver);
            LaneState { queue, queued_bytes: 0.into(), arrived_bytes: 0.into(), opened_by_peer: false.into() }
        });
        let (ip, connection) = (session.ip(), session.connection.clone());
        let address = theirs.address.as_ref().and_then(|address| PeerAddress::claimed(address, ip));
        (
            Arc::new(Self {
                peer,
                identity: Identity { instance: theirs.instance, key: session.key },
                ip,
                address,
                is_hidden: theirs.address.is_none(),
                release: frame::printable(&theirs.release).chars().take(MAX_RELEASE_CHARS).collect(),
                sentry_of: watch::Sender::default(),
                warrants: Mutex::default(),
                connection,
                max_frame_bytes,
                opened: Instant::now(),
                seed: seed.into(),
                lanes,
            }),
            queues,
        )
    }

    /// Where its packets come from, unless that is a secret.
    pub fn remote(&self) -> Option<SocketAddr> {
        (!self.is_hidden).then(|| self.connection.remote_address())
    }

    /// Those that it last showed.
    pub fn warrants(&self) -> MutexGuard<'_, Vec<Warrant>> {
        self.warrants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_sentry(&self) -> bool {
        !self.sentry_of.borrow().is_empty()
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// Whether our operator named it.
    pub fn is_seed(&self) -> bool {
        self.seed.load(Relaxed)
    }

    pub fn mark_as_seed(&self) {
        self.seed.store(true, Relaxed);
    }

    pub fn held_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.queued_bytes.load(Relaxed) + lane.arrived_bytes.load(Relaxed)).sum()
    }

    /// An error means that the link must end.
    pub fn queue(&self, lane: Lane, frame: Bytes) -> Result<(), End> {
        let (state, limit) = (&self.lanes[lane as usize], self.frame_limit(lane));
        if frame.len() > limit {
            tracing::error!("dropped a frame of {} bytes on the {lane:?} lane: over {limit}", frame.len());
            return Ok(());
        }
        let cost = frame.len() + FRAME_OVERHEAD_BYTES;
        if state.queued_bytes.fetch_add(cost, Relaxed) + cost <= QUEUED_FRAMES * (limit + FRAME_OVERHEAD_BYTES) {
            // This fails only once the link has ended.
            let _ = state.queue.send(frame);
            return Ok(());
        }
        state.queued_bytes.fetch_sub(cost, Relaxed);
        match lane {
            Lane::Transactions => Ok(()),
            _ => Err(End::Refusing(format!("frames on the {lane:?} lane are read too slowly"))),
        }
    }

    pub async fn write_lane(&self, lane: Lane, mut queue: mpsc::UnboundedReceiver<Bytes>) -> Result<(), End> {
        let mut stream = self.connection.open_uni().await?;
        // Fails only on a closed stream, which the next write reports.
        let _ = stream.set_priority(-(lane as i32));
        stream.write_all(&[lane as u8]).await?;
        while let Some(frame) = queue.recv().await {
            let cost = frame.len() + FRAME_OVERHEAD_BYTES;
            frame::write(&mut stream, frame).await?;
            self.lanes[lane as usize].queued_bytes.fetch_sub(cost, Relaxed);
        }
        Ok(())
    }

    /// Reads whichever lane the peer opens next. `has_grown` hears whenever the link holds more.
    pub async fn read_lane(&self, handler: &impl Handler, has_grown: impl Fn()) -> Result<Infallible, End> {
        let mut stream = self.connection.accept_uni().await?;
        let mut index = [0];
        stream.read_exact(&mut index).await?;
        let lane = *LANES.get(usize::from(index[0])).ok_or(End::refusing("there is no such lane"))?;
        let state = &self.lanes[lane as usize];
        if state.opened_by_peer.swap(true, Relaxed) {
            return Err(End::Refusing(format!("the {lane:?} lane was opened twice")));
        }
        let arrived = |bytes| {
            state.arrived_bytes.fetch_add(bytes, Relaxed);
            has_grown();
        };
        loop {
            let frame = frame::read_counting(&mut stream, self.frame_limit(lane), arrived).await?;
            if let Some(cause) = self.connection.close_reason() {
                return Err(cause.into());
            }
            handler.frame(self.peer, lane, frame).await.map_err(End::Refusing)?;
            state.arrived_bytes.store(0, Relaxed);
            // quinn's reads never yield by themselves, and the other lanes share this task.
            tokio::task::yield_now().await;
        }
    }

    fn frame_limit(&self, lane: Lane) -> usize {
        if lane == Lane::Votes { self.max_frame_bytes.min(MAX_VOTE_FRAME_BYTES) } else { self.max_frame_bytes }
    }
}
