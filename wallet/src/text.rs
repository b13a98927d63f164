//! Text for people and for files.

use serde::Serialize;

/// The version that each of the wallet's files states.
pub(crate) const FORMAT: u32 = 1;

/// Escapes what a terminal would obey or hide, such as control characters and changes of direction.
pub fn printable(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}

pub(crate) fn json_file(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("a file is plain data") + "\n").into_bytes()
}
