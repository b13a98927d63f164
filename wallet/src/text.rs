//! The text of the wallet's files.

use serde::Serialize;

/// The version that each of the wallet's files states.
pub(crate) const FORMAT: u32 = 1;

pub(crate) fn json_file(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("a file is plain data") + "\n").into_bytes()
}
