//! The one way to stderr. A node or a relayer must go on, and stop when told, even if nobody reads its logs.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};

/// While this much waits for the reader, log lines are dropped.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// How long a process that ends waits for the reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const FLUSH_POLL: Duration = Duration::from_millis(1);

// Not tracing-appender: with a full queue, its flush prints to stdout, which may be the same unread pipe.
static QUEUE: OnceLock<mpsc::Sender<Vec<u8>>> = OnceLock::new();
static WAITING_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

/// From here on no write waits for a reader, not even that of a panic.
pub fn detach() {
    // A file needs no reader, and written directly it has the last lines of a process that is killed.
    let is_file = fstat(io::stderr()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::RegularFile);
    let (sender, lines) = mpsc::channel();
    if is_file || QUEUE.set(sender).is_err() {
        return;
    }
    thread::spawn(move || lines.into_iter().for_each(|line| drain(&line)));
    std::panic::set_hook(Box::new(|panic| {
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| trace.to_string()).unwrap_or_default();
        write(format!("thread '{}' {panic}\n{trace}", thread::current().name().unwrap_or_default()).as_bytes());
        flush();
    }));
}

fn drain(line: &[u8]) {
    let _ = io::stderr().write_all(line);
    if WAITING_BYTES.fetch_sub(line.len(), Ordering::AcqRel) == line.len()
        && let dropped @ 1.. = DROPPED_LINES.swap(0, Ordering::AcqRel)
    {
        tracing::warn!("{dropped} log lines were dropped, since stderr was not read in time");
    }
}

/// Never drops the text. There is nowhere left to report that it failed.
pub fn write(text: &[u8]) {
    let Some(queue) = QUEUE.get() else { return drop(io::stderr().write_all(text)) };
    WAITING_BYTES.fetch_add(text.len(), Ordering::AcqRel);
    let _ = queue.send(text.into());
}

/// Gives the reader a moment to take what waits.
pub fn flush() {
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    while WAITING_BYTES.load(Ordering::Acquire) > 0 && Instant::now() < deadline {
        thread::sleep(FLUSH_POLL);
    }
}

/// Takes one log line in each write.
pub struct Logs;

impl Write for Logs {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if WAITING_BYTES.load(Ordering::Acquire) < MAX_WAITING_BYTES {
            write(line);
        } else {
            DROPPED_LINES.fetch_add(1, Ordering::AcqRel);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
