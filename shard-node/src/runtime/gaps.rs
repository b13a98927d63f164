//! Fills this node's gaps from its peers, and serves theirs. Each task rests three times as long as it has worked,
//! and none of it passes through the replica.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use neurochain_shared::{CertifiedHeader, Genesis, encode};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::disk::Archiving;
use crate::config::Config;
use crate::gaps::{Descent, Fault, FilledBlock, Gap, Linked, Outcome, Sources, Step};
use crate::handle::NodeHandle;
use crate::host::DiskSpace;
use crate::ingress::Origin;
use crate::message::{Message, Receipts, ReceiptsRequest};
use crate::p2p::Transport;
use crate::peer::{Lane, PeerId};
use crate::workers::blocking;

const REST_FACTOR: u32 = 3;
/// What validators and named peers are sent together. All other peers share as much again.
const SERVED_BYTES_PER_SECOND: f64 = (4 << 20) as f64;
/// Above the peers that a node can have. Each has one place.
const QUEUED_REQUESTS: usize = 512;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// While there is nobody to ask, or something more urgent to do.
const PAUSE: Duration = Duration::from_millis(250);
/// Old history must not take the room that new blocks need.
const SPARE_DISK_BYTES: u64 = 1 << 30;
const REPORT_INTERVAL: Duration = Duration::from_secs(600);

type Request = (PeerId, ReceiptsRequest);

/// Where the peers' messages about receipts arrive.
pub(super) struct Exchange {
    from_members: mpsc::Sender<Request>,
    from_strangers: mpsc::Sender<Request>,
    waiting: Mutex<BTreeSet<PeerId>>,
    awaited: Mutex<Option<(Request, oneshot::Sender<Receipts>)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Exchange {
    pub fn start(node: &NodeHandle, transport: &Transport, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let [(from_members, members), (from_strangers, strangers)] = [(); 2].map(|()| mpsc::channel(QUEUED_REQUESTS));
        let exchange =
            Arc::new(Self { from_members, from_strangers, waiting: Mutex::default(), awaited: Mutex::default() });
        for queue in [members, strangers] {
            tasks.spawn(exchange.clone().serve(queue, node.clone(), transport.clone()));
        }
        exchange
    }

    /// Gives back any message that is not about receipts.
    pub fn take(&self, peer: PeerId, origin: Origin, message: Message) -> Option<Message> {
        match message {
            Message::GetReceipts(request) => {
                let queue = if origin == Origin::Member { &self.from_members } else { &self.from_strangers };
                let mut waiting = lock(&self.waiting);
                if !waiting.contains(&peer) && queue.try_send((peer, request)).is_ok() {
                    waiting.insert(peer);
                }
            }
            Message::Receipts(answer) => {
                if let Some((_, reply)) = lock(&self.awaited).take_if(|(asked, _)| *asked == (peer, answer.request)) {
                    let _ = reply.send(*answer);
                }
            }
            other => return Some(other),
        }
        None
    }

    async fn serve(self: Arc<Self>, mut queue: mpsc::Receiver<Request>, node: NodeHandle, transport: Transport) {
        while let Some((peer, request)) = queue.recv().await {
            let (node, started) = (node.clone(), Instant::now());
            let answering = move || {
                let answer = node.read_here(|history| history.receipts_for_peer(&node.view(), request));
                encode(&Message::Receipts(Box::new(answer.unwrap_or(Receipts::none(request)))))
            };
            let bytes = blocking(answering).await;
            let sending = Duration::from_secs_f64(bytes.len() as f64 / SERVED_BYTES_PER_SECOND);
            lock(&self.waiting).remove(&peer);
            transport.send(peer, Lane::Sync, bytes.into());
            sleep(sending.max(started.elapsed() * REST_FACTOR)).await;
        }
    }

    async fn ask(&self, transport: &Transport, peer: PeerId, request: ReceiptsRequest) -> Option<Receipts> {
        let (reply, answer) = oneshot::channel();
        *lock(&self.awaited) = Some(((peer, request), reply));
        transport.send(peer, Lane::Sync, encode(&Message::GetReceipts(request)).into());
        tokio::select! {
            biased;
            answer = timeout(ANSWER_TIMEOUT, answer) => answer.ok()?.ok(),
            () = transport.until_gone(peer) => None,
        }
    }
}

pub(super) struct Filler {
    node: NodeHandle,
    transport: Transport,
    exchange: Arc<Exchange>,
    archive: SyncSender<Archiving>,
    genesis: Arc<Genesis>,
    data_dir: PathBuf,
}

impl Filler {
    pub fn new(
        config: &Config,
        node: &NodeHandle,
        transport: &Transport,
        exchange: Arc<Exchange>,
        archive: &SyncSender<Archiving>,
    ) -> Self {
        let (node, transport, archive) = (node.clone(), transport.clone(), archive.clone());
        Self { node, transport, exchange, archive, genesis: config.genesis.clone().into(), data_dir: config.data_dir() }
    }

