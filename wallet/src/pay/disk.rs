//! Changes to the journal's files. Each is whole and synced when it returns.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use neurochain_files::{FileError, parse_versioned, read_text};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::text::json_file;

pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError::new(path, cause))
    }
}

pub(super) fn list(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).at(dir)
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn exists(path: &Path) -> Result<bool, FileError> {
    path.try_exists().at(path)
}

pub(super) fn sync_name(path: &Path) -> Result<(), FileError> {
    File::open(path.parent().unwrap_or(path)).and_then(|dir| dir.sync_all()).at(path)
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, FileError> {
    parse_versioned(path, &read_text(path)?)
}

pub(super) fn read_if_there<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FileError> {
    exists(path)?.then(|| read(path)).transpose()
}

pub(super) fn write(path: &Path, value: &impl Serialize) -> Result<(), FileError> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&json_file(value))?;
        file.as_file().sync_all()?;
        io::Result::Ok(file.persist(path)?)
    };
    write().at(path)?;
    sync_name(path)
}

/// A mark is an empty file.
pub(super) fn set_mark(path: &Path, present: bool) -> Result<(), FileError> {
    match if present { File::create(path).map(drop) } else { fs::remove_file(path) } {
        Err(cause) if present || cause.kind() != io::ErrorKind::NotFound => Err(FileError::new(path, cause)),
        _ => sync_name(path),
    }
}
