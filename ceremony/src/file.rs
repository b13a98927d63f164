//! The file that holds an operator's genesis entry.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Entry, SignedEntry};
use neurochain_files::{FORMAT, FileError, parse_versioned, read_text};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct EntryFile<Signed> {
    format: u32,
    signed: Signed,
}

/// Reads an entry and checks both of its signatures.
pub fn read_entry(path: &Path) -> Result<Entry, FileError> {
    let file: EntryFile<SignedEntry> = parse_versioned(path, &read_text(path)?)
        .map_err(|cause| FileError::new(path, format!("it cannot be read as a genesis entry: {}", cause.problem)))?;
    file.signed.verify().map_err(|cause| FileError::new(path, cause))
}

/// Writes over any earlier entry: its keys can always make it again.
pub fn write_entry(path: &Path, signed: &SignedEntry) -> Result<(), FileError> {
    let text = serde_json::to_string_pretty(&EntryFile { format: FORMAT, signed }).expect("an entry is plain data");
    fs::write(path, text + "\n").map_err(|cause| FileError::new(path, cause))
}
