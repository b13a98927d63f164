//! The two queues into the consensus thread, each bounded in bytes.

use std::sync::Arc;

use neurochain_shared::{Address, Hash};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::outline::Unincluded;
use crate::replica::{Input, Outcomes};

const QUEUE_BYTES: u32 = 64 << 20;
/// What any job counts for at least, so that their number is bounded too.
const MIN_JOB_BYTES: u32 = 4 << 10;
/// Clients' questions go ahead of the bulk, so only a few may wait at once.
const MAX_QUESTIONS: usize = 64;

/// The answer to a question, with the last committed height at that moment.
pub(crate) type Reply<T> = oneshot::Sender<(T, u64)>;

pub(crate) enum Request {
    Input(Input, Option<oneshot::Sender<Outcomes>>),
    /// The first nonce that neither a block nor the mempool has used.
    NextNonce(Address, Reply<u64>),
    /// What the mempool knows of a transaction.
    Waiting(Hash, Reply<Option<Unincluded>>),
    Height(Reply<()>),
}

/// A request, which keeps its room until it drops.
pub(crate) struct Job {
    pub request: Request,
    pub room: Vec<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// Validators' votes and proposals, and deliveries.
    Urgent,
    Bulk,
}

pub(crate) struct Inbox {
    queues: [(UnboundedSender<Job>, Arc<Semaphore>); 2],
    questions: Arc<Semaphore>,
}

pub(crate) struct Queues {
    pub urgent: UnboundedReceiver<Job>,
    pub bulk: UnboundedReceiver<Job>,
}

/// Room for one job, until it has run.
pub(crate) struct Ticket {
    queue: UnboundedSender<Job>,
    room: Vec<OwnedSemaphorePermit>,
}

pub(crate) fn weight(bytes: usize) -> u32 {
    u32::try_from(bytes).unwrap_or(u32::MAX).clamp(MIN_JOB_BYTES, QUEUE_BYTES)
}

impl Inbox {
    pub fn new() -> (Arc<Self>, Queues) {
        let ((urgent_sender, urgent), (bulk_sender, bulk)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let queues =
            [urgent_sender, bulk_sender].map(|sender| (sender, Arc::new(Semaphore::new(QUEUE_BYTES as usize))));
        (Arc::new(Self { queues, questions: Arc::new(Semaphore::new(MAX_QUESTIONS)) }), Queues { urgent, bulk })
    }

    /// Waits for room, which slows the sender.
    pub async fn ticket(&self, priority: Priority, bytes: usize) -> Ticket {
        let (queue, room) = &self.queues[priority as usize];
        let room = room.clone().acquire_many_owned(weight(bytes)).await.expect("it is never closed");
        Ticket { queue: queue.clone(), room: vec![room] }
    }

    /// For clients, who are refused rather than kept waiting. They leave half the room to the peers.
    pub fn try_ticket(&self, priority: Priority, bytes: usize) -> Option<Ticket> {
        let (queue, room) = &self.queues[priority as usize];
        room.available_permits().checked_sub(QUEUE_BYTES as usize / 2)?;
        Some(Ticket { queue: queue.clone(), room: vec![room.clone().try_acquire_many_owned(weight(bytes)).ok()?] })
    }

    /// `None` if the node is stopping.
    pub async fn ask<T>(&self, question: impl FnOnce(Reply<T>) -> Request) -> Option<(T, u64)> {
        let room = self.questions.clone().acquire_owned().await.expect("it is never closed");
        let (reply, answer) = oneshot::channel();
        Ticket { queue: self.queues[Priority::Urgent as usize].0.clone(), room: vec![room] }.post(question(reply));
        answer.await.ok()
    }
}

impl Ticket {
    /// Keeps other room taken for as long as its own.
    pub fn holding(mut self, room: OwnedSemaphorePermit) -> Self {
        self.room.push(room);
        self
    }

    pub fn send(self, input: Input) {
        self.post(Request::Input(input, None));
    }

    /// Waits until the replica has taken the input. `None` if the node is stopping.
    pub async fn submit(self, input: Input) -> Option<Outcomes> {
        let (reply, outcomes) = oneshot::channel();
        self.post(Request::Input(input, Some(reply)));
        outcomes.await.ok()
    }

    fn post(self, request: Request) {
        // It fails only when the node is stopping.
        let _ = self.queue.send(Job { request, room: self.room });
    }
}
