//! Whole networks of real processes, judged through the commands and the public APIs.

pub mod harness;

mod ceremony;
