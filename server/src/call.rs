//! One request and its answer: the memory that they hold, and their turns at the work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::clients::{Client, Held};

/// For all the requests that are open on one connection.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// A call's headers, buffers and task.
const CALL_BYTES: usize = 32 << 10;
/// How much work one connection may have under way, so that a flood waits behind itself.
const TURNS: usize = 32;
const BYTES_PER_TURN: usize = 256 << 10;

/// What the calls of one connection share.
pub struct Caller {
    client: Client,
    request_bytes: AtomicUsize,
    turns: Semaphore,
}

/// Every request has an `Arc` of one in its extensions.
pub struct Call {
    caller: Arc<Caller>,
    request_bytes: AtomicUsize,
    request: Held,
}

#[derive(Debug, thiserror::Error)]
#[error("the open requests of one connection may take {} MiB once decoded; send less at a time", MAX_REQUEST_BYTES >> 20)]
pub struct TooMuchOpen;

/// Part of an answer, until the connection has taken it.
struct Unsent {
    bytes: Bytes,
    _held: Held,
}

impl Caller {
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, request_bytes: 0.into(), turns: Semaphore::new(TURNS) })
    }

    pub fn call(self: &Arc<Self>) -> Arc<Call> {
        self.client.note_activity();
        Arc::new(Call { caller: self.clone(), request_bytes: 0.into(), request: self.client.hold(CALL_BYTES) })
    }
}

impl Call {
    /// Counts more memory for the request, until its answer ends.
    pub fn count(&self, bytes: usize) -> Result<(), TooMuchOpen> {
        let own_bytes = self.request_bytes.fetch_add(bytes, SeqCst) + bytes;
        if self.caller.request_bytes.fetch_add(bytes, SeqCst) + bytes > MAX_REQUEST_BYTES {
            return Err(TooMuchOpen);
        }
        self.request.grow_to(CALL_BYTES + own_bytes);
        Ok(())
    }

    /// Runs a job on `bytes` of input once the connection has turns free. A job must not ask for another.
    pub async fn in_turn<T: Send + 'static>(&self, bytes: usize, job: impl Future<Output = T> + Send + 'static) -> T {
        let (caller, turns) = (self.caller.clone(), bytes.div_ceil(BYTES_PER_TURN).clamp(1, TURNS));
        // In a task, because a stream that nobody reads is not polled, and would keep its turn or a worker.
        let mut task = JoinSet::new();
        task.spawn(async move {
            let _turns = caller.turns.acquire_many(turns as u32).await;
            job.await
        });
        match task.join_next().await.expect("one task was started") {
            Ok(result) => result,
            Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
            // The runtime is shutting down.
            Err(_) => std::future::pending().await,
        }
    }

    pub(crate) fn count_answer(self: Arc<Self>, answer: Body) -> Body {
        // tonic keeps a buffer as large as the largest message so far.
        let buffer = self.caller.client.hold(0);
        let count = move |bytes: Bytes| {
            self.caller.client.note_activity();
            buffer.grow_to(bytes.len());
            Bytes::from_owner(Unsent { _held: self.caller.client.hold(bytes.len()), bytes })
        };
        Body::new(answer.map_frame(move |frame| frame.map_data(&count)))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.caller.request_bytes.fetch_sub(*self.request_bytes.get_mut(), SeqCst);
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::Duration;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;
    use crate::clients::Clients;
    use crate::host::Host;

    fn on_a_new_connection() -> Arc<Call> {
        Caller::new(Clients::default().add(Host::of([127, 0, 0, 1].into())).client.clone()).call()
    }

    #[tokio::test]
    async fn a_caller_that_is_never_polled_again_keeps_no_turn() {
        let call = on_a_new_connection();
        let mut unread = Box::pin(call.in_turn(usize::MAX, async {}));
        assert!(unread.as_mut().now_or_never().is_none());
        assert_eq!(tokio::time::timeout(Duration::from_secs(60), call.in_turn(0, async { 7 })).await, Ok(7));
    }

    #[tokio::test]
    async fn a_newcomer_does_not_wait_for_another_connections_backlog() {
        for (bytes, jobs_ahead) in [(0, TURNS), (8 * BYTES_PER_TURN, TURNS / 8)] {
            let (worker, order) = (Arc::new(Semaphore::new(0)), Arc::new(Mutex::new(Vec::new())));
            let job = |name| {
                let (worker, order) = (worker.clone(), order.clone());
                async move {
                    if name == "newcomer" {
                        worker.add_permits(1);
                    }
                    let _worker = worker.acquire().await;
                    order.lock().unwrap().push(name);
                }
            };
            let (flood, newcomer) = (on_a_new_connection(), on_a_new_connection());
            let mut backlog: Vec<_> = (0..20 * TURNS).map(|_| Box::pin(flood.in_turn(bytes, job("flood")))).collect();
            backlog.iter_mut().for_each(|job| assert!(job.now_or_never().is_none()));
            newcomer.in_turn(0, job("newcomer")).await;
            join_all(backlog).await;
            assert_eq!(order.lock().unwrap().iter().position(|name| *name == "newcomer"), Some(jobs_ahead));
        }
    }
}
