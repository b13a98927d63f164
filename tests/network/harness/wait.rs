//! Waiting for a condition, with a deadline.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Far above what any step takes, so that only a fault reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The first value that `attempt` gives. `what` completes "waited for".
pub async fn wait_for<T>(what: &str, attempt: impl AsyncFnMut() -> Option<T>) -> T {
    wait_for_within(PATIENCE, what, attempt).await
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}

pub async fn wait_for_within<T>(patience: Duration, what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let attempts = async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => sleep(POLL_INTERVAL).await,
            }
        }
    };
    timeout(patience, attempts).await.unwrap_or_else(|_| panic!("waited {patience:?} for {what}"))
}
