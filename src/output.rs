//! Writing to stdout and stderr. Unlike `println!`, nothing here panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Context;

/// Prints a line of a result. A reader that left, such as `head`, does not change how the command ends.
pub fn line(text: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a line of progress, a warning or an error to stderr.
pub fn note(text: impl Display) {
    crate::stderr::write(format!("{text}\n").as_bytes());
}
