//! Threads for what must not hold up consensus or the network: verifying, decoding and reading the disk.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::sync::Semaphore;

/// Keeps all pools together well within the 512 blocking threads of a tokio runtime.
const MAX_THREADS_PER_POOL: usize = 64;

/// Each kind of caller has its own, so that none can starve another.
pub(crate) struct Workers {
    pub for_validators: Pool,
    pub for_peers: Pool,
    pub for_strangers: Pool,
    pub for_deliveries: Pool,
    pub for_clients: Pool,
}

pub(crate) struct Pool(Arc<Semaphore>);

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    MAX_THREADS_PER_POOL.min(*CORES)
}

impl Workers {
    /// The threads of all pools.
    pub fn count() -> usize {
        5 * cores()
    }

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
    /// Jobs start in the order in which they come. A job keeps its worker even if its caller leaves.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let worker = self.0.clone().acquire_owned().await;
        blocking(move || (job(), worker).0).await
    }
}

/// For a task that has one job at a time, and so needs no pool.
pub(crate) async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(job).await {
        Ok(result) => result,
        Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
