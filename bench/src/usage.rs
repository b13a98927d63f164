//! What a node's process uses, as Linux tells it. Elsewhere each figure is `None`.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// The unit of `/proc/PID/stat`, which Linux fixes for all programs.
const CLOCK_TICK: Duration = Duration::from_millis(10);
pub const MIB: f64 = (1 << 20) as f64;

/// User and system time together.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    times.map(|ticks| Some(CLOCK_TICK * ticks.parse::<u32>().ok()?)).sum()
}

/// `field` is `VmRSS` for now, or `VmHWM` for the peak.
pub fn memory_mib(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 = status.lines().find(|line| line.starts_with(field))?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kib / 1_024.0)
}

pub fn folder_mib(folder: &Path) -> Option<f64> {
    let sizes = fs::read_dir(folder).ok()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()));
    Some(sizes.sum::<u64>() as f64 / MIB)
}
