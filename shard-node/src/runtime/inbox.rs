//! The two queues into the consensus thread, each bounded in bytes.

use std::sync::Arc;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::clock::Now;
use crate::replica::Replica;

const QUEUE_BYTES: u32 = 64 << 20;
/// What any job counts for at least, so that their number is bounded too.
const MIN_JOB_BYTES: u32 = 4 << 10;
/// Clients' questions go ahead of the bulk, so only a few may wait at once.
const MAX_QUESTIONS: usize = 64;

pub(super) type Job = Box<dyn FnOnce(&mut Replica, Now) + Send>;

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

pub(super) struct Queues {
    pub urgent: UnboundedReceiver<Job>,
    pub bulk: UnboundedReceiver<Job>,
}

/// Room for one job, until it has run.
pub(crate) struct Ticket {
    queue: UnboundedSender<Job>,
    room: OwnedSemaphorePermit,
}

pub(super) fn weight(bytes: usize) -> u32 {
    u32::try_from(bytes).unwrap_or(u32::MAX).clamp(MIN_JOB_BYTES, QUEUE_BYTES)
}

impl Inbox {
    pub(super) fn new() -> (Self, Queues) {
        let ((urgent_sender, urgent), (bulk_sender, bulk)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let queues =
            [urgent_sender, bulk_sender].map(|sender| (sender, Arc::new(Semaphore::new(QUEUE_BYTES as usize))));
        (Self { queues, questions: Arc::new(Semaphore::new(MAX_QUESTIONS)) }, Queues { urgent, bulk })
    }

    /// Waits for room, which slows the sender.
    pub async fn ticket(&self, priority: Priority, bytes: usize) -> Ticket {
        let (queue, room) = &self.queues[priority as usize];
        let room = room.clone().acquire_many_owned(weight(bytes)).await.expect("it is never closed");
        Ticket { queue: queue.clone(), room }
    }

    /// Waits for room for a job that only reads.
    pub async fn question(&self) -> Ticket {
        let room = self.questions.clone().acquire_owned().await.expect("it is never closed");
        Ticket { queue: self.queues[Priority::Urgent as usize].0.clone(), room }
    }

    /// For clients, who are refused rather than kept waiting. They leave half the room to the peers.
    pub fn try_ticket(&self, priority: Priority, bytes: usize) -> Option<Ticket> {
        let (queue, room) = &self.queues[priority as usize];
        if room.available_permits() < QUEUE_BYTES as usize / 2 {
            return None;
        }
        Some(Ticket { queue: queue.clone(), room: room.clone().try_acquire_many_owned(weight(bytes)).ok()? })
    }
}

impl Ticket {
    pub fn send(self, job: impl FnOnce(&mut Replica, Now) + Send + 'static) {
        let Self { queue, room } = self;
        // It fails only when the node is stopping.
        let _ = queue.send(Box::new(move |replica, now| {
            job(replica, now);
            drop(room);
        }));
    }

    /// `None` if the node is stopping.
    pub async fn ask<T: Send + 'static>(self, job: impl FnOnce(&mut Replica, Now) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(move |replica, now| drop(reply.send(job(replica, now))));
        answer.await.ok()
    }
}
