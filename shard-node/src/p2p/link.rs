//! One admitted connection: its queues, its lanes, and the order in which the handler hears of it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use quinn::Connection;
use tokio::sync::mpsc;

use super::address::PeerAddress;
use super::endpoint::LINK_WINDOW_BYTES;
use super::frame::{self, End};
use super::hello::{Identity, Purpose, Session};
use super::mesh::{Mesh, STRANGER_SHARE_BYTES};
use super::{Handler, MAX_VOTE_FRAME_BYTES, Node, dial};
use crate::peer::{Lane, PeerId};

/// Most urgent first. A lane's stream opens with its place in this list.
const LANES: [Lane; 4] = [Lane::Votes, Lane::Proposals, Lane::Transactions, Lane::Sync];
/// A lane's queue holds this many of its largest frames.
const QUEUED_FRAMES: usize = 4;
/// Counted for each queued frame besides its bytes, so that tiny frames are bounded too.
const FRAME_OVERHEAD_BYTES: usize = 64;

pub struct Link {
    pub peer: PeerId,
    pub identity: Identity,
    pub ip: IpAddr,
    /// Where it says that it listens.
    pub address: Option<PeerAddress>,
    pub connection: Connection,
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

type Queues = Vec<mpsc::UnboundedReceiver<Bytes>>;

/// Finishes the greeting once hellos are exchanged, and runs the link if both sides keep it.
/// Returns who is connected, which on a redundant connection is not news.
pub async fn establish<H: Handler>(
    node: &Node<H>,
    mut session: Session,
    theirs: Purpose,
    seed: bool,
) -> Result<Identity, End> {
    let mesh = &node.mesh;
    let Purpose::Mesh { instance, address } = theirs else { return Err(End::refusing("it is not a node")) };
    let identity = Identity { instance, key: session.key };
    if identity == mesh.identity {
        End::Redundant.close(&session.connection);
        return Err(End::Redundant);
    }
    let (link, queues) = Link::new(mesh.next_peer(), identity, &address, &session, seed);

    // One side alone chooses among simultaneous connections, before either reports any of them.
    let decides = mesh.identity < identity;
    let agreed = async {
        mesh.require_room(&link)?;
        if !decides {
            session.say_welcome().await?;
        }
        session.hear_welcome().await?;
        mesh.admit(&link, decides)
    };
    match agreed.await.inspect_err(|end| end.close(&link.connection)) {
        // Not `Mesh::spawn`: the handler hears of the end even when the transport closes.
        Ok(()) => drop(tokio::spawn(run(node.clone(), link, session, queues, decides))),
        Err(End::Redundant) => {}
        Err(end) => return Err(end),
    }
    Ok(identity)
}

async fn run<H: Handler>(node: Node<H>, link: Arc<Link>, mut session: Session, queues: Queues, owes_welcome: bool) {
    let (mesh, peer) = (&node.mesh, link.peer);
    let remote = link.connection.remote_address();
    link.connection.set_receive_window(LINK_WINDOW_BYTES.into());
    link.connection.set_max_concurrent_uni_streams((LANES.len() as u32).into());
    tracing::debug!(%peer, %remote, key = ?link.identity.key, "peer connected");

    let sending = async {
        let talk = async {
            if owes_welcome {
                session.say_welcome().await?;
            }
            let lanes = LANES.into_iter().zip(queues).map(|(lane, queue)| link.write_lane(lane, queue));
            tokio::try_join!(try_join_all(lanes), dial::exchange_peers(&node, &link, &mut session))
        };
        let end = tokio::select! {
            Err(end) = talk => end,
            cause = link.connection.closed() => cause.into(),
        };
        end.close(&link.connection);
        mesh.remove(peer);
        match end {
            End::Refused(_) if !mesh.is_stranger(&link) => tracing::warn!("lost the peer at {remote}: {end}"),
            _ => tracing::debug!(%peer, %remote, %end, "peer disconnected"),
        }
        dial::redial_validator(&node, &link);
    };
    // A call to the handler is never cancelled: each reader ends by itself with the connection.
    let receiving = async {
        node.handler.connected(peer, link.identity.key).await;
        join_all(LANES.map(|_| async {
            let Err(end) = link.read_lane(&node).await;
            link.end(mesh, &end);
        }))
        .await;
    };
    tokio::join!(sending, receiving);
    node.handler.disconnected(peer).await;
}

impl Link {
    fn new(peer: PeerId, identity: Identity, address: &str, session: &Session, seed: bool) -> (Arc<Self>, Queues) {
        let mut queues = Vec::new();
        let lanes = LANES.map(|_| {
            let (queue, receiver) = mpsc::unbounded_channel();
            queues.push(receiver);
            LaneState { queue, queued_bytes: 0.into(), arrived_bytes: 0.into(), opened_by_peer: false.into() }
        });
        let (ip, connection) = (session.ip(), session.connection.clone());
        let address = PeerAddress::claimed(address, ip);
        (
            Arc::new(Self {
                peer,
                identity,
                ip,
                address,
                connection,
                opened: Instant::now(),
                seed: seed.into(),
                lanes,
            }),
            queues,
        )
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

    pub fn send(&self, mesh: &Mesh, lane: Lane, frame: Bytes) {
        let (state, limit) = (&self.lanes[lane as usize], frame_limit(mesh, lane));
        if frame.len() > limit {
            return tracing::error!("dropped a frame of {} bytes on the {lane:?} lane: over {limit}", frame.len());
        }
        let cost = frame.len() + FRAME_OVERHEAD_BYTES;
        if state.queued_bytes.fetch_add(cost, Relaxed) + cost > QUEUED_FRAMES * (limit + FRAME_OVERHEAD_BYTES) {
            state.queued_bytes.fetch_sub(cost, Relaxed);
            if lane != Lane::Transactions {
                self.end(mesh, &End::Refusing(format!("frames on the {lane:?} lane are read too slowly")));
            }
        } else if state.queue.send(frame).is_ok() {
            self.mind_memory(mesh);
        }
    }

    fn end(&self, mesh: &Mesh, end: &End) {
        // A stranger could fill the log.
        if matches!(end, End::Refusing(_)) && self.connection.close_reason().is_none() && !mesh.is_stranger(self) {
            tracing::warn!("dropped the peer at {}: {end}", self.connection.remote_address());
        }
        end.close(&self.connection);
    }

    fn mind_memory(&self, mesh: &Mesh) {
        if self.held_bytes() > STRANGER_SHARE_BYTES && mesh.is_stranger(self) {
            mesh.shed_strangers();
        }
    }

    async fn write_lane(&self, lane: Lane, mut queue: mpsc::UnboundedReceiver<Bytes>) -> Result<(), End> {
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

    /// Reads whichever lane the peer opens next.
    async fn read_lane<H: Handler>(&self, node: &Node<H>) -> Result<Infallible, End> {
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
            self.mind_memory(&node.mesh);
        };
        loop {
            let frame = frame::read_counting(&mut stream, frame_limit(&node.mesh, lane), arrived).await?;
            if let Some(cause) = self.connection.close_reason() {
                return Err(cause.into());
            }
            node.handler.frame(self.peer, lane, frame).await.map_err(End::Refusing)?;
            state.arrived_bytes.store(0, Relaxed);
            // quinn's reads never yield by themselves, and the other lanes share this task.
            tokio::task::yield_now().await;
        }
    }
}

fn frame_limit(mesh: &Mesh, lane: Lane) -> usize {
    let limit = mesh.options.max_frame_bytes;
    if lane == Lane::Votes { limit.min(MAX_VOTE_FRAME_BYTES) } else { limit }
}
