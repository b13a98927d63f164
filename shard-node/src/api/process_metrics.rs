//! The metrics of the process and its host: the release, the clock, open files, memory and disk.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use super::metrics::{gauge, labelled};
use crate::health::Health;
use crate::host::{Folder, Usage};
use crate::workers::blocking;

const MEASURING_INTERVAL: Duration = Duration::from_secs(5);
/// A history of many files is measured less often.
const REST_FACTOR: u32 = 100;

/// Apart from the scrapes, so that none costs a walk over the files or waits for a disk.
pub(crate) async fn measure_usage(data_dir: PathBuf, latest: watch::Sender<Usage>) {
    loop {
        let (data_dir, started) = (data_dir.clone(), Instant::now());
        latest.send_replace(blocking(move || Usage::measure(&data_dir)).await);
        tokio::time::sleep(MEASURING_INTERVAL.max(started.elapsed() * REST_FACTOR)).await;
    }
}

pub(super) fn register(registry: &mut Registry, usage: &Usage, health: &Health) {
    let release = vec![("version", env!("CARGO_PKG_VERSION").into())];
    labelled(registry, "build_info", "1 for the release that runs", [(release, 1)]);
    if let Some(offset_ms) = health.clock_offset_ms {
        let offset = Gauge::<f64, AtomicU64>::default();
        offset.set(offset_ms as f64 / 1e3);
        registry.register("clock_offset_seconds", "How far this clock is ahead of the validators' median", offset);
    }
    for (name, help, value) in [
        ("open_files", "Open file descriptors, connections among them", usage.open_files),
        ("open_files_limit", "The most file descriptors that the process may open", usage.open_files_limit),
        ("memory_bytes", "Resident memory", usage.memory_bytes),
    ] {
        value.into_iter().for_each(|value| gauge(registry, name, help, value));
    }
    let by_folder = |value: fn(&Folder) -> u64| {
        usage.folders.iter().map(move |folder| (vec![("folder", folder.name.to_owned())], value(folder)))
    };
    labelled(registry, "data_bytes", "The size of a folder in data/", by_folder(|it| it.bytes));
    labelled(registry, "disk_free_bytes", "The room left on a folder's disk", by_folder(|it| it.disk.free_bytes));
    labelled(registry, "disk_size_bytes", "The size of a folder's disk", by_folder(|it| it.disk.size_bytes));
}
