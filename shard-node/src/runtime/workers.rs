//! Threads for what must not hold up consensus or the network: verifying, decoding and reading the disk.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// Each kind of caller has its own, so that none can starve another.
pub(crate) struct Workers {
    pub for_validators: Pool,
    pub for_peers: Pool,
    pub for_deliveries: Pool,
    pub for_clients: Pool,
}

pub(crate) struct Pool(Arc<Semaphore>);

impl Workers {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let pool = || Pool(Arc::new(Semaphore::new(cores)));
        Self { for_validators: pool(), for_peers: pool(), for_deliveries: pool(), for_clients: pool() }
    }
}

impl Pool {
    /// Jobs start in the order in which they come.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.0.clone().acquire_owned().await;
        match tokio::task::spawn_blocking(move || (job(), turn).0).await {
            Ok(result) => result,
            Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
            // The runtime is shutting down.
            Err(_) => std::future::pending().await,
        }
    }
}