    /// Ends once there is no gap, since only a start can open one.
    pub async fn run(self, linked: impl Fn() -> Vec<Linked>) {
        let (mut sources, start, mut reported) = (Sources::default(), Instant::now(), None::<Instant>);
        while let gaps = self.node.gaps()
            && !gaps.is_empty()
        {
            let has_room = self.has_room();
            if reported.is_none_or(|reported| reported.elapsed() > REPORT_INTERVAL) {
                reported = Some(Instant::now());
                report(&gaps, has_room);
            }
            let is_free = has_room && self.node.health().sync_target.is_none();
            match is_free.then(|| sources.choose(&gaps, &linked(), start.elapsed())).flatten() {
                Some((gap, asked)) => self.take_turn(&mut sources, gap, asked, start).await,
                None => sleep(PAUSE).await,
            }
        }
        if reported.is_some() {
            tracing::info!("the history is whole");
        }
    }

    fn has_room(&self) -> bool {
        let space = ["receipts", "catalog", "state"].map(|folder| DiskSpace::of(&self.data_dir.join(folder)));
        space.into_iter().flatten().all(|space| space.free_bytes >= SPARE_DISK_BYTES)
    }

    async fn take_turn(&self, sources: &mut Sources, gap: &Gap, asked: Linked, start: Instant) {
        let (node, last) = (self.node.clone(), gap.last());
        let anchor = blocking(move || node.read_here(|history| history.anchor(&node.view(), last))).await;
        let Ok(Some(anchor)) = anchor else { return sleep(PAUSE).await };
        let (asked_at, mut worked) = (Instant::now(), Duration::ZERO);
        let fetched = self.fetch(asked, Descent::new(gap.first(), anchor), &mut worked).await;
        let outcome = *fetched.as_ref().err().unwrap_or(&Outcome::Delivered);
        sources.note(gap, asked, outcome, asked_at.elapsed(), start.elapsed());
        if let Ok(blocks) = fetched {
            worked += self.store(blocks).await;
        }
        sleep(worked * REST_FACTOR).await;
    }

    async fn fetch(
        &self,
        asked: Linked,
        mut descent: Descent,
        worked: &mut Duration,
    ) -> Result<Vec<FilledBlock>, Outcome> {
        loop {
            let answer =
                self.exchange.ask(&self.transport, asked.peer, descent.request()).await.ok_or(Outcome::Silent)?;
            let (node, genesis, started) = (self.node.clone(), self.genesis.clone(), Instant::now());
            let is_certified =
                move |it: &CertifiedHeader| node.read_here(|history| history.is_certified(&genesis, it)) == Ok(true);
            let step = blocking(move || descent.accept(answer, is_certified)).await;
            *worked += started.elapsed();
            match step {
                Ok(Step::Piece(rest)) => descent = rest,
                Ok(Step::Blocks(blocks)) => return Ok(blocks),
                Err(Fault::Lacks(_)) => return Err(Outcome::Lacked),
                Err(lie) => {
                    // A stranger could fill the log.
                    if asked.is_member {
                        tracing::warn!("refused the receipts of the peer with key {:.12}: {lie}", asked.key);
                    }
                    return Err(Outcome::Lied);
                }
            }
        }
    }

    /// Gives the time that the archive took.
    async fn store(&self, blocks: Vec<FilledBlock>) -> Duration {
        let (done, took) = oneshot::channel();
        let mut job = Archiving::Filled(blocks, done);
        while let Err(TrySendError::Full(refused)) = self.archive.try_send(job) {
            job = refused;
            sleep(PAUSE).await;
        }
        // If the archive has failed, the node is stopping.
        took.await.unwrap_or(PAUSE)
    }
}

fn report(gaps: &[Gap], has_room: bool) {
    let missing: u64 = gaps.iter().map(Gap::blocks).sum();
    if has_room {
        tracing::info!("the history lacks {missing} blocks, which are fetched from any peer that has them");
    } else {
        let spare = SPARE_DISK_BYTES >> 30;
        tracing::warn!("the history lacks {missing} blocks, which are fetched once the disk has {spare} GiB free");
    }
}
