//! Threads for what must not hold up consensus or the network: verifying, decoding and reading the disk.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Share;

/// Each kind of caller has its own, so that none can starve another.
pub(crate) struct Workers {
    pub for_validators: Pool,
    pub for_peers: Pool,
    pub for_strangers: Pool,
    pub for_deliveries: Pool,
    pub for_clients: Pool,
}

pub(crate) struct Pool(Arc<Semaphore>);

pub(super) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

impl Workers {
    pub fn new() -> Self {
        let pool = || Pool(Arc::new(Semaphore::new(cores())));
        Self {
            for_validators: pool(),
            for_peers: pool(),
            for_strangers: pool(),
            for_deliveries: pool(),
            for_clients: pool(),
        }
    }
}

impl Pool {
    /// Connections take turns, and the jobs of each start in the order in which they come.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (workers, share) = (self.0.clone(), Share::current());
        // A task waits for the worker: a stream that nobody reads is not polled, and would keep its turn.
        let mut task = JoinSet::new();
        task.spawn(async move {
            let own_turn = match share {
                Some(share) => Some(share.turn().await),
                None => None,
            };
            let turns = (own_turn, workers.acquire_owned().await);
            tokio::task::spawn_blocking(move || (job(), turns).0).await
        });
        match task.join_next().await.expect("one task was started").flatten() {
            Ok(result) => result,
            Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
            // The runtime is shutting down.
            Err(_) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::Duration;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_caller_that_is_never_polled_again_keeps_no_worker() {
        let pool = Pool(Arc::new(Semaphore::new(0)));
        let mut unread = Box::pin(pool.run(|| ()));
        assert!(unread.as_mut().now_or_never().is_none());
        pool.0.add_permits(1);
        assert_eq!(tokio::time::timeout(Duration::from_secs(60), pool.run(|| 7)).await, Ok(7));
    }

    #[tokio::test]
    async fn a_newcomer_does_not_wait_for_another_connections_backlog() {
        let (pool, order) = (Pool(Arc::new(Semaphore::new(1))), Arc::new(Mutex::new(Vec::new())));
        let job = |name| {
            let order = order.clone();
            pool.run(move || order.lock().unwrap().push(name))
        };
        let backlog = Share::new().apply_to(async {
            let mut jobs: Vec<_> = (0..20 * cores()).map(|_| Box::pin(job("flood"))).collect();
            jobs.iter_mut().for_each(|job| assert!(job.now_or_never().is_none()));
            join_all(jobs).await
        });
        tokio::join!(backlog, Share::new().apply_to(job("newcomer")));
        assert_eq!(order.lock().unwrap().iter().position(|name| *name == "newcomer"), Some(cores()));
    }
}
