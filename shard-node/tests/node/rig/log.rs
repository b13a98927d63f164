//! The warnings and errors that the calling test's thread has logged.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local!(static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

struct Recorder;

impl io::Write for Recorder {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.push(String::from_utf8_lossy(line).into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn record() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(|| Recorder).init();
    });
}

pub fn mentions(text: &str) -> bool {
    LINES.with_borrow(|lines| lines.iter().any(|line| line.contains(text)))
}
