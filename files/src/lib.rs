//! The files that nodes, relayers and wallets all read: genesis, network file, restarts and plain keys.

mod key;
pub mod limits;
mod network;
mod restart;

use std::fs;
use std::io::{IsTerminal, Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use key::{read_key, read_secret, write_key};
pub use network::{NetworkFile, ShardEndpoints, check_host_port};
pub use restart::{
    RestartMember, RestartSummary, keep_restart, read_public_key, read_restart, read_restarts, write_public_key,
    write_restart,
};

use neurochain_shared::{Genesis, GenesisSpec};

/// The version that every JSON file states.
pub const FORMAT: u32 = 1;

/// One line that names the file and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub problem: String,
}

impl FileError {
    pub fn new(path: &Path, problem: impl ToString) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }
}

/// Reads a file or a pipe, and refuses one of more than `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let failed = |cause| FileError::new(path, cause);
    let file = fs::File::open(path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    let kind = metadata.file_type();
    if (kind.is_char_device() || kind.is_block_device()) && !file.is_terminal() {
        return Err(FileError::new(path, "it is a device, not a file"));
    }
    check_size(path, metadata.len(), limit)?;
    // Room for all of it, because growing would leave copies of a key that are never wiped.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len() as usize).map_err(|cause| failed(cause.into()))?;
    file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
    check_size(path, bytes.len() as u64, limit)?;
    Ok(bytes)
}

fn check_size(path: &Path, bytes: u64, limit: u64) -> Result<(), FileError> {
    let too_large =
        || FileError::new(path, format!("it is larger than {} MiB, the limit for such a file", limit >> 20));
    (bytes <= limit).then_some(()).ok_or_else(too_large)
}

/// As [`read_text_up_to`], for a file that is [small](limits::SMALL_BYTES).
pub fn read_text(path: &Path) -> Result<String, FileError> {
    read_text_up_to(path, limits::SMALL_BYTES)
}

/// Reads UTF-8 text, with or without a byte order mark.
pub fn read_text_up_to(path: &Path, limit: u64) -> Result<String, FileError> {
    let mut text = String::from_utf8(read_bytes(path, limit)?).map_err(|cause| {
        let valid = cause.as_bytes().iter().take(cause.utf8_error().valid_up_to());
        let line = 1 + valid.filter(|byte| **byte == b'\n').count();
        FileError::new(path, format!("line {line} is not UTF-8 text: save the file as UTF-8"))
    })?;
    // In place, because a copy of a key file's text would never be wiped.
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// An error quotes its line, since the parser's message seldom names the key.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, FileError> {
    let text = read_text(path)?;
    toml::from_str(&text).map_err(|cause| match cause.span() {
        // The span of the whole document, as for a missing key, is empty.
        Some(span) if span.end > 0 => {
            let number = line_at(&text, span.start);
            let line = text.lines().nth(number - 1).unwrap_or_default();
            // Pasted from a web page, and not to be seen in the quoted line.
            let odd_space = line.chars().find(|letter| letter.is_whitespace() && !letter.is_ascii());
            let hint = odd_space.map(|space| format!("; replace its U+{:04X} with a plain space", u32::from(space)));
            let (line, hint) = (line.trim(), hint.unwrap_or_default());
            FileError::new(path, format!("line {number} (`{line:.60}`): {}{hint}", cause.message()))
        }
        _ => FileError::new(path, cause.message()),
    })
}

/// The number, from 1, of the line that holds a byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Reads a JSON object whose `format` field states a version that this release knows.
pub fn parse_versioned<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, FileError> {
    parse_format_up_to(FORMAT, path, text)
}

/// As [`parse_versioned`], for a kind of file that has several formats.
pub fn parse_format_up_to<T: DeserializeOwned>(newest: u32, path: &Path, text: &str) -> Result<T, FileError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let refuse = |cause: serde_json::Error| FileError::new(path, cause);
    let Version { format } = serde_json::from_str(text).map_err(refuse)?;
    if !(1..=newest).contains(&format) {
        return Err(FileError::new(path, format!("it has format {format}, and this release reads format {newest}")));
    }
    serde_json::from_str(text).map_err(refuse)
}

/// Writes a file that must not exist yet, and syncs it and its name.
pub fn write_new(path: &Path, bytes: &[u8], mode: u32) -> Result<(), FileError> {
    // Nothing could read it again.
    check_size(path, bytes.len() as u64, limits::LARGE_BYTES)?;
    let write = || {
        let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
    };
    write().map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => FileError::new(path, "it already exists, and is never overwritten"),
        _ => FileError::new(path, cause),
    })
}

/// Makes or replaces a file by way of a rename, so that a crash or a full disk leaves no half of it.
pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
    let write = || {
        // Through a link, which stays one.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let draft = target.with_added_extension("new");
        let mut file = fs::File::create(&draft)?;
        target.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all(bytes.as_ref())?;
        file.sync_all()?;
        fs::rename(draft, &target)?;
        fs::File::open(target.with_file_name(""))?.sync_all()
    };
    write().map_err(|cause| FileError::new(path, cause))
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct GenesisFile<Spec> {
    format: u32,
    genesis: Spec,
}

pub fn read_genesis(path: &Path) -> Result<Genesis, FileError> {
    let file: GenesisFile<GenesisSpec> = parse_versioned(path, &read_text_up_to(path, limits::LARGE_BYTES)?)?;
    Genesis::new(file.genesis).map_err(|cause| FileError::new(path, cause))
}

pub fn write_genesis(path: &Path, genesis: &Genesis) -> Result<(), FileError> {
    write_new(path, genesis_text(genesis).as_bytes(), 0o644)
}

pub fn genesis_text(genesis: &Genesis) -> String {
    let text = serde_json::to_string_pretty(&GenesisFile { format: FORMAT, genesis: genesis.spec() });
    text.expect("a genesis is plain data") + "\n"
}
