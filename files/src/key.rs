//! Unencrypted key files, for keys that a process must read unattended.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{FORMAT, FileError, parse_versioned, read_text, write_new};
use neurochain_shared::{Address, SecretKey};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile<'a> {
    format: u32,
    /// Shows whose key it is, and catches a damaged seed.
    address: Address,
    seed: std::borrow::Cow<'a, str>,
}

/// Reads a file that only its owner may have access to.
pub fn read_secret(path: &Path) -> Result<Zeroizing<String>, FileError> {
    let text = Zeroizing::new(read_text(path)?);
    let mode = path.metadata().map_err(|cause| FileError::new(path, cause))?.permissions().mode();
    if mode & 0o077 != 0 {
        return Err(FileError::new(
            path,
            format!("others can read this key (mode {:o}): run chmod 600 on it", mode & 0o777),
        ));
    }
    Ok(text)
}

pub fn read_key(path: &Path) -> Result<SecretKey, FileError> {
    let file: KeyFile = parse_versioned(path, &read_secret(path)?)?;
    let mut seed = Zeroizing::new([0; 32]);
    hex::decode_to_slice(&*Zeroizing::new(file.seed.into_owned()), &mut *seed)
        .map_err(|_| FileError::new(path, "the seed is not 64 hex digits"))?;
    let key = SecretKey::from_seed(&seed);
    if key.address() != file.address {
        return Err(FileError::new(path, "the file is damaged: its seed does not give its address"));
    }
    Ok(key)
}

/// Writes with mode 0600, and never over an existing file.
pub fn write_key(path: &Path, key: &SecretKey) -> Result<(), FileError> {
    let seed = Zeroizing::new(hex::encode(key.seed()));
    let file = KeyFile { format: FORMAT, address: key.address(), seed: seed.as_str().into() };
    let text = Zeroizing::new(serde_json::to_string_pretty(&file).expect("a key file is plain data") + "\n");
    write_new(path, text.as_bytes(), 0o600)
}
