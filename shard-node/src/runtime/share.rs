//! One connection's part of the workers and of the inbox, so that a flood waits behind itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::{Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::workers::cores;

tokio::task_local! {
    static CURRENT: Arc<Share>;
}

pub(crate) struct Share {
    /// Enough for a connection that is alone to use every worker.
    turns: Arc<Semaphore>,
    queued_bytes: AtomicUsize,
}

/// Counts against a share until it drops.
pub(super) struct Queued(Arc<Share>, usize);

impl Share {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { turns: Arc::new(Semaphore::new(cores())), queued_bytes: 0.into() })
    }

    pub async fn apply_to<T>(self: Arc<Self>, call: impl Future<Output = T>) -> T {
        CURRENT.scope(self, call).await
    }

    /// Keeps the present call's share for a stream that outlives the call.
    pub fn extend_to<T>(stream: impl Stream<Item = T>) -> impl Stream<Item = T> {
        let (share, mut stream) = (Self::current().unwrap_or_else(Self::new), Box::pin(stream));
        futures::stream::poll_fn(move |context| CURRENT.sync_scope(share.clone(), || stream.poll_next_unpin(context)))
    }

    /// `None` for a peer or for HTTP, which bring one job at a time.
    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    pub(super) async fn turn(&self) -> OwnedSemaphorePermit {
        self.turns.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Refuses a connection that would then hold more than is free, which leaves room for a newcomer.
    pub(super) fn queue(self: Arc<Self>, bytes: usize, free_bytes: usize) -> Option<Queued> {
        let held = self.queued_bytes.fetch_add(bytes, SeqCst) + bytes;
        Some(Queued(self, bytes)).filter(|_| held + bytes <= free_bytes || held == bytes)
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.0.queued_bytes.fetch_sub(self.1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_takes_half_of_what_the_others_leave() {
        let (mut free, mut held) = (64, Vec::new());
        for half in [32, 16, 8] {
            let share = Share::new();
            while let Some(queued) = share.clone().queue(1, free) {
                held.push(queued);
                free -= 1;
            }
            assert_eq!((share.queued_bytes.load(SeqCst), free), (half, half));
        }
    }
}
